"""Coordinate descent on a quadratic with an L1 penalty."""
from libc.math cimport fabs
from libc.stdint cimport int64_t


def sweep_lasso(const double[:, ::1] H, double[::1] gradient, double[::1] w, double goal,
                int64_t max_sweeps):
    """Lower the quadratic with Hessian `H` and this `gradient` at `w`, plus |w|_1, in place.

    Return the largest violation of the optimality conditions that the last sweep met.
    """
    cdef int64_t i, j, size = w.shape[0]
    cdef double free, new, move, worst = 0
    if not H.shape[0] == H.shape[1] == gradient.shape[0] == size:
        raise ValueError("The arrays differ in length.")
    with nogil:
        for _ in range(max_sweeps):
            worst = 0
            for j in range(size):
                free = w[j] * H[j, j] - gradient[j]
                new = (free - min(max(free, -1.0), 1.0)) / H[j, j]
                move = new - w[j]
                if move != 0:
                    worst = max(worst, fabs(move) * H[j, j])
                    w[j] = new
                    for i in range(size):
                        gradient[i] += move * H[j, i]
            if worst <= goal:
                break
    return worst
