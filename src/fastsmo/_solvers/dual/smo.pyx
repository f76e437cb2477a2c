"""Sequential minimal optimisation of the boxed dual

    maximise  target . a - a . K a / 2,   low <= a <= high,   each group's sum of a fixed.

This is the decomposition of Joachims (1999) around the pair steps of Fan, Chen and Lin (2005).
Each round takes a working set of a few hundred variables, gets their square block of K, moves
pairs inside it, and then updates the other rows' scores for the variables that moved. Shrinking is
by nesting: when most rows cannot move, the rest are solved as a compact problem of their own, and
only the net change reaches the others.
"""
cimport cython
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.stdlib cimport qsort
from libc.string cimport memcpy, memset

from fastsmo._kernels.cache cimport Budget, Submatrix
from fastsmo._kernels.values cimport Targets, Terms, Values, checked_ids
from fastsmo._parallel.scratch cimport Scratch, round_up
from fastsmo._parallel.team cimport Team
from fastsmo._simd.table cimport MAX_BLOCK, MAX_FREE, Block, Table

import numpy as np

from fastsmo import _tuning as tuning
from fastsmo._solvers.dual.problem import DualState

include "level.pxi"

cdef enum:
    ROUND_STEPS = 200000         # about 50 ms, between two chances to interrupt

cdef int64_t SMALLEST_SET = tuning.SMALLEST_SET, LARGEST_SET = tuning.LARGEST_SET
cdef int64_t SAMPLED_ROWS = tuning.SAMPLED_ROWS
cdef double SET_SHARE = tuning.SET_SHARE, NEST_SHARE = tuning.NEST_SHARE
cdef double ACTIVE_SHARE = tuning.ACTIVE_SHARE, BATCH_SHARE = tuning.BATCH_SHARE
cdef double CROWDED_STEPS = tuning.CROWDED_STEPS, CACHED_FREE = tuning.CACHED_FREE


