"""margin_report against geometry, kernel matrices written out in full, and duality."""

import pickle
import tracemalloc
from itertools import combinations

import joblib
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from oracles import decision_values, kernel_values, linear_gap, pair_coefficients
from samples import (
    KERNEL_CLASSIFIERS,
    blobs,
    cases,
    dot_kernel,
    each,
    problem,
    sparse_blobs,
    uneven_weights,
)
from sklearn import svm
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from fastsmo import (
    SGDSVC,
    SVC,
    SVR,
    LinearSVC,
    LinearSVR,
    NuSVC,
    NuSVR,
    OneClassSVM,
    PathSearchCV,
    margin_report,
)
from fastsmo._kernels.functions import BUILT_IN

ALL = [SVC, NuSVC, LinearSVC, SGDSVC]
REGIONS = [SVR, NuSVR, OneClassSVM, LinearSVR]
LINEAR = {
    "hinge": {"loss": "hinge"},
    "squared": {},
    "l1": {"penalty": "l1"},
    "joint": {"multi_class": "crammer_singer"},
    "scaled intercept": {"loss": "hinge", "intercept_scaling": 5},
    "no intercept": {"fit_intercept": False},
}


def report_of(model, X, y, sample_weight=None):
    model.fit(X, y, sample_weight=sample_weight)
    return margin_report(model, X, y, sample_weight=sample_weight)


def counts(margin):
    return margin.n_outside, margin.n_on, margin.n_inside, margin.n_wrong


def figures(report):
    return [(m.width, m.hinge_loss, m.primal, m.dual or 0, *counts(m)) for m in report]


def test_a_problem_solved_on_paper():
    # f(x) = x / 2: the four violators have alpha = C and pull w to 1/4, and 1/16 at +-2 adds 1/4.
    X, y = [[-5], [-2], [-1], [0.5], [-0.5], [1], [2], [6]], list("aaaabbbb")
    (margin,) = report_of(SVC(kernel="linear", C=0.25, tol=1e-9), X, y)
    assert (margin.name, counts(margin)) == ("b vs a", (2, 2, 2, 2))
    assert_allclose(margin.slack, [0, 0, 0.5, 1.25, 1.25, 0.5, 0, 0], atol=1e-8)
    assert (margin.n_free, margin.n_bounded, margin.support.tolist()) == (2, 4, [1, 2, 3, 4, 5, 6])
    assert_allclose([margin.width, margin.hinge_loss, margin.primal, margin.dual], [4, 3.5, 1, 1])


@each(KERNEL_CLASSIFIERS)
@pytest.mark.parametrize("kernel", BUILT_IN)
@pytest.mark.parametrize("k", [2, 4])
def test_kernel_models_match_the_full_matrix(Model, kernel, k):
    X, y = blobs(300, k=k)
    X -= X.min() * BUILT_IN[kernel].needs_non_negative
    weights = np.random.default_rng(0).integers(4, size=len(y))
    model = Model(kernel=kernel, gamma=0.02, coef0=0.1, class_weight={0: 1.5}, tol=1e-6)
    report = report_of(model, X, y, weights)
    vectors, values = X[model.support_], decision_values(model, X, X)
    K = kernel_values(vectors, vectors, kernel, 0.02, 3, 0.1)
    pairs = [(1, 0)] if k == 2 else combinations(range(k), 2)
    for margin, (i, j), coef, f in zip(
        report, pairs, pair_coefficients(model).T, values.T, strict=True
    ):
        rows = np.flatnonzero(np.isin(y, [i, j]) & (weights > 0))
        slack = np.maximum(1 - np.where(y == i, f, -f)[rows], 0)
        bounds = margin.C * weights * np.where(y == 0, 1.5, 1)
        assert (margin.positive, margin.negative) == (i, j)
        assert_array_equal(margin.rows, rows)
        assert_array_equal(margin.support, np.sort(model.support_[coef != 0]))
        assert_allclose(margin.slack, slack, atol=1e-8)
        assert_allclose(margin.width, 2 / np.sqrt(coef @ K @ coef))
        assert_allclose(margin.hinge_loss, weights[rows] @ slack)
        assert_allclose(margin.primal, coef @ K @ coef / 2 + bounds[rows] @ slack)
        assert_allclose(margin.dual, np.abs(coef).sum() - coef @ K @ coef / 2)
        assert margin.gap < 1e-5 * margin.primal
        assert margin.n_bounded == np.isclose(np.abs(coef), bounds[model.support_], 1e-9, 0).sum()
        assert margin.n_free <= margin.n_on
        assert margin.n_inside + margin.n_wrong <= margin.n_bounded
        assert sum(counts(margin)) == len(rows)


