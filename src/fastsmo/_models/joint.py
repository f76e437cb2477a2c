"""Several models with one output each, fitted to the same rows, as one with many outputs."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from fastsmo import _tuning as tuning
from fastsmo._data.matrix import Matrix
from fastsmo._data.sparse import as_array
from fastsmo._kernels.functions import Kernel
from fastsmo._models.kernel import BATCH_VALUES, KernelModel
from fastsmo._parallel.team import Team
from fastsmo._types import Floats, Ints


class JointModel(KernelModel):
    def rough_values(
        self, matrix: Matrix, intercepts: Floats, team: Team, slack: Callable[[Floats], Floats]
    ) -> Iterator[Floats]:
        """`values`, in float32 for each row that the bound proves to be off by less than its
        `slack`: how far its values may move without changing a label."""
        if self.cycles(matrix.n_rows) < tuning.FLOAT32_LABEL_CYCLES or not self._float32:
            yield from self.values(matrix, intercepts, team)
            return
        size = max(1, BATCH_VALUES // self.n_outputs)
        for queries in self._queries(matrix, team):
            of_mass, errors = self._bounds(queries)
            errors += of_mass * self._extent[1]  # only kernels that are at most 1 have a mass term
            for begin in range(0, len(errors), size):
                rows = np.arange(begin, min(begin + size, len(errors)))
                values = self._float32.values(queries, rows, intercepts, team)
                with np.errstate(invalid="ignore"):
                    is_open = ~((slack(values) > errors[rows]) & np.isfinite(values).all(axis=1))
                if is_open.any():
                    values[is_open] = self._float64.values(queries, rows[is_open], intercepts, team)
                yield values


def join(
    models: Sequence[KernelModel], supports: Sequence[Ints], are_trusted: bool
) -> JointModel | None:
    """A model that computes each kernel value once; None if that would not pay or not be right.

    `supports` number the models' vectors among the training rows. Unless they `are_trusted`, the
    vectors of the same number are compared.
    """
    first = models[0]
    if first.kernel is not None and first.kernel.is_linear:  # it has weights instead
        return None
    for model, support in zip(models, supports, strict=True):
        is_like = type(model.vectors) is type(first.vectors) and _agree(model.kernel, first.kernel)
        if not (is_like and model.n_outputs == 1 and len(support) == model.vectors.shape[0]):
            return None
    numbers = np.concatenate(supports)
    if not len(numbers) or numbers.min() < 0:
        return None
    places, parts, count = np.full(numbers.max() + 1, -1), [], 0
    for model, support in zip(models, supports, strict=True):
        new = (places[support] < 0).nonzero()[0]
        places[support[new]] = np.arange(count, count := count + len(new))
        vectors = model.frozen_vectors()
        parts.append((Matrix(vectors).X if sp.issparse(vectors) else vectors)[new])
    # For each query, a kernel value costs about a cycle for every few terms that it enters.
    row_size = sum(part.size for part in parts) / count
    saved = (len(numbers) - count) * (row_size + tuning.JOINT_LINK_TERMS)
    if first.kernel is not None and saved < count * len(models):
        return None
    vectors = sp.vstack(parts, "csr") if sp.issparse(parts[0]) else np.concatenate(parts)
    coef = np.zeros((len(models), count))
    for line, model, support in zip(coef, models, supports, strict=True):
        if not (are_trusted or _equal(vectors[places[support]], model.vectors)):
            return None
        np.add.at(line, places[support], model.dual_coef[0])
    return JointModel(first.kernel, vectors, coef, np.array([count]))


def _agree(one: Kernel | None, other: Kernel | None) -> bool:
    """Whether they are the same function, wherever they take its origin."""
    if one is None or other is None:
        return one is other
    return all(
        getattr(one, name) == getattr(other, name) for name in ("name", "gamma", "degree", "coef0")
    )


def _equal(one: Any, other: Any) -> bool:
    return not (one != as_array(other)).nnz if sp.issparse(one) else np.array_equal(one, other)
