"""Run the installed scikit-learn's own SVM tests on fastsmo. Arguments go to pytest."""

import os
import sys
from pathlib import Path

import pytest
import sklearn.svm

import fastsmo

FILES = ["test_svm.py", "test_sparse.py", "test_bounds.py"]
DESELECTED = (
    # These call scikit-learn's private helpers, not an estimator.
    "test_libsvm_iris",
    "test_dual_auto",
    "test_newrand",
    # This needs `fit` to accept a kernel matrix of the wrong shape.
    "test_svr_errors",
    # These count on its exact iterates. test_stopping.py and test_voting.py stand in for them.
    "test_libsvm_convergence_warnings",
    "test_linear_svm_convergence_warnings",
    "test_svc_ovr_tie_breaking",
)


class Deselect:
    def pytest_collection_modifyitems(self, config, items):
        config.hook.pytest_deselected(items=[i for i in items if i.name.startswith(DESELECTED)])
        items[:] = [item for item in items if not item.name.startswith(DESELECTED)]


def main(arguments):
    sys.dont_write_bytecode = True  # leave the scikit-learn installation as it is
    for name in sklearn.svm.__all__:
        setattr(sklearn.svm, name, getattr(fastsmo, name))
    sklearn.svm._bounds.l1_min_c = fastsmo.l1_min_c  # where test_bounds.py takes it from

    root = Path(sklearn.__file__).parent
    options = ["-c", os.devnull, f"--rootdir={root}", f"--confcutdir={root}"]  # not our settings
    options += ["-p", "no:cacheprovider", "-q", "--tb=short", "--disable-warnings"]
    files = [str(root / "svm" / "tests" / name) for name in FILES]
    return pytest.main(options + files + arguments, plugins=[Deselect()])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
