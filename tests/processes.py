"""Run checks in a fresh interpreter, where a crash or a hang is an ordinary failure."""

import functools
import os
import subprocess
import sys
from pathlib import Path

TESTS = Path(__file__).parent


def run_python(*arguments, cwd=None, timeout=600, **environment):
    """Return the child's standard output, once it has ended well. It can import the helpers."""
    path = os.pathsep.join(filter(None, [str(TESTS), os.environ.get("PYTHONPATH")]))
    child = subprocess.run(
        [sys.executable, "-X", "faulthandler", *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": path} | environment,
        cwd=cwd,
        timeout=timeout,
        capture_output=True,
        text=True,
    )
    tail = child.stdout[-6000:] + child.stderr.split("Extension modules:")[0][-3000:]
    assert child.returncode == 0, f"exit status {child.returncode}\n{tail}"
    return child.stdout


def in_child(test):
    """Run a test's body in a fresh interpreter. Its parameters must be literals."""

    @functools.wraps(test)
    def parent(**params):
        module = test.__module__
        run_python("-c", f"import {module}; {module}.{test.__name__}.__wrapped__(**{params!r})")

    return parent
