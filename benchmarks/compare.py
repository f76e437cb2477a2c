"""Time fit and predict on real data, fastsmo beside the installed peers, into a JSON file."""

import json
import multiprocessing
import platform
import warnings
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from pathlib import Path

import joblib
from asv.machine import Machine
from sklearn.exceptions import ConvergenceWarning

import fastsmo
from benchmarks.suite.cases import PREDICT_ROWS, REAL_CASES, score
from benchmarks.suite.datasets import Unavailable
from benchmarks.suite.libraries import INSTALLED
from benchmarks.timing import RESULTS, best_time, selection_parser

PEERS = {"sklearn": "scikit-learn", "sklearnex": "scikit-learn-intelex"}


def measure(name, library):
    model = REAL_CASES[name].model(library)
    X, y = REAL_CASES[name].load()
    with warnings.catch_warnings(record=True, action="always") as caught:
        fit = best_time(model.fit, X, y)
    return {
        "fit": fit,
        "predict": best_time(model.predict, X[:PREDICT_ROWS], budget=1.0),
        "score": score(model, X, y),
        "converged": not any(issubclass(w.category, ConvergenceWarning) for w in caught),
    }


def measure_alone(name, library):
    """Use a new process, so that no library meets another's threads or freed memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(measure, name, library).result()


def describe_setup(libraries):
    packages = ["numpy", "scipy", *(PEERS[library] for library in libraries if library in PEERS)]
    versions = {"fastsmo": fastsmo.__version__, "python": platform.python_version()}
    return {
        "hardware": f"{Machine.get_defaults()['cpu']}, {joblib.cpu_count()} cores",
        "versions": versions | {package: version(package) for package in packages},
    }


def main(argv=None):
    parser = selection_parser(__doc__, REAL_CASES, INSTALLED)
    parser.add_argument("--output", type=Path, default=RESULTS)
    options = parser.parse_args(argv)
    options.output.parent.mkdir(parents=True, exist_ok=True)

    report = describe_setup(options.contenders) | {"cases": {}}
    for name in options.cases:
        print(name)
        for library in options.contenders:
            try:
                result = measure_alone(name, library)
            except Unavailable as reason:
                print(f"  {library:10} skipped: {reason}")
                continue
            line = "fit {fit:9.5f} s   predict {predict:9.6f} s   score {score:.4f}"
            line += "" if result["converged"] else "   (did not converge)"
            print(f"  {library:10}", line.format(**result), flush=True)
            report["cases"].setdefault(name, {})[library] = result
            options.output.write_text(json.dumps(report, indent=1) + "\n")  # survives a Ctrl-C


if __name__ == "__main__":
    main()
