"""A model's boundary or tube, with its support vectors and slacks."""

from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier, is_regressor

from fastsmo._estimators import parameters as rules
from fastsmo._estimators.base import public
from fastsmo._estimators.kernel_classifiers import KernelClassifier
from fastsmo._inspection import scenes
from fastsmo._inspection.margin import Margin
from fastsmo._inspection.models import Sample, read_sample, unwrap
from fastsmo._inspection.plotting import (
    GREY,
    INK,
    PLAIN,
    add_note,
    axes_or_new,
    plain_legend,
    pyplot,
)
from fastsmo._inspection.report import report_on
from fastsmo._inspection.table import MarginReport
from fastsmo._inspection.view import View
from fastsmo._types import Data

LEGEND_LINES = 20  # to a column


@public
class MarginDisplay:
    """A model in two features: its boundary and margins, or in one feature and y: its tube.

    Support vectors are ringed, and a line joins each row with slack to its margin.
    Create it with `from_estimator`.

    Parameters
    ----------
    scene : object
        What `from_estimator` computed.
    xlabel, ylabel : str, default=""

    Attributes
    ----------
    margin : Margin, Region or None
        The line of the margin report that is drawn; None for several classes at once.
    xx0, xx1, response : ndarray of shape (grid_resolution, grid_resolution)
        A grid as `numpy.meshgrid` makes it, and on it the decision values, the positions in
        `classes_` of the predicted classes, or for a regressor ``y - f(x)``.
    points : ndarray of shape (n_rows, 2)
        Where the rows that have weight are drawn.
    surface_, contours_ : matplotlib artists
        The shading, and the lines: for a margin, those at -1, 0 and 1.
    scatters_ : list of matplotlib PathCollection
        One for each class.
    support_ : matplotlib PathCollection
    slacks_ : matplotlib LineCollection
    note_ : matplotlib Text or None
        It says which features are held fixed.
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure
    """

    def __init__(self, *, scene: scenes.Scene, xlabel: str = "", ylabel: str = "") -> None:
        self.scene, self.xlabel, self.ylabel = scene, xlabel, ylabel
        self.xx0, self.xx1, self.response = scene.field
        self.points, self.margin = scene.points, scene.margin

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Data,
        y: Data = None,
        *,
        sample_weight: Data = None,
        features: Any = None,
        problem: int | None = None,
        grid_resolution: int = 200,
        xlabel: str | None = None,
        ylabel: str | None = None,
        **plot_args: Any,
    ) -> Self:
        """Plot a fitted model.

        Parameters
        ----------
        estimator : estimator
            Whatever `margin_report` takes, except with a precomputed kernel.
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Support vectors are ringed only if these are the training rows.
        y : array-like of shape (n_samples,), default=None
            Not needed for OneClassSVM.
        sample_weight : array-like of shape (n_samples,), default=None
        features : pair of int or str, default=None
            The columns of X to draw in; just one for a regressor. The others are held at their
            medians. By default the first, or the components of a pipeline that reduces X to two.
        problem : int, default=None
            With more than two classes, a line of the margin report, to draw its margins. By
            default, the region of every class is drawn.
        grid_resolution : int, default=200
        xlabel, ylabel : str, default=None
            By default, the names of the columns.
        **plot_args
            Passed to `plot`.

        Returns
        -------
        display : MarginDisplay
        """
        pyplot()
        allowed = {
            "problem": rules.either(rules.NONE, rules.integer(0)),
            "grid_resolution": rules.integer(2),
        }
        rules.check(cls.__name__, locals(), allowed)
        model = unwrap(estimator)
        sample = read_sample(model, X, y, sample_weight)
        view = View(model, X, features, 1 if is_regressor(model.estimator) else 2)
        report = report_on(model, sample)
        if problem is not None and problem >= len(report):
            raise ValueError(f"problem must be less than {len(report)}; got {problem}.")
        if is_regressor(model.estimator):
            scene = _tube(view, sample, report, grid_resolution)
        else:
            scene = _plane(view, sample, report, problem, grid_resolution)
        target = getattr(y, "name", None)
        names = [*view.names, str(target) if target else "y"]
        return cls(
            scene=scene,
            xlabel=names[0] if xlabel is None else xlabel,
            ylabel=names[1] if ylabel is None else ylabel,
        ).plot(**plot_args)

    def plot(self, ax: Any = None, *, legend: bool = True) -> Self:
        """Draw the model and the rows.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            By default, those of a new figure.
        legend : bool, default=True

        Returns
        -------
        display : MarginDisplay
        """
        scene, n_columns = self.scene, 1 + (len(self.scene.names) + 3) // LEGEND_LINES
        ax = axes_or_new(ax, (5.8 + n_columns, 4.4))
        from matplotlib.collections import LineCollection

        self.surface_, self.contours_ = scene.draw(ax)
        segments = scene.slack_segments(self.contours_)
        self.slacks_ = LineCollection(segments, colors=GREY, linewidths=0.8, zorder=2)
        ax.add_collection(self.slacks_, autolim=False)
        size = np.clip(18 * np.sqrt(100 / max(len(self.points), 1)), 3, 22)  # smaller in a crowd
        ring = {"facecolors": "none", "edgecolors": INK, "linewidths": np.sqrt(size) / 6}
        self.support_ = ax.scatter(*self.points[scene.is_support].T, 4 * size, zorder=3, **ring)
        self.scatters_ = [
            ax.scatter(*self.points[scene.groups == group].T, size, zorder=4, **scenes.style(group))
            for group in range(len(scene.names))
        ]
        ax.set(xlim=self.xx0[0, [0, -1]], ylim=self.xx1[[0, -1], 0])
        ax.set_aspect("equal" if scene.is_to_scale else "auto")
        ax.set_xlabel(self.xlabel, **PLAIN)
        ax.set_ylabel(self.ylabel, **PLAIN)
        self.note_ = add_note(ax, scene.note)
        self.ax_, self.figure_ = ax, ax.figure
        if legend:
            entries = [*zip(self.scatters_, scene.names, strict=True), *scene.legend()]
            entries += [(self.support_, "support vector")] * bool(scene.is_support.any())
            entries += [(self.slacks_, "slack")] * bool(segments)
            place = {"loc": "upper left", "bbox_to_anchor": (1, 1), "ncols": n_columns}
            plain_legend(ax, entries, frameon=False, **place)
        return self


