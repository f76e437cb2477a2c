# Rows on their way into working precision: sources end to end, and targets transposed in panels.

cdef void load_sources(const Kernel* kernel, Sources* sources) noexcept nogil:
    """Convert as many of the listed rows as fit, and cut `count` down to that."""
    cdef real* values = <real*>sources.values
    cdef int32_t* columns = sources.columns
    cdef const double* center = kernel.center
    cdef double scale = kernel.scale
    cdef Row row
    cdef real x
    cdef int64_t s, k, used = 0, begin
    sources.starts[0] = 0
    for s in range(sources.count):
        row = row_of(&sources.side.rows, sources.ids[s])
        if used + row.count > sources.capacity:
            sources.count = s
            return
        if s + 2 < sources.count:
            prefetch_row(&sources.side.rows, sources.ids[s + 2])
        begin = used
        if row.columns != NULL:
            for k in range(row.count):
                values[begin + k] = <real>(value_at(row, k) * scale)
                columns[begin + k] = <int32_t>stored_column(row, k)
        else:
            for k in range(row.count):
                values[begin + k] = <real>((value_at(row, k) - center[k]) * scale)
        if row.columns == NULL and columns != NULL:
            for k in range(row.count):
                x = values[begin + k]
                values[used] = x
                columns[used] = <int32_t>k
                used += x != 0
        else:
            used += row.count
        sources.starts[s + 1] = used


cdef void pack_norms(Panel* panel) noexcept nogil:
    cdef int64_t lane
    for lane in range(WIDTH):
        (<real*>panel.values)[lane] = (
            <real>panel.side.norms[panel.ids[lane]] if lane < panel.count else 0)


cdef void pack_panel(const Kernel* kernel, Panel* panel) noexcept nogil:
    cdef real* lines = <real*>panel.values + WIDTH
    pack_norms(panel)
    if panel.slots != NULL:
        pack_sparse(kernel.scale, panel, lines)
    elif panel.side.rows.columns != NULL:
        scatter(kernel.scale, panel, NULL, panel.side.rows.n_columns, lines)
    else:
        pack_dense(kernel.scale, kernel.center, panel, lines)


cdef inline void transpose(vec* square) noexcept nogil:
    """Each pass zips the first half of the lines with the second; log2(LANES) of them do it."""
    cdef vec before[LANES]
    cdef int k, _
    for _ in range((LANES > 1) + (LANES > 2) + (LANES > 4) + (LANES > 8)):
        for k in range(LANES):
            before[k] = square[k]
        for k in range(LANES // 2):
            square[2 * k] = zipped(before[k], before[k + LANES // 2], 0)
            square[2 * k + 1] = zipped(before[k], before[k + LANES // 2], LANES // 2)


cdef inline vec moved_values(Row row, int64_t begin, const double* center, double scale,
                             bint is_last) noexcept nogil:
    """(x - center) * scale for a vector of columns, which if it `is_last` may be cut short."""
    cdef dvec parts[2]
    cdef int64_t k
    cdef int v
    for v in range(LANES // DOUBLE_LANES):
        k = begin + v * DOUBLE_LANES
        if not is_last or k + DOUBLE_LANES <= row.count:
            parts[v] = values_at(row, k) - (<const dvec*>(center + k))[0]
        elif k < row.count:
            parts[v] = values_from(row, k) - first_doubles(center + k, row.count - k)
        else:
            parts[v] = dsplat(0)
        parts[v] = parts[v] * dsplat(scale)
    return narrowed(parts)


cdef inline void pack_dense(double scale, const double* center, const Panel* panel,
                            real* lines) noexcept nogil:
    """A square of LANES rows and columns at a time. Spare lanes are zeros."""
    cdef Rows rows = panel.side.rows
    cdef const int64_t* ids = panel.ids
    cdef vec square[LANES]
    cdef int64_t first, begin, depth = rows.n_columns, count = panel.count
    cdef int64_t size = 4 if rows.single else 8
    cdef Row row
    cdef int k, v
    for v in range(4):
        first, begin = v * LANES, 0
        while begin < depth:
            for k in range(LANES):
                square[k] = splat(0)
                if first + k < count:
                    row = Row(rows.values, NULL, ids[first + k] * depth, depth, rows.single, False)
                    prefetch(<const char*>row.values + (row.begin + begin + 4 * LANES) * size)
                    square[k] = moved_values(row, begin, center, scale, begin + LANES > depth)
            transpose(square)
            for k in range(LANES):
                if begin + k < depth:
                    (<vec*>(lines + (begin + k) * WIDTH))[v] = square[k]
            begin += LANES


cdef inline void pack_sparse(double scale, const Panel* panel, real* lines) noexcept nogil:
    """Give a line only to the columns that these rows use."""
    cdef int32_t* slots = panel.slots
    cdef Row row
    cdef int64_t lane, k, column
    cdef int32_t used = 1, slot
    for lane in range(panel.count):
        row = row_of(&panel.side.rows, panel.ids[lane])
        for k in range(row.count):
            column = stored_column(row, k)
            slot = slots[column]
            slots[column] = slot + used * (slot == 0)
            used += slot == 0
    scatter(scale, panel, slots, used, lines)


cdef inline void scatter(double scale, const Panel* panel, const int32_t* slots, int64_t n_lines,
                         real* lines) noexcept nogil:
    """Write sparse rows onto lines of zeros; without `slots`, each column has its own."""
    cdef Row row
    cdef int64_t lane, k, line
    memset(lines, 0, n_lines * WIDTH * sizeof(real))
    for lane in range(panel.count):
        if lane + 4 < panel.count:
            prefetch_row(&panel.side.rows, panel.ids[lane + 4])
        row = row_of(&panel.side.rows, panel.ids[lane])
        for k in range(row.count):
            line = stored_column(row, k) if slots == NULL else slots[stored_column(row, k)]
            lines[line * WIDTH + lane] = <real>(value_at(row, k) * scale)


cdef void release_panel(Panel* panel) noexcept nogil:
    """Set the slots back to zero for the next panel."""
    cdef Row row
    cdef int64_t lane, k
    if panel.slots != NULL:
        for lane in range(panel.count):
            row = row_of(&panel.side.rows, panel.ids[lane])
            for k in range(row.count):
                panel.slots[stored_column(row, k)] = 0
