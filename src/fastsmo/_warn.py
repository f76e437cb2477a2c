"""Warnings that point at the user's own line."""

import sys
import warnings

PASSED_OVER = ("fastsmo", "sklearn.callback", "contextlib")


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(PASSED_OVER):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
