"""scikit-learn's own tools drive the estimators, and get what fitting by hand gives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import outputs
from samples import MODELS, blobs, cases, each, problem
from sklearn import config_context
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingClassifier
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.inspection import DecisionBoundaryDisplay
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastsmo import SGDSVC, SVC, SVR, LinearSVC, LinearSVR, NuSVC, PathSearchCV

ALL = [*MODELS, SGDSVC]
CLASSIFIERS = [SVC, NuSVC, LinearSVC, SGDSVC]


@each(ALL)
def test_pipeline(Model):
    X, y = problem(Model)
    scaled = StandardScaler().fit_transform(X)
    pipeline = make_pipeline(StandardScaler(), Model()).fit(X, y)
    assert_allclose(outputs(pipeline, X), outputs(Model().fit(scaled, y), scaled))


@each([SVC, SVR, LinearSVC, LinearSVR])
def test_grid_search(Model):
    (X, y), Cs, folds = problem(Model), [1e-3, 1], KFold(3)
    search = GridSearchCV(Model(), {"C": Cs}, cv=folds).fit(X, y)
    by_hand = [
        [Model(C=C).fit(X[a], y[a]).score(X[b], y[b]) for a, b in folds.split(X)] for C in Cs
    ]
    assert_allclose(search.cv_results_["mean_test_score"], np.mean(by_hand, axis=1))


def test_cross_validation_slices_a_precomputed_kernel():
    X, y = blobs(k=3)
    precomputed = cross_val_score(SVC(kernel="precomputed"), X @ X.T, y)
    assert_array_equal(precomputed, cross_val_score(SVC(kernel="linear"), X, y))


@each(CLASSIFIERS)
def test_calibration_nears_the_true_posterior(Model):
    X, y = blobs(600, 1)
    model = Model(kernel="linear") if Model in (SVC, NuSVC) else Model()
    calibrated = CalibratedClassifierCV(model, ensemble=False).fit(X, y)
    posterior = 1 / (1 + np.exp(-2 * X[:, 0]))  # of unit Gaussians at -1 and 1
    assert_allclose(calibrated.predict_proba(X)[:, 1], posterior, atol=0.08)


@each(CLASSIFIERS)
def test_calibration_of_several_classes(Model):
    X, y = blobs(k=3, sep=6)
    probabilities = CalibratedClassifierCV(Model(), cv=3).fit(X, y).predict_proba(X)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert (probabilities.argmax(axis=1) == y).mean() > 0.95


@cases(
    "model",
    {
        "SVC": SVC(kernel="linear"),
        "SVR": SVR(kernel="linear"),
        "LinearSVC": LinearSVC(),
        "LinearSVR": LinearSVR(),
        "SGDSVC": SGDSVC(),
    },
)
def test_rfe_keeps_the_one_informative_feature(model):
    selector = RFE(model, n_features_to_select=1).fit(*problem(model, k=3, sep=3))
    assert selector.support_.tolist() == [True, False, False, False]


def test_selection_keeps_the_nonzero_l1_weights():
    selector = SelectFromModel(LinearSVC(penalty="l1", C=0.02)).fit(*blobs(d=10))
    assert_array_equal(selector.get_support(), selector.estimator_.coef_[0] != 0)
    assert selector.get_support()[0] and not selector.get_support().all()


@each([SVC, NuSVC, LinearSVC])
def test_bagging_weights_stand_for_resampled_rows(Model):
    X, y = blobs()
    bag = BaggingClassifier(Model(tol=1e-10), 3, random_state=0).fit(X, y)
    members = [Model(tol=1e-10).fit(X[rows], y[rows]) for rows in bag.estimators_samples_]
    expected = np.mean([member.decision_function(X) for member in members], axis=0)
    assert_allclose(bag.decision_function(X), expected, atol=1e-4)


@each(CLASSIFIERS)
def test_one_vs_rest(Model):
    X, y = blobs(k=3)
    expected = np.transpose([Model().fit(X, y == c).decision_function(X) for c in range(3)])
    assert_allclose(OneVsRestClassifier(Model()).fit(X, y).decision_function(X), expected)


def test_multiclass_wrappers_equal_the_built_in_schemes():
    X, y = blobs(k=3)
    for Wrapper, model in [
        (OneVsRestClassifier, LinearSVC()),
        (OneVsOneClassifier, SVC(gamma=0.2)),
    ]:
        wrapped = Wrapper(model.set_params(tol=1e-10)).fit(X, y)
        assert_allclose(
            wrapped.decision_function(X), model.fit(X, y).decision_function(X), atol=1e-4
        )


@each(ALL)
@pytest.mark.parametrize("k", [2, 3])
def test_decision_boundary_display(Model, k):
    pytest.importorskip("matplotlib")
    from matplotlib.figure import Figure

    X, y = problem(Model, d=2, k=k)
    model, ax = Model().fit(X, y), Figure().subplots()
    display = DecisionBoundaryDisplay.from_estimator(model, X, grid_resolution=9, ax=ax)
    expected = outputs(model, np.column_stack([display.xx0.ravel(), display.xx1.ravel()]))
    assert_allclose(display.response.reshape(expected.shape), expected)


@pytest.mark.parametrize("Search", [GridSearchCV, PathSearchCV])
@each([SVC, SVR, LinearSVC, LinearSVR])
def test_metadata_routing(Search, Model):
    X, y = problem(Model)
    weights, groups = 1.0 + np.arange(len(y)) % 5, np.arange(len(y)) // 40
    scaler, folds, scores = StandardScaler(), GroupKFold(3), []
    for a, b in folds.split(X, groups=groups):
        model = Model().fit(scaler.fit_transform(X[a]), y[a], weights[a])
        scores.append(model.score(scaler.transform(X[b]), y[b], weights[b]))
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(StandardScaler().set_fit_request(sample_weight=False), Model())
        pipeline[-1].set_fit_request(sample_weight=None)  # the default before scikit-learn 1.10
        with pytest.raises(UnsetMetadataPassedError):
            clone(pipeline).fit(X, y, sample_weight=weights)
        pipeline[-1].set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        search = Search(pipeline, {f"{Model.__name__.lower()}__C": [1.0]}, cv=folds)
        search.fit(X, y, sample_weight=weights, groups=groups)
    assert search.best_score_ == pytest.approx(np.mean(scores))


@pytest.mark.parametrize("library", ["pandas", "polars"])
@each(ALL)
def test_frames(library, Model):
    frames, (X, y) = pytest.importorskip(library), problem(Model)
    frame, weights = (
        frames.DataFrame(dict(zip("abcd", X.T, strict=True))),
        1 + np.arange(len(y)) % 2,
    )
    model = Model().fit(frame, frames.Series(y), sample_weight=frames.Series(weights))
    assert model.feature_names_in_.tolist() == list("abcd")
    assert_array_equal(outputs(model, frame), outputs(Model().fit(X, y, weights), X))
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(frame[list("dcba")])


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_search_over_named_columns(library):
    frames, (X, y) = pytest.importorskip(library), blobs()
    frame, names = frames.DataFrame(dict(zip("abcd", X.T, strict=True))), np.array(["no", "yes"])[y]
    columns = make_column_transformer((StandardScaler(), ["a", "c"])).set_output(transform=library)
    grid = {"svc__C": [0.1, 1]}
    search = PathSearchCV(make_pipeline(columns, SVC(tol=1e-8)), grid).fit(
        frame, frames.Series(names)
    )
    plain = GridSearchCV(make_pipeline(StandardScaler(), SVC(tol=1e-8)), grid).fit(X[:, ::2], names)
    assert_allclose(search.cv_results_["mean_test_score"], plain.cv_results_["mean_test_score"])
    assert_array_equal(search.predict(frame), plain.predict(X[:, ::2]))
