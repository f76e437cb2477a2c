"""Sequential minimal optimisation of the boxed dual

    maximise  target . a - a . K a / 2,   low <= a <= high,   each group's sum of a fixed.

Each round takes a few hundred variables, computes only their square tile of K, moves pairs
inside it, and then updates the other rows' scores for the variables that moved. Shrinking is
by nesting: when most rows cannot move, the rest are solved as a compact problem of their own,
and only the net change reaches the others. Where a kernel value is dear and most of the rows
that matter fit in memory, they are cached instead.
"""
cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint8_t
from libc.stdlib cimport qsort
from libc.string cimport memcpy, memset

from fastsmo._simd.table cimport MAX_BLOCK, MAX_FREE, Block, Table
from fastsmo._parallel.scratch cimport Scratch, round_up
from fastsmo._parallel.team cimport Team
from fastsmo._kernels.tiles cimport Targets, Tiles

include "cache.pxi"
include "level.pxi"

cdef enum:
    SMALLEST_SET = 128
    LARGEST_SET = 1024
    SCOUTED = 4000               # rows, above which a cold start begins on a sample
    ROUND_STEPS = 200000         # about 50 ms, between two chances to interrupt

# Times are flat around these values, on all kinds of data that were tried.
cdef double SET_SHARE = 0.15     # a working set is solved to this share of the gap,
cdef double NEST_SHARE = 0.1     # and a nested level to this one
cdef double REACH = 0.3          # rows this share of the gap from violating count as movable
cdef double DEAR_CYCLES = 160    # per panel row: what makes kernel values worth caching


