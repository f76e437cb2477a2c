"""What the side-by-side scripts share: timing, the choice of cases, and the results file."""

import argparse
import fnmatch
import math
import time
from pathlib import Path

RESULTS = Path(__file__).parent / "results" / "speed.json"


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
