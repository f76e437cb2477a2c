"""What each constructor parameter may be. Estimators check theirs when they are fitted."""

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

# The concrete types come first, because they are much quicker to check.
NUMBERS: Any = (float, int, Real)
INTEGERS: Any = (int, Integral)


class InvalidParameterError(ValueError, TypeError):
    """Both kinds of error, like scikit-learn's."""


class Rule(NamedTuple):
    description: str
    accepts: Callable[[Any], bool]


def number(low: float = -math.inf, high: float = math.inf, ends: str = "()") -> Rule:
    def accepts(value: Any) -> bool:
        if not isinstance(value, NUMBERS):
            return False
        return bool(
            low < value < high or (value, "[") == (low, ends[0]) or (value, "]") == (high, ends[1])
        )

    return Rule(f"a float in the range {ends[0]}{low}, {high}{ends[1]}", accepts)


def integer(low: int) -> Rule:
    return Rule(
        f"an int in the range [{low}, inf)",
        lambda value: isinstance(value, INTEGERS) and low <= value < 2**63,
    )


def one_of(*options: str) -> Rule:
    return Rule(
        "a str among {" + ", ".join(map(repr, options)) + "}",
        lambda value: isinstance(value, str) and value in options,
    )


def either(*rules: Rule) -> Rule:
    return Rule(
        " or ".join(rule.description for rule in rules),
        lambda value: any(rule.accepts(value) for rule in rules),
    )


def instance(description: str, *types: type) -> Rule:
    return Rule(description, lambda value: isinstance(value, types))


NONE = instance("None", type(None))
BOOLEAN = instance("a bool", bool, np.bool_)
POSITIVE = number(0)
NOT_NEGATIVE = number(0, ends="[)")
VERBOSE = either(BOOLEAN, integer(0))
N_JOBS = Rule(
    "None or an int other than 0", lambda v: v is None or (isinstance(v, Integral) and v != 0)
)
RANDOM_STATE = either(NONE, integer(0), instance("a RandomState", np.random.RandomState))
CLASS_WEIGHT = either(NONE, one_of("balanced"), instance("a dict", dict))
RUNNING = {"verbose": VERBOSE, "n_jobs": N_JOBS, "warm_start": BOOLEAN}


def seed(random_state: Any) -> int:
    """None gives a fixed seed, so that fits repeat and NumPy's global generator is left alone."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    return int(random_state or 0)


def check(owner: str, values: Mapping[str, Any], rules: Mapping[str, Rule]) -> None:
    for name, rule in rules.items():
        if not rule.accepts(values[name]):
            raise InvalidParameterError(
                f"The {name!r} parameter of {owner} must be {rule.description}. "
                f"Got {values[name]!r} instead."
            )
