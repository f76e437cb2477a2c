"""Fast support vector machines: a drop-in for `sklearn.svm`."""

from fastsmo._config import __version__, show_config
from fastsmo._estimators.linear import LinearSVC, LinearSVR, l1_min_c
from fastsmo._estimators.sgd import SGDSVC
from fastsmo._estimators.svc import SVC, NuSVC
from fastsmo._estimators.svr import SVR, NuSVR, OneClassSVM
from fastsmo._inspection.c_gamma_display import CGammaDisplay
from fastsmo._inspection.c_path_display import CPathDisplay
from fastsmo._inspection.margin import Margin, Region
from fastsmo._inspection.margin_display import MarginDisplay
from fastsmo._inspection.report import margin_report
from fastsmo._inspection.table import MarginReport
from fastsmo._interop.conversion import from_sklearn, to_sklearn
from fastsmo._interop.files import load_libsvm_model, save_libsvm_model
from fastsmo._interop.patching import patch_sklearn, unpatch_sklearn
from fastsmo._search.path_search import PathSearchCV
from fastsmo._search.permutations import permutation_test_score
from fastsmo._search.wrappers import MultiOutputRegressor, OneVsRestClassifier

__all__ = [
    "SGDSVC",
    "SVC",
    "SVR",
    "CGammaDisplay",
    "CPathDisplay",
    "LinearSVC",
    "LinearSVR",
    "Margin",
    "MarginDisplay",
    "MarginReport",
    "MultiOutputRegressor",
    "NuSVC",
    "NuSVR",
    "OneClassSVM",
    "OneVsRestClassifier",
    "PathSearchCV",
    "Region",
    "__version__",
    "from_sklearn",
    "l1_min_c",
    "load_libsvm_model",
    "margin_report",
    "patch_sklearn",
    "permutation_test_score",
    "save_libsvm_model",
    "show_config",
    "to_sklearn",
    "unpatch_sklearn",
]
