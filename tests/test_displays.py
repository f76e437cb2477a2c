"""The displays draw what the models say."""

import io
import sys

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from processes import run_python
from samples import blobs, cases, dot_kernel, each, problem, sparse_blobs
from scipy.stats import loguniform
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from fastsmo import (
    SGDSVC,
    SVC,
    SVR,
    CGammaDisplay,
    CPathDisplay,
    LinearSVC,
    LinearSVR,
    MarginDisplay,
    NuSVC,
    NuSVR,
    OneClassSVM,
    PathSearchCV,
)
from fastsmo._kernels.functions import BUILT_IN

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


def grid_of(display):
    return np.column_stack([display.xx0.ravel(), display.xx1.ravel()])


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


@pytest.mark.parametrize(("Model", "name"), [(SVC, "1 vs 2"), (LinearSVC, "2 vs rest")])
def test_one_problem_of_several(plt, Model, name):
    X, y = blobs(60, 2, k=3)
    model, ax = Model().fit(sp.csr_array(X), y), plt.gca()
    display = MarginDisplay.from_estimator(model, sp.csr_array(X), y, problem=2, ax=ax)
    grid = grid_of(display)
    model.decision_function_shape = "ovo"
    assert_allclose(display.response.ravel(), model.decision_function(grid)[:, 2], atol=1e-3)
    assert display.ax_ is ax
    assert legend_of(ax)[:4] == ["0", "1", "2", name]


@cases(
    "model",
    {"votes": SVC(), "linear": LinearSVC(), "joint": LinearSVC(multi_class="crammer_singer")},
)
def test_every_class_is_shown(plt, model):
    X, y = blobs(120, 2, k=12)
    names = np.array(list("abcdefghijkl"))
    display = MarginDisplay.from_estimator(model.fit(X, names[y]), X, names[y], grid_resolution=30)
    render(display)
    assert_array_equal(names[display.response.ravel()], model.predict(grid_of(display)))
    assert legend_of(display.ax_)[:12] == names.tolist()
    for c, scatter in enumerate(display.scatters_):
        assert_allclose(scatter.get_offsets(), X[y == c])
    looks = {
        (*s.get_facecolor()[0], s.get_paths()[0].vertices.tobytes()) for s in display.scatters_
    }
    assert len(looks) == 12
    if isinstance(model, SVC):
        assert_allclose(display.support_.get_offsets(), X[np.sort(model.support_)])


@pytest.mark.parametrize("form", ["array", "sparse", "pandas", "polars"])
def test_other_features_are_held_at_their_medians(plt, form):
    X, y = sparse_blobs(60, 20)
    X = X.toarray() + np.eye(20)[5]
    data, features = sp.coo_array(X) if form == "sparse" else X, (3, 0)
    if form.startswith("p"):
        data = pytest.importorskip(form).DataFrame({f"x{j}": X[:, j] for j in range(20)})
        features = ("x3", "x0")
    display = MarginDisplay.from_estimator(
        SVC(tol=1e-9).fit(data, y), data, y, features=features, grid_resolution=9
    )
    rows = np.tile(np.median(X, axis=0), (81, 1))
    rows[:, [3, 0]] = grid_of(display)
    expected = SVC(tol=1e-9).fit(X, y).decision_function(rows)
    assert_allclose(display.response.ravel(), expected, atol=1e-6)
    assert_allclose(display.points, X[:, [3, 0]])
    assert display.note_.get_text() == "The other 18 features are held at their medians."
    assert display.ax_.get_xlabel() in ("x3", "feature 3")
    assert not display.slacks_.get_segments()  # the rows are not in the plane


@pytest.mark.parametrize("is_text", [False, True])
def test_a_pipeline_that_reduces_is_drawn_in_its_components(plt, is_text):
    (X, y), steps = blobs(60), [StandardScaler(), PCA(2)]
    if is_text:
        X = [" ".join(f"w{j}{int(value)}" for j, value in enumerate(row)) for row in X]
        steps = [CountVectorizer(), TruncatedSVD(2, random_state=0)]
    model = make_pipeline(*steps, StandardScaler(), SVC()).fit(X, y)
    display = MarginDisplay.from_estimator(model, X, y, grid_resolution=9)
    assert_allclose(display.points, model[:2].transform(X))
    assert_allclose(display.response.ravel(), model[2:].decision_function(grid_of(display)))
    assert (display.ax_.get_xlabel(), display.note_) == ("component 0", None)
    assert len(display.support_.get_offsets()) == len(model[-1].support_)


@each([SVR, NuSVR, LinearSVR])
@pytest.mark.parametrize("d", [1, 3])
def test_slacks_end_on_the_tube(plt, Model, d):
    X, y = problem(SVR, 60, d)
    model = Model().fit(X, y)
    display = MarginDisplay.from_estimator(model, X, y, grid_resolution=20)
    render(display)

    def curve(x):
        return model.predict(np.column_stack([x, np.tile(np.median(X, axis=0)[1:], (len(x), 1))]))

    half = display.margin.width / 2
    for line, offset in zip(display.contours_, [-half, 0, half], strict=True):
        assert_allclose(line.get_ydata(), curve(line.get_xdata()) + offset, atol=1e-9)
    assert_allclose(display.points[:, 1] - curve(X[:, 0]), y - model.predict(X), atol=1e-9)
    ends = np.array(display.slacks_.get_segments())[:, 1]
    assert len(ends) == display.margin.n_outside
    assert_allclose(np.abs(ends[:, 1] - curve(ends[:, 0])), half, atol=1e-9)
    assert (display.note_ is None) == (d == 1)


