"""What all the estimators share: parameter checks, the frame of a fit, and pickling."""

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, ClassVar

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from fastsmo._estimators import parameters
from fastsmo._estimators.callbacks import CallbackSupportMixin
from fastsmo._estimators.inherited import withhold_private_methods
from fastsmo._estimators.inputs import is_dask
from fastsmo._estimators.progress import fitting, offer_models
from fastsmo._estimators.row_view import RowView
from fastsmo._parallel.lending import team_for
from fastsmo._parallel.team import Team
from fastsmo._types import Data, Ints

FORMAT_VERSION = 2


def public[Named](thing: Named) -> Named:
    """Name a class or function by its public path, so that pickles outlive moves."""
    thing.__module__ = "fastsmo"
    return thing


def lazy_on_dask[Method: Callable[..., Any]](method: Method) -> Method:
    """Make a prediction method map itself over the blocks of a Dask array."""

    @functools.wraps(method)
    def wrapper(self: Estimator, X: Data) -> Any:
        self._require_fitted()
        if is_dask(X):
            from fastsmo._dask.prediction import map_rows

            return map_rows(self, method.__name__, X)
        return method(self, X)

    return wrapper  # type: ignore[return-value]


@functools.cache
def _defaults(cls: type) -> dict[str, Any]:
    """Those of fastsmo's own class, which need no check."""
    own = next(base for base in cls.__mro__ if base.__module__ == "fastsmo")
    return {name: p.default for name, p in inspect.signature(own).parameters.items()}


class Versioned:
    """Stamps pickles with the format of their fitted state."""

    def __getstate__(self) -> dict[str, Any]:
        state = {**vars(self), "_format_version": FORMAT_VERSION}
        state.pop("_packed", None)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop("_format_version", FORMAT_VERSION)
        if version > FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was pickled in format {version} by a newer fastsmo; "
                f"this one reads up to format {FORMAT_VERSION}. Upgrade fastsmo."
            )
        self._migrate(state, version)
        vars(self).update(state)

    def _migrate(self, state: dict[str, Any], version: int) -> None:
        """Bring a state of this format up to date, in place."""


class Estimator(Versioned, CallbackSupportMixin, BaseEstimator):
    _rules: ClassVar[dict[str, parameters.Rule]]
    n_jobs: int | None
    warm_start: bool
    _tie_order: Ints | None = None  # of the classes in a model file, unless it is that of classes_

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        withhold_private_methods(cls)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "intercept_" in vars(self)

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' with "
                "appropriate arguments before using this estimator."
            )

    def _check_parameters(self) -> None:
        cls: type = type(self)
        values, defaults = vars(self), _defaults(cls)
        changed = {
            k: rule for k, rule in self._rules.items() if values[k] is not defaults.get(k, rule)
        }
        parameters.check(cls.__name__, values, changed)

    def _validate_params(self) -> None:  # scikit-learn's would go by its own classes' rules
        self._check_parameters()

    @contextmanager
    def _fitting(self, X: Data, y: Data, sample_weight: Data) -> Iterator[Team]:
        """Frame a fit. One that fails or is interrupted leaves the estimator as it was."""
        self._check_parameters()
        before = dict(vars(self))
        self.__dict__.pop("_tie_order", None)
        try:
            with fitting(self, X, y, sample_weight) as team:
                yield team
        except BaseException:
            # Callbacks are torn down later, from what they have left on the estimator.
            for name in [name for name in vars(self) if "callback" not in name]:
                delattr(self, name)
            self.__dict__.update(before)
            raise

    def _offer_models(self, data: Any, team: Team) -> None:
        offer_models(self, team, lambda model, state: model._publish(data, state, Team()))

    def _fit(self: Any, X: Data, y: Data, sample_weight: Data) -> Any:
        """Prepare, solve, publish."""
        with self._fitting(X, y, sample_weight) as team:
            if isinstance(X, RowView):
                X.train(self, y, sample_weight, team)
            else:
                data = self._prepare(X, y, sample_weight, team)
                self._offer_models(data, team)
                self._publish(data, self._solve(data, self._last_state(data), team), team)
        return self

    def _team(self, is_long: bool) -> AbstractContextManager[Team]:
        """The threads for a prediction."""
        return team_for(self.n_jobs) if is_long else Team()
