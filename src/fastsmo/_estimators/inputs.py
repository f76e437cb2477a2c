"""Turn what users pass into clean arrays, or say what is wrong with it.

Input that is already clean skips scikit-learn's validators, which take longer than a small fit.
"""

import sys
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import get_config
from sklearn.utils import assert_all_finite, check_array, column_or_1d
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from fastsmo._data.matrix import Matrix
from fastsmo._data.sparse import as_array, as_matrix
from fastsmo._kernels.functions import OVERFLOW
from fastsmo._parallel.team import Team
from fastsmo._types import Data, Floats, Ints
from fastsmo._warn import warn

FLOATS = (np.dtype(np.float64), np.dtype(np.float32))


def is_dask(X: Data) -> bool:
    # xarray's classes have this method even when their values are in memory.
    dask = sys.modules.get("dask")
    return hasattr(X, "__dask_graph__") and dask is not None and dask.is_dask_collection(X)


def count_rows(X: Data) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


def refuse_dask(estimator: Any, X: Data) -> None:
    if is_dask(X):
        raise TypeError(
            f"This use of {type(estimator).__name__} needs the rows in memory, and will not gather "
            "a Dask array unasked. Pass X.compute() or a sample of it, or give SGDSVC's "
            "partial_fit one computed block at a time. The fit of any other SVM leaves the rows on "
            "the workers."
        )


def read_matrix(estimator: Any, X: Data, reset: bool) -> Matrix:
    """X as a Matrix, with its columns recorded or checked. Its values are not looked at."""
    is_clean = (
        type(X) in (np.ndarray, sp.csr_matrix, sp.csr_array)
        and X.ndim == 2
        and X.dtype in FLOATS
        and 0 not in X.shape
        and not hasattr(estimator, "feature_names_in_")
    )
    if is_clean and reset:
        estimator.n_features_in_ = X.shape[1]
    elif not is_clean or X.shape[1] != getattr(estimator, "n_features_in_", None):
        refuse_dask(estimator, X)
        X = validate_data(
            estimator,
            checked_structure(X),
            reset=reset,
            accept_sparse="csr",
            dtype=FLOATS,
            order="C",
            ensure_all_finite=False,
        )
    return Matrix(X)


def checked_structure(X: Data) -> Data:
    """Refuse a malformed sparse matrix before SciPy's compiled conversions trust it."""
    if not sp.issparse(X) or X.ndim != 2:
        return X
    try:
        if X.format == "coo":
            X = sp.coo_array((X.data, X.coords), shape=X.shape)
        elif X.format in ("csr", "csc", "bsr"):
            X = type(as_array(X))((X.data, X.indices, X.indptr), shape=X.shape, copy=True)
            X.check_format(full_check=True)
            if (np.diff(X.indptr) < 0).any():
                raise ValueError("indptr decreases.")
    except ValueError as error:
        raise ValueError(f"Malformed sparse matrix: {error}") from None
    return X


def require_finite(estimator: Any, matrix: Matrix, derived: Floats) -> None:
    """Raise unless `derived`, which every value of the matrix enters, is finite."""
    if not np.isfinite(derived).all():
        assert_all_finite(matrix.X, estimator_name=type(estimator).__name__, input_name="X")
        raise ValueError(OVERFLOW)


def read_training_matrix(estimator: Any, X: Data, team: Team, reset: bool = True) -> Matrix:
    matrix = read_matrix(estimator, X, reset)
    require_finite(estimator, matrix, matrix.moments(team)[1])
    return matrix


def require_y(estimator: Any, y: Data) -> None:
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None."
        )


def read_column(estimator: Any, y: Data, n_rows: int) -> Any:
    require_y(estimator, y)
    if type(y) is not np.ndarray or y.ndim != 1 or y.dtype.kind == "c":
        y = column_or_1d(y, warn=True)
    if len(y) != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: {[n_rows, len(y)]}"
        )
    return y


