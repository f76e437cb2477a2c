"""SVC and NuSVC."""

import math
from typing import Any, ClassVar

import sklearn.svm

from fastsmo._estimators import inputs
from fastsmo._estimators import parameters as rules
from fastsmo._estimators.base import public
from fastsmo._estimators.docstrings import with_shared_entries
from fastsmo._estimators.kernel_classifiers import KernelClassifier
from fastsmo._problems import duals
from fastsmo._problems.two_classes import Price
from fastsmo._types import Floats


@public
@with_shared_entries
class SVC(KernelClassifier, sklearn.svm.SVC):
    """C-support vector classification, one class against another for every pair.

    Parameters
    ----------
    C : float, default=1.0
        The price of each unit of slack. ``inf`` is the hard margin.
    {kernel}
    {class_weight}
    {voting}
    {running}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    class_weight_ : ndarray of shape (n_classes,)
    {kernel_attributes}

    Examples
    --------
    >>> from fastsmo import SVC
    >>> SVC().fit([[0, 0], [1, 1]], ["no", "yes"]).predict([[2, 2]]).tolist()
    ['yes']
    """

    _rules: ClassVar = KernelClassifier._rules | {"C": rules.number(0, ends="(]")}

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool | str = "deprecated",
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Any = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        warm_start: bool = False,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.warm_start = warm_start

    def _price(self) -> Price:
        return Price(C=float(self.C))


@public
@with_shared_entries
class NuSVC(KernelClassifier, sklearn.svm.NuSVC):
    """Nu-support vector classification, one class against another for every pair.

    Parameters
    ----------
    nu : float, default=0.5
        In (0, 1]: at most this share of the weight violates the margin, and at least this
        share belongs to support vectors.
    {kernel}
    {class_weight}
    {voting}
    {running}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    class_weight_ : ndarray of shape (n_classes,)
    nu_ : float
        The largest nu that any pair was fitted with: `nu`, unless that left no margin.
    {kernel_attributes}

    Examples
    --------
    >>> from fastsmo import NuSVC
    >>> NuSVC().fit([[0, 0], [1, 1]], ["no", "yes"]).predict([[2, 2]]).tolist()
    ['yes']
    """

    _rules: ClassVar = KernelClassifier._rules | {"nu": rules.number(0, 1, "(]")}

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool | str = "deprecated",
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Any = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        warm_start: bool = False,
    ) -> None:
        self.nu = nu
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.warm_start = warm_start

    def _check_feasible(self, totals: Floats) -> None:
        inputs.require_two_weighted_classes(totals, ", so the specified nu is infeasible")
        limit = duals.largest_nu(totals[totals > 0].min(), totals.max())
        if self.nu > limit * (1 + 1e-12):
            digits = 3 - math.floor(math.log10(limit))
            raise ValueError(
                f"The specified nu is infeasible: nu={self.nu} exceeds twice the lightest class's "
                "share of its pair with the heaviest. The largest feasible nu is "
                f"{math.floor(limit * 10**digits * (1 + 1e-13)) / 10**digits:g}."
            )

    def _price(self) -> Price:
        return Price(nu=float(self.nu))

    def _migrate(self, state: dict[str, Any], version: int) -> None:
        super()._migrate(state, version)
        if version < 2 and "intercept_" in state:  # a fit that raised nu did not say how far
            state["nu_"] = math.nan if state["fit_status_"] else float(state["nu"])