def test_outliers_lie_beyond_the_boundary(plt):
    X = blobs(80, 2)[0]
    model = OneClassSVM(nu=0.2).fit(X)
    display = MarginDisplay.from_estimator(model, X, grid_resolution=100)
    assert_allclose(
        model.decision_function(display.contours_.get_paths()[0].vertices), 0, atol=0.01
    )
    assert_allclose(display.scatters_[1].get_offsets(), X[model.decision_function(X) < -1e-3])
    assert legend_of(display.ax_)[:2] == ["inlier", "outlier"]


@each([SVC, SVR])
@pytest.mark.parametrize("kernel", BUILT_IN)
def test_every_kernel_is_drawn(plt, Model, kernel):
    X, y = blobs(40, 2)
    model = make_pipeline(MinMaxScaler(), Model(kernel=kernel, gamma=0.5)).fit(X, y)
    display = MarginDisplay.from_estimator(model, X, y, grid_resolution=9)
    grid = grid_of(display)
    if Model is SVC:
        assert_allclose(display.response.ravel(), model.decision_function(grid))
    else:
        rows = np.column_stack([grid[:, 0], np.full(81, np.median(X[:, 1]))])
        assert_allclose(display.response.ravel(), grid[:, 1] - model.predict(rows))


def test_pipelines_that_resample(plt):
    pipelines = pytest.importorskip("imblearn.pipeline")
    from imblearn.over_sampling import SMOTE

    X, y = blobs(120, 2, k=4)
    y = y == 3
    model = pipelines.make_pipeline(StandardScaler(), SMOTE(random_state=0), SVC())
    search = GridSearchCV(model, {"svc__C": [2]}, cv=2).fit(X, y)
    display = MarginDisplay.from_estimator(search, X, y, grid_resolution=9)
    assert_allclose(display.response.ravel(), search.decision_function(grid_of(display)))
    path = CPathDisplay.from_search(search, X, y)
    assert path.n_support.tolist() == [len(search.best_estimator_[-1].support_)]
    with pytest.raises(ValueError, match="resampling"):
        CPathDisplay.from_search(search, X, y, sample_weight=np.ones(120))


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
        ("at least 2 features", SVC(), X[:, :1], {}),
        *(("two of X's 2", SVC(), X, {"features": f}) for f in (0, (0, 0), (0, 2), ("a", 1))),
        ("one of X's 2", SVR(), X, {"features": (0, 1)}),
        ("precomputed", SVC(kernel="precomputed"), X @ X.T, {}),
        ("less than 3", SVC(), X, {"problem": 3}),
        ("grid_resolution", SVC(), X, {"grid_resolution": 1}),
        ("no single boundary", LinearSVC(multi_class="crammer_singer"), X, {"problem": 0}),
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


def test_paths_of_a_regressor_and_of_nu(plt):
    X, y = problem(SVR)
    search = GridSearchCV(SVR(kernel="linear"), {"C": [0.01, 1]}, cv=2).fit(X, y)
    display = CPathDisplay.from_search(search, X, y)
    norms = [np.linalg.norm(SVR(kernel="linear", C=C).fit(X, y).coef_) for C in (0.01, 1)]
    assert_allclose(display.widths, norms)
    assert display.axes_[1].get_ylabel() == "|w|"

    grid = {"nu": [0.1, 0.5], "gamma": [0.2]}
    search = GridSearchCV(OneClassSVM(), grid, scoring=lambda m, X: m.predict(X).mean()).fit(X)
    display = CPathDisplay.from_search(search, X)
    counts = [len(OneClassSVM(nu=nu, gamma=0.2).fit(X).support_) for nu in grid["nu"]]
    assert display.n_support.tolist() == counts
    assert (
        display.axes_[0].get_xlabel() == CGammaDisplay.from_search(search).ax_.get_ylabel() == "nu"
    )


@pytest.mark.parametrize("more", [{}, {"tol": loguniform(1e-4, 1e-3)}])
def test_a_randomised_search_shows_every_candidate(plt, more):
    X, y = blobs(60)
    space = {"C": loguniform(0.1, 100), "gamma": loguniform(0.01, 10)} | more
    search = RandomizedSearchCV(SVC(), space, n_iter=6, cv=2, random_state=0).fit(X, y)
    candidates, scores = search.cv_results_["params"], search.cv_results_["mean_test_score"]
    order = np.argsort([params["C"] for params in candidates])
    heat, path = CGammaDisplay.from_search(search), CPathDisplay.from_search(search, X, y)
    render(heat)
    places = [(params["gamma"], params["C"]) for params in candidates]
    assert_allclose(heat.im_.get_offsets(), np.array(places)[order])
    assert_allclose(heat.im_.get_array(), scores[order])
    assert bool(heat.note) == bool(more)
    assert_allclose(path.scores, scores[order])
    assert path.n_support.tolist() == [len(SVC(**candidates[i]).fit(X, y).support_) for i in order]
    assert path.lines_[0].get_linestyle() == "None"


@pytest.mark.parametrize(
    ("offset", "size"), [(0, 1), (0, -4e10), (0, 1e-7), (1, -1e-4), (0, 5e4), (0, -1e200), (3, 0)]
)
@pytest.mark.parametrize("has_own_axes", [True, False])
def test_figures_fit_their_cells_and_tell_scores_apart(plt, offset, size, has_own_axes):
    scores = offset + size * np.linspace(0.1, 1, 24).reshape(3, 8)
    display = CGammaDisplay(Cs=[1, 2, 3], gammas=range(1, 9), scores=scores)
    display.plot(None if has_own_axes else plt.gca()).figure_.draw_without_rendering()
    figures = [float(text.get_text()) for text in display.text_]
    assert_allclose(figures, scores.ravel(), atol=0.01 * abs(size))
    for text in display.text_:
        assert text.get_visible()
        assert text.get_window_extent().width < display.ax_.get_window_extent().width / 8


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
