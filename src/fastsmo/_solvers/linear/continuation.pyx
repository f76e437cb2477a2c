"""What Newton's method decides for each problem: when to stop, and how wide its band should be.

These are a few dozen operations on single numbers, which as array operations would take as long
as the rest of a small fit.
"""
cimport cython
from libc.math cimport INFINITY, isfinite
from libc.stdint cimport int64_t

import numpy as np

from fastsmo._parallel.scratch cimport Scratch

cdef struct Record:
    double objective, row_gap  # at the current point
    double least_gap
    double narrowest           # width
    int64_t idle, crawling     # steps that did not close the gap, and short steps in a row
    double patience            # with short steps


@cython.final
cdef class Continuation:
    """Fills in `result`, and changes `widths`. Each method takes a line per live problem."""

    cdef Scratch scratch
    cdef Record* records
    cdef double[:, :] weights
    cdef double[::1] widths, gap
    cdef int64_t[::1] n_iter
    cdef object converged
    cdef double own_width, tol

    def __init__(self, result, widths, double own_width, double tol):
        self.weights, self.gap, self.n_iter = result.weights, result.gap, result.n_iter
        self.converged, self.widths, self.own_width = result.converged, widths, own_width
        self.tol = max(tol, 1e-15)
        self.scratch = Scratch()
        self.records = <Record*>self.scratch.take(len(widths) * sizeof(Record))
        cdef int64_t p
        for p in range(self.widths.shape[0]):
            self.records[p] = Record(
                objective=0, row_gap=0, least_gap=INFINITY,
                narrowest=1e-9 * min(self.widths[p], 1.0), idle=0, crawling=0, patience=2)

    def review(self, const int64_t[::1] live, const double[:, :] W, const double[:] objective,
               const double[:] row_gap, const double[:] squared_gradient, int64_t n_iter):
        """Take note of the point W. Return the largest gap, and the lines that are unfinished."""
        cdef int64_t line, p
        cdef Record* record
        cdef double own_gap, gap, largest = 0
        unfinished = []
        for line in range(live.shape[0]):
            p = live[line]
            record = &self.records[p]
            record.objective, record.row_gap = objective[line], row_gap[line]
            own_gap = record.row_gap + squared_gradient[line] / 2
            if not isfinite(record.objective + own_gap):
                raise ValueError("The data overflow float64. Scale them, as StandardScaler does.")
            self.weights[p, :] = W[line, :]
            gap = own_gap / (record.objective + 1e-300)
            if gap < 0.9 * record.least_gap:
                record.idle, record.least_gap = 0, gap
            self.gap[p], self.n_iter[p], largest = gap, n_iter, max(largest, gap)
            if gap <= self.tol / (1 + self.tol):
                self.converged[p] = True
            elif record.idle < 5:
                unfinished.append(line)
        return largest, unfinished

    def adapt(self, const int64_t[::1] live, const double[:] steps, const double[:] descent,
              const double[:] squared_weights):
        """Judge the steps just taken. Return a mask of the bands to recenter, if there are any."""
        cdef int64_t line, p
        cdef Record* record
        cdef double length
        cdef bint negligible, settled, narrow, widen
        chosen = None
        for line in range(live.shape[0]):
            p = live[line]
            record = &self.records[p]
            # The smoothed objective sets the scale of rounding; a step below it has no length.
            negligible = descent[line] * steps[line] <= 1e-15 * max(
                record.objective - record.row_gap, squared_weights[line])
            length = 1 if negligible else steps[line]
            settled = length > 0.8 and record.row_gap > max(
                0.6 * self.tol * record.objective, descent[line])
            narrow = settled and self.widths[p] > record.narrowest
            record.idle += not narrow and (settled or negligible)
            # Short steps mean that rows enter the band one by one; a wider one takes them together.
            record.crawling = record.crawling + 1 if length < 0.3 else 0
            widen = record.crawling >= record.patience
            if widen:
                self.widths[p] *= 8
                record.crawling = 0
                record.patience += 0.5  # so that widening and narrowing cannot take turns for ever
            elif narrow:
                self.widths[p] = (self.own_width + self.widths[p]) / 2
            if widen or settled:
                if chosen is None:
                    chosen = np.zeros(live.shape[0], bool)
                chosen[line] = True
        return chosen
