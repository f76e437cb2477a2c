"""The kernels. Each is link(product(x, z)), once every row x has become (x - center) * scale.

Rounding errors are bounded in one form, which assumes that none cancels. For any coefficients a,

    |error of sum_j a_j K(x, z_j)|  <=  A(x) sum_j |a_j| K(x, z_j)  +  B(x) sum_j |a_j| r(z_j),

where r is the kernel's `magnitudes`, with |K(x, z)| <= r(x) r(z). The first sum is the row's mass.
"""

import math
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fastsmo import _tuning as tuning
from fastsmo._data.matrix import Matrix
from fastsmo._kernels.tiles import DENSE_TERMS, FAR_NORM
from fastsmo._parallel.team import Team
from fastsmo._types import Floats, Mask

UNIT32, UNIT64 = 2.0**-24, 2.0**-53  # the largest relative error of one rounding
OVERFLOW = (
    "The dual coefficients or intercepts are not finite: X or its kernel values overflow "
    "float64. Scale the data, for instance with StandardScaler."
)
Bound = Floats | float
Graph = Any  # see `onnx._graph`
Operands = Any  # see `onnx._operands`


class KernelRows(NamedTuple):
    """Rows, with what a kernel needs to know about each."""

    matrix: Matrix
    norms: Floats  # the term that the link takes; in the kernel's coordinates
    non_zeros: Floats
    skips_zeros: bool  # when they are sources
    cycles: float  # to run one of them against a panel

    def roundings(self, single: bool) -> Bound:
        """How many roundings lie behind one product, at most."""
        if not single:  # the norms are summed in the same precision
            return 2.0 * self.matrix.longest_row + 10
        if self.skips_zeros:
            return self.non_zeros + 10
        chain = DENSE_TERMS + self.matrix.n_columns // DENSE_TERMS + 1
        return np.minimum(self.non_zeros, chain) + 10


class Kernel:
    """The dot product, unless a subclass says otherwise. Instances are never changed."""

    name: ClassVar[str]
    product: ClassVar[str] = "dot"
    link: ClassVar[str] = "identity"
    term_cycles: ClassVar[float] = 0.5  # for one column and four vectors of targets, over 4
    uses_gamma: ClassVar[bool] = False
    is_linear: ClassVar[bool] = False
    is_shift_invariant: ClassVar[bool] = False
    needs_non_negative: ClassVar[bool] = False

    def __init__(
        self, gamma: float = 0.0, degree: int = 1, coef0: float = 0.0, center: Floats | None = None
    ) -> None:
        self.gamma, self.degree, self.coef0 = gamma, degree, coef0
        self.center = center  # None for sparse rows

    @property
    def scale(self) -> float:
        return math.sqrt(self.gamma) if self.uses_gamma else 1.0

    def norms(self, moments: Floats) -> Floats:
        """From `Matrix.moments`."""
        return moments[1] * (self.scale * self.scale)

    def magnitudes(self, norms: Floats) -> Floats:
        return np.sqrt(norms)

    def error_terms(
        self, norms: Floats, roundings: Bound, unit: float, relative: float, sources: Sources
    ) -> tuple[Bound, Bound]:
        """A and B, for arithmetic with this `unit` and a further `relative` error in each term."""
        return 0.0, (unit * roundings + relative) * self.magnitudes(norms)

    def suits_float32(self, rows: KernelRows, farthest: float) -> Mask:
        """The rows for which the bound holds in float32: nothing leaves its range."""
        return _in_range(rows.norms, 1e16) & _in_range(self.magnitudes(rows.norms), 1e8)

    def prepare(self, matrix: Matrix, team: Team, skips_zeros: bool | None = None) -> KernelRows:
        centered = self.center is not None and self.center.any()
        moments = matrix.moments(team, self.center if centered else None)
        if self.needs_non_negative and matrix.n_values and matrix.X.min() < 0:
            raise ValueError(
                f"Negative values in data: the {self.name} kernel needs X >= 0, but its least "
                f"value is {matrix.X.min():g}."
            )
        terms = float(moments[3].sum()) / max(matrix.n_rows, 1)
        if skips_zeros is None:
            skips_zeros = terms < tuning.SKIPPED_DENSITY * matrix.n_columns
        skips_zeros |= matrix.is_sparse
        cycles = (
            terms * max(1, self.term_cycles) if skips_zeros else matrix.n_columns * self.term_cycles
        )
        with np.errstate(over="ignore", invalid="ignore"):
            return KernelRows(matrix, self.norms(moments), moments[3], skips_zeros, cycles)

    @classmethod
    def scale_gamma(cls, matrix: Matrix, shares: Floats, team: Team) -> float:
        """gamma='scale' given weights that sum to 1: 1 / (d v), with v all entries' variance."""
        d = matrix.n_columns
        mean, square = np.einsum("ki,i", matrix.moments(team)[:2], shares / d).tolist()
        if mean * mean > 0.99 * square and not matrix.is_sparse:  # the difference would cancel
            moments = matrix.moments(team, np.full(d, mean))
            mean, square = np.einsum("ki,i", moments[:2], shares / d).tolist()
        return cls._inverse(d * (square - mean * mean), matrix, shares)

    @classmethod
    def _inverse(cls, spread: float, matrix: Matrix, shares: Floats) -> float:
        if not spread < np.inf:
            raise ValueError(OVERFLOW)
        if spread > 1e-300 * matrix.n_columns:
            return 1 / spread
        rows = matrix.X[np.flatnonzero(shares)]
        if cls.uses_gamma and rows.max() > rows.min():
            raise ValueError("X is too small: its variance underflows float64. Scale it.")
        return 1.0

    def to_onnx(self, graph: Graph, rows: Operands) -> str:
        """K(x, z) for every input row x and support vector z."""
        raise ValueError(f"A model with the {self.name} kernel cannot be exported to ONNX.")


