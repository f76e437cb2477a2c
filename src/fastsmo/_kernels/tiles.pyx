"""Blocks of a kernel matrix, computed on a team of threads and used while still in cache."""
cimport cython
from libc.stdint cimport int32_t

import numpy as np

from fastsmo._data.matrix cimport Matrix
from fastsmo._kernels.values cimport Targets, Terms, Values, checked_doubles, checked_ids
from fastsmo._parallel.scratch cimport Scratch, address, round_up
from fastsmo._parallel.team cimport Job, Team
from fastsmo._simd.dispatch cimport table_for
from fastsmo._simd.table cimport DEPTH, FAR, Link, Panel, Product, Sources, Table

from fastsmo import _tuning as tuning

PRODUCTS = ("dot", "minimum", "harmonic")
LINKS = ("identity", "power", "exponential", "tanh", "cosine", "tanimoto")
DENSE_TERMS, FAR_NORM = DEPTH, FAR
cdef double MIRROR_CYCLES = tuning.MIRROR_CYCLES

cdef enum:
    MAX_SOURCES = 8192           # converted at a time,
    MAX_SOURCE_VALUES = 1048576  # and their values, unless rows are very long


cdef Kernel kernel_of(kernel) except *:
    cdef const double* center = NULL
    if kernel.center is not None:
        center = checked_doubles(kernel.center, len(kernel.center))
    return Kernel(<Product><int>PRODUCTS.index(kernel.product), <Link><int>LINKS.index(kernel.link),
                  kernel.degree, kernel.coef0, kernel.gamma, kernel.scale, center)


cdef Side side_of(rows) except *:
    cdef Matrix matrix = rows.matrix
    return Side(matrix.rows, checked_doubles(rows.norms, matrix.n_rows))


cdef double cycles_per_value(rows, int64_t width) except -1:
    return (rows.cycles + 6) * 4.0 / width


