"""`margin_report`: check what it is given, and pick the mathematics that suits the model."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor

from fastsmo._estimators import parameters as rules
from fastsmo._estimators.base import public
from fastsmo._estimators.kernel_base import KernelEstimator
from fastsmo._estimators.linear import LinearSVC, LinearSVR
from fastsmo._inspection.kernel_margins import kernel_report
from fastsmo._inspection.linear_margins import linear_report, sgd_report
from fastsmo._inspection.models import Sample, Unwrapped, read_sample, unwrap
from fastsmo._inspection.regions import kernel_region_report, linear_tube_report
from fastsmo._inspection.table import MarginReport
from fastsmo._types import Data

RESAMPLED = "The pipeline resampled its training rows. These figures are of the rows as given."


@public
def margin_report(
    model: Any, X: Data, y: Data = None, *, sample_weight: Data = None, tol: float | None = None
) -> MarginReport:
    """Describe a fitted model's margins, tube or boundary on some rows.

    Parameters
    ----------
    model : estimator
        A fitted fastsmo model, or a pipeline or search that ends in one. Steps that resample
        are skipped, as in `predict`.
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        What the model's `predict` takes. Support vectors, the dual and the gap are defined only
        for the training rows, in their order.
    y : array-like of shape (n_samples,), default=None
        Not needed for OneClassSVM.
    sample_weight : array-like of shape (n_samples,), default=None
        For the training rows, the weights that `fit` was given.
    tol : float, default=None
        A row lies on the margin if its decision value is within this of it. The default is a
        kernel model's own `tol`, the square root of a linear one's, and 0.01 for SGDSVC; it is kept
        between 1e-6 and 0.1, and then follows the size of y or of OneClassSVM's scores.

    Returns
    -------
    report : MarginReport
        One `Margin` per pair of classes for SVC and NuSVC, and per class for the linear models;
        just one for two classes or ``multi_class="crammer_singer"``. One `Region` for a
        regressor or OneClassSVM. It prints as a table.

    Notes
    -----
    The primal is what the model minimises:

    - SVC: ``|w|^2 / 2 + C * sum(weight * slack)``. With ``C=inf``, ``|w|^2 / 2`` once w is
      stretched to clear the slack that `tol` leaves, and infinite if there is more.
    - NuSVC: that of the SVC with the same boundary.
    - LinearSVC: its penalty, which includes the intercept, plus C times its loss. It keeps no
      dual variables, so the dual costs one more fit of a copy, started from the model's weights,
      and support vectors are recognised by their place. For Crammer and Singer's problem, a
      row's value is its class's lead over the next, and the width is the narrowest pair's.
    - SGDSVC: ``alpha |w|^2 / 2 + mean(weight * slack)``. It has no dual.
    - SVR: as for SVC, with the slack beyond the tube. LinearSVR: as for LinearSVC.
    - NuSVR: that of SVR plus ``C * nu * sum(weight) * epsilon``. It does not keep its epsilon,
      so the tube is the one that minimises this on the given rows.
    - OneClassSVM: ``|w|^2 / 2 + sum(weight * slack) - nu * sum(weight) * offset_``.

    Examples
    --------
    >>> from fastsmo import SVC, margin_report
    >>> X, y = [[-3], [-2], [2], [5]], [0, 0, 1, 1]
    >>> margin = margin_report(SVC(kernel="linear").fit(X, y), X, y)[0]
    >>> round(margin.width, 6), margin.n_on, margin.support.tolist()
    (4.0, 2, [1, 2])
    """
    unwrapped = unwrap(model)
    most = 1 if is_classifier(unwrapped.estimator) else np.inf
    allowed = rules.either(rules.NONE, rules.number(0, most, "[)"))
    rules.check("margin_report", {"tol": tol}, {"tol": allowed})
    return report_on(unwrapped, read_sample(unwrapped, X, y, sample_weight), tol)


def report_on(model: Unwrapped, sample: Sample, tol: float | None = None) -> MarginReport:
    estimator, measure = model.estimator, sgd_report
    if isinstance(estimator, KernelEstimator):
        measure = kernel_report if is_classifier(estimator) else kernel_region_report
    elif isinstance(estimator, LinearSVC | LinearSVR):
        measure = linear_report if is_classifier(estimator) else linear_tube_report
    report = measure(estimator, sample, _default_tol(estimator, sample) if tol is None else tol)
    return MarginReport(report, [RESAMPLED, *report.notes]) if model.is_resampled else report


def _default_tol(estimator: Any, sample: Sample) -> float:
    tol, size, y = 1e-2, 1.0, sample.y[sample.weights > 0]
    if isinstance(estimator, KernelEstimator):
        tol = estimator.tol  # which the solver makes finer for values under 1
        if not is_classifier(estimator):
            size = min(np.ptp(y) if is_regressor(estimator) else abs(estimator.offset_[0]), 1.0)
    elif isinstance(estimator, LinearSVC | LinearSVR):
        tol = estimator.tol**0.5  # it bounds the objective, which is quadratic in w's error
        if is_regressor(estimator):
            size = np.median(np.abs(y - np.median(y)))
    return min(max(tol, 1e-6), 0.1) * float(size or 1.0)