def test_nu_is_reported_as_the_C_with_the_same_boundary():
    X, y = blobs()
    by_nu = report_of(NuSVC(nu=0.45, tol=1e-9), X, y)
    by_C = report_of(SVC(C=by_nu[0].C, tol=1e-9), X, y)
    assert_allclose(figures(by_nu), figures(by_C), rtol=1e-6)


def test_a_raised_nu_is_respected_pair_by_pair():
    X, y = blobs(150, 2, k=3, sep=1.0)
    X[y == 2, 0] += 20  # only the first two classes overlap
    with pytest.warns(ConvergenceWarning, match="too small to leave any margin"):
        model = NuSVC(kernel="linear", nu=0.1, tol=1e-8).fit(X, y)
    report, alphas = margin_report(model, X, y), np.abs(pair_coefficients(model)).sum(axis=0)
    nus = [alpha / (margin.C * 100) for alpha, margin in zip(alphas, report, strict=True)]
    assert model.nu_ > 0.2
    assert_allclose(nus, [model.nu_, 0.1, 0.1])
    assert all(margin.gap < 1e-5 * margin.primal for margin in report)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_large_models_are_measured_exactly_and_in_little_memory(dtype):
    X, y = blobs(3000, sep=1.0)
    X = X.astype(dtype)
    model = SVC().fit(X, y)
    tracemalloc.start()
    (margin,) = margin_report(model, X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(model.support_) ** 2  # an eighth of their kernel matrix
    assert_allclose(margin.margins[:99], (2 * y[:99] - 1) * decision_values(model, X[:99], X)[:, 0])
    assert margin.n_free <= margin.n_on


def test_hard_margin_is_the_distance_between_the_classes():
    X, y = np.array([[0, -1], [0, 1], [-2, 0], [3, 0], [5, 4]]), [0, 0, 0, 1, 1]
    model = SVC(kernel="linear", C=np.inf)
    (margin,) = report_of(model, X, y)
    assert_allclose([margin.width, margin.primal, margin.dual], [3, 2 / 9, 2 / 9], rtol=3e-3)
    assert margin.dual <= 2 / 9 + 1e-12 and margin.primal >= 2 / 9 - 1e-12
    assert (margin.n_free, margin.n_bounded, counts(margin)) == (3, 0, (2, 3, 0, 0))
    assert margin_report(model, X / 2, y)[0].primal == np.inf


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@cases("params", {"kernel": (SVC, 5), "linear": (LinearSVC, 1)})
def test_an_unfinished_fit_brackets_the_optimum(params):
    (Model, max_iter), (X, y) = params, blobs()
    (early,) = report_of(Model(C=10, max_iter=max_iter), X, y)
    (exact,) = report_of(Model(C=10, tol=1e-9), X, y)
    assert early.dual <= exact.primal * (1 + 1e-9) < early.primal
    assert early.gap == pytest.approx(early.primal - early.dual)


@pytest.mark.parametrize("k", [2, 3])
def test_every_form_of_a_kernel_gives_the_same_report(k):
    X, y = blobs(300, k=k)
    shapes = []

    def kernel(A, B):
        shapes.append(len(A))
        return dot_kernel(np.array(A), np.array(B))

    expected = figures(report_of(SVC(kernel="linear", tol=1e-9), X, y))
    for form, data in [
        ("precomputed", X @ X.T),
        ("linear", sp.coo_array(X)),
        (dot_kernel, sp.coo_array(X)),
        (kernel, X.tolist()),
    ]:
        assert_allclose(figures(report_of(SVC(kernel=form, tol=1e-9), data, y)), expected, 1e-6)
    assert shapes.count(len(X)) == 1  # only the fit asked for the whole matrix


@each(ALL)
def test_wide_sparse_rows(Model):
    X, y = sparse_blobs(k=3)
    model = Model().fit(X, y)
    sparse, dense = margin_report(model, X, y), margin_report(model, X.toarray(), y)
    assert_allclose(figures(sparse), figures(dense), rtol=1e-3)
    assert (sparse[0].dual is None) == (Model is SGDSVC)


@pytest.mark.parametrize("n_rows", [50, 120])
@each(ALL)
def test_other_rows_have_no_dual(Model, n_rows):
    X, y = blobs()
    model, (X_new, y_new) = Model().fit(X, y), blobs(n_rows, seed=1)
    report = margin_report(model, X_new, y_new)
    (margin,) = report
    assert (margin.dual, margin.gap, margin.support, margin.n_free, margin.n_bounded) == (None,) * 5
    assert (margin.primal is None) == (Model is NuSVC)
    assert margin.width == pytest.approx(margin_report(model, X, y)[0].width)
    assert margin.n_wrong == (model.predict(X_new) != y_new).sum()
    assert "no dual" in str(report)


@each(ALL)
def test_rows_of_one_class(Model):
    X, y = blobs(k=3)
    report = margin_report(Model().fit(X, y), X[y == 0], y[y == 0])
    expected = [40, 40, 0] if Model in KERNEL_CLASSIFIERS else [40, 40, 40]
    assert [sum(counts(margin)) for margin in report] == expected


@each([SVC, NuSVC, LinearSVC])
def test_forgotten_weights_are_noticed(Model):
    X, y = blobs()
    model = Model().fit(X, y, sample_weight=1 + 4 * (X[:, 1] > 0))
    assert margin_report(model, X, y)[0].dual is None


@pytest.mark.parametrize("n_rows", [50, 120])
def test_a_precomputed_kernel_of_other_rows_gives_no_width(n_rows):
    (X, y), (X_new, y_new) = blobs(), blobs(n_rows, seed=1)
    model = SVC(kernel="precomputed").fit(X @ X.T, y)
    report = margin_report(model, X_new @ X.T, y_new)
    assert (report[0].width, report[0].primal) == (None, None)
    assert_allclose(report[0].margins, (2 * y_new - 1) * model.decision_function(X_new @ X.T))
    assert "kernel matrix of the training rows" in str(report)


def test_degenerate_widths():
    y = [0, 1]
    assert report_of(SVC(kernel="linear"), [[1], [1]], y)[0].width == np.inf
    indefinite = report_of(SVC(kernel="precomputed"), [[0, 1], [1, 0]], y)
    assert indefinite[0].width is None
    assert "not positive definite" in str(indefinite)


@cases("params", LINEAR)
@pytest.mark.parametrize("k", [2, 3])
def test_linear_models_have_the_solver_s_objective(params, k):
    X, y = blobs(90, k=k)
    weights = np.random.default_rng(0).integers(4, size=len(y))
    exact = LinearSVC(C=0.5, class_weight={1: 2}, tol=1e-10, **params)
    optima = report_of(exact, X, y, weights)
    assert len(optima) == (1 if k == 2 or exact.multi_class != "ovr" else k)
    assert all(margin.gap < 1e-8 * margin.primal for margin in optima)
    if exact.penalty == "l2":  # where the oracle's bound is tight
        exact.coef_ = exact.coef_ * 1.5
        moved = margin_report(exact, X, y, sample_weight=weights)
        excess = max(1 - best.dual / m.primal for best, m in zip(optima, moved, strict=True))
        assert excess == pytest.approx(linear_gap(exact, X, y, weights), abs=1e-6)

    rough = report_of(exact.set_params(tol=1e-4), X, y, weights)
    for margin, best in zip(rough, optima, strict=True):
        assert margin.dual * (1 - 1e-9) <= best.primal <= margin.primal * (1 + 1e-9)
        assert margin.gap <= 2.1e-4 * margin.primal


def test_l1_objective_and_one_vs_rest_geometry():
    X, y = blobs(k=3)
    model = LinearSVC(penalty="l1", C=0.3, intercept_scaling=2)
    for c, margin in enumerate(report_of(model, X, y)):
        w, b = model.coef_[c], model.intercept_[c]
        slack = np.maximum(1 - np.where(y == c, 1, -1) * (X @ w + b), 0)
        assert margin.name == f"{c} vs rest"
        assert_allclose(margin.width, 2 / np.linalg.norm(w))
        assert_allclose(margin.primal, np.abs(w).sum() + abs(b) / 2 + 0.3 * slack @ slack)
        assert (margin.n_free, margin.n_bounded) == (np.count_nonzero(slack), 0)


def test_linear_hinge_agrees_with_the_kernel_model():
    X, y = blobs(80)
    # Mirrored rows make the intercept zero, so that its penalty changes nothing.
    X, y = np.vstack([X, -X]), np.concatenate([y, 1 - y])
    model = LinearSVC(loss="hinge", tol=1e-12).fit(X, y)
    linear = margin_report(model.sparsify(), X, y)
    kernel = report_of(SVC(kernel="linear", tol=1e-9), X, y)
    assert_allclose(figures(linear), figures(kernel), rtol=1e-5)
    assert (linear[0].n_free, linear[0].n_bounded) == (kernel[0].n_on, sum(counts(kernel[0])[2:]))


def test_crammer_singer_margins_are_leads():
    X, y = blobs(k=3)
    model = LinearSVC(multi_class="crammer_singer")
    (margin,) = report_of(model, X, y)
    scores = model.decision_function(X)
    leads = [row[c] - np.delete(row, c).max() for row, c in zip(scores, y, strict=True)]
    assert margin.name == "all classes"
    assert_allclose(margin.margins, leads)
    assert_allclose(
        margin.width, min(2 / np.linalg.norm(a - b) for a, b in combinations(model.coef_, 2))
    )


def test_sgd_objective():
    X, y = blobs(k=3)
    model, weights = SGDSVC(alpha=0.1, class_weight={2: 3}), 1.0 + (X[:, 1] > 0)
    for c, margin in enumerate(report_of(model, X, y, weights)):
        w, cost = model.coef_[c], weights * np.where(y == 2, 3, 1)
        slack = np.maximum(1 - np.where(y == c, 1, -1) * (X @ w + model.intercept_[c]), 0)
        assert_allclose(margin.primal, 0.05 * w @ w + np.mean(cost * slack))
        assert_allclose(margin.width, 2 / np.linalg.norm(w))


@cases("model", {"kernel": SVC(gamma=0.3)} | {n: LinearSVC(**p) for n, p in LINEAR.items()})
@pytest.mark.parametrize("k", [3, 4])
def test_a_class_without_weight_is_left_out(model, k):
    X, y = blobs(k=k)
    weighted = report_of(model.set_params(tol=1e-10), X, y, y != 1)
    dropped = report_of(model, X[y != 1], y[y != 1])
    assert_allclose(figures(weighted), figures(dropped), rtol=1e-4)


@each([SVC, LinearSVC])
def test_weights_count_as_copies(Model):
    X, y = blobs(k=3)
    weights, model = np.arange(len(y)) % 4, Model(class_weight="balanced", tol=1e-10)
    weighted = figures(report_of(model, X, y, weights))
    repeated = figures(report_of(model, X.repeat(weights, 0), y.repeat(weights)))
    assert_allclose(np.array(weighted)[:, :4], np.array(repeated)[:, :4], rtol=1e-4)


@pytest.mark.parametrize("Search", [PathSearchCV, GridSearchCV])
def test_pipelines_and_searches_are_looked_through(Search):
    X, y = blobs()
    inner = Pipeline([("pca", PCA(3)), ("skip", "passthrough"), ("svc", SVC())])
    search = Search(make_pipeline(StandardScaler(), inner), {"pipeline__svc__C": [2.0]}).fit(X, y)
    direct = report_of(SVC(C=2), PCA(3).fit_transform(StandardScaler().fit_transform(X)), y)
    for model in (search, search.best_estimator_, FrozenEstimator(search)):
        assert_allclose(figures(margin_report(model, X, y)), figures(direct))


@each([SVC, LinearSVC])
def test_a_pipeline_that_resamples_is_measured_on_the_given_rows(Model):
    pipelines = pytest.importorskip("imblearn.pipeline")
    from imblearn.over_sampling import SMOTE

    X, y = blobs(k=4)
    y = y == 3
    model = pipelines.make_pipeline(StandardScaler(), SMOTE(random_state=0), Model()).fit(X, y)
    report = margin_report(model, X, y)
    assert_allclose(report[0].margins, (2 * y - 1) * model.decision_function(X))
    assert report[0].dual is None
    assert "resampled" in str(report)


def test_a_randomised_search_is_looked_through():
    X, y = blobs()
    search = RandomizedSearchCV(SVC(), {"C": [0.5, 2, 8]}, n_iter=2, random_state=0).fit(X, y)
    assert str(margin_report(search, X, y)) == str(report_of(SVC(**search.best_params_), X, y))


def test_a_tube_solved_on_paper():
    # f(x) = x: the ends lie on the tube, and the two rows outside it cancel.
    X, y = [[-1], [0], [0], [0], [1]], [-1.5, 0, 3, -2, 1.5]
    report = report_of(SVR(kernel="linear", epsilon=0.5, tol=1e-9), X, y)
    (tube,) = report
    assert (tube.n_inside, tube.n_on, tube.n_outside, tube.n_free, tube.n_bounded) == (
        1,
        2,
        2,
        2,
        2,
    )
    assert_allclose(tube.slack, [0, 0, 2.5, 1.5, 0], atol=1e-8)
    assert_allclose([tube.width, tube.norm, tube.primal, tube.dual], [1, 1, 4.5, 4.5])
    assert str(report).splitlines()[1].split()[:6] == ["tube", "1", "1", "1", "2", "2"]


@each([SVR, NuSVR, OneClassSVM])
@pytest.mark.parametrize("kernel", BUILT_IN)
def test_regions_match_the_full_matrix(Model, kernel):
    (X, y), weights = problem(SVR), uneven_weights(120)
    X, rows = X - X.min(), np.flatnonzero(weights)
    model = Model(kernel=kernel, gamma=0.005, coef0=0.1, tol=1e-8)
    (region,) = report_of(model, X, y, weights)
    coef, vectors, f = model.dual_coef_[0], X[model.support_], decision_values(model, X, X)[:, 0]
    squared_norm = coef @ kernel_values(vectors, vectors, kernel, 0.005, 3, 0.1) @ coef
    depths = f if Model is OneClassSVM else region.width / 2 - np.abs(y - f)
    dual = -squared_norm / 2 + (Model is not OneClassSVM) * (coef @ y[model.support_])
    assert_array_equal(region.rows, rows)
    assert_array_equal(region.support, np.sort(model.support_))
    assert_allclose(region.depths, depths[rows], atol=1e-8)
    assert_allclose(region.norm**2, squared_norm)
    assert_allclose(region.dual, dual - (Model is SVR) * 0.1 * np.abs(coef).sum())
    assert region.primal == pytest.approx(region.dual, rel=1e-6)
    assert region.n_free <= region.n_on and region.n_outside <= region.n_bounded
    if Model is OneClassSVM:
        assert_allclose(region.width, model.offset_[0] / squared_norm**0.5)


@pytest.mark.parametrize("loss", ["epsilon_insensitive", "squared_epsilon_insensitive"])
def test_a_linear_tube_has_the_solver_s_objective(loss):
    (X, y), weights = problem(SVR), uneven_weights(120)
    model = LinearSVR(loss=loss, epsilon=0.2, C=0.5, intercept_scaling=2, tol=1e-10)
    (tube,) = report_of(model, X, y, weights)
    slack = np.maximum(np.abs(y - X @ model.coef_ - model.intercept_) - 0.2, 0)
    penalty = (model.coef_ @ model.coef_ + (model.intercept_[0] / 2) ** 2) / 2
    assert_allclose(tube.primal, penalty + 0.5 * weights @ slack ** (1 + ("squared" in loss)))
    assert_allclose([tube.width, tube.norm], [0.4, np.linalg.norm(model.coef_)])
    assert tube.gap < 1e-8 * tube.primal
    assert set(np.flatnonzero(weights * slack > 1e-9)) <= set(tube.support)


@each(REGIONS)
def test_regions_on_other_rows_or_weights_have_no_dual(Model):
    (X, y), (X_new, y_new) = problem(SVR), problem(SVR, seed=1)
    model = Model().fit(X, y, sample_weight=1 + 4 * (X[:, 1] > 0))
    for report in (margin_report(model, X, y), margin_report(model, X_new, y_new)):
        assert (report[0].dual, report[0].support) == (None, None)
        assert ("keeps no epsilon" in str(report)) == (Model is NuSVR)


@each([SVR, NuSVR, OneClassSVM])
def test_every_form_of_a_kernel_gives_the_same_region(Model):
    X, y = problem(SVR)
    X += 3
    forms = [("linear", X), ("linear", sp.coo_array(X)), ("precomputed", X @ X.T), (dot_kernel, X)]
    found = [report_of(Model(kernel=form, tol=1e-9), data, y)[0] for form, data in forms]
    for region in found:
        assert_allclose([region.norm, region.dual], [found[0].norm, found[0].primal], 1e-6)


@each([SVR, NuSVR])
def test_a_tube_s_counts_do_not_depend_on_the_units_of_y(Model):
    X, y = problem(SVR)
    tubes = []
    for unit in (1, 1e-6):
        params = {"epsilon": 0.1 * unit} if Model is SVR else {}
        tubes += report_of(Model(C=unit, tol=1e-6, **params), X, y * unit)
    assert len({(tube.n_inside, tube.n_on, tube.n_outside) for tube in tubes}) == 1


def test_tubes_without_support_or_without_slack():
    X, y = problem(SVR, 30)
    (wide,) = report_of(SVR(epsilon=100), X, y)
    assert (wide.n_inside, wide.norm, wide.primal, wide.dual, wide.n_free) == (30, 0, 0, 0, 0)
    hard = SVR(C=np.inf, gamma=1, tol=1e-8)
    (tube,) = report_of(hard, X, y)
    assert (tube.n_outside, tube.n_bounded) == (0, 0)
    assert tube.primal == pytest.approx(tube.dual)
    assert margin_report(hard, X, y + 1)[0].primal == np.inf


def test_only_one_class_svm_does_without_y():
    X, y = blobs()
    assert margin_report(OneClassSVM().fit(X), X)[0].name == "inliers"
    for Model in (SVC, SVR, LinearSVR):
        with pytest.raises(ValueError, match="requires y"):
            margin_report(Model().fit(X, y), X)
    with pytest.raises(ValueError, match="NaN"):
        margin_report(SVR().fit(X, y), X, y * np.nan)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("library", ["pandas", "polars"])
@each(ALL)
def test_frames(Model, library):
    frames, (X, y) = pytest.importorskip(library), blobs()
    frame = frames.DataFrame(dict(zip("abcd", X.T, strict=True)))
    names = frames.Series(np.array(["no", "yes"])[y])
    report = report_of(Model(), frame, names)
    assert report[0].name == "yes vs no"
    assert_allclose(figures(report), figures(report_of(Model(), X, y)))


@each([*ALL, *REGIONS])
def test_the_model_is_left_alone_and_the_report_pickles(Model):
    X, y = blobs(k=3)
    seeded = "random_state" in Model().get_params()
    model = Model(**{"random_state": np.random.RandomState(0)} if seeded else {}).fit(X, y)
    before = joblib.hash(model)  # a pickle's bytes depend on reference counts too
    report = margin_report(model, X, y)
    assert joblib.hash(model) == before
    assert str(pickle.loads(pickle.dumps(report))) == str(report)


def test_tol_sets_what_lies_on_the_margin():
    X, y = [[-1.3], [-1], [1], [1.1]], [0, 0, 1, 1]
    model = SVC(kernel="linear").fit(X, y)
    assert [margin_report(model, X, y, tol=tol)[0].n_on for tol in (None, 0.2, 0.4)] == [2, 3, 4]


def test_the_fit_behind_a_linear_dual_is_silent(capsys):
    X, y = blobs()
    model = LinearSVC(verbose=1).fit(X, y)
    capsys.readouterr()
    assert margin_report(model, X, y)[0].dual > 0
    assert capsys.readouterr() == ("", "")


def test_dask_arrays_are_not_gathered():
    da, (X, y) = pytest.importorskip("dask.array"), blobs()
    with pytest.raises(TypeError, match="in memory"):
        margin_report(LinearSVC().fit(X, y), da.from_array(X), y)


def test_the_table_is_aligned_and_short():
    X, y = blobs(k=8)
    report = report_of(SVC(), X, y)
    heading, *lines, last = str(report).splitlines()
    assert heading.split()[:3] == ["problem", "width", "outside"]
    assert {len(line) for line in lines} == {len(heading)}
    assert lines[0].split()[:5] == [
        "0",
        "vs",
        "1",
        f"{report[0].width:.4g}",
        str(report[0].n_outside),
    ]
    assert (len(report), len(lines), last) == (28, 21, "... and 7 more")


def test_models_that_have_no_margins_are_refused():
    X, y = blobs()
    for model in (svm.SVR().fit(X, y), make_pipeline(LogisticRegression()).fit(X, y), None, SVC):
        with pytest.raises(TypeError, match="need one of fastsmo's"):
            margin_report(model, X, y)
    for model in (SVC(), make_pipeline(StandardScaler(), LinearSVC()), PathSearchCV(SVC())):
        with pytest.raises(NotFittedError):
            margin_report(model, X, y)
    with pytest.raises(ValueError, match="refit=False"):
        margin_report(GridSearchCV(SVC(), {"C": [1]}, refit=False).fit(X, y), X, y)


@each([SVC, LinearSVC])
def test_bad_data_is_refused(Model):
    X, y = blobs()
    model = Model().fit(X, y)
    for message, changes in {
        "y contains 2": {"y": y + 1},
        "y contains '0'": {"y": y.astype(str)},
        "inconsistent numbers": {"y": y[1:]},
        "at least one row": {"X": X[:0], "y": y[:0]},
        "3 features": {"X": X[:, :3]},
        "NaN": {"X": X * np.nan},
        "sample_weight.shape": {"sample_weight": [1, 2]},
        "'tol' parameter": {"tol": 1},
    }.items():
        with pytest.raises(ValueError, match=message):
            margin_report(model, **({"X": X, "y": y} | changes))
