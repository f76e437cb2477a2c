"""The results files, and the speed-ups that they show.

A file is {"hardware": text, "versions": {...}, "cases": {case: {contender: result}}}. A result has
seconds for any of the STEPS and, for a linear model, the "excess" of its objective over the
optimum. Every contender but "fastsmo" is a peer.
"""

import json
import platform
from importlib import metadata
from pathlib import Path

import joblib
from asv.machine import Machine

import fastsmo

REAL_DATA = Path(__file__).parent / "results" / "speed.json"
SWEEP = REAL_DATA.with_name("sweep.json")
STEPS = {"fit": "fit", "one": "predict one row", "predict": "predict a batch"}
CLOSE_ENOUGH = 1e-3  # of the optimum
PACKAGES = "numpy scipy scikit-learn scikit-learn-intelex liblinear-multicore snapml rehline"


def write(path, cases):
    versions = {"fastsmo": fastsmo.__version__, "python": platform.python_version()}
    for package in PACKAGES.split():
        for installed in metadata.distributions(name=package):
            versions[package] = installed.version
    hardware = f"{Machine.get_defaults()['cpu']}, {joblib.cpu_count()} cores"
    report = {"hardware": hardware, "versions": versions, "cases": cases}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(report, indent=1) + "\n")


def by_accuracy_then_time(result):
    return max(result.get("excess", 0), CLOSE_ENOUGH), result["fit"]


def speed_ups(contenders):
    """For each step that both have, the best peer's time over fastsmo's.

    The best fit is the quickest of those that are close enough, or else the closest.
    """
    ours, ratios = contenders.get("fastsmo", {}), {}
    for step in STEPS:
        peers = [found for name, found in contenders.items() if name != "fastsmo" and step in found]
        if peers and step in ours:
            peers = [min(peers, key=by_accuracy_then_time)] if step == "fit" else peers
            ratios[step] = min(found[step] for found in peers) / ours[step]
    return ratios
