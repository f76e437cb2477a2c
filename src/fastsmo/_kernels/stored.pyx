"""A kernel matrix that is held in memory: the user's own, or one that was worth keeping."""
cimport cython
from libc.math cimport fabs
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memset

import numpy as np

from fastsmo._kernels.values cimport Targets, Terms, Values
from fastsmo._parallel.scratch cimport Scratch, address, round_up
from fastsmo._parallel.team cimport Team
from fastsmo._simd.dispatch cimport table_for
from fastsmo._simd.table cimport Table

ctypedef fused number:
    float
    double

ctypedef fused output:
    float
    double

cdef enum:
    STRETCH = 1024               # columns that one thread sums
    GATHERED = 16                # rows in a chunk
    MOST_RUNS = 8                # of neighbouring columns, up to which a block is copied run by run
    NEAR_BYTES = 4000000         # of an array that the caches keep
    MOST_TERMS = 4096            # summed at a time
    PATCH = 32                   # rows and columns compared with their mirror image at a time


@cython.final
cdef class Stored(Values):
    """Training row i is line and column places[i] of `array`; -1 for one that is never asked for.
    Sums take the values as they are stored, and blocks convert them to working precision."""
    cdef const Table* storage
    cdef const char* start
    cdef int64_t row_bytes, size
    cdef const int64_t* places
    cdef object owners
    cdef Scratch scratch

    # The job in hand.
    cdef int64_t* columns
    cdef int64_t n_columns, n_lines
    cdef int64_t runs[MOST_RUNS + 1]  # where each begins among the columns
    cdef int64_t n_runs          # 0 if they are too many
    cdef bint is_triangle
    cdef uint8_t* wanted         # per panel of the array's columns
    cdef double* sums
    cdef void** lines
    cdef const double* weights
    cdef const int64_t* ids

    def __init__(self, array, const int64_t[::1] places, bint single, Team team not None):
        self.table, self.team, self.single = table_for(single), team, single
        self.width, self.value_cycles = self.table.width, 0
        self.storage, self.size = table_for(array.dtype == np.float32), len(array)
        if array.shape[1] < self.size or np.max(places) >= self.size:
            raise ValueError("The places do not match the array.")
        self.start, self.row_bytes = <const char*>address(array), array.nbytes // self.size
        self.places, self.n_sources, self.n_targets = &places[0], len(places), len(places)
        self.owners, self.scratch = (array, places), Scratch()
        cdef int64_t padded = round_up(self.size, STRETCH)
        self.sums = <double*>self.scratch.take(17 * padded + 8 * (2 * len(places) + 2 * MOST_TERMS))
        self.lines = <void**>(self.sums + 2 * padded)
        self.columns = <int64_t*>(self.sums + 2 * padded + MOST_TERMS)
        self.wanted = <uint8_t*>(self.columns + 2 * len(places) + MOST_TERMS)

    cdef inline const char* line(self, int64_t row) noexcept nogil:
        return self.start + max(self.places[row], 0) * self.row_bytes

    cdef int locate(self, Targets targets) except -1 nogil:
        cdef int64_t k
        if targets.count > 2 * self.n_targets + MOST_TERMS:
            raise ValueError("There are too many targets.")
        self.n_columns = targets.count
        for k in range(targets.count):
            self.columns[k] = max(self.places[targets.ids[k]], 0)
        return 0

    cdef int add(self, Targets targets, Terms terms, double* positive,
                 double* negative) except -1 nogil:
        cdef int64_t k
        self.locate(targets)
        memset(self.wanted, 0, 1 + self.size // self.storage.width)
        for k in range(targets.count):
            self.wanted[self.columns[k] // self.storage.width] = 1
        self.add_part(terms.ids, terms.weights, terms.split, positive)
        return self.add_part(terms.ids + terms.split, terms.weights + terms.split,
                             terms.count - terms.split, negative)

    cdef int add_part(self, const int64_t* ids, const double* weights, int64_t count,
                      double* out) except -1 nogil:
        """Sum whole panels of columns, which is quicker than picking values out of them."""
        cdef int64_t k, first = 0
        while first < count:
            self.n_lines, self.weights = min(<int64_t>MOST_TERMS, count - first), weights + first
            for k in range(self.n_lines):
                self.lines[k] = <void*>self.line(ids[first + k])
            self.team.run(add_job, <void*>self, round_up(self.size, STRETCH) // STRETCH,
                          0.5 * self.n_lines * self.n_columns)
            for k in range(self.n_columns):
                out[k] += self.sums[self.columns[k]]
            first += self.n_lines
        return 0

    cdef void add_stretch(self, int64_t begin) noexcept nogil:
        cdef int64_t k, s, end, width = self.storage.width, whole = self.size - self.size % width
        cdef int64_t last = min(begin + STRETCH, whole)
        if begin <= whole < begin + STRETCH:
            for k in range(whole, self.size if self.wanted[whole // width] else whole):
                self.sums[k] = 0
                for s in range(self.n_lines):
                    self.sums[k] += self.weights[s] * (
                        (<float*>self.lines[s])[k] if self.storage.real_bytes == 4
                        else (<double*>self.lines[s])[k])
        while begin < last:
            end = begin
            while end < last and self.wanted[end // width]:
                end += width
            if end > begin:
                memset(self.sums + begin, 0, 8 * (end - begin))
                self.storage.add_weighted(self.lines, self.weights, self.n_lines, begin, end,
                                          self.sums)
            begin = end + width

    cdef int fill(self, Targets targets, const int64_t* ids, int64_t count,
                  void** rows) except -1 nogil:
        return self.copy(targets, ids, count, rows, False)

    cdef int fill_square(self, Targets targets, void** rows) except -1 nogil:
        return self.copy(targets, targets.ids, targets.count, rows, True)

    cdef int copy(self, Targets targets, const int64_t* ids, int64_t count, void** rows,
                  bint is_square) except -1 nogil:
        """Picking values out of a line reads nearly all of it from memory. So a scattered square
        is read on one side of its diagonal, and mirrored."""
        cdef void** own = self.lines
        cdef int64_t n_chunks = round_up(count, GATHERED) // GATHERED
        self.locate(targets)
        self.find_runs()
        self.ids, self.n_lines, self.lines = ids, count, rows
        self.is_triangle = is_square and not self.n_runs and self.size * self.row_bytes > NEAR_BYTES
        try:
            self.team.run(fill_job, <void*>self, n_chunks, 2.0 * count * targets.count)
            if self.is_triangle:
                self.team.run(mirror_job, <void*>self, n_chunks, 0.5 * count * count)
        finally:
            self.lines = own
        return 0

    cdef void find_runs(self) noexcept nogil:
        """A pair of classes is two runs of the array's columns."""
        cdef int64_t k
        self.n_runs = 0
        for k in range(self.n_columns):
            if k == 0 or self.columns[k] != self.columns[k - 1] + 1:
                if self.n_runs == MOST_RUNS:
                    self.n_runs = 0
                    return
                self.runs[self.n_runs] = k
                self.n_runs += 1
        self.runs[self.n_runs] = self.n_columns

    cdef void fill_line(self, int64_t s) noexcept nogil:
        cdef const char* line = self.line(self.ids[s])
        if self.storage.real_bytes == 8 and self.single:
            gather(self, <double*>line, <float*>self.lines[s], s)
        elif self.storage.real_bytes == 8:
            gather(self, <double*>line, <double*>self.lines[s], s)
        elif self.single:
            gather(self, <float*>line, <float*>self.lines[s], s)
        else:
            gather(self, <float*>line, <double*>self.lines[s], s)


cdef inline void gather(Stored job, number* line, output* out, int64_t s) noexcept nogil:
    cdef const int64_t* columns = job.columns
    cdef int64_t k, run, shift, count = job.n_columns
    for run in range(job.n_runs):
        shift = columns[job.runs[run]] - job.runs[run]
        for k in range(job.runs[run], job.runs[run + 1]):
            out[k] = <output>line[shift + k]
    for k in range(0 if job.n_runs else s + 1 if job.is_triangle else count):
        out[k] = <output>line[columns[k]]
    for k in range(count, round_up(count, job.width)):
        out[k] = 0


cdef void add_job(void* stored, int64_t chunk, int64_t seat) noexcept nogil:
    (<Stored>stored).add_stretch(chunk * STRETCH)


cdef void fill_job(void* stored, int64_t chunk, int64_t seat) noexcept nogil:
    cdef int64_t s
    for s in range(chunk * GATHERED, min((chunk + 1) * GATHERED, (<Stored>stored).n_lines)):
        (<Stored>stored).fill_line(s)


cdef void mirror_job(void* stored, int64_t chunk, int64_t seat) noexcept nogil:
    cdef int64_t begin = chunk * GATHERED, count = (<Stored>stored).n_lines
    if (<Stored>stored).single:
        mirror(<float**>(<Stored>stored).lines, begin, min(begin + GATHERED, count), count)
    else:
        mirror(<double**>(<Stored>stored).lines, begin, min(begin + GATHERED, count), count)


cdef inline void mirror(number** lines, int64_t begin, int64_t end, int64_t count) noexcept nogil:
    """Complete some lines, right of the diagonal."""
    cdef int64_t s, t
    for t in range(begin + 1, count):
        for s in range(begin, min(end, t)):
            lines[s][t] = lines[t][s]


cdef struct Survey:
    void* values
    bint single
    int64_t size
    double* out                  # per band of rows: its largest value, asymmetry, and 0 or NaN


def survey(array, Team team not None):
    """A square array's largest |K[i, j]| and largest |K[i, j] - K[j, i]|; NaN unless all its
    values are finite."""
    cdef int64_t n_bands = round_up(len(array), PATCH) // PATCH
    if array.shape != (len(array), len(array)):
        raise ValueError("Expected a square array.")
    out = np.zeros((n_bands, 3))
    cdef Survey job = Survey(address(array), array.dtype == np.float32, len(array),
                             <double*>address(out))
    with nogil:
        team.run(survey_job, &job, n_bands, 1.0 * job.size * job.size)
    largest, asymmetry, flaw = out.max(axis=0).tolist()
    return largest + flaw, asymmetry + flaw


cdef void survey_job(void* context, int64_t band, int64_t seat) noexcept nogil:
    cdef Survey* job = <Survey*>context
    if job.single:
        survey_band(<float*>job.values, job.size, band * PATCH, job.out + 3 * band)
    else:
        survey_band(<double*>job.values, job.size, band * PATCH, job.out + 3 * band)


cdef inline void survey_band(number* K, int64_t n, int64_t top, double* out) noexcept nogil:
    cdef number image[PATCH][PATCH]
    cdef number found[3][PATCH]
    cdef number size, gap
    cdef int64_t i, j, left = 0, height = min(<int64_t>PATCH, n - top), length
    memset(found, 0, sizeof(found))
    while left <= top:
        length = min(<int64_t>PATCH, n - left)
        for j in range(length):
            for i in range(height):
                image[i][j] = K[(left + j) * n + top + i]
        for i in range(height):
            for j in range(length):
                size = <number>fabs(image[i][j])
                gap = <number>fabs(K[(top + i) * n + left + j] - image[i][j])
                found[0][j] = size if size > found[0][j] else found[0][j]
                found[1][j] = gap if gap > found[1][j] else found[1][j]
                found[2][j] += gap - gap
        left += PATCH
    for j in range(PATCH):
        out[0], out[1] = max(out[0], found[0][j]), max(out[1], found[1][j])
        out[2] += found[2][j]
    out[0] += out[1]
