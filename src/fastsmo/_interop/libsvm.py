"""LIBSVM's model files: a header, and then each support vector's coefficients and features."""

import operator
import re
from array import array
from collections.abc import Iterator
from itertools import filterfalse
from typing import Any

import numpy as np
import scipy.sparse as sp

from fastsmo._estimators.svc import SVC, NuSVC
from fastsmo._estimators.svr import SVR, NuSVR, OneClassSVM
from fastsmo._interop.lines import LARGEST, Header, Lines, shown, written
from fastsmo._interop.portable import KERNEL_TYPES, Portable, export, install, refuse
from fastsmo._types import Floats, Ints

TARGET = "A LIBSVM file"
KEYS = (
    *("svm_type", "kernel_type", "degree", "gamma", "coef0", "nr_class", "total_sv", "rho"),
    *("label", "probA", "probB", "prob_density_marks", "nr_sv"),
)
MODELS = {
    "c_svc": SVC,
    "nu_svc": NuSVC,
    "one_class": OneClassSVM,
    "epsilon_svr": SVR,
    "nu_svr": NuSVR,
}
KERNELS = {theirs: ours for ours, theirs in KERNEL_TYPES.items()}
PARAMETERS = {
    "poly": ("degree", "gamma", "coef0"),
    "rbf": ("gamma",),
    "sigmoid": ("gamma", "coef0"),
}
ITEM = re.compile(r"[0-9]{1,10}:[^:]+")


