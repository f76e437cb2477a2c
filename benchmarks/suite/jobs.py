"""Whole jobs of many fits, and the further kernels, each with the quickest other ways to do it.

A job takes a `Draw` and returns its ways: functions that all compute the same numbers. "gram" is
scikit-learn on a kernel matrix that is computed once, within the time.
"""

from functools import partial

import joblib
import numpy as np
from sklearn import model_selection, multiclass, multioutput
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel
from sklearn.preprocessing import normalize
from sklearn.svm import SVC, SVR, LinearSVC

from .libraries import INSTALLED, MODULES, find
from .shapes import documents, embeddings, fingerprints, measurements

WAYS = [*MODULES, "gram"]
ours = partial(find, "fastsmo")


class Draw:
    """Data of about the size asked for, times `scale`."""

    def __init__(self, seed, scale):
        self.random, self.scale = np.random.default_rng(seed), scale

    def about(self, size):
        return max(3, round(self.scale * size * self.random.uniform(0.75, 1.3)))

    def data(self, generator, rows, columns, classes):
        y = np.arange(max(self.about(rows), 10 * classes)) % classes
        return generator(self.random, y, self.about(columns))[0], y


def _refitted(model, X, y):
    return model.fit(X, y).predict(X)


def multilabel_text(draw):
    X, _ = draw.data(documents, 15_000, 50_000, 20)
    topics = X @ draw.random.standard_normal((X.shape[1], draw.about(100)))
    Y = 1 * (topics > np.quantile(topics, 0.97, axis=0))
    return {
        "fastsmo": lambda: _refitted(ours("OneVsRestClassifier")(ours("LinearSVC")()), X, Y),
        "sklearn": lambda: _refitted(multiclass.OneVsRestClassifier(LinearSVC(), n_jobs=-1), X, Y),
    }


def _wrapped(wrapper, estimator, X, y):
    by_hand = wrapper(estimator(kernel="precomputed"), n_jobs=-1)
    outer, inner = wrapper.__name__, estimator.__name__
    return {
        "fastsmo": lambda: _refitted(ours(outer)(ours(inner)(gamma=1)), X, y),
        "gram": lambda: _refitted(by_hand, rbf_kernel(X, gamma=1), y),
    }


def one_vs_rest(draw):
    return _wrapped(multiclass.OneVsRestClassifier, SVC, *draw.data(embeddings, 4000, 384, 30))


def multi_output(draw):
    X, _ = draw.data(embeddings, 3000, 400, 5)
    Y = np.tanh(X @ draw.random.standard_normal((X.shape[1], 20)))
    return _wrapped(multioutput.MultiOutputRegressor, SVR, X, Y)


def permutations(draw):
    X, y = draw.data(measurements, 200, 40_000, 2)
    count = max(5, round(200 * draw.scale))

    def scores(test, model, rows):
        return test(model, rows, y, n_permutations=count, n_jobs=-1)[1]

    theirs = model_selection.permutation_test_score
    return {
        "fastsmo": lambda: scores(ours("permutation_test_score"), ours("SVC")(kernel="linear"), X),
        "gram": lambda: scores(theirs, SVC(kernel="precomputed"), X @ X.T),
    }


def _searched(library, model, grid, X, y, scoring=None):
    search = ours("PathSearchCV") if library == "fastsmo" else model_selection.GridSearchCV
    return search(model, grid, scoring=scoring, n_jobs=-1).fit(X, y).cv_results_["mean_test_score"]


def search_wide(draw):
    X, y = draw.data(measurements, 200, 40_000, 2)
    grid = {"C": np.logspace(-7, -1, 7)}
    return {
        "fastsmo": lambda: _searched("fastsmo", ours("SVC")(kernel="linear"), grid, X, y),
        "gram": lambda: _searched("sklearn", SVC(kernel="precomputed"), grid, X @ X.T, y),
    }


def search_calibrated(draw):
    X, y = draw.data(embeddings, 2500, 100, 3)
    grid = {"estimator__C": np.logspace(-1, 2, 4)}

    def way(library):
        model = CalibratedClassifierCV(find(library, "SVC")(gamma=1), ensemble=False)
        return _searched(library, model, grid, X, y, "neg_log_loss")

    return {library: partial(way, library) for library in INSTALLED}


def further_kernel(kernel, draw):
    if kernel == "tanimoto":
        X, y = draw.data(fingerprints, 6000, 2048, 2)
        X = X.astype(np.float32)
    else:  # histograms
        X, y = draw.data(measurements, 6000, 60, 2)
        X = normalize(np.exp(X / 2), "l1")

    def matrix():
        if kernel != "tanimoto":
            with joblib.parallel_config("threading"):
                return pairwise_kernels(X, metric=kernel, gamma=2, n_jobs=-1)
        shared, bits = X @ X.T, X.sum(axis=1)
        either = bits[:, None] + bits - shared
        return np.divide(shared, either, out=np.ones_like(shared), where=either > 0)

    def values(model, rows):
        return model.fit(rows, y).decision_function(rows)

    return {
        "fastsmo": lambda: values(ours("SVC")(kernel=kernel, gamma=2, C=10), X),
        "gram": lambda: values(SVC(kernel="precomputed", C=10), matrix()),
    }


JOBS = {
    "many-multilabel-text": multilabel_text,
    "many-one-vs-rest": one_vs_rest,
    "many-multi-output": multi_output,
    "many-permutations": permutations,
    "many-search-wide": search_wide,
    "many-search-calibrated": search_calibrated,
} | {f"kernel-{name}": partial(further_kernel, name) for name in ("laplacian", "chi2", "tanimoto")}


def prepare(name, seed=0, scale=1.0):
    """Return a job's ways, with joblib's workers already started."""
    joblib.Parallel(-1)(joblib.delayed(SVC)() for _ in range(4 * joblib.cpu_count()))
    return JOBS[name](Draw((seed, list(JOBS).index(name)), scale))
