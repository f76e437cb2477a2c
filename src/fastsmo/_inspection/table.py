"""The margin report as an object, and as text."""

from collections.abc import Sequence
from typing import Any

from fastsmo._estimators.base import public
from fastsmo._inspection.margin import Margin, Region

MOST_LINES = 21  # all the pairs of seven classes
MARGIN_COLUMNS = {  # heading: the attribute and its format
    "width": ("width", ".4g"),
    "outside": ("n_outside", "d"),
    "on": ("n_on", "d"),
    "inside": ("n_inside", "d"),
    "wrong": ("n_wrong", "d"),
}
REGION_COLUMNS = {
    "width": ("width", ".4g"),
    "|w|": ("norm", ".4g"),
    "inside": ("n_inside", "d"),
    "on": ("n_on", "d"),
    "outside": ("n_outside", "d"),
}
SHARED_COLUMNS = {
    "free SV": ("n_free", "d"),
    "bounded SV": ("n_bounded", "d"),
    "hinge": ("hinge_loss", ".4g"),
    "primal": ("primal", ".6g"),
    "dual": ("dual", ".6g"),
    "gap": ("gap", ".1e"),
}


@public
class MarginReport(Sequence[Margin | Region]):
    """What `margin_report` returns: a `Margin` per binary problem, or one `Region`.

    It prints as a table.

    Parameters
    ----------
    margins : sequence of Margin or Region
    notes : sequence of str, default=()

    Attributes
    ----------
    notes : tuple of str
        Why some figures are undefined, or how to read them.
    """

    def __init__(self, margins: Sequence[Margin | Region], notes: Sequence[str] = ()) -> None:
        self._margins = tuple(margins)
        self.notes = tuple(notes)

    def __len__(self) -> int:
        return len(self._margins)

    def __getitem__(self, index: Any) -> Any:
        return self._margins[index]

    def __repr__(self) -> str:
        shown = self._margins[:MOST_LINES]
        is_region = any(isinstance(margin, Region) for margin in shown)
        columns = (REGION_COLUMNS if is_region else MARGIN_COLUMNS) | SHARED_COLUMNS
        cells = [["problem", *columns], *(_cells(margin, columns) for margin in shown)]
        sizes = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = [
            "  ".join([name.ljust(sizes[0]), *map(str.rjust, figures, sizes[1:], strict=True)])
            for name, *figures in cells
        ]
        if len(self) > MOST_LINES:
            lines.append(f"... and {len(self) - MOST_LINES} more")
        return "\n".join([*lines, *self.notes])


def _cells(margin: Margin | Region, columns: dict[str, tuple[str, str]]) -> list[str]:
    figures = [(getattr(margin, name), style) for name, style in columns.values()]
    return [margin.name, *("-" if x is None else format(x, style) for x, style in figures)]
