"""A data matrix read in place, and the threaded passes over its rows.

How a pass is cut into chunks depends on shapes alone, so sums come out the same on any
number of threads. Weight vectors have one entry more than X has columns, for the bias.
"""
cimport cython
from libc.math cimport ceil
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

import numpy as np

from fastsmo._data.sparse import as_array

from fastsmo._simd.dispatch cimport table_for
from fastsmo._simd.table cimport GROUP, OUTER_BATCH, Rows
from fastsmo._parallel.scratch cimport Scratch, address, round_up
from fastsmo._parallel.team cimport Job, Team

IN_PLACE = ("C_CONTIGUOUS", "ALIGNED")  # what an array needs, to be read without a copy

ctypedef fused index:
    int32_t
    int64_t

cdef enum:
    MAX_ROWS = 512               # in a block, which all problems visit while it is in cache

cdef struct Pass:
    const Rows* rows
    int64_t block                # rows
    int64_t segment              # rows in a chunk
    int64_t n_segments
    int64_t n_problems
    int64_t share                # problems in a chunk
    const double* vectors        # (problem, column)
    const double* factors        # (problem, row)
    double* out
    double* second_out
    bint squared
    bint separately
    const int32_t* places
    int64_t size
    int64_t stride
    int64_t out_size             # of one problem's result in one segment
    double* space
    int64_t space_size

cdef struct Slices:
    const Pass* work
    int64_t begin                # within each segment
    int64_t length


