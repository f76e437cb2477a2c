"""The benchmarks run, skip what is missing, and report what they measured."""

import inspect
import json
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

import fastsmo
from benchmarks import chart, compare, jobs, report, search, sweep
from benchmarks.suite.bench_estimators import SHAPES, Estimators, Layouts, Shapes
from benchmarks.suite.cases import KERNEL_MODELS, LINEAR_MODELS, REAL_CASES, generated_case
from benchmarks.suite.datasets import Dataset, Unavailable
from benchmarks.suite.jobs import JOBS
from benchmarks.suite.libraries import ByKernelMatrix
from benchmarks.timing import Apart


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
        assert (case.optimum is not None) == case.estimator.startswith("Linear")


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


def test_compare_and_sweep_write_what_chart_reads(tmp_path, capsys):
    real, shapes, picture = (str(tmp_path / name) for name in ("a.json", "b.json", "speed.svg"))
    contenders = ["--contenders", "fastsmo", "sklearn"]
    cases = ["--cases", "small-cancer-rbf", "small-cancer-squared"]
    compare.main([*cases, *contenders, "sklearn-primal", "--output", real])
    written = json.loads(Path(real).read_text())
    assert written["versions"]["fastsmo"] == fastsmo.__version__
    for results in written["cases"].values():
        assert list(report.speed_ups(results)) == list(report.STEPS)
    for result in written["cases"]["small-cancer-squared"].values():
        assert -1e-6 < result["excess"] <= report.CLOSE_ENOUGH

    sweep.main(
        ["--cases", "tiny-rbf", "tiny-l2", *contenders, "--seconds", "300", "--output", shapes]
    )
    assert "predict one row: mean" in capsys.readouterr().out
    chart.main(["--real", real, "--sweep", shapes, "--output", picture])
    for text in ("small-cancer-rbf", "tiny fits", "predict one row", "of 2"):
        assert text in Path(picture).read_text()


def test_speed_ups_are_over_the_fastest_peer_that_has_a_time():
    ours = {"fastsmo": {"fit": 2.0, "predict": 1.0}}
    peers = {"slow": {"fit": 10.0, "predict": 3.0}, "quick": {"fit": 4.0}}
    assert report.speed_ups(ours | peers) == {"fit": 2.0, "predict": 3.0}
    assert report.speed_ups(ours) == report.speed_ups(peers) == {}


def test_a_linear_peer_counts_if_it_is_close_enough_or_the_closest():
    results = {"fastsmo": {"fit": 1.0}, "rough": {"fit": 2.0, "excess": 0.5}}
    results["closer"] = {"fit": 9.0, "excess": 0.01}
    assert report.speed_ups(results) == {"fit": 9.0}
    results |= {"exact": {"fit": 7.0, "excess": 0.0}, "enough": {"fit": 5.0, "excess": 9e-4}}
    assert report.speed_ups(results) == {"fit": 5.0}


def test_a_contender_out_of_time_is_stopped_and_replaced():
    with Apart(0.1) as process:
        with pytest.raises(TimeoutError):
            process.call(time.sleep, 600)
        process.allow(300)
        assert process.call(abs, -1) == 1


@pytest.mark.filterwarnings("ignore:.*probability.*:FutureWarning")
@pytest.mark.parametrize("name", SHAPES)
def test_every_shape_runs_in_miniature(name):
    shape = replace(SHAPES[name], rows=60, columns=40, classes=3)
    (X, y), (new, _) = shape.split()
    assert X.dtype == shape.dtype
    assert sp.issparse(X) == name.startswith("text")
    assert shape.model("fastsmo").fit(X, y).predict(new).shape == (60,)


def test_the_families_are_in_asv_and_in_the_chart():
    assert run_every_measure(Shapes(), "tiny-rbf", "fastsmo") > 0.5
    assert {name.partition("-")[0] for name in Shapes.params[0]} == set(chart.FAMILIES)


@pytest.mark.parametrize("name", ["table-poly", "text-rbf", "wide-linear"])
def test_the_kernel_matrix_peer_fits_the_same_model(name):
    shape = replace(SHAPES[name], rows=60, columns=40, classes=2, dtype="float64")
    by_hand = ByKernelMatrix(shape.model("sklearn")).fit(*shape.load()).estimator
    usual = shape.model("sklearn").fit(*shape.load())
    assert by_hand.intercept_ == pytest.approx(usual.intercept_, abs=2e-3)


def test_a_less_accurate_fit_fails_the_sweep():
    shape, peers = SHAPES["table-rbf"], {"sklearn": {"error": 0.1}}
    assert sweep.is_sound(shape, peers | {"fastsmo": {"error": 0.11}})
    assert not sweep.is_sound(shape, peers | {"fastsmo": {"error": 0.2}})
    assert not sweep.is_sound(shape, peers)


def test_a_job_whose_ways_disagree_has_no_speed_up():
    ways = {"fastsmo": lambda: np.zeros(9), "gram": lambda: np.full(9, 0.01)}
    assert jobs.run_side_by_side("job", ways) == 0


@pytest.mark.filterwarnings("ignore:.*edge of the grid")
@pytest.mark.parametrize("name", JOBS)
def test_the_ways_of_a_job_agree(name, capsys):
    jobs.main(["--cases", name, "--scale", "0.05", "--contenders", "fastsmo", "sklearn", "gram"])
    assert capsys.readouterr().out.endswith("of 1\n")
