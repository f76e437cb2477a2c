"""Redraw the guide's figures from the examples: python examples/draw_figures.py docs/images"""

import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt

FIGURES = {
    "hard_margin.py": ["hard-margin"],
    "soft_margin.py": ["soft-margin"],
    "breast_cancer_search.py": ["c-path", "c-gamma"],
    "beyond_two_classes.py": ["beyond-two-classes"],
}

if len(sys.argv) != 2:
    sys.exit(__doc__)
folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
plt.switch_backend("agg")
plt.show = lambda: None  # the figures are saved instead
for script, names in FIGURES.items():
    runpy.run_path(str(Path(__file__).with_name(script)))
    for number, name in zip(plt.get_fignums(), names, strict=True):
        plt.figure(number).savefig(folder / f"{name}.png", dpi=80, bbox_inches="tight")
    plt.close("all")
