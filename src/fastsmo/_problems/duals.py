"""The five kernel models, each as one boxed dual. Variables are signed: label times alpha."""

import numpy as np

from fastsmo._solvers.dual.problem import Dual, DualState
from fastsmo._types import Floats, Ints


def _fill(capacities: Floats, total: float) -> Floats:
    """Put `total` into the variables in order."""
    before = np.cumsum(capacities) - capacities
    filled = np.clip(total - before, 0, capacities)
    return np.where(
        filled < 1e-13 * total, 0, np.where(filled > capacities - 1e-13 * total, capacities, filled)
    )


def _signed_box(bounds: Floats, n_positive: int) -> tuple[Floats, Floats]:
    low, high = -bounds, bounds.copy()
    low[:n_positive] = high[n_positive:] = 0
    return low, high


def c_svc(rows: Ints, n_positive: int, bounds: Floats) -> Dual:
    """The first `n_positive` rows against the rest."""
    signs = np.ones(len(rows))
    signs[n_positive:] = -1
    return Dual(rows, signs, *_signed_box(bounds, n_positive), np.zeros(len(rows)), len(rows))


def largest_nu(first_weight: float, second_weight: float) -> float:
    return 2 * min(first_weight, second_weight) / (first_weight + second_weight)


def nu_svc(rows: Ints, n_positive: int, weights: Floats, nu: float) -> Dual:
    """Each class's variables sum to nu times half the weight, or to all that the lighter has."""
    positive, negative = weights[:n_positive], weights[n_positive:]
    total = min(nu * weights.sum() / 2, positive.sum(), negative.sum())
    start = np.concatenate([_fill(positive, total), -_fill(negative, total)])
    box = _signed_box(weights, n_positive)
    zeros = np.zeros(len(rows))
    return Dual(rows, zeros, *box, start, n_positive, 0.0, (-0.5, 0.5), is_normalised=True)


def margin(levels: list[float]) -> float:
    """What nu-SVC's decision values are divided by, to put the margins at -1 and 1."""
    return (levels[1] - levels[0]) / 2


def one_class(rows: Ints, weights: Floats, nu: float, kernel_value: float) -> Dual:
    """The variables sum to nu times the weight. `kernel_value` is a typical one."""
    total, zeros = nu * float(weights.sum()), np.zeros(len(rows))
    least = 1e-6 * total * kernel_value
    return Dual(rows, zeros, zeros, weights, _fill(weights, total), len(rows), least, (1.0, 0.0))


def svr(rows: Ints, y: Floats, bounds: Floats, epsilon: float, y_range: float) -> Dual:
    target = np.concatenate([y - epsilon, y + epsilon])
    box = _signed_box(np.concatenate([bounds, bounds]), len(rows))
    return Dual(rows, target, *box, np.zeros(len(target)), len(target), y_range)


def nu_svr(rows: Ints, y: Floats, bounds: Floats, nu: float, y_range: float) -> Dual:
    """The positive and the negative parts each sum to nu times half the bounds."""
    start = _fill(bounds, nu * bounds.sum() / 2)
    box = _signed_box(np.concatenate([bounds, bounds]), len(rows))
    start = np.concatenate([start, -start])  # they cancel, so no kernel value is needed to begin
    return Dual(rows, np.concatenate([y, y]), *box, start, len(rows), y_range)


def intercept(state: DualState) -> float:
    return sum(state.levels) / len(state.levels)
