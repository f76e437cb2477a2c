"""Time fit and predict on real data, fastsmo beside the installed peers, into a JSON file."""

import functools
import warnings
from pathlib import Path

from benchmarks import linear_peers, report
from benchmarks.suite.cases import PREDICT_ROWS, REAL_CASES, score
from benchmarks.suite.datasets import Unavailable
from benchmarks.suite.libraries import INSTALLED
from benchmarks.timing import Apart, best_time, prediction_times, selection_parser

TOLERANCES = (1, 0.3, 0.1, 0.03, 0.01, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5, 1e-6, 1e-8)


def measure_kernel(name, library):
    model, (X, y) = REAL_CASES[name].model(library), REAL_CASES[name].load()
    fit = best_time(model.fit, X, y)
    return {"fit": fit, **prediction_times(model, X[:PREDICT_ROWS]), "score": score(model, X, y)}


@functools.cache
def _prepared(name, contender):
    case = REAL_CASES[name]
    X, y = case.load()
    return case, X, y, linear_peers.CONTENDERS[contender](case, X, y)


def measure_linear(name, contender, tol):
    (case, X, y, fit), last = _prepared(name, contender), {}
    with warnings.catch_warnings(action="ignore"):  # the excess says how near it came
        seconds = best_time(lambda: last.update(model=fit(tol)), budget=0.3)
    excess = linear_peers.objective(case, last["model"], X, y) / case.optimum - 1
    predicts = contender.startswith(("fastsmo", "sklearn"))
    times = prediction_times(last["model"], X[:PREDICT_ROWS], budget=0.1) if predicts else {}
    return {"fit": seconds, **times, "excess": excess}


def at_equal_accuracy(process, name, contender):
    """Tighten the tolerance until the objective is close enough, or time is up."""
    attempts = []
    for tol in TOLERANCES:
        try:
            attempts.append(process.call(measure_linear, name, contender, tol))
        except TimeoutError:
            if not attempts:
                raise
            break
        if attempts[-1]["excess"] <= report.CLOSE_ENOUGH:
            break
    return min(attempts, key=report.by_accuracy_then_time)


def measure(name, contender, seconds):
    with Apart(seconds) as process:
        if REAL_CASES[name].optimum is None:
            return process.call(measure_kernel, name, contender)
        if contender != "fastsmo":
            return at_equal_accuracy(process, name, contender)
        # Users keep the defaults, so fastsmo is charged at least half of their time.
        usual = process.call(measure_linear, name, contender, None)
        best = min(
            usual, at_equal_accuracy(process, name, contender), key=report.by_accuracy_then_time
        )
        return best | {"fit": max(best["fit"], usual["fit"] / 2), "default_fit": usual["fit"]}


def main(argv=None):
    parser = selection_parser(
        __doc__, REAL_CASES, list(dict.fromkeys([*INSTALLED, *linear_peers.CONTENDERS]))
    )
    parser.add_argument("--seconds", type=float, default=90, help="for one contender on one case")
    parser.add_argument("--output", type=Path, default=report.REAL_DATA)
    options = parser.parse_args(argv)

    cases = {}
    for name in options.cases:
        print(name)
        is_linear = REAL_CASES[name].optimum is not None
        for contender in linear_peers.CONTENDERS if is_linear else INSTALLED:
            if contender not in options.contenders:
                continue
            try:
                result = measure(name, contender, options.seconds)
            except Unavailable as reason:
                print(f"  {contender:17} skipped: {reason}")
                continue
            except TimeoutError:
                print(f"  {contender:17} ran out of time")
                if is_linear or contender == "fastsmo":
                    continue
                result = {"fit": options.seconds / 2}  # the time may have gone on prediction
            print(f"  {contender:17}", *(f"{k} {v:<9.3g}" for k, v in result.items()), flush=True)
            cases.setdefault(name, {})[contender] = result
            report.write(options.output, cases)  # survives a Ctrl-C


if __name__ == "__main__":
    main()
