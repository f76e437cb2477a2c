"""One problem's margin or region, and the counts that follow from where its rows lie."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastsmo._estimators.base import public
from fastsmo._types import Floats, Ints


@dataclass(frozen=True, eq=False, kw_only=True)
class Measured:
    """What is said of every problem."""

    rows: Ints = field(repr=False)
    _sample_weight: Floats = field(repr=False)
    tol: float = field(repr=False)
    width: float | None
    support: Ints | None = field(default=None, repr=False)
    n_bounded: int | None = None
    C: float | None = None
    primal: float | None = None
    dual: float | None = None

    @property
    def slack(self) -> Floats:
        raise NotImplementedError

    @property
    def hinge_loss(self) -> float:
        return float(self._sample_weight @ self.slack)

    @property
    def n_free(self) -> int | None:
        if self.support is None or self.n_bounded is None:
            return None
        return len(self.support) - self.n_bounded

    @property
    def gap(self) -> float | None:
        if self.primal is None or self.dual is None:
            return None
        return max(self.primal - self.dual, 0.0)  # rounding can put the dual an ulp above


@public
@dataclass(frozen=True, eq=False, kw_only=True)
class Margin(Measured):
    """One binary problem of a `MarginReport`. What is undefined for it is None.

    Attributes
    ----------
    positive, negative : label or None
        The classes on the two sides. `negative` is None for one class against the rest, and
        both are None for Crammer and Singer's joint problem.
    rows : ndarray of shape (n_rows,)
        The rows of X that take part: those of its classes that have any weight.
    margins : ndarray of shape (n_rows,)
        Their decision values, signed so that the margin is at 1 and mistakes are negative.
    slack : ndarray of shape (n_rows,)
        ``max(0, 1 - margins)``.
    width : float or None
        ``2 / ||w||``, in the kernel's feature space.
    tol : float
        How near to 1 a row's value must be for it to lie on the margin.
    n_outside, n_on, n_inside, n_wrong : int
        The rows beyond the margin, on it, between it and the boundary, and on the wrong side
        (or exactly on the boundary).
    support : ndarray or None
        The rows of X that are support vectors.
    n_free, n_bounded : int or None
        The support vectors whose coefficient is under its bound, and at it.
    hinge_loss : float
        The sum of the slacks, each times its sample weight.
    C : float or None
        The price of slack. For NuSVC, the C at which SVC finds the same boundary.
    primal, dual, gap : float or None
        The model's objective on these rows, a lower bound on the optimum, and their difference.
    """

    positive: Any
    negative: Any
    margins: Floats = field(repr=False)

    @property
    def name(self) -> str:
        """The problem in words, such as ``"setosa vs rest"``."""
        if self.positive is None:
            return "all classes"
        return f"{self.positive} vs {'rest' if self.negative is None else self.negative}"

    @property
    def slack(self) -> Floats:
        return slack_of(self.margins)

    @property
    def n_outside(self) -> int:
        return int((self.margins > 1 + self.tol).sum())

    @property
    def n_on(self) -> int:
        return len(self.rows) - self.n_outside - self.n_inside - self.n_wrong

    @property
    def n_inside(self) -> int:
        return int((self.margins < 1 - self.tol).sum()) - self.n_wrong

    @property
    def n_wrong(self) -> int:
        return int((self.margins <= 0).sum())


@public
@dataclass(frozen=True, eq=False, kw_only=True)
class Region(Measured):
    """A regressor's tube, or the inliers' region of OneClassSVM: where a row costs nothing.

    What is undefined for it is None.

    Attributes
    ----------
    name : {'tube', 'inliers'}
    rows : ndarray of shape (n_rows,)
        The rows of X that have any weight.
    depths : ndarray of shape (n_rows,)
        How far inside they lie: ``epsilon - |y - f(x)|``, or OneClassSVM's decision value.
    slack : ndarray of shape (n_rows,)
        ``max(0, -depths)``.
    width : float or None
        The tube's, ``2 * epsilon``. For OneClassSVM, the boundary's distance from the origin of
        the kernel's feature space.
    norm : float or None
        ``||w||``, in that space. The smaller it is, the flatter the function.
    tol : float
        How near to 0 a row's depth must be for it to lie on the edge.
    n_inside, n_on, n_outside : int
        The rows within the region, on its edge, and beyond it.
    support, n_free, n_bounded, hinge_loss, C, primal, dual, gap
        As for `Margin`.
    """

    name: str
    depths: Floats = field(repr=False)
    norm: float | None

    @property
    def slack(self) -> Floats:
        return np.maximum(-self.depths, 0.0)

    @property
    def n_inside(self) -> int:
        return int((self.depths > self.tol).sum())

    @property
    def n_on(self) -> int:
        return len(self.rows) - self.n_inside - self.n_outside

    @property
    def n_outside(self) -> int:
        return int((self.depths < -self.tol).sum())


def slack_of(margins: Floats) -> Floats:
    return np.maximum(1 - margins, 0.0)


def width_of(squared_norm: float | None) -> float | None:
    """An indefinite kernel has no feature space, and can make the squared norm negative."""
    if squared_norm is None or squared_norm < 0:
        return None
    return 2 / math.sqrt(squared_norm) if squared_norm else math.inf
