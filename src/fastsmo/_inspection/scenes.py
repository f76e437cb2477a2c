"""The four pictures that `MarginDisplay` draws: a margin, all classes, inliers, and a tube."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from fastsmo._inspection.plotting import BLUE, GREY, INK, ORANGE, pyplot
from fastsmo._types import Floats, Ints, Mask

# The first six are Okabe and Ito's. With these markers, 70 classes all look different.
COLORS = [BLUE, ORANGE, "#009e73", "#cc79a7", "#56b4e9", "#d55e00"]
COLORS += ["#6b5b00", "#5e2b97", "#99b200", "#882255"]
MARKERS = "o^sDvPX"
SOLID, DASHED = {"linestyle": "-", "linewidth": 2}, {"linestyle": "--", "linewidth": 1}


def style(group: int) -> dict[str, Any]:
    return {"color": COLORS[group % len(COLORS)], "marker": MARKERS[group % len(MARKERS)]}


@dataclass(eq=False)
class Scene:
    field: tuple[Floats, Floats, Floats]  # the grid's two coordinates, and the response on it
    points: Floats
    groups: Ints  # of the points: positions in `names`
    names: list[str]
    is_support: Mask
    margin: Any  # the line of the report that is drawn, if it is just one
    rows: Ints  # of X, that the points stand for
    note: str  # empty unless some features are held fixed

    def draw(self, ax: Any) -> tuple[Any, Any]:
        """The shading and the lines."""
        raise NotImplementedError

    def legend(self) -> list[tuple[Any, str]]:
        return [(_key(SOLID), "boundary")]

    def slack_segments(self, contours: Any) -> list[Floats]:
        return []

    @property
    def spans(self) -> Floats:
        return np.ptp(self.field[:2], axis=(1, 2))

    @property
    def is_to_scale(self) -> bool:
        """Right angles and widths are only true to the eye if the axes share a scale."""
        return bool(self.spans.max() < 3 * self.spans.min())

    def _shade(self, ax: Any, levels: list[float], colors: list[Any]) -> Any:
        far = 2 * np.abs(self.field[2]).max() + 2
        return ax.contourf(*self.field, levels=[-far, *levels, far], colors=colors)

    def _to_level(self, starts: Floats, shortfalls: Floats, path: Any) -> list[Floats]:
        """From each start to the nearest point, as the eye sees it, of the line `path`, where the
        response is higher by its shortfall."""
        if self.note:  # the rows do not lie in the plane
            return []
        units = np.ones(2) if self.is_to_scale else self.spans
        is_known = np.isfinite(starts).all(axis=1)
        starts, shortfalls = starts[is_known], shortfalls[is_known]
        if (slope := self._slope()) is not None:  # a straight line is known even out of view
            direction = slope * units**2
            ends = starts + np.outer(shortfalls, direction / (direction @ slope))
        elif len(curve := path.vertices):
            ends = curve[KDTree(curve / units).query(starts / units)[1]]
        else:
            return []
        return list(np.stack([starts, ends], axis=1))

    def _slope(self) -> Floats | None:
        """The gradient of the response, if it is the same everywhere and not zero."""
        xx0, xx1, f = self.field
        dx, dy = xx0 - xx0[0, 0], xx1 - xx1[0, 0]
        slope = np.array([(f[0, -1] - f[0, 0]) / dx[0, -1], (f[-1, 0] - f[0, 0]) / dy[-1, 0]])
        bend = np.abs(f[0, 0] + slope[0] * dx + slope[1] * dy - f).max()
        return slope if bend < 1e-5 * np.ptp(f) else None


class MarginScene(Scene):
    """One binary problem. The response is its decision value."""

    def draw(self, ax: Any) -> tuple[Any, Any]:
        low, high = (
            GREY if label is None else style(self.names.index(str(label)))["color"]
            for label in (self.margin.negative, self.margin.positive)
        )
        surface = self._shade(ax, [-1, 0, 1], [(low, 0.16), (low, 0.05), (high, 0.06), (high, 0.2)])
        lines = {"linestyles": ["--", "-", "--"], "linewidths": [1, 2, 1]}
        return surface, ax.contour(*self.field, levels=[-1, 0, 1], colors=INK, **lines)

    def legend(self) -> list[tuple[Any, str]]:
        name = self.margin.name if len(self.names) > 2 else "boundary"
        return [(_key(SOLID), name), (_key(DASHED), "margin")]

    def slack_segments(self, contours: Any) -> list[Floats]:
        margin, segments = self.margin, []
        has_slack = margin.margins < 1 - margin.tol
        places, slack = self.rows.searchsorted(margin.rows[has_slack]), margin.slack[has_slack]
        is_positive = self.groups[places] == self.names.index(str(margin.positive))
        for sign, path in zip((-1, 1), contours.get_paths()[::2], strict=True):
            side = is_positive == (sign > 0)
            segments += self._to_level(self.points[places[side]], sign * slack[side], path)
        return segments


class ClassScene(Scene):
    """Where each class is predicted. The response is its position in `names`."""

    def draw(self, ax: Any) -> tuple[Any, Any]:
        from matplotlib.collections import LineCollection
        from matplotlib.colors import ListedColormap

        xx0, xx1, winners = self.field
        k = len(self.names)
        colors = ListedColormap([(style(group)["color"], 0.18) for group in range(k)])
        surface = ax.pcolormesh(*self.field, cmap=colors, vmin=-0.5, vmax=k - 0.5, rasterized=True)
        # The boundary runs between neighbouring cells that differ.
        grid, half = np.stack([xx0, xx1], axis=-1), self.spans / (len(xx0) - 1) / 2
        right = grid[:, :-1][winners[:, :-1] != winners[:, 1:], None] + half * [[1, -1], [1, 1]]
        above = grid[:-1][winners[:-1] != winners[1:], None] + half * [[-1, 1], [1, 1]]
        lines = LineCollection([*right, *above], colors=INK, linewidths=1.2, capstyle="round")
        return surface, ax.add_collection(lines, autolim=False)


class InlierScene(Scene):
    """The response is OneClassSVM's decision value."""

    def draw(self, ax: Any) -> tuple[Any, Any]:
        surface = self._shade(ax, [0], [(ORANGE, 0.06), (BLUE, 0.16)])
        return surface, ax.contour(*self.field, levels=[0], colors=INK, linewidths=2)

    def slack_segments(self, contours: Any) -> list[Floats]:
        outside = self.groups == 1
        (path,) = contours.get_paths()
        return self._to_level(self.points[outside], self.margin.slack[outside], path)


class TubeScene(Scene):
    """A feature and y. The response is y - f(x)."""

    is_to_scale = False

    def draw(self, ax: Any) -> tuple[Any, Any]:
        x, curve = self.field[0][0], self.field[1][0] - self.field[2][0]
        low, high = curve - self.margin.width / 2, curve + self.margin.width / 2
        levels = [(low, DASHED), (curve, SOLID), (high, DASHED)]
        lines = [ax.plot(x, level, color=INK, **line)[0] for level, line in levels]
        return ax.fill_between(x, low, high, color=BLUE, alpha=0.12, linewidth=0), lines

    def legend(self) -> list[tuple[Any, str]]:
        return [(_key(SOLID), "prediction"), (_key(DASHED), "tube")]

    def slack_segments(self, contours: Any) -> list[Floats]:
        outside = self.margin.depths < -self.margin.tol
        starts, ends = self.points[outside], self.points[outside]
        sides = np.sign(starts[:, 1] - np.interp(starts[:, 0], *contours[1].get_data()))
        ends[:, 1] -= sides * self.margin.slack[outside]
        return list(np.stack([starts, ends], axis=1))


def _key(line: dict[str, Any]) -> Any:
    return pyplot().Line2D([], [], color=INK, **line)
