"""The boxed dual that every kernel model comes down to; see `problem.Dual`.

driver        `solve_dual`: takes the last state, and returns the next
  small         a problem that is one working set, solved and certified in one compiled call
  ascent        any other: phases of `smo`, with a `rescue` between them when they crawl
    rescue        chooses among `interior` (on one of the `factors`) and `proximal`
    primal        a linear kernel with few features, solved through its weights
iterate       the variables and their scores, with a bound on each score's error
certificate   the one check that decides whether a fit is done; it trusts no solver's word
"""
