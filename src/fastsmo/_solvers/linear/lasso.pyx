"""Minimise gradient . d + d . H d / 2 + |w + d|_1, and judge a point of an L1 problem."""
cimport cython
from libc.math cimport copysign, fabs, hypot, sqrt
from libc.stdint cimport int64_t, uint64_t

import numpy as np

from fastsmo._simd.dispatch cimport table_for
from fastsmo._simd.table cimport GROUP, Table
from fastsmo._parallel.team cimport Team
from fastsmo._data.matrix cimport Matrix


cdef inline double best_weight(double w, double gradient, double curvature) noexcept nogil:
    cdef double free = w * curvature - gradient
    return (free - min(max(free, -1.0), 1.0)) / curvature


def survey(const double[:, :] W, const double[:, :] V, const double[:] loss):
    """Return a line each of the penalties, the relative gaps, the largest violations of
    v_j in the subdifferential of |w_j|, and the amounts by which some |v_j| exceeds 1."""
    if not (W.shape[0] == V.shape[0] == loss.shape[0] and W.shape[1] == V.shape[1]):
        raise ValueError("The arrays differ in shape.")
    out = np.empty((4, W.shape[0]))
    cdef double[:, ::1] lines = out
    cdef double penalty, product, top, worst
    cdef int64_t p, j
    for p in range(W.shape[0]):
        penalty, product, top, worst = 0, 0, 1, 0
        for j in range(W.shape[1]):
            top = max(top, fabs(V[p, j]))
            if W[p, j] != 0:
                penalty += fabs(W[p, j])
                product += W[p, j] * V[p, j]
                worst = max(worst, fabs(V[p, j] - copysign(1, W[p, j])))
        lines[0, p], lines[2, p], lines[3, p] = penalty, max(worst, top - 1), top - 1
        lines[1, p] = (penalty - product / top + (1 - 1 / top) ** 2 * loss[p]) / (
            penalty + loss[p] + 1e-300)
    return out


