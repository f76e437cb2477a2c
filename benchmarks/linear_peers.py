"""The strongest solvers of LinearSVC's and LinearSVR's problems, and the objective they share.

A contender takes (case, X, y) and returns a function from a tolerance to a fitted model.
"""

import importlib
from functools import partial
from types import SimpleNamespace

import joblib
import numpy as np
import scipy.sparse as sp

from benchmarks.suite.datasets import Unavailable

NO_LIMIT = 100_000  # iterations
# LIBLINEAR's -s, by loss and by whether it solves the dual.
SOLVERS = {
    ("squared_hinge", True): 1,
    ("squared_hinge", False): 2,
    ("hinge", True): 3,
    ("epsilon_insensitive", True): 13,
}


def objective(case, model, X, y):
    """LIBLINEAR's, in which the intercept is penalised, summed over the one-vs-rest problems."""
    W, b = np.atleast_2d(model.coef_).astype(float), np.ravel(model.intercept_).astype(float)
    scores = X @ W.T + b
    if case.estimator == "LinearSVR":
        shortfall = np.abs(y - scores.ravel()) - case.params.get("epsilon", 0)
    else:
        shortfall = 1 - np.where(y[:, None] == np.unique(y)[-len(W) :], scores, -scores)
    losses = np.maximum(shortfall, 0) ** (2 if "squared" in case.params["loss"] else 1)
    return float((np.vdot(W, W) + b @ b) / 2 + _cost(case) * losses.sum())


def _cost(case):
    return case.params.get("C", 1.0)


def _imported(module, needed):
    if not needed:
        raise Unavailable("it does not solve this problem")
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise Unavailable(f"{error.name} is not installed") from None


def drop_in(library, case, X, y, **params):
    """A tolerance of None means the library's defaults."""
    if params.get("dual") is False and "squared" not in case.params["loss"]:
        raise Unavailable("it does not solve this problem")

    def fit(tol):
        limits = {"tol": tol, "max_iter": NO_LIMIT} if tol else {}
        return case.model(library).set_params(**params, **limits).fit(X, y)

    return fit


def liblinear(case, X, y, dual):
    """Multi-core LIBLINEAR. Copying X into its format is not timed."""
    solver = SOLVERS.get((case.params["loss"], dual))
    library = _imported("liblinear.liblinearutil", solver)
    problem = library.problem(y, sp.csr_matrix(X, dtype=float), bias=1)
    flags = f"-q -B 1 -s {solver} -c {_cost(case)} -p {case.params.get('epsilon', 0)}"
    if case.estimator == "LinearSVC":  # its regression has no threads
        flags += f" -m {joblib.cpu_count()}"

    def fit(tol):
        model = library.train(problem, f"{flags} -e {tol}")
        labels = model.get_labels()  # in the order met; of two, the first is the positive one
        shape = X.shape[1] + 1, len(labels) if len(labels) > 2 else 1
        W = np.ctypeslib.as_array(model.w, shape).T.copy()
        if case.estimator == "LinearSVC":
            W = W[np.argsort(labels)] if len(W) > 1 else W * np.sign(labels[0] - labels[1])
        return SimpleNamespace(coef_=W[:, :-1], intercept_=W[:, -1])

    return fit


def snapml(case, X, y):
    new = _imported("snapml", case.estimator == "LinearSVC").SupportVectorMachine
    params = {"loss": case.params["loss"], "regularizer": 1 / _cost(case), "fit_intercept": True}

    def fit(tol):
        model = new(**params, tol=tol, max_iter=NO_LIMIT, n_jobs=joblib.cpu_count()).fit(X, y)
        W = np.atleast_2d(model.coef_)
        return SimpleNamespace(
            coef_=W if W.shape[1] == X.shape[1] else W.T, intercept_=model.intercept_
        )

    return fit


def rehline(case, X, y):
    library = _imported("rehline", case.params["loss"] == "hinge" and not sp.issparse(X))
    several = {"multi_class": "ovr", "n_jobs": -1} if len(np.unique(y)) > 2 else {}
    new = partial(library.plq_Ridge_Classifier, {"name": "svm"}, C=_cost(case), **several)
    return lambda tol: new(tol=tol, max_iter=NO_LIMIT).fit(X, y)


CONTENDERS = {
    "fastsmo": partial(drop_in, "fastsmo"),
    "sklearn-primal": partial(drop_in, "sklearn", dual=False),
    "sklearn-dual": partial(drop_in, "sklearn", dual=True),
    "liblinear-primal": partial(liblinear, dual=False),
    "liblinear-dual": partial(liblinear, dual=True),
    "snapml": snapml,
    "rehline": rehline,
}
