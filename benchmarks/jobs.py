"""Time whole jobs of many fits, and the further kernels, beside the quickest other ways."""

import sys

import numpy as np

from benchmarks.suite.jobs import JOBS, WAYS, prepare
from benchmarks.timing import best_time, describe_range, selection_parser

AGREEMENT = 3e-3  # the mean difference of numbers, or the share of labels that differ


def run_side_by_side(name, ways):
    """Return fastsmo's speed-up over the quickest other way: None without both, 0 if wrong."""
    print(name)
    seconds, answers, agree = {}, {}, True
    for label, way in ways.items():
        seconds[label] = best_time(lambda label=label, way=way: answers.update({label: way()}))
        found, first = answers[label], next(iter(answers.values()))
        difference = np.mean(np.abs(found - first) if found.dtype.kind == "f" else found != first)
        agree &= bool(difference < AGREEMENT)
        print(f"  {label:10} {seconds[label]:9.3f} s  differs by {difference:.1e}", flush=True)
    ours = seconds.pop("fastsmo", None)
    return agree * min(seconds.values()) / ours if ours and seconds else None


def main(argv=None):
    parser = selection_parser(__doc__, JOBS, WAYS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the jobs' sizes")
    options = parser.parse_args(argv)
    ratios = {}
    for name in options.cases:
        ways = prepare(name, options.seed, options.scale)
        chosen = {label: way for label, way in ways.items() if label in options.contenders}
        ratios[name] = run_side_by_side(name, chosen)
    if good := [ratio for ratio in ratios.values() if ratio]:
        print(describe_range(good))
    if wrong := [name for name, ratio in ratios.items() if ratio == 0]:
        sys.exit(f"The ways disagree on {', '.join(wrong)}")


if __name__ == "__main__":
    main()
