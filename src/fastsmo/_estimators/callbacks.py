"""scikit-learn's callbacks, where it has them.

`sklearn.callback` arrived in 1.9 and is experimental, so nothing else imports it. If it is missing
or has changed its names, everything works but `set_callbacks`, which says why.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import sklearn

Method = TypeVar("Method", bound=Callable[..., Any])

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


def has_callbacks(estimator: Any) -> bool:
    return bool(getattr(estimator, "_skl_callbacks", None))


def with_callbacks(fit: Method) -> Method:
    """Tear an estimator's callbacks down after `fit`. With none set, this is one look-up."""

    @functools.wraps(fit)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        return (_with_teardown(fit) if has_callbacks(self) else fit)(self, *args, **kwargs)

    return wrapper  # type: ignore[return-value]
