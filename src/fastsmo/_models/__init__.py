"""Fitted models as functions of new rows.

kernel        `KernelModel`: support vectors and coefficients, packed once for `expansion`
pairwise      from the pairs' decision values to the classes' scores, and Platt's sigmoids
probability   folds for those sigmoids, and their coupling
"""
