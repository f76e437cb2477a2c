"""What the linear solvers take and return.

Row i of the matrix, with the bias as its last entry, is x_i. Its dual variable alpha_i is signed,
so that at the optimum of an L2 problem w = sum_i alpha_i x_i.
"""

from typing import NamedTuple

import numpy as np

from fastsmo._types import Floats, Ints, Mask


class Loss(NamedTuple):
    """Of the residual r = target - score: max(0, |r| - epsilon), or its square."""

    one_sided: bool  # hinge: targets are +-1, and only residuals of their sign count
    squared: bool
    epsilon: float = 0.0

    @property
    def width(self) -> float:
        """The residual at which a row's dual variable reaches its cost, without smoothing."""
        return 0.5 * self.squared


class Problems(NamedTuple):
    """For each line: minimise |w|^2 / 2 + sum_i cost_i loss(target_i - x_i . w).

    `cap` does not change a problem, only how closely it is solved: see `certificate`.
    """

    loss: Loss
    target: Floats  # (problem, row)
    cost: Floats
    cap: Floats | None = None  # for each problem
    l1: bool = False  # the penalty is |w|_1 instead
    origin: Ints | None = None  # of a subset: see `places`

    def subset(self, lines: Ints | Mask | slice) -> Problems:
        target, cost, cap = self.target[lines], self.cost[lines], self.caps()[lines]
        return Problems(self.loss, target, cost, cap, self.l1, self.places()[lines])

    def places(self) -> Ints:
        """Each line's number among the problems that these were first taken from."""
        return np.arange(len(self.target)) if self.origin is None else self.origin

    def caps(self) -> Floats:
        return np.full(len(self.target), np.inf) if self.cap is None else self.cap

    def feasible(self, alpha: Floats) -> Floats:
        """The nearest dual variables that these problems allow."""
        if self.loss.squared:
            alpha = alpha * (self.cost > 0)
        else:
            alpha = np.maximum(np.minimum(alpha, self.cost), -self.cost)
        if self.loss.one_sided:
            alpha *= alpha * self.target > 0
        return alpha


def stacked(parts: list[Problems]) -> Problems:
    """The lines of several sets of problems with one loss and penalty."""
    lines = zip(*((part.target, part.cost, part.caps()) for part in parts), strict=True)
    target, cost, cap = map(np.concatenate, lines)
    return parts[0]._replace(target=target, cost=cost, cap=cap)


class JointProblem(NamedTuple):
    """Minimise sum_m |w_m|^2 / 2 + sum_i cost_i max_m ([m != y_i] + x_i . (w_m - w_(y_i))).

    It has one line, in which the classes' weights, or dual variables, lie end to end.
    """

    labels: Ints  # y
    n_classes: int
    cost: Floats
    cap: float = np.inf

    def subset(self, lines: Ints | Mask | slice) -> JointProblem:
        return self


class LinearOptions(NamedTuple):
    tol: float
    max_iter: int
    dual: bool | None = None  # whether to begin with coordinate descent; None chooses
    seed: int = 0
    keep_alpha: bool = False  # for a later warm start


class Start(NamedTuple):
    weights: Floats
    alpha: Floats | None = None
    is_far: bool = False  # from the optimum: another method stalled here

    def subset(self, lines: Ints | Mask | slice) -> Start:
        return Start(self.weights[lines], None if self.alpha is None else self.alpha[lines])


class Result(NamedTuple):
    """A method reports the gaps that it saw; `driver.solve` those that the certificate proves."""

    weights: Floats  # (problem, column); the last column goes with the bias
    gap: Floats  # each problem's duality gap over its objective
    n_iter: Ints
    converged: Mask
    alpha: Floats | None = None  # the dual variables, (problem, row), if they were kept
    methods: tuple[str, ...] = ()  # that ran, in order

    def subset(self, lines: Ints | Mask | slice) -> Result:
        alpha = None if self.alpha is None else self.alpha[lines]
        parts = self.weights[lines], self.gap[lines], self.n_iter[lines], self.converged[lines]
        return Result(*parts, alpha, self.methods)


def joined(results: list[Result]) -> Result:
    """The results' lines, one after another."""
    if len(results) == 1:
        return results[0]
    weights, gap, n_iter, converged, alpha, methods = zip(*results, strict=True)
    return Result(
        np.concatenate(weights),
        np.concatenate(gap),
        np.concatenate(n_iter),
        np.concatenate(converged),
        None if alpha[0] is None else np.concatenate(alpha),
        tuple(dict.fromkeys(sum(methods, ()))),
    )


def counted(losses: Floats, cap: float) -> float:
    """The sum of the losses, as it enters the objective that gaps are measured against."""
    return float(np.where(losses <= cap, losses, 1e-6 * cap).sum())


def typical_size(values: Floats, quantile: float) -> float:
    """A quantile of the positive values, or 0. It may steer a solver, but proves nothing."""
    values = values[values > 0]
    if not len(values):
        return 0.0
    place = int(quantile * (len(values) - 1))
    return float(np.partition(values, place)[place])
