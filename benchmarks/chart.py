"""Draw fastsmo's speed-up over the fastest peer, case by case, from a results file.

The file is {"hardware": text, "cases": {case: {contender: {"fit": seconds, "predict": seconds}}}}.
Every contender but "fastsmo" is a peer, and any time may be left out.
"""

import argparse
import json
import math
import statistics
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

from benchmarks.timing import RESULTS

CHART = Path(__file__).parent.parent / "docs" / "speed.svg"
COLOURS = {"fit": "#1f5fa8", "predict": "#f0a13c"}
BAR_HEIGHT = 0.4
STYLE = {"font.size": 9, "svg.fonttype": "none", "svg.hashsalt": "same file every time"}


def speed_ups(contenders):
    """Map "fit" and "predict" to the fastest peer's time over fastsmo's, where both exist."""
    ours = contenders.get("fastsmo", {})
    peers = [times for name, times in contenders.items() if name != "fastsmo"]
    fastest = {step: min((p.get(step, math.inf) for p in peers), default=math.inf) for step in ours}
    return {
        step: fastest[step] / ours[step]
        for step in COLOURS
        if step in ours and math.isfinite(fastest[step])
    }


def draw(ratios, hardware):
    figure = Figure(figsize=(7.5, 1.4 + 0.3 * len(ratios)), layout="constrained")
    axes = figure.subplots()
    for step, colour in COLOURS.items():
        bars = {
            row + BAR_HEIGHT * (list(case).index(step) - (len(case) - 1) / 2): case[step]
            for row, case in enumerate(ratios.values())
            if step in case
        }
        if not bars:
            continue
        label = f"{step}: geometric mean {statistics.geometric_mean(bars.values()):.1f}x"
        # Bars grow from 1, so a case that fastsmo loses points left.
        widths = [ratio - 1 for ratio in bars.values()]
        drawn = axes.barh(list(bars), widths, BAR_HEIGHT, left=1, color=colour, label=label)
        labels = [f"{ratio:.{0 if ratio >= 10 else 1}f}x" for ratio in bars.values()]
        axes.bar_label(drawn, labels, padding=3, fontsize=7.5)

    values = [ratio for case in ratios.values() for ratio in case.values()]
    left = 1 if min(values) >= 1 else min(values) / 1.4
    axes.set(xscale="log", xlim=(left, max(*values, 2) * 1.4), ylim=(len(ratios) - 0.4, -0.6))
    axes.set_xlabel(f"times faster than the fastest peer, log scale ({hardware})")
    axes.set_yticks(range(len(ratios)), list(ratios))
    axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_locator=NullLocator())
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.axvline(1, color="black", linewidth=1, clip_on=False)
    axes.grid(axis="x", color="0.9")
    axes.set_axisbelow(True)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return figure


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="?", type=Path, default=RESULTS)
    parser.add_argument("--output", type=Path, default=CHART)
    options = parser.parse_args(argv)

    report = json.loads(options.results.read_text())
    ratios = {name: found for name, case in report["cases"].items() if (found := speed_ups(case))}
    if not ratios:
        parser.error(f"no case in {options.results} has times for both fastsmo and a peer")
    with matplotlib.rc_context(STYLE):
        draw(ratios, report["hardware"]).savefig(options.output, metadata={"Date": None})
    print(options.output)


if __name__ == "__main__":
    main()
