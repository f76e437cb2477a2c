"""A primal-dual interior-point method (Mehrotra, 1992) for the boxed dual.

With prices p and q for the lower and upper bounds, it takes Newton steps on

    gain - level + p - q = 0,    p (a - low) = q (high - a) = mu,    each group's sum fixed,

while mu falls to 0. It takes a few dozen steps whatever the conditioning. Its iterates never touch
a bound, so the last one is snapped to the bounds that it is heading for, and the free variables are
re-solved.
"""

from collections.abc import Callable

import numpy as np

from fastsmo._parallel.team import Team
from fastsmo._solvers.dual.factors import EPSILON, DenseKernel, LowRankKernel, bordered
from fastsmo._solvers.dual.problem import Dual
from fastsmo._types import Floats

MAX_STEPS = 150
Kernel = DenseKernel | LowRankKernel


@np.errstate(all="ignore")  # a breakdown ends the steps, and the caller checks what it gets
def interior_point(
    kernel: Kernel, problem: Dual, alpha: Floats, gain: Floats, goal: float, team: Team
) -> tuple[Floats, Floats, int]:
    """Solve `problem`, given its `gain` at `alpha`. Return the variables, the change in the
    kernel's weights, and the steps taken."""
    width = np.maximum(problem.high - problem.low, 1e-300)
    members = problem.members()
    sums = members @ problem.start
    diagonal = problem.by_variable(kernel.diagonal)
    m, w, typical = len(alpha), np.zeros(kernel.n_weights), np.median(diagonal)
    # With weights of their own, long rows bring no more rounding than the others.
    sizes = np.minimum(diagonal, 1e3 * typical) if len(w) and typical > 1e-290 else diagonal
    damping = kernel.damping * np.maximum(sizes, 1e-3 * typical + 1e-6 * goal / width.max())
    # What a unit of distance from a bound is worth in gain, to compare it with a multiplier.
    stiffness = np.maximum(diagonal, goal / width)

    def residuals(point: Floats, levels: Floats) -> tuple[Floats, Floats]:
        scores, lacking = kernel.scores(problem.by_row(point - alpha), w)
        return gain - problem.by_variable(scores) - levels @ members, lacking

    def point_of(slacks: Floats) -> Floats:
        return np.where(slacks[0] < slacks[1], problem.low + slacks[0], problem.high - slacks[1])

    # Row 0 of `slacks` and `prices` belongs to the lower bounds, row 1 to the upper ones.
    filled = (members @ (problem.start - problem.low)) / (members @ width)
    filled = np.clip(filled, 1e-4, 1 - 1e-4) @ members
    slacks = np.stack([filled * width, (1 - filled) * width])
    current, _ = residuals(point_of(slacks), np.zeros(len(members)))
    levels = (members @ current) / members.sum(axis=1)
    centered = current - levels @ members
    prices = np.maximum([-centered, centered], 0) + (np.abs(centered).mean() + goal)
    if len(w) and not gain.any():  # with w = 0 and no targets, the gains give no scale
        prices += np.sqrt(typical * (np.square(point_of(slacks)) @ sizes))

    steps, infeasibility = 0, float(len(w) > 0)  # what is left of the weights' first residual
    while steps < MAX_STEPS and not team.halted:
        point = point_of(slacks)
        residual, lacking = residuals(point, levels)
        noise = EPSILON * np.sqrt(sizes) * np.sqrt(np.square(point) @ sizes)
        allowed = 0.01 * goal + noise
        undecided = np.minimum(slacks * stiffness, prices)
        error = np.maximum(undecided.max(axis=0), 0.1 * np.abs(residual + prices[0] - prices[1]))
        if (error < allowed).all() and infeasibility < 1e-13:
            break
        team.end_round(float(error.max()) + goal)
        mean = float((slacks * prices).mean())
        if steps and (undecided < 1e-6 * allowed).all() and infeasibility < 1e-13:
            break  # nothing is left to decide, and rounding keeps the residual where it is
        steps += 1
        ratios = prices / slacks
        newton = _newton_solver(kernel, problem, members, ratios[0] + ratios[1] + damping)
        missing = sums - members @ point

        move, _ = newton(np.concatenate([residual, lacking]), missing)
        moves = np.stack([move[:m], -move[:m]])
        changes = -prices - ratios * moves
        length = _step_length(slacks, moves, prices, changes)
        predicted = float(((slacks + length * moves) * (prices + length * changes)).mean())
        aim = (mean * max((predicted / mean) ** 3, 1e-3) - length * moves * changes) / slacks

        move, level_move = newton(np.concatenate([residual + aim[0] - aim[1], lacking]), missing)
        moves = np.stack([move[:m], -move[:m]])
        changes = aim - prices - ratios * moves
        length = 0.995 * _step_length(slacks, moves, prices, changes)
        if not (length > 1e-12 and np.isfinite(changes).all()):
            break
        slacks += length * moves
        prices += length * changes
        levels += length * level_move
        w += length * move[m:]
        infeasibility *= 1 - length

    held = slacks * stiffness < prices
    held[np.argmax(slacks, axis=0), np.arange(len(alpha))] = False
    point = np.where(held[0], problem.low, np.where(held[1], problem.high, point_of(slacks)))
    free = ~held.any(axis=0)
    if (members @ free).all():
        newton = _newton_solver(kernel, problem, members, np.where(free, 1, 1e60) * damping)
        for _ in range(2):
            residual, lacking = residuals(point, levels)
            b = np.concatenate([np.where(free, residual, 0), lacking])
            move, level_move = newton(b, sums - members @ point)
            moved = np.where(free, point + move[:m], point)
            if not ((problem.low <= moved) & (moved <= problem.high)).all():
                break
            point, levels, w = moved, levels + level_move, w + move[m:]
    return problem.rebalance(np.clip(point, problem.low, problem.high)), w, steps


def _step_length(slacks: Floats, moves: Floats, prices: Floats, changes: Floats) -> float:
    return 1 / max(1.0, -float((moves / slacks).min()), -float((changes / prices).min()))


def _newton_solver(
    kernel: Kernel, problem: Dual, members: Floats, extra: Floats
) -> Callable[[Floats, Floats], tuple[Floats, Floats]]:
    """Factor (K + diag(extra)) move + members.T @ levels = b, with members @ move given."""
    n = len(problem.rows)
    if len(extra) == n:
        solve = kernel.solver(extra)
    else:  # a row's two variables act on K through their sum alone
        total = extra[:n] + extra[n:]
        first, second = extra[:n] / total, extra[n:] / total
        solve_rows = kernel.solver(extra[:n] * second)

        def solve(b: Floats) -> Floats:
            ups, downs, rest = np.hsplit(b, [n, 2 * n])
            both, w = np.hsplit(solve_rows(np.hstack([ups * second + downs * first, rest])), [n])
            apart = (ups - downs) / total
            return np.hstack([second * both + apart, first * both - apart, w])

    return bordered(solve, np.hstack([members, np.zeros((len(members), kernel.n_weights))]))
