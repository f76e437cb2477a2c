"""`margin_report`: check what it is given, and pick the mathematics that suits the model."""

from typing import Any

from fastsmo._estimators import parameters as rules
from fastsmo._estimators.base import public
from fastsmo._estimators.kernel_classifiers import KernelClassifier
from fastsmo._estimators.linear import LinearSVC
from fastsmo._inspection.kernel_margins import kernel_report
from fastsmo._inspection.linear_margins import linear_report, sgd_report
from fastsmo._inspection.models import read_sample, unwrap
from fastsmo._inspection.table import MarginReport
from fastsmo._types import Data


@public
def margin_report(
    model: Any, X: Data, y: Data, *, sample_weight: Data = None, tol: float | None = None
) -> MarginReport:
    """Describe a fitted classifier's margins on some rows.

    Parameters
    ----------
    model : estimator
        A fitted SVC, NuSVC, LinearSVC or SGDSVC, or a pipeline or search that ends in one.
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        What the model's `predict` takes. Support vectors, the dual and the gap are defined only
        for the training rows, in their order.
    y : array-like of shape (n_samples,)
    sample_weight : array-like of shape (n_samples,), default=None
        For the training rows, the weights that `fit` was given.
    tol : float, default=None
        A row lies on the margin if its decision value is within this of it. The default is a
        kernel model's own `tol`, the square root of LinearSVC's, and 0.01 for SGDSVC; it is kept
        between 1e-6 and 0.1.

    Returns
    -------
    report : MarginReport
        One `Margin` per pair of classes for SVC and NuSVC, and per class for the linear models;
        just one for two classes or ``multi_class="crammer_singer"``. It prints as a table.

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

    Examples
    --------
    >>> from fastsmo import SVC, margin_report
    >>> X, y = [[-3], [-2], [2], [5]], [0, 0, 1, 1]
    >>> margin = margin_report(SVC(kernel="linear").fit(X, y), X, y)[0]
    >>> round(margin.width, 6), margin.n_on, margin.support.tolist()
    (4.0, 2, [1, 2])
    """
    allowed = rules.either(rules.NONE, rules.number(0, 1, "[)"))
    rules.check("margin_report", {"tol": tol}, {"tol": allowed})
    unwrapped = unwrap(model)
    sample, classifier = read_sample(unwrapped, X, y, sample_weight), unwrapped.classifier
    tol = _default_tol(classifier) if tol is None else tol
    if isinstance(classifier, KernelClassifier):
        return kernel_report(classifier, sample, tol)
    report = linear_report if isinstance(classifier, LinearSVC) else sgd_report
    return report(classifier, sample, tol)


def _default_tol(classifier: Any) -> float:
    tol = 1e-2
    if isinstance(classifier, KernelClassifier):
        tol = classifier.tol
    elif isinstance(classifier, LinearSVC):
        tol = classifier.tol**0.5  # it bounds the objective, which is quadratic in w's error
    return min(max(tol, 1e-6), 0.1)
