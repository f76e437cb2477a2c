"""Score, margin width and support vectors against C."""

from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from fastsmo._estimators.base import public
from fastsmo._inspection.plotting import BLUE, GREY, PLAIN, plain_legend, pyplot
from fastsmo._inspection.report import margin_report
from fastsmo._inspection.search_results import slice_through_best
from fastsmo._inspection.table import MarginReport
from fastsmo._types import Data, Floats


@public
class CPathDisplay:
    """The cross-validated score, the margin width and the number of support vectors against C.

    Create it with `from_search`.

    Parameters
    ----------
    Cs : ndarray of shape (n_Cs,)
    scores, score_stds : ndarray of shape (n_Cs,)
        The mean and the standard deviation over the folds.
    widths : ndarray of shape (n_Cs,)
        With several binary problems, the narrowest margin.
    n_support : ndarray of shape (n_Cs,)
        The rows that are a support vector in any problem.
    score_name : str, default="score"

    Attributes
    ----------
    lines_ : list of three matplotlib Line2D
    axes_ : ndarray of three matplotlib Axes
    figure_ : matplotlib Figure
    """

    def __init__(
        self,
        *,
        Cs: Floats,
        scores: Floats,
        score_stds: Floats,
        widths: Floats,
        n_support: Floats,
        score_name: str = "score",
    ) -> None:
        self.Cs = Cs
        self.scores = scores
        self.score_stds = score_stds
        self.widths = widths
        self.n_support = n_support
        self.score_name = score_name

    @classmethod
    def from_search(
        cls,
        search: Any,
        X: Data,
        y: Data,
        *,
        sample_weight: Data = None,
        metric: str | None = None,
        **plot_args: Any,
    ) -> Self:
        """Plot a fitted search, with its other parameters held at their best values.

        The scores are the search's own. For the margins, one model per C is fitted to X and y.

        Parameters
        ----------
        search : PathSearchCV or GridSearchCV
            Over the C of an SVC or a LinearSVC, alone or in a pipeline. ``C=inf`` is left out.
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            Given to the classifier only, not to the steps before it.
        metric : str, default=None
            Which of several metrics to show; by default the one that `refit` names.
        **plot_args
            Passed to `plot`.

        Returns
        -------
        display : CPathDisplay
        """
        pyplot()
        found = slice_through_best(search, ["C"], metric)
        Cs, order = np.unique(np.array(found.values, float).ravel(), return_index=True)
        Cs, order = Cs[Cs < np.inf], order[Cs < np.inf]
        if not len(Cs):
            raise ValueError("The plot needs a search over at least one finite C.")
        sizes = []
        for C in Cs:
            settings = clone(found.held | {found.keys[0]: C}, safe=False)
            model = clone(search.estimator).set_params(**settings)
            sizes.append(_width_and_support(_fit_and_report(model, X, y, sample_weight)))
        widths, n_support = np.array(sizes).T
        return cls(
            Cs=Cs,
            scores=found.mean[order],
            score_stds=found.std[order],
            widths=widths,
            n_support=n_support,
            score_name=found.score_name,
        ).plot(**plot_args)

    def plot(self, axes: Any = None, *, name: str | None = None, color: Any = BLUE) -> Self:
        """Draw the three curves, and a dotted line at the best C.

        Parameters
        ----------
        axes : sequence of three matplotlib Axes, default=None
            By default, those of a new figure. Pass another display's `axes_` to compare them.
        name : str, default=None
            The model's name in the legend.
        color : matplotlib color, default=blue

        Returns
        -------
        display : CPathDisplay
        """
        if axes is None:
            axes = pyplot().subplots(1, 3, figsize=(10, 3.1), layout="constrained")[1]
        if np.size(axes) != 3:
            raise ValueError(f"axes must hold three Axes; got {np.size(axes)}.")
        self.axes_ = np.ravel(axes)
        scores, best_C = np.asarray(self.scores), self.Cs[np.nanargmax(self.scores)]
        curves = [
            (scores, f"cross-validated {self.score_name}"),
            (self.widths, "margin width"),
            (self.n_support, "support vectors"),
        ]
        self.lines_ = []
        for ax, (values, title) in zip(self.axes_, curves, strict=True):
            self.lines_ += ax.plot(self.Cs, values, "o-", color=color, markersize=4)
            ax.axvline(best_C, color=color, linestyle=":", linewidth=1.2)
            ax.set(xscale="log", xlabel="C")
            ax.set_ylabel(title, **PLAIN)
            ax.grid(True, color=GREY, alpha=0.2)
            ax.spines[["top", "right"]].set_visible(False)
        score_ax, width_ax, support_ax = self.axes_
        low, high = scores - self.score_stds, scores + self.score_stds
        score_ax.fill_between(self.Cs, low, high, color=color, alpha=0.15, linewidth=0)
        if np.isfinite(self.widths).any():
            width_ax.set_yscale("log")
        support_ax.update_datalim([(best_C, 0)])  # counts are read against zero
        support_ax.autoscale_view()

        self.lines_[0].set(label=f"{name + ': ' if name else ''}best C = {best_C:.4g}", gid="score")
        drawn = [(line, line.get_label()) for line in score_ax.lines if line.get_gid() == "score"]
        plain_legend(score_ax, drawn, loc="lower right")
        self.figure_ = score_ax.figure
        return self


def _fit_and_report(model: Any, X: Data, y: Data, sample_weight: Data) -> MarginReport:
    """Fit step by step, so that the weights reach the classifier with or without routing."""
    while isinstance(model, Pipeline):
        X, model = model[:-1].fit_transform(X, y) if len(model) > 1 else X, model[-1]
    model.fit(X, y, sample_weight=sample_weight)
    return margin_report(model, X, y, sample_weight=sample_weight)


def _width_and_support(report: MarginReport) -> tuple[float, float]:
    widths = [np.nan if margin.width is None else margin.width for margin in report]
    supports = [margin.support for margin in report if margin.support is not None]
    return np.min(widths), len(np.unique(np.concatenate(supports))) if supports else np.nan
