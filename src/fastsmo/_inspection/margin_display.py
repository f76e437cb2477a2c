"""The boundary of a model of two features, with its margins, support vectors and slacks."""

from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from scipy.spatial import KDTree
from sklearn.utils import check_array

from fastsmo._estimators import parameters as rules
from fastsmo._estimators.base import public
from fastsmo._estimators.kernel_classifiers import KernelClassifier
from fastsmo._inspection.kernel_margins import pair_scorer
from fastsmo._inspection.margin import Margin
from fastsmo._inspection.models import Unwrapped, unwrap
from fastsmo._inspection.plotting import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    PLAIN,
    axes_or_new,
    plain_legend,
    pyplot,
)
from fastsmo._inspection.report import margin_report
from fastsmo._types import Data, Floats, Mask

PADDING = 0.1  # around the rows, as a share of their range
SIDES = [(False, BLUE, "o"), (True, ORANGE, "^")]  # whether positive, colour, marker


@public
class MarginDisplay:
    """A decision boundary in two features, with its margins, support vectors and slacks.

    Support vectors are ringed, and a line joins each row with slack to its class's margin.
    Create it with `from_estimator`.

    Parameters
    ----------
    xx0, xx1, response : ndarray of shape (grid_resolution, grid_resolution)
        A grid as `numpy.meshgrid` makes it, and the decision values on it.
    points : ndarray of shape (n_rows, 2)
        The rows of `margin`.
    is_positive : ndarray of shape (n_rows,)
        Which of them belong to its positive class.
    margin : Margin
    xlabel, ylabel : str, default=""

    Attributes
    ----------
    surface_ : matplotlib QuadContourSet
    contours_ : matplotlib QuadContourSet
        The lines at -1, 0 and 1.
    scatters_ : list of two matplotlib PathCollection
    support_ : matplotlib PathCollection
    slacks_ : matplotlib LineCollection
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure
    """

    def __init__(
        self,
        *,
        xx0: Floats,
        xx1: Floats,
        response: Floats,
        points: Floats,
        is_positive: Mask,
        margin: Margin,
        xlabel: str = "",
        ylabel: str = "",
    ) -> None:
        self.xx0, self.xx1, self.response = xx0, xx1, response
        self.points, self.is_positive, self.margin = points, is_positive, margin
        self.xlabel, self.ylabel = xlabel, ylabel

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Data,
        y: Data,
        *,
        sample_weight: Data = None,
        problem: int = 0,
        grid_resolution: int = 200,
        xlabel: str | None = None,
        ylabel: str | None = None,
        **plot_args: Any,
    ) -> Self:
        """Plot a fitted classifier.

        Parameters
        ----------
        estimator : estimator
            Whatever `margin_report` takes, except with a precomputed kernel.
        X : {array-like, sparse matrix} of shape (n_samples, 2)
            Support vectors are ringed only if these are the training rows.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
        problem : int, default=0
            With more than two classes, which line of the margin report to draw.
        grid_resolution : int, default=200
        xlabel, ylabel : str, default=None
            By default, the names of X's columns.
        **plot_args
            Passed to `plot`.

        Returns
        -------
        display : MarginDisplay
        """
        pyplot()
        allowed = {"problem": rules.integer(0), "grid_resolution": rules.integer(2)}
        rules.check(cls.__name__, locals(), allowed)
        model = unwrap(estimator)
        if getattr(model.classifier, "kernel", None) == "precomputed" and not model.transformers:
            raise ValueError("A precomputed kernel has no features to draw the boundary in.")
        points = check_array(X, accept_sparse="csr", dtype=np.float64, input_name="X")
        if points.shape[1] != 2:
            raise ValueError(f"The plot needs exactly 2 features; X has {points.shape[1]}.")
        points = points.toarray() if sp.issparse(points) else points
        report = margin_report(estimator, X, y, sample_weight=sample_weight)
        if problem >= len(report):
            raise ValueError(f"problem must be less than {len(report)}; got {problem}.")
        margin = report[problem]

        padding = PADDING * np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), 10)
        ticks = np.linspace(points.min(0) - padding, points.max(0) + padding, grid_resolution)
        xx0, xx1 = np.meshgrid(*ticks.T)
        grid = _in_form_of(X, np.column_stack([xx0.ravel(), xx1.ravel()]))
        names = list(getattr(X, "columns", ["feature 0", "feature 1"]))
        return cls(
            xx0=xx0,
            xx1=xx1,
            response=_decision_values(model, grid, margin).reshape(xx0.shape),
            points=points[margin.rows],
            is_positive=np.ravel(y)[margin.rows] == margin.positive,
            margin=margin,
            xlabel=str(names[0]) if xlabel is None else xlabel,
            ylabel=str(names[1]) if ylabel is None else ylabel,
        ).plot(**plot_args)

    def plot(self, ax: Any = None, *, legend: bool = True) -> Self:
        """Draw the boundary and the rows.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            By default, those of a new figure.
        legend : bool, default=True

        Returns
        -------
        display : MarginDisplay
        """
        ax, margin = axes_or_new(ax, (6.8, 4.4)), self.margin
        from matplotlib.collections import LineCollection

        field, far = (self.xx0, self.xx1, self.response), np.abs(self.response).max() + 2
        shades = [(BLUE, 0.16), (BLUE, 0.05), (ORANGE, 0.06), (ORANGE, 0.2)]
        self.surface_ = ax.contourf(*field, levels=[-far, -1, 0, 1, far], colors=shades)
        self.contours_ = ax.contour(
            *field,
            levels=[-1, 0, 1],
            colors=INK,
            linestyles=["--", "-", "--"],
            linewidths=[1, 2, 1],
        )
        # Right angles and widths are only true to the eye if the axes share a scale.
        spans = np.array([np.ptp(self.xx0), np.ptp(self.xx1)])
        to_scale = spans.max() < 3 * spans.min()
        segments = self._slack_segments(np.ones(2) if to_scale else spans)
        self.slacks_ = LineCollection(segments, colors=GREY, linewidths=0.8, zorder=2)
        ax.add_collection(self.slacks_, autolim=False)
        size = np.clip(18 * np.sqrt(100 / max(len(self.points), 1)), 3, 22)  # smaller in a crowd
        ringed = np.isin(margin.rows, [] if margin.support is None else margin.support)
        ring = {"facecolors": "none", "edgecolors": INK, "linewidths": np.sqrt(size) / 6}
        self.support_ = ax.scatter(*self.points[ringed].T, 4 * size, zorder=3, **ring)
        self.scatters_ = [
            ax.scatter(*self.points[self.is_positive == side].T, size, color, marker=mark, zorder=4)
            for side, color, mark in SIDES
        ]
        ax.set(xlim=self.xx0[0, [0, -1]], ylim=self.xx1[[0, -1], 0])
        ax.set_aspect("equal" if to_scale else "auto")
        ax.set_xlabel(self.xlabel, **PLAIN)
        ax.set_ylabel(self.ylabel, **PLAIN)
        self.ax_, self.figure_ = ax, ax.figure
        if legend:
            self._add_legend()
        return self

    def _add_legend(self) -> None:
        margin, line = self.margin, pyplot().Line2D
        entries = [
            (self.scatters_[0], "rest" if margin.negative is None else str(margin.negative)),
            (self.scatters_[1], str(margin.positive)),
            (line([], [], color=INK, linewidth=2), "boundary"),
            (line([], [], color=INK, linewidth=1, linestyle="--"), "margin"),
        ]
        if len(self.support_.get_offsets()):
            entries.append((self.support_, "support vector"))
        if self.slacks_.get_segments():
            entries.append((self.slacks_, "slack"))
        plain_legend(self.ax_, entries, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)

    def _slack_segments(self, units: Floats) -> list[Floats]:
        """From each row with slack to the nearest point of its margin, as measured in `units`."""
        margin, segments = self.margin, []
        slope = self._slope()
        for sign, level in ((-1, 0), (1, 2)):
            chosen = (self.is_positive == (sign > 0)) & (margin.margins < 1 - margin.tol)
            starts = self.points[chosen]
            if slope is not None:  # a straight margin is known even where it is out of view
                direction = slope * units**2
                ends = starts + sign * np.outer(
                    margin.slack[chosen], direction / (direction @ slope)
                )
            elif len(curve := self.contours_.get_paths()[level].vertices):
                ends = curve[KDTree(curve / units).query(starts / units)[1]]
            else:
                continue
            segments += list(np.stack([starts, ends], axis=1))
        return segments

    def _slope(self) -> Floats | None:
        """The gradient of the decision values, if it is the same everywhere and not zero."""
        f, dx, dy = self.response, self.xx0 - self.xx0[0, 0], self.xx1 - self.xx1[0, 0]
        slope = np.array([(f[0, -1] - f[0, 0]) / dx[0, -1], (f[-1, 0] - f[0, 0]) / dy[-1, 0]])
        bend = np.abs(f[0, 0] + slope[0] * dx + slope[1] * dy - f).max()
        return slope if bend < 1e-5 * np.ptp(f) else None


def _in_form_of(X: Data, grid: Floats) -> Data:
    """Steps that were fitted to a frame or a sparse matrix expect another."""
    if hasattr(X, "columns"):
        return type(X)(dict(zip(X.columns, grid.T, strict=True)))
    return sp.csr_array(grid) if sp.issparse(X) else grid


def _decision_values(model: Unwrapped, X: Data, margin: Margin) -> Floats:
    classifier, classes = model.classifier, model.classifier.classes_.tolist()
    if margin.positive is None:
        raise ValueError("Crammer and Singer's model of several classes has no single boundary.")
    by_pairs = isinstance(classifier, KernelClassifier)
    scorer = pair_scorer(classifier) if by_pairs else classifier
    values = scorer.decision_function(model.transform(X))
    if len(classes) == 2:
        return values
    i = classes.index(margin.positive)
    if by_pairs:
        first, second = np.triu_indices(len(classes), 1)
        return values[:, (first == i) & (second == classes.index(margin.negative))]
    if getattr(classifier, "multi_class", "ovr") != "ovr":  # only two of its classes had weight
        return values[:, i] - values[:, classes.index(margin.negative)]
    return values[:, i]
