"""The boundary between two classes: C-SVC (Cortes and Vapnik, 1995) and nu-SVC (Schölkopf et
al., 2000). The first `n_first` rows are the positive class."""

import math
from typing import NamedTuple

import numpy as np

from fastsmo import _tuning as tuning
from fastsmo._kernels.matrix import Evaluator
from fastsmo._problems import duals
from fastsmo._solvers.dual.driver import solve_dual
from fastsmo._solvers.dual.problem import DualState, Options, Unbounded
from fastsmo._types import Floats, Ints


class NoMargin(ValueError):
    """A pair of classes has no meaningful solution. The message follows their names."""


class Pair(NamedTuple):
    rows: Ints
    n_first: int
    weights: Floats


class Boundary(NamedTuple):
    state: DualState
    margin: float = 1.0  # which divides the state's numbers, to put the margins at -1 and 1
    nu: float = 0.0  # that was used


class Price(NamedTuple):
    """Of slack: C; or if `nu` is not 0, whatever gives it to that share of the weight."""

    C: float = 1.0
    nu: float = 0.0


def separate(
    K: Evaluator, pair: Pair, price: Price, start: DualState | None, options: Options
) -> Boundary:
    if price.nu:
        return _with_nu(K, pair, price.nu, start, options) or _raise_nu(K, pair, price.nu, options)
    try:
        problem = duals.c_svc(pair.rows, pair.n_first, price.C * pair.weights)
        return Boundary(solve_dual(K, problem, start, options))
    except Unbounded:
        raise NoMargin(
            "are not separable with this kernel by any margin that float64 can resolve, so "
            "C=inf has no solution. Use a finite C."
        ) from None


def _with_nu(
    K: Evaluator, pair: Pair, nu: float, start: DualState | None, options: Options
) -> Boundary | None:
    """None if the margin is too narrow to be told from none."""
    problem = duals.nu_svc(*pair, nu)
    if start is not None and start.scores is None and start.coef.any():  # undo its margin
        start = DualState(start.coef * (np.abs(problem.start).sum() / np.abs(start.coef).sum()))
    state = solve_dual(K, problem, start, options)
    margin = duals.margin(state.levels)
    if state.status in ("max_iter", "halted"):
        return Boundary(state, unfinished_margin(state), nu)
    has_margin = margin * max(options.tol, 1e-3) > max(state.gap, state.noise)
    # A margin that is plain beside most rows' rounding counts, even if a few rows blur the proof.
    has_margin |= margin > max(10 * state.gap, 1e8 * state.noise)
    return Boundary(state, margin, nu) if has_margin else None


def unfinished_margin(state: DualState) -> float:
    """Of a nu-SVC whose levels may not have parted yet."""
    return max(abs(duals.margin(state.levels)), state.gap) or 1.0


def _raise_nu(K: Evaluator, pair: Pair, nu: float, options: Options) -> Boundary:
    """The margin grows with nu. Problems without one are the dear ones, so come down from the
    largest nu by halves, and bisect only once it is lost."""
    limit = duals.largest_nu(pair.weights[: pair.n_first].sum(), pair.weights[pair.n_first :].sum())
    # At the limit itself one class has no freedom left. Near it every row has a coefficient, even
    # those whose rounding drowns the margin.
    trials = [0.999 * limit, 0.1 * nu + 0.9 * limit, (nu + limit) / 2]
    fits = (_with_nu(K, pair, trial, None, options) for trial in trials if nu < trial < limit)
    best = next(filter(None, fits), None)
    if best is None:
        culprit = K.matrix.blame()
        hint = " Column {} reaches {:.3g}, which may hide it.".format(*culprit) if culprit else ""
        raise NoMargin(
            f"overlap so much with this kernel that nu={nu} is too small to leave any margin "
            f"between them, and so is the largest feasible nu, {limit:.3g}.{hint}"
        )
    while best.nu > tuning.NU_RATIO * nu and not K.team.halted:
        trial = max(best.nu / 2, math.sqrt(best.nu * nu))
        if found := _with_nu(K, pair, trial, None, options):
            best = found
        else:
            nu = trial
    return best
