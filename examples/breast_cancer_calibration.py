"""Probabilities from LinearSVC, and a comparison with logistic regression.

Missing a malignant tumour is worse than a false alarm, so besides accuracy the models are judged
by F-beta with beta = 2, which weighs recall above precision.
"""

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, fbeta_score, make_scorer
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastsmo import LinearSVC, PathSearchCV

X, y = load_breast_cancer(return_X_y=True)
y = y == 0  # malignant
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0, stratify=y)
Cs, f2 = np.logspace(-3, 3, 7), make_scorer(fbeta_score, beta=2)

svm = make_pipeline(StandardScaler(), LinearSVC())
svm = PathSearchCV(svm, {"linearsvc__C": Cs}, scoring=f2).fit(X_train, y_train).best_estimator_
calibrated = CalibratedClassifierCV(svm, ensemble=False).fit(X_train, y_train)
logistic = make_pipeline(StandardScaler(), LogisticRegression(solver="newton-cholesky"))
logistic = GridSearchCV(logistic, {"logisticregression__C": Cs}, scoring=f2).fit(X_train, y_train)

models = {
    "LinearSVC": svm,
    "calibrated LinearSVC": calibrated,
    "logistic regression": logistic.best_estimator_,
}
print(f"On {len(y_test)} held-out rows    accuracy     F2  Brier")
for name, model in models.items():
    brier = "-"
    if hasattr(model, "predict_proba"):
        brier = f"{brier_score_loss(y_test, model.predict_proba(X_test)[:, 1]):.3f}"
    accuracy = model.score(X_test, y_test)
    print(f"{name:<22}  {accuracy:8.3f}  {f2(model, X_test, y_test):.3f}  {brier:>5}")
