"""Decision values, sum_j coef_j K(x, z_j) + b, with the support vectors z_j along the vector lanes.

A block of queries gets each kernel value once. A pair's value is then two dot products, one over
each class's stretch of the support vectors. No row's result depends on any other row.
"""
cimport cython
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport llabs
from libc.string cimport memset

import numpy as np

from fastsmo._data.matrix cimport Matrix
from fastsmo._kernels.tiles cimport cycles_per_value, kernel_of, side_of, sink_of
from fastsmo._kernels.values cimport checked_doubles, checked_ids
from fastsmo._parallel.scratch cimport Scratch, address, round_up
from fastsmo._parallel.team cimport Team
from fastsmo._simd.dispatch cimport table_for
from fastsmo._simd.table cimport Kernel, Panel, Rows, Side, Sink, Sources, Table

cdef enum:
    BLOCK = 240                  # queries at a time, each panel being read once for them all,
    BLOCK_BYTES = 4000000        # unless their kernel values would take more than this,
    QUERY_BYTES = 1000000        # or their own values more than this
    BATCH = 30                   # queries that the loops take at a time
    SLAB = 16                    # panels that one output sums in working precision: 64 terms a lane
    UNSETTLED = -1

cdef struct Model:
    const Table* table
    Kernel kernel
    Side side
    int64_t n_vectors, n_panels, k, n_outputs
    const int64_t* starts        # of each class
    const char* coef             # real: (k - 1, n_vectors); if k is 1, a line for each output
    const int64_t* ids           # 0, 1, 2, ...; for a precomputed kernel, the columns to read
    char* panels                 # NULL for a precomputed kernel
    int64_t panel_bytes
    bint is_fused                # one output: values are summed at once, a slab at a time
    # An inverted index, if `words` is set; the panels then hold only the norm terms.
    const int64_t* words         # the columns in use, rising
    int64_t n_words
    const int64_t* first         # of each one's postings. A full list is dense and padded.
    const int32_t* places
    const char* postings         # real

cdef struct Seat:
    Sources sources
    void* lines[BLOCK]           # real: each query's kernel values, or each slab's sum and mass
    int64_t* losses

cdef struct Call:
    const Model* model
    Side side
    const int64_t* rows
    int64_t n_rows, block
    Seat* seats
    const double* intercepts
    const double* bounds         # (2, row): a value is off by at most the first times its mass,
    double* values               # plus the second. One of these two is set.
    int64_t* winners
    int64_t share                # panels in a chunk, when the threads work on one block


