"""The progress bar, and scikit-learn's callbacks."""

import inspect
import pickle
import re
import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from oracles import outputs
from samples import MODELS, allow_probability, blobs, cases, each, fitted, problem
from sklearn.base import clone
from sklearn.callback import FitCallback, ProgressBar, ScoringMonitor
from sklearn.model_selection import GridSearchCV

from fastsmo import SVC, LinearSVC, NuSVC
from fastsmo._solvers.dual import rescue

every_solver = cases(
    "model",
    {Model.__name__: Model() for Model in MODELS}
    | {
        "linear kernel": SVC(kernel="linear"),
        "probability": SVC(probability=True, random_state=0),
        "nu with probability": NuSVC(probability=True, random_state=0),
        "descent": LinearSVC(loss="hinge", dual=True),
        "L1": LinearSVC(penalty="l1"),
        "Crammer-Singer": LinearSVC(multi_class="crammer_singer"),
    },
)
pytestmark = allow_probability


class Recorder(FitCallback):
    """Lists the hooks that are called, and answers each task's end with `respond()`."""

    def __init__(self, respond=lambda: False):
        self.events, self.respond = [], respond

    def setup(self, estimator, context):
        self.events.append("setup")

    def teardown(self, estimator, context):
        self.events.append("teardown")

    def on_fit_task_begin(self, estimator, context):
        self.events.append(f"begin {context.task_name}")

    def on_fit_task_end(self, estimator, context):
        self.events.append(f"end {context.task_name}")
        return self.respond()


def watched(model, callback):
    return clone(model).set_callbacks(callback)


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


@every_solver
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
def test_a_callback_stops_the_fit_with_a_usable_model(model, k):
    X, y = problem(model, 1800, k=k)
    recorder = Recorder(lambda: True)
    stopped = watched(model, recorder).fit(X, y)
    assert recorder.events[2:] == ["begin round", "end round", "end fit", "teardown"]
    assert np.sum(stopped.n_iter_) < np.sum(clone(model).fit(X, y).n_iter_)
    assert np.isfinite(getattr(stopped, "predict_proba", stopped.predict)(X)).all()
    assert getattr(stopped, "fit_status_", 1) == 1


@each([SVC, LinearSVC])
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
def test_a_model_with_callbacks_can_be_pickled(Model):
    X, y = blobs()
    model = watched(Model(), Recorder(bool)).fit(X, y)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))


@each([SVC, LinearSVC])
def test_scikit_learns_progress_bar_reaches_into_a_search(Model, capsys):
    search = GridSearchCV(Model(), {"C": [1, 2]}, cv=2)
    with warnings.catch_warnings(action="error"):  # it warns of estimators without support
        search.set_callbacks(ProgressBar(max_propagation_depth=None)).fit(*blobs())
    assert Model.__name__ in capsys.readouterr().out


@each([SVC, LinearSVC])
def test_scikit_learns_scoring_monitor_scores_the_final_model(Model):
    X, y = blobs()
    keyword = next(iter(inspect.signature(ScoringMonitor).parameters))  # it varies by release
    monitor = ScoringMonitor(**{keyword: "accuracy"})
    model = watched(Model(), monitor).fit(X, y)
    log = monitor.get_logs()
    rows = log.data if keyword == "scoring" else log.train_scores
    assert model.score(X, y) in [row["accuracy"] for row in rows]


def test_a_stop_during_one_rescue_starts_no_other(monkeypatch):
    started, method = [], rescue.proximal_point
    monkeypatch.setattr(rescue, "proximal_point", lambda *a: started.append(1) or method(*a))
    monkeypatch.setattr(rescue, "interior_point", None)
    X, y = blobs(2000)
    model = SVC(C=1e7).set_callbacks(Recorder(lambda: bool(started))).fit(X, y)
    assert started == [1]
    assert np.isfinite(model.decision_function(X)).all()
