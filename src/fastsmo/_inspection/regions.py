"""The tubes of the regressors, and the inliers' region of OneClassSVM.

With f(x) = sum_j a_j K(x, z_j) + b, and W the total weight, the duals are

    SVR          a . y - epsilon sum |a| - |w|^2 / 2    |a_j| <= C weight_j
    NuSVR        a . y - |w|^2 / 2                      and sum |a| <= C nu W
    OneClassSVM  -|w|^2 / 2                             0 <= a_j <= weight_j, and sum a = nu W

(Smola and Schölkopf, 2004; Schölkopf et al., 2001).
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from fastsmo._estimators.svr import SVR, OneClassSVM
from fastsmo._inspection import kernel_values
from fastsmo._inspection.linear_margins import NOT_TRAINING, lower_bounds
from fastsmo._inspection.margin import Region
from fastsmo._inspection.models import Sample
from fastsmo._inspection.table import MarginReport
from fastsmo._types import Floats

OWN_TUBE = "NuSVR keeps no epsilon. This tube leaves the share nu of these rows outside."


def kernel_region_report(model: Any, sample: Sample, tol: float) -> MarginReport:
    batches = kernel_values.values_on(model, sample.X, np.arange(len(sample.y)))
    values, coef = np.vstack([*batches])[:, 0], model._model().dual_coef[0]
    own = squared_norm = None
    if (on_support := kernel_values.values_on_support(model, sample.X)) is not None:
        own = np.vstack([np.empty((0, 1)), *on_support])[:, 0]
        squared_norm = float(coef @ (own - model._intercept_))
    is_training = kernel_values.holds_support(model, values, own)
    measure = _inliers if isinstance(model, OneClassSVM) else _tube
    region, dual = measure(model, sample, values, squared_norm, tol, is_training)
    if dual is not None and (weights := sample.weights[model.support_]).all():
        bounded = kernel_values.count_bounded(np.abs(coef), (region.C or 1.0) * weights)
        if bounded is not None:
            region = replace(region, support=np.sort(model.support_), n_bounded=bounded, dual=dual)
    notes = kernel_values.notes_on([region], own is None, region.norm is None)
    is_own_tube = region.dual is None and not isinstance(model, SVR | OneClassSVM)
    return MarginReport([region], notes + [OWN_TUBE] * is_own_tube)


def _tube(
    model: Any, sample: Sample, values: Floats, squared_norm: Any, tol: float, is_training: bool
) -> tuple[Region, float | None]:
    """With the dual, if the coefficients meet its constraints other than their bounds."""
    residuals, C, total = sample.y - values, float(model.C), sample.weights.sum()
    if isinstance(model, SVR):
        epsilon, nu = float(model.epsilon), 0.0
    else:  # the primal is least where the tube leaves the share nu outside
        errors, nu = np.abs(residuals), float(model.nu)
        quantile = np.quantile(errors, 1 - nu, method="inverted_cdf", weights=sample.weights)
        epsilon = float(quantile) * (nu < 1)
    depths = epsilon - np.abs(residuals)
    region = _region("tube", sample, depths, squared_norm, tol, width=2 * epsilon, C=C)
    if squared_norm is None:
        return region, None
    loss = region.hinge_loss + nu * total * epsilon
    price = C * loss if math.isfinite(C) else math.inf if region.n_outside else 0.0
    region = replace(region, primal=float(squared_norm / 2 + price))
    coef = model._model().dual_coef[0]
    mass = np.abs(coef).sum()
    if not is_training or (nu and mass > C * nu * total * (1 + kernel_values.AT_BOUND)):
        return region, None
    # a . y = a . (y - f) + |w|^2, which does not cancel when y is far from 0.
    dual = coef @ residuals[model.support_] + squared_norm / 2
    return region, float(dual if nu else dual - epsilon * mass)


def _inliers(
    model: Any, sample: Sample, values: Floats, squared_norm: Any, tol: float, is_training: bool
) -> tuple[Region, float | None]:
    offset, total = -float(model._intercept_[0]), model.nu * float(sample.weights.sum())
    region = _region("inliers", sample, values, squared_norm, tol, width=None)
    if squared_norm is None:
        return region, None
    width = region.norm and offset / region.norm
    primal = squared_norm / 2 + region.hinge_loss - total * offset
    is_feasible = math.isclose(
        model._model().dual_coef.sum(), total, rel_tol=kernel_values.AT_BOUND
    )
    dual = -squared_norm / 2 if is_training and is_feasible else None
    return replace(region, width=width, primal=primal), dual


def linear_tube_report(model: Any, sample: Sample, tol: float) -> MarginReport:
    region = _linear_tube(model, sample, tol)
    duals = lower_bounds(model, sample, lambda other: [_linear_tube(other, sample, tol)], [region])
    if duals is None:
        return MarginReport([region], [NOT_TRAINING])
    # Under the squared loss a coefficient grows with its row's slack, and has no bound.
    squared = model.loss.startswith("squared")
    support = region.rows[region.depths < 0 if squared else region.depths <= tol]
    bounded = 0 if squared else region.n_outside
    return MarginReport([replace(region, support=support, n_bounded=bounded, dual=float(duals[0]))])


def _linear_tube(model: Any, sample: Sample, tol: float) -> Region:
    (w,), C, epsilon = model._weights(model._bias), float(model.C), float(model.epsilon)
    depths = epsilon - np.abs(sample.y - model.predict(sample.X))
    region = _region("tube", sample, depths, w[:-1] @ w[:-1], tol, width=2 * epsilon, C=C)
    loss = region._sample_weight @ region.slack ** (2 if model.loss.startswith("squared") else 1)
    return replace(region, primal=float(w @ w / 2 + C * loss))


def _region(
    name: str, sample: Sample, depths: Floats, squared_norm: float | None, tol: float, **more: Any
) -> Region:
    rows = np.flatnonzero(sample.weights)
    norm = None if squared_norm is None or squared_norm < 0 else math.sqrt(squared_norm)
    weights = sample.weights[rows]
    return Region(
        name=name,
        rows=rows,
        depths=depths[rows],
        _sample_weight=weights,
        norm=norm,
        tol=tol,
        **more,
    )
