"""Sums in more than float64's precision, for the rows whose bounds float64 leaves open."""
from libc.float cimport DBL_EPSILON, LDBL_EPSILON
from libc.math cimport fabs, fabsl
from libc.stdint cimport int64_t

import numpy as np

from fastsmo._data.matrix cimport Matrix
from fastsmo._kernels.tiles cimport kernel_of
from fastsmo._kernels.values cimport checked_doubles, checked_ids
from fastsmo._parallel.scratch cimport address
from fastsmo._parallel.team cimport Team
from fastsmo._simd.dispatch cimport table_for
from fastsmo._simd.table cimport Kernel, Rows

cdef struct Sums:
    const Kernel* kernel         # NULL if `targets` are the kernel values themselves
    const Rows* targets
    const int64_t* target_ids
    int64_t n_targets
    const Rows* sources
    const int64_t* source_ids
    int64_t n_sources
    const double* coef
    double n_roundings
    double* out


cdef inline double stored_value(const Rows* rows, int64_t k) noexcept nogil:
    return (<const float*>rows.values)[k] if rows.single else (<const double*>rows.values)[k]


def exact_scores(kernel, Matrix targets not None, target_ids, Matrix sources not None, source_ids,
                 coef, Team team not None):
    """K(targets, sources) @ coef in long double, a bound on each result's error, and the sum of
    its terms' sizes. Where long double is float64, the bounds say so."""
    cdef Kernel function
    cdef const Kernel* given = NULL
    if kernel is not None:
        function, given = kernel_of(kernel), &function
    out = np.empty((3, len(target_ids)))
    cdef Sums job = Sums(
        given, &targets.rows,
        checked_ids(target_ids, targets.n_rows), len(target_ids), &sources.rows,
        checked_ids(source_ids, targets.n_columns if kernel is None else sources.n_rows),
        len(source_ids), checked_doubles(coef, len(source_ids)),
        0 if kernel is None else 10 + min(targets.longest_row + sources.longest_row,
                                          targets.n_columns),
        <double*>address(out))
    with nogil:
        team.run(score_job, &job, job.n_targets, 10 * job.n_roundings * job.n_sources)
    return tuple(out)


cdef void score_job(void* context, int64_t place, int64_t seat) noexcept nogil:
    cdef Sums* job = <Sums*>context
    cdef long double term, moved, total = 0, lost = 0
    cdef double sensitivity = 0, error = 0, mass = 0
    cdef int64_t s, row = job.target_ids[place]
    for s in range(job.n_sources):
        if job.kernel == NULL:
            term = stored_value(job.targets, row * job.targets.n_columns + job.source_ids[s])
        else:
            term = table_for(False).exact_value(job.kernel, job.targets, row, job.sources,
                                                job.source_ids[s], &sensitivity)
        term *= job.coef[s]
        mass += <double>fabsl(term)
        error += fabs(job.coef[s]) * sensitivity
        moved = total + (term - lost)  # Kahan's summation, which loses two roundings a term
        lost, total = (moved - total) - (term - lost), moved
    job.out[place] = <double>total
    job.out[job.n_targets + place] = <double>(
        LDBL_EPSILON / 2 * (job.n_roundings * error + 4 * mass) + DBL_EPSILON * fabsl(total))
    job.out[2 * job.n_targets + place] = mass
