"""Every threshold that routes a problem to one method or another.

None of them bears on whether an answer is right: that is for the certificates. Each has its unit,
and the way that it was measured.
"""

# ---- Threads ----


# ---- Kernel values ----


# ---- The dual solver ----


# ---- Linear models ----


# ---- Stochastic subgradients ----

# Passes, after which the duality gap is measured even if the objective is still changing. On the
# benchmarks' datasets, the fits that steps alone can finish settle sooner than this.
SGD_PASSES_BEFORE_A_BOUND = 12
# Passes. The steps go on if the gap, shrinking as it last did, would close within so many: about
# what the exact solver costs on those datasets.
SGD_PASSES_AHEAD = 10


# ---- Many fits ----


# ---- Dask ----

# Columns. Wider problems send vectors only, and take more passes. Not timed: at this width each
# block sends 4 MB per class and pass.
DASK_LARGEST_HESSIAN = 1000
