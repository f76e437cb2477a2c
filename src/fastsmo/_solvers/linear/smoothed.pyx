"""The residuals and dual variables of several problems on the same rows, under a smoothed loss."""
cimport cython
from libc.stdint cimport int64_t

import numpy as np

from fastsmo._simd.dispatch cimport table_for
from fastsmo._simd.table cimport Loss, Smoothed
from fastsmo._parallel.scratch cimport address, round_up
from fastsmo._parallel.team cimport Team

cdef enum:
    SEGMENT = 4096               # rows in a chunk


@cython.final
cdef class SmoothedLoss:
    """Methods work on the `live` problems. `residual`, `multiplier` and `anchor` have a line per
    problem; `change`, `alpha_change` and `band_change` have one per live problem, in order."""
    cdef readonly object residual, multiplier, anchor, change, alpha_change, band_change
    cdef object owners
    cdef const double[:] caps
    cdef Team team
    cdef Smoothed first          # the first problem's lines
    cdef int64_t n_problems, n_rows, n_segments
    cdef double* alpha_out
    cdef double* band_out

    # The job in hand.
    cdef const int64_t* live
    cdef const double* steps
    cdef const double* widths
    cdef double* sums
    cdef const unsigned char* chosen

    def __init__(self, problems, Team team not None):
        target = np.ascontiguousarray(problems.target, np.float64)
        cost = np.ascontiguousarray(problems.cost, np.float64)
        self.caps = problems.caps()
        if target.shape != cost.shape or len(target) != len(self.caps):
            raise ValueError("The targets do not match the costs.")
        self.n_problems, self.n_rows = target.shape
        self.n_segments = round_up(self.n_rows, SEGMENT) // SEGMENT
        self.owners, self.team = (target, cost), team
        self.residual, self.multiplier, self.change, self.alpha_change, self.band_change = np.zeros(
            (5, self.n_problems, self.n_rows))
        self.first = Smoothed(
            Loss(problems.loss.one_sided, problems.loss.squared, problems.loss.epsilon), 0, 0,
            <double*>address(target), <double*>address(cost), NULL,
            <double*>address(self.residual), <double*>address(self.multiplier),
            <double*>address(self.change))
        self.alpha_out = <double*>address(self.alpha_change)
        self.band_out = <double*>address(self.band_change)

    def recenter(self, live, steps, widths, chosen):
        """Center the `chosen` live problems' bands on their dual variables `steps` along `change`:
        a proximal step, which removes the error of smoothing without a narrow band."""
        if self.anchor is None:
            self.anchor_at(0.0)
        chosen = np.ascontiguousarray(np.broadcast_to(chosen, len(live)), np.uint8)
        self.chosen = <const unsigned char*>address(chosen)
        try:
            self.run(slope_job, live, steps, widths, 2)
        finally:
            self.chosen = NULL

    def anchor_at(self, multipliers):
        self.anchor = np.full_like(self.multiplier, multipliers)
        self.first.anchor = <double*>address(self.anchor)

    def advance(self, live, steps, widths):
        """Step along `change`. Return, a line each: the true losses, the rows' shares of the
        gaps, and the numbers of rows that crossed the band's edge and that lie within it."""
        return self.run(advance_job, live, steps, widths, 4)

    def slopes(self, live, widths, steps):
        """The smoothed losses' first and second derivatives at `steps` along `change`."""
        return self.run(slope_job, live, steps, widths, 2)

    cdef run(self, void (*job)(void*, int64_t, int64_t) noexcept nogil, const int64_t[::1] live,
             const double[::1] steps, const double[::1] widths, int64_t n_sums):
        cdef int64_t p, segment, s, k = live.shape[0]
        if not 0 < k == steps.shape[0] == widths.shape[0] <= self.n_problems:
            raise ValueError("Expected a step and a width for each live problem.")
        for p in range(k):
            if not 0 <= live[p] < self.n_problems:
                raise IndexError(f"There is no problem {live[p]}.")
        parts, out = np.zeros(k * self.n_segments * 8), np.zeros((n_sums, k))
        self.live, self.steps, self.widths = &live[0], &steps[0], &widths[0]
        self.sums = <double*>address(parts)
        cdef double* totals = <double*>address(out)
        with nogil:
            self.team.run(job, <void*>self, k * self.n_segments, 1.0 * n_sums * k * self.n_rows)
            for p in range(k):
                for segment in range(self.n_segments):
                    for s in range(n_sums):
                        totals[s * k + p] += self.sums[(p * self.n_segments + segment) * 8 + s]
        return out

    cdef void work(self, int64_t chunk, bint advancing) noexcept nogil:
        cdef int64_t p = chunk // self.n_segments, begin = chunk % self.n_segments * SEGMENT
        cdef int64_t end = min(begin + SEGMENT, self.n_rows)
        cdef int64_t line = self.live[p] * self.n_rows, place = p * self.n_rows
        cdef Smoothed rows = self.first
        rows.width, rows.cap = self.widths[p], self.caps[self.live[p]]
        rows.target += line
        rows.cost += line
        rows.residual += line
        rows.multiplier += line
        rows.change += place
        if rows.anchor != NULL:
            rows.anchor += line
        if advancing:
            table_for(False).advance(&rows, begin, end, self.steps[p], self.alpha_out + place,
                                     self.band_out + place, self.sums + 8 * chunk)
        elif self.chosen == NULL or self.chosen[p]:
            table_for(False).slope(&rows, begin, end, self.steps[p],
                                   <double*>rows.anchor if self.chosen else NULL,
                                   self.sums + 8 * chunk)


cdef void advance_job(void* loss, int64_t chunk, int64_t seat) noexcept nogil:
    (<SmoothedLoss>loss).work(chunk, True)


cdef void slope_job(void* loss, int64_t chunk, int64_t seat) noexcept nogil:
    (<SmoothedLoss>loss).work(chunk, False)
