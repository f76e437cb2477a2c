"""Time, peak memory and cross-validated error of each search."""

from joblib.externals.loky import get_reusable_executor

from .searches import CONTENDERS, SEARCHES


class Searches:
    param_names = ("search", "contender")
    params = (list(SEARCHES), CONTENDERS)
    timeout = 1800
    repeat = (1, 5, 20.0)
    warmup_time = 0

    def setup(self, name, contender):
        self.search, self.X, self.y = SEARCHES[name].prepare(contender)

    def teardown(self, *params):
        # Workers would outlive the benchmark's process, and asv would wait for them.
        get_reusable_executor(reuse=True).shutdown()

    def time_search(self, *params):
        self.search.fit(self.X, self.y)

    def peakmem_search(self, *params):
        self.search.fit(self.X, self.y)

    def track_error(self, *params):
        return 1 - float(self.search.fit(self.X, self.y).best_score_)

    track_error.unit = "error"
