"""Check a build against scikit-learn, with no test tools and fast enough for an emulator."""

import itertools

import numpy as np
import scipy.sparse as sp
import sklearn.svm
from sklearn.datasets import make_classification

import fastsmo

TIGHT = {"tol": 1e-6, "max_iter": 100_000, "random_state": 0}
MODELS = [
    *(("SVC", {"kernel": kernel}) for kernel in ("linear", "poly", "rbf")),
    ("NuSVC", {}),
    ("SVR", {}),
    ("NuSVR", {}),
    ("OneClassSVM", {}),
    ("LinearSVC", TIGHT),
    ("LinearSVC", TIGHT | {"loss": "hinge"}),
    ("LinearSVC", TIGHT | {"penalty": "l1"}),
    ("LinearSVC", TIGHT | {"multi_class": "crammer_singer"}),
    ("LinearSVR", TIGHT),
]


def scores(model, X):
    if isinstance(model, (fastsmo.SVC, fastsmo.NuSVC, sklearn.svm.SVC, sklearn.svm.NuSVC)):
        model.set_params(decision_function_shape="ovo")  # votes would jump at a tie
    return getattr(model, "decision_function", model.predict)(X)


def main() -> None:
    fastsmo.show_config()
    print("location:", fastsmo.__path__[0])
    X, y = make_classification(300, 21, n_informative=9, n_classes=3, random_state=0)
    X[X < 0] = 0
    forms = [X, X.astype(np.float32), sp.csr_array(X)]
    for (name, params), form in itertools.product(MODELS, forms):
        ours = getattr(fastsmo, name)(**params, n_jobs=2).fit(form, y)
        theirs = getattr(sklearn.svm, name)(**params).fit(X, y)
        np.testing.assert_allclose(
            scores(ours, form), scores(theirs, X), atol=0.05, err_msg=f"{ours} on {form!r}"
        )
    for form in forms:
        assert fastsmo.SGDSVC(random_state=0).fit(form, y).score(form, y) > 0.5
    print(f"{(len(MODELS) + 1) * len(forms)} fits are right")


if __name__ == "__main__":
    main()
