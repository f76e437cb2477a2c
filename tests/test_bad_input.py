"""Bad parameters and bad data give a clear error, and leave the estimator as it was."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from oracles import outputs
from samples import (
    CLASSIFIERS,
    KERNEL_MODELS,
    KERNELS,
    MODELS,
    SUPERVISED,
    blobs,
    cases,
    dot_kernel,
    each,
    fitted,
    problem,
    sparse_blobs,
)
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from fastsmo import SVC, SVR, LinearSVC, LinearSVR, OneClassSVM, l1_min_c

OUT_OF_RANGE = {
    "C": [0, -1, np.nan],
    "nu": [0, 1.01, np.nan],
    "epsilon": [-0.1, np.inf],
    "gamma": [-1, np.inf],
    "degree": [-1, 2.5],
    "coef0": [np.nan, np.inf],
    "tol": [0, np.nan],
    "cache_size": [0],
    "max_iter": [-2, 1.5],
    "intercept_scaling": [0],
    "n_jobs": [0, 1.5],
    "random_state": [-1],
}
not_finite = pytest.mark.parametrize(("bad", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
EVERY_KERNEL = {f"SVC {kernel}": SVC(kernel=kernel) for kernel in KERNELS}
every_model = cases(
    "model",
    EVERY_KERNEL
    | {Model.__name__: Model() for Model in MODELS[1:]}
    | {"no support vectors": SVR(epsilon=9), "zero weights": LinearSVC(penalty="l1", C=1e-9)},
)


@each(MODELS)
def test_every_parameter_is_checked(Model):
    for name in Model().get_params():
        for value in ["nonsense", [1], *OUT_OF_RANGE.get(name, [])]:
            with pytest.raises(
                ValueError, match=f"'{name}' parameter of {Model.__name__}"
            ) as error:
                fitted(Model, **{name: value})
            assert isinstance(error.value, TypeError)


@each(MODELS)
def test_numpy_scalars_are_good_parameters(Model):
    kinds = {float: np.float32, int: np.int32, bool: np.bool_, str: np.str_}
    params = {name: v for name, v in Model().get_params().items() if type(v) in kinds}
    model, X = fitted(Model, **{name: kinds[type(v)](v) for name, v in params.items()})
    np.testing.assert_allclose(outputs(model, X), outputs(*fitted(Model)), atol=1e-2)


@pytest.mark.parametrize(
    "model",
    [
        LinearSVC(penalty="l1", loss="hinge"),
        LinearSVC(penalty="l1", dual=True),
        LinearSVC(loss="hinge", dual=False),
        LinearSVR(dual=False),
    ],
    ids=repr,
)
def test_unsupported_combinations(model):
    with pytest.raises(ValueError, match="Unsupported set of arguments"):
        model.fit(*blobs())


@every_model
@not_finite
@pytest.mark.parametrize("make", [blobs, sparse_blobs])
def test_values_that_are_not_finite(model, bad, word, make):
    X, y = problem(model, make=make)
    model = clone(model).fit(X, y)
    (X.data if sp.issparse(X) else X.ravel())[-1] = bad
    for call in (model.predict, lambda X: model.fit(X, y)):
        with pytest.raises(ValueError, match=word):
            call(X)


@not_finite
@pytest.mark.parametrize("kernel", ["precomputed", lambda A, B: A])
def test_kernel_values_that_are_not_finite(bad, word, kernel):
    X, y = blobs()
    K = X @ X.T
    model = SVC(kernel=kernel).fit(K, y)
    K[5, 6] = bad
    for call in (model.predict, lambda K: model.fit(K, y)):
        with pytest.raises(ValueError, match=word):
            call(K)


@each(SUPERVISED)
@not_finite
def test_targets_that_are_not_finite(Model, bad, word):
    X, y = blobs(2100)
    with pytest.raises(ValueError, match=word):
        Model().fit(X, np.where(np.arange(2100) == 1001, bad, y))


@each(SUPERVISED)
@pytest.mark.parametrize("length", [119, 121])
def test_x_and_y_of_different_lengths(Model, length):
    with pytest.raises(ValueError, match="inconsistent numbers of samples"):
        Model().fit(blobs()[0], blobs(length)[1])


@each([SVC, SVR])
def test_too_few_targets_for_a_callable_kernel(Model):
    X, y = blobs()
    with pytest.raises(ValueError, match=r"inconsistent numbers of samples: \[120, 119\]"):
        Model(kernel=dot_kernel).fit(X, y[1:])


@each(CLASSIFIERS)
@cases("y", {"one class": np.ones(120), "continuous": np.linspace(0, 1, 120)})
def test_unusable_labels(Model, y):
    with pytest.raises(ValueError, match=r"1 class|continuous"):
        Model().fit(blobs()[0], y)


@each(MODELS)
@cases(
    "X",
    {
        "no rows": np.empty((0, 4)),
        "no columns": np.empty((120, 0)),
        "one dimension": np.ones(120),
        "three dimensions": np.ones((120, 4, 1)),
        "complex": np.ones((120, 4), complex),
        "words": np.full((120, 4), "word"),
    },
)
def test_arrays_that_are_not_tables_of_numbers(Model, X):
    model, _ = fitted(Model)
    for call in (model.predict, lambda X: model.fit(X, np.arange(len(X)) % 2)):
        with pytest.raises(ValueError, match=r"0 sample|0 feature|2D|dim 3|Complex|convert"):
            call(X)


@each(KERNEL_MODELS)
def test_kernel_matrices_of_the_wrong_shape(Model):
    X, y = problem(Model)
    K = X @ X.T
    with pytest.raises(ValueError, match="square"):
        Model(kernel="precomputed").fit(K[:, 1:], y)
    with pytest.raises(ValueError, match="square"):
        Model(kernel=lambda A, B: A).fit(X, y)
    for kernel in ("precomputed", lambda A, B: A):
        with pytest.raises(ValueError, match="120"):
            Model(kernel=kernel).fit(K, y).predict(K[:, 1:])


@each(MODELS)
@pytest.mark.parametrize("flaw", ["values", "length"])
def test_a_failed_fit_keeps_the_last_model(Model, flaw):
    model, X = fitted(Model)
    want, (wider, y) = outputs(model, X), blobs(d=7, k=3)
    with pytest.raises(ValueError, match=r"NaN|sample_weight"):
        model.fit(*((wider * np.nan, y) if flaw == "values" else (wider, y, [1])))
    assert_array_equal(outputs(model, X), want)


@each([SVC, OneClassSVM, LinearSVR])
def test_a_failed_first_fit_leaves_no_model(Model):
    model, (X, y) = Model(), blobs()
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X * np.nan, y)
    assert vars(model) == vars(Model())
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_l1_min_c_refuses_what_has_no_answer():
    with pytest.raises(ValueError, match="Ill-posed"):
        l1_min_c([[0], [0]], [0, 1])
    with pytest.raises(ValueError, match="'loss' parameter of l1_min_c"):
        l1_min_c(*blobs(), loss="hinge")
