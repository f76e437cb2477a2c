"""Blocks of a kernel matrix, computed on a team of threads and used while still in cache."""
cimport cython
from libc.stdint cimport int32_t, int64_t

import numpy as np

from fastsmo._simd.dispatch cimport table_for
from fastsmo._simd.table cimport PRECOMPUTED, Kernel, KernelKind, Panel, Sink, Sources, Table
from fastsmo._parallel.scratch cimport Scratch, address, round_up
from fastsmo._parallel.team cimport Team
from fastsmo._data.matrix cimport Matrix

KINDS = ("linear", "poly", "rbf", "sigmoid", "precomputed")

cdef enum:
    MAX_SOURCES = 8192           # converted at a time,
    MAX_SOURCE_VALUES = 1048576  # and their values, unless rows are very long
    MIRROR_CYCLES = 4            # a value that takes longer is quicker to copy


@cython.final
cdef class Tiles:
    """K(sources, targets) for a `KernelFunction` and two `PlacedRows`, in one precision."""

    def __init__(self, function, sources, targets, bint single, Team team not None):
        cdef Matrix left = sources.matrix, right = targets.matrix
        if left.n_columns != right.n_columns or left.is_sparse != right.is_sparse:
            raise ValueError("The two sides of a kernel must have the same columns and layout.")
        self.table, self.team, self.single = table_for(single), team, single
        self.width = self.table.width
        self.scratch = Scratch()
        self.owners = function, sources, targets
        self.kernel.kind = <KernelKind><int>KINDS.index(function.kind)
        self.kernel.degree, self.kernel.coef0 = function.degree, function.coef0
        self.kernel.scale = function.scale
        self.source_side.rows, self.target_side.rows = left.rows, right.rows
        self.sources.side = &self.source_side
        self.seats = <Panel*>self.scratch.take(team.size * sizeof(Panel), True)
        self.value_cycles = 2
        if self.kernel.kind == PRECOMPUTED:
            self.target_side.rows.n_rows = right.n_columns  # targets are the matrix's columns
            return

        self.source_side.half_norms = <double*>doubles(sources.half_norms, left.n_rows)
        self.target_side.half_norms = <double*>doubles(targets.half_norms, right.n_rows)
        if not left.is_sparse:
            self.kernel.center = <double*>doubles(function.center, left.n_columns)
        cdef int64_t real_bytes = self.table.real_bytes
        cdef int64_t capacity = min(left.longest_row * left.n_rows,
                                    max(MAX_SOURCE_VALUES, 256 * left.longest_row))
        self.sources.capacity = capacity
        self.sources.values = self.scratch.take(capacity * real_bytes)
        self.sources.starts = <int64_t*>self.scratch.take(8 * (MAX_SOURCES + 1))
        cdef double terms = left.n_columns / 2
        # Finding the zeros of dense rows pays only over several panels.
        if left.is_sparse or (function.density < 0.4 and right.n_rows > self.width):
            self.sources.columns = <int32_t*>self.scratch.take(capacity * 4)
            terms = (left.n_values / max(left.n_rows, 1)) * function.density
        self.value_cycles = (terms + 6) * 4 / self.width

        cdef int64_t seat, lines = right.n_columns
        # Where a panel's rows use most of the columns, it is quicker to give every one a line.
        cdef bint slotted = right.is_sparse and (
            lines * right.n_rows > right.n_values * min(self.width, right.n_rows))
        if slotted:
            lines = 1 + min(lines, right.n_values, self.width * right.longest_row)
        self.panel_bytes = (1 + lines) * self.width * real_bytes
        for seat in range(team.size):
            self.seats[seat].values = self.scratch.take(self.panel_bytes)
            if slotted:
                self.seats[seat].slots = <int32_t*>self.scratch.take(4 * right.n_columns, True)

    def times(self, target_ids, source_ids, weights):
        """K[target_ids, source_ids] @ weights, summed in float64."""
        cdef Targets targets = Targets(ids(target_ids, self.target_side.rows.n_rows),
                                       len(target_ids), NULL)
        cdef const int64_t* sources = ids(source_ids, self.source_side.rows.n_rows)
        cdef int64_t count = len(source_ids)
        cdef const double* factors = <const double*>doubles(weights, count)
        out = np.zeros(round_up(targets.count, self.width))
        cdef double* sums = <double*>address(out)
        with nogil:
            self.add(targets, sources, factors, count, sums)
        return out[:targets.count]

    def block(self, source_ids, target_ids):
        """K[source_ids, target_ids] in working precision."""
        cdef Targets targets = Targets(ids(target_ids, self.target_side.rows.n_rows),
                                       len(target_ids), NULL)
        cdef const int64_t* sources = ids(source_ids, self.source_side.rows.n_rows)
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

    def expand(self, target_ids, weights, int64_t n_outputs):
        """K[target_ids, :] @ weights as (target, output), each kernel value computed once.

        `weights` is a vector, or the (starts, outputs, values) of a CSR matrix.
        """
        cdef int64_t count = self.source_side.rows.n_rows
        cdef Sink sink = sink_for(weights, count, n_outputs)
        cdef Targets targets = Targets(ids(target_ids, self.target_side.rows.n_rows),
                                       len(target_ids), NULL)
        source_ids = np.arange(count, dtype=np.int64)
        cdef const int64_t* sources = <const int64_t*>address(source_ids)
        out = np.zeros((round_up(targets.count, self.width) // self.width, n_outputs, self.width))
        sink.sums = <double*>address(out)
        with nogil:
            self.pour(targets, sources, count, sink, n_outputs)
        return out.transpose(0, 2, 1).reshape(-1, n_outputs)[:targets.count]

    cdef int pack(self, Targets* targets) except -1 nogil:
        """Pack dense targets into their `panels`, for repeated use."""
        self.targets = targets[0]
        return self.share_panels(pack_job, self.panel_bytes / 2)

    cdef int add(self, Targets targets, const int64_t* ids, const double* weights,
                 int64_t count, double* sums) except -1 nogil:
        """sums += K[targets, ids] @ weights; `sums` is padded to whole panels."""
        return self.pour(targets, ids, count, Sink(NULL, 0, sums, weights, NULL, NULL), 1)

    cdef int fill(self, Targets targets, const int64_t* ids, int64_t count,
                  void** rows) except -1 nogil:
        """rows[s] = K[ids[s], targets]; each row is padded to whole panels."""
        return self.pour(targets, ids, count, Sink(rows, 0, NULL, NULL, NULL, NULL), 0)

    cdef int fill_square(self, Targets targets, void** rows) except -1 nogil:
        """`fill` with the targets as sources. Dear values are computed on one side of the
        diagonal, and are the same to the last bit on the other."""
        if self.value_cycles < MIRROR_CYCLES:
            return self.fill(targets, targets.ids, targets.count, rows)
        self.is_triangle = True
        try:
            self.fill(targets, targets.ids, targets.count, rows)
        finally:
            self.is_triangle = False
        self.sink.rows = rows
        return self.team.run(mirror_job, <void*>self, round_up(targets.count, self.width)
                             // self.width, 1.0 * targets.count * targets.count)

    cdef int pour(self, Targets targets, const int64_t* ids, int64_t count, Sink sink,
                  int64_t n_outputs) except -1 nogil:
        cdef int64_t first = 0
        self.targets, self.n_outputs = targets, n_outputs
        while first < count:
            self.sources.ids = ids + first
            self.sources.count = min(<int64_t>MAX_SOURCES, count - first)
            self.table.load_sources(&self.kernel, &self.sources)
            self.sink = sink
            if sink.rows != NULL:
                self.sink.rows += first
            elif sink.starts != NULL:
                self.sink.starts += first
            else:
                self.sink.weights += first
            self.share_panels(evaluate_job, self.sources.count * self.width * self.value_cycles)
            first += self.sources.count
        return 0

    cdef int share_panels(self, void (*job)(void*, int64_t, int64_t) noexcept nogil,
                          double panel_cycles) except -1 nogil:
        cdef int64_t n_panels = round_up(self.targets.count, self.width) // self.width
        self.chunk_panels = 1 + <int64_t>(2e4 / (1 + panel_cycles))
        return self.team.run(job, <void*>self,
                             round_up(n_panels, self.chunk_panels) // self.chunk_panels,
                             n_panels * panel_cycles)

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
    cdef int64_t index, size = (<Tiles>tiles).chunk_panels
    cdef Panel panel
    for index in range(chunk * size, (chunk + 1) * size):
        panel = (<Tiles>tiles).panel_at(index, seat)
        if panel.count <= 0:
            return
        if (<Tiles>tiles).is_triangle:
            sources.count = min((<Tiles>tiles).sources.count, panel.ids + panel.count - sources.ids)
            if sources.count <= 0:
                continue
        if (<Tiles>tiles).targets.panels == NULL:
            table.pack_panel(kernel, &panel)
        sink.offset = index * table.width
        if sink.rows == NULL:
            sink.sums = (<Tiles>tiles).sink.sums + sink.offset * (<Tiles>tiles).n_outputs
        table.evaluate(kernel, &sources, &panel, &sink)
        table.release_panel(&panel)


cdef void mirror_job(void* tiles, int64_t chunk, int64_t seat) noexcept nogil:
    """Complete a panel's worth of rows, left of the diagonal."""
    cdef void** rows = (<Tiles>tiles).sink.rows
    cdef int64_t s, t, width = (<Tiles>tiles).width, begin = chunk * width
    cdef int64_t left, end = min(begin + width, (<Tiles>tiles).targets.count)
    cdef bint single = (<Tiles>tiles).single
    for left in range(0, begin, 8):
        for s in range(begin, end):
            for t in range(left, left + 8):
                if single:
                    (<float*>rows[s])[t] = (<float*>rows[t])[s]
                else:
                    (<double*>rows[s])[t] = (<double*>rows[t])[s]


cdef Sink sink_for(weights, int64_t n_sources, int64_t n_outputs) except *:
    if n_outputs == 1:
        return Sink(NULL, 0, NULL, <const double*>doubles(weights, n_sources), NULL, NULL)
    starts, outputs, values = weights
    cdef const int32_t[::1] columns = outputs
    cdef int64_t k
    for k in range(columns.shape[0]):
        if not 0 <= columns[k] < n_outputs:
            raise IndexError(f"Output {columns[k]} is out of range.")
    if len(starts) != n_sources + 1:
        raise ValueError("The coefficients do not match the support vectors.")
    return Sink(NULL, 0, NULL, <const double*>doubles(values, columns.shape[0]),
                ids(starts, columns.shape[0] + 1), <const int32_t*>address(outputs))


cdef const int64_t* ids(const int64_t[::1] rows, int64_t limit) except? NULL:
    cdef int64_t k
    for k in range(rows.shape[0]):
        if not 0 <= rows[k] < limit:
            raise IndexError(f"Row {rows[k]} is out of range.")
    return &rows[0] if rows.shape[0] else NULL


cdef const void* doubles(const double[::1] values, int64_t count) except? NULL:
    if values.shape[0] != count:
        raise ValueError(f"Expected {count} values, got {values.shape[0]}.")
    return &values[0] if count else NULL
