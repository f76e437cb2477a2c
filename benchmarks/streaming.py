"""SGDSVC beside SGDClassifier(loss="hinge"), both with their defaults: time and objective.

Run as `python -m benchmarks.streaming`, with FASTSMO_DATA set.
"""

import numpy as np
from sklearn.linear_model import SGDClassifier

from benchmarks.suite.datasets import Dataset
from benchmarks.timing import best_time
from fastsmo import SGDSVC

DATASETS = {
    "covtype": Dataset("covtype", scale="standard", positive=2),
    "news20": Dataset("news20"),
}


def objective(model, X, y):
    """Mean hinge loss plus the penalty, summed over the one-vs-rest problems."""
    signs = np.where(y[:, None] == model.classes_[-len(model.coef_) :], 1, -1)
    slack = np.maximum(0, 1 - signs * (X @ model.coef_.T + model.intercept_))
    return slack.mean(axis=0).sum() + model.alpha / 2 * np.square(model.coef_).sum()


def main():
    for name, dataset in DATASETS.items():
        X, y = dataset.load()
        for model in (SGDClassifier(loss="hinge", random_state=0), SGDSVC(random_state=0)):
            seconds = best_time(model.fit, X, y)
            print(
                f"{name:8} {type(model).__name__:14} {seconds:6.3f} s  {model.n_iter_:3} passes  "
                f"objective {objective(model, X, y):.5f}"
            )


if __name__ == "__main__":
    main()
