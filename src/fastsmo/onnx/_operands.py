"""Every input row x against every stored row z: what the kernels' graphs are made of."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from fastsmo._types import Floats
from fastsmo.onnx._graph import Graph

Term = Callable[[Graph, str, Any], str]  # of x_k and z_k
SPARSE_SHARE = 1 / 16  # of the columns; up to this, picking a row's own beats a matrix product


class Operands:
    """ONNX has no sparse arithmetic, so sparse rows z are padded to the longest one's length, and
    each picks its own columns of x."""

    def __init__(self, graph: Graph, X: str, vectors: Any) -> None:
        self.graph, self.X, self.values, self.columns = graph, X, vectors, None
        if not sp.issparse(vectors):
            return
        vectors = sp.csr_array(vectors)
        lengths = np.diff(vectors.indptr)
        if lengths.max() > SPARSE_SHARE * vectors.shape[1]:
            self.values = vectors.toarray()
            return
        is_used = np.arange(max(lengths.max(), 1)) < lengths[:, None]
        self.values, self.columns = np.zeros(is_used.shape), np.zeros(is_used.shape, np.int64)
        self.values[is_used], self.columns[is_used] = vectors.data, vectors.indices

    def x_squares(self) -> str:
        return self.graph.sums(self.graph("Mul", self.X, self.X))

    def z_squares(self) -> Floats:
        return np.square(self.values).sum(axis=1)

    def dots(self) -> str:
        if self.columns is None:
            return self.graph("MatMul", self.X, self.values.T)
        return self._by_row(lambda body, x: body.sums(body("Mul", *self._pick(body, x)), False))

    def sums(self, term: Term) -> str:
        """Of a term for each column."""

        def of_row(body: Graph, x: str) -> str:
            picked, z = self._pick(body, x)
            terms = term(body, picked, z)
            if self.columns is None:
                return body.sums(terms, False)
            changes = body.sums(body("Sub", terms, term(body, picked, 0.0)), False)
            return body("Add", body.sums(term(body, x, 0.0)), changes)  # from a row of zeros

        return self._by_row(of_row)

    def _pick(self, body: Graph, x: str) -> tuple[str, str]:
        picked = x if self.columns is None else body("Gather", x, self.columns)
        return picked, body.constant(self.values)

    def _by_row(self, function: Callable[[Graph, str], str]) -> str:
        """All rows at once would take a copy of the stored rows for each."""
        return self.graph.map_rows(self.X, function, len(self.values))
