"""Is fastsmo ever the slower choice? Time it beside its peers on random shapes, into a JSON file.

Each seed draws new shapes. "gram" is scikit-learn on a kernel matrix from BLAS.
"""

import contextlib
import sys
import warnings
from pathlib import Path

import numpy as np

from benchmarks import report
from benchmarks.suite.datasets import Unavailable
from benchmarks.suite.libraries import INSTALLED, ByKernelMatrix
from benchmarks.suite.shapes import NEW_ROWS, draw
from benchmarks.timing import Apart, best_time, describe_range, prediction_times, selection_parser


def measure(shape, contender):
    model = (
        ByKernelMatrix(shape.model("sklearn")) if contender == "gram" else shape.model(contender)
    )
    training, (X, y) = shape.split()
    with warnings.catch_warnings(action="ignore"):  # the score says whether a fit fell short
        result = {"fit": best_time(model.fit, *training, budget=0.3)}
    result |= prediction_times(model, X, budget=0.15)
    if shape.estimator != "OneClassSVM":
        found = model.predict(X)
        errors = found != y if shape.estimator.endswith("SVC") else np.abs(found - y)
        result["error"] = float(errors.mean())
    return result


def is_sound(shape, results):
    """Whether fastsmo ended, with an error on new rows that is within noise of some peer's."""
    if "fastsmo" not in results:
        return False
    errors = {name: found.get("error", 0) for name, found in results.items()}
    noise = 0.02 + 3 / min(shape.rows, NEW_ROWS)
    return errors.pop("fastsmo") <= max(errors.values(), default=np.inf) + noise


def main(argv=None):
    parser = selection_parser(__doc__, draw(0), [*INSTALLED, "gram"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--seconds", type=float, default=20, help="for one contender on one shape")
    parser.add_argument("--output", type=Path, default=report.SWEEP)
    options = parser.parse_args(argv)

    cases, failed = {}, []
    with contextlib.ExitStack() as stack:
        processes = {name: stack.enter_context(Apart()) for name in options.contenders}
        for seed, name in ((seed, name) for seed in options.seeds for name in options.cases):
            shape, results = draw(seed)[name], {}
            for contender, process in processes.items():
                process.allow(options.seconds)
                with contextlib.suppress(Unavailable, TimeoutError):
                    results[contender] = process.call(measure, shape, contender)
            cases[label := f"{name} {shape} seed {seed}"] = results
            report.write(options.output, cases)  # survives a Ctrl-C
            ratios = report.speed_ups(results).items()
            print(f"{label:62}", *(f"{step} {ratio:6.2f}x" for step, ratio in ratios), flush=True)
            if "fastsmo" in processes and not is_sound(shape, results):
                failed.append(label)

    ratios = [report.speed_ups(results) for results in cases.values()]
    for step, title in report.STEPS.items():
        if found := [case[step] for case in ratios if step in case]:
            print(f"{title}: {describe_range(found)}")
    if failed:
        sys.exit(f"fastsmo ran out of time or was less accurate on: {'; '.join(failed)}")


if __name__ == "__main__":
    main()
