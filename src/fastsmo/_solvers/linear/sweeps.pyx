"""Dual coordinate descent with shrinking (Hsieh et al., 2008), for problems that share each sweep.

Each step maximises, over one alpha_i within its box,

    D = alpha . target - epsilon |alpha|_1 - sum_i ridge_i alpha_i^2 / 2 - |w|^2 / 2

where w = X^T alpha, and ridge_i = 1 / (2 cost_i) for a squared loss. Two things make it quicker.

The bias column B ties all rows together, and often doubles |x_i|^2. So a sweep sees a smaller
one, B^2 -> rho, about the last intercept: b = rho sum(alpha) + (1 - rho / B^2) b_last. This is a
proximal step on b, and its fixed point is the true b = B^2 sum(alpha).

Where sweeps gain little, alpha goes on along its last change q, as far as D rises, much as in
conjugate gradients. D has risen by some G along q, so with its curvature c there the step is
G / c - 1 / 2. The next sweep puts back whatever has left the box.

A stage is a sweep of all rows, which measures the gap, and then sweeps of those still active.
A problem's result does not depend on which others share its sweeps.
"""
cimport cython
from libc.math cimport INFINITY, ceil
from libc.stdint cimport int64_t, uint16_t, uint64_t

import numpy as np

from fastsmo._simd.dispatch cimport table_for
from fastsmo._simd.table cimport (
    GAIN, GAP, GROUP, LOSS, MOST_LANES, MOVED, N_SUMS, RESPONSE, VIOLATION, VISITS, Descent, Lane,
    Loss, Table,
)
from fastsmo._parallel.scratch cimport Scratch, address, round_up
from fastsmo._parallel.team cimport Team
from fastsmo._data.matrix cimport Matrix

GROUP_SIZE = GROUP
cdef double STAGE = 0.03         # each stage aims to shrink the gap by this factor
cdef double SHRINK_AT = 0.1      # of the last sweep's largest violation
cdef double SLOW = 0.5           # sweeps that keep more of the gap than this are extrapolated
cdef enum:
    SEGMENT = 1024               # rows, after which sums pass from the working precision to float64

cdef struct Progress:            # of one problem
    double total                 # the sum of alpha
    double gap, relative_gap, goal, passes, limit
    double gain, last_total      # since, and at, the last extrapolation
    int64_t n_slow


def group_size(bint single):
    """The most problems that can share a sweep."""
    return min(MOST_LANES, table_for(single).width)


