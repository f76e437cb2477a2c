"""Load and save the model files of LIBSVM and LIBLINEAR."""

import os
from itertools import chain
from typing import Any

import numpy as np

from fastsmo._estimators import parameters as rules
from fastsmo._estimators.base import public
from fastsmo._estimators.kernel_base import KernelEstimator
from fastsmo._estimators.linear_base import LinearEstimator
from fastsmo._interop import liblinear, libsvm
from fastsmo._interop.lines import LARGEST, Header, Lines
from fastsmo._interop.portable import refuse
from fastsmo._types import Ints

OPTIONS = {
    "n_features": rules.either(rules.NONE, rules.integer(1)),
    "zero_based": rules.either(rules.BOOLEAN, rules.one_of("auto")),
}


@public
def load_libsvm_model(
    path: str | os.PathLike[str], *, n_features: int | None = None, zero_based: bool | str = "auto"
) -> Any:
    """Read a model that LIBSVM or LIBLINEAR has saved.

    Parameters
    ----------
    path : str or path-like
    n_features : int, default=None
        The number of columns that X will have. A LIBSVM file does not state it, so by default its
        model takes any X that is as wide as the last feature it uses, or wider.
    zero_based : bool or 'auto', default='auto'
        Whether a LIBSVM model was trained on a file whose features count from 0 rather than 1.
        'auto' takes that to be so only if the model has an index 0.

    Returns
    -------
    model : estimator
        A fitted one of fastsmo's. Parameters that the file does not hold, such as C, have their
        defaults.

    Raises
    ------
    ValueError
        If the file is malformed or truncated. The message gives the line.

    Warns
    -----
    UserWarning
        If the last line has no line end, and nothing else shows that it is whole.
    """
    rules.check("load_libsvm_model", locals(), OPTIONS)
    n_features = n_features and int(n_features)
    with open(os.fspath(path), encoding="utf-8-sig", errors="replace") as file:
        header = Header(Lines(file), {"SV": libsvm.KEYS, "w": liblinear.KEYS})
        if header.end == "SV":
            return libsvm.read(header, n_features, zero_based)
        return liblinear.read(header, n_features)


@public
def save_libsvm_model(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a kernel model for LIBSVM's svm-predict, or a linear one for LIBLINEAR's predict.

    Parameters
    ----------
    model : estimator
        A fitted one of fastsmo's. Its labels, if it has any, must be whole numbers.
    path : str or path-like
        Column j of X is the file's feature j + 1.

    Raises
    ------
    ValueError
        If the format cannot express the model. The file is not touched then.
    """
    if not isinstance(model, KernelEstimator | LinearEstimator):
        library = type(model).__module__.partition(".")[0]  # scikit-learn's have the same names
        raise TypeError(
            f"A model file holds one of fastsmo's SVMs, not a {type(model).__name__} of {library}. "
            "Pass a pipeline's last step, a search's best_estimator_, or from_sklearn(model)."
        )
    model._require_fitted()
    write = libsvm.write if isinstance(model, KernelEstimator) else liblinear.write
    lines = write(model, _labels(model) if hasattr(model, "classes_") else None)
    first = next(lines)  # by which any refusal has come
    with open(os.fspath(path), "w", encoding="ascii", newline="\n") as file:
        file.writelines(f"{line}\n" for line in chain([first], lines))


def _labels(model: Any) -> Ints:
    for label in model.classes_.tolist():
        is_whole = isinstance(label, rules.NUMBERS) and label == int(label)
        if not (is_whole and -LARGEST - 1 <= label <= LARGEST):
            reason = f"its label {label!r} is not a 32-bit integer. Encode y with LabelEncoder"
            refuse(model, "A model file", reason)
    return model.classes_.astype(np.int64)
