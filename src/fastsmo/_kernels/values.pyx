"""All that a solver sees of a kernel matrix: blocks of it, and its products with vectors."""
import numpy as np

from fastsmo._parallel.scratch cimport Scratch, address, round_up


cdef class Values:
    """K[source, target] in one precision. `Tiles` computes it, and `Stored` looks it up."""

    cdef int pack(self, Targets targets) except -1 nogil:
        """Prepare the targets' `panels` for repeated use."""
        return 0

    cdef int add(self, Targets targets, Terms terms, double* positive,
                 double* negative) except -1 nogil:
        """Add each part of terms @ K[:, targets] to its array, in float64 and in order."""
        return 0

    cdef int fill(self, Targets targets, const int64_t* ids, int64_t count,
                  void** rows) except -1 nogil:
        """rows[s] = K[ids[s], targets]."""
        return 0

    cdef int fill_square(self, Targets targets, void** rows) except -1 nogil:
        """`fill`, with the targets as the sources."""
        return self.fill(targets, targets.ids, targets.count, rows)

    def times(self, target_ids, source_ids, coef):
        """The targets' scores, coef @ K, and their masses, |coef| @ K."""
        checked_doubles(coef, len(source_ids))
        rising, falling = (coef > 0).nonzero()[0], (coef < 0).nonzero()[0]
        used = np.concatenate((rising, falling))
        source_ids, coef = source_ids[used], coef[used]
        cdef Terms terms = Terms(checked_ids(source_ids, self.n_sources),
                                 checked_doubles(coef, len(used)), len(used), len(rising))
        cdef Targets targets = Targets(checked_ids(target_ids, self.n_targets), len(target_ids),
                                       NULL)
        cdef int64_t padded = round_up(targets.count, self.width)
        parts = np.zeros((2, padded))
        cdef double* sums = <double*>address(parts)
        with nogil:
            if terms.count and targets.count:
                self.add(targets, terms, sums, sums + padded)
        positive, negative = parts[:, :targets.count]
        return positive + negative, positive - negative

    def block(self, source_ids, target_ids):
        """K[source_ids, target_ids] in working precision."""
        cdef Targets targets = Targets(checked_ids(target_ids, self.n_targets), len(target_ids),
                                       NULL)
        cdef const int64_t* sources = checked_ids(source_ids, self.n_sources)
        cdef int64_t s, count = len(source_ids), stride = round_up(targets.count, self.width)
        out = np.empty((count, stride), np.float32 if self.single else np.float64)
        cdef Scratch scratch = Scratch()
        cdef void** rows = <void**>scratch.take(count * sizeof(void*))
        cdef char* start = <char*>address(out)
        with nogil:
            for s in range(count):
                rows[s] = start + s * stride * self.table.real_bytes
            self.fill(targets, sources, count, rows)
        return out[:, :targets.count]


cdef const int64_t* checked_ids(const int64_t[::1] rows, int64_t limit) except? NULL:
    cdef int64_t k
    for k in range(rows.shape[0]):
        if not 0 <= rows[k] < limit:
            raise IndexError(f"Row {rows[k]} is out of range.")
    return &rows[0] if rows.shape[0] else NULL


cdef const double* checked_doubles(const double[::1] values, int64_t count) except? NULL:
    if values.shape[0] != count:
        raise ValueError(f"Expected {count} values, got {values.shape[0]}.")
    return &values[0] if count else NULL
