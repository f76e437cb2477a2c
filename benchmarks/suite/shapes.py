"""Generated problems in the shapes that people bring. A seed draws one per family and model."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import normalize, scale

from .libraries import find

NEW_ROWS = 500  # at most, for prediction
MODELS = {
    "rbf": ("SVC", {}),
    "linear": ("SVC", {"kernel": "linear"}),
    "poly": ("SVC", {"kernel": "poly", "coef0": 1}),
    "precomputed": ("SVC", {"kernel": "precomputed"}),
    "probability": ("SVC", {"probability": True, "random_state": 0}),
    "nu": ("NuSVC", {}),
    "svr": ("SVR", {}),
    "nu-svr": ("NuSVR", {}),
    "one-class": ("OneClassSVM", {"nu": 0.1}),
    "l2": ("LinearSVC", {}),
    "hinge": ("LinearSVC", {"loss": "hinge"}),
    "l1": ("LinearSVC", {"penalty": "l1"}),
    "linear-svr": ("LinearSVR", {}),
}


# Each generator returns a row for each label, and a signal for regressors to learn.


def measurements(random, labels, columns):
    """Standardised columns that mix up to 48 factors of falling weight. Classes overlap."""
    k, rank = labels.max() + 1, min(columns, 48)
    centres = random.standard_normal((k, rank)) * 2.2 * (k + 1) ** 0.2 / np.sqrt(rank)
    factors = centres[labels] + random.standard_normal((len(labels), rank))
    loadings = random.standard_normal((rank, columns)) / np.sqrt(np.arange(1, rank + 1))[:, None]
    noise = random.standard_normal((len(labels), columns), np.float32)
    return scale(factors @ loadings + noise), factors[:, 0] + np.sin(2 * factors[:, 1])


def embeddings(random, labels, columns):
    X, signal = measurements(random, labels, columns)
    return normalize(X), signal


def documents(random, labels, columns):
    """Sparse rows of unit length. Words follow Zipf's law, and one in ten tells of the class."""
    lengths = 5 + random.lognormal(4, 0.7, len(labels)).astype(int)
    owners = np.arange(len(labels)).repeat(lengths)
    words = (columns ** random.random(len(owners))).astype(int) - 1
    telling = random.random(len(owners)) < 0.1
    words = (words + telling * 97 * (labels[owners] + 1)) % columns
    X = sp.csr_matrix((np.log(words + 2.0), (owners, words)), (len(labels), columns))
    return normalize(X), labels.astype(float)


def fingerprints(random, labels, columns):
    """A dense array in which a few bits in a hundred are set."""
    usual = random.uniform(0.01, 0.06) * random.exponential(size=columns)
    draws = random.random((len(labels), columns))
    X = 1.0 * (draws < usual * random.lognormal(0, 0.25, (labels.max() + 1, columns))[labels])
    return X, X @ random.standard_normal(columns)


@dataclass(frozen=True)
class Family:
    """Ranges, drawn from on a log scale, and the models that people use there."""

    generator: Callable
    rows: tuple
    columns: tuple
    classes: tuple
    models: str


FAMILIES = {
    "tiny": Family(
        measurements,
        (20, 200),
        (2, 400),
        (2, 6),
        "rbf linear l2 precomputed nu hinge svr one-class",
    ),
    "wide": Family(
        measurements, (30, 300), (2000, 60_000), (2, 5), "linear l2 rbf l1 svr linear-svr"
    ),
    "classes": Family(
        embeddings, (800, 4000), (16, 768), (40, 400), "linear rbf l2 nu probability poly"
    ),
    "embeddings": Family(
        embeddings, (1000, 5000), (256, 1536), (2, 20), "rbf linear l2 svr one-class hinge"
    ),
    "text": Family(
        documents, (500, 4000), (5000, 200_000), (2, 12), "l2 linear hinge rbf l1 linear-svr"
    ),
    "bits": Family(fingerprints, (1000, 3000), (512, 4096), (2, 3), "rbf l2 linear svr"),
    "table": Family(
        measurements,
        (1000, 6000),
        (3, 60),
        (2, 10),
        "rbf poly precomputed probability nu-svr l2 l1",
    ),
}


@dataclass(frozen=True)
class Shape:
    """It serves as a Case does, and also has new rows to predict."""

    generator: Callable
    estimator: str
    params: dict
    rows: int
    columns: int
    classes: int
    dtype: str
    seed: tuple

    def __str__(self):
        return f"{self.rows}x{self.columns} k={self.classes} {self.dtype}"

    def model(self, library):
        return find(library, self.estimator)(**self.params)

    def load(self):
        return self.split()[0]

    def split(self):
        """(X, y) to train on, and (X, y) of new rows."""
        random, n = np.random.default_rng(self.seed), self.rows
        y = np.arange(n + min(n, NEW_ROWS)) % self.classes
        X, signal = self.generator(random, y, self.columns)
        if self.estimator.endswith("SVR"):
            y = scale(signal) + 0.3 * random.standard_normal(len(y))
        if self.params.get("kernel") == "precomputed":
            X = rbf_kernel(X, X[:n])
        X = X.astype(self.dtype)
        return (X[:n], y[:n]), (X[n:], y[n:])


def draw(seed):
    """Map names such as "wide-linear" to shapes."""
    shapes = {}
    for name, family in FAMILIES.items():
        for model in family.models.split():
            random = np.random.default_rng(own_seed := (seed, len(shapes)))
            ranges = np.log([family.rows, family.columns, family.classes])
            sizes = [round(np.exp(random.uniform(*ends))) for ends in ranges]
            dtype = "float32" if random.random() < 0.4 else "float64"
            shapes[f"{name}-{model}"] = Shape(
                family.generator, *MODELS[model], *sizes, dtype, own_seed
            )
    return shapes
