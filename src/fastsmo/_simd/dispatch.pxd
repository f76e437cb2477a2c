from fastsmo._simd.table cimport Table


cdef const Table* table_for(bint single) noexcept nogil
