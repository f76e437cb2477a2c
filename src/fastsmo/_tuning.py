"""Every threshold that routes a problem to one method or another.

None of them bears on whether an answer is right: that is for the certificates. Each has its unit,
and the way that it was measured.
"""

# ---- Threads ----
# Each is a few times the cost that it must repay, in cycles at 3 GHz. The costs are those of empty
# jobs and tasks on Linux.

CYCLES_TO_SHARE = 3e4  # of a job, to offer it to helpers that are awake: some cache misses
CYCLES_TO_WAKE = 1e5  # of jobs done short of helpers, to wake one: a system call
CYCLES_TO_START = 8e5  # of the same, to start one and later wait for its end
CYCLES_TO_MAP = 3e6  # of a batch of tasks, to run them side by side: a Python thread's start
CYCLES_PER_TASK = 5e4  # more for each task: handing over the GIL
# Seats in a task's team for each thread of its fair share. Scratch memory grows with it, and so
# does the number of idle threads that the last tasks can use. A choice, not a measurement.
SEATS_PER_THREAD = 4
IDLE_SECONDS = 0.002  # that a helper stays awake: longer than the serial steps between jobs
POLL_SECONDS = 0.1  # between looks for Ctrl-C: about the least delay that a person notices


# ---- Kernel values ----


# ---- The dual solver ----


# ---- Linear models ----

# Columns. Past this a Hessian takes 50 MB and its factor 0.2 s; conjugate gradients replace it.
LARGEST_HESSIAN = 2500
# float64 values in the working arrays of the problems that are solved together: 256 MB.
LINEAR_BATCH_VALUES = 1 << 25
# Passes that coordinate descent needs on well-scaled data: the median over the benchmarks' shapes.
USUAL_PASSES = 60
# Passes, after which descent is crawling: well-scaled shapes of the benchmarks take under 200.
MOST_PASSES = 300
# Weights of Crammer and Singer's problem, up to which a Newton step costs only a few passes.
NARROW_JOINT_PROBLEM = 1000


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
