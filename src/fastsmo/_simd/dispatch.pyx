"""Choose the instruction set, once, at import."""
import importlib
import os

from cpython.pycapsule cimport PyCapsule_GetPointer


cdef extern from "cpu.h":
    int best_simd_level()

available = ("baseline", "avx2", "avx512")[:best_simd_level() + 1]
level = os.environ.get("FASTSMO_SIMD") or available[len(available) - 1]
if level not in available:
    raise ImportError(
        f"FASTSMO_SIMD={level!r} is not a level that this processor has: "
        f"choose from {', '.join(available)}."
    )


cdef const Table* load(str precision) except NULL:
    module = importlib.import_module(f"fastsmo._simd.{level}_{precision}")
    return <const Table*>PyCapsule_GetPointer(module.capsule, NULL)


cdef const Table* singles = load("float32")
cdef const Table* doubles = load("float64")


cdef const Table* table_for(bint single) noexcept nogil:
    return singles if single else doubles
