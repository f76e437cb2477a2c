"""Score, margin width and support vectors against C."""

from typing import Any, Self

import numpy as np
from sklearn.base import clone, is_regressor
from sklearn.pipeline import Pipeline

from fastsmo._estimators.base import public
from fastsmo._inspection.margin import Region
from fastsmo._inspection.models import is_sampler, steps_of
from fastsmo._inspection.plotting import (
    BLUE,
    GREY,
    PLAIN,
    add_note,
    plain_legend,
    pyplot,
    score_label,
)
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
        With several binary problems, the narrowest margin. For a regressor, ``||w||``.
    n_support : ndarray of shape (n_Cs,)
        The rows that are a support vector in any problem.
    score_name : str, default="score"
    width_name : str, default="margin width"
    parameter : str, default="C"
        What `Cs` are values of.
    note : str, default=""
        Says that other parameters vary too. The points are then not joined.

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
        width_name: str = "margin width",
        parameter: str = "C",
        note: str = "",
    ) -> None:
        self.Cs = Cs
        self.scores = scores
        self.score_stds = score_stds
        self.widths = widths
        self.n_support = n_support
        self.score_name, self.width_name = score_name, width_name
        self.parameter, self.note = parameter, note

    @classmethod
    def from_search(
        cls,
        search: Any,
        X: Data,
        y: Data = None,
        *,
        sample_weight: Data = None,
        metric: str | None = None,
        **plot_args: Any,
    ) -> Self:
        """Plot a fitted search, with its other parameters held at their best values.

        The scores are the search's own. For the margins, one model per C is fitted to X and y.
        Of a randomised search every candidate is drawn, each with its own parameters.

        Parameters
        ----------
        search : PathSearchCV, GridSearchCV or RandomizedSearchCV
            Over the C, or else the nu, of a fastsmo model, alone or in a pipeline. ``C=inf`` is
            left out.
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,), default=None
        sample_weight : array-like of shape (n_samples,), default=None
            Given to the last step only. A pipeline that resamples takes none.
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
        Cs = np.array(found.values(0), float)
        order = Cs.argsort(kind="stable")[: (Cs < np.inf).sum()]
        if not len(order):
            raise ValueError("The plot needs a search over at least one finite C.")
        sizes = []
        for index in order:
            model = clone(search.estimator).set_params(**clone(found.candidates[index], safe=False))
            sizes.append(_width_and_support(_fit_and_report(model, X, y, sample_weight)))
        widths, n_support = np.array(sizes).T
        return cls(
            Cs=Cs[order],
            scores=found.mean[order],
            score_stds=found.std[order],
            widths=widths,
            n_support=n_support,
            score_name=found.score_name,
            width_name="|w|" if is_regressor(model) else "margin width",
            parameter=found.parameter,
            note=found.note,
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
            (scores, score_label(self.score_name)),
            (self.widths, self.width_name),
            (self.n_support, "support vectors"),
        ]
        self.lines_ = []
        for ax, (values, title) in zip(self.axes_, curves, strict=True):
            self.lines_ += ax.plot(
                self.Cs, values, "o" if self.note else "o-", color=color, markersize=4
            )
            ax.axvline(best_C, color=color, linestyle=":", linewidth=1.2)
            ax.set(xscale=_scale(ax.dataLim.intervalx), xlabel=self.parameter)
            ax.set_ylabel(title, **PLAIN)
            ax.grid(True, color=GREY, alpha=0.2)
            ax.spines[["top", "right"]].set_visible(False)
        score_ax, width_ax, support_ax = self.axes_
        low, high = scores - self.score_stds, scores + self.score_stds
        if self.note:
            score_ax.vlines(self.Cs, low, high, color=color, alpha=0.3)
            add_note(width_ax, self.note)
        else:
            score_ax.fill_between(self.Cs, low, high, color=color, alpha=0.15, linewidth=0)
        width_ax.set_yscale(_scale(width_ax.dataLim.intervaly))
        support_ax.update_datalim([(best_C, 0)])  # counts are read against zero
        support_ax.autoscale_view()

        best = f"best {self.parameter} = {best_C:.4g}"
        self.lines_[0].set(label=f"{name}: {best}" if name else best, gid="score")
        drawn = [(line, line.get_label()) for line in score_ax.lines if line.get_gid() == "score"]
        plain_legend(score_ax, drawn, loc="best")
        self.figure_ = score_ax.figure
        return self


def _scale(limits: Floats) -> str:
    """The labels of a short logarithmic axis run into each other."""
    return "log" if 0 < 30 * limits[0] < limits[1] else "linear"


def _fit_and_report(model: Any, X: Data, y: Data, sample_weight: Data) -> MarginReport:
    """Fit step by step, so that the weights reach the estimator with or without routing, and it
    is measured on the rows that it was fitted to."""
    while isinstance(model, Pipeline):
        for step in steps_of(model):
            if is_sampler(step) and sample_weight is not None:
                raise ValueError("sample_weight cannot follow the rows through a resampling step.")
            X, y = step.fit_resample(X, y) if is_sampler(step) else (_fit_transform(step, X, y), y)
        model = model[-1]
    model.fit(X, y, sample_weight=sample_weight)
    return margin_report(model, X, y, sample_weight=sample_weight)


def _fit_transform(step: Any, X: Data, y: Data) -> Data:
    return (
        step.fit_transform(X, y) if hasattr(step, "fit_transform") else step.fit(X, y).transform(X)
    )


def _width_and_support(report: MarginReport) -> tuple[float, float]:
    first = report[0]
    is_tube = isinstance(first, Region) and first.name == "tube"
    widths = np.array([first.norm] if is_tube else [margin.width for margin in report], float)
    supports = [margin.support for margin in report if margin.support is not None]
    return np.min(widths), len(np.unique(np.concatenate(supports))) if supports else np.nan
