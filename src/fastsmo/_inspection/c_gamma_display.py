"""The heat map of a search over C and gamma."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np

from fastsmo._estimators.base import public
from fastsmo._inspection.plotting import PLAIN, axes_or_new, pyplot
from fastsmo._inspection.search_results import slice_through_best
from fastsmo._types import Floats

MOST_ANNOTATED = 12  # cells a side; more leave no room for their figures


@public
class CGammaDisplay:
    """A heat map of cross-validated scores by C and gamma, with the best cell outlined.

    Create it with `from_search`.

    Parameters
    ----------
    Cs : sequence of float
    gammas : sequence of float or str
    scores : ndarray of shape (len(Cs), len(gammas))
        NaN where there is none.
    score_name : str, default="score"

    Attributes
    ----------
    im_ : matplotlib AxesImage
    text_ : list of matplotlib Text
    best_ : matplotlib Rectangle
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
    ) -> None:
        self.Cs = Cs
        self.gammas = gammas
        self.scores = scores
        self.score_name = score_name

    @classmethod
    def from_search(cls, search: Any, *, metric: str | None = None, **plot_args: Any) -> Self:
        """Plot a fitted search. Its other parameters are held at their best values.

        Parameters
        ----------
        search : PathSearchCV or GridSearchCV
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
        Cs, gammas = map(_in_order, zip(*found.values, strict=True))
        scores = np.full((len(Cs), len(gammas)), np.nan)
        for (C, gamma), score in zip(found.values, found.mean, strict=True):
            scores[Cs.index(C), gammas.index(gamma)] = score
        display = cls(Cs=Cs, gammas=gammas, scores=scores, score_name=found.score_name)
        return display.plot(**plot_args)

    def plot(
        self,
        ax: Any = None,
        *,
        cmap: Any = "viridis",
        colorbar: bool = True,
        values_format: str | None = ".3f",
    ) -> Self:
        """Draw the heat map.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            By default, those of a new figure.
        cmap : str or matplotlib Colormap, default="viridis"
        colorbar : bool, default=True
        values_format : str or None, default=".3f"
            The format of the scores in the cells. None leaves them out, as does a large grid.

        Returns
        -------
        display : CGammaDisplay
        """
        plt, scores = pyplot(), np.asarray(self.scores)
        ax = axes_or_new(ax, (max(5.5, 2.2 + 0.55 * min(len(self.gammas), MOST_ANNOTATED)), 4.2))
        self.im_ = ax.imshow(scores, cmap, _color_scale(scores), origin="lower", aspect="auto")
        ax.set_xticks(range(len(self.gammas)), map(_tick, self.gammas), **PLAIN)
        ax.set_yticks(range(len(self.Cs)), map(_tick, self.Cs), **PLAIN)
        if len(self.gammas) > 7:
            plt.setp(ax.get_xticklabels(), rotation=45, ha="right", rotation_mode="anchor")
        ax.set(xlabel="gamma", ylabel="C")
        self.text_ = []
        if values_format is not None and max(scores.shape) <= MOST_ANNOTATED:
            self.text_ = [
                self._annotate(ax, row, column, scores[row, column], values_format)
                for row, column in np.argwhere(~np.isnan(scores))
            ]
        row, column = np.unravel_index(np.nanargmax(scores), scores.shape)
        outline = {"fill": False, "edgecolor": "crimson", "lw": 2.5, "clip_on": False, "zorder": 3}
        self.best_ = ax.add_patch(plt.Rectangle((column - 0.5, row - 0.5), 1, 1, **outline))
        if colorbar:
            bar = ax.figure.colorbar(self.im_, ax=ax, format="%.3g")
            bar.set_ticks(self.im_.norm.inverse(np.linspace(0, 1, 6)))
            bar.set_label(f"cross-validated {self.score_name}", **PLAIN)
        self.ax_, self.figure_ = ax, ax.figure
        return self

    def _annotate(self, ax: Any, row: int, column: int, score: float, style: str) -> Any:
        brightness = np.dot(self.im_.cmap(self.im_.norm(score))[:3], [0.3, 0.59, 0.11])
        color = "black" if brightness > 0.5 else "white"
        text = format(score, style)
        return ax.text(column, row, text, ha="center", va="center", color=color, size="small")


def _color_scale(scores: Floats) -> Any:
    """Give half the colours to the better half of the scores, which lie close together."""
    from matplotlib.colors import PowerNorm

    low, middle, high = np.percentile(np.unique(scores[np.isfinite(scores)]), [0, 50, 100])
    share = np.clip((middle - low) / ((high - low) or 1.0), 0.5, 0.93)
    return PowerNorm(np.log(0.5) / np.log(share), low, high)


def _in_order(values: Iterable[Any]) -> list[Any]:
    """Numbers, then names such as 'scale'."""
    return sorted(set(values), key=lambda value: (isinstance(value, str), value))


def _tick(value: float | str) -> str:
    return value if isinstance(value, str) else f"{float(f'{value:.3g}'):g}"
