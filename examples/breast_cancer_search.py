"""The search for C on the Wisconsin breast cancer data, with a linear and an RBF kernel."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastsmo import SVC, CGammaDisplay, CPathDisplay, PathSearchCV, margin_report

X, y = load_breast_cancer(return_X_y=True)
y = np.where(y == 0, "malignant", "benign")
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0, stratify=y)

Cs = {"svc__C": np.logspace(-3, 3, 7)}
grids = {"linear": Cs, "rbf": Cs | {"svc__gamma": np.logspace(-4, 0, 5)}}
searches = {}
for kernel, grid in grids.items():
    # Inside the pipeline, the scaler sees only each fold's training rows.
    pipeline = make_pipeline(StandardScaler(), SVC(kernel=kernel))
    search = searches[kernel] = PathSearchCV(pipeline, grid).fit(X_train, y_train)
    best = ", ".join(f"{name} = {value:g}" for name, value in search.best_params_.items())
    print(f"{kernel}: {best}")
    held_out = search.score(X_test, y_test)
    print(f"accuracy {search.best_score_:.3f} in the folds, {held_out:.3f} held out")
    print(margin_report(search, X_train, y_train), end="\n\n")

path = CPathDisplay.from_search(searches["linear"], X_train, y_train, name="linear")
CPathDisplay.from_search(searches["rbf"], X_train, y_train, axes=path.axes_, name="rbf", color="C1")
CGammaDisplay.from_search(searches["rbf"])
plt.show()
