"""One source is compiled for several instruction sets, and each must be right."""

import pytest
from processes import TESTS, run_python

import fastsmo
from fastsmo._simd import dispatch

NUMERICAL_CORE = [
    "test_matrix.py",
    "test_tiles.py",
    "test_kernel_optimality.py",
    "test_linear_optimality.py::test_solver_path",
    "test_linear_optimality.py::test_many_rows",
    "test_prediction.py",
]
SHOW_CONFIG = "-c", "import fastsmo; fastsmo.show_config()"


# The level in use is covered by this very run.
@pytest.mark.parametrize("level", [name for name in dispatch.available if name != dispatch.level])
def test_the_numerical_core_at_another_level(level):
    check = "import fastsmo, pytest; fastsmo.show_config(); raise SystemExit(pytest.main())"
    options = ["-q", "--tb=short", "-p", "no:cacheprovider"]
    report = run_python("-c", check, *options, *NUMERICAL_CORE, cwd=TESTS, FASTSMO_SIMD=level)
    assert f"simd: {level}" in report


def test_the_best_level_is_the_default():
    assert f"simd: {dispatch.available[-1]}" in run_python(*SHOW_CONFIG, FASTSMO_SIMD="")


def test_an_unknown_level_is_refused_with_the_choices():
    with pytest.raises(AssertionError, match=r"ImportError: FASTSMO_SIMD='mmx'.*baseline"):
        run_python(*SHOW_CONFIG, FASTSMO_SIMD="mmx")


def test_show_config(capsys):
    fastsmo.show_config()
    facts = dict(line.split(": ") for line in capsys.readouterr().out.splitlines())
    assert facts["fastsmo"] == fastsmo.__version__
    assert facts["simd"].startswith(dispatch.level)
    assert int(facts["threads"]) >= 1
    assert {"numpy", "scipy", "scikit-learn"} <= facts.keys()
