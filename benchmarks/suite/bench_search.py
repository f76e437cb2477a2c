"""Time, peak memory and cross-validated error of each search; time and memory of each job."""

from joblib.externals.loky import get_reusable_executor

from . import jobs
from .datasets import Unavailable
from .searches import CONTENDERS, SEARCHES


class _ManyFits:
    timeout = 1800
    repeat = (1, 5, 20.0)
    warmup_time = 0

    def teardown(self, *params):
        # Workers would outlive the benchmark's process, and asv would wait for them.
        get_reusable_executor(reuse=True).shutdown()


class Jobs(_ManyFits):
    param_names = ("job", "way")
    params = (list(jobs.JOBS), jobs.WAYS)

    def setup(self, name, way):
        self.run = jobs.prepare(name).get(way)
        if self.run is None:
            self.teardown()
            raise Unavailable(f"{way} is not among the quickest ways to do {name}")

    def time_job(self, *params):
        self.run()

    def peakmem_job(self, *params):
        self.run()


class Searches(_ManyFits):
    param_names = ("search", "contender")
    params = (list(SEARCHES), CONTENDERS)

    def setup(self, name, contender):
        self.search, self.X, self.y = SEARCHES[name].prepare(contender)

    def time_search(self, *params):
        self.search.fit(self.X, self.y)

    def peakmem_search(self, *params):
        self.search.fit(self.X, self.y)

    def track_error(self, *params):
        return 1 - float(self.search.fit(self.X, self.y).best_score_)

    track_error.unit = "error"
