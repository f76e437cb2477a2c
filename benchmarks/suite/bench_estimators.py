"""Time, peak memory and error of each estimator. The last parameter is always the library."""

from threadpoolctl import threadpool_limits

from .cases import (
    KERNEL_MODELS,
    KERNEL_ROWS,
    LINEAR_MODELS,
    PREDICT_ROWS,
    REAL_CASES,
    generated_case,
    score,
    with_params,
)
from .libraries import MODULES
from .shapes import draw

LIBRARIES = list(MODULES)
SIZES = list(KERNEL_ROWS)
SHAPES = draw(0)


class _Measures:
    """What is measured on a case. Subclasses say which cases there are."""

    timeout = 600
    repeat = (1, 10, 5.0)  # at least one sample, and no new one after five seconds
    warmup_time = 0
    threads = None  # every core
    fitted = False

    def setup(self, *params):
        if self.fitted:  # asv sets up before every sample, in one process per benchmark
            return
        *description, library = params
        case = self.case(*description)
        self.model = with_params(case.model(library), n_jobs=self.threads)
        threadpool_limits(self.threads)
        self.X, self.y = case.load()
        self.one, self.many = self.X[:1], self.X[:PREDICT_ROWS]
        self.model.fit(self.X, self.y)
        self.fitted = True

    def time_fit(self, *params):
        self.model.fit(self.X, self.y)

    def peakmem_fit(self, *params):
        """The peak of the whole process, which the fit in `setup` has already reached."""

    def time_predict_one(self, *params):
        self.model.predict(self.one)

    def time_predict_many(self, *params):
        self.model.predict(self.many)

    def track_error(self, *params):
        """One minus the score, since asv takes a rise for a regression."""
        return 1 - score(self.model, self.X, self.y)

    track_error.unit = "error"


class Estimators(_Measures):
    param_names = ("estimator", "size", "library")
    params = (KERNEL_MODELS + LINEAR_MODELS, SIZES, LIBRARIES)
    case = staticmethod(generated_case)


class Layouts(_Measures):
    param_names = ("estimator", "size", "storage", "dtype", "library")
    params = (["SVC", "LinearSVC"], SIZES, ["dense", "sparse"], ["float32", "float64"], LIBRARIES)
    case = staticmethod(generated_case)


class OneThread(_Measures):
    param_names = Estimators.param_names
    params = (["SVC", "LinearSVC"], SIZES, LIBRARIES)
    case = staticmethod(generated_case)
    threads = 1


class RealData(_Measures):
    param_names = ("case", "library")
    params = (list(REAL_CASES), LIBRARIES)
    case = staticmethod(REAL_CASES.get)


class Shapes(_Measures):
    param_names = ("shape", "library")
    params = (list(SHAPES), LIBRARIES)
    case = staticmethod(SHAPES.get)
