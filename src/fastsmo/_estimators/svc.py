"""SVC and NuSVC."""

import math
from typing import Any, ClassVar

import numpy as np

from fastsmo._estimators import inputs
from fastsmo._estimators import parameters as rules
from fastsmo._estimators.base import public
from fastsmo._estimators.docstrings import with_shared_entries
from fastsmo._estimators.kernel_classifiers import Boundary, KernelClassifier, NoMargin
from fastsmo._kernels.matrix import Gram
from fastsmo._parallel.team import Team
from fastsmo._problems import duals
from fastsmo._problems.one_vs_one import Pairs
from fastsmo._solvers.dual.driver import DualSolver
from fastsmo._solvers.dual.problem import Unbounded
from fastsmo._types import Floats, Ints

# Shares of the largest feasible nu, tried in turn when the given one leaves no margin.
RAISED_NU = (1, 7 / 8, 3 / 4, 5 / 8, 1 / 2, 3 / 8, 1 / 4, 1 / 8, 1 / 16, 1 / 64)


@public
@with_shared_entries
class SVC(KernelClassifier):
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

    def _separate(
        self, solver: DualSolver, rows: Ints, n_first: int, weights: Floats, guess: Floats | None
    ) -> Boundary:
        try:
            solution = solver.solve(duals.c_svc(rows, n_first, float(self.C) * weights), guess)
        except Unbounded:
            raise NoMargin(
                "are not separable with this kernel by any margin that float64 can resolve, so "
                "C=inf has no solution. Use a finite C."
            ) from None
        return Boundary(solution.coef, duals.intercept(solution), solution)

    def _separate_small(self, pairs: Pairs, gram: Gram, weights: Floats, team: Team) -> None:
        if math.isfinite(self.C):
            pairs.solve_small(gram, float(self.C) * weights, self.tol, team)


@public
@with_shared_entries
class NuSVC(KernelClassifier):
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

    def _separate(
        self, solver: DualSolver, rows: Ints, n_first: int, weights: Floats, guess: Floats | None
    ) -> Boundary:
        if found := self._with_nu(self.nu, solver, rows, n_first, weights, guess):
            return found[0]
        # Come down from the largest nu while the margin stays comfortably wide.
        limit = duals.largest_nu(weights[:n_first].sum(), weights[n_first:].sum())
        best = None
        for nu in (share * limit for share in RAISED_NU if share * limit > self.nu):
            if not (found := self._with_nu(nu, solver, rows, n_first, weights, None)):
                break
            best = found[0]._replace(
                remark=f"overlap too much for nu={self.nu}, which is too small to leave any margin "
                f"between them, so they were fitted with nu={nu:.3g}. Raise nu, or use a more "
                "flexible kernel."
            )
            if found[1] < 0.01 * solver.gram.typical_value * weights.max():
                break
        if best:
            return best
        raise NoMargin(
            f"overlap so much with this kernel that nu={self.nu} is too small to leave any margin "
            f"between them, and so is the largest feasible nu, {limit:.3g}."
        )

    def _with_nu(
        self,
        nu: float,
        solver: DualSolver,
        rows: Ints,
        n_first: int,
        weights: Floats,
        guess: Floats | None,
    ) -> tuple[Boundary, float] | None:
        """The boundary and its margin, unless that is too narrow to be told from none."""
        problem = duals.nu_svc(rows, n_first, weights, nu)
        if guess is not None and guess.any():  # undo the last fit's division by its margin
            guess = guess * (np.abs(problem.start).sum() / np.abs(guess).sum())
        solution = solver.solve(problem, guess)
        margin, error = duals.margin(solution.levels), max(solution.gap, solution.noise)
        if solution.status in ("max_iter", "halted"):
            margin = max(abs(margin), error) or 1.0
        elif not margin * max(self.tol, 1e-3) > error:
            return None
        return Boundary(
            solution.coef / margin, duals.intercept(solution) / margin, solution
        ), margin
