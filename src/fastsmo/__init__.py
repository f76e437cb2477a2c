"""Fast support vector machines: a drop-in for `sklearn.svm`."""

from fastsmo._config import __version__, show_config
from fastsmo._estimators.linear import LinearSVC, LinearSVR, l1_min_c
from fastsmo._estimators.svc import SVC, NuSVC
from fastsmo._estimators.svr import SVR, NuSVR, OneClassSVM

__all__ = ["SVC", "SVR", "LinearSVC", "LinearSVR", "NuSVC", "NuSVR", "OneClassSVM", "__version__", "l1_min_c", "show_config"]
