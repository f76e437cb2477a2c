"""scikit-learn's callbacks, where it has them.

`sklearn.callback` arrived in 1.9 and is experimental, so nothing else imports it. If it is missing
or has changed its names, everything works but `set_callbacks`, which says why.
"""

import functools
import inspect
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import sklearn
from sklearn.utils.metadata_routing import process_routing

from fastsmo._types import Data

try:
    from sklearn.callback import CallbackSupportMixin
    from sklearn.callback import with_callbacks as _with_teardown
except ImportError:

    class CallbackSupportMixin:  # type: ignore[no-redef]
        def set_callbacks(self, *callbacks: Any) -> Any:
            """Refuse: the installed scikit-learn has no callbacks that fastsmo knows."""
            raise ImportError(
                "Callbacks need sklearn.callback as scikit-learn 1.9 and 1.10 have it, and "
                f"scikit-learn {sklearn.__version__} is installed."
            )


ROUTES_METADATA = "get_metadata_routing" in vars(CallbackSupportMixin)  # from 1.10
# The running method's name, and those of its arguments that are for the callbacks alone.
_call: ContextVar[tuple[str, dict[str, Any]]] = ContextVar("call")


def has_callbacks(estimator: Any) -> bool:
    return bool(getattr(estimator, "_skl_callbacks", None))


def _is_routing() -> bool:
    return bool(sklearn.get_config()["enable_metadata_routing"])


def with_callbacks[Method: Callable[..., Any]](fit: Method) -> Method:
    """Let `fit` take metadata for its callbacks, such as `X_val`, and tear them down after it.

    With no callback set, this is one look-up.
    """

    @functools.wraps(fit)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        if not has_callbacks(self):
            return fit(self, *args, **kwargs)
        metadata, own = {}, inspect.getfullargspec(inspect.unwrap(fit))
        if ROUTES_METADATA and _is_routing() and not own.varkw:
            others = kwargs.keys() - {*own.args, *own.kwonlyargs}
            metadata = {name: kwargs.pop(name) for name in others}
        token = _call.set((fit.__name__, metadata))
        try:
            return _with_teardown(fit)(self, *args, **kwargs)
        finally:
            _call.reset(token)

    return wrapper  # type: ignore[return-value]


class FitTasks:
    """A fit as callbacks see it: one task, with a subtask for each round of the solver."""

    def __init__(self, estimator: Any, X: Data, y: Data, sample_weight: Data) -> None:
        method, metadata = _call.get(("fit", {}))
        if sample_weight is not None:
            metadata = metadata | {"sample_weight": sample_weight}
        at_begin = at_end = {} if _is_routing() else metadata
        if ROUTES_METADATA and _is_routing():
            routed = process_routing(estimator, method, **metadata).callback
            at_begin, at_end = routed.on_fit_task_begin, routed.on_fit_task_end
        data = {"estimator": estimator, "X": X, "y": y}
        self.at_begin, self.at_end = data | {"metadata": at_begin}, data | {"metadata": at_end}
        self.fit = estimator._init_callback_context(task_name=method, max_subtasks=None)
        self.fit.call_on_fit_task_begin(**self.at_begin)
        self.round = self._begin_round()

    def end_round(self, attributes: Callable[[], dict[str, Any] | None]) -> bool:
        """Return whether to stop. `attributes` is called only if a callback wants the model."""
        stop = self.round.call_on_fit_task_end(**self.at_end, reconstruction_attributes=attributes)
        self.round = None if stop else self._begin_round()
        return bool(stop)

    def end_fit(self) -> None:
        for task in filter(None, [self.round, self.fit]):
            task.call_on_fit_task_end(**self.at_end, reconstruction_attributes={})

    def _begin_round(self) -> Any:
        return self.fit.subcontext(task_name="round").call_on_fit_task_begin(**self.at_begin)
