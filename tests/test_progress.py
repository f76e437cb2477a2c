"""The progress bar, and scikit-learn's callbacks."""

import inspect
import pickle
import re
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import outputs
from processes import run_python
from releases import FitCallback, Recorder, callback, needs_callbacks, needs_routed_callbacks
from samples import MODELS, allow_probability, blobs, cases, each, fitted, problem
from sklearn import config_context
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from fastsmo import SGDSVC, SVC, SVR, LinearSVC, NuSVC
from fastsmo._estimators import linear_fit, progress
from fastsmo._solvers.dual import rescue

every_solver = cases(
    "model",
    {Model.__name__: Model() for Model in MODELS}
    | {
        "linear kernel": SVC(kernel="linear"),
        "linear SVR": SVR(kernel="linear"),
        "probability": SVC(probability=True, random_state=0),
        "nu with probability": NuSVC(probability=True, random_state=0),
        "descent": LinearSVC(loss="hinge", dual=True),
        "L1": LinearSVC(penalty="l1"),
        "Crammer-Singer": LinearSVC(multi_class="crammer_singer"),
    },
)
pytestmark = allow_probability


def watched(model, watcher):
    return clone(model).set_callbacks(watcher)


@each(MODELS)
def test_fits_are_silent_by_default(Model, capfd):
    fitted(Model)
    assert capfd.readouterr() == ("", "")


@every_solver
def test_the_bar_goes_through_python_and_ends_within_tol(model, capsys):
    X, y = problem(model, 1100, k=3)
    model = clone(model).set_params(verbose=True).fit(X, y)
    text = "".join(capsys.readouterr())
    percentages = [int(number) for number in re.findall(r"(\d+)%", text)]
    assert percentages == sorted(percentages)
    assert percentages[-1] == 100
    assert float(re.findall(r"gap (\S+)", text)[-1]) <= model.tol
    assert text.count("\n") == 1


@pytest.mark.parametrize("model", [SVC(), SVC(C=30), SVR()], ids=repr)
def test_the_bar_of_a_large_fit_rises_steadily(model, monkeypatch):
    drawn = []
    monkeypatch.setattr(progress.Bar, "draw", lambda _, fraction, *rest: drawn.append(fraction))
    clone(model).set_params(verbose=True).fit(*problem(model, 10_000, 20))
    steps = np.diff(drawn[:-1], prepend=0)
    assert 0 <= steps.min() <= steps.max() < 0.25
    assert 0.4 < drawn[-2] <= drawn[-1] == 1


@every_solver
@needs_callbacks
def test_callbacks_see_every_round_and_change_nothing(model):
    X, y = problem(model, 1800, k=3)
    recorder = Recorder()
    got = outputs(watched(model, recorder).fit(X, y), X)
    rounds = ["begin round", "end round"] * recorder.events.count("begin round")
    assert len(rounds) > 2
    assert recorder.events == ["setup", "begin fit", *rounds, "end fit", "teardown"]
    assert_array_equal(got, outputs(clone(model).fit(X, y), X))


@every_solver
@pytest.mark.parametrize("k", [2, 3])
@needs_callbacks
def test_a_callback_stops_the_fit_with_a_usable_model(model, k):
    X, y = problem(model, 1800, k=k)
    recorder = Recorder(lambda: True)
    stopped = watched(model, recorder).fit(X, y)
    assert recorder.events[2:] == ["begin round", "end round", "end fit", "teardown"]
    assert np.sum(stopped.n_iter_) < np.sum(clone(model).fit(X, y).n_iter_)
    assert np.isfinite(getattr(stopped, "predict_proba", stopped.predict)(X)).all()
    assert getattr(stopped, "fit_status_", 1) == 1


@each([SVC, LinearSVC])
@needs_callbacks
def test_a_callbacks_error_ends_the_fit_cleanly(Model):
    recorder = Recorder(lambda: 1 / 0)
    model = watched(Model(), recorder)
    with pytest.raises(ZeroDivisionError):
        model.fit(*blobs())
    assert recorder.events[-1] == "teardown"
    assert not hasattr(model, "classes_")
    recorder.respond = lambda: False
    assert model.fit(*blobs()).score(*blobs()) > 0.7


@each([SVC, LinearSVC])
@needs_callbacks
def test_a_model_with_callbacks_can_be_pickled(Model):
    X, y = blobs()
    model = watched(Model(), Recorder(bool)).fit(X, y)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))


@each([SVC, LinearSVC])
@needs_callbacks
def test_scikit_learns_progress_bar_reaches_into_a_search(Model, capsys):
    search = GridSearchCV(Model(), {"C": [1, 2]}, cv=2)
    with warnings.catch_warnings(action="error"):  # it warns of estimators without support
        search.set_callbacks(callback.ProgressBar(max_propagation_depth=None)).fit(*blobs())
    assert Model.__name__ in capsys.readouterr().out


