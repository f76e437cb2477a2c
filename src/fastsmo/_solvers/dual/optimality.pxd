from libc.stdint cimport int64_t


cdef struct Group:               # variables whose sum is fixed
    const double* target
    const double* low
    const double* high
    double* alpha
    const double* scores
    const double* errors         # bounds on the scores'; NULL to take them as exact
    int64_t n_rows               # variable v has the score v, or v - n_rows
    int64_t begin
    int64_t end

cdef struct Window:              # of a group's gains
    double up                    # the largest among the variables that may rise
    double down                  # the smallest among those that may fall
    double level                 # the free variables' mean; with none, the middle of the two
    double gap                   # up - down, with all the errors against it
    double bound                 # the same, widened to cover the level


cdef Window window_of(Group group) noexcept nogil
cdef void snap_group(Group group, double limit) noexcept nogil
