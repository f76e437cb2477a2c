"""A tour on data that comes with scikit-learn: fit, search for C, and look at the margin."""

import time

import numpy as np
from sklearn import svm
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastsmo import SVC, PathSearchCV, margin_report


def milliseconds(work, *args):
    """The best of three runs, so that neither library pays for starting threads or workers."""
    times = []
    for _ in range(3):
        started = time.perf_counter()
        work(*args)
        times.append(time.perf_counter() - started)
    return 1000 * min(times)


X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0, stratify=y)
print(f"SVC on handwritten digits: {len(X_train)} training rows, 10 classes")
for name, model in [("scikit-learn", svm.SVC()), ("fastsmo", SVC())]:
    fit, predict = milliseconds(model.fit, X_train, y_train), milliseconds(model.predict, X_test)
    print(
        f"  {name:<12}  accuracy {model.score(X_test, y_test):.4f}"
        f"  fit {fit:6.1f} ms  predict {predict:5.1f} ms"
    )

X, y = load_breast_cancer(return_X_y=True)
y = np.where(y == 0, "malignant", "benign")
grid = {"svc__C": np.logspace(-3, 3, 7)}
usual = GridSearchCV(make_pipeline(StandardScaler(), svm.SVC(kernel="linear")), grid, n_jobs=-1)
fast = PathSearchCV(make_pipeline(StandardScaler(), SVC(kernel="linear")), grid)
print("\nThe search for C on breast cancer: linear kernel, 7 values, 5 folds")
for search in (usual, fast):
    spent = milliseconds(search.fit, X, y)
    print(
        f"  {type(search).__name__:<12}  accuracy {search.best_score_:.4f}"
        f"  best C {search.best_params_['svc__C']:g}  {spent:6.1f} ms"
    )

print("\nThe margin of the best model")
print(margin_report(fast, X, y))
