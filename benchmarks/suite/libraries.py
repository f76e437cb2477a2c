"""fastsmo and its peers, which all follow scikit-learn's interface."""

import importlib
import importlib.util

from sklearn.linear_model import SGDClassifier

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
