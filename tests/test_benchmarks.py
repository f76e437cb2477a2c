"""The benchmarks run, skip what is missing, and report what they measured."""

import inspect
import json
import math

import numpy as np
import pytest
import scipy.sparse as sp

import fastsmo
from benchmarks import chart, compare, search
from benchmarks.suite.bench_estimators import Estimators, Layouts
from benchmarks.suite.cases import KERNEL_MODELS, LINEAR_MODELS, REAL_CASES, generated_case
from benchmarks.suite.datasets import Dataset, Unavailable


def run_every_measure(benchmark, *params):
    """Call a benchmark as asv does, and return its score."""
    benchmark.setup(*params)
    for name, method in inspect.getmembers(benchmark, inspect.ismethod):
        if name.startswith(("time_", "peakmem_")):
            method(*params)
    return 1 - benchmark.track_error(*params)


def test_every_estimator_has_a_benchmark():
    public = {name for name in fastsmo.__all__ if name.endswith(("SVC", "SVR", "SVM"))}
    assert public == set(KERNEL_MODELS + LINEAR_MODELS)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("estimator", KERNEL_MODELS + LINEAR_MODELS)
def test_scores_keep_up_with_the_baseline(estimator):
    ours = run_every_measure(Estimators(), estimator, "small", "fastsmo")
    assert ours > run_every_measure(Estimators(), estimator, "small", "sklearn") - 0.02


@pytest.mark.parametrize("storage", ["dense", "sparse"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_layouts_are_what_their_names_say(storage, dtype):
    benchmark = Layouts()
    assert run_every_measure(benchmark, "SVC", "small", storage, dtype, "fastsmo") > 0.8
    assert benchmark.X.dtype == dtype
    assert sp.issparse(benchmark.X) == (storage == "sparse")


def test_generated_data_is_the_same_every_time():
    case = generated_case("SVC", "small", "sparse")
    assert (case.load()[0] != case.load()[0]).nnz == 0


def test_every_real_case_builds_its_model():
    for case in REAL_CASES.values():
        assert type(case.model("fastsmo")).__name__ == case.estimator


def test_archives_come_from_the_data_folder(tmp_path, monkeypatch):
    monkeypatch.delenv("FASTSMO_DATA", raising=False)
    with pytest.raises(Unavailable, match="set FASTSMO_DATA"):
        Dataset("full").load()
    monkeypatch.setenv("FASTSMO_DATA", str(tmp_path))
    with pytest.raises(Unavailable, match=r"full\.npz"):
        Dataset("full").load()

    X, y = sp.csr_matrix([[2, 0], [0, 4], [6, 8]], dtype=np.uint8), [1, 2, 3]
    np.savez(tmp_path / "full", X=X.toarray(), y=y)
    np.savez(tmp_path / "csr", data=X.data, indices=X.indices, indptr=X.indptr, shape=X.shape, y=y)
    dense, labels = Dataset("full", rows=2, scale=2, positive=2).load()
    sparse, _ = Dataset("csr", rows=2, scale=2).load()
    assert dense.tolist() == sparse.toarray().tolist() == [[1, 0], [0, 2]]
    assert labels.tolist() == [0, 1]


def test_search_script_finds_the_same_setting_both_ways(capsys):
    search.main(["--cases", "small-*", "--contenders", "fastsmo", "path"])
    _, path, grid = capsys.readouterr().out.splitlines()
    assert "PathSearchCV" in path
    assert "GridSearchCV(fastsmo)" in grid
    assert path.partition("score")[2] == grid.partition("score")[2] != ""


def test_unknown_case_is_refused(capsys):
    with pytest.raises(SystemExit):
        search.main(["--cases", "nothing"])
    assert "matches none of small-cancer-linear" in capsys.readouterr().err


def test_compare_writes_what_chart_reads(tmp_path):
    results, picture = tmp_path / "speed.json", tmp_path / "speed.svg"
    selection = ["--cases", "small-cancer-rbf", "--contenders", "fastsmo", "sklearn"]
    compare.main([*selection, "--output", str(results)])
    assert json.loads(results.read_text())["versions"]["fastsmo"] == fastsmo.__version__
    chart.main([str(results), "--output", str(picture)])
    assert "small-cancer-rbf" in picture.read_text()


def test_speed_ups_are_over_the_fastest_peer_that_has_a_time():
    ours = {"fastsmo": {"fit": 2.0, "predict": 1.0}}
    peers = {"slow": {"fit": 10.0, "predict": 3.0}, "quick": {"fit": 4.0}}
    assert chart.speed_ups(ours | peers) == {"fit": 2.0, "predict": 3.0}
    assert chart.speed_ups(ours | {"late": {"fit": 8.0, "predict": math.inf}}) == {"fit": 4.0}
    assert chart.speed_ups(ours) == chart.speed_ups(peers) == {}
