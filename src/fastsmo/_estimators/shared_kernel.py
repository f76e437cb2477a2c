"""One X, read once, and the kernel matrices that many fits on its rows have in common."""

import copy
import threading
from typing import Any

import numpy as np

from fastsmo import _tuning as tuning
from fastsmo._data.matrix import Matrix
from fastsmo._estimators import kernel_data
from fastsmo._estimators.inputs import count_rows
from fastsmo._kernels.functions import BUILT_IN, Kernel, Linear
from fastsmo._kernels.layout import best_layout
from fastsmo._kernels.matrix import KernelMatrix
from fastsmo._parallel.team import Team
from fastsmo._types import Data, Floats, Ints

COLUMN_ATTRIBUTES = ("n_features_in_", "feature_names_in_")


def columns_of(estimator: Any) -> dict[str, Any]:
    """What reading X has recorded about its columns."""
    return {
        name: getattr(estimator, name) for name in COLUMN_ATTRIBUTES if hasattr(estimator, name)
    }


class SharedRows:
    """X, and what does not depend on a kernel's parameters. Kernel values are stored in `order`,
    and dot products are kept if `gammas_differ`."""

    def __init__(self, X: Data, order: Ints | None = None, gammas_differ: bool = False) -> None:
        self.X, self.n_rows, self.gammas_differ = X, count_rows(X), gammas_differ
        self.order = np.arange(self.n_rows) if order is None else order
        self._lock = threading.Lock()
        self._read: tuple[Matrix, Matrix, dict[str, Any]] | None = None
        self._products: dict[bool, Floats] = {}  # by whether the rows are taken about a center

    def read(self, estimator: Any, team: Team) -> tuple[Matrix, Matrix, dict[str, Any]]:
        """The rows as they came and in their best layout, and `columns_of`."""
        estimator = copy.copy(estimator)
        if not kernel_data.is_built_in(estimator.kernel):
            matrix = kernel_data.read_kernel_input(estimator, self.X, team)
            return matrix, matrix, columns_of(estimator)
        with self._lock:
            if self._read is None:
                matrix = kernel_data.read_kernel_input(estimator, self.X, team)
                self._read = matrix, best_layout(matrix, team), columns_of(estimator)
        return self._read

    def products(self, K: KernelMatrix, team: Team) -> Floats | None:
        """The dot products behind K's values, if they are dear and there is room for them."""
        is_dear = K.kernel.product == "dot" and K.rows.cycles >= tuning.SHARED_PRODUCT_CYCLES
        has_room = (8 + 8 + 4) * self.n_rows**2 <= K.cache_bytes
        if not (self.gammas_differ and K.kernel.uses_gamma and is_dear and has_room):
            return None
        center = K.kernel.center
        is_centered = center is not None and bool(center.any())
        with self._lock:
            if is_centered not in self._products:
                dots = KernelMatrix(Linear(center=center), K.matrix, K.kept, K.cache_bytes, team)
                store = dots.stored(self.order, np.float64, team).store
                assert store is not None
                self._products[is_centered] = store.array
        return self._products[is_centered]


class SharedKernel:
    """The kernel matrix of all the rows, for estimators that agree with `estimator` on the kernel,
    and whose C times a weight is at most `bound`. It is their `kernel_data.Reader`.

    With gamma='scale' each set of weights has a matrix of its own, and the last `n_threads` of
    those are kept. Each fit's row cache gets this `share` of `cache_size`.
    """

    def __init__(
        self,
        rows: SharedRows,
        estimator: Any,
        bound: float,
        n_threads: int,
        share: float,
        team: Team,
    ) -> None:
        self.rows, self.estimator, self.bound, self.n_threads = rows, estimator, bound, n_threads
        self.matrix, self.layout, self.columns = rows.read(estimator, team)
        self._lock = threading.Lock()
        self._by_gamma: dict[float, KernelMatrix] = {}
        self._kernel: Kernel | None = None  # if gamma is 'scale', for the other parameters
        K = kernel_data.build_kernel_matrix(estimator, self.layout, np.ones(rows.n_rows), team)
        self.share, self.is_stored = share, bool(K.storage_type(rows.n_rows, bound, estimator.tol))
        if K.kernel.uses_gamma and isinstance(estimator.gamma, str) and estimator.gamma == "scale":
            self._kernel = K.kernel
            rows.products(K, team)
        else:
            self._by_gamma[K.kernel.gamma] = self._stored(K, team)

    @property
    def is_fixed(self) -> bool:
        """Whether the kernel is the same function whichever rows have weight."""
        return self._kernel is None

    def read(self, estimator: Any, X: Data, team: Team) -> Matrix:
        return self.matrix

    def build(self, estimator: Any, matrix: Matrix, weights: Floats, team: Team) -> KernelMatrix:
        K = self._scaled(self._kernel, weights, team) if self._kernel else self._first()
        return K.keeping(weights.nonzero()[0], self.share)

    def _first(self) -> KernelMatrix:
        return next(iter(self._by_gamma.values()))

    def _scaled(self, kernel: Kernel, weights: Floats, team: Team) -> KernelMatrix:
        kind = BUILT_IN[kernel.name]
        gamma = kernel_data.weighted_gamma(kind, self.layout, weights, team)
        if (K := self._by_gamma.get(gamma)) is None:
            kernel = kind(gamma, kernel.degree, kernel.coef0, kernel.center)
            cache_bytes = kernel_data.cache_bytes_of(self.estimator)
            K = KernelMatrix(kernel, self.layout, np.arange(len(weights)), cache_bytes, team)
            K = self._stored(K, team)
        with self._lock:
            self._by_gamma.pop(gamma, None)
            self._by_gamma[gamma] = K
            if len(self._by_gamma) > self.n_threads:
                del self._by_gamma[next(iter(self._by_gamma))]
        return K

    def _stored(self, K: KernelMatrix, team: Team) -> KernelMatrix:
        dtype = K.storage_type(self.rows.n_rows, self.bound, self.estimator.tol)
        return K.stored(self.rows.order, dtype, team, self.rows.products(K, team)) if dtype else K
