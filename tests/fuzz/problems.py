"""A seed gives an estimator, its parameters, and data with a few awkward traits."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from oracles import kernel_values

# Each name with its share of the problems.
ESTIMATORS = {
    "SVC": 5, "NuSVC": 3, "SVR": 3, "NuSVR": 2, "OneClassSVM": 2, "LinearSVC": 3, "LinearSVR": 2,
}  # fmt: skip
KERNELS = {
    "linear": 4, "poly": 3, "rbf": 6, "sigmoid": 1, "precomputed": 1,
    "laplacian": 1, "chi2": 1, "cosine": 1, "intersection": 1, "tanimoto": 1,
}  # fmt: skip
NOT_NEGATIVE = ("chi2", "intersection")
CODES = (-999, 9999, 999999, 9999999, 99999999, -99999999, 2e9)
FILLS = (-9999, 1e6, 1e12, 1e20, -1e30, 9.96921e36)


@dataclass
class Problem:
    estimator: str
    params: dict
    X: Any
    y: Any = None
    weights: Any = None
    queries: Any = None
    traits: list = field(default_factory=list)
    earlier: Problem | None = None  # the fit that a warm start follows

    def __str__(self):
        shown = (f"{k}={v:.3g}" if type(v) is float else f"{k}={v}" for k, v in self.params.items())
        size = "x".join(map(str, self.X.shape))
        return f"{self.estimator}({', '.join(shown)}) {size} [{', '.join(self.traits)}]"


class Dice:
    """A random generator that keeps a list of the traits that it has handed out."""

    def __init__(self, *seed):
        self.random, self.traits = np.random.default_rng(seed), []

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, *options):
        return options[self.random.integers(len(options))]

    def by_share(self, shares):
        return self.pick(*(name for name, share in shares.items() for _ in range(share)))

    def between(self, low, high):
        """Uniform on a log scale."""
        return float(np.exp(self.random.uniform(np.log(low), np.log(high))))

    def count(self, low, high):
        return round(self.between(low, high))

    def rows(self, n, most):
        return self.random.choice(n, self.count(1, most), replace=False)

    def trait(self, probability, *options, name="{}"):
        """Sometimes one of `options`, which goes on record; otherwise None."""
        if not self.chance(probability):
            return None
        self.traits.append(name.format(option := self.pick(*options)))
        return option


def kind(seed):
    """The estimator and kernel (None for a linear model) of a seed, without making its data."""
    dice = Dice(seed, 0)
    estimator = dice.by_share(ESTIMATORS)
    return estimator, None if estimator.startswith("Linear") else dice.by_share(KERNELS)


def generate(seed):
    (estimator, kernel), dice = kind(seed), Dice(seed, 1)
    n, d, k = _shape(dice, estimator, kernel)
    X, y = _clean_data(dice, n, d, k)
    X = _distributed(dice, X)
    X, y = _ordered(dice, *_with_repeats(dice, X, y))
    params = _kernel_params(dice, kernel, d) if kernel else _linear_params(dice, estimator, k, d)
    X = _with_codes(dice, X)
    if estimator.endswith("SVR"):
        y = _awkward_targets(dice, y)
    weights = _weights(dice, y, k)
    params |= _cost_params(dice, estimator, y, weights, k)
    queries = _queries(dice, X)
    X, queries = _stored(dice, kernel, X, queries)
    y = None if estimator == "OneClassSVM" else y
    problem = Problem(estimator, params, X, y, weights, queries, dice.traits)
    problem.earlier = _earlier(dice, problem)
    return problem


def _shape(dice, estimator, kernel):
    """Rows, columns and classes (0 where there are none). Dear shapes are rare."""
    size = dice.by_share({"usual": 86, "wide": 5, "long": 7, "longest": 2})
    n, d = dice.count(1000, 1500), dice.count(2, 40)
    if size == "wide":
        by_column = kernel in (None, "laplacian", *NOT_NEGATIVE)  # where the referee is slowest
        d = dice.count(100, 300 if by_column and dice.chance(0.9) else 1500)
    elif size != "usual" and kernel != "precomputed":
        n = dice.count(1500, 5000) if size == "long" else dice.count(5000, 20_000)
        d = dice.count(2, 20 if size == "long" else 6)
    if not estimator.endswith("SVC"):
        return n, d, 0
    many = size == "usual" and dice.chance(0.15)
    k = dice.count(10, 60 if kernel else 20) if many else dice.pick(2, 2, 2, 2, 3, 5)
    dice.traits.append(f"{k} classes")
    return n, d, k


def _clean_data(dice, n, d, k):
    normal = dice.random.standard_normal
    X = normal((n, d))
    if k > 5 or (k and dice.trait(0.3, "equal classes")):
        y = dice.random.permutation(n) % k
        return X + dice.between(1, 6) / np.sqrt(d) * normal((k, d))[y], y
    signal = X[:, :8] @ normal(min(d, 8)) + dice.pick(0, 1) * np.sin(2 * X[:, 0]) * X[:, 1]
    signal = signal / signal.std() + dice.pick(0, 0.1, 0.1, 0.5, 1) * normal(n)
    if not k:
        return X, signal
    shares = dice.random.uniform(1, 3, k)
    if dice.trait(0.15, "rare class"):
        shares[-1] = shares.sum() * dice.between(0.003, 0.03)
    return X, np.searchsorted(np.quantile(signal, shares.cumsum()[:-1] / shares.sum()), signal)


def _distributed(dice, X):
    random, (n, d) = dice.random, X.shape
    forms = {
        "lognormal": lambda: np.exp(dice.pick(1, 2, 3) * X),
        "Cauchy tails": lambda: X / np.abs(random.standard_normal((n, 1))),
        "uneven columns": lambda: X * 10 ** random.uniform(-3, 3, d),
        "far from the origin": lambda: X + dice.between(10, 1e6),
        "tiny values": lambda: X * dice.between(1e-8, 1e-2),
        "one-hot": lambda: np.eye(d)[X.argmax(axis=1)],
        "bits": lambda: 1.0 * (dice.pick(0, 1, 2) < X),
        "counts": lambda: np.floor(np.exp(X)),
        "mostly zeros": lambda: X * (random.random((n, d)) < dice.between(0.01, 0.3)),
        "collinear": lambda: X[:, np.arange(d) % 2] + dice.pick(0, 1e-6) * X,
    }
    form = dice.trait(0.6, *forms)
    return forms[form]() if form else X


def _with_repeats(dice, X, y):
    n, d = X.shape
    how = dice.trait(0.3, "duplicates", "conflicting duplicates", "twin clumps", "empty rows")
    rows = dice.random.permutation(n)[: dice.count(n / 50, n * 0.8)]
    if how == "empty rows":
        X[rows] = 0
    elif how == "twin clumps":  # close, with different targets: their rounding errors add up
        upper = y[rows] > np.median(y) - 0.5
        step = dice.between(1e-3, 0.3) * dice.random.standard_normal(d) / np.sqrt(d)
        X[rows] = X[rows[0]] + upper[:, None] * step
    elif how:
        sources = dice.rows(n, 100)
        for target in np.unique(y) if y.dtype.kind == "i" and how == "duplicates" else ():
            rows = rows[rows != np.argmax(y == target)]  # no class may vanish
        sources = dice.random.choice(sources, len(rows))
        X[rows] = X[sources]
        if how == "duplicates":
            y[rows] = y[sources]
    return X, y


def _ordered(dice, X, y):
    how = dice.trait(0.3, "sorted by y", "sorted by a column", "periodic")
    if not how:
        return X, y
    order = np.argsort(X[:, 0] if how == "sorted by a column" else y, kind="stable")
    if how == "periodic":  # a sample at a fixed stride sees only one kind of row
        period = dice.pick(2, 3, 4, 8, 16, 64)
        order = order[np.argsort(np.argsort(np.arange(len(y)) % period, kind="stable"))]
    return X[order], y[order]


def _with_codes(dice, X):
    if code := dice.trait(0.2, *CODES, name="code {:g}"):
        n, d = X.shape
        rows = dice.rows(n, n / 20)
        X[rows, dice.random.integers(dice.pick(1, 1, d), size=len(rows))] = code
    return X


def _awkward_targets(dice, y):
    forms = {
        "heavy-tailed y": lambda: y + 0.1 * dice.random.standard_cauchy(len(y)),
        "large y": lambda: y * dice.between(10, 1e5),
        "tiny y": lambda: y * dice.between(1e-8, 1e-2),
        "shifted y": lambda: y + dice.between(100, 1e9),
        "mostly zero y": lambda: np.maximum(y - 1, 0),
    }
    if form := dice.trait(0.35, *forms):
        y = forms[form]()
    if fill := dice.trait(0.25, *FILLS, name="fill {:g}"):
        y[dice.rows(len(y), 20)] = fill
    return y


def _weights(dice, y, k):
    random, n = dice.random, len(y)
    forms = {
        "whole weights": lambda: random.integers(4, size=n).astype(float),
        "spread weights": lambda: 10 ** (dice.pick(1, 3, 6) * random.uniform(-1, 0.5, n)),
        "a few heavy rows": lambda: 1 + dice.between(1e2, 1e8) * np.isin(range(n), dice.rows(n, 5)),
        "weights sum to 1": lambda: random.dirichlet(np.ones(n)),
    }
    if not (form := dice.trait(0.3, *forms)):
        return None
    weights = forms[form]()
    if k:  # every class keeps some weight
        firsts = np.unique(y, return_index=True)[1]
        weights[firsts] += weights[firsts] == 0
    return weights


def _kernel_params(dice, kernel, d):
    params = {"kernel": kernel}
    if kernel in ("rbf", "laplacian", "chi2") and dice.chance(0.5):
        params["gamma"] = dice.between(1e-3, 300) / d
    if kernel == "poly":
        params |= {"degree": dice.pick(2, 3, 3, 4), "coef0": dice.pick(0, 1)}
    if kernel == "sigmoid":
        params["coef0"] = dice.pick(0, -1, 1)
    for name, values in {"tol": (1e-2, 1e-5), "cache_size": (1, 10), "shrinking": (False,)}.items():
        if dice.chance(0.1):
            params[name] = dice.pick(*values)
    return params


def _linear_params(dice, estimator, k, d):
    if estimator == "LinearSVR":
        params = {"loss": dice.pick("", "", "squared_") + "epsilon_insensitive"}
    else:
        joint = [{"multi_class": "crammer_singer"}] * (k <= 5 and k * d <= 100)
        params = dice.pick({}, {"loss": "hinge"}, {"loss": "hinge"}, {"penalty": "l1"}, *joint)
    options = {"tol": (1e-2, 1e-6), "fit_intercept": (False,), "intercept_scaling": (0.1, 100)}
    return params | {name: dice.pick(*each) for name, each in options.items() if dice.chance(0.1)}


def _cost_params(dice, estimator, y, weights, k):
    params = {}
    if estimator not in ("NuSVC", "OneClassSVM") and dice.chance(0.7):
        params["C"] = dice.between(1e-7, 1e6) if dice.chance(0.35) else dice.between(0.01, 100)
    if estimator in ("SVR", "LinearSVR") and dice.chance(0.5):
        params["epsilon"] = dice.pick(0, 0.01, 0.5, 3)
    if k and dice.chance(0.15):
        params["class_weight"] = "balanced"
    elif k and estimator != "NuSVC" and dice.chance(0.1):
        dropped = estimator == "SVC" and k > 2 and dice.chance(0.5)
        params["class_weight"] = {0: 0 if dropped else dice.pick(1e-4, 0.1, 30, 1e4)}
    if estimator.startswith(("Nu", "One")):
        nu = dice.pick(dice.between(1e-4, 0.1), 0.999, 1.0) if dice.chance(0.25) else None
        params["nu"] = nu or dice.between(0.1, 0.9)
    if estimator == "NuSVC" and "class_weight" not in params:  # a share of the largest feasible
        totals = np.bincount(y, weights)
        params["nu"] *= float(2 * totals.min() / (totals.min() + totals.max()))
    return params


def _queries(dice, X):
    """Rows near the data, between its rows, empty, coded, and up to a million times further out."""
    first, second = X[dice.random.integers(len(X), size=(2, 16))]
    noise = dice.random.standard_normal(first.shape)
    coded = first.copy()
    coded[:, -1] = dice.pick(*CODES)
    far = np.logspace(0.5, 6, 16)[:, None]
    near = first * (1 + 1e-3 * noise)
    return np.vstack([near, (first + second) / 2, 0 * X[:1], coded, far * first, far * noise])


def _stored(dice, kernel, X, queries):
    if kernel in NOT_NEGATIVE:
        X, queries = np.abs(X), np.abs(queries)
    if kernel == "precomputed":
        inner = dice.trait(1, "linear", "laplacian", name="{} matrix")
        X, queries = (kernel_values(A, X, inner, 1 / X.shape[1]) for A in (X, queries))
        X = (X + X.T) / 2
    if dice.trait(0.25, "float32"):
        X, queries = X.astype(np.float32), queries.astype(np.float32)
    if kernel != "precomputed" and dice.trait(0.7 if (X == 0).mean() > 0.5 else 0.1, "CSR"):
        return sp.csr_array(X), sp.csr_array(queries)
    return X, queries


def _earlier(dice, problem):
    """The same problem with one thing changed."""
    X, y, params, n = problem.X, problem.y, problem.params, problem.X.shape[0]
    square = params.get("kernel") == "precomputed"

    def rows(chosen):
        return X[chosen][:, chosen] if square else X[chosen]

    def part(values):
        return None if values is None else values[: n // 2]

    def scaled(name, default, factor):
        return {"params": params | {name: params.get(name, default) * factor}}

    changes = {
        "other rows": lambda: {"X": rows(np.arange(n)[::-1])},
        "another scale": lambda: {"X": X * dice.pick(1e-3, 30)},
        "other weights": lambda: {"weights": dice.random.uniform(0.5, 2, n) * dice.pick(0.01, 10)},
        "fewer rows": lambda: {
            "X": rows(np.arange(n // 2)), "y": part(y), "weights": part(problem.weights),
        },
    }  # fmt: skip
    if y is not None:
        changes["other targets"] = lambda: {"y": np.roll(y, n // 3)}
    if "nu" in params:
        changes["another nu"] = lambda: scaled("nu", None, dice.pick(0.3, 0.9))
    if problem.estimator not in ("NuSVC", "OneClassSVM"):
        changes["another C"] = lambda: scaled("C", 1.0, dice.pick(1e-3, 0.3, 3, 100))
    if "kernel" in params and not square:
        other = "linear" if params["kernel"] == "rbf" else "rbf"
        changes["another kernel"] = lambda: {"params": params | {"kernel": other}}
    change = dice.trait(0.2, *changes, name="warm after {}")
    return replace(problem, **changes[change]()) if change else None
