"""C-SVC for many pairs of small classes in one call, since each takes only microseconds.

Each pair is a single working set. Any that this leaves short of the goal is for the driver.
"""
from libc.stdint cimport int64_t

import numpy as np

from fastsmo._simd.table cimport MAX_FREE, Block
from fastsmo._parallel.scratch cimport Scratch, round_up
from fastsmo._solvers.dual.optimality cimport Window, window_of
from fastsmo._kernels.tiles cimport Targets, Tiles

cdef enum:
    SIZE = 256                   # the most rows in a pair
    STRIDE = 264

LARGEST_PAIR = SIZE


def solve_pairs(Tiles tiles not None, const int64_t[::1] rows, const int64_t[::1] starts,
                const double[::1] bounds, const int64_t[:, ::1] pairs, double goal):
    """Class c's rows and their `bounds` lie between starts[c] and starts[c + 1].

    Return a line per pair of (gap, intercept, steps, support vectors), and then all the pairs'
    support vectors and coefficients, end to end.
    """
    sizes = np.diff(starts)[pairs]
    if (tiles.single or len(bounds) != len(rows) or np.min(pairs) < 0 or sizes.min() <= 0
            or sizes.sum(axis=1).max() > SIZE or np.min(starts) < 0 or np.max(starts) > len(rows)
            or np.min(rows) < 0 or np.max(rows) >= tiles.source_side.rows.n_rows):
        raise ValueError("The pairs do not match the kernel.")
    results = np.empty((len(pairs), 4)), np.empty(sizes.sum(), np.int64), np.empty(sizes.sum())
    cdef double[:, ::1] facts = results[0]
    cdef int64_t[::1] support = results[1]
    cdef double[::1] coef = results[2]

    cdef Scratch scratch = Scratch()
    cdef double* tile = <double*>scratch.take(8 * SIZE * STRIDE)
    cdef double target[SIZE]
    cdef double scores[SIZE]
    cdef double arrays[4][SIZE]
    cdef int64_t ids[SIZE]
    cdef void* lines[SIZE]
    cdef Block block = Block([0, 0], STRIDE, tile, <double*>scratch.take(8 * MAX_FREE * MAX_FREE),
                             &arrays[0][0], &arrays[1][0], &arrays[2][0], &arrays[3][0])
    cdef Window window
    cdef int64_t p, side, i, k, n, steps, used = 0, before
    with nogil:
        for k in range(SIZE):
            lines[k] = tile + k * STRIDE
        for p in range(pairs.shape[0]):
            n = 0
            for side in range(2):
                for i in range(starts[pairs[p, side]], starts[pairs[p, side] + 1]):
                    ids[n], target[n] = rows[i], 1 - 2 * side
                    block.low[n], block.high[n] = -bounds[i] * side, bounds[i] * (1 - side)
                    n += 1
            block.ends[0] = block.ends[1] = round_up(n, tiles.width)
            for k in range(block.ends[0]):
                if k >= n:
                    target[k] = block.low[k] = block.high[k] = 0
                block.gain[k], block.alpha[k], scores[k] = target[k], 0, 0
            tiles.fill(Targets(&ids[0], n, NULL), ids, n, lines)
            steps = tiles.table.pair_steps(&block, 0.99 * goal, 3000 + 40 * n)
            tiles.table.add_weighted(lines, block.alpha, n, 0, block.ends[0], scores)
            window = window_of(target, scores, n, block.alpha, block.low, block.high, 0, n)
            before = used
            for k in range(n):
                support[used], coef[used] = ids[k], block.alpha[k]
                used += block.alpha[k] != 0
            facts[p, 0], facts[p, 1] = window.up - window.down, window.level
            facts[p, 2], facts[p, 3] = steps, used - before
    return results[0], results[1][:used], results[2][:used]
