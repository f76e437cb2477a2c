"""Cross-validated searches over a scaler and a model, and the ways to run them."""

from dataclasses import dataclass

import numpy as np
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from .cases import Case
from .datasets import Dataset
from .libraries import MODULES, find

# "path" is PathSearchCV; a library's name is GridSearchCV over that library's estimator.
CONTENDERS = ["path", *MODULES]
WARM_UP_ROWS = 200


@dataclass(frozen=True)
class Search:
    case: Case
    grid: dict

    def prepare(self, contender):
        """Return the search and its data, with joblib's workers already started."""
        X, y = self.case.load()
        gentlest = {name: values[:1] for name, values in self.grid.items()}
        self._build(contender, gentlest).fit(X[:WARM_UP_ROWS], y[:WARM_UP_ROWS])
        return self._build(contender, self.grid), X, y

    def _build(self, contender, grid):
        model = self.case.model("fastsmo" if contender == "path" else contender)
        pipeline = Pipeline([("scale", StandardScaler()), ("svm", model)])
        grid = {f"svm__{name}": values for name, values in grid.items()}
        if contender == "path":
            return find("fastsmo", "PathSearchCV")(pipeline, grid, cv=5, n_jobs=-1)
        return GridSearchCV(pipeline, grid, cv=5, n_jobs=-1)


SEARCHES = {
    "small-cancer-linear": Search(
        Case("SVC", Dataset("breast_cancer"), {"kernel": "linear"}),
        {"C": np.logspace(-3, 3, 7)},
    ),
    "ijcnn1-rbf": Search(
        Case("SVC", Dataset("ijcnn1", rows=10_000)),
        {"C": np.logspace(-1, 3, 5), "gamma": np.logspace(-3, 0, 4)},
    ),
    "covtype-linear": Search(
        Case("LinearSVC", Dataset("covtype", rows=100_000, positive=2)),
        {"C": np.logspace(-3, 3, 7)},
    ),
}
