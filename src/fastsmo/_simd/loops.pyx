"""One instruction set's and one precision's build of every inner loop."""
from cpython.pycapsule cimport PyCapsule_New
from libc.math cimport INFINITY, expl, fabs, fabsl, sqrt, sqrtl, tanhl
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

from fastsmo._simd.table cimport *

include "vector.pxi"
include "rows.pxi"
include "gram.pxi"
include "packing.pxi"
include "links.pxi"
include "kernels.pxi"
include "face.pxi"
include "pairs.pxi"
include "hessian.pxi"
include "smoothing.pxi"
include "descent.pxi"
include "subgradient.pxi"

cdef Table table = Table(
    real_bytes=sizeof(real), width=WIDTH,
    moments=moments, dots=dots, group_dots=group_dots, add_rows=add_rows, add_outer=add_outer,
    dot_one=dot_one, add_one=add_one, add_gram=add_gram,
    load_sources=load_sources, pack_panel=pack_panel, release_panel=release_panel,
    evaluate=evaluate, add_weighted=add_weighted, add_postings=add_postings, weigh=weigh,
    exact_value=exact_value, pack_norms=pack_norms,
    pair_steps=pair_steps, bucket_maxima=bucket_maxima, mark_above=mark_above,
    advance=advance, slope=slope, shuffle=shuffle, sweep=sweep, stream=stream,
    extrapolate=extrapolate, tile_dots=tile_dots, group_adds=group_adds,
)
capsule = PyCapsule_New(&table, NULL, NULL)