@cython.final
cdef class Matrix:
    """Wraps a C-ordered array or a CSR matrix of float32 or float64.

    A malformed CSR matrix is refused; one with unsorted or repeated columns is copied.
    """

    def __init__(self, X):
        if X.dtype != np.float64 and X.dtype != np.float32:
            raise TypeError(f"Expected float32 or float64 values, got {X.dtype}.")
        self.n_rows, self.n_columns = X.shape
        self.rows.n_rows, self.rows.n_columns = X.shape
        self.rows.single = X.dtype == np.float32
        self.is_sparse = not isinstance(X, np.ndarray)
        if not self.is_sparse:
            X = np.require(X, requirements=IN_PLACE)
            self.rows.values = address(X)
            self.n_values, self.longest_row = X.size, self.n_columns
        else:
            X = as_array(X)
            if not self.read_csr(X):
                X = type(X)((X.data, X.indices, X.indptr), shape=X.shape, copy=True)
                X.sum_duplicates()
                self.read_csr(X)
        self.X = X

    cdef bint read_csr(self, X) except -1:
        """Point at X's arrays, and say whether every row's columns rise."""
        if X.format != "csr" or X.indices.dtype.kind not in "iu" or X.indptr.dtype.kind not in "iu":
            raise ValueError("Malformed sparse matrix: expected CSR with integer indices.")
        values = np.require(X.data, requirements=IN_PLACE)
        columns = np.require(X.indices, np.int32 if X.indices.dtype == np.int32 else np.int64,
                             IN_PLACE)
        starts = np.require(X.indptr, np.int64, IN_PLACE)
        if (starts.shape != (self.n_rows + 1,) or starts[0] != 0 or values.ndim != 1
                or columns.ndim != 1 or starts[self.n_rows] > min(len(values), len(columns))):
            raise ValueError("Malformed sparse matrix: indptr does not match its other parts.")
        self.arrays = values, columns, starts
        self.rows.values, self.rows.columns = address(values), address(columns)
        self.rows.starts = <const int64_t*>address(starts)
        self.rows.long_columns = columns.dtype == np.int64
        cdef int64_t i
        self.n_values, self.longest_row = self.rows.starts[self.n_rows], 0
        for i in range(self.n_rows):
            if self.rows.starts[i + 1] < self.rows.starts[i]:
                raise ValueError("Malformed sparse matrix: indptr decreases.")
            self.longest_row = max(self.longest_row, self.rows.starts[i + 1] - self.rows.starts[i])
        if (is_canonical(<const int64_t*>self.rows.columns, &self.rows) if self.rows.long_columns
                else is_canonical(<const int32_t*>self.rows.columns, &self.rows)):
            return True
        used = columns[:self.n_values]
        if used.min() < 0 or used.max() >= self.n_columns:
            raise ValueError("Malformed sparse matrix: a column index is out of range.")
        return False

    @property
    def bias(self):
        """The value of the extra column that linear models see."""
        return self.rows.bias

    @bias.setter
    def bias(self, double value):
        self.rows.bias = value

    def as_float32(self):
        """The same matrix with its values rounded; it shares the rest."""
        if self.rows.single:
            return self
        values = (self.arrays[0] if self.is_sparse else self.X).astype(np.float32)
        cdef Matrix other = self.twin(None, (values, self.arrays))
        other.rows.values, other.rows.single = address(values), True
        return other

    cdef Matrix twin(self, X, arrays):
        """A matrix like this one, for the caller to point at other arrays, which it keeps alive."""
        cdef Matrix other = Matrix.__new__(Matrix)
        other.rows, other.X, other.arrays, other.is_sparse = self.rows, X, arrays, self.is_sparse
        other.n_rows, other.n_columns = self.n_rows, self.n_columns
        other.n_values, other.longest_row = self.n_values, self.longest_row
        other.plain_moments = self.plain_moments
        return other

    cdef double row_cycles(self) noexcept nogil:
        return 8 + (2.0 if self.is_sparse else 0.4) * self.n_values / max(self.n_rows, 1)

    cdef int64_t rows_between_polls(self) noexcept nogil:
        return 1 + <int64_t>(1e7 / self.row_cycles())

    cdef int64_t rows_per_block(self) noexcept nogil:
        return max(4, min(<int64_t>MAX_ROWS, <int64_t>(1e4 / self.row_cycles())))

    def moments(self, Team team not None, center=None):
        """Four lines: each row's sum, sum of squares, sum of sizes, and count of non-zeros.
        A dense row's may be taken about `center`."""
        if center is None and self.plain_moments is not None:
            return self.plain_moments
        out = np.empty((4, self.n_rows))
        cdef Pass work = plan(self, 1, 1 << 30)
        work.out = <double*>address(out)
        if center is None:
            run(team, self, &work, moments_job)
            self.plain_moments = out
        else:
            center = checked(center[None], self.n_columns)
            work.vectors = <const double*>address(center)
            run(team, self, &work, moments_job)
        return out

    def dots(self, W, Team team not None, where=None, out=None, bint separately=False):
        """W @ X.T as (problem, row); zero at the rows where `where`, if given, is zero.

        Without a bias, W may lack its last column. `separately` makes each row's result
        independent of the other rows, to the last bit.
        """
        W = checked(W, self.n_columns + (self.rows.bias != 0 or W.shape[1] > self.n_columns))
        cdef Pass work = plan(self, len(W), 1 << 30)
        work.stride, work.separately = W.shape[1], separately
        if out is None:
            out = (np.empty if where is None else np.zeros)((len(W), self.n_rows))
        elif out.shape != (len(W), self.n_rows) or out.dtype != np.float64:
            raise ValueError("out has the wrong shape or dtype.")
        work.out = <double*>address(out)
        if where is not None:
            where = checked(where.reshape(len(W), self.n_rows), self.n_rows)
            work.factors = <const double*>address(where)
        elif not self.is_sparse and self.suits_tiles(len(W), 8 if separately else self.n_rows):
            return self._interleaved_dots(W, team, out, table_for(False).width)
        elif self.is_sparse and not separately and self.suits_groups(len(W)):
            return self._interleaved_dots(W, team, out, GROUP)
        work.vectors = <const double*>address(W)
        run(team, self, &work, dots_job)
        return out

    cdef bint suits_groups(self, int64_t k) noexcept:
        """Whether interleaving the weights costs less than the passes that it saves."""
        return k > 2 and self.n_values > 2 * self.n_columns

    cdef bint suits_tiles(self, int64_t k, int64_t n) noexcept:
        """By cycles a row: a tile fills whole vectors with problems, and needs no sums of lanes.
        Few weights take no time to interleave, and then the number of rows makes no difference."""
        cdef double d = self.n_columns, lanes = table_for(False).width // 4
        cdef double packing = 2.0 * k * d / max(n, 1) if k * d > 4096 else 0
        return k > 2 and 0.6 * d * max(2.0, ceil(k / lanes)) + k + packing < k * (d / lanes + 8)

    def _interleaved_dots(self, W, Team team, out, int64_t width):
        """One cache line of weights, or a few, then serves `width` problems."""
        cdef Scratch scratch = Scratch()
        cdef int64_t p, first, k = len(W), length = W.shape[1], size = self.n_columns + 1
        cdef int64_t n_panels = min(round_up(k, width) // width, 1 + (1 << 17) // (width * size))
        cdef double* lines = <double*>scratch.take(8 * n_panels * width * size, True)
        cdef const double* weights = <const double*>address(W)
        cdef Pass work
        for first in range(0, k, n_panels * width):
            work = plan(self, min(n_panels * width, k - first), 1 << 30)
            for p in range(0, work.n_problems, width):
                interleave(weights + (first + p) * length, min(width, work.n_problems - p), length,
                           width, lines + p * size)
            work.vectors, work.share = lines, width
            work.out = <double*>address(out) + first * self.n_rows
            run(team, self, &work, interleaved_dots_job, 1 if self.is_sparse else 0.25)
        return out

    def _interleaved_combine(self, factors, Team team):
        cdef int64_t k = len(factors), size = self.n_columns + 1
        cdef Pass work = plan(self, k, min(32, self.n_values // (32 * size)))
        parts = np.zeros((round_up(k, GROUP) // GROUP, work.n_segments, size, GROUP))
        work.factors, work.out = <const double*>address(factors), <double*>address(parts)
        work.share = GROUP
        run(team, self, &work, interleaved_combine_job)
        total = parts[:, 0] if work.n_segments == 1 else parts.sum(axis=1)
        out = np.empty((k, size))
        for first in range(0, k, GROUP):
            out[first:first + GROUP] = total[first // GROUP].T[:k - first]
        return out

    def combine(self, factors, Team team not None, bint squared=False):
        """factors @ X as (problem, column), skipping zero factors; or factors @ X ** 2."""
        factors = checked(factors, self.n_rows)
        cdef int64_t k = len(factors), length = self.n_columns + 1
        if self.is_sparse and not squared and self.suits_groups(k) and (
                np.count_nonzero(factors[0] != 0) * min(k, GROUP) > 2 * self.n_rows):
            return self._interleaved_combine(factors, team)
        cdef int64_t stride = round_up(length + GROUP, GROUP)
        cdef Pass work = plan(self, k, min(32, self.n_values // (32 * stride)))
        if work.n_segments < 8:
            work.share = 1
        out = np.zeros((work.n_segments, k, stride))
        work.factors, work.out = <const double*>address(factors), <double*>address(out)
        work.out_size, work.squared = stride, squared
        run(team, self, &work, combine_job)
        return (out[0] if work.n_segments == 1 else out.sum(axis=0))[:, :length]

    def outer(self, factors, Team team not None, columns=None, onto=None):
        """X.T @ diag(f) @ X for each row f of factors, on rising `columns` if given.

        Only the upper triangles are meaningful. `onto` is an earlier result to add to in place.
        """
        factors = checked(factors, self.n_rows)
        cdef int64_t k = len(factors)
        cdef int64_t size = self.n_columns + 1 if columns is None else len(columns)
        cdef int64_t stride = round_up(size, table_for(False).width)
        cdef int64_t lines = size + GROUP, used = np.count_nonzero(factors[0] != 0)
        cdef double per_row = self.row_cycles() * (1 + min(size, self.longest_row) / 8.0)
        cdef int64_t worthwhile = <int64_t>(used * per_row / (2e4 + 12 * lines * stride))
        worthwhile = min(16 // k, worthwhile, (1 << 23) // (lines * stride))
        cdef Pass work = plan(self, k, worthwhile - worthwhile % 2)
        work.share = 1
        if columns is not None:
            places = np.full(self.n_columns + 1, -1, np.int32)
            places[columns] = np.arange(size)
            work.places = <const int32_t*>address(places)
        cdef Scratch scratch = Scratch()
        work.space_size = (4 if self.is_sparse else 2 * OUTER_BATCH + 1) * stride
        work.space = <double*>scratch.take(8 * team.size * work.space_size, True)
        work.size, work.stride, work.out_size = size, stride, lines * stride
        work.factors = <const double*>address(factors)
        out = np.zeros((k, lines, stride)) if onto is None else onto.base
        if out.shape != (k, lines, stride):
            raise ValueError("onto is not an earlier result for as many problems.")
        others = np.zeros((work.n_segments - 1, k, lines, stride))
        work.out, work.second_out = <double*>address(out), <double*>address(others)
        # Slice a long pass, so that Ctrl-C is heard between the slices.
        cdef int64_t n_slices = 1 + <int64_t>(used * per_row / (4e8 * work.n_segments))
        cdef Slices slices = Slices(&work, 0, round_up(work.segment, n_slices) // n_slices)
        with nogil:
            while slices.begin < work.segment:
                team.run(outer_job, &slices, work.n_segments * k, k * used * per_row)
                slices.begin += slices.length
        for other in others:
            out += other
        return out[:, :size, :size]


cdef bint is_canonical(const index* columns, const Rows* rows) noexcept nogil:
    """Whether every row's columns rise within range. Descents are counted over the whole array,
    in a loop that vectorises; only those between two rows are allowed."""
    cdef int64_t i, k, end, descents = 0, n_values = rows.starts[rows.n_rows]
    cdef index count
    cdef bint outside = False
    for i in range(1, n_values, 65536):
        count = 0
        for k in range(i, min(i + 65536, n_values)):
            count += columns[k] <= columns[k - 1]
        descents += count
    for i in range(rows.n_rows):
        k, end = rows.starts[i], rows.starts[i + 1]
        if k < end:
            outside |= (columns[k] < 0) | (columns[end - 1] >= rows.n_columns)
            descents -= k > 0 and columns[k] <= columns[k - 1]
    return descents == 0 and not outside


cdef object checked(array, int64_t length):
    array = np.ascontiguousarray(array, np.float64)
    if array.ndim != 2 or array.shape[1] != length:
        raise ValueError(f"Expected rows of length {length}, got shape {array.shape}.")
    return array if array.flags.aligned else array.copy()


cdef Pass plan(Matrix matrix, int64_t n_problems, int64_t most_segments):
    cdef Pass work
    memset(&work, 0, sizeof(Pass))
    work.rows, work.n_problems, work.share = &matrix.rows, n_problems, max(n_problems, 1)

    work.block = matrix.rows_per_block()
    most_segments = max(1, most_segments)
    work.segment = max(4 * work.block, round_up(matrix.n_rows, most_segments) // most_segments)
    work.n_segments = max(1, round_up(matrix.n_rows, work.segment) // work.segment)
    return work


cdef int run(Team team, Matrix matrix, Pass* work, Job job, double cost=1) except -1:
    """`cost` is the job's time over that of a plain pass for each problem."""
    cdef int64_t shares = round_up(work.n_problems, work.share) // work.share
    with nogil:
        team.run(job, work, work.n_segments * shares,
                 cost * work.n_problems * matrix.n_rows * matrix.row_cycles())
    return 0


cdef inline int64_t segment_end(const Pass* work, int64_t segment) noexcept nogil:
    return min((segment + 1) * work.segment, work.rows.n_rows)


cdef inline int64_t list_rows(const double* factors, int64_t begin, int64_t end,
                              int64_t* ids) noexcept nogil:
    """The rows in the range with a non-zero factor; all of them if there are no factors."""
    cdef int64_t i, count = 0
    for i in range(begin, end):
        ids[count] = i
        count += factors == NULL or factors[i] != 0
    return count


cdef void moments_job(void* context, int64_t chunk, int64_t seat) noexcept nogil:
    cdef const Pass* work = <const Pass*>context
    table_for(False).moments(work.rows, work.vectors, chunk * work.segment,
                             segment_end(work, chunk), work.out)


cdef void dots_job(void* context, int64_t chunk, int64_t seat) noexcept nogil:
    cdef const Pass* work = <const Pass*>context
    cdef int64_t ids[MAX_ROWS]
    cdef int64_t n = work.rows.n_rows, begin = chunk * work.segment, end, p, count = 0
    while begin < segment_end(work, chunk):
        end = min(begin + work.block, segment_end(work, chunk))
        for p in range(work.n_problems):
            if work.factors != NULL:
                count = list_rows(work.factors + p * n, begin, end, ids)
            elif p == 0:
                count = list_rows(NULL, begin, end, ids)
            table_for(False).dots(work.rows, ids, count, work.vectors + p * work.stride,
                                  work.separately, work.out + p * n)
        begin = end


cdef void interleave(const double* weights, int64_t count, int64_t length, int64_t width,
                     double* lines) noexcept nogil:
    cdef int64_t p, j, first
    for first in range(0, length, 128):
        for p in range(count):
            for j in range(first, min(first + 128, length)):
                lines[j * width + p] = weights[p * length + j]


cdef void interleaved_dots_job(void* context, int64_t chunk, int64_t seat) noexcept nogil:
    cdef const Pass* work = <const Pass*>context
    cdef double scores[MAX_ROWS * GROUP]
    cdef int64_t n_panels = round_up(work.n_problems, work.share) // work.share
    cdef int64_t segment = chunk // n_panels, first = chunk % n_panels * work.share
    cdef int64_t count = min(work.share, work.n_problems - first), n = work.rows.n_rows
    cdef int64_t begin = segment * work.segment, end = segment_end(work, segment), stop, p, i
    cdef const double* panel = work.vectors + first * (work.rows.n_columns + 1)
    if work.rows.columns == NULL:
        table_for(False).tile_dots(work.rows, begin, end, panel, count, work.out + first * n, n)
        return
    while begin < end:
        stop = min(begin + work.block, end)
        table_for(False).group_dots(work.rows, begin, stop, panel, scores)
        for p in range(count):
            for i in range(begin, stop):
                work.out[(first + p) * n + i] = scores[(i - begin) * GROUP + p]
        begin = stop


cdef void interleaved_combine_job(void* context, int64_t chunk, int64_t seat) noexcept nogil:
    cdef const Pass* work = <const Pass*>context
    cdef int64_t segment = chunk % work.n_segments, first = chunk // work.n_segments * GROUP
    table_for(False).group_adds(
        work.rows, segment * work.segment, segment_end(work, segment),
        work.factors + first * work.rows.n_rows, min(<int64_t>GROUP, work.n_problems - first),
        work.out + chunk * GROUP * (work.rows.n_columns + 1))


cdef void combine_job(void* context, int64_t chunk, int64_t seat) noexcept nogil:
    cdef const Pass* work = <const Pass*>context
    cdef int64_t ids[MAX_ROWS]
    cdef int64_t segment = chunk % work.n_segments, first = chunk // work.n_segments * work.share
    cdef int64_t begin = segment * work.segment, end, p
    cdef const double* factors
    while begin < segment_end(work, segment):
        end = min(begin + (MAX_ROWS if work.share == 1 else work.block), segment_end(work, segment))
        for p in range(first, first + work.share):
            factors = work.factors + p * work.rows.n_rows
            table_for(False).add_rows(
                work.rows, ids, list_rows(factors, begin, end, ids), factors, work.squared,
                work.out + (segment * work.n_problems + p) * work.out_size)
        begin = end


cdef void outer_job(void* context, int64_t chunk, int64_t seat) noexcept nogil:
    cdef const Slices* slices = <const Slices*>context
    cdef const Pass* work = slices.work
    cdef int64_t ids[2 * MAX_ROWS]
    cdef int64_t segment = chunk // work.n_problems, count = 0
    cdef int64_t begin = segment * work.segment + slices.begin
    cdef int64_t end = min(begin + slices.length, segment_end(work, segment))
    cdef const double* factors = work.factors + chunk % work.n_problems * work.rows.n_rows
    while begin < end:
        count += list_rows(factors, begin, min(begin + MAX_ROWS, end), ids + count)
        begin += MAX_ROWS
        if count >= MAX_ROWS or begin >= end:
            table_for(False).add_outer(
                work.rows, ids, count, factors, work.places, work.size, work.stride,
                work.space + seat * work.space_size,
                work.out + chunk * work.out_size if segment == 0
                else work.second_out + (chunk - work.n_problems) * work.out_size)
            count = 0
