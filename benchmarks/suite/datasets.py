"""Where rows come from: scikit-learn's bundled data, a generator, or the FASTSMO_DATA folder."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from sklearn.datasets import load_breast_cancer, load_digits, make_classification
from sklearn.preprocessing import StandardScaler

BUNDLED = {"breast_cancer": load_breast_cancer, "digits": load_digits}


class Unavailable(NotImplementedError):
    """A dataset, library or estimator is missing. asv skips a benchmark whose setup raises it."""


@dataclass(frozen=True)
class Dataset:
    """A source of rows and its preparation."""

    source: str
    rows: int | None = None
    scale: str | float = 1.0  # "standard", or a number to divide by
    positive: int | None = None  # makes the task "this class against the rest"
    dtype: str = "float64"

    def load(self):
        X, y = self._read()
        X, y = X[: self.rows].astype(np.float64), y[: self.rows].astype(np.float64)
        X = StandardScaler().fit_transform(X) if self.scale == "standard" else X / self.scale
        if self.positive is not None:
            y = (y == self.positive).astype(np.float64)
        return X.astype(self.dtype) if sp.issparse(X) else np.ascontiguousarray(X, self.dtype), y

    def _read(self):
        if self.source in BUNDLED:
            return BUNDLED[self.source](return_X_y=True)
        if self.source in GENERATORS:
            return GENERATORS[self.source](self.rows)
        return read_archive(self.source)


def read_archive(name):
    folder = os.environ.get("FASTSMO_DATA")
    if not folder:
        raise Unavailable(f"set FASTSMO_DATA to a folder that holds {name}.npz")
    path = Path(folder, f"{name}.npz")
    if not path.exists():
        raise Unavailable(f"there is no {path}")
    with np.load(path) as archive:
        if "X" in archive:
            return archive["X"], archive["y"]
        arrays = archive["data"], archive["indices"], archive["indptr"]
        return sp.csr_matrix(arrays, shape=tuple(archive["shape"])), archive["y"]


def dense_clusters(rows):
    """Two overlapping classes of two clusters each, in 30 features."""
    return make_classification(rows, 30, n_informative=10, flip_y=0.02, random_state=0)


def sparse_halves(rows, features=1000, per_row=20):
    """Rows of about unit length with 2% non-zeros, labelled by a noisy hyperplane."""
    rng = np.random.default_rng(0)
    values = rng.normal(scale=per_row**-0.5, size=rows * per_row)
    columns = rng.integers(features, size=rows * per_row)
    X = sp.csr_matrix((values, columns, np.arange(rows + 1) * per_row), shape=(rows, features))
    X.sum_duplicates()
    return X, X @ rng.normal(size=features) > rng.normal(scale=0.3, size=rows)


GENERATORS = {"dense": dense_clusters, "sparse": sparse_halves}
