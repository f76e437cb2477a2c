"""The displays draw what the models say."""

import io
import sys

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from processes import run_python
from samples import blobs, cases, dot_kernel
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastsmo import (
    SGDSVC,
    SVC,
    CGammaDisplay,
    CPathDisplay,
    LinearSVC,
    MarginDisplay,
    NuSVC,
    PathSearchCV,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*edge of the grid")
NOT_MATHTEXT = r"_$\nonsense{$"


@pytest.fixture
def plt():
    pytest.importorskip("matplotlib").use("agg")
    import matplotlib.pyplot as plt

    yield plt
    plt.close("all")


def render(display):
    display.figure_.savefig(io.BytesIO(), format="raw", dpi=30)


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_matplotlib_is_imported_only_on_use():
    assert run_python("-c", "import sys, fastsmo; print('matplotlib' in sys.modules)") == "False\n"


def test_without_matplotlib_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    for draw in (MarginDisplay.from_estimator, CPathDisplay.from_search):
        with pytest.raises(ImportError, match=r"fastsmo\[plot\]"):
            draw(None, None, None)
    with pytest.raises(ImportError, match=r"fastsmo\[plot\]"):
        CGammaDisplay.from_search(None)


@pytest.mark.parametrize("C", [1e-3, 1])  # the first puts the margins out of view
def test_linear_slacks_run_square_to_the_margin(plt, C):
    X, y = blobs(60, 2)
    model = SVC(kernel="linear", C=C).fit(X, y)
    display = MarginDisplay.from_estimator(model, X, y, grid_resolution=30)
    starts, ends = np.transpose(display.slacks_.get_segments(), (1, 0, 2))
    signs = 2 * y - 1
    violators = signs * model.decision_function(X) < 1 - model.tol
    assert_allclose(starts, np.vstack([X[violators & (y == c)] for c in (0, 1)]))
    assert_allclose(model.decision_function(ends), np.sort(signs[violators]))
    assert_allclose((ends - starts) @ (model.coef_[0, ::-1] * [1, -1]), 0, atol=1e-9)
    assert_allclose(display.support_.get_offsets(), X[np.sort(model.support_)])
    assert display.ax_.get_aspect() == 1


@cases(
    "model",
    {
        "rbf": SVC(C=10),
        "nu": NuSVC(kernel="poly", coef0=1),
        "callable": SVC(kernel=dot_kernel),
        "pipeline": make_pipeline(StandardScaler(), SVC()),
        "linear": LinearSVC(),
        "joint": LinearSVC(multi_class="crammer_singer"),
        "sgd": SGDSVC(alpha=0.1),
    },
)
def test_lines_lie_at_their_levels(plt, model):
    X, y = blobs(60, 2)
    X[:, 1] *= 5
    display = MarginDisplay.from_estimator(model.fit(X, y), X, y, grid_resolution=100)
    for level, path in zip([-1, 0, 1], display.contours_.get_paths(), strict=True):
        assert_allclose(model.decision_function(path.vertices), level, atol=0.02)
    ends = np.array(display.slacks_.get_segments())[:, 1]
    assert_allclose(np.abs(model.decision_function(ends)), 1, atol=0.02)
    for c, scatter in enumerate(display.scatters_):
        assert_allclose(scatter.get_offsets(), X[y == c])


@pytest.mark.parametrize(("Model", "names"), [(SVC, ["2", "1"]), (LinearSVC, ["rest", "2"])])
def test_one_problem_of_several(plt, Model, names):
    X, y = blobs(60, 2, k=3)
    model, ax = Model().fit(sp.csr_array(X), y), plt.gca()
    display = MarginDisplay.from_estimator(model, sp.csr_array(X), y, problem=2, ax=ax)
    grid = np.column_stack([display.xx0.ravel(), display.xx1.ravel()])
    model.decision_function_shape = "ovo"
    assert_allclose(display.response.ravel(), model.decision_function(grid)[:, 2], atol=1e-3)
    assert display.ax_ is ax
    assert legend_of(ax)[:2] == names


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_labels_stay_plain_text(plt, library):
    X, y = blobs(40, 2)
    frame = pytest.importorskip(library).DataFrame({NOT_MATHTEXT: X[:, 0], "b": X[:, 1]})
    names = np.array([NOT_MATHTEXT, "cheap"])[y]
    model = make_pipeline(StandardScaler(), SVC()).fit(frame, names)
    display = MarginDisplay.from_estimator(model, frame, names, grid_resolution=20)
    render(display)
    assert display.ax_.get_xlabel() == legend_of(display.ax_)[0] == NOT_MATHTEXT


def test_names_of_metrics_and_models_stay_plain_text(plt):
    X, y = blobs(40)
    scoring = {NOT_MATHTEXT: "accuracy", "f1": "f1"}
    search = GridSearchCV(SVC(), {"C": [1], "gamma": [1]}, scoring=scoring, refit=NOT_MATHTEXT)
    path = CPathDisplay.from_search(search.fit(X, y), X, y, name=NOT_MATHTEXT)
    render(path)
    render(CGammaDisplay.from_search(search))
    assert legend_of(path.axes_[0]) == [NOT_MATHTEXT + ": best C = 1"]
    assert path.axes_[0].get_ylabel().endswith(NOT_MATHTEXT)


def test_boundaries_that_cannot_be_drawn(plt):
    X, y = blobs(30, 2, k=3)
    for message, model, data, options in [
        ("exactly 2 features", SVC(), X[:, :1], {}),
        ("precomputed", SVC(kernel="precomputed"), X @ X.T, {}),
        ("less than 3", SVC(), X, {"problem": 3}),
        ("grid_resolution", SVC(), X, {"grid_resolution": 1}),
        ("no single boundary", LinearSVC(multi_class="crammer_singer"), X, {}),
    ]:
        with pytest.raises(ValueError, match=message):
            MarginDisplay.from_estimator(model.fit(data, y), data, y, **options)
    assert not plt.get_fignums()


@pytest.mark.parametrize("Search", [PathSearchCV, GridSearchCV])
@pytest.mark.parametrize("k", [2, 3])
def test_path_follows_C_with_the_rest_at_their_best(plt, Search, k):
    X, y = blobs(90, k=k)
    weights, Cs = 1 + np.arange(90) % 2, [0.01, 1, 10]
    grid = {"svc__C": Cs[::-1], "svc__kernel": ["poly", "linear"], "svc__degree": [2]}
    search = Search(make_pipeline(StandardScaler(), SVC()), grid, cv=3, refit=False).fit(X, y)
    display = CPathDisplay.from_search(search, X, y, sample_weight=weights)
    scaled = StandardScaler().fit_transform(X)
    models = [SVC(kernel="linear", C=C).fit(scaled, y, weights) for C in Cs]
    score, width, support = (line.get_ydata() for line in display.lines_)
    assert_array_equal(display.lines_[0].get_xdata(), Cs)
    assert_allclose(score, search.cv_results_["mean_test_score"][::-2])
    assert_allclose(width, [2 / np.linalg.norm(m.coef_, axis=1).max() for m in models])
    assert_array_equal(support, [len(m.support_) for m in models])


def test_paths_share_axes_and_skip_the_hard_margin(plt):
    X, y = blobs(40, sep=10)
    kernel = GridSearchCV(SVC(), {"C": [1, np.inf]}).fit(X, y)
    first = CPathDisplay.from_search(kernel, X, y, name="a")
    linear = GridSearchCV(LinearSVC(), {"C": [2]}).fit(X, y)
    second = CPathDisplay.from_search(linear, X, y, axes=first.axes_, name="b", color="red")
    assert first.Cs.tolist() == [1]
    assert_allclose(second.widths, 2 / np.linalg.norm(linear.best_estimator_.coef_))
    assert legend_of(second.axes_[0]) == ["a: best C = 1", "b: best C = 2"]
    with pytest.raises(ValueError, match="three Axes"):
        first.plot(plt.gca())


def test_heat_map_places_every_score(plt):
    X, y = blobs(60)
    grid = [
        {"C": [10, 0.1], "gamma": [30, "scale", 0.01]},
        {"C": [1], "gamma": [30]},
        {"C": [1], "kernel": ["linear"]},
    ]
    search = PathSearchCV(SVC(), grid, cv=3).fit(X, y)
    display, results = CGammaDisplay.from_search(search), search.cv_results_
    assert (display.Cs, display.gammas) == ([0.1, 1, 10], [0.01, 30, "scale"])
    image = display.im_.get_array()
    for params, score in zip(results["params"][:7], results["mean_test_score"], strict=False):
        assert image[display.Cs.index(params["C"]), display.gammas.index(params["gamma"])] == score
    assert (image.count(), len(display.text_)) == (7, 7)
    column, row = np.add(display.best_.get_xy(), 0.5).astype(int)
    assert image[row, column] == image.max()


def test_searches_that_cannot_be_drawn(plt):
    X, y = blobs(40)
    with pytest.raises(TypeError, match="Expected a search"):
        CGammaDisplay.from_search(SVC().fit(X, y))
    with pytest.raises(NotFittedError):
        CGammaDisplay.from_search(PathSearchCV(SVC()))
    search = GridSearchCV(SVC(), {"C": [1]}, scoring=["f1", "recall"], refit=False).fit(X, y)
    with pytest.raises(ValueError, match=r"Set metric to .*'recall'"):
        CPathDisplay.from_search(search, X, y)
    with pytest.raises(ValueError, match="named gamma"):
        CGammaDisplay.from_search(search, metric="f1")
