# The contract between the solvers and the loops. A `void*` marked "real" holds float32 or
# float64, whichever the table in use was compiled for. Nothing here checks its arguments.
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint64_t


cdef struct Rows:                # a dense C-ordered or canonical CSR matrix, read in place
    const void* values
    const void* columns          # NULL when dense
    const int64_t* starts        # CSR row pointers
    int64_t n_rows
    int64_t n_columns
    bint single                  # values are float32, not float64
    bint long_columns            # columns are int64, not int32
    double bias                  # linear models see one more column, with this value

cdef enum:
    GRAM_DEPTH = 512             # columns in a slab: a tile's rows then stay in L1
    GRAM_STRIDE = 520            # an odd number of cache lines
    GRAM_PADDING = 8             # rows, to fill the last tile


# ---- kernel values ----

cdef enum Product:               # p(x, z) = sum over the columns of
    DOT                          # x z
    MINIMUM                      # min(|x|, |z|) where the signs agree
    HARMONIC                     # x z / (x + z)

cdef enum Link:                  # with n a row's norm term, the kernel value is
    IDENTITY                     # p
    POWER                        # (p + coef0) ^ degree
    EXPONENTIAL                  # 2 ^ (p - n(x) - n(z))
    TANH                         # tanh(p + coef0)
    COSINE                       # p n(x) n(z)
    TANIMOTO                     # p / (n(x) + n(z) - p)

cdef enum:
    DEPTH = 256                  # dense products are summed this many at a time
    FAR = 10000                  # norm terms beyond which p - n(x) - n(z) loses too many digits

cdef struct Kernel:              # link(product(x, z)), after x -> (x - center) * scale
    Product product
    Link link
    int64_t degree
    double coef0
    double gamma                 # which `scale` carries into the product
    double scale
    const double* center         # dense rows only

cdef struct Side:                # the rows on one side of a kernel matrix
    Rows rows
    const double* norms          # each row's norm term

cdef struct Panel:               # `width` target rows, transposed: one row per vector lane
    const Side* side
    const int64_t* ids
    int64_t count
    void* values                 # real: a line of norm terms, then a line per column
    int32_t* slots               # wide sparse targets: each column's line; 0 is a line of zeros

cdef struct Sources:             # rows in working precision, to be run against panels
    const Side* side
    const int64_t* ids
    int64_t count
    int64_t capacity             # of `values` and `columns`
    void* values                 # real; NULL if the sink's rows hold the products already
    int32_t* columns             # NULL unless only the non-zeros are kept
    int64_t* starts

cdef struct Sink:                # where a panel's kernel values go
    void** rows                  # if set, source s is stored at rows[s] + offset,
    bint single                  # as float32 or float64;
    int64_t offset
    const double* weights        # otherwise it is added, times weights[s],
    int64_t split                # to `positive` + offset if s < split, and else to `negative`
    double* positive
    double* negative
    const void* coef             # real: but if these are set, one for each target, the values
    void* totals                 # times them, and times their sizes, go to two vectors a source


# ---- SMO ----

cdef enum:
    MAX_BLOCK = 2048             # positions must fit in a tag
    MAX_FREE = 200               # variables in a Newton step

cdef struct Block:               # a working set; each group is padded to half panels
    int64_t ends[2]              # where each group of variables ends
    int64_t stride
    const void* tile             # real: the set's kernel matrix
    double* space                # MAX_FREE ** 2 values
    double* gain                 # on entry only
    double* alpha
    double* low
    double* high


# ---- linear models ----

cdef enum:
    GROUP = 8                    # problems that share a pass: one cache line of weights
    OUTER_BATCH = 48             # rows gathered at a time for a Hessian

cdef struct Loss:                # of the residual r = target - score
    bint one_sided               # hinge: only residuals with the target's sign count
    bint squared
    double epsilon

cdef inline double counted(double loss, double cap) noexcept nogil:
    """What a row's loss adds to the objective that gaps are measured against."""
    return loss if loss <= cap else 1e-6 * cap

cdef struct Smoothed:            # one problem's rows, for Newton's method
    Loss loss
    double width                 # of the quadratic band that replaces the kink
    double cap                   # on each row's part of the summed loss
    const double* target
    const double* cost
    const double* anchor         # the band's center, as a multiplier; NULL for 0
    double* residual
    double* multiplier                 # the dual variable over the cost
    const double* change         # of the score along the search direction

cdef enum:
    MOST_LANES = 16              # problems in one sweep of descent

cdef enum:                       # what a sweep finds, over the rows that it visits:
    GAP, LOSS                    # their terms of the duality gap and of the objective,
    GAIN, MOVED                  # the rise in the dual objective and in the sum of alpha,
    RESPONSE, VISITS             # how fast that sum falls as the intercept rises, their number,
    VIOLATION                    # and the largest projected gradient
    N_SUMS

