"""Every threshold that routes a problem to one method or another.

None of them bears on whether an answer is right: that is for the certificates. Each has its unit,
and the way that it was measured.
"""

# ---- Threads ----


# ---- Kernel values ----


# ---- The dual solver ----


# ---- Linear models ----


# ---- Stochastic subgradients ----


# ---- Many fits ----


# ---- Dask ----
