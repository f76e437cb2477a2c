"""fastsmo and its peers, which all follow scikit-learn's interface."""

import importlib
import importlib.util

import numpy as np
import scipy.sparse as sp
from sklearn.linear_model import SGDClassifier
from sklearn.metrics.pairwise import pairwise_kernels

from .datasets import Unavailable

MODULES = {"fastsmo": "fastsmo", "sklearn": "sklearn.svm", "sklearnex": "sklearnex.svm"}
INSTALLED = [library for library in MODULES if importlib.util.find_spec(library)]


def find(library, name):
    """Return the class that `library` offers for fastsmo's class `name`."""
    if library not in INSTALLED:
        raise Unavailable(f"{library} is not installed")
    if (library, name) == ("sklearn", "SGDSVC"):
        return SGDClassifier  # its default loss is the hinge
    module = importlib.import_module(MODULES[library])
    if not hasattr(module, name):
        raise Unavailable(f"{library} has no {name}")
    return getattr(module, name)


class ByKernelMatrix:
    """The expert's way: a float64 kernel matrix from BLAS, handed to scikit-learn's estimator."""

    def __init__(self, estimator):
        if getattr(estimator, "kernel", "precomputed") == "precomputed":
            raise Unavailable("there is no kernel matrix to compute")
        self.kernel = {"metric": estimator.kernel, "coef0": estimator.coef0, "filter_params": True}
        self.estimator = estimator.set_params(kernel="precomputed")

    def fit(self, X, y):
        self.rows = X = X.astype(np.float64, copy=False)
        if self.kernel["metric"] != "linear":  # gamma="scale"
            variance = X.power(2).mean() - X.mean() ** 2 if sp.issparse(X) else X.var()
            self.kernel["gamma"] = 1 / (variance * X.shape[1])
        self.estimator.fit(pairwise_kernels(X, **self.kernel), y)
        return self

    def predict(self, X):
        return self.estimator.predict(pairwise_kernels(X, self.rows, **self.kernel))