@each([SVC, LinearSVC])
@needs_callbacks
def test_scikit_learns_scoring_monitor_scores_every_round(Model):
    X, y = blobs()
    parameters = inspect.signature(callback.ScoringMonitor).parameters
    keyword = next(iter(parameters))  # it varies by release
    monitor = callback.ScoringMonitor(**{keyword: "accuracy"})
    model = Model().set_callbacks(monitor, recorder := Recorder()).fit(X, y)
    log = monitor.get_logs()
    rows = log.data if keyword == "scoring" else log.train_scores
    assert len(rows) == recorder.events.count("end round") + 1 > 2
    assert model.score(X, y) in [row["accuracy"] for row in rows]


@needs_callbacks
def test_a_stop_during_one_rescue_starts_no_other(monkeypatch):
    started, method = [], rescue.proximal_point
    monkeypatch.setattr(rescue, "proximal_point", lambda *a: started.append(1) or method(*a))
    monkeypatch.setattr(rescue, "interior_point", None)
    X, y = blobs(2000)
    model = SVC(C=1e7).set_callbacks(Recorder(lambda: bool(started))).fit(X, y)
    assert started == [1]
    assert np.isfinite(model.decision_function(X)).all()


@pytest.mark.parametrize("module", ["None", "type(sys)('emptied')"])
def test_everything_else_works_without_the_callback_module(module):
    program = f"""
import sys, pytest, sklearn.linear_model, sklearn.model_selection, sklearn.pipeline
before, sys.modules["sklearn.callback"] = sys.modules.get("sklearn.callback"), {module}
import fastsmo
sys.modules["sklearn.callback"] = before
assert fastsmo.SVC(verbose=True).fit([[0], [1]], [0, 1]).predict([[1]]) == [1]
with pytest.raises(ImportError, match="Callbacks need"):
    fastsmo.SVC().set_callbacks(object())
"""
    run_python("-c", program)


class Collector(FitCallback):
    """Keeps the model of every task."""

    def __init__(self):
        self.models = []

    def setup(self, estimator, context): ...

    def teardown(self, estimator, context): ...

    def on_fit_task_begin(self, estimator, context): ...

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        self.models.append(fitted_estimator)


@every_solver
@pytest.mark.parametrize(("n", "k"), [(60, 3), (1800, 2), (1800, 3), (7000, 2)])
@needs_callbacks
def test_every_round_has_a_model_and_the_last_is_the_result(model, n, k):
    X, y = problem(model, n, k=k)
    X, y = X + 3, y + 5  # so that the intercepts matter
    collector = Collector()
    want = outputs(watched(model, collector).fit(X, y), X[:50])
    assert_array_equal(want, outputs(clone(model).fit(X, y), X[:50]))
    rounds = [outputs(found, X[:50]) for found in collector.models[:-2]]
    assert np.isfinite(rounds).all()
    assert np.abs(rounds[-1] - want).max() < 0.1 * want.std()


@needs_callbacks
@pytest.mark.parametrize("model", [SVC(), SVR(), SGDSVC(random_state=0)], ids=repr)
def test_a_rounds_model_has_the_weights_of_a_fit_stopped_there(model):
    X, y = problem(model, 7000)
    collector, answers = Collector(), iter([False, False, True, True])
    watched(model, collector).fit(X, y)
    stopped = watched(model, Recorder(lambda: next(answers))).fit(X, y)
    name = "coef_" if isinstance(model, SGDSVC) else "dual_coef_"
    assert_allclose(getattr(collector.models[2], name), getattr(stopped, name), atol=1e-12)


@needs_callbacks
def test_batches_of_classes_fill_their_own_lines(monkeypatch):
    monkeypatch.setattr(linear_fit, "problems_per_batch", lambda *shape: 4)
    collector = Collector()
    model = watched(LinearSVC(loss="hinge", dual=True), collector).fit(*blobs(900, k=9))
    assert not collector.models[0].coef_[4:].any()
    assert_allclose(collector.models[-3].coef_, model.coef_, atol=1e-9)


class Receiver(FitCallback):
    def __init__(self):
        self.received = []

    def on_fit_task_end(self, estimator, context, *, sample_weight=None, X_val=None):
        self.received.append((sample_weight, X_val))


@needs_routed_callbacks
@pytest.mark.parametrize(
    ("Model", "method"), [(SVC, "fit"), (LinearSVC, "fit"), (SGDSVC, "partial_fit")]
)
def test_callbacks_get_the_metadata_that_they_request(Model, method):
    X, y = blobs()
    weights, X_val = np.linspace(1, 2, len(y)), X[:9]
    classes = {"classes": np.unique(y)} if method == "partial_fit" else {}
    with config_context(enable_metadata_routing=True):
        receiver = Receiver().set_on_fit_task_end_request(sample_weight=True, X_val=True)
        fit = getattr(watched(Model(), receiver), method)
        fit(X, y, sample_weight=weights, X_val=X_val, **classes)
        with pytest.raises(TypeError, match="unasked"):
            fit(X, y, unasked=1)
    assert len(receiver.received) >= 2
    assert all(got[0] is weights and got[1] is X_val for got in receiver.received)
    with pytest.raises(TypeError, match="X_val"):
        fit(X, y, X_val=X_val)
