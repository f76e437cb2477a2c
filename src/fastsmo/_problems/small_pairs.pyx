"""Many small pairs of classes in one call: `duals.c_svc` or `duals.nu_svc` for each, written
straight into the solver, since building them as arrays would take longer than solving them."""
from libc.math cimport fabs
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

import numpy as np

from fastsmo._kernels.values cimport checked_ids
from fastsmo._simd.table cimport MAX_BLOCK
from fastsmo._solvers.dual.small cimport OPEN, Outcome, Scale, SmallSolver

from fastsmo import _tuning as tuning


cdef inline int64_t first_place(SmallSolver solver, int64_t side) noexcept nogil:
    if side and solver.counts[1]:
        return solver.block.ends[0]
    return 0


cdef void fill(SmallSolver solver, double nu) noexcept nogil:
    """nu-SVC's start: each class's variables sum to the same total."""
    cdef double sums[2]
    cdef double total, left, room
    cdef int64_t side, k
    for side in range(2):
        sums[side] = 0
        for k in range(first_place(solver, side), solver.block.ends[side]):
            sums[side] += solver.block.high[k] - solver.block.low[k]
    total = min(nu * (sums[0] + sums[1]) / 2, min(sums[0], sums[1]))
    for side in range(2):
        left = total
        for k in range(first_place(solver, side), solver.block.ends[side]):
            room = solver.block.high[k] - solver.block.low[k]
            if left < room - 1e-13 * total:
                room = left * (left > 1e-13 * total)
            solver.block.alpha[k], left = room * (1 - 2 * side), left - room


cdef void start_warm(SmallSolver solver, const double* last, double nu) noexcept nogil:
    """Move from the problem's own start to the `last` coefficients, if they are feasible and
    better. For nu-SVC they were divided by a margin, which is undone."""
    cdef double* alpha = solver.block.alpha
    cdef double* cold = solver.block.gain
    cdef double size = 0, cold_size = 0, objective, missing = 0, total = 0
    cdef int64_t k, end = solver.block.ends[1]
    for k in range(end):
        cold[k], size, cold_size = alpha[k], size + fabs(last[k]), cold_size + fabs(alpha[k])
    if size == 0:
        return
    objective = solver.rescore()
    for k in range(end):
        alpha[k] = last[k] * (cold_size / size * (1 + 1e-15) if nu else 1)
        alpha[k] = min(max(alpha[k], solver.block.low[k]), solver.block.high[k])
        total += alpha[k]
        missing += (fabs(alpha[k]) - fabs(cold[k])) * (nu != 0)
    if not (fabs(total) + fabs(missing) < 1e-12 * (cold_size if nu else size)
            and solver.rescore() > objective):
        memcpy(alpha, cold, 8 * end)


def solve_pairs(SmallSolver solver not None, classes, const int64_t[::1] chosen,
                const double[::1] weights, price, found, double[:, ::1] values, bint scores_all):
    """Solve the `chosen` pairs into `found`, starting from its coefficients. Write to `values` the
    decision values of the rows without weight, or of all. Return each pair's `Verdict`."""
    cdef const int64_t[::1] starts = classes.starts
    cdef const int64_t[:, ::1] pairs = classes.pairs
    cdef const int64_t* rows = checked_ids(classes.rows, solver.values.n_sources)
    cdef double[:, ::1] coef = found.coef
    cdef double[::1] intercepts = found.intercepts, gaps = found.gaps
    cdef int64_t[::1] n_iter = found.n_iter
    checked_ids(chosen, len(pairs))
    if not (len(weights) == coef.shape[1] == starts[len(starts) - 1] == len(classes.rows)
            and coef.shape[0] == len(starts) - 2):
        raise ValueError("The weights do not match the classes.")
    verdicts = np.zeros(len(chosen), np.int64)
    cdef int64_t[::1] out = verdicts
    cdef double C = price.C, nu = price.nu, margin, level
    cdef bint has_values = values is not None, is_watched = solver.values.team.on_round is not None
    cdef Scale scale = Scale(0, [-0.5, 0.5]) if nu else Scale(1, [0, 0])
    cdef Outcome outcome
    cdef double last[MAX_BLOCK]
    cdef int64_t sizes[2]
    cdef int64_t place, p, side, i, k, line, tiny = tuning.TINY_ROWS
    with nogil:
        for place in range(chosen.shape[0]):
            p = chosen[place]
            for side in range(2):
                sizes[side] = starts[pairs[p, side] + 1] - starts[pairs[p, side]]
            if sizes[0] + sizes[1] > solver.capacity:
                continue
            solver.lay_out(sizes[0] + sizes[1] * (nu == 0), sizes[1] * (nu != 0))
            memset(last, 0, 8 * solver.block.ends[1])
            for side in range(2):
                k, line = max(first_place(solver, side), side * sizes[0]), pairs[p, 1 - side]
                for i in range(starts[pairs[p, side]], starts[pairs[p, side] + 1]):
                    solver.ids[k], solver.target[k] = rows[i], (1 - 2 * side) * (nu == 0)
                    solver.block.low[k] = -C * weights[i] * side
                    solver.block.high[k] = C * weights[i] * (1 - side)
                    last[k] = coef[line - 1 + side, i]
                    k += 1
            solver.load()
            if nu:
                fill(solver, nu)
            start_warm(solver, last, nu)
            outcome = solver.run(scale, sizes[0] + sizes[1] <= tiny and pairs.shape[0] <= 10)
            margin = (outcome.levels[1] - outcome.levels[0]) / 2 if nu else 1
            if outcome.verdict == OPEN or (nu and not margin * max(solver.tol, 1e-3) > outcome.gap):
                continue
            level, out[place] = (outcome.levels[0] + outcome.levels[1]) / 2, outcome.verdict
            intercepts[p], n_iter[p] = level / margin, outcome.steps
            gaps[p] = outcome.gap / min(margin, 1.0)
            for side in range(2):
                k, line = max(first_place(solver, side), side * sizes[0]), pairs[p, 1 - side]
                for i in range(starts[pairs[p, side]], starts[pairs[p, side] + 1]):
                    coef[line - 1 + side, i] = solver.block.alpha[k] / margin
                    if has_values and (scores_all or weights[i] == 0):
                        values[line - 1 + side, i] = (solver.scores[k] + level) / margin
                    k += 1
            if is_watched or place % 32 == 0:
                solver.values.team.report(gaps[p])
    return verdicts
