"""Pickles hold plain data under public names, so they outlive changes to the internals."""

import io
import pickle

import joblib
import pytest
from fixtures.make_pickles import FOLDER, MODELS, SINCE_FORMAT_2, fit, results
from numpy.testing import assert_allclose, assert_equal
from samples import allow_probability, blobs, dot_kernel

import fastsmo
from fastsmo._estimators.base import FORMAT_VERSION

pytestmark = allow_probability
every_model = pytest.mark.parametrize("name", MODELS)


def names_in(data):
    """The classes and functions that a pickle refers to."""
    names = set()

    class Reader(pickle.Unpickler):
        def find_class(self, module, name):
            names.add(f"{module}.{name}")
            return super().find_class(module, name)

    Reader(io.BytesIO(data)).load()
    return {name for name in names if not name.startswith(("numpy.", "scipy.sparse", "builtins."))}


@every_model
def test_a_round_trip_changes_nothing(name):
    model, X = fit(name)
    assert_equal(results(pickle.loads(pickle.dumps(model)), X), results(model, X))


@pytest.mark.parametrize("name", [name for name in MODELS if name != "PathSearchCV"])
def test_a_pickle_names_only_the_public_class(name):
    model, X = fit(name)
    results(model, X)  # predicting must not leave anything compiled behind either
    assert names_in(pickle.dumps(model)) == {f"fastsmo.{type(model).__name__}"}


def test_the_users_kernel_goes_with_the_model():
    X, y = blobs()
    model = fastsmo.SVC(kernel=dot_kernel).fit(X, y)
    assert names_in(pickle.dumps(model)) == {"fastsmo.SVC", "samples.dot_kernel"}
    assert_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))


@every_model
def test_a_read_only_memory_mapped_model_predicts(name, tmp_path):
    model, X = fit(name)
    joblib.dump(model, tmp_path / "model")
    assert_equal(results(joblib.load(tmp_path / "model", mmap_mode="r"), X), results(model, X))


def test_a_pickle_does_not_grow_with_the_training_set():
    assert len(pickle.dumps(fastsmo.SVC().fit(*blobs(5000, sep=12)))) < 10_000


@every_model
def test_a_newer_format_is_refused(name):
    model, _ = fit(name)
    state = model.__getstate__()
    assert state["_format_version"] == FORMAT_VERSION
    with pytest.raises(ValueError, match="Upgrade fastsmo"):
        model.__setstate__(state | {"_format_version": FORMAT_VERSION + 1})


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize(
    "name, version",
    [(name, version) for name in MODELS for version in range(1, FORMAT_VERSION + 1)]
    + [(name, version) for name in SINCE_FORMAT_2 for version in range(2, FORMAT_VERSION + 1)],
)
def test_models_from_every_format_still_predict(name, version):
    model, X, want = pickle.loads((FOLDER / f"format{version}" / f"{name}.pickle").read_bytes())
    assert_allclose(results(model, X), want, rtol=0, atol=1e-4)
    fresh, _ = fit(name)
    assert {name for name in vars(fresh) if not name.startswith("_")} <= set(dir(model))
