"""Passes of stochastic subgradient descent, for one problem or a group of interleaved ones."""
from libc.stdint cimport int32_t, int64_t, uint64_t

import numpy as np

from fastsmo._simd.dispatch cimport table_for
from fastsmo._simd.table cimport GROUP, Stream
from fastsmo._parallel.scratch cimport Scratch
from fastsmo._parallel.team cimport Team
from fastsmo._data.matrix cimport Matrix

LEAST_SCALE = 1e-4  # of the weights; a smaller one would cost their running sums digits


cdef int check(Matrix matrix, int64_t n_labels, int64_t n_costs, int64_t k,
               const double[:, ::1] weights, int64_t n_intercepts) except -1:
    if not (0 < k <= GROUP == n_intercepts and n_labels == n_costs == matrix.n_rows
            and weights.shape[0] == matrix.n_columns + GROUP
            and weights.shape[1] == (GROUP if k > 1 else 1)):
        raise ValueError("The model's internal arrays do not match the data.")
    return 0


def stream_rows(Matrix matrix not None, const int32_t[::1] labels, const double[::1] cost,
                const int64_t[::1] visits, const int32_t[::1] positive, double[:, ::1] weights,
                double[:, ::1] sums, double[:, ::1] intercepts, double[::1] scalars, schedule,
                seed, float[:, ::1] duals, double dual_weight, Team team):
    """Take a subgradient step, in place, for each row that `visits` lists.

    `intercepts` holds the intercepts and their weighted sums; `scalars` the weights' scale,
    the sums' scale, and the steps so far. `sums` may be None; so may `seed`, for no shuffle.
    Under a schedule that decays, steps are proximal: none takes its row past the margin.
    Each step adds `dual_weight` times the cost that it used to `duals`, unless that is None.
    """
    cdef int64_t p, i, count = visits.shape[0], k = positive.shape[0]
    cdef int64_t length = matrix.rows_between_polls()
    cdef int64_t n_intercepts = intercepts.shape[1] * (intercepts.shape[0] == 2)
    check(matrix, labels.shape[0], cost.shape[0], k, weights, n_intercepts * (len(scalars) == 3))
    if sums is not None:
        check(matrix, labels.shape[0], cost.shape[0], k, sums, n_intercepts)
    if duals is not None:
        check(matrix, duals.shape[0], cost.shape[0], k * (duals.shape[1] == k), weights, GROUP)
    cdef Stream state
    state.duals = NULL if duals is None else &duals[0, 0]
    state.dual_weight, state.least_scale = dual_weight, LEAST_SCALE
    state.n_problems, state.labels, state.cost = k, &labels[0], &cost[0]
    for p in range(k):
        state.positive[p] = positive[p]
    cdef const double[::1] squares = matrix.moments(team)[1]
    state.squared_norms = &squares[0] if schedule[2] else NULL
    state.weights = &weights[0, 0]
    state.sums = NULL if sums is None else &sums[0, 0]
    state.intercepts, state.intercept_sums = &intercepts[0, 0], &intercepts[1, 0]
    state.scale, state.sum_scale, state.steps = scalars[0], scalars[1], scalars[2]
    state.alpha, state.rate, state.decay, state.intercept_rate = schedule
    cdef Scratch scratch = Scratch()
    cdef int64_t* order = <int64_t*>scratch.take(8 * count + 8)
    cdef bint shuffled = seed is not None
    cdef uint64_t random = seed or 0
    with nogil:
        for i in range(count):
            order[i] = visits[i]
            if not 0 <= order[i] < matrix.n_rows:
                raise IndexError("There is no such row.")
        if shuffled:
            table_for(False).shuffle(order, count, &random)
        i = 0
        while i < count:
            table_for(False).stream(&matrix.rows, &state, order + i, min(length, count - i))
            scalars[0], scalars[1], scalars[2] = state.scale, state.sum_scale, state.steps
            i += length
            team.poll()


def hinge_losses(Matrix matrix not None, const int32_t[::1] labels, const double[::1] cost,
                 const int32_t[::1] positive, const double[:, ::1] weights,
                 const double[::1] intercepts, Team team):
    """The cost-weighted hinge loss of each of the group's problems."""
    cdef int64_t p, i, k = positive.shape[0], length = matrix.rows_between_polls()
    check(matrix, labels.shape[0], cost.shape[0], k, weights, intercepts.shape[0])
    cdef double scores[GROUP]
    cdef double sign
    cdef double[::1] totals = np.zeros(k)
    with nogil:
        for i in range(matrix.n_rows):
            if k > 1:
                table_for(False).group_dots(&matrix.rows, i, i + 1, &weights[0, 0], scores)
            else:
                scores[0] = table_for(False).dot_one(&matrix.rows, i, &weights[0, 0])
            for p in range(k):
                sign = 2 * (labels[i] == positive[p]) - 1
                totals[p] += cost[i] * max(1 - sign * (scores[p] + intercepts[p]), 0.0)
            if i % length == 0:
                team.poll()
    return np.asarray(totals)
