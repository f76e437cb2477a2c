@cython.final
cdef class Level:
    """A boxed dual, or a compact copy of the part of one that can still move.

    Variable v belongs to row v, or to row v - n_rows when rows have two. Its gain is its
    target less its row's score. Variables before `split` form one group, the rest another.
    """
    cdef Scratch scratch
    cdef Submatrix K
    cdef int64_t* ids
    cdef int64_t n_rows, n_variables, split
    cdef double* scores          # K @ coef, per row
    cdef double* mass            # K @ |coef|, which bounds the scores' rounding
    cdef double* positive        # the change in K @ max(coef, 0) that is on its way to them,
    cdef double* negative        # and that in K @ min(coef, 0); both are zero between uses
    cdef double* target
    cdef double* alpha
    cdef double* low
    cdef double* high
    cdef double* rise            # the target where the variable may rise, else -inf
    cdef double* fall            # minus the target where it may fall, else -inf
    cdef uint8_t* marks          # per variable; all zero between uses
    cdef bint is_outermost
    cdef double top[2][2]        # per group: the largest rise - score, and fall + score

    cdef int allocate(self, int64_t n_rows, int64_t n_variables, int64_t width) except -1:
        cdef int64_t padded = round_up(n_variables, width)
        self.scratch = Scratch()
        self.n_rows, self.n_variables = n_rows, n_variables
        cdef int64_t rows = round_up(n_rows, width)
        self.scores = <double*>self.scratch.take(8 * (5 * rows + 6 * padded) + n_variables, True)
        self.mass = self.scores + rows
        self.positive, self.negative = self.scores + 2 * rows, self.scores + 3 * rows
        self.ids = <int64_t*>(self.scores + 4 * rows)
        self.target = self.scores + 5 * rows
        self.alpha = self.target + padded
        self.low, self.high = self.target + 2 * padded, self.target + 3 * padded
        self.rise, self.fall = self.target + 4 * padded, self.target + 5 * padded
        self.marks = <uint8_t*>(self.target + 6 * padded)
        return 0

    cdef inline int64_t row(self, int64_t v) noexcept nogil:
        return v if v < self.n_rows else v - self.n_rows

    cdef inline double coef(self, int64_t row) noexcept nogil:
        if self.n_variables == self.n_rows:
            return self.alpha[row]
        return self.alpha[row] + self.alpha[row + self.n_rows]

    cdef void absorb(self) noexcept nogil:
        cdef double* scores = self.scores
        cdef double* mass = self.mass
        cdef double* positive = self.positive
        cdef double* negative = self.negative
        cdef int64_t i
        for i in range(self.n_rows):
            scores[i] += positive[i] + negative[i]
            mass[i] += positive[i] - negative[i]
        memset(positive, 0, 16 * (negative - positive))

    cdef inline void set_alpha(self, int64_t v, double value) noexcept nogil:
        self.alpha[v] = value
        self.rise[v] = self.target[v] if value < self.high[v] else -INFINITY
        self.fall[v] = -self.target[v] if value > self.low[v] else -INFINITY

    cdef inline bint is_free(self, int64_t v) noexcept nogil:
        return self.low[v] < self.alpha[v] < self.high[v]

    cdef int64_t count_free(self) noexcept nogil:
        cdef int64_t v, count = 0
        for v in range(self.n_variables):
            count += (self.low[v] < self.alpha[v]) & (self.alpha[v] < self.high[v])
        return count

    cdef inline int64_t n_runs(self) noexcept nogil:
        """Runs are the one or two ranges of variables with one group and consecutive rows."""
        return 2 if self.n_rows < self.n_variables or self.split < self.n_variables else 1

    cdef inline int64_t run_start(self, int64_t run) noexcept nogil:
        if run == 1:
            return min(self.n_rows, self.split)
        return 0 if run == 0 else self.n_variables

    cdef inline int64_t group_of(self, int64_t run) noexcept nogil:
        return run if self.split < self.n_variables else 0

    cdef inline double gap(self) noexcept nogil:
        return max(self.top[0][0] + self.top[0][1], self.top[1][0] + self.top[1][1])

    cdef int64_t mark_within(self, const Table* table, const double* middles,
                             double distance) noexcept nogil:
        """Mark only the rows with a variable that would violate if its group's gains met
        `distance` to either side of `middles`. Return how many they are."""
        cdef int64_t run, side, begin, i, count = 0
        memset(self.marks, 0, self.n_rows)
        for run in range(self.n_runs()):
            begin = self.run_start(run)
            for side in range(2):
                table.mark_above(
                    self.scores + self.row(begin), (self.fall if side else self.rise) + begin,
                    2 * side - 1, self.run_start(run + 1) - begin,
                    middles[self.group_of(run)] * (1 - 2 * side) - distance,
                    self.marks + self.row(begin))
        for i in range(self.n_rows):
            count += self.marks[i]
        return count

    cdef int64_t mark_nearest(self, const Table* table, const double* middles, double near,
                              int64_t most) noexcept nogil:
        """`mark_within` the distance, beyond `near`, that takes in nearly `most` rows."""
        cdef double far = INFINITY, distance
        cdef int64_t count
        for _ in range(16):
            distance = min(4 * near, 0.5 * (near + far))
            count = self.mark_within(table, middles, distance)
            if 0.8 * most <= count <= most:
                return count
            near, far = (distance, far) if count < most else (near, distance)
        return self.mark_within(table, middles, near)

    cdef int64_t count_violators(self, const Table* table) noexcept nogil:
        cdef double[2] middles = [self.middle(0), self.middle(1)]
        cdef int64_t count = self.mark_within(table, middles, 0)
        memset(self.marks, 0, self.n_rows)
        return count

    cdef int64_t count_support(self) noexcept nogil:
        cdef int64_t i, count = 0
        for i in range(self.n_rows):
            count += self.coef(i) != 0
        return count

    cdef int64_t mark_sample(self, int64_t spacing) noexcept nogil:
        """Mark one row of each `spacing`; the jitter keeps periodic rows from biasing them."""
        cdef int64_t k, count = self.n_rows // spacing
        for k in range(count):
            self.marks[k * spacing + (k * 40503 & 65535) * spacing // 65536] = 1
        return count

    cdef double free_level(self, int64_t group) noexcept nogil:
        """The mean gain of a group's free variables, which outliers sway less than its middle."""
        cdef int64_t v, count = 0
        cdef double total = 0
        for v in range(group * self.split, self.n_variables if group else self.split):
            if self.is_free(v):
                total, count = total + self.target[v] - self.scores[self.row(v)], count + 1
        return total / count if count else self.middle(group)

    cdef int64_t thin_out(self, double share, uint64_t seed) noexcept nogil:
        """Keep the marks of the free rows, and at random that share of the others'."""
        cdef int64_t i, count = 0
        for i in range(self.n_rows):
            seed = seed * 6364136223846793005ULL + 1442695040888963407ULL
            self.marks[i] &= ((seed >> 40) < share * 16777216) | self.is_free(i) | self.is_free(
                i + self.n_variables - self.n_rows)
            count += self.marks[i]
        return count

    cdef bint is_at_zero(self) noexcept nogil:
        cdef int64_t v
        for v in range(self.n_variables):
            if self.alpha[v] != 0:
                return False
        return True

    cdef inline double middle(self, int64_t group) noexcept nogil:
        """The gain that a group's free variables are converging on."""
        cdef double up = self.top[group][0], down = -self.top[group][1]
        if up == -INFINITY:
            return down if down < INFINITY else 0
        return up if down == INFINITY else 0.5 * (up + down)

    cdef void gather(self, Level parent) noexcept nogil:
        """Fill this level with the parent's marked rows."""
        cdef int64_t v, k = 0
        self.split = 0
        for v in range(parent.n_variables):
            if parent.marks[parent.row(v)]:
                if v < parent.n_rows:
                    self.ids[k] = parent.ids[v]
                    self.scores[k], self.mass[k] = parent.scores[v], parent.mass[v]
                self.target[k], self.low[k] = parent.target[v], parent.low[v]
                self.high[k] = parent.high[v]
                self.set_alpha(k, parent.alpha[v])
                self.split += v < parent.split
                k += 1
        if self.split == 0:
            self.split = self.n_variables
