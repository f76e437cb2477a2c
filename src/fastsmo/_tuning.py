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
# Unless it says otherwise, each is near where the two routes take equally long, on generated rows
# of 2 to 60,000 columns and on the benchmarks' datasets, with AVX2. A row's cycles are those that
# it takes against one panel: half its columns, or all its non-zeros.

# Rows. Up to this a problem takes one float64 path, so that its form cannot change its result.
FLOAT64_ROWS = 1000
SMALL_ARRAY = 65536  # entries, up to which a layout is not worth choosing
SKIPPED_DENSITY = 0.4  # share of non-zeros, under which the zeros of dense rows are skipped
SPARSE_DENSITY, SPARSE_COLUMNS = 0.1, 128  # under the one and from the other, they become CSR
MIRROR_CYCLES = 4  # for a value, from which copying it across the diagonal is the quicker
DEAR_CYCLES = 160  # for a panel's values, from which reading them from the cache is the quicker
CACHED_SHARE = 6  # the cache is used if it holds one row in this many
WHOLE_ROWS = 1024  # up to which a cached matrix is computed at once, not row by row
STORED_CYCLES = 24  # of a row, from which storing all of K repays several uses
TINY_PAIR_ROWS = 150  # in a typical pair, up to which packing costs more than storing any values
STORED_PAIR_ROWS = 2500  # in a typical pair of classes, up to which pairs need most of K
STORED_FLOAT32_MARGIN = 1000  # tol over one stored term's rounding: room for that many terms
WIDE_COLUMNS_PER_ROW = 8  # from which slabs of columns beat packing whole rows
NARROW_PANEL = 1000  # columns, up to which a panel stays in the nearer caches
# Of a sparse model, up to which dense panels beat an inverted index: narrow panels, wide ones.
PANEL_COLUMNS_PER_VALUE = (48, 12)
FLOAT32_LABEL_CYCLES = 3e5  # of a prediction, from which float32 repays working out its bounds
FLOAT32_LINEAR_TERMS = 2e6  # multiply-adds of a linear model's prediction: likewise,
FLOAT32_LINEAR_SIDE = 96  # given this many rows and classes, which repay converting each other
PREDICTION_TEAM_CYCLES = 1e6  # of a prediction, from which it is worth counting the cores


# ---- The dual solver ----
# Times are flat around these, on the same data.

TINY_ROWS = 32  # up to which a problem is solved a hundred times finer, at no cost
SMALL_VARIABLES = 600  # up to which a problem is a single working set
SMALLEST_SET, LARGEST_SET = 128, 1024  # variables in a working set
SET_SHARE = 0.15  # of the gap, to which a working set is solved
NEST_SHARE = 0.1  # and a nested level
ACTIVE_SHARE = 0.3  # of the gap: rows that are this near to violating are not shrunk
BATCH_SHARE = 0.08  # of the rows: the violators that join the free ones, when most rows violate
CROWDED_STEPS = 0.8  # per variable in one round, from which the working set grows
CACHED_FREE = 0.4  # share of a level's rows that are free, from which any values are cached
SAMPLED_ROWS = 4000  # above which a cold start begins on a sample
KERNEL_PASSES = 4  # over rows x support vectors, as the progress bar expects: 2 to 7 in the race
PHASE_STEPS = (8, 40)  # per row, in the first phase of SMO: if K has low rank, and if it may not
FLOAT32_TOL = 1e-5  # under which nearly every row would need float64 anyway
FLOAT32_ERROR = 1e-2  # of one term of a score, from which float32 steps would mostly be undone
FLOAT32_AIM = 0.85  # share of the goal that float32 steps aim for; the rest is room for errors
FLOAT32_STEPS = 100  # per row, after which it pays to start over in float64
BOUND_STAGES = (1e10, 1e12, 1e14, 1e16)  # a bound times a kernel value, over the targets
OUTLYING_TARGET = 1e3  # times the typical deviation, at which targets are first clipped
NU_RATIO = 1.04  # between a raised nu and one that was seen to leave no margin
PRIMAL_FEATURES, PRIMAL_ROWS_PER_FEATURE = 1000, 20  # under and over which w replaces K
FOCUS_ROWS = (300, 1000, 10_000)  # near the margin, that finish a primal solution in turn
UNEVEN_VALUES = 1e6  # the largest kernel value over a typical one, from which SMO crawls
STEP_WORK = 1000  # multiply-adds in each of a rescue's factorisations that match one pair step
NEAR_GAP, FAR_GAP = 0.3, 10  # over the size of the decision values
QUICK_RANK = 300  # up to which no method beats a low-rank factor
LARGEST_BLOCK = 4000  # rows: its factorisation takes under the second that Ctrl-C may wait
EASY_C = 10  # times a typical kernel value, over the targets: pair steps solve this quickly
FIRST_BAND = 4  # of the proximal method, in mean gains


# ---- Linear models ----

