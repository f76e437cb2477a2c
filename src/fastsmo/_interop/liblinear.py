"""LIBLINEAR's model files: a header, and then a line of weights for each feature."""

from array import array
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastsmo._estimators.linear import LinearSVC, LinearSVR
from fastsmo._interop.lines import Header, written
from fastsmo._types import Ints

KEYS = ("solver_type", "nr_class", "label", "nr_feature", "bias", "rho")
SOLVERS: dict[str, dict[str, Any]] = {
    "L2R_L2LOSS_SVC": {"loss": "squared_hinge", "dual": False},
    "L2R_L2LOSS_SVC_DUAL": {"loss": "squared_hinge", "dual": True},
    "L2R_L1LOSS_SVC_DUAL": {"loss": "hinge", "dual": True},
    "L1R_L2LOSS_SVC": {"loss": "squared_hinge", "dual": False, "penalty": "l1"},
    "MCSVM_CS": {"multi_class": "crammer_singer"},
    "L2R_L2LOSS_SVR": {"loss": "squared_epsilon_insensitive", "dual": False},
    "L2R_L2LOSS_SVR_DUAL": {"loss": "squared_epsilon_insensitive", "dual": True},
    "L2R_L1LOSS_SVR_DUAL": {"loss": "epsilon_insensitive", "dual": True},
}


def read(header: Header, n_features: int | None) -> Any:
    solver, lines = header.choice("solver_type", SOLVERS), header.lines
    if "rho" in header:
        header.fail("rho", f"does not belong in a model of {solver}")
    labels, d = header.labels("SVR" not in solver), header.integer("nr_feature")
    bias = header.floats("bias", 1).item()
    if n_features and d > n_features:
        header.fail("nr_feature", f"is beyond n_features={n_features}")
    width = 1 if labels is None or (len(labels) == 2 and solver != "MCSVM_CS") else len(labels)
    weights = array("d")
    # A space shows that the last number is whole, and their count that the line is.
    for words in lines.body(d + (bias >= 0), "nr_feature and bias", endings="\n "):
        if len(words) != width:
            lines.fail(f"there should be {width} weight{'s' * (width > 1)}, not {len(words)}")
        weights.extend(lines.floats(words))
    if not (n_features := n_features or d):
        header.fail("nr_feature", "is 0; pass n_features")

    W, factor = np.reshape(weights, (-1, width)).T, 1.0
    model: Any = (LinearSVR if labels is None else LinearSVC)(**SOLVERS[solver])
    model.set_params(fit_intercept=bias > 0, intercept_scaling=bias if bias > 0 else 1.0)
    if labels is not None:
        model.classes_ = np.sort(labels)
        order = model.classes_.searchsorted(labels)
        if len(labels) == 2:  # a positive score means the first label, and any other the second
            W, factor, order = W[:1], width * (1.0 if order[0] else -1.0), order[::-1].copy()
        else:
            W = W[labels.argsort()]
        if (np.diff(order) < 0).any():
            model._tie_order = order
    coef = np.zeros((len(W), n_features))
    with np.errstate(over="ignore"):  # which is checked for
        coef[:, :d] = factor * W[:, :d]
        model.intercept_ = factor * W[:, d] * bias if bias > 0 else 0.0
    model.coef_ = coef[0] if labels is None else coef
    if not (np.isfinite(model.intercept_).all() and np.isfinite(coef).all()):
        lines.fail("the weights overflow float64")
    vars(model).update(n_features_in_=n_features, n_iter_=0, dual_gap_=np.nan)
    vars(model).update(_alpha=None, _methods=())
    return model


def write(model: Any, labels: Ints | None) -> Iterator[str]:
    """The lines of the file."""
    solver, bias = _solver(model), float(getattr(model, "intercept_scaling", 1.0))
    W = model._weights(bias)
    d, has_bias = W.shape[1] - 1, model.fit_intercept or W[:, -1].any()
    yield f"solver_type {solver}"
    yield f"nr_class {max(len(W), 2)}"
    if labels is not None:
        order = np.arange(len(labels)) if model._tie_order is None else model._tie_order
        if len(labels) == 2:
            order = order[::-1]
            W = W * (1.0 if order[0] else -1.0)
            W = np.vstack([W, -W]) / 2 if solver == "MCSVM_CS" else W
        else:
            W = W[order]
        yield f"label {written(labels[order])}"
    yield f"nr_feature {d}"
    yield f"bias {bias if has_bias else -1}"
    yield "w"
    for weights in W.T[: d + has_bias]:
        yield f"{written(weights)} "


def _solver(model: Any) -> str:
    """The one for the model's objective; SGDSVC's is the hinge."""
    if getattr(model, "multi_class", "ovr") != "ovr":
        return "MCSVM_CS"
    if getattr(model, "penalty", "l2") == "l1":
        return "L1R_L2LOSS_SVC"
    kind = "SVR" if isinstance(model, LinearSVR) else "SVC"
    if not getattr(model, "loss", "hinge").startswith("squared"):
        return f"L2R_L1LOSS_{kind}_DUAL"
    return f"L2R_L2LOSS_{kind}" + "_DUAL" * (model.dual != "auto" and bool(model.dual))