def read(header: Header, n_features: int | None, zero_based: bool | str) -> Any:
    Model = MODELS[header.choice("svm_type", MODELS)]
    model = Model(**_kernel_parameters(header))
    labels, total = header.labels(Model in (SVC, NuSVC)), header.integer("total_sv")
    k = 2 if labels is None else len(labels)
    intercepts = -header.floats("rho", k * (k - 1) // 2)
    counts: Ints = np.array([total])
    slopes: Floats = np.empty(0)
    offsets = slopes
    if labels is None:
        # No method gives the noise of a regressor or the probability of an outlier.
        for key, count in [("probA", 1), ("prob_density_marks", 10)]:
            if key in header:
                header.floats(key, count)
        for key in filter(header.__contains__, ["nr_sv", "probB"]):
            header.fail(key, "does not belong in a model without classes")
    else:
        if (counts := header.integers("nr_sv", k)).sum() != total:
            header.fail("nr_sv", f"adds up to {counts.sum()}, but total_sv is {total}")
        if "probA" in header or "probB" in header:
            slopes, offsets = (header.floats(key, len(intercepts)) for key in ("probA", "probB"))
            model.probability = True

    if model.kernel == "precomputed":
        coef, support = _read_row_numbers(header.lines, total, k, n_features or LARGEST)
        vectors, shape = np.empty((0, 0)), (n_features or int(support.max(initial=0)) + 1,) * 2
    else:
        coef, vectors = _read_vectors(header.lines, total, k, n_features, zero_based)
        support, shape = np.arange(total, dtype=np.int32), vectors.shape
    gamma = 0.0 if model.gamma == "scale" else model.gamma
    portable = Portable(gamma, shape, support, vectors, counts, coef, intercepts, slopes, offsets)
    if labels is None:
        install(model, portable, None)
    else:
        install(model, portable.reordered(labels.argsort()), np.sort(labels))
        if (np.diff(labels) < 0).any():
            model._tie_order = model.classes_.searchsorted(labels)
    if n_features:
        model.n_features_in_ = n_features
    return model


def _kernel_parameters(header: Header) -> dict[str, Any]:
    parameters: dict[str, Any] = {"kernel": KERNELS[header.choice("kernel_type", KERNELS)]}
    for key in PARAMETERS.get(parameters["kernel"], ()):
        parameters[key] = header.integer(key) if key == "degree" else header.floats(key, 1).item()
    if parameters.get("gamma", 0) < 0:
        header.fail("gamma", "is negative")
    return parameters


def _items(
    lines: Lines, total: int, k: int, coef: array
) -> Iterator[tuple[list[int], list[float]]]:
    """Each line's indices and values. Its coefficients are added to `coef`."""
    for words in lines.body(total, "total_sv"):
        leading, items = words[: k - 1], words[k - 1 :]
        if len(leading) < k - 1 or ":" in leading[-1]:
            lines.fail(f"a support vector should begin with {k - 1} coefficient{'s' * (k > 2)}")
        coef.extend(lines.floats(leading))
        for item in filterfalse(ITEM.fullmatch, items):
            lines.fail(f"{shown(item)} is not index:value")
        halves = ":".join(items).split(":") if items else []
        yield list(map(int, halves[::2])), lines.floats(halves[1::2])


def _read_row_numbers(lines: Lines, total: int, k: int, most: int) -> tuple[Floats, Ints]:
    coef, rows = array("d"), []
    for indices, values in _items(lines, total, k, coef):
        if indices != [0] or not (values[0].is_integer() and 1 <= values[0] <= most):
            lines.fail(f"a precomputed kernel's support vector should be 0:row, from 1 to {most}")
        rows.append(int(values[0]) - 1)
    return np.reshape(coef, (total, k - 1)).T, np.array(rows, np.int32)


def _read_vectors(
    lines: Lines, total: int, k: int, n_features: int | None, zero_based: bool | str
) -> tuple[Floats, Any]:
    coef, data, columns, starts = array("d"), array("d"), array("i"), array("q", [0])
    first, last, last_line = int(zero_based == "auto" or not zero_based), 0, 0
    for indices, values in _items(lines, total, k, coef):
        if not all(map(operator.lt, indices[:-1], indices[1:], strict=True)):
            lines.fail("the indices should rise")
        if indices and indices[0] == 0:
            if not zero_based:
                lines.fail("there is an index 0, but zero_based is False")
            first = 0
        if indices and indices[-1] > last:
            last, last_line = indices[-1], lines.number
            if last > LARGEST:
                lines.fail(f"index {last} is beyond {LARGEST}")
        columns.extend(indices)
        data.extend(values)
        starts.append(len(data))
    width = max(last + 1 - first, 1)
    if n_features and width > n_features:
        lines.fail(f"index {last} is beyond n_features={n_features}", last_line)
    parts = np.asarray(data), np.asarray(columns) - first, np.asarray(starts)
    return np.reshape(coef, (total, k - 1)).T, sp.csr_array(parts, (total, n_features or width))


def write(model: Any, labels: Ints | None) -> Iterator[str]:
    """The lines of the file. All refusals come before the first."""
    if callable(model.kernel):
        refuse(model, TARGET, "its kernel is a callable. Fit the model with kernel='precomputed'")
    portable = export(model, TARGET)
    if len(portable.counts) > 2 and model.break_ties:
        refuse(model, TARGET, "it has no break_ties. Call set_params(break_ties=False)")
    if max(portable.vectors.shape[1], portable.support.max(initial=0) + 1, model.degree) > LARGEST:
        refuse(model, TARGET, "it is too large for 32-bit indices")
    if labels is not None and model._tie_order is not None:
        portable, labels = portable.reordered(model._tie_order), labels[model._tie_order]

    yield f"svm_type {next(name for name, cls in MODELS.items() if isinstance(model, cls))}"
    yield f"kernel_type {KERNEL_TYPES[model.kernel]}"
    values = {
        "degree": int(model.degree),
        "gamma": float(portable.gamma),
        "coef0": float(model.coef0),
    }
    for key in PARAMETERS.get(model.kernel, ()):
        yield f"{key} {values[key]!r}"
    yield f"nr_class {max(len(portable.counts), 2)}"
    yield f"total_sv {len(portable.support)}"
    yield f"rho {written(-portable.intercepts)}"
    if labels is not None:
        yield f"label {written(labels)}"
        if len(portable.slopes):
            yield f"probA {written(portable.slopes)}"
            yield f"probB {written(portable.offsets)}"
        yield f"nr_sv {written(portable.counts)}"
    yield "SV"
    if model.kernel == "precomputed":
        for coef, row in zip(portable.coef.T, portable.support.tolist(), strict=True):
            yield f"{written(coef)} 0:{row + 1} "
        return
    V = sp.csr_array(portable.vectors)
    for coef, begin, end in zip(portable.coef.T, V.indptr[:-1], V.indptr[1:], strict=True):
        items = zip(V.indices[begin:end].tolist(), V.data[begin:end].tolist(), strict=True)
        yield f"{written(coef)} " + "".join(f"{j + 1}:{value!r} " for j, value in items)
