"""The margins of LinearSVC and SGDSVC, which keep nothing but their weights."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial.distance import pdist
from sklearn.exceptions import ConvergenceWarning

from fastsmo._estimators.inputs import weigh_classes
from fastsmo._estimators.linear import NEVER, LinearSVC, LinearSVR
from fastsmo._inspection.margin import Margin, slack_of, width_of
from fastsmo._inspection.models import Sample
from fastsmo._inspection.table import MarginReport
from fastsmo._problems.primals import OneVsRest
from fastsmo._solvers.linear.problem import Loss, Start
from fastsmo._types import Floats, Ints

NOT_TRAINING = "The model was not fitted to these rows and weights, so there is no dual."
NO_DUAL = "Stochastic gradient descent has no dual variables."


class Scored:
    """A linear model's values on the rows that have weight, of the classes that had some."""

    def __init__(self, model: Any, sample: Sample, tol: float) -> None:
        self.classes, self.tol = model.classes_.tolist(), tol
        k = len(self.classes)
        scores, W = model.decision_function(sample.X), model._weights()
        if k == 2:  # give the first class a line too
            scores, W = np.column_stack([-scores, scores]), np.vstack([-W, W])
        had_weight = W[:, -1] > NEVER / 2
        self.present = np.flatnonzero(had_weight)
        self.coef, self.intercept = W[:, :-1], W[:, -1]
        totals = np.bincount(sample.y, sample.weights, k).astype(float)
        self.factors = weigh_classes(model.class_weight, model.classes_, totals)
        self.has_all_classes = bool(
            np.array_equal(totals * self.factors > 0, had_weight)
            and np.bincount(sample.y, minlength=k).all()
        )
        self.rows = np.flatnonzero(sample.weights * (self.factors * had_weight)[sample.y])
        self.scores = scores[self.rows]
        self.labels, self.weights = sample.y[self.rows], sample.weights[self.rows]

    def one_vs_rest(self) -> Iterator[tuple[int, Margin, Floats]]:
        """Each problem's positive class, its margin, and its rows' costs at C = 1."""
        is_binary = len(self.present) == 2
        negative = self.classes[self.present[0]] if is_binary else None
        for c in self.present[int(is_binary) :].tolist():
            task = OneVsRest(Loss(True, False), np.array([c]), 1.0, self.factors, is_binary)
            target, cost = task.problems(self.labels, self.weights)[1:3]
            margins, w = target[0] * self.scores[:, c], self.coef[c]
            yield c, self.margin(self.classes[c], negative, margins, float(w @ w)), cost[0]

    def margin(self, positive: Any, negative: Any, margins: Floats, squared_norm: float) -> Margin:
        return Margin(
            positive=positive,
            negative=negative,
            rows=self.rows,
            margins=margins,
            _sample_weight=self.weights,
            tol=self.tol,
            width=width_of(squared_norm),
        )


def sgd_report(model: Any, sample: Sample, tol: float) -> MarginReport:
    scored, margins = Scored(model, sample, tol), []
    cost = scored.weights * scored.factors[scored.labels]  # on both sides, unlike LinearSVC's
    for c, margin, _ in scored.one_vs_rest():
        mean_loss = cost @ margin.slack / max(len(cost), 1)
        penalty = model.alpha / 2 * (scored.coef[c] @ scored.coef[c])
        margins.append(replace(margin, primal=float(penalty + mean_loss)))
    return MarginReport(margins, [NO_DUAL])


def linear_report(model: LinearSVC, sample: Sample, tol: float) -> MarginReport:
    scored = Scored(model, sample, tol)
    margins = _with_primals(model, scored)
    duals = None
    if scored.has_all_classes:
        labelled = sample._replace(y=model.classes_[sample.y])
        duals = lower_bounds(
            model, labelled, lambda m: _with_primals(m, Scored(m, sample, tol)), margins
        )
    if duals is None:
        return MarginReport(margins, [NOT_TRAINING])
    squared = model.multi_class == "ovr" and model.loss == "squared_hinge"
    return MarginReport(
        [_with_dual(margin, dual, squared) for margin, dual in zip(margins, duals, strict=True)]
    )


def _with_primals(model: LinearSVC, scored: Scored) -> list[Margin]:
    if model.multi_class != "ovr":
        return [_joint_margin(model, scored)]
    margins = []
    for c, margin, cost in scored.one_vs_rest():
        w = _penalised(model, scored, np.array([c]))
        penalty = np.abs(w).sum() if model.penalty == "l1" else np.square(w).sum() / 2
        loss = cost @ margin.slack ** (2 if model.loss == "squared_hinge" else 1)
        margins.append(replace(margin, C=float(model.C), primal=float(penalty + model.C * loss)))
    return margins


def _joint_margin(model: LinearSVC, scored: Scored) -> Margin:
    # With two classes `coef_` is the difference of their weights, which are opposite.
    share = 0.5 if len(scored.classes) == 2 else 1.0
    rivals, own = scored.scores * share, (np.arange(len(scored.rows)), scored.labels)
    margins = rivals[own]
    rivals[own] = -np.inf
    margins -= rivals.max(axis=1)
    W = _penalised(model, scored, scored.present) * share
    names = [scored.classes[c] for c in scored.present[::-1]] if len(W) == 2 else [None, None]
    margin = scored.margin(names[0], names[1], margins, pdist(W[:, :-1], "sqeuclidean").max())
    loss = (scored.weights * scored.factors[scored.labels]) @ slack_of(margins)
    return replace(margin, C=float(model.C), primal=float(np.square(W).sum() / 2 + model.C * loss))


def _penalised(model: LinearSVC, scored: Scored, classes: Ints) -> Floats:
    """The intercept is penalised as the weight of a column that equals `intercept_scaling`."""
    last = scored.intercept[classes] / model.intercept_scaling
    return np.column_stack([scored.coef[classes], last])


def lower_bounds(
    model: Any, sample: Sample, measure: Callable[[Any], list[Any]], measured: list[Any]
) -> Floats | None:
    """Each problem's dual, as the solver certifies it when it resumes from the model's weights.
    `measure` gives a model's problems with their primals, and `measured` are this one's.

    None if it gains more than the model's own certificate left room for, which proves that the
    model was fitted to some other problem.
    """
    resumed: Any = LinearSVC() if isinstance(model, LinearSVC) else LinearSVR()
    resumed.set_params(**{name: getattr(model, name) for name in resumed.get_params()})
    resumed.set_params(verbose=0, random_state=0)
    with resumed._fitting(*sample) as team, warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # a loose bound is still a bound
        data = resumed._prepare(*sample, team)
        W = model._last_weights(data)
        resumed._publish(data, resumed._solve(data, None if W is None else Start(W), team), team)
    primals, reached = (np.array([m.primal for m in ms]) for ms in (measured, measure(resumed)))
    if (reached < primals * (1 - model.dual_gap_ - 1e-6)).any():
        return None
    return reached * (1 - resumed.dual_gap_)


def _with_dual(margin: Margin, dual: float, squared: bool) -> Margin:
    """Under the squared hinge a coefficient grows with its row's slack, and has no bound."""
    is_support = margin.margins < 1 if squared else margin.margins <= 1 + margin.tol
    n_bounded = 0 if squared else margin.n_inside + margin.n_wrong
    return replace(margin, support=margin.rows[is_support], n_bounded=n_bounded, dual=float(dual))
