"""What the side-by-side scripts share: timing, processes, and the choice of cases."""

import argparse
import fnmatch
import math
import multiprocessing
import os
import signal
import statistics
import time
from concurrent.futures import ProcessPoolExecutor

CAP = 50  # the most that a speed-up counts for in a mean, so that one case cannot carry it


def best_time(action, *args, budget=2.0, most_runs=20):
    """The shortest of up to `most_runs` runs, starting none once `budget` seconds have passed."""
    best, deadline = math.inf, time.perf_counter() + budget
    for _ in range(most_runs):
        start = time.perf_counter()
        action(*args)
        end = time.perf_counter()
        best = min(best, end - start)
        if end > deadline:
            break
    return best


def prediction_times(model, X, budget=1.0):
    one = best_time(model.predict, X[:1], budget=budget)
    return {"one": one, "predict": best_time(model.predict, X, budget=budget)}


def capped_mean(ratios):
    return statistics.geometric_mean(min(ratio, CAP) for ratio in ratios)


def describe_range(ratios):
    slower = f"slower in {sum(ratio < 1 for ratio in ratios)} of {len(ratios)}"
    return f"mean {capped_mean(ratios):.1f}x, worst {min(ratios):.2f}x, {slower}"


class Apart:
    """A process for one contender, so that it meets no other's threads or freed memory."""

    def __init__(self, seconds=0.0):
        self.pool = None
        self.allow(seconds)

    def allow(self, seconds):
        self.deadline = time.monotonic() + seconds

    def call(self, function, *args):
        """Raise TimeoutError once the time allowed is up. The next call gets a new process."""
        if self.pool is None:
            self.pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
            self.pid = self.pool.submit(os.getpid).result()
        try:
            return self.pool.submit(function, *args).result(self.deadline - time.monotonic())
        except TimeoutError:
            os.kill(self.pid, signal.SIGTERM)
            self.__exit__()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *error):
        if self.pool:
            self.pool.shutdown()
        self.pool = None


def selection_parser(description, cases, contenders):
    """A parser that leaves the chosen names in `cases` and `contenders`."""

    def matching(pattern):
        if names := fnmatch.filter(cases, pattern):
            return names
        raise argparse.ArgumentTypeError(f"{pattern!r} matches none of {', '.join(cases)}")

    class Flatten(argparse.Action):
        def __call__(self, parser, namespace, groups, option_string=None):
            namespace.cases = [name for name in cases if any(name in group for group in groups)]

    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--cases",
        nargs="+",
        type=matching,
        action=Flatten,
        default=list(cases),
        metavar="PATTERN",
        help=f"names, with wildcards, among: {', '.join(cases)}",
    )
    parser.add_argument("--contenders", nargs="+", choices=contenders, default=contenders)
    return parser
