from libc.stdint cimport int64_t


cdef struct Window:              # one group's gains
    double up                    # the largest among the variables that may rise
    double down                  # the smallest among those that may fall
    double level                 # the free variables' mean; with none, the middle of the two


cdef Window window_of(const double* target, const double* scores, int64_t n_rows,
                      const double* alpha, const double* low, const double* high,
                      int64_t begin, int64_t end) noexcept nogil
