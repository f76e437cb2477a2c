"""The examples run as scripts, and what they print bears out what they teach."""

import re

import numpy as np
import pytest
from processes import TESTS, run_python

EXAMPLES = TESTS.parent / "examples"


def rows_of_numbers(lines):
    return np.array([re.findall(r"\d+\.?\d*", line) for line in lines], float)


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    """The output of the examples that plot, and the folder of their figures."""
    pytest.importorskip("matplotlib")
    folder = tmp_path_factory.mktemp("figures")
    return run_python("-W", "error::UserWarning", EXAMPLES / "draw_figures.py", folder), folder


def test_demo_matches_scikit_learn_without_matplotlib():
    program = (
        "import runpy, sys; sys.modules['matplotlib'] = None; "
        f"runpy.run_path({str(EXAMPLES / 'demo.py')!r})"
    )
    output = run_python("-c", program)
    theirs, ours, their_search, our_search = map(float, re.findall(r"accuracy (\S+)", output))
    assert ours == pytest.approx(theirs, abs=0.003)
    assert our_search == pytest.approx(their_search, abs=0.002)
    assert "malignant vs benign" in output


def test_hard_margin_depends_on_its_support_alone(drawn):
    everything, support = re.findall(r"^w from .*\[(.*)\]", drawn[0], re.MULTILINE)
    assert everything == support


def test_soft_margin_trades_width_for_loss(drawn):
    table = drawn[0].split("hinge loss  wrong\n")[1].splitlines()[:7]
    C, width, _, loss, _ = rows_of_numbers(table).T
    assert (C[0], C[-1]) == (0.001, 1000)
    assert (np.diff(width) <= 0.011).all() and width[0] > 5 * width[-1]
    assert (np.diff(loss) <= 0.011).all()


def test_searches_find_good_models(drawn):
    scores = re.findall(r"accuracy (\S+) in the folds, (\S+) held out", drawn[0])
    assert len(scores) == 2
    assert np.array(scores, float).min() > 0.95


def test_the_guide_s_figures_come_from_the_examples(drawn):
    guide = (TESTS.parent / "docs" / "choosing-c.md").read_text(encoding="utf-8")
    assert set(re.findall(r"images/([\w.-]+)", guide)) == {path.name for path in drawn[1].iterdir()}


def test_calibrated_svm_keeps_up_with_logistic_regression():
    lines = run_python(EXAMPLES / "breast_cancer_calibration.py").splitlines()
    calibrated, logistic = rows_of_numbers(lines[-2:])
    assert calibrated == pytest.approx(logistic, abs=0.04)
    assert calibrated[0] > 0.95
