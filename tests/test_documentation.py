"""The examples in the docstrings, the README and the docs run as they are written."""

import doctest
import importlib.util
import re

import pytest
from processes import TESTS, run_python

import fastsmo

ROOT = TESTS.parent
PAGES = sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")])
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
# A page whose code matches a pattern needs that optional package.
EXTRAS = {
    "matplotlib": r"matplotlib|Display|plot",
    "dask": r"dask",
    "distributed": r"distributed",
    "skl2onnx": r"onnx",
    "onnxruntime": r"onnxruntime",
    "rich": r"ProgressBar",
}
DOCUMENTED = [name for name in fastsmo.__all__ if callable(getattr(fastsmo, name))]


def code_of(page):
    """The page's Python blocks, each on its own line numbers so that tracebacks point to it."""
    text, code = page.read_text(encoding="utf-8"), ""
    for block in PYTHON_BLOCK.finditer(text):
        code += "\n" * (text.count("\n", 0, block.start(1)) - code.count("\n")) + block[1]
    return code


@pytest.mark.parametrize("name", DOCUMENTED)
def test_docstring_examples(name):
    thing = getattr(fastsmo, name)
    assert thing.__doc__
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    for examples in doctest.DocTestFinder().find(thing, module=False, globs={}):
        runner.run(examples)
    assert runner.failures == 0


@pytest.mark.parametrize("name", [n for n in DOCUMENTED if hasattr(getattr(fastsmo, n), "fit")])
def test_every_parameter_is_documented(name):
    Estimator = getattr(fastsmo, name)
    entries = re.findall(r"^ *([\w, ]+) : ", Estimator.__doc__, re.MULTILINE)
    assert set(Estimator._get_param_names()) <= set(", ".join(entries).split(", "))


@pytest.mark.parametrize("page", list(filter(code_of, PAGES)), ids=lambda page: page.name)
def test_page_runs_from_top_to_bottom(page, tmp_path):
    code = code_of(page)
    for package, pattern in EXTRAS.items():
        if re.search(pattern, code) and not importlib.util.find_spec(package):
            pytest.skip(f"needs {package}")
    # As in a notebook: with no script file, worker processes do not run the page again.
    program = f"exec(compile({code!r}, {str(page)!r}, 'exec')); print('reached the end')"
    assert "reached the end" in run_python("-c", program, cwd=tmp_path, MPLBACKEND="Agg")