class Sources(NamedTuple):
    """What a bound needs to know of the rows z_j."""

    farthest: float  # their largest norm term
    cutoff: Bound | None  # any t >= 0, at best log2(sum |a_j| / mass); None is quick and loose


class Linear(Kernel):
    """x . z"""

    name, is_linear = "linear", True

    def to_onnx(self, graph: Graph, rows: Operands) -> str:
        return rows.dots()


class Polynomial(Kernel):
    """(gamma x . z + coef0) ** degree"""

    name, link, uses_gamma = "poly", "power", True

    def magnitudes(self, norms: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return (norms + abs(self.coef0)) ** (self.degree / 2)

    def error_terms(
        self, norms: Floats, roundings: Bound, unit: float, relative: float, sources: Sources
    ) -> tuple[Bound, Bound]:
        # (1 + e) ** degree - 1, where e is the base's relative error.
        growth = np.expm1(np.minimum(self.degree * unit * roundings, 700))
        return 0.0, (growth + relative) * self.magnitudes(norms)

    def to_onnx(self, graph: Graph, rows: Operands) -> str:
        base = graph("Add", graph("Mul", rows.dots(), float(self.gamma)), float(self.coef0))
        return graph("Pow", base, float(self.degree))


class Sigmoid(Kernel):
    """tanh(gamma x . z + coef0)"""

    name, link, uses_gamma = "sigmoid", "tanh", True

    def magnitudes(self, norms: Floats) -> Floats:
        return np.sqrt(norms + (1 + abs(self.coef0)))  # which bounds the argument too

    def to_onnx(self, graph: Graph, rows: Operands) -> str:
        inner = graph("Add", graph("Mul", rows.dots(), float(self.gamma)), float(self.coef0))
        return graph("Tanh", inner)


class Cosine(Kernel):
    """x . z / (|x| |z|), and 0 for an empty row"""

    name, link = "cosine", "cosine"

    def norms(self, moments: Floats) -> Floats:
        squares = _checked_squares(moments)
        return np.divide(1, np.sqrt(squares), out=0 * squares, where=squares > 0) + 0 * squares

    def magnitudes(self, norms: Floats) -> Floats:
        return np.ones(len(norms))

    def to_onnx(self, graph: Graph, rows: Operands) -> str:
        dots = graph("Div", rows.dots(), np.sqrt(np.maximum(rows.z_squares(), graph.tiny)))
        return graph("Div", dots, graph("Sqrt", graph("Max", rows.x_squares(), graph.tiny)))


class Tanimoto(Kernel):
    """x . z / (|x|^2 + |z|^2 - x . z), and 1 for two empty rows"""

    name, link = "tanimoto", "tanimoto"

    def norms(self, moments: Floats) -> Floats:
        return _checked_squares(moments)

    def magnitudes(self, norms: Floats) -> Floats:
        return np.ones(len(norms))

    def error_terms(
        self, norms: Floats, roundings: Bound, unit: float, relative: float, sources: Sources
    ) -> tuple[Bound, Bound]:
        # The denominator is at least half the two squares, and so at least sum |x_k z_k|.
        return 0.0, 3 * unit * roundings + relative

    def to_onnx(self, graph: Graph, rows: Operands) -> str:
        dots = rows.dots()
        union = graph("Sub", graph("Add", rows.x_squares(), rows.z_squares()), dots)
        distance = graph("Div", graph("Sub", union, dots), graph("Max", union, graph.tiny))
        return graph("Sub", 1.0, distance)


class Intersection(Kernel):
    """The sum of min(x_k, z_k)"""

    name, product, term_cycles, needs_non_negative = "intersection", "minimum", 1.3, True

    def norms(self, moments: Floats) -> Floats:
        return moments[2]

    def to_onnx(self, graph: Graph, rows: Operands) -> str:
        return rows.sums(lambda body, x, z: body("Min", x, z))


class Exponential(Kernel):
    """exp(-gamma D(x, z)), computed as 2 ** -t with t = n(x) + n(z) - product(x, z)."""

    link, uses_gamma = "exponential", True

    def magnitudes(self, norms: Floats) -> Floats:
        return np.ones(len(norms))

    def error_terms(
        self, norms: Floats, roundings: Bound, unit: float, relative: float, sources: Sources
    ) -> tuple[Bound, Bound]:
        """t is off by roundings * unit * (n(x) + n(z)), and K by 0.75 K times that. Only sources
        near x have a large K, and theirs is a like norm: sqrt(D) is a metric, so n(z) <= 2 n(x) +
        2 t; and K t <= K c + 0.54 * 2 ** -c for any cutoff c. Beyond FAR_NORM, D is summed
        from differences, and the norms do not enter."""
        norms = np.minimum(norms, FAR_NORM)
        per_norm = 0.75 * unit * roundings
        if sources.cutoff is None:
            rest = per_norm * min(sources.farthest, FAR_NORM) + (8 * unit + relative)
            return per_norm * norms + rest, 2.0**-99
        near = 2 * (norms + sources.cutoff)
        tail = np.where(near < sources.farthest, 1.08 * np.exp2(-sources.cutoff), 0)
        A = per_norm * (norms + np.minimum(near, sources.farthest)) + (8 * unit + relative)
        return A, per_norm * tail + 2.0**-99  # smaller values are flushed to this

    def suits_float32(self, rows: KernelRows, farthest: float) -> Mask:
        return rows.roundings(True) * (rows.norms + farthest) < 0.1 / UNIT32


class Rbf(Exponential):
    """D = |x - z|^2"""

    name, is_shift_invariant = "rbf", True

    @property
    def scale(self) -> float:
        return math.sqrt(self.gamma) * math.sqrt(2 / math.log(2))

    def norms(self, moments: Floats) -> Floats:
        return moments[1] * (0.5 * self.scale * self.scale)

    def to_onnx(self, graph: Graph, rows: Operands) -> str:
        closeness = graph("Sub", graph("Mul", rows.dots(), 2.0), rows.x_squares())
        closeness = graph("Sub", closeness, rows.z_squares())
        return graph("Exp", graph("Mul", closeness, float(self.gamma)))


class Laplacian(Exponential):
    """D = |x - z|_1"""

    name, product, term_cycles, is_shift_invariant = "laplacian", "minimum", 1.3, True

    @property
    def scale(self) -> float:
        return self.gamma * (2 / math.log(2))

    def norms(self, moments: Floats) -> Floats:
        return moments[2] * (0.5 * self.scale)

    @classmethod
    def scale_gamma(cls, matrix: Matrix, shares: Floats, team: Team) -> float:
        """1 / (d m), with m the mean distance of all entries from their mean."""
        d, X = matrix.n_columns, matrix.X
        mean = float(np.einsum("i,i", matrix.moments(team)[0], shares)) / d
        if matrix.is_sparse:
            beyond_zeros = np.abs(X.data.astype(np.float64) - mean) - abs(mean)
            X = type(X)((beyond_zeros, X.indices, X.indptr), shape=X.shape)
            distances = Matrix(X).moments(team)[0] + d * abs(mean)
        else:
            distances = matrix.moments(team, np.full(d, mean))[2]
        return cls._inverse(float(np.einsum("i,i", distances, shares)), matrix, shares)

    def to_onnx(self, graph: Graph, rows: Operands) -> str:
        distances = rows.sums(lambda body, x, z: body("Abs", body("Sub", x, z)))
        return graph("Exp", graph("Mul", distances, -float(self.gamma)))


class ChiSquared(Exponential):
    """D = the sum of (x_k - z_k)^2 / (x_k + z_k)"""

    name, product, term_cycles, needs_non_negative = "chi2", "harmonic", 4.0, True

    @property
    def scale(self) -> float:
        return self.gamma * (4 / math.log(2))

    def norms(self, moments: Floats) -> Floats:
        return moments[2] * (0.25 * self.scale)

    @classmethod
    def scale_gamma(cls, matrix: Matrix, shares: Floats, team: Team) -> float:
        """1 over the mean row's sum: 1 for histograms that are normalised."""
        return cls._inverse(
            float(np.einsum("i,i", matrix.moments(team)[2], shares)), matrix, shares
        )

    def to_onnx(self, graph: Graph, rows: Operands) -> str:
        def term(body: Graph, x: str, z: Any) -> str:
            gap, total = body("Sub", x, z), body("Max", body("Add", x, z), body.tiny)
            return body("Mul", gap, body("Div", gap, total))

        return graph("Exp", graph("Mul", rows.sums(term), -float(self.gamma)))


class Precomputed(Kernel):
    """The user's own values; a row's norm term is the size of its value with itself."""

    name = "precomputed"

    def __init__(
        self, largest: float = 0.0, asymmetry: float = 0.0, is_symmetrised: bool = False
    ) -> None:
        super().__init__()
        self.is_symmetrised = is_symmetrised  # and so not the matrix that the user gave
        self.largest, self.asymmetry = largest + 1e-300, asymmetry

    def prepare(self, matrix: Matrix, team: Team, skips_zeros: bool | None = None) -> KernelRows:
        norms = np.abs(matrix.X.diagonal(), dtype=np.float64)
        return KernelRows(matrix, norms, norms, False, 0.0)

    def magnitudes(self, norms: Floats) -> Floats:
        return np.full(len(norms), math.sqrt(self.largest))

    def error_terms(
        self, norms: Floats, roundings: Bound, unit: float, relative: float, sources: Sources
    ) -> tuple[Bound, Bound]:
        # The solvers read a row's column, where prediction reads its line.
        return 0.0, (relative * self.largest + self.asymmetry) / math.sqrt(self.largest)

    def suits_float32(self, rows: KernelRows, farthest: float) -> Mask:
        suits = rows.matrix.X.dtype == np.float32 and 1e-15 < self.largest < 1e15
        return np.full(len(rows.norms), suits)


BUILT_IN: dict[str, type[Kernel]] = {
    kernel.name: kernel
    for kernel in (
        *(Linear, Polynomial, Rbf, Sigmoid),
        *(Laplacian, ChiSquared, Cosine, Intersection, Tanimoto),
    )
}


def _in_range(values: Floats, limit: float) -> Mask:
    return (values < limit) & ((values == 0) | (values > 1 / limit))


def _checked_squares(moments: Floats) -> Floats:
    """For kernels that divide by them."""
    if ((moments[1] < 1e-280) & (moments[3] > 0)).any():
        raise ValueError("A row of X is too small: its squares underflow float64. Scale it.")
    return moments[1]