@cython.final
cdef class Smo:
    """Pair steps on the values of an `Evaluator`, in one precision."""
    cdef Values values
    cdef Budget budget
    cdef Team team
    cdef const Table* table
    cdef Scratch scratch, tile_space
    cdef list levels             # those under way, the outermost first
    cdef bint shrinking
    cdef int64_t largest_set, steps, max_steps, rounds
    # No score went through more roundings than this, in sums whose weights' sizes total `travel`.
    cdef readonly double n_roundings, travel

    # For the progress bar: kernel values so far, and the support vectors that a sample foretells.
    cdef double work, support_share

    cdef int64_t size            # that the next working set aims for
    cdef int64_t n_members, tile_bytes
    cdef char* tile
    cdef Block block
    cdef int64_t* members        # the variables in the set, newest first
    cdef int64_t* placed         # the same by position in the block; -1 for padding
    cdef int64_t* keys
    cdef int64_t* moved
    cdef void** lines
    cdef double* before
    cdef double* moves
    cdef double inner_middles[2]  # where the last nested level's gains met
    cdef int64_t n_buckets
    cdef double* best            # (run, side, bucket)
    cdef int64_t* where

    def __init__(self, K, bint single, bint shrinking):
        self.values = K.values(single)
        self.team, self.table, self.shrinking = self.values.team, self.values.table, shrinking
        self.largest_set = LARGEST_SET
        cdef int64_t room = K.matrix.cache_bytes // 2
        while self.largest_set > 32 and self.bytes_for(self.largest_set) > room:
            self.largest_set //= 2
        self.budget, self.scratch = K.budget(self.bytes_for(self.largest_set)), Scratch()
        cdef int64_t* space = <int64_t*>self.scratch.take(22 * 8 * MAX_BLOCK)
        self.members, self.placed, self.keys = space, space + MAX_BLOCK, space + 2 * MAX_BLOCK
        self.before = <double*>(space + 3 * MAX_BLOCK)
        self.moved, self.moves = space + 4 * MAX_BLOCK, <double*>(space + 6 * MAX_BLOCK)
        self.block.gain = <double*>(space + 8 * MAX_BLOCK)
        self.block.alpha = <double*>(space + 9 * MAX_BLOCK)
        self.block.low = <double*>(space + 10 * MAX_BLOCK)
        self.block.high = <double*>(space + 11 * MAX_BLOCK)
        self.block.space = <double*>self.scratch.take(8 * MAX_FREE * MAX_FREE)
        self.best, self.where = <double*>(space + 12 * MAX_BLOCK), space + 16 * MAX_BLOCK
        self.lines = <void**>(space + 20 * MAX_BLOCK)

    cdef inline int64_t bytes_for(self, int64_t size) noexcept nogil:
        return size * (size + 3 * self.table.width) * self.table.real_bytes

    def solve(self, problem, double[::1] alpha, double[::1] scores, double[::1] mass, double goal,
              int64_t max_steps):
        """Improve `alpha`, its `scores` and `mass` in place until the gap is under `goal`,
        `max_steps` pairs have moved, no pair can, or the team is halted. Return the pairs moved."""
        cdef const double[::1] target = problem.target, low = problem.low, high = problem.high
        cdef int64_t v, n = len(problem.rows), count = alpha.shape[0]
        if not (0 < n == scores.shape[0] == mass.shape[0] and (count == n or count == 2 * n)
                and target.shape[0] == low.shape[0] == high.shape[0] == count):
            raise ValueError("The problem's arrays differ in length.")
        cdef Level level = Level()
        level.allocate(n, count, self.table.width)
        level.split, level.is_outermost = problem.split, True
        memcpy(level.ids, checked_ids(problem.rows, self.values.n_sources), 8 * n)
        memcpy(level.scores, &scores[0], 8 * n)
        memcpy(level.mass, &mass[0], 8 * n)
        for v in range(count):
            level.target[v], level.low[v], level.high[v] = target[v], low[v], high[v]
            level.set_alpha(v, alpha[v])
        self.steps, self.max_steps, self.levels = 0, max_steps, []
        self.team.follow("dual", self.so_far)
        self.team.follow("fraction", self.fraction)
        self.size = min(self.largest_set, self.size_for(level))
        self.descend(level, goal)
        self.support_share = 0
        memcpy(&alpha[0], level.alpha, 8 * count)
        memcpy(&scores[0], level.scores, 8 * n)
        memcpy(&mass[0], level.mass, 8 * n)
        return self.steps

    def so_far(self):
        """The state when a round ends. An inner level's numbers are newer than its parent's."""
        cdef Level level, outer = self.levels[0]
        cdef double[::1] coef = np.zeros(self.values.n_sources)
        cdef int64_t i
        for level in self.levels:
            for i in range(level.n_rows):
                coef[level.ids[i]] = level.coef(i)
        level = self.levels[len(self.levels) - 1]
        middles = [level.middle(0), level.middle(level.split < level.n_variables)]
        return DualState(np.array([coef[outer.ids[i]] for i in range(outer.n_rows)]),
                         middles[:1 + (outer.split < outer.n_variables)], level.gap())

    def fraction(self):
        """Of the time, in a fit that began on a sample: it goes with the passes over rows x
        support vectors, which the gap says little about."""
        if not self.support_share:
            return None
        cdef double passes = self.work / (self.support_share * (<Level>self.levels[0]).n_rows ** 2)
        return passes / max(<double>tuning.KERNEL_PASSES, passes + 0.5)

    cdef int64_t size_for(self, Level level) noexcept nogil:
        """A tile should cost less than the update that follows it."""
        cdef int64_t size = SMALLEST_SET
        if level.n_variables <= 2 * SMALLEST_SET:
            return 2 * SMALLEST_SET
        while size < 512 and size * size < 8 * level.n_variables:
            size *= 2
        return size

    cdef int descend(self, Level level, double goal) except -1:
        level.K = Submatrix()
        level.K.open(self.values, self.budget, level.ids, level.n_rows,
                     level.n_variables <= self.size)
        self.levels.append(level)
        with nogil:
            self.improve(level, goal)
        self.levels.pop()
        level.K.close()
        level.K = None
        return 0

    cdef int improve(self, Level level, double goal) except -1 nogil:
        cdef double gap
        cdef int64_t before
        cdef bint may_fetch_all = True
        self.n_members = 0
        if (self.shrinking and not level.K.is_cached and level.n_rows > SAMPLED_ROWS
                and level.is_at_zero()):
            self.start_on_sample(level, goal)
        while True:
            gap = self.survey(level)
            if self.steps:
                self.team.report(gap)
            if not gap >= goal or self.steps >= self.max_steps or self.team.halted:
                return 0
            self.rounds += 1
            if self.rounds > 500 + self.max_steps // 64:  # of only a step or two each
                return 0
            if not level.K.is_cached and level.n_rows > self.largest_set:
                self.consider_caching(level)
            if may_fetch_all and level.K.is_filling():
                may_fetch_all = False
                if level.count_violators(self.table) > 0.7 * level.n_rows:
                    level.K.fetch_all()  # most rows will be support vectors
            before = self.steps
            if not (self.shrinking and not level.K.is_cached and level.n_rows > 4 * self.size
                    and self.shrink(level, gap, goal)):
                self.choose(level)
                if level.n_variables <= self.size:
                    self.work_set(level, 0.99 * goal)
                else:
                    self.work_set(level, max(SET_SHARE * gap, 0.5 * goal))
                # Many steps in one round mean strong coupling, which a larger set handles better.
                if self.steps - before > CROWDED_STEPS * self.size:
                    self.size = min(self.largest_set, 2 * self.size)
            if self.steps == before:
                return 0

    cdef int consider_caching(self, Level level) except -1 nogil:
        """With many free variables shrinking gains little, and their rows recur round after round
        and fit after fit. The cache then pays even for cheap values."""
        cdef bint lasts = self.budget.lasts and level.is_outermost
        cdef int64_t n_free = level.count_free() if lasts or self.rounds % 4 == 0 else 0
        if n_free > CACHED_FREE * level.n_rows / (1 + lasts):
            with gil:
                level.K.cache_if_room(n_free if lasts else level.n_rows)
        return 0

    cdef int start_on_sample(self, Level level, double goal) except -1 nogil:
        """Many early moves are undone later, and each costs a kernel value per row. So make
        them on a sample, and then on just the rows that violate the sample's solution."""
        cdef double gap = self.survey(level)
        if not gap >= goal:
            return 0
        self.support_share = 1
        with gil:
            self.nest(level, level.mark_sample(4), max(NEST_SHARE * gap, goal))
        self.support_share = 4 * (level.count_support() + 1.0) / level.n_rows
        cdef int64_t count = level.mark_within(self.table, self.inner_middles, 0)
        if 0 < count < 0.6 * level.n_rows:
            with gil:
                self.nest(level, count, max(3 * NEST_SHARE * gap, goal))
        memset(level.marks, 0, level.n_rows)
        return 0

    cdef int shrink(self, Level level, double gap, double goal) except -1 nogil:
        """Solve the rows that can still move as a level of their own, if they are under half."""
        cdef double[2] middles = [level.middle(0), level.middle(1)]
        cdef double aim = NEST_SHARE * gap
        cdef int64_t count = level.mark_within(self.table, middles, ACTIVE_SHARE * gap)
        if 2 * count >= level.n_rows:
            return self.nest_a_batch(level, max(aim, 0.9 * goal))
        # Passing each improvement of a few rows on to all the others would be most of the work.
        # With the next nearest rows for company, they can go much further in one visit.
        if 8 * count < level.n_rows and aim > 2 * goal:
            count = level.mark_nearest(self.table, middles, ACTIVE_SHARE * gap, level.n_rows // 4)
            aim /= 100
        with gil:
            self.nest(level, count, aim if aim > 2 * goal else 0.9 * goal)
        return True

    cdef int nest_a_batch(self, Level level, double goal) except -1 nogil:
        """With most rows violating, small working sets overshoot in turn, and each move costs a
        kernel value per row. So solve the free rows together with a fair sample of the violators,
        and pass on only the net change."""
        cdef double[2] levels = [level.free_level(0), level.free_level(1)]
        cdef int64_t count = 0, before = self.steps, n_free = level.count_free()
        cdef double n_taken = max(BATCH_SHARE * level.n_rows, n_free)
        if level.n_rows > max(16 * self.size, 2 * (n_free + n_taken)):
            count = level.mark_within(self.table, levels, 0) - n_free
        if count > n_taken:
            count = level.thin_out(n_taken / count, self.steps)
            if 0 < count < level.n_rows:
                with gil:
                    self.nest(level, count, goal)
                if self.steps > before:
                    return True
                self.survey(level)  # over the nested level's
        memset(level.marks, 0, level.n_rows)
        return False

    cdef double survey(self, Level level) noexcept nogil:
        """Find each bucket's worst violator, and from those the gap."""
        cdef int64_t run, side, begin, b, group, first
        cdef int64_t v, kept = 0
        for b in range(self.n_members):
            v = self.members[b]
            if level.is_free(v) and 2 * kept < self.size:
                self.members[kept] = v
                kept += 1
        self.n_members = kept
        self.n_buckets = (self.size - kept) // (2 * level.n_runs())
        for b in range(4):
            level.top[b // 2][b % 2] = -INFINITY
        for run in range(level.n_runs()):
            begin, group = level.run_start(run), level.group_of(run)
            for side in range(2):
                first = (2 * run + side) * self.n_buckets
                self.table.bucket_maxima(
                    level.scores + level.row(begin), (level.fall if side else level.rise) + begin,
                    2 * side - 1, level.run_start(run + 1) - begin, self.n_buckets,
                    self.best + first, self.where + first)
                for b in range(first, first + self.n_buckets):
                    self.where[b] += begin
                    level.top[group][side] = max(level.top[group][side], self.best[b])
        return level.gap()

    cdef void choose(self, Level level) noexcept nogil:
        """The buckets' winners that violate, then the variables kept from the last set."""
        cdef int64_t k, v, line, count = 0, kept = self.n_members
        if level.n_variables <= self.size:
            self.n_members = level.n_variables
            for v in range(level.n_variables):
                self.members[v] = v
            return
        memcpy(self.keys, self.members, 8 * kept)
        for k in range(kept):
            level.marks[self.keys[k]] = 1
        for line in range(2 * level.n_runs()):
            for k in range(line * self.n_buckets, (line + 1) * self.n_buckets):
                v = self.where[k]
                if (self.best[k] + level.top[level.group_of(line // 2)][1 - line % 2] > 0
                        and not level.marks[v]):
                    level.marks[v] = 1
                    self.members[count] = v
                    count += 1
        memcpy(self.members + count, self.keys, 8 * kept)
        self.n_members = count + kept
        for k in range(self.n_members):
            level.marks[self.members[k]] = 0

    cdef int work_set(self, Level level, double goal) except -1 nogil:
        """Solve for the members alone, then bring every score up to date."""
        cdef Block* block = &self.block
        cdef int64_t group, k, v, end = 0, count = 0
        cdef double middle
        memcpy(self.keys, self.members, 8 * self.n_members)
        if level.K.is_cached:  # cached rows are read much faster from left to right
            qsort(self.keys, self.n_members, 8, compare)
        for group in range(2):
            middle = level.middle(group)
            for k in range(self.n_members):
                v = self.keys[k]
                if (v >= level.split) == group:
                    self.placed[end], self.moved[end] = v, level.row(v)
                    # Gains are taken about their middle, where float32 is most exact.
                    block.gain[end] = level.target[v] - level.scores[level.row(v)] - middle
                    block.alpha[end] = level.alpha[v]
                    block.low[end], block.high[end] = level.low[v], level.high[v]
                    end += 1
            while end % self.table.width:
                self.placed[end], self.moved[end] = -1, self.moved[0]
                block.gain[end] = block.alpha[end] = block.low[end] = block.high[end] = 0
                end += 1
            block.ends[group] = end
        self.make_room(end)
        level.K.block(self.moved, end, self.lines)
        self.steps += self.table.pair_steps(
            block, goal, min(<int64_t>ROUND_STEPS, self.max_steps - self.steps))
        for k in range(end):
            v = self.placed[k]
            if v >= 0 and block.alpha[k] != level.alpha[v]:
                if not level.marks[level.row(v)]:
                    level.marks[level.row(v)] = 1
                    self.keys[count], self.before[count] = level.row(v), level.coef(level.row(v))
                    count += 1
                level.set_alpha(v, block.alpha[k])
        for k in range(count):
            level.marks[self.keys[k]] = 0
        cdef Terms terms = self.terms_of(level, self.keys, self.before, count, self.moved,
                                         self.moves)
        if level.n_variables <= self.size and level.n_runs() == 1:  # the tile is all of K
            for k in range(terms.count):
                self.lines[k] = self.tile + terms.ids[k] * block.stride * self.table.real_bytes
            self.table.add_weighted(self.lines, terms.weights, terms.split, 0, end, level.positive)
            self.table.add_weighted(self.lines + terms.split, terms.weights + terms.split,
                                    terms.count - terms.split, 0, end, level.negative)
        else:
            level.K.add(terms, level.positive, level.negative)
        level.absorb()
        self.work += 1.0 * terms.count * level.n_rows
        return 0

    cdef int make_room(self, int64_t size) except -1 nogil:
        """Lay out the working set's tile."""
        # An odd number of cache lines keeps the rows from crowding into a few cache sets.
        cdef int64_t k, row_bytes = round_up(size * self.table.real_bytes, 128) + 64
        if size * row_bytes > self.tile_bytes:
            with gil:
                self.tile_space, self.tile_bytes = Scratch(), 0
                k = max(size * row_bytes, self.bytes_for(self.size))
                self.tile = <char*>self.tile_space.take(k)
                self.tile_bytes = k
        self.block.tile, self.block.stride = self.tile, row_bytes // self.table.real_bytes
        for k in range(size):
            self.lines[k] = self.tile + k * row_bytes
        return 0

    cdef Terms terms_of(self, Level level, const int64_t* rows, const double* before, int64_t count,
                        int64_t* keys, double* moves) noexcept nogil:
        """What these rows' coefficients have gained since they were `before`: first in their
        positive parts, then in their negative ones. `keys` and `moves` need room for both."""
        cdef Terms terms = Terms(keys, moves, 0, 0)
        cdef double sign, move
        cdef int64_t side, k
        for side in range(2):
            sign, terms.split = 1 - 2 * side, terms.count
            for k in range(count):
                move = max(sign * level.coef(rows[k]), 0.0) - max(sign * before[k], 0.0)
                if move != 0:
                    keys[terms.count], moves[terms.count] = rows[k], sign * move
                    terms.count += 1
                    self.travel += fabs(move)
        self.n_roundings += terms.count + 3
        return terms

    cdef int nest(self, Level level, int64_t n_active, double goal) except -1:
        """Solve the marked rows as a level of their own, then pass the net change on."""
        cdef Level inner = Level()
        inner.allocate(n_active, n_active * (level.n_variables // level.n_rows), self.table.width)
        inner.gather(level)
        self.descend(inner, goal)
        self.inner_middles = [inner.middle(0), inner.middle(1)]
        self.n_members = 0

        cdef int64_t n_rest = level.n_rows - n_active
        cdef int64_t* rest = <int64_t*>inner.scratch.take(8 * (n_rest + 4 * n_active))
        cdef int64_t* keys = rest + n_rest
        cdef int64_t* active = inner.ids
        cdef double* before = inner.target
        cdef Terms terms
        cdef int64_t v, i, k = 0
        with nogil:
            for i in range(level.n_rows):
                if level.marks[i]:
                    active[k], before[k] = i, level.coef(i)
                    k += 1
                else:
                    rest[i - k] = level.ids[i]
            for v in range(inner.n_variables):
                level.set_alpha(active[inner.row(v)] + level.n_rows * (v >= n_active),
                                inner.alpha[v])
            terms = self.terms_of(level, active, before, n_active, keys,
                                  <double*>(keys + 2 * n_active))
            for k in range(terms.count):
                keys[k] = level.ids[keys[k]]
            self.values.add(Targets(rest, n_rest, NULL), terms, level.positive, level.negative)
            self.work += 1.0 * terms.count * n_rest
            k = 0
            for i in range(level.n_rows):
                if level.marks[i]:
                    level.scores[i], level.mass[i] = inner.scores[k], inner.mass[k]
                    k += 1
                else:
                    level.scores[i] += level.positive[i - k] + level.negative[i - k]
                    level.mass[i] += level.positive[i - k] - level.negative[i - k]
            memset(level.positive, 0, 16 * (level.negative - level.positive))
            memset(level.marks, 0, level.n_rows)
        return 0


cdef int compare(const void* a, const void* b) noexcept nogil:
    return 1 if (<const int64_t*>a)[0] > (<const int64_t*>b)[0] else -1
