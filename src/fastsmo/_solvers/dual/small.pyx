"""Duals of any formulation that fit in one working set, each of which takes only microseconds.

The scores are summed afresh from the tile, and judged as `certificate` would judge them. A problem
that this leaves open goes to the general solver.
"""
cimport cython
from libc.math cimport INFINITY, fabs
from libc.string cimport memset

from functools import partial

import numpy as np

from fastsmo._kernels.values cimport Targets, checked_doubles, checked_ids
from fastsmo._parallel.scratch cimport round_up
from fastsmo._simd.table cimport MAX_BLOCK, MAX_FREE
from fastsmo._solvers.dual.optimality cimport Group, Window, snap_group, window_of

from fastsmo import _tuning as tuning
from fastsmo._solvers.dual.problem import DualState

STATUS = (None, "optimal", "max_iter", "halted")
METHODS = frozenset({"small"})


@cython.final
cdef class SmallSolver:
    """For problems of up to `n_variables` on an `Evaluator`."""

    def __init__(self, K, options, int64_t n_variables):
        matrix = K.matrix
        # Values that are stored in float32 are used as they are; any others are float64.
        cdef bint single = matrix.store is not None and matrix.float32_error < INFINITY
        self.values, self.tol, self.max_iter = K.values(single), options.tol, options.max_iter
        self.owners = matrix.entry_errors(single, n_variables + 2), matrix.magnitudes
        self.entry_errors = checked_doubles(self.owners[0], self.values.n_sources)
        self.magnitudes = checked_doubles(self.owners[1], self.values.n_sources)
        self.largest, self.capacity = matrix.largest, n_variables
        cdef int64_t size = round_up(n_variables, self.values.width) + self.values.width
        if size > MAX_BLOCK:
            raise ValueError("The problems are too large for one working set.")
        self.scratch = Scratch()
        cdef double* space = <double*>self.scratch.take(
            8 * (10 * size + min(size, <int64_t>MAX_FREE) * MAX_FREE)
            + size * (size * self.values.table.real_bytes + 192))
        self.target, self.scores, self.errors = space, space + size, space + 2 * size
        self.weights, self.block.gain = space + 3 * size, space + 4 * size
        self.block.alpha, self.block.low = space + 5 * size, space + 6 * size
        self.block.high, self.ids = space + 7 * size, <int64_t*>(space + 8 * size)
        self.lines, self.block.space = <void**>(space + 9 * size), space + 10 * size
        self.block.tile = self.block.space + min(size, <int64_t>MAX_FREE) * MAX_FREE

    def solve(self, problem, guess):
        """Start from the variables `guess`, if they are better than the problem's own start."""
        cdef const double[::1] target = problem.target, low = problem.low, high = problem.high
        cdef const double[::1] start = problem.start, warm = guess
        cdef const int64_t* rows = checked_ids(problem.rows, self.values.n_sources)
        cdef int64_t v, k, n = len(problem.rows), count = len(target), split = problem.split
        if not (0 < split <= count <= min(2 * n, self.capacity)
                and len(low) == len(high) == len(start) == count
                and (guess is None or len(warm) == count)):
            raise ValueError("The problem's arrays differ in length.")
        self.lay_out(split, count - split)
        cdef int64_t shift = self.block.ends[0] - split
        cdef double* alpha = self.block.alpha
        for v in range(count):
            k = v + shift * (v >= split)
            self.ids[k], self.target[k], alpha[k] = rows[v % n], target[v], start[v]
            self.block.low[k], self.block.high[k] = low[v], high[v]
        self.load()
        cdef double cold
        if guess is not None:
            cold = self.rescore()
            for v in range(count):
                alpha[v + shift * (v >= split)] = warm[v]
            if not self.rescore() >= cold:
                for v in range(count):
                    alpha[v + shift * (v >= split)] = start[v]
        cdef Scale scale = Scale(problem.least_scale, problem.level_weights)
        cdef bint is_tiny = n <= tuning.TINY_ROWS
        cdef Outcome found
        with nogil:
            found = self.run(scale, is_tiny)
        coef = np.zeros(n)
        cdef double[::1] out = coef
        cdef double noise = 0
        for v in range(count):
            k = v + shift * (v >= split)
            out[v % n] += alpha[k]
            noise += (alpha[k] * self.magnitudes[self.ids[k]]) ** 2
        levels = [found.levels[0], found.levels[1]][:1 + (split < count)]
        self.values.team.follow("dual", partial(DualState, coef, levels, found.gap))
        self.values.team.report(found.gap)
        if found.verdict == OPEN:
            return None
        return DualState(coef, levels, found.gap, STATUS[found.verdict], found.steps, METHODS,
                         found.scale, 2.2e-16 * self.largest * noise ** 0.5)

    cdef void lay_out(self, int64_t n_first, int64_t n_second) noexcept nogil:
        """Clear the positions for groups of these sizes."""
        cdef int64_t width = self.values.width
        self.counts[0], self.counts[1] = n_first, n_second
        self.block.ends[0] = round_up(n_first, width // 2)
        self.block.ends[1] = self.block.ends[0] + round_up(n_second, width // 2)
        cdef int64_t n_bytes = 8 * self.block.ends[1]
        memset(self.target, 0, n_bytes)
        memset(self.block.alpha, 0, n_bytes)
        memset(self.block.low, 0, n_bytes)
        memset(self.block.high, 0, n_bytes)

    cdef int load(self) except -1 nogil:
        """Get the tile of the `ids` in hand."""
        cdef int64_t k, real_bytes = self.values.table.real_bytes, size = self.block.ends[1]
        cdef int64_t row_bytes = round_up(round_up(size, self.values.width) * real_bytes, 128) + 64
        cdef int64_t count = 0, end = self.counts[0]
        cdef int64_t* sources = <int64_t*>self.weights
        if self.counts[1]:
            end = self.block.ends[0] + self.counts[1]
        self.block.stride = row_bytes // real_bytes
        for k in range(end):
            if self.counts[0] <= k < self.block.ends[0]:
                self.ids[k] = self.ids[0]
            else:
                sources[count] = self.ids[k]
                self.lines[count] = <char*>self.block.tile + k * row_bytes
                count += 1
        if count == end:
            return self.values.fill_square(Targets(self.ids, end, NULL), self.lines)
        return self.values.fill(Targets(self.ids, end, NULL), sources, count, self.lines)

    cdef double rescore(self) noexcept nogil:
        """Sum the scores, bound their errors, and return the objective."""
        cdef int64_t k, count = 0, size = round_up(self.block.ends[1], self.values.width)
        cdef double total = 0, objective = 0
        cdef double* alpha = self.block.alpha
        cdef int64_t end = self.block.ends[0] + self.counts[1] if self.counts[1] else self.counts[0]
        for k in range(end):
            self.lines[count] = (<char*>self.block.tile
                                 + k * self.block.stride * self.values.table.real_bytes)
            self.weights[count] = alpha[k]
            count += alpha[k] != 0
            total += fabs(alpha[k]) * self.magnitudes[self.ids[k]]
        memset(self.scores, 0, 8 * size)
        self.values.table.add_weighted(self.lines, self.weights, count, 0, size, self.scores)
        for k in range(end):
            self.errors[k] = self.entry_errors[self.ids[k]] * total
            objective += alpha[k] * (self.target[k] - self.scores[k] / 2)
        return objective

    cdef Outcome judge(self, Scale scale, double* gap) noexcept nogil:
        """Certify the point in hand. Also set the gains for pair steps, and the gap as computed."""
        cdef Block* block = &self.block
        cdef Outcome found = Outcome(OPEN, 0, [0, 0], 0, 0)
        cdef Window window
        cdef int64_t g, k, begin
        self.rescore()
        gap[0] = -INFINITY
        for g in range(1 + (self.counts[1] > 0)):
            begin = g * block.ends[0]
            window = window_of(Group(self.target, block.low, block.high, block.alpha, self.scores,
                                     self.errors, MAX_BLOCK, begin, begin + self.counts[g]))
            found.levels[g] = found.levels[1] = window.level
            found.gap = max(found.gap, window.bound if window.bound >= 0 else INFINITY)
            gap[0] = max(gap[0], window.up - window.down)
            for k in range(begin, block.ends[g]):
                block.gain[k] = self.target[k] - self.scores[k] - window.level
        found.scale = max(scale.least, fabs(scale.weights[0] * found.levels[0]
                                            + scale.weights[1] * found.levels[1]))
        return found

    cdef Outcome run(self, Scale scale, bint is_tiny) noexcept nogil:
        """On a tiny problem a few more steps cost nothing, and leave toy examples exact."""
        cdef Block* block = &self.block
        cdef int64_t allowed = 3000 + 40 * (self.counts[0] + self.counts[1]), steps = 0, taken
        cdef double goal, aim, gap = 0
        if self.values.team.halted:
            allowed = 0
        elif self.max_iter >= 0:
            allowed = min(allowed, self.max_iter)
        cdef Outcome found = Outcome(OPEN, INFINITY, [0, 0], scale.least, 0)
        cdef bint is_at_zero = allowed > 0 and scale.least > 0
        cdef int64_t k
        for k in range(block.ends[1]):
            is_at_zero &= block.alpha[k] == 0
            block.gain[k] = self.target[k]
        if not is_at_zero:
            found = self.judge(scale, &gap)
        for _ in range(12):
            goal = self.tol * min(1.0, found.scale)
            aim = 0.01 * goal if is_tiny else 0.95 * goal
            if found.gap < INFINITY:  # leave room for the errors
                aim -= 2 * (found.gap - max(gap, 0.0))
            if (found.gap < goal and not (is_tiny and steps == 0)) or steps >= allowed:
                break
            taken = self.values.table.pair_steps(block, max(aim, 0.01 * goal), allowed - steps)
            snap_group(Group(NULL, block.low, block.high, block.alpha, NULL, NULL, 0, 0,
                             block.ends[1] if self.counts[1] else self.counts[0]),
                       0.01 * goal / (self.largest * self.largest + 1e-300))
            found, steps = self.judge(scale, &gap), steps + taken
            if not taken:
                break
        found.steps = steps
        if found.gap < self.tol * min(1.0, found.scale):
            found.verdict = OPTIMAL
        elif found.gap < INFINITY and self.values.team.halted:
            found.verdict = HALTED
        elif found.gap < INFINITY and steps == self.max_iter:
            found.verdict = OUT_OF_STEPS
        return found
