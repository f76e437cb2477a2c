"""Whether a fitted model keeps its promises. Only public attributes and `_gamma` are read.

Every comparison gives the model the benefit of the referee's own rounding, so a fault is proven.
"""

import copy

import numpy as np
from oracles import dense, outputs

from fuzz import exact, kkt, primal

NEGLIGIBLE = 1e-3  # of tol: a smaller error bound is not worth long double
AT_MOST_ONE = ("rbf", "laplacian", "chi2", "cosine", "tanimoto")


def faults(model, X, y=None, weights=None, queries=None):
    """A line for each broken promise, which starts with its kind and a colon."""
    rows = dense(X)
    weights = np.ones(len(rows)) if weights is None else weights
    decide = exact.decision_function(model, rows)
    training = Values(decide, rows, model.tol)
    if hasattr(model, "kernel"):
        found = list(_kkt_faults(model, training, y, weights))
    else:
        excess = primal.excess(model, rows, y, weights)
        found = [f"objective: {excess:.2e} above the optimum"] if excess > model.tol else []
    # Only a value so large that tol / 2 is among its last digits may be further off.
    leeway = np.minimum(training.rounding, 1e-6 * np.abs(training.values))
    found += _prediction_faults(model, X, training, leeway, "training rows")
    if queries is not None:
        far = Values(decide, dense(queries), model.tol)
        found += _prediction_faults(model, queries, far, far.rounding, "queries")
    return found


class Values:
    """Decision values in float64, whose rows can be computed again in long double."""

    def __init__(self, decide, rows, tol):
        self.decide, self.rows = decide, rows
        self.values, self.rounding = decide(rows)
        self.errors = self.rounding.copy()
        self.rough = self.errors.max(axis=1) > NEGLIGIBLE * tol

    def refine(self, wanted):
        """Return whether any row changed."""
        chosen = np.flatnonzero(wanted & self.rough)
        if len(chosen):
            values, errors = self.decide(self.rows[chosen].astype(exact.LONG))
            self.values[chosen] = values
            self.errors[chosen] = errors + np.finfo(float).eps * np.abs(values)
            self.rough[chosen] = False
        return len(chosen) > 0


def _kkt_faults(model, training, y, weights):
    conditions = kkt.Conditions(model, y, weights)
    try:
        gap = conditions.gap(training.values, training.errors)
    except kkt.Infeasible as reason:
        yield f"infeasible: {reason}"
        return
    if training.refine(conditions.decisive):
        gap = conditions.gap(training.values, training.errors)
    if not gap < model.tol:
        yield f"KKT gap: {gap:.3e} with tol={model.tol:g}"
    elif gap > getattr(model, "kkt_gap_", np.inf) * (1 + kkt.BALANCE):
        yield f"kkt_gap_ too low: {model.kkt_gap_:.6e} for a gap of {gap:.6e}"
    elif conditions.of_margin >= max(model.tol, 1e-3):  # a thin margin makes any gap look small
        yield f"KKT gap: {conditions.of_margin:.3e} of the margin"
    elif type(model).__name__ == "SVC" and model.kernel in ("linear", *AT_MOST_ONE):
        largest = np.square(training.rows).sum(axis=1).max() if model.kernel == "linear" else 1.0
        if (off := conditions.off_centre(training.values, training.errors, largest)) > model.tol:
            yield f"intercept: {off:.2e} from the middle of its range"


def _prediction_faults(model, X, truth, leeway, where):
    by_pair = copy.copy(model)
    if hasattr(model, "decision_function_shape"):
        by_pair.decision_function_shape = "ovo"
    given, allowed = outputs(by_pair, X).reshape(truth.values.shape), model.tol / 2 + leeway
    truth.refine((np.abs(given - truth.values) + truth.errors > allowed).any(axis=1))
    drift = np.abs(given - truth.values)
    if (wrong := ~(drift <= allowed + truth.errors)).any():
        yield f"values of {where}: {wrong.any(axis=1).sum()} off, by up to {drift[wrong].max():.2e}"
    if hasattr(model, "decision_function"):
        # Another sound way to evaluate the model in float64 may lose a few more digits.
        doubt = truth.errors + np.minimum(1e3 * truth.rounding, allowed)
        doubt += 1e-200  # kernel values under 2 ** -700 count as equal
        if count := np.count_nonzero(~_may_be_right(model, model.predict(X), truth.values, doubt)):
            yield f"labels of {where}: {count} disagree with the exact values"


def _may_be_right(model, labels, values, doubt):
    classes = getattr(model, "classes_", np.array([-1, 1]))
    k, chosen = len(classes), np.searchsorted(classes, labels)[:, None]
    if k == 2:
        return ((2 * chosen - 1) * values >= -doubt)[:, 0]
    if not hasattr(model, "kernel"):
        return np.take_along_axis(values + doubt, chosen, 1)[:, 0] >= (values - doubt).max(axis=1)
    first, second = (np.eye(k, dtype=np.float32)[side] for side in np.triu_indices(k, 1))
    early = np.arange(k) / (2 * k)  # a tie goes to the earlier class
    sure = (values > doubt) @ first + (values < -doubt) @ second - early
    possible = (values >= -doubt) @ first + (values <= doubt) @ second - early
    return np.take_along_axis(possible, chosen, 1)[:, 0] >= sure.max(axis=1)
