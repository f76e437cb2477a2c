"""The state of dual coordinate descent between its passes over the data."""
cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint8_t, uint64_t

import numpy as np

from fastsmo._simd.dispatch cimport table_for
from fastsmo._simd.table cimport GROUP, Descent, Loss
from fastsmo._parallel.scratch cimport Scratch, address, round_up
from fastsmo._parallel.team cimport Team
from fastsmo._data.matrix cimport Matrix

GROUP_SIZE = GROUP
cdef double PATIENCE = 0.1       # of the last sweep's largest violation


@cython.final
cdef class DualDescent:
    """Dual coordinate descent with shrinking, for a few problems that share each pass."""
    cdef Matrix matrix
    cdef Team team
    cdef Scratch scratch
    cdef Descent state
    cdef object arrays
    cdef int64_t stride
    cdef uint8_t* usable         # per row: the problems in which it has a cost
    cdef uint8_t unfinished
    cdef readonly double passes  # rows visited, over the rows there are

    def __init__(self, Matrix matrix not None, problems, squared_norms, uint64_t seed, Team team):
        cdef int64_t p, i, k = len(problems.target), n = matrix.n_rows
        if not (0 < k <= GROUP and problems.target.shape == problems.cost.shape == (k, n)
                and squared_norms.shape == (n,)):
            raise ValueError("The problems do not match the matrix.")
        self.matrix, self.team, self.scratch = matrix, team, Scratch()
        self.arrays = [np.ascontiguousarray(array, np.float64)
                       for array in (problems.target.T, problems.cost.T, squared_norms)]
        cdef Descent* state = &self.state
        state.target = <const double*>address(self.arrays[0])
        state.cost = <const double*>address(self.arrays[1])
        state.squared_norms = <const double*>address(self.arrays[2])
        state.loss = Loss(problems.loss.one_sided, problems.loss.squared, problems.loss.epsilon)
        state.n_problems, state.random = k, seed
        state.interleaved = matrix.is_sparse and k > 1
        self.stride = round_up(matrix.n_columns + 1, GROUP)
        state.weights = <double*>self.scratch.take(
            8 * (self.stride + 1) * (GROUP if state.interleaved else k) + 64, True)
        self.arrays.append(np.zeros((n, k)))
        state.alpha = <double*>address(self.arrays[3])
        state.order = <int64_t*>self.scratch.take(8 * n)
        state.active = <uint8_t*>self.scratch.take(n)
        self.usable = <uint8_t*>self.scratch.take(n, True)
        for i in range(n):
            for p in range(k):
                self.usable[i] |= (state.cost[i * k + p] > 0) << p
        for p in range(k):
            state.shrink_at[p], state.cap[p] = INFINITY, problems.caps()[p]
        self.unfinished = (1 << k) - 1
        self.unshrink()

    def start_from(self, alpha):
        """Begin at these feasible dual variables, (problem, row)."""
        cdef const double[:, :] W = self.matrix.combine(alpha, self.team)
        cdef int64_t p, j
        self.alpha()[...] = alpha
        for p in range(self.state.n_problems):
            for j in range(self.matrix.n_columns + 1):
                self.weight(p, j)[0] = W[p, j]

    def alpha(self):
        return self.arrays[3].T

    cdef inline double* weight(self, int64_t p, int64_t j) noexcept:
        return self.state.weights + (
            j * GROUP + p if self.state.interleaved else p * self.stride + j)

    def weights(self):
        cdef int64_t p, j, k = self.state.n_problems, length = self.matrix.n_columns + 1
        W = np.empty((k, length))
        cdef double[:, ::1] out = W
        for j in range(length):
            for p in range(k):
                out[p, j] = self.weight(p, j)[0]
        return W

    def improve(self, const double[::1] goals, double max_passes):
        """Sweep the rows that are active until each problem's running gap meets its goal.
        A problem whose goal is infinite is finished, and is left as it is from now on."""
        cdef Descent* state = &self.state
        cdef int64_t p, i, k = state.n_problems
        cdef uint8_t busy
        for p in range(k):
            if goals[p] == INFINITY:
                self.unfinished &= ~(1 << p)
        busy = self.unfinished
        with nogil:
            while busy and self.passes < max_passes:
                for i in range(state.n_active):
                    state.active[state.order[i]] &= busy
                table_for(False).shuffle(state.order, state.n_active, &state.random)
                self.sweep()
                for p in range(k):
                    if busy >> p & 1:
                        state.shrink_at[p] = PATIENCE * state.violation[p]
                    if state.gap[p] <= goals[p]:
                        busy &= ~(1 << p)

    def audit(self):
        """Return the unfinished problems' objectives and true duality gaps; wake what needs it."""
        cdef int64_t p, k = self.state.n_problems
        with nogil:
            self.unshrink()
            self.state.auditing = True
            self.sweep()
            self.state.auditing = False
        out = np.array([[self.state.total_loss[p], self.state.gap[p]] for p in range(k)]).T
        cdef double[:] objectives = out[0]
        cdef int64_t j
        for j in range(self.matrix.n_columns + 1):
            for p in range(k):
                objectives[p] += 0.5 * self.weight(p, j)[0] ** 2
        return out

    cdef void unshrink(self) noexcept nogil:
        cdef int64_t i
        self.state.n_active = self.matrix.n_rows
        for i in range(self.matrix.n_rows):
            self.state.order[i] = i
            self.state.active[i] = self.usable[i] & self.unfinished

    cdef int sweep(self) except -1 nogil:
        cdef Descent* state = &self.state
        cdef int64_t p, begin = 0, kept = 0, length = self.matrix.rows_between_polls()
        for p in range(GROUP):
            state.violation[p] = state.gap[p] = state.total_loss[p] = 0
        while begin < state.n_active:
            kept = table_for(False).sweep(&self.matrix.rows, state, begin,
                                          min(begin + length, state.n_active), kept)
            begin += length
            self.team.poll()
        self.passes += (state.n_active + 1.0) / (self.matrix.n_rows + 1.0)
        state.n_active = kept
        return 0