def _is_support(rows: Any, problems: Any) -> Any:
    found = [problem.support for problem in problems if problem.support is not None]
    return np.isin(rows, np.concatenate([rows[:0], *found]))


def _tube(view: View, sample: Sample, report: MarginReport, resolution: int) -> scenes.Scene:
    """A row is drawn as far from the curve as it is from its own prediction."""
    tube, predict = report[0], view.model.estimator.predict
    x, y, note = view.points[tube.rows], sample.y[tube.rows], view.note
    if note:
        y = y - predict(sample.X)[tube.rows] + view.apply(predict, x)
        note += "\nEach row is drawn at its own residual from the curve."
    points = np.column_stack([x, y])
    curve = view.apply(predict, view.grid(points, resolution)[0][0, :, None])
    # Make room for a tube that is wider than the rows are spread.
    ends = [[x[0, 0], np.median(curve) + s * tube.width / 2] for s in (-1, 1)]
    xx0, xx1 = view.grid(np.vstack([points, ends]), resolution)
    marks = np.zeros(len(y), int), ["rows"], _is_support(tube.rows, report)
    return scenes.TubeScene((xx0, xx1, xx1 - curve), points, *marks, tube, tube.rows, note)


def _plane(
    view: View, sample: Sample, report: MarginReport, problem: int | None, resolution: int
) -> scenes.Scene:
    estimator, rows = view.model.estimator, np.flatnonzero(sample.weights)
    margin = report[problem or 0]
    kind: type[scenes.Scene] = scenes.MarginScene
    if not is_classifier(estimator):
        kind, function = scenes.InlierScene, estimator.decision_function
        names, groups = ["inlier", "outlier"], (margin.depths < -margin.tol).astype(int)
    else:
        names, groups = [str(label) for label in estimator.classes_.tolist()], sample.y[rows]
        if problem is None and (len(report) > 1 or margin.positive is None):
            kind, margin, function = scenes.ClassScene, None, _position_of_class(estimator)
        else:
            function = _decision_function(estimator, margin)
    xx0, xx1 = view.grid(view.points, resolution)
    response = view.apply(function, np.column_stack([xx0.ravel(), xx1.ravel()])).reshape(xx0.shape)
    marks = groups, names, _is_support(rows, report if margin is None else [margin])
    return kind((xx0, xx1, response), view.points[rows], *marks, margin, rows, view.note)


def _position_of_class(classifier: Any) -> Any:
    order = classifier.classes_.argsort()
    return lambda X: order[classifier.classes_.searchsorted(classifier.predict(X), sorter=order)]


def _decision_function(classifier: Any, margin: Margin) -> Any:
    """That of one binary problem."""
    classes, scores = classifier.classes_.tolist(), classifier.decision_function
    if margin.positive is None:
        raise ValueError("Crammer and Singer's model of several classes has no single boundary.")
    if len(classes) == 2:
        return scores
    i = classes.index(margin.positive)
    if isinstance(classifier, KernelClassifier):
        output = classifier._model().pair_index(i, classes.index(margin.negative))
        return lambda X: classifier._decide(X, lambda values: values[:, output].copy())
    weights = np.zeros(len(classes))
    weights[i] = 1
    if getattr(classifier, "multi_class", "ovr") != "ovr":  # only two of its classes had weight
        weights[classes.index(margin.negative)] = -1
    return lambda X: scores(X) @ weights
