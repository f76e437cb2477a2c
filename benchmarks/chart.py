"""Draw fastsmo's speed-up over the best peer: its range across shapes, and each real case."""

import argparse
import json
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator, NullLocator

from benchmarks import report
from benchmarks.timing import CAP, capped_mean

CHART = Path(__file__).parent.parent / "docs" / "speed.svg"
COLOURS = {"fit": "#1f5fa8", "one": "#2e8b6a", "predict": "#d9861c"}
LOSS = "#fbe9e7"
FAMILIES = {
    "tiny": "tiny fits",
    "wide": "few rows, many columns",
    "classes": "40 to 400 classes",
    "embeddings": "embeddings",
    "text": "sparse text",
    "bits": "fingerprints",
    "table": "tables",
}
STYLE = {"font.size": 9, "svg.fonttype": "none", "svg.hashsalt": "same file every time"}


def times(ratio):
    return f"{ratio:.{0 if ratio >= 10 else 1 if ratio >= 1 else 2}f}x"


def set_up(axes, rows, cases, margins):
    """A log scale with room for all the cases, on which the side where fastsmo loses is shaded."""
    ratios = [ratio for case in cases.values() for ratio in case.values()]
    left, right = min(*ratios, 1) / margins[0], max(*ratios, 10) * margins[1]
    axes.set(xscale="log", xlim=(left, right), ylim=(len(rows) - 0.4, -0.6))
    axes.set_yticks(range(len(rows)), rows)
    axes.xaxis.set(major_locator=LogLocator(numticks=9), minor_locator=NullLocator())
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.axvspan(left, 1, color=LOSS, linewidth=0, zorder=0)
    axes.axvline(1, color="0.6", linewidth=0.8, zorder=1)
    axes.grid(axis="x", color="0.9")
    axes.set_axisbelow(True)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def draw_shapes(figure, shapes):
    figure.suptitle("Random shapes: a dot for each, from the worst to the best", weight="bold")
    families = {name: name.partition("-")[0] for name in shapes}
    shown = [family for family in FAMILIES if family in families.values()]
    for axes, (step, title) in zip(
        figure.subplots(1, 3, sharey=True), report.STEPS.items(), strict=True
    ):
        set_up(axes, [FAMILIES[family] for family in shown], shapes, (5, 6))
        ratios = {name: case[step] for name, case in shapes.items() if step in case}
        for row, family in enumerate(shown):
            if found := sorted(ratio for name, ratio in ratios.items() if families[name] == family):
                axes.plot(found, [row] * len(found), "o-", color=COLOURS[step], ms=4, alpha=0.6)
                for ratio, shift, side in ((found[0], -4, "right"), (found[-1], 4, "left")):
                    axes.annotate(
                        times(ratio), (ratio, row), (shift, 0), textcoords="offset points",
                        ha=side, va="center", fontsize=7.5,
                    )  # fmt: skip
        if ratios:
            slower = f"slower in {sum(ratio < 1 for ratio in ratios.values())} of {len(ratios)}"
            title += f"\nmean {times(capped_mean(ratios.values()))}, {slower}"
        axes.set_title(title, fontsize=9, color=COLOURS[step])


def draw_cases(figure, cases):
    figure.suptitle("Real datasets", weight="bold")
    halves = [half.tolist() for half in np.array_split(list(cases), min(2, len(cases)))]
    for axes, names in zip(figure.subplots(1, len(halves), squeeze=False)[0], halves, strict=True):
        set_up(axes, names, cases, (1.2, 2.5))
        for row, name in enumerate(names):
            height = 0.84 / max(2, count := len(cases[name]))
            places, ratios = (
                row + height * (np.arange(count) - (count - 1) / 2),
                cases[name].values(),
            )
            # Bars grow from 1, so a case that fastsmo loses points left.
            colours = [COLOURS[step] for step in cases[name]]
            axes.barh(places, [ratio - 1 for ratio in ratios], height, left=1, color=colours)
            for place, ratio in zip(places, ratios, strict=True):
                axes.text(1.08 * max(ratio, 1), place, times(ratio), va="center", fontsize=7)
    keys = [
        Patch(color=COLOURS[step], label=f"{title}: mean {times(capped_mean(found))}")
        for step, title in report.STEPS.items()
        if (found := [case[step] for case in cases.values() if step in case])
    ]
    figure.legend(handles=keys, loc="outside lower center", ncols=3, frameon=False)


def draw(shapes, cases, hardware):
    row_height = 0.13 * max(2, *map(len, cases.values()))
    heights = [3.0, 1.0 + row_height * (len(cases) + 1) / 2]
    figure = Figure(figsize=(9, sum(heights) + 0.3), layout="constrained")
    upper, lower = figure.subfigures(2, height_ratios=heights, hspace=0.04)
    draw_shapes(upper, shapes)
    draw_cases(lower, cases)
    figure.supxlabel(
        f"Times faster than the best peer, on a log scale ({hardware}). "
        f"Means are geometric, and count a case as at most {CAP}x.",
        fontsize=8,
    )
    return figure


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sweep", type=Path, default=report.SWEEP)
    parser.add_argument("--real", type=Path, default=report.REAL_DATA)
    parser.add_argument("--output", type=Path, default=CHART)
    options = parser.parse_args(argv)

    parts, machines = [], set()
    for path, script in ((options.sweep, "sweep"), (options.real, "compare")):
        if not path.exists():
            parser.error(f"there is no {path}; `python -m benchmarks.{script}` writes it")
        results = json.loads(path.read_text())
        ratios = {name: report.speed_ups(case) for name, case in results["cases"].items()}
        if not any(ratios.values()):
            parser.error(f"no case in {path} has times for both fastsmo and a peer")
        parts.append({name: found for name, found in ratios.items() if found})
        machines.add(results["hardware"])
    with matplotlib.rc_context(STYLE):
        draw(*parts, "; ".join(sorted(machines))).savefig(options.output, metadata={"Date": None})
    print(options.output)


if __name__ == "__main__":
    main()