@cython.final
cdef class DualDescent:
    """It works in float32 if `single`, for which the matrix must be float32 too."""
    cdef Matrix matrix
    cdef Team team
    cdef Scratch scratch
    cdef const Table* table
    cdef Descent state
    cdef Progress progress[MOST_LANES]
    cdef object records, W
    cdef uint16_t* usable        # per row: the problems in which it has a cost
    cdef int64_t* order
    cdef int64_t* ids            # the active rows in that order,
    cdef int64_t* ends           # and where each segment's end
    cdef uint64_t seed
    cdef double squared_bias, least_step

    def __init__(self, Matrix matrix not None, problems, const double[::1] squared_norms,
                 bint single, bint interleaved, uint64_t seed, Team team not None):
        cdef const double[:, :] cost = problems.cost
        cdef const double[:] caps = problems.caps()
        cdef int64_t p, i, k = len(problems.target), n = matrix.n_rows, d = matrix.n_columns
        if not (0 < k <= group_size(single) and len(squared_norms) == n and len(caps) == k
                and problems.target.shape == problems.cost.shape == (k, n)
                and single <= matrix.rows.single and interleaved <= matrix.is_sparse):
            raise ValueError("The problems do not match the matrix.")
        self.matrix, self.team, self.scratch, self.seed = matrix, team, Scratch(), seed
        self.table = table_for(single)
        cdef Descent* state = &self.state
        state.loss = Loss(problems.loss.one_sided, problems.loss.squared, problems.loss.epsilon)
        state.n_problems, state.interleaved = k, interleaved
        state.stride = self.table.width // 4
        while interleaved and state.stride < k:
            state.stride *= 2
        if not interleaved:
            state.stride = round_up(d, state.stride)
        shape = (d, state.stride) if interleaved else (k, state.stride)
        self.W = aligned_zeros(shape, np.float32 if single else np.float64)
        state.weights = address(self.W)
        self.W = self.W[:, :k].T if interleaved else self.W[:, :d]

        records = np.zeros((n + MOST_LANES, 4 * k + 1), self.W.dtype)
        state.records, self.records = address(records), records[:n].T
        self.records[:k], self.records[k:2 * k] = problems.target, problems.cost
        self.records[4 * k] = squared_norms
        self.order = <int64_t*>self.scratch.take(8 * (2 * n + n // SEGMENT + 2) + 4 * n)
        self.ids, self.ends = self.order + n, self.order + 2 * n + 1
        state.active = <uint16_t*>(self.ends + n // SEGMENT + 1)
        self.usable = state.active + n
        for i in range(n):
            self.usable[i] = 0
            for p in range(k):
                self.usable[i] |= (cost[p, i] > 0) << p
            self.least_step += 0.1 * squared_norms[i] / n
        self.squared_bias = matrix.rows.bias ** 2
        for p in range(k):
            state.lanes[p].shrink_at, state.lanes[p].cap = INFINITY, caps[p]
            self.progress[p].gap = self.progress[p].relative_gap = INFINITY
            self.set_step(p, 0)

    def start_from(self, alpha, W):
        """Begin at these feasible dual variables, with W = X^T alpha but for any intercept."""
        cdef int64_t p, k = self.state.n_problems
        self.records[2 * k:3 * k], self.W[...] = alpha, W[:, :self.matrix.n_columns]
        for p in range(k):
            self.progress[p].total = alpha[p].sum()
            self.state.lanes[p].intercept = W[p, self.matrix.n_columns] * self.matrix.rows.bias

    def run(self, double tol, double max_passes, W, alpha, double[:] gaps, int64_t[:] n_iter):
        """Fill in these lines of a `Result`."""
        cdef int64_t p, k = self.state.n_problems
        cdef int unfinished = ((1 << k) - 1) * (max_passes > 0)
        cdef double largest
        while unfinished and not self.team.halted:
            with nogil:
                unfinished = self.stage(unfinished, tol, max_passes)
            largest = 0
            for p in range(k):
                largest = max(largest, self.progress[p].relative_gap)
            self.team.report(largest)
        self.write_weights(W)
        alpha[...] = self.records[2 * k:3 * k]
        for p in range(k):
            gaps[p] = self.progress[p].relative_gap
            n_iter[p] = <int64_t>min(max_passes, ceil(self.progress[p].passes - 1e-9))

    def write_weights(self, W):
        cdef double[:, :] lines = W
        cdef int64_t p, d = self.matrix.n_columns
        W[:, :d] = self.W
        for p in range(self.state.n_problems):
            lines[p, d] = self.state.lanes[p].intercept / (self.matrix.rows.bias or 1)
        return W

    cdef int stage(self, int unfinished, double tol, double max_passes) except -1 nogil:
        """Return the problems that are still unfinished after it."""
        cdef Descent* state = &self.state
        cdef int64_t p, i, k = state.n_problems
        cdef double squares[MOST_LANES]
        cdef double objective, wanted
        cdef Progress* own
        self.seed = self.seed * 2862933555777941757ULL + 3037000493ULL
        cdef uint64_t random = self.seed
        for i in range(self.matrix.n_rows):
            self.order[i], state.active[i] = i, self.usable[i]
        state.busy = unfinished
        cdef int64_t count = self.sweep(&random)
        self.sum_squares(squares)
        for p in range(k):
            if unfinished >> p & 1:
                own = self.progress + p
                objective = squares[p] / 2 + state.lanes[p].sums[LOSS] + 1e-300
                own.relative_gap = own.gap / objective
                wanted = 0.6 * tol * max(objective - own.gap, 0.0)
                own.goal = (min(wanted, own.gap / 2) if STAGE * own.gap < 3 * wanted
                            else STAGE * own.gap)
                own.limit = min(max_passes - 1, 2 * own.passes + 3)
                if not own.relative_gap > tol / (1 + tol) or own.passes >= max_passes:
                    unfinished &= ~(1 << p)
        state.busy = unfinished
        while state.busy:
            self.prepare_next(count)
            for p in range(k):
                own = self.progress + p
                if not own.gap > own.goal or own.passes >= own.limit:
                    state.busy &= ~(1 << p)
            if state.busy:
                count = self.sweep(&random)
        return unfinished

    cdef int64_t sweep(self, uint64_t* random) except -1 nogil:
        """Visit the busy problems' active rows, and return how many there are."""
        cdef Descent* state = &self.state
        cdef int64_t p, s, i, count = 0, begin = 0, n = self.matrix.n_rows
        self.table.shuffle(self.order, n, random)
        for i in range(n):
            self.ids[count] = self.order[i]
            count += (state.active[self.order[i]] & state.busy) != 0
            self.ends[i // SEGMENT] = count
        for p in range(state.n_problems):
            for s in range(N_SUMS):
                state.lanes[p].sums[s] = 0
        for s in range(round_up(n, SEGMENT) // SEGMENT):
            self.table.sweep(&self.matrix.rows, state, self.ids + begin, self.ends[s] - begin,
                             count - begin)
            begin = self.ends[s]
            self.team.poll()
        cdef Lane* lane
        cdef Progress* own
        cdef double gap
        for p in range(state.n_problems):
            if state.busy >> p & 1:
                lane, own = state.lanes + p, self.progress + p
                own.total += lane.sums[MOVED]
                own.gain += lane.sums[GAIN]
                own.passes += max(lane.sums[VISITS] / n, 0.05)
                gap = lane.sums[GAP] + (lane.intercept - self.squared_bias * own.total) ** 2 / (
                    2 * self.squared_bias + 1e-300)
                own.n_slow = own.n_slow + 1 if gap > SLOW * own.gap else 0
                own.gap, lane.shrink_at = gap, SHRINK_AT * lane.sums[VIOLATION]
        return count

    cdef int prepare_next(self, int64_t count) except -1 nogil:
        """Between two sweeps, extrapolate, and take the intercepts' proximal steps."""
        cdef Descent* state = &self.state
        cdef double steps[MOST_LANES]
        cdef double squares[MOST_LANES]
        cdef double change, before
        cdef int64_t p
        cdef int moving = 0, beginning = 0
        cdef Lane* lane
        cdef Progress* own
        for p in range(state.n_problems):
            steps[p] = 0
            if state.busy >> p & 1:
                moving |= state.lanes[p].has_momentum << p
                beginning |= (self.progress[p].n_slow > 1 and not state.lanes[p].has_momentum) << p
        if beginning:
            if state.previous == NULL:
                with gil:
                    state.previous = self.scratch.take(self.W.base.nbytes, True)
            self.table.extrapolate(&self.matrix.rows, state, NULL, self.matrix.n_rows, beginning,
                                   steps, squares)
        if moving:
            self.table.extrapolate(&self.matrix.rows, state, self.ids, count, moving, NULL, squares)
        for p in range(state.n_problems):
            if not state.busy >> p & 1:
                continue
            lane, own, before = state.lanes + p, self.progress + p, state.lanes[p].intercept
            change, own.last_total = own.total - own.last_total, own.total
            if moving >> p & 1:
                squares[p] += lane.step * change * change
                if own.gain > squares[p] / 2 > 0:
                    steps[p] = min(own.gain / squares[p] - 0.5, 3.0)
            lane.has_momentum |= beginning >> p & 1
            own.gain = steps[p] * (own.gain - (1 + steps[p]) * squares[p] / 2) if steps[p] else 0
            own.total += steps[p] * change
            change *= steps[p]
            self.set_step(p, lane.sums[RESPONSE])
            lane.intercept = lane.step * own.total + before * (
                1 - lane.step / self.squared_bias) if self.squared_bias else 0
            own.gain -= (lane.intercept - before - lane.step * change) * change
        if moving:
            self.table.extrapolate(&self.matrix.rows, state, self.ids, count, moving, steps,
                                   squares)
        return 0

    cdef void set_step(self, int64_t p, double response) noexcept nogil:
        """Choose rho. It is larger where few rows are free to respond to the intercept."""
        if self.progress[p].passes == 0:
            response = self.matrix.n_rows / (10 * self.least_step + 1e-300)
        self.state.lanes[p].step = min(
            self.squared_bias, max(self.least_step, 10 / (response + 1e-300)))

    cdef void sum_squares(self, double* squares) noexcept nogil:
        """|w|^2 for each problem."""
        cdef Descent* state = &self.state
        cdef void* previous = state.previous
        cdef int64_t p
        state.previous = NULL
        self.table.extrapolate(&self.matrix.rows, state, NULL, 0, state.busy, NULL, squares)
        state.previous = previous
        for p in range(state.n_problems):
            squares[p] += state.lanes[p].intercept ** 2 / (self.squared_bias + 1e-300)


cdef aligned_zeros(shape, dtype):
    """So that a line of interleaved weights lies within one cache line."""
    cdef int64_t size = shape[0] * shape[1]
    flat = np.zeros(size + 16, dtype)
    cdef int64_t skip = (-<int64_t>address(flat) & 63) // flat.itemsize
    return flat[skip:skip + size].reshape(shape)