# Columns. Past this a Hessian takes 50 MB and its factor 5e9 operations, so CG replaces it.
LARGEST_HESSIAN = 2500
# float64 values in the working arrays of the problems that are solved together: 256 MB.
LINEAR_BATCH_VALUES = 1 << 25
# Passes that coordinate descent needs at best: rows of unit length took 6 to 13 on the sweep's
# shapes, for which `driver.expected_passes` gives 9 to 17.
USUAL_PASSES = 5
# Rows for each column, from which it needs twice as many: on tables of 3 to 60 columns and 2 to 10
# classes, the quicker method is then chosen, or one that takes a fifth longer at most.
TALL_ROWS_PER_COLUMN = 20
# Passes, after which descent is crawling: the sweep's shapes took under 60.
MOST_PASSES = 300
# Weights of Crammer and Singer's problem, up to which a factor takes 3e8 operations: a few passes.
NARROW_JOINT_PROBLEM = 1000
# Steps of Newton's method, if the interior-point method can take over. The benchmarks' cases took
# under 20, and lognormal or Cauchy features mostly under 150.
MOST_NEWTON_STEPS = 200
# Steps of the interior-point method, which took 10 to 50 on codes of 2e9 and weights of 1e30.
MOST_INTERIOR_STEPS = 150
# cost * |x|^2 of a row, past which a float64 Hessian keeps under four digits of the penalty.
STIFF_ROW = 1e12
# Columns, up to which the L1 solver updates whole Hessians: its second working set could be this
# large anyway. Not timed.
L1_ALL_COLUMNS = 200
# Columns in its first working set, which then doubles. Not timed.
L1_LEAST_SET = 100
# The error of a score that float32 descent has kept up, over the size of the targets: 16 roundoffs.
# With it, one float32 fit on two seeds of the sweep had to go on in float64.
FLOAT32_SCORE_ERROR = 1e-6
# Share of non-zeros under which CSR rows are chosen; above twice this, dense ones. By the bytes
# that a sweep reads: at this share, a CSR row has half as many as a dense float32 one.
SPARSE_SHARE = 0.25
# Columns. Shorter dense rows take a few vectors, whatever they hold.
SHORTEST_COMPRESSED_ROW = 128
# Rows for each problem, under which a Gram matrix costs less than sweeps of wide dense rows. By
# multiply-adds: n^2 d / 2 at BLAS's speed, against 30 sweeps of 2 n d at a third of it.
GRAM_ROWS = 400
GRAM_VALUES = 1e5  # in X, under which a few sweeps cost less than the calls that set that up


# ---- Stochastic subgradients ----

# Passes, after which the duality gap is measured even if the objective is still changing. On the
# benchmarks' datasets, the fits that steps alone can finish settle sooner than this.
SGD_PASSES_BEFORE_A_BOUND = 12
# Passes. The steps go on if the gap, shrinking as it last did, would close within so many: about
# what the exact solver costs on those datasets.
SGD_PASSES_AHEAD = 10


# ---- Many fits ----
# From profiles of searches and wrappers on generated rows of 10 to 40,000 columns.

SHARED_PRODUCT_CYCLES = 128  # of a row, from which dot products are kept for other gammas
JOINT_LINK_TERMS = 20  # multiply-adds of a weighted sum, that one kernel value's link costs
# Values in X. Under this a fit is mostly Python, so threads would only queue for the interpreter.
THREADED_FIT_VALUES = 50_000
WARM_RATIO = 30  # of two values of C, up to which the one's solution, scaled, starts the other
FIT_CYCLES_PER_VALUE = 200  # of X: the order of a quick fit's cost


# ---- Dask ----

# Columns. Wider problems send vectors only, and take more passes. Not timed: at this width each
# block sends 4 MB per class and pass.
DASK_LARGEST_HESSIAN = 1000
# The rest are for kernel fits, and were set by counting rounds and kernel values on up to 100,000
# rows of covtype and of generated classes and targets.
DASK_SAMPLE = 2000  # rows, from which the layout, the center and a typical target are taken
DASK_SET_PER_ROOT = 40  # variables in a working set, over the root of the problem's rows
DASK_SMALLEST_SET = 500  # variables
DASK_SET_PER_FREE, DASK_SET_GROWTH = 6, 1.5  # or over the free variables, by this factor a round
DASK_EXTREME_SHARE = 32  # each side of a group has its most extreme in one place of this many
DASK_SET_SHARE = (0.1, 0.0005)  # of the gap, to which a crowded and a roomy set are solved,
DASK_AIM, DASK_NEAR = 0.75, 0.88  # of the goal: the finest aim, and where checks begin
DASK_ROUGH_AIM = 30  # times the goal, above which a set may start from float32 scores
DASK_PATIENCE = 5  # rounds without progress, for each working set that the violators would fill
DASK_SMALLEST_BATCH = 1 << 20  # bytes of rows that a pass may send, whatever `cache_size` is