@cython.final
cdef class Smo:
    """Solves one problem after another on the same kernel, reusing its memory.

    `cache_bytes` bounds the tile and the cache. Decisions rest on it alone; `share` says what
    part of it, and of `spare_bytes` for packed rows, this solver may really use. The result
    does not depend on the share. A `cache` that is passed in keeps its rows for later solvers.
    """
    cdef Tiles tiles
    cdef Team team
    cdef const Table* table
    cdef RowCache cache
    cdef Scratch scratch, tile_space
    cdef bint shrinking
    cdef int64_t cache_bytes, spare_bytes, largest_set
    cdef int64_t steps, max_steps
    cdef bint cache_lasts        # beyond this solver, for problems on the same rows

    cdef int64_t size            # that the next working set aims for
    cdef int64_t n_members, tile_bytes
    cdef char* tile
    cdef Block block
    cdef int64_t* members        # the variables in the set, newest first
    cdef int64_t* placed         # the same by position in the block; -1 for padding
    cdef int64_t* ids
    cdef int64_t* keys
    cdef int64_t* missing
    cdef void** rows
    cdef void** new_rows
    cdef double* moves
    cdef double inner_middles[2]  # where the last nested level's gains met
    cdef int64_t n_buckets
    cdef double* best            # (run, side, bucket)
    cdef int64_t* where

    # The cached rows being added, for the team.
    cdef int64_t n_adding
    cdef const double* adding_moves
    cdef double* adding_sums
    cdef int64_t adding_end

    def __init__(self, Tiles tiles not None, int64_t cache_bytes, int64_t spare_bytes,
                 double share, bint shrinking, RowCache cache=None):
        self.tiles, self.team, self.table = tiles, tiles.team, tiles.table
        self.shrinking = shrinking
        self.largest_set = LARGEST_SET
        while self.largest_set > 32 and self.bytes_for(self.largest_set) > cache_bytes // 2:
            self.largest_set //= 2
        self.cache_bytes = cache_bytes - self.bytes_for(self.largest_set)
        self.spare_bytes = <int64_t>(share * spare_bytes)
        self.cache, self.cache_lasts = cache or RowCache(), cache is not None
        self.cache.n_bytes = <int64_t>(share * cache_bytes) - self.bytes_for(self.largest_set)
        self.scratch = Scratch()
        cdef int64_t* space = <int64_t*>self.scratch.take(20 * 8 * MAX_BLOCK)
        self.members, self.placed = space, space + MAX_BLOCK
        self.ids, self.keys = space + 2 * MAX_BLOCK, space + 3 * MAX_BLOCK
        self.missing = space + 4 * MAX_BLOCK
        self.rows, self.new_rows = <void**>(space + 5 * MAX_BLOCK), <void**>(space + 6 * MAX_BLOCK)
        self.moves = <double*>(space + 7 * MAX_BLOCK)
        self.block.gain = <double*>(space + 8 * MAX_BLOCK)
        self.block.alpha = <double*>(space + 9 * MAX_BLOCK)
        self.block.low = <double*>(space + 10 * MAX_BLOCK)
        self.block.high = <double*>(space + 11 * MAX_BLOCK)
        self.block.space = <double*>self.scratch.take(8 * MAX_FREE * MAX_FREE)
        self.best, self.where = <double*>(space + 12 * MAX_BLOCK), space + 16 * MAX_BLOCK

    cdef inline int64_t bytes_for(self, int64_t size) noexcept nogil:
        return size * (size + 3 * self.table.width) * self.table.real_bytes

    def solve(self, problem, double[::1] alpha, double[::1] scores, double goal,
              int64_t max_steps):
        """Improve `alpha` and its `scores` in place until the gap is under `goal`, `max_steps`
        pairs have moved, no pair can, or the team is halted. Return the pairs moved."""
        cdef const int64_t[::1] rows = problem.rows
        cdef const double[::1] target = problem.target, low = problem.low, high = problem.high
        cdef int64_t v, n = rows.shape[0], count = alpha.shape[0]
        if not (n > 0 and scores.shape[0] == n and (count == n or count == 2 * n)
                and target.shape[0] == low.shape[0] == high.shape[0] == count):
            raise ValueError("The problem's arrays differ in length.")
        cdef Level level = Level()
        level.allocate(n, count, self.table.width)
        level.split, level.has_all_rows = problem.split, n == self.tiles.source_side.rows.n_rows
        memcpy(<void*>level.targets.ids, &rows[0], 8 * n)
        memcpy(level.scores, &scores[0], 8 * n)
        for v in range(count):
            level.target[v], level.low[v], level.high[v] = target[v], low[v], high[v]
            level.set_alpha(v, alpha[v])
        self.steps, self.max_steps = 0, max_steps
        self.size = min(self.largest_set, self.size_for(level))
        self.descend(level, goal)
        memcpy(&alpha[0], level.alpha, 8 * count)
        memcpy(&scores[0], level.scores, 8 * n)
        return self.steps

    cdef int64_t size_for(self, Level level) noexcept nogil:
        """A tile should cost less than the update that follows it."""
        cdef int64_t size = SMALLEST_SET
        if level.n_variables <= 2 * SMALLEST_SET:
            return 2 * SMALLEST_SET
        while size < 512 and size * size < 8 * level.n_variables:
            size *= 2
        return size

    cdef int start_caching(self, Level level, int64_t n_wanted) except -1:
        """Cache the level's rows if about `n_wanted` of them fit, keeping any already there."""
        cdef int64_t row_bytes = round_up(level.n_rows, self.table.width) * self.table.real_bytes
        level.cached = level.n_variables > self.size and self.cache_bytes // row_bytes >= n_wanted
        if level.cached:
            self.cache.prepare((<char*>level.targets.ids)[:8 * level.n_rows], level.n_rows,
                               row_bytes)
        return 0

    cdef int descend(self, Level level, double goal) except -1:
        """Solve a level with the memory that suits it."""
        if self.tiles.value_cycles * self.table.width > DEAR_CYCLES:
            self.start_caching(level, level.n_rows // 6)
        cdef int64_t packed = round_up(level.n_rows, self.table.width) // self.table.width
        packed *= self.tiles.panel_bytes
        if self.tiles.kernel.center == NULL or packed > self.spare_bytes:
            packed = 0
        if packed:
            level.targets.panels = <char*>level.scratch.take(packed)
        self.spare_bytes -= packed
        try:
            with nogil:
                if packed:
                    self.tiles.pack(&level.targets)
                # Half of a small matrix costs less than its tiles and rows would, all the more
                # where each fetch must pack long sparse rows anew.
                if level.n_rows <= (MAX_BLOCK if packed == 0 else LARGEST_SET):
                    self.fetch_all(level)
                self.improve(level, goal)
        finally:
            self.spare_bytes += packed
        return 0

    cdef int improve(self, Level level, double goal) except -1 nogil:
        cdef double gap
        cdef int64_t before
        cdef bint may_fetch_all = True
        self.n_members = 0
        if self.shrinking and not level.cached and level.n_rows > SCOUTED and level.is_at_zero():
            self.scout(level, goal)
        while True:
            gap = self.survey(level)
            if self.steps:
                self.team.report(gap)
            if not gap >= goal or self.steps >= self.max_steps or self.team.halted:
                return 0
            # With many free variables shrinking gains little, and the same rows recur fit after
            # fit, so a lasting cache pays even for cheap values.
            if (self.cache_lasts and not level.cached and level.n_rows > self.largest_set
                    and level.has_all_rows and 5 * level.count_free() > level.n_rows):
                with gil:
                    self.start_caching(level, level.count_free())
            if level.cached and may_fetch_all and 12 * self.cache.n_claimed > level.n_rows:
                may_fetch_all = False
                if level.count_violators(self.table) > 0.7 * level.n_rows:
                    self.fetch_all(level)  # most rows will be support vectors
            before = self.steps
            if not (self.shrinking and not level.cached and level.n_rows > 4 * self.size
                    and self.shrink(level, gap, goal)):
                self.choose(level)
                if self.n_members == level.n_variables:
                    self.work_set(level, 0.99 * goal)
                else:
                    self.work_set(level, max(SET_SHARE * gap, 0.5 * goal))
                # Many steps in one round mean strong coupling, which a larger set handles better.
                if self.steps - before > 2 * self.size:
                    self.size = min(self.largest_set, 2 * self.size)
            if self.steps == before:
                return 0

    cdef int scout(self, Level level, double goal) except -1 nogil:
        """Many early moves are undone later, and each costs a kernel value per row. So make
        them on a sample, and then on just the rows that violate the sample's solution."""
        cdef double gap = self.survey(level)
        if not gap >= goal:
            return 0
        with gil:
            self.nest(level, level.mark_sample(4), max(NEST_SHARE * gap, goal))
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
        cdef int64_t count = level.mark_within(self.table, middles, REACH * gap)
        if 2 * count >= level.n_rows:
            memset(level.marks, 0, level.n_rows)
            return False
        # Passing each improvement of a few rows on to all the others would be most of the work.
        # With the next nearest rows for company, they can go much further in one visit.
        if 8 * count < level.n_rows and aim > 2 * goal:
            count = level.mark_nearest(self.table, middles, REACH * gap, level.n_rows // 4)
            aim /= 100
        with gil:
            self.nest(level, count, aim if aim > 2 * goal else 0.9 * goal)
        return True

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
        if level.cached:  # cached rows are read much faster from left to right
            qsort(self.keys, self.n_members, 8, compare)
        for group in range(2):
            middle = level.middle(group)
            for k in range(self.n_members):
                v = self.keys[k]
                if (v >= level.split) == group:
                    self.placed[end], self.ids[end] = v, level.targets.ids[level.row(v)]
                    # Gains are taken about their middle, where float32 is most exact.
                    block.gain[end] = level.target[v] - level.scores[level.row(v)] - middle
                    block.alpha[end] = level.alpha[v]
                    block.low[end], block.high[end] = level.low[v], level.high[v]
                    end += 1
            while end % self.table.width:
                self.placed[end], self.ids[end] = -1, self.ids[0]
                block.gain[end] = block.alpha[end] = block.low[end] = block.high[end] = 0
                end += 1
            block.ends[group] = end
        self.compute_tile(level)
        self.steps += self.table.pair_steps(
            block, goal, min(<int64_t>ROUND_STEPS, self.max_steps - self.steps))
        for k in range(end):
            v = self.placed[k]
            if v >= 0 and block.alpha[k] != level.alpha[v]:
                self.keys[count], self.ids[count] = level.row(v), self.ids[k]
                self.moves[count] = block.alpha[k] - level.alpha[v]
                self.rows[count] = self.tile + k * block.stride * self.table.real_bytes
                level.set_alpha(v, block.alpha[k])
                count += 1
        if self.n_members == level.n_variables and level.n_runs() == 1:  # the tile is all of K
            self.table.add_weighted(self.rows, self.moves, count, 0, end, level.scores)
            return 0
        if level.cached and self.cache.capacity > 0:
            return self.add_cached(level, count)
        return self.tiles.add(level.targets, self.ids, self.moves, count, level.scores)

    cdef int compute_tile(self, Level level) except -1 nogil:
        cdef int64_t k, count = 0, end = self.block.ends[1]
        # Picking values out of a cached row reads most of it from memory.
        cdef bint copying = level.cached and self.tiles.value_cycles > min(8, level.n_rows / end)
        cdef Copies copies = Copies(<const void**>self.new_rows, self.missing, &self.block,
                                    self.tiles.single)
        # An odd number of cache lines keeps the rows from crowding into a few cache sets.
        cdef int64_t row_bytes = round_up(end * self.table.real_bytes, 128) + 64
        if end * row_bytes > self.tile_bytes:
            with gil:
                self.tile_space, self.tile_bytes = Scratch(), 0
                k = max(end * row_bytes, self.bytes_for(self.size))
                self.tile = <char*>self.tile_space.take(k)
                self.tile_bytes = k
        self.block.tile, self.block.stride = self.tile, row_bytes // self.table.real_bytes
        for k in range(end):
            self.missing[k], copies.rows[k] = level.row(max(self.placed[k], 0)), NULL
            if self.placed[k] >= 0 and copying:
                copies.rows[k] = self.cache.peek(self.missing[k])
            if self.placed[k] >= 0 and copies.rows[k] == NULL:
                self.keys[count], self.rows[count] = self.ids[k], self.tile + k * row_bytes
                count += 1
        if count == self.n_members:
            for k in range(end):
                self.rows[k] = self.tile + k * row_bytes
            return self.tiles.fill_square(Targets(self.ids, end, NULL), self.rows)
        self.team.run(copy_job, &copies, end // COPIED_ROWS, 4.0 * (end - count) * end)
        return self.tiles.fill(Targets(self.ids, end, NULL), self.keys, count, self.rows)

    cdef int fetch_rows(self, Level level, const int64_t* keys, int64_t count) except -1 nogil:
        """Point `rows` at these rows of the level's kernel matrix, computing the missing ones."""
        cdef int64_t k, n_missing = self.cache.fetch(keys, count, self.rows, self.missing)
        self.cache.is_whole = False
        for k in range(n_missing):
            self.new_rows[k] = self.rows[self.missing[k]]
            self.missing[k] = level.targets.ids[keys[self.missing[k]]]
        self.tiles.fill(level.targets, self.missing, n_missing, self.new_rows)
        self.cache.is_whole = True
        return 0

    cdef int fetch_all(self, Level level) except -1 nogil:
        """If the whole matrix fits and most of it is missing, compute it at half price."""
        if level.cached and self.cache.capacity == level.n_rows > 2 * self.cache.n_claimed:
            self.cache.is_whole = False
            self.tiles.fill_square(level.targets, self.cache.claim_all())
            self.cache.is_whole = True
        return 0

    cdef int add_cached(self, Level level, int64_t count) except -1 nogil:
        cdef int64_t first = 0
        self.adding_sums = level.scores
        self.adding_end = round_up(level.n_rows, self.table.width)
        while first < count:
            self.n_adding = min(self.cache.capacity, count - first)
            self.adding_moves = self.moves + first
            self.fetch_rows(level, self.keys + first, self.n_adding)
            self.team.run(add_cached_job, <void*>self, self.team.size,
                          0.5 * self.n_adding * level.n_rows)
            first += self.n_adding
        return 0

    cdef int nest(self, Level level, int64_t n_movable, double goal) except -1:
        """Solve the marked rows as a level of their own, then pass the net change on."""
        cdef Level inner = Level()
        inner.allocate(n_movable, n_movable * (level.n_variables // level.n_rows), self.table.width)
        inner.gather(level)
        self.descend(inner, goal)
        self.inner_middles = [inner.middle(0), inner.middle(1)]
        self.n_members = 0

        cdef int64_t n_rest = level.n_rows - n_movable
        cdef int64_t* rest = <int64_t*>inner.scratch.take(8 * n_rest)
        cdef double* sums = <double*>inner.scratch.take(8 * (n_rest + self.table.width), True)
        cdef int64_t* moved = <int64_t*>inner.targets.ids
        cdef double* moves = inner.target
        cdef int64_t v, i, k = 0, count = 0
        with nogil:
            memset(moves, 0, 8 * n_movable)
            for v in range(level.n_variables):
                if level.marks[level.row(v)]:
                    moves[inner.row(k)] += inner.alpha[k] - level.alpha[v]
                    level.set_alpha(v, inner.alpha[k])
                    k += 1
            for k in range(n_movable):
                moved[count], moves[count] = moved[k], moves[k]
                count += moves[k] != 0
            k = 0
            for i in range(level.n_rows):
                if not level.marks[i]:
                    rest[k] = level.targets.ids[i]
                    k += 1
            self.tiles.add(Targets(rest, n_rest, NULL), moved, moves, count, sums)
            k = 0
            for i in range(level.n_rows):
                if level.marks[i]:
                    level.scores[i] = inner.scores[k]
                    k += 1
                else:
                    level.scores[i] += sums[i - k]
            memset(level.marks, 0, level.n_rows)
        return 0


cdef int compare(const void* a, const void* b) noexcept nogil:
    return 1 if (<const int64_t*>a)[0] > (<const int64_t*>b)[0] else -1


cdef void add_cached_job(void* smo, int64_t chunk, int64_t seat) noexcept nogil:
    # One long stretch of each row per thread, since short ones defeat the prefetcher.
    cdef int64_t end = (<Smo>smo).adding_end
    cdef int64_t length = round_up(1 + end // (<Smo>smo).team.size, (<Smo>smo).table.width)
    (<Smo>smo).table.add_weighted(
        (<Smo>smo).rows, (<Smo>smo).adding_moves, (<Smo>smo).n_adding, length * chunk,
        min(length * (chunk + 1), end), (<Smo>smo).adding_sums)