@cython.final
cdef class Expansion:
    """Packed once and never changed, so any number of threads may use it."""
    cdef Model model
    cdef Scratch scratch
    cdef object owners
    cdef bint skips_zeros
    cdef double value_cycles

    def __init__(self, kernel, vectors, coef, starts, bint single, postings=None):
        cdef Model* model = &self.model
        cdef const Table* table = table_for(single)
        real = np.float32 if single else np.float64
        coef, self.scratch = np.require(coef, real, ("C", "A")), Scratch()
        model.table, model.n_vectors, model.k = table, coef.shape[1], len(starts) - 1
        model.n_panels = round_up(model.n_vectors, table.width) // table.width
        ids = np.arange(model.n_vectors) if kernel is not None else vectors
        model.n_outputs = model.k * (model.k - 1) // 2 or len(coef)
        if len(coef) != (model.k - 1 or max(1, len(coef))) or len(ids) != model.n_vectors:
            raise ValueError("The coefficients do not match the support vectors.")
        model.starts = checked_ids(starts, model.n_vectors + 1)
        model.coef, model.ids = <const char*>address(coef), checked_ids(ids, 1LL << 62)
        self.owners, self.value_cycles = [kernel, vectors, coef, starts, ids], 2
        if kernel is None:
            return
        model.kernel, model.side = kernel_of(kernel), side_of(vectors)
        self.skips_zeros = vectors.skips_zeros
        self.value_cycles = cycles_per_value(vectors, table.width)
        cdef int64_t index, n_lines = 1 + model.side.rows.n_columns * (postings is None)
        if postings is not None:
            self.owners += postings[:3] + (postings[3].astype(real),)
            model.words, model.n_words = <const int64_t*>address(postings[0]), len(postings[0])
            model.first = <const int64_t*>address(postings[1])
            model.places = <const int32_t*>address(postings[2])
            model.postings = <const char*>address(self.owners[len(self.owners) - 1])
        model.is_fused = model.n_outputs == 1 and postings is None and model.n_vectors > 64
        if model.is_fused:
            self.owners.append(np.pad(coef[0], (0, table.width)))
            model.coef = <const char*>address(self.owners[len(self.owners) - 1])
        model.panel_bytes = n_lines * table.width * table.real_bytes
        model.panels = <char*>self.scratch.take(model.n_panels * model.panel_bytes)
        cdef Panel panel
        with nogil:
            for index in range(model.n_panels):
                panel = panel_at(model, index)
                if model.words == NULL:
                    table.pack_panel(&model.kernel, &panel)
                else:
                    table.pack_norms(&panel)

    def values(self, queries, rows, intercepts, Team team not None):
        """(row, pair)"""
        out = np.empty((len(rows), len(intercepts)))
        self.run(queries, rows, intercepts, team, <double*>address(out), NULL, NULL)
        return out

    def winners(self, queries, rows, intercepts, Team team not None, bounds=None):
        """Each row's class with the most votes, and the first of those; with one output, 0 where
        it is positive and else 1. Given `bounds`, -1 where their errors could change that."""
        out = np.empty(len(rows), np.int64)
        cdef const double* given = NULL
        if bounds is not None:
            given = checked_doubles(bounds.reshape(-1), 2 * len(rows))
        self.run(queries, rows, intercepts, team, NULL, <int64_t*>address(out), given)
        return out

    cdef int64_t batches_per_block(self, queries, int64_t n_rows, int64_t n_threads) except -1:
        """More than one only pays if the panels come from far away, and threads have enough."""
        cdef const Model* model = &self.model
        if not model.is_fused or model.n_panels * model.panel_bytes < BLOCK_BYTES:
            return 1
        cdef double row_bytes = model.table.real_bytes * model.side.rows.n_columns
        if self.skips_zeros or queries.matrix.is_sparse:
            row_bytes = (model.table.real_bytes + 4) * (1 + queries.non_zeros.mean())
        return max(1, min(<int64_t>BLOCK, <int64_t>(QUERY_BYTES / row_bytes),
                          n_rows // (4 * n_threads)) // BATCH)

    cdef int run(self, queries, rows, intercepts, Team team, double* values, int64_t* winners,
                 const double* bounds) except -1:
        cdef const Model* model = &self.model
        cdef Matrix matrix = queries.matrix
        if model.panels != NULL and (matrix.n_columns != model.side.rows.n_columns or (
                not matrix.is_sparse and (model.words != NULL or model.kernel.center == NULL))):
            raise ValueError("The rows do not match the support vectors.")
        cdef int64_t s, seat, real_bytes = model.table.real_bytes, n_rows = len(rows)
        cdef int64_t line_bytes = model.n_panels * model.table.width * real_bytes + 64
        if model.is_fused:
            line_bytes = 16 * (1 + model.n_panels // SLAB)
        cdef int64_t block = self.batches_per_block(queries, n_rows, team.size) * BATCH
        block = min(n_rows, max(3, min(block, BLOCK_BYTES // line_bytes)))
        cdef int64_t n_blocks = round_up(n_rows, block) // block
        cdef bint by_panels = model.panels != NULL and model.words == NULL and n_blocks < team.size
        cdef int64_t n_seats = 1 if by_panels else team.size
        cdef int64_t capacity = block * matrix.longest_row * (model.panels != NULL) + 16
        cdef int64_t seat_bytes = round_up(
            block * line_bytes + capacity * (real_bytes + 4) + 8 * (BLOCK + 2 + 2 * model.k), 64)
        cdef Scratch scratch = Scratch()
        cdef char* space = <char*>scratch.take(n_seats * (seat_bytes + sizeof(Seat)))
        cdef Call call = Call(
            model, side_of(queries), checked_ids(rows, matrix.n_rows), n_rows, block,
            <Seat*>(space + n_seats * seat_bytes),
            checked_doubles(intercepts, model.n_outputs), bounds, values,
            winners, SLAB if model.is_fused else 1 + model.n_panels // (8 * team.size))
        cdef Seat* own
        for seat in range(n_seats):
            own = call.seats + seat
            for s in range(block):
                own.lines[s] = space + s * line_bytes
            own.losses = <int64_t*>(space + block * line_bytes)
            own.sources = Sources(&call.side, NULL, 0, capacity, NULL, NULL,
                                  own.losses + 2 * model.k)
            if model.words == NULL:
                own.sources.values = own.sources.starts + BLOCK + 2
                if self.skips_zeros or matrix.is_sparse:
                    own.sources.columns = <int32_t*>(<char*>own.sources.values
                                                     + capacity * real_bytes)
            space += seat_bytes
        # With few queries, each support vector's trip from memory takes longer than its sums.
        cdef double cycles = max(block, 4) * model.n_vectors * self.value_cycles
        with nogil:
            if not by_panels:
                return team.run(block_job, &call, n_blocks, n_blocks * cycles)
            for s in range(n_blocks):
                load(&call, call.seats, s)
                team.run(panels_job, &call, round_up(model.n_panels, call.share) // call.share,
                         cycles)
                finish(&call, call.seats, s)
        return 0


cdef inline Panel panel_at(const Model* model, int64_t index) noexcept nogil:
    cdef int64_t begin = index * model.table.width
    return Panel(&model.side, model.ids + begin, min(model.table.width, model.n_vectors - begin),
                 model.panels + index * model.panel_bytes, NULL)


cdef void block_job(void* context, int64_t block, int64_t seat) noexcept nogil:
    cdef Call* call = <Call*>context
    load(call, call.seats + seat, block)
    if call.model.panels != NULL:
        evaluate(call.model, call.seats + seat, 0, call.model.n_panels)
    finish(call, call.seats + seat, block)


cdef void panels_job(void* context, int64_t chunk, int64_t seat) noexcept nogil:
    cdef Call* call = <Call*>context
    evaluate(call.model, call.seats, chunk * call.share,
             min((chunk + 1) * call.share, call.model.n_panels))


cdef inline double value_at(const Rows* rows, int64_t k) noexcept nogil:
    return (<const float*>rows.values)[k] if rows.single else (<const double*>rows.values)[k]


cdef void load(Call* call, Seat* seat, int64_t block) noexcept nogil:
    """Take up a block of queries. Without panels of values, work out their lines here."""
    cdef const Model* model = call.model
    cdef const Rows* rows = &call.side.rows
    cdef int64_t s, j, row
    seat.sources.ids = call.rows + block * call.block
    seat.sources.count = min(call.block, call.n_rows - block * call.block)
    if model.panels != NULL and model.words == NULL:
        model.table.load_sources(&model.kernel, &seat.sources)
        return
    for s in range(seat.sources.count):
        row = seat.sources.ids[s]
        if model.words != NULL:
            sum_postings(model, rows, row, seat.lines[s])
        else:
            for j in range(model.n_vectors):
                (<double*>seat.lines[s])[j] = value_at(rows, row * rows.n_columns + model.ids[j])


cdef void sum_postings(const Model* model, const Rows* rows, int64_t row, void* out) noexcept nogil:
    cdef int64_t real_bytes = model.table.real_bytes, padded = model.n_panels * model.table.width
    cdef int64_t k, word, middle, high, begin, count, low = 0
    memset(out, 0, padded * real_bytes)
    for k in range(rows.starts[row], rows.starts[row + 1]):
        word = (<int64_t*>rows.columns)[k] if rows.long_columns else (<int32_t*>rows.columns)[k]
        high = model.n_words
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if model.words[middle] < word else (low, middle)
        if low < model.n_words and model.words[low] == word:
            begin, count = model.first[low], model.first[low + 1] - model.first[low]
            model.table.add_postings(
                &model.kernel, value_at(rows, k), model.postings + begin * real_bytes,
                model.places + begin if count < padded else NULL, min(count, padded), out)


cdef void evaluate(const Model* model, Seat* seat, int64_t begin, int64_t end) noexcept nogil:
    cdef Sink sink = sink_of(&seat.lines[0], model.table.real_bytes == 4)
    cdef double totals[2 * BLOCK * 8]
    cdef Panel panel
    cdef int64_t index
    if model.is_fused:
        sink.rows, sink.totals = NULL, &totals[0]
    for index in range(begin, end):
        panel, sink.offset = panel_at(model, index), index * model.table.width
        if model.is_fused:
            sink.coef = model.coef + sink.offset * model.table.real_bytes
            if index % SLAB == 0:
                memset(totals, 0, seat.sources.count * model.table.width * (4 >> sink.single))
        model.table.evaluate(&model.kernel, &seat.sources, &panel, &sink)
        if model.is_fused and (index % SLAB == SLAB - 1 or index == end - 1):
            close_slab(seat, &sink, model.table.width // 4, index // SLAB)


cdef inline void close_slab(Seat* seat, const Sink* sink, int64_t lanes,
                            int64_t slab) noexcept nogil:
    cdef double total
    cdef int64_t s, k
    for s in range(2 * seat.sources.count):
        total = 0
        for k in range(s * lanes, (s + 1) * lanes):
            total += (<float*>sink.totals)[k] if sink.single else (<double*>sink.totals)[k]
        (<double*>seat.lines[s // 2])[2 * slab + s % 2] = total


cdef inline double only_value(const Model* model, const void* line, double* mass) noexcept nogil:
    cdef double total = 0
    cdef int64_t slab
    if not model.is_fused:
        return model.table.weigh(line, model.coef, model.n_vectors, mass)
    for slab in range(round_up(model.n_panels, SLAB) // SLAB):
        total += (<const double*>line)[2 * slab]
        mass[0] += (<const double*>line)[2 * slab + 1]
    return total


cdef void finish(Call* call, Seat* seat, int64_t block) noexcept nogil:
    cdef int64_t s, i, j, place, k = call.model.k
    cdef double value, mass
    cdef double* out
    cdef int result
    for s in range(seat.sources.count):
        place, mass = block * call.block + s, 0
        if call.model.n_outputs == 1:
            value = only_value(call.model, seat.lines[s], &mass) + call.intercepts[0]
            if call.winners == NULL:
                call.values[place] = value
            else:
                result = sign_of(call, place, value, mass)
                call.winners[place] = UNSETTLED if result == UNSETTLED else 1 - result
        elif call.winners != NULL:
            call.winners[place] = winner(call, place, seat.lines[s], seat.losses)
        else:
            out = call.values + place * call.model.n_outputs
            for i in range(call.model.n_outputs if k == 1 else 0):  # class 0's line against i + 1
                out[i] = class_sum(call.model, seat.lines[s], 0, i + 1, &mass) + call.intercepts[i]
            for i in range(k):
                for j in range(i + 1, k):
                    out[0] = pair_value(call, seat.lines[s], i, j, &mass)
                    out += 1


cdef inline double class_sum(const Model* model, const void* line, int64_t c, int64_t other,
                             double* mass) noexcept nogil:
    cdef int64_t begin = model.starts[c], size = model.table.real_bytes
    return model.table.weigh(<const char*>line + begin * size,
                             model.coef + ((other - (other > c)) * model.n_vectors + begin) * size,
                             model.starts[c + 1] - begin, mass)


cdef inline double pair_value(Call* call, const void* line, int64_t i, int64_t j,
                              double* mass) noexcept nogil:
    cdef const Model* model = call.model
    return (class_sum(model, line, i, j, mass) + class_sum(model, line, j, i, mass)
            + call.intercepts[i * (2 * model.k - i - 3) // 2 + j - 1])


cdef inline int sign_of(Call* call, int64_t place, double value, double mass) noexcept nogil:
    """1 for a value that is surely positive, 0 for one that surely is not, or UNSETTLED."""
    if call.bounds != NULL and not (
            fabs(value) > call.bounds[place] * mass + call.bounds[call.n_rows + place]):
        return UNSETTLED
    return value > 0 if value - value == 0 else UNSETTLED


cdef inline int outcome(Call* call, int64_t place, const void* line, int64_t c,
                        int64_t other) noexcept nogil:
    """1 if class c beats the other, 0 if it loses, or UNSETTLED. A 0 votes for the later class."""
    cdef double mass = 0, value = pair_value(call, line, min(c, other), max(c, other), &mass)
    cdef int sign = sign_of(call, place, value, mass)
    return sign if sign == UNSETTLED or c < other else 1 - sign


cdef int64_t winner(Call* call, int64_t place, const void* line, int64_t* losses) noexcept nogil:
    """The most votes are the fewest losses, which few of the k (k - 1) / 2 pairs can prove. Mostly
    the survivor of a knockout beats all. If not, a class plays on only while it might still win."""
    cdef int64_t c, other, allowed, k = call.model.k, best = 0
    cdef int64_t* played = losses + k  # the next opponent, negated once a pair was unsettled
    cdef int result = 1
    for c in range(1, k):
        best = best if outcome(call, place, line, best, c) == 1 else c
    for c in range(best):  # it has beaten those after it
        result = outcome(call, place, line, best, c)
        if result != 1:
            break
    if result == 1:
        return best
    memset(losses, 0, 16 * k)
    for allowed in range(k):
        for c in range(k):
            while losses[c] <= allowed and llabs(played[c]) < k:
                other = (best + llabs(played[c])) % k  # the strongest comes first
                result = 1 if other == c else outcome(call, place, line, c, other)
                losses[c] += result == 0
                played[c] = (llabs(played[c]) + 1) * (
                    -1 if played[c] < 0 or result == UNSETTLED else 1)
            if losses[c] <= allowed:
                return c if played[c] > 0 else UNSETTLED
    return UNSETTLED
