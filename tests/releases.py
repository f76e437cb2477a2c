"""What only newer releases of scikit-learn have: callbacks, and the choice of sparse class."""

import importlib.util

import pytest
from sklearn import get_config

from fastsmo._estimators.callbacks import ROUTES_METADATA

callback = None
if importlib.util.find_spec("sklearn.callback"):
    from sklearn import callback
FitCallback = callback.FitCallback if callback else object
needs_callbacks = pytest.mark.skipif(not callback, reason="needs scikit-learn 1.9")
needs_routed_callbacks = pytest.mark.skipif(not ROUTES_METADATA, reason="needs scikit-learn 1.10")
SPARSE_INTERFACES = [{}]  # as settings; the default is "spmatrix"
if "sparse_interface" in get_config():
    SPARSE_INTERFACES.append({"sparse_interface": "sparray"})


class Recorder(FitCallback):
    """Lists the hooks that are called, and answers each task's end with `respond()`."""

    def __init__(self, respond=lambda: False):
        self.events, self.respond = [], respond

    def setup(self, estimator, context):
        self.events.append("setup")

    def teardown(self, estimator, context):
        self.events.append("teardown")

    def on_fit_task_begin(self, estimator, context):
        self.events.append(f"begin {context.task_name}")

    def on_fit_task_end(self, estimator, context):
        self.events.append(f"end {context.task_name}")
        return self.respond()