def read_labels(estimator: Any, y: Data, n_rows: int) -> tuple[Any, Ints]:
    """Return the sorted classes, and each row's position among them."""
    y = read_column(estimator, y, n_rows)
    if y.dtype.kind not in "biufU":
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
    # Most rows repeat a few labels, which a sample finds sooner than a sort of them all.
    classes = np.unique(y[:: 1 + n_rows // 1024])
    labels: Any = (
        (y != classes[0]).astype(np.intp) if len(classes) == 2 else classes.searchsorted(y)
    )
    if not (classes.take(labels, mode="clip") == y).all():
        classes, labels = np.unique(y, return_inverse=True)
    if y.dtype.kind == "f" and not (np.isfinite(classes) & (classes == np.rint(classes))).all():
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
    return classes, labels


def require_two_classes(classes: Any) -> None:
    if len(classes) < 2:
        raise ValueError(
            f"The number of classes has to be greater than one; got {len(classes)} class"
        )


def read_targets(estimator: Any, y: Data, n_rows: int) -> Floats:
    targets = np.require(read_column(estimator, y, n_rows), np.float64, ("C", "A"))
    if not np.abs(targets).max() < 1e150:
        assert_all_finite(targets, input_name="y")
        raise ValueError("y is too large: its squares overflow float64. Scale it.")
    return targets


def read_weights(sample_weight: Data, n_rows: int, may_all_vanish: bool = False) -> Floats:
    """A fresh array of weights, in which negative ones have become 0."""
    weights = read_raw_weights(sample_weight, n_rows)
    if sample_weight is None:
        return weights
    check_weight_range(weights.min(), np.inf if may_all_vanish else weights.max())
    return np.maximum(weights, 0.0)


def read_raw_weights(sample_weight: Data, n_rows: int) -> Floats:
    if sample_weight is None:
        return np.ones(n_rows)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = sample_weight
    is_clean = type(weights) is np.ndarray and weights.dtype == np.float64 and weights.ndim == 1
    if not (is_clean and len(weights) and np.isfinite(weights).all()):
        weights = check_array(weights, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected {(n_rows,)}!")
    return weights


def check_weight_range(least: float, most: float) -> None:
    if not most > 0:
        raise ValueError(
            "Invalid input - all samples have zero or negative weights. "
            "At least one sample weight must be above zero."
        )
    if least < 0:
        warn("Rows with a negative sample_weight are dropped.")


def total_by(places: Ints, weights: Floats, length: int = 0) -> Floats:
    """The sum of the weights in each place."""
    return np.bincount(places, weights, length).astype(np.float64, copy=False)


def weigh_classes(class_weight: Any, classes: Any, totals: Floats) -> Floats:
    """One factor per class. 'balanced' evens out the classes' total weights."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str):
        even = totals.sum() / np.count_nonzero(totals)
        return np.divide(even, totals, out=np.zeros(len(classes)), where=totals > 0)
    factors = compute_class_weight(class_weight, classes=classes, y=classes)
    if not (np.isfinite(factors) & (factors >= 0)).all():
        raise ValueError(f"class_weight must be finite and not negative; got {class_weight}.")
    return factors


def require_two_weighted_classes(totals: Floats, consequence: str = "") -> None:
    if np.count_nonzero(totals) < 2:
        raise ValueError(
            "Invalid input - all samples with positive weights belong to the same class"
            f"{consequence}. At least two classes need weight."
        )


def as_public_csr(*args: Any, **kwargs: Any) -> Any:
    """A CSR matrix of the class that scikit-learn's `sparse_interface` setting asks for."""
    X = sp.csr_array(*args, **kwargs)
    if get_config().get("sparse_interface") == "sparray":  # a setting since scikit-learn 1.9
        return X
    # Matrices take the narrowest indices that will do.
    if max(X.nnz, *X.shape) < 2**31:
        X.indices, X.indptr = (a.astype(np.int32, copy=False) for a in (X.indices, X.indptr))
    return as_matrix(X)