cdef struct Lane:                # one problem in a sweep
    double intercept
    double step                  # of the intercept, for each unit of alpha
    double shrink_at             # drop a variable that is held at a bound harder than this
    double cap
    bint has_momentum            # if so, its previous alphas and weights are kept
    double sums[N_SUMS]

cdef struct Descent:             # boxed duals over the same rows
    Loss loss
    int64_t n_problems           # k
    bint interleaved             # weights are (column, stride), not (problem, stride)
    int64_t stride               # whole vectors; 1, 2 or 4 of them if interleaved
    void* weights                # real, without the intercepts
    void* previous               # real: as they were when last extrapolated; NULL for zeros
    void* records                # real, a row: k targets, costs, alphas, previous alphas; |x|^2
    uint16_t* active             # per row, a bit for each problem that has not shrunk it
    int busy                     # a bit for each problem that takes part
    Lane lanes[MOST_LANES]

cdef struct Stream:              # stochastic subgradient steps for up to GROUP problems
    int64_t n_problems
    const int32_t* labels
    int32_t positive[8]          # each problem's own label
    const double* cost
    const double* squared_norms  # if set, no step takes its row past the margin
    double* weights              # (column, GROUP), or a plain vector for one problem:
    double scale                 # the iterate is `scale` times these,
    double* sums                 # and its weighted sum is sums + sum_scale * weights; may be NULL
    double sum_scale
    double least_scale           # below it, `scale` is multiplied into every weight
    double* intercepts
    double* intercept_sums
    float* duals                 # (row, problem), or NULL: each step adds the cost that it used,
    double dual_weight           # times this
    double alpha
    double rate                  # step t has size rate / (1 + decay * t)
    double decay
    double intercept_rate        # relative to that
    double steps


cdef struct Table:
    int64_t real_bytes
    int64_t width                # of a panel

    void (*moments)(const Rows*, const double*, int64_t, int64_t, double*) noexcept nogil
    void (*dots)(const Rows*, const int64_t*, int64_t, const double*, bint,
                 double*) noexcept nogil
    double (*dot_one)(const Rows*, int64_t, const double*) noexcept nogil
    void (*add_one)(const Rows*, int64_t, double, double*) noexcept nogil
    void (*group_dots)(const Rows*, int64_t, int64_t, const double*, double*) noexcept nogil
    void (*tile_dots)(const Rows*, int64_t, int64_t, const double*, int64_t, double*,
                      int64_t) noexcept nogil
    void (*group_adds)(const Rows*, int64_t, int64_t, const double*, int64_t,
                       double*) noexcept nogil
    void (*add_rows)(const Rows*, const int64_t*, int64_t, const double*,
                     bint, double*) noexcept nogil
    void (*add_outer)(const Rows*, const int64_t*, int64_t, const double*, const int32_t*,
                      int64_t, int64_t, double*, double*) noexcept nogil
    void (*add_gram)(const Rows*, const int64_t*, int64_t, const double*, int64_t, int64_t,
                     double*, double*) noexcept nogil

    void (*load_sources)(const Kernel*, Sources*) noexcept nogil
    void (*pack_panel)(const Kernel*, Panel*) noexcept nogil
    void (*pack_norms)(Panel*) noexcept nogil
    void (*release_panel)(Panel*) noexcept nogil
    void (*evaluate)(const Kernel*, const Sources*, const Panel*, const Sink*) noexcept nogil
    void (*add_weighted)(void**, const double*, int64_t, int64_t, int64_t, double*) noexcept nogil
    void (*add_postings)(const Kernel*, double, const void*, const int32_t*, int64_t,
                         void*) noexcept nogil
    double (*weigh)(const void*, const void*, int64_t, double*) noexcept nogil
    long double (*exact_value)(const Kernel*, const Rows*, int64_t, const Rows*, int64_t,
                               double*) noexcept nogil

    int64_t (*pair_steps)(Block*, double, int64_t) noexcept nogil
    void (*bucket_maxima)(const double*, const double*, double, int64_t, int64_t,
                          double*, int64_t*) noexcept nogil
    void (*mark_above)(const double*, const double*, double, int64_t, double,
                       uint8_t*) noexcept nogil

    void (*advance)(const Smoothed*, int64_t, int64_t, double,
                    double*, double*, double*) noexcept nogil
    void (*slope)(const Smoothed*, int64_t, int64_t, double, double*, double*) noexcept nogil
    void (*shuffle)(int64_t*, int64_t, uint64_t*) noexcept nogil
    void (*sweep)(const Rows*, Descent*, const int64_t*, int64_t, int64_t) noexcept nogil
    void (*extrapolate)(const Rows*, Descent*, const int64_t*, int64_t, int, const double*,
                        double*) noexcept nogil
    void (*stream)(const Rows*, Stream*, const int64_t*, int64_t) noexcept nogil
