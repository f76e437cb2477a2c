"""The heat map of a search over C and gamma."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np

from fastsmo._estimators.base import public
from fastsmo._inspection.plotting import PLAIN, add_note, axes_or_new, pyplot, score_label
from fastsmo._inspection.search_results import slice_through_best
from fastsmo._types import Floats

MOST_ANNOTATED = 12  # cells a side; more leave no room for their figures
SMALLEST_FONT = 5  # points


@public
class CGammaDisplay:
    """A heat map of cross-validated scores by C and gamma, with the best cell outlined.

    Scattered candidates, as of a randomised search, are drawn as points on logarithmic axes.
    Create it with `from_search`.

    Parameters
    ----------
    Cs : sequence of float
    gammas : sequence of float or str
    scores : ndarray of shape (len(Cs), len(gammas))
        NaN where there is none.
    score_name : str, default="score"
    parameter : str, default="C"
        What `Cs` are values of.
    note : str, default=""
        Small print under the plot.

    Attributes
    ----------
    im_ : matplotlib AxesImage, or PathCollection for points
    text_ : list of matplotlib Text
    best_ : matplotlib Rectangle, or PathCollection for points
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure
    """

    def __init__(
        self,
        *,
        Cs: Sequence[float],
        gammas: Sequence[float | str],
        scores: Floats,
        score_name: str = "score",
        parameter: str = "C",
        note: str = "",
    ) -> None:
        self.Cs = Cs
        self.gammas = gammas
        self.scores = scores
        self.score_name, self.parameter, self.note = score_name, parameter, note

    @classmethod
    def from_search(cls, search: Any, *, metric: str | None = None, **plot_args: Any) -> Self:
        """Plot a fitted search. Its other parameters are held at their best values.

        Of a randomised search every candidate is drawn, and the best of any that coincide.

        Parameters
        ----------
        search : PathSearchCV, GridSearchCV or RandomizedSearchCV
            Over gamma and C, or else nu.
        metric : str, default=None
            Which of several metrics to show; by default the one that `refit` names.
        **plot_args
            Passed to `plot`.

        Returns
        -------
        display : CGammaDisplay
        """
        pyplot()
        found = slice_through_best(search, ["C", "gamma"], metric)
        Cs, gammas = _in_order(found.values(0)), _in_order(found.values(1))
        cells = [*map(Cs.index, found.values(0))], [*map(gammas.index, found.values(1))]
        scores = np.full((len(Cs), len(gammas)), np.nan)
        np.fmax.at(scores, cells, found.mean)
        names = {"score_name": found.score_name, "parameter": found.parameter, "note": found.note}
        display = cls(Cs=Cs, gammas=gammas, scores=scores, **names)
        return display.plot(**plot_args)

    def plot(
        self,
        ax: Any = None,
        *,
        cmap: Any = "viridis",
        colorbar: bool = True,
        values_format: str | None = "auto",
    ) -> Self:
        """Draw the heat map.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            By default, those of a new figure.
        cmap : str or matplotlib Colormap, default="viridis"
        colorbar : bool, default=True
        values_format : str or None, default="auto"
            The format of the scores in the cells; by default one that suits their size. None
            leaves them out, as do cells that are too small.

        Returns
        -------
        display : CGammaDisplay
        """
        scores = np.asarray(self.scores)
        self.text_: list[Any] = []
        digits, labels = _digits(scores), {}
        is_scattered = 2 * np.isnan(scores).sum() > scores.size and all(
            not isinstance(value, str) and 0 < value < np.inf for value in (*self.Cs, *self.gammas)
        )
        if values_format is not None and max(scores.shape) <= MOST_ANNOTATED and not is_scattered:
            labels = {
                cell: _figure(score, digits)
                if values_format == "auto"
                else format(score, values_format)
                for cell, score in np.ndenumerate(scores)
                if not np.isnan(score)
            }
        cell_width = max(0.55, 0.085 * max(map(len, labels.values()), default=0))  # inches
        n_cells = 6 if is_scattered else min(len(self.gammas), MOST_ANNOTATED)
        ax = axes_or_new(ax, (max(5.5, 2.4 + cell_width * n_cells), 4.2))
        (self._draw_points if is_scattered else self._draw_cells)(ax, scores, cmap)
        ax.set(xlabel="gamma", ylabel=self.parameter)
        add_note(ax, self.note)
        if colorbar:
            bar = ax.figure.colorbar(self.im_, ax=ax)
            ticks = np.unique(self.im_.norm.inverse(np.linspace(0, 1, 5)))
            bar.set_ticks(ticks, labels=[_figure(tick, digits) for tick in ticks])
            bar.set_label(score_label(self.score_name), **PLAIN)
        self.ax_, self.figure_ = ax, ax.figure
        if labels:
            self._annotate(scores, labels)
        return self

    def _draw_cells(self, ax: Any, scores: Floats, cmap: Any) -> None:
        plt = pyplot()
        self.im_ = ax.imshow(scores, cmap, _color_scale(scores), origin="lower", aspect="auto")
        for axis, values in ((ax.xaxis, self.gammas), (ax.yaxis, self.Cs)):
            places = range(0, len(values), 1 + len(values) // 20)
            axis.set_ticks(places, [_tick(values[place]) for place in places], **PLAIN)
        if len(self.gammas) > 7:
            plt.setp(ax.get_xticklabels(), rotation=45, ha="right", rotation_mode="anchor")
        row, column = np.unravel_index(np.nanargmax(scores), scores.shape)
        outline = {"fill": False, "edgecolor": "crimson", "lw": 2.5, "clip_on": False, "zorder": 3}
        self.best_ = ax.add_patch(plt.Rectangle((column - 0.5, row - 0.5), 1, 1, **outline))

    def _draw_points(self, ax: Any, scores: Floats, cmap: Any) -> None:
        rows, columns = np.nonzero(~np.isnan(scores))
        x, y, found = np.take(self.gammas, columns), np.take(self.Cs, rows), scores[rows, columns]
        self.im_ = ax.scatter(x, y, 70, found, cmap=cmap, norm=_color_scale(scores), ec="white")
        best = found.argmax()
        self.best_ = ax.scatter(x[best], y[best], 200, facecolors="none", ec="crimson", lw=2.5)
        ax.set(xscale="log", yscale="log")

    def _annotate(self, scores: Floats, labels: dict[Any, str]) -> None:
        """The figures shrink until the largest fits its cell."""
        for (row, column), label in labels.items():
            shade = self.im_.cmap(self.im_.norm(scores[row, column]))[:3]
            color = "black" if np.dot(shade, [0.3, 0.59, 0.11]) > 0.5 else "white"
            style = {"ha": "center", "va": "center", "size": "small", "in_layout": False}
            self.text_.append(self.ax_.text(column, row, label, color=color, **style, **PLAIN))
        self.figure_.figure.draw_without_rendering()  # which lays it out
        largest = np.max([text.get_window_extent().size for text in self.text_], axis=0)
        room = 0.9 * self.ax_.get_window_extent().size / scores.shape[::-1]
        size = self.text_[0].get_size() * min(1, *(room / largest))
        for text in self.text_:
            text.set(size=size, visible=size >= SMALLEST_FONT)


def _digits(scores: Floats) -> int:
    """Enough significant ones to tell the best score from a typical one."""
    best, middle = np.percentile(np.unique(scores[np.isfinite(scores)]), [100, 50])
    if best == middle or not best:
        return 3
    return int(np.clip(np.ceil(np.log10(abs(best) / (best - middle))) + 1, 3, 7))


def _figure(score: Any, digits: int) -> str:
    """Such as 0.950, 1234 or -4.53e10."""
    if 10**digits <= abs(score) < 1e5:
        return f"{score:.0f}"
    style = f"#.{digits}g" if abs(score) >= 0.01 or not score else f".{digits - 1}e"
    number, _, power = format(score, style).partition("e")
    return number.rstrip(".") + (f"e{int(power)}" if power else "")


def _color_scale(scores: Floats) -> Any:
    """A quarter of the colours for each quarter of the scores: the better ones lie close
    together, and the worst may be any distance away."""
    from matplotlib.colors import FuncNorm, Normalize

    distinct, shares = np.unique(scores[np.isfinite(scores)]), np.linspace(0, 1, 5)
    if len(distinct) < 2:
        return Normalize()
    knots = np.quantile(distinct, shares)

    def through(before: Floats, after: Floats) -> Any:
        return lambda values: np.ma.masked_invalid(
            np.interp(np.ma.filled(values, np.nan), before, after)
        )

    return FuncNorm((through(knots, shares), through(shares, knots)), knots[0], knots[-1])


def _in_order(values: Iterable[Any]) -> list[Any]:
    """Numbers, then names such as 'scale'."""
    return sorted(set(values), key=lambda value: (isinstance(value, str), value))


def _tick(value: float | str) -> str:
    return value if isinstance(value, str) else f"{float(f'{value:.3g}'):g}"