def solve_lasso(const double[:, :] upper, double damping, const double[::1] gradient,
                double[::1] w, double goal, Team team not None):
    """Improve w in place, until no violation exceeds `goal`. H is given by its upper triangle,
    and its diagonal is raised by `damping` times itself.

    Coordinate descent gets about as long as it takes to factor H; then active sets take over.
    """
    cdef int64_t i, j, size = w.shape[0]
    if not upper.shape[0] == upper.shape[1] == gradient.shape[0] == size:
        raise ValueError("The arrays differ in length.")
    cdef double[:, ::1] H = np.empty((size, size))
    cdef double[::1] trial = np.array(w), slopes = np.array(gradient)
    cdef double new, move, worst = 0
    with nogil:
        for i in range(size):
            for j in range(i, size):
                H[i, j] = H[j, i] = upper[i, j]
            H[i, i] = fabs(H[i, i]) * (1 + damping) + 1e-30
        for _ in range(8 + size // 20):
            worst = 0
            for j in range(size):
                new = best_weight(trial[j], slopes[j], H[j, j])
                move, trial[j] = new - trial[j], new
                if move != 0:
                    worst = max(worst, fabs(move) * H[j, j])
                    add_multiple(&slopes[0], move, &H[j, 0], size)
            team.poll()
            if worst <= goal:
                break
    if worst <= goal:
        w[:] = trial
    else:
        ActiveSet(H, np.array(gradient), w).solve(goal, team)


cdef inline void add_multiple(double* onto, double factor, const double* values,
                              int64_t count) noexcept nogil:
    cdef int64_t i
    for i in range(count):
        onto[i] += factor * values[i]


@cython.final
cdef class ActiveSet:
    """The method of Osborne, Presnell and Turlach (2000). With the signs of the weights in use
    held fixed the model is quadratic. Go toward its minimum, dropping any weight that reaches 0;
    once there, take in the worst violator. R^T R = H on the set is updated for each change."""
    cdef const double[:, ::1] H
    cdef double[:, ::1] R
    cdef double[::1] gradient, w, signs, move
    cdef int64_t[::1] members
    cdef int64_t count, size

    def __init__(self, H, gradient, w):
        self.H, self.gradient, self.w, self.size = H, gradient, w, len(w)
        self.R, self.members = np.empty((self.size, self.size)), np.empty(self.size, np.int64)
        self.signs, self.move = np.zeros((2, self.size))

    cdef solve(self, double goal, Team team):
        cdef int64_t j, worst
        with nogil:
            for j in range(self.size):
                if self.w[j] != 0:
                    self.take(j, copysign(1, self.w[j]))
                    team.poll()
            for _ in range(50 + 6 * self.size):
                team.poll()
                if not self.step():
                    continue
                worst = -1
                for j in range(self.size):
                    if self.signs[j] == 0 and fabs(self.gradient[j]) > (
                            1 + goal if worst < 0 else fabs(self.gradient[worst])):
                        worst = j
                if worst < 0:
                    break
                self.take(worst, -copysign(1, self.gradient[worst]))

    cdef double forward(self) noexcept nogil:
        """Divide `move` by R^T in place, and return its squared length."""
        cdef int64_t a
        cdef double total = 0
        for a in range(self.count):
            self.move[a] /= self.R[a, a]
            total += self.move[a] ** 2
            add_multiple(&self.move[a] + 1, -self.move[a], &self.R[a, a] + 1, self.count - a - 1)
        return total

    cdef void take(self, int64_t j, double sign) noexcept nogil:
        cdef int64_t a, last = self.count
        for a in range(last):
            self.move[a] = self.H[j, self.members[a]]
        self.R[last, last] = sqrt(max(self.H[j, j] - self.forward(), 1e-15 * self.H[j, j]))
        for a in range(last):
            self.R[a, last] = self.move[a]
        self.members[last], self.signs[j], self.count = j, sign, last + 1

    cdef void drop(self, int64_t place) noexcept nogil:
        """Close up R's columns, and rotate away what that leaves below the diagonal."""
        cdef int64_t a, b
        cdef double length, cosine, sine, above
        self.w[self.members[place]] = self.signs[self.members[place]] = 0
        self.count -= 1
        for a in range(self.count + 1):
            for b in range(max(place, a - 1), self.count):
                self.R[a, b] = self.R[a, b + 1]
        for a in range(place, self.count):
            self.members[a] = self.members[a + 1]
            length = hypot(self.R[a, a], self.R[a + 1, a])
            cosine, sine = self.R[a, a] / length, self.R[a + 1, a] / length
            for b in range(a, self.count):
                above = self.R[a, b]
                self.R[a, b] = cosine * above + sine * self.R[a + 1, b]
                self.R[a + 1, b] = cosine * self.R[a + 1, b] - sine * above

    cdef bint step(self) noexcept nogil:
        """Return whether it reached the minimum for these signs."""
        cdef int64_t a, b, j, first = -1
        cdef double total, length = 1
        for a in range(self.count):
            self.move[a] = -self.gradient[self.members[a]] - self.signs[self.members[a]]
        self.forward()
        for a in range(self.count - 1, -1, -1):
            total, j = self.move[a], self.members[a]
            for b in range(self.count - 1, a, -1):
                total -= self.R[a, b] * self.move[b]
            self.move[a] = total / self.R[a, a]
            if (self.w[j] + length * self.move[a]) * self.signs[j] < 0:
                length, first = -self.w[j] / self.move[a], a
        for a in range(self.count):
            j = self.members[a]
            self.w[j] += length * self.move[a]
            add_multiple(&self.gradient[0], length * self.move[a], &self.H[j, 0], self.size)
        if first >= 0:
            self.drop(first)
        return first < 0


def sweep_factor(Matrix F not None, const double[::1] gradient, double[::1] w, double goal,
                 int64_t max_sweeps, Team team not None):
    """Coordinate descent on w in place, where H = F @ F.T is never formed. Return the largest
    violation that the last sweep met."""
    if not F.n_rows == gradient.shape[0] == w.shape[0]:
        raise ValueError("The arrays differ in length.")
    cdef const Table* table = table_for(False)
    cdef const double[::1] curvatures = F.moments(team)[1] + 1e-30
    cdef double[::1] image = np.zeros(F.n_columns + GROUP)  # F.T @ the moves so far
    cdef int64_t[::1] order = np.arange(F.n_rows, dtype=np.int64)
    cdef uint64_t random = 0
    cdef int64_t k, j
    cdef double new, move, worst = 0
    with nogil:
        for _ in range(max_sweeps):
            worst = 0
            table.shuffle(&order[0], F.n_rows, &random)
            for k in range(F.n_rows):
                j = order[k]
                new = best_weight(w[j], gradient[j] + table.dot_one(&F.rows, j, &image[0]),
                                  curvatures[j])
                move, w[j] = new - w[j], new
                if move != 0:
                    worst = max(worst, fabs(move) * curvatures[j])
                    table.add_one(&F.rows, j, move, &image[0])
            team.poll()
            if worst <= goal:
                break
    return worst