@cython.final
cdef class Tiles(Values):
    """K(sources, targets) for a `Kernel` and two `KernelRows`."""
    cdef Kernel kernel
    cdef Side source_side, target_side
    cdef Sources sources
    cdef Panel* seats            # a panel's worth of space for each thread
    cdef Scratch scratch
    cdef object owners

    # The job in hand.
    cdef Targets targets
    cdef Sink sink
    cdef int64_t chunk_panels
    cdef bint is_triangle        # each panel takes the sources up to its own last row,
    cdef const int64_t* skips    # but for a range of them, if this gives one for each target

    def __init__(self, kernel, sources, targets, bint single, Team team not None):
        cdef Matrix left = sources.matrix, right = targets.matrix
        if (left.n_columns != right.n_columns or left.is_sparse != right.is_sparse
                or not (left.is_sparse or len(kernel.center) == left.n_columns)):
            raise ValueError("The two sides of a kernel must have the same columns and layout.")
        self.table, self.team, self.single = table_for(single), team, single
        self.width, self.n_sources, self.n_targets = self.table.width, left.n_rows, right.n_rows
        self.owners, self.scratch = (kernel, sources, targets), Scratch()
        self.kernel, self.value_cycles = kernel_of(kernel), cycles_per_value(sources, self.width)
        self.source_side, self.target_side = side_of(sources), side_of(targets)

        cdef int64_t capacity = min(left.longest_row * 2 * (left.n_rows + 2 * self.width),
                                    max(MAX_SOURCE_VALUES, 120 * left.longest_row))
        self.sources.side, self.sources.capacity = &self.source_side, capacity
        self.sources.values = self.scratch.take(capacity * self.table.real_bytes)
        self.seats = <Panel*>self.scratch.take(team.size * sizeof(Panel) + 8 * (MAX_SOURCES + 1))
        self.sources.starts = <int64_t*>(self.seats + team.size)
        if sources.skips_zeros:
            self.sources.columns = <int32_t*>self.scratch.take(capacity * 4)

        cdef int64_t seat, lines = right.n_columns
        # Where a panel's rows use most of the columns, it is quicker to give every one a line.
        cdef bint slotted = right.is_sparse and (
            <double>lines * right.n_rows > right.n_values * min(self.width, right.n_rows))
        if slotted:
            lines = 1 + min(lines, right.n_values, self.width * right.longest_row)
        cdef int64_t n_bytes = (1 + lines) * self.width * self.table.real_bytes
        self.panel_bytes = 0 if right.is_sparse else n_bytes
        for seat in range(team.size):
            self.seats[seat].values, self.seats[seat].slots = self.scratch.take(n_bytes), NULL
            if slotted:
                self.seats[seat].slots = <int32_t*>self.scratch.take(4 * right.n_columns, True)

    def square(self, ids, out, bint has_products=False, skips=None):
        """Write K[ids, ids] into `out`, whose rows are padded to whole panels. It may be float32
        whatever the working precision; or it may hold the rows' scaled products already.

        `skips` is (row, 2): a range of earlier rows whose values with that row nobody will read.
        Its ends must not fall from row to row.
        """
        cdef Targets targets = Targets(checked_ids(ids, min(self.n_sources, self.n_targets)),
                                       len(ids), NULL)
        cdef bint single = out.dtype == np.float32
        if (len(out) != targets.count or out.shape[1] < round_up(targets.count, self.width)
                or single < self.single or (has_products and single != self.single)):
            raise ValueError("out has the wrong shape or dtype.")
        cdef Scratch scratch = Scratch()
        cdef void** rows = <void**>scratch.take(targets.count * sizeof(void*))
        cdef char* start = <char*>address(out)
        cdef int64_t s, stride = out.strides[0]
        if skips is not None:
            self.skips = checked_ids(skips.reshape(2 * targets.count), targets.count + 1)
        try:
            with nogil:
                for s in range(targets.count):
                    rows[s] = start + s * stride
                if has_products:
                    self.apply_link(targets, rows)
                else:
                    self.write_square(targets, rows, single)
        finally:
            self.skips = NULL

    cdef int pack(self, Targets targets) except -1 nogil:
        self.targets = targets
        return self.share_panels(pack_job, self.panel_bytes / 2)

    cdef int add(self, Targets targets, Terms terms, double* positive,
                 double* negative) except -1 nogil:
        return self.evaluate(targets, terms.ids, terms.count,
                             Sink(NULL, False, 0, terms.weights, terms.split, positive, negative,
                                  NULL, NULL))

    cdef int fill(self, Targets targets, const int64_t* ids, int64_t count,
                  void** rows) except -1 nogil:
        return self.evaluate(targets, ids, count, sink_of(rows, self.single))

    cdef int fill_square(self, Targets targets, void** rows) except -1 nogil:
        return self.write_square(targets, rows, self.single)

    cdef int write_square(self, Targets targets, void** rows, bint single) except -1 nogil:
        """Dear values are computed on one side of the diagonal, and copied to the other, where
        they would be the same to the last bit."""
        self.is_triangle = self.value_cycles >= MIRROR_CYCLES
        try:
            self.evaluate(targets, targets.ids, targets.count, sink_of(rows, single))
            if self.is_triangle:
                self.sink.rows = rows
                self.team.run(mirror_job, <void*>self, round_up(targets.count, self.width)
                              // self.width, 1.0 * targets.count * targets.count)
        finally:
            self.is_triangle = False
        return 0

    cdef int apply_link(self, Targets targets, void** rows) except -1 nogil:
        cdef Sources kept = self.sources
        self.sources.ids, self.sources.count, self.sources.values = targets.ids, targets.count, NULL
        self.targets, self.sink = targets, sink_of(rows, self.single)
        try:
            return self.share_panels(evaluate_job, 2.0 * targets.count * self.width)
        finally:
            self.sources = kept

    cdef int evaluate(self, Targets targets, const int64_t* ids, int64_t count,
                      Sink sink) except -1 nogil:
        cdef int64_t first = 0
        self.targets = targets
        while first < count:
            self.sources.ids = ids + first
            self.sources.count = min(<int64_t>MAX_SOURCES, count - first)
            self.table.load_sources(&self.kernel, &self.sources)
            self.sink = sink
            if sink.rows != NULL:
                self.sink.rows += first
            else:
                self.sink.weights += first
                self.sink.split -= first
            self.share_panels(evaluate_job, self.sources.count * self.width * self.value_cycles)
            first += self.sources.count
        return 0

    cdef int share_panels(self, Job job, double panel_cycles) except -1 nogil:
        cdef int64_t n_panels = round_up(self.targets.count, self.width) // self.width
        self.chunk_panels = 1 + <int64_t>(2e4 / (1 + panel_cycles))
        return self.team.run(job, <void*>self,
                             round_up(n_panels, self.chunk_panels) // self.chunk_panels,
                             n_panels * panel_cycles)

    cdef (int64_t, int64_t) skipped(self, int64_t index) noexcept nogil:
        """The sources that none of a panel's rows needs."""
        cdef int64_t first = index * self.width, last = min(first + self.width, self.targets.count)
        if self.skips == NULL or not self.is_triangle:
            return 0, 0
        return self.skips[2 * (last - 1)], self.skips[2 * first + 1]

    cdef Panel panel_at(self, int64_t index, int64_t seat) noexcept nogil:
        """Describe a panel of the targets; past the last one, `count` is not positive."""
        cdef Panel panel = self.seats[seat]
        panel.side = &self.target_side
        panel.ids = self.targets.ids + index * self.width
        panel.count = min(self.width, self.targets.count - index * self.width)
        if self.targets.panels != NULL:
            panel.values = self.targets.panels + index * self.panel_bytes
        return panel


cdef void pack_job(void* tiles, int64_t chunk, int64_t seat) noexcept nogil:
    cdef int64_t index, size = (<Tiles>tiles).chunk_panels
    cdef Panel panel
    for index in range(chunk * size, (chunk + 1) * size):
        panel = (<Tiles>tiles).panel_at(index, seat)
        if panel.count <= 0:
            return
        (<Tiles>tiles).table.pack_panel(&(<Tiles>tiles).kernel, &panel)


cdef void evaluate_job(void* tiles, int64_t chunk, int64_t seat) noexcept nogil:
    cdef const Table* table = (<Tiles>tiles).table
    cdef const Kernel* kernel = &(<Tiles>tiles).kernel
    cdef Sink sink = (<Tiles>tiles).sink
    cdef Sources sources = (<Tiles>tiles).sources
    cdef (int64_t, int64_t) gap
    cdef int64_t first, index, size = (<Tiles>tiles).chunk_panels
    cdef Panel panel
    for index in range(chunk * size, (chunk + 1) * size):
        panel = (<Tiles>tiles).panel_at(index, seat)
        if panel.count <= 0:
            return
        if (<Tiles>tiles).is_triangle:
            sources.count = min((<Tiles>tiles).sources.count, panel.ids + panel.count - sources.ids)
            if sources.count <= 0:
                continue
        if sources.values == NULL:
            table.pack_norms(&panel)
        elif (<Tiles>tiles).targets.panels == NULL:
            table.pack_panel(kernel, &panel)
        sink.offset = index * table.width
        gap = (<Tiles>tiles).skipped(index)
        if gap[0] < gap[1]:
            first = sources.ids - (<Tiles>tiles).targets.ids
            evaluate_some(table, kernel, sources, &panel, sink, 0, gap[0] - first)
            evaluate_some(table, kernel, sources, &panel, sink, gap[1] - first, sources.count)
        else:
            table.evaluate(kernel, &sources, &panel, &sink)
        table.release_panel(&panel)


cdef inline void evaluate_some(const Table* table, const Kernel* kernel, Sources sources,
                               const Panel* panel, Sink sink, int64_t begin,
                               int64_t end) noexcept nogil:
    begin, end = max(begin, 0), min(end, sources.count)
    if begin < end:
        sources.ids, sources.starts = sources.ids + begin, sources.starts + begin
        if sources.columns == NULL:
            sources.values = (<char*>sources.values
                              + begin * sources.side.rows.n_columns * table.real_bytes)
        sources.count, sink.rows = end - begin, sink.rows + begin
        table.evaluate(kernel, &sources, panel, &sink)


cdef void mirror_job(void* tiles, int64_t chunk, int64_t seat) noexcept nogil:
    """Complete a panel's worth of rows, left of the diagonal."""
    cdef void** rows = (<Tiles>tiles).sink.rows
    cdef int64_t s, t, width = (<Tiles>tiles).width, begin = chunk * width
    cdef int64_t left, end = min(begin + width, (<Tiles>tiles).targets.count)
    cdef bint single = (<Tiles>tiles).sink.single
    cdef (int64_t, int64_t) gap = (<Tiles>tiles).skipped(chunk)
    for left in range(0, begin, 8):
        if gap[0] <= left and left + 8 <= gap[1]:
            continue
        for s in range(begin, end):
            for t in range(left, left + 8):
                if single:
                    (<float*>rows[s])[t] = (<float*>rows[t])[s]
                else:
                    (<double*>rows[s])[t] = (<double*>rows[t])[s]
