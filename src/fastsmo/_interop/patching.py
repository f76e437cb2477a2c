"""fastsmo's classes under scikit-learn's names, for libraries that build their own SVM."""

from collections.abc import Mapping
from typing import Any

import sklearn.calibration
import sklearn.svm

from fastsmo._estimators.base import public
from fastsmo._estimators.linear import LinearSVC, LinearSVR, l1_min_c
from fastsmo._estimators.svc import SVC, NuSVC
from fastsmo._estimators.svr import SVR, NuSVR, OneClassSVM

# scikit-learn's own for each of fastsmo's, taken before any patch.
THEIRS: dict[Any, Any] = {
    ours: getattr(sklearn.svm, ours.__name__)
    for ours in (SVC, NuSVC, SVR, NuSVR, OneClassSVM, LinearSVC, LinearSVR, l1_min_c)
}
OURS = {theirs: ours for ours, theirs in THEIRS.items()}


@public
def patch_sklearn() -> None:
    """Make the names in `sklearn.svm` refer to fastsmo's estimators, in this process.

    Call it before importing the libraries that are to use them: a module keeps whichever class it
    has imported. The default estimator of `CalibratedClassifierCV` changes too.

    Examples
    --------
    >>> import fastsmo, sklearn.svm
    >>> fastsmo.patch_sklearn()
    >>> sklearn.svm.SVC
    <class 'fastsmo.SVC'>
    >>> fastsmo.unpatch_sklearn()
    """
    _replace(OURS)


@public
def unpatch_sklearn() -> None:
    """Undo `patch_sklearn`. Modules that have imported fastsmo's classes meanwhile keep them."""
    _replace(THEIRS)


def _replace(replacements: Mapping[Any, Any]) -> None:
    for module in (sklearn.svm, sklearn.calibration):
        for replacement in replacements.values():
            if hasattr(module, replacement.__name__):
                setattr(module, replacement.__name__, replacement)
