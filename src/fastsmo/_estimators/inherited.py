"""The estimators inherit from scikit-learn's for `isinstance`, not for their implementation."""

from inspect import isfunction
from typing import Any, NoReturn


class _Withheld:
    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, instance: Any, owner: type) -> NoReturn:
        raise AttributeError(
            f"fastsmo's {owner.__name__} has no {self.name!r}, which is private to scikit-learn's. "
            "fastsmo.to_sklearn(model) gives a model that has it."
        )


def withhold_private_methods(cls: type) -> None:
    """Those of `sklearn.svm` would hand LIBSVM arrays that are not laid out for it."""
    seen: set[str] = set()
    for base in cls.__mro__:
        for name, member in list(vars(base).items()):
            is_private = name.startswith("_") and not name.startswith("__") and isfunction(member)
            if is_private and name not in seen and base.__module__.startswith("sklearn.svm."):
                setattr(cls, name, _Withheld(name))
            seen.add(name)
