"""Entries that several estimators' docstrings share."""

import textwrap

ENTRIES = {
    "kernel": """
kernel : str or callable, default='rbf'
    'linear', 'poly', 'rbf', 'sigmoid', 'laplacian', 'chi2', 'cosine', 'intersection', 'tanimoto'
    or 'precomputed'. A callable takes two collections of rows and returns their kernel matrix.
degree : int, default=3
    Of the polynomial kernel, ``(gamma * x.z + coef0) ** degree``.
gamma : {'scale', 'auto'} or float, default='scale'
    'auto' is 1 / n_features; 'scale' divides that by the weighted variance of X; for
    'laplacian' by the mean absolute deviation of its entries, and for 'chi2' by their mean.
coef0 : float, default=0.0
    The constant in the polynomial and sigmoid kernels.
tol : float, default=1e-3
    The largest violation of the optimality conditions left, as in LIBSVM.
shrinking : bool, default=True
    Whether to set aside rows that have settled.
cache_size : float, default=200
    The memory for kernel values, in MiB.
max_iter : int, default=-1
    The most pair updates per problem; -1 for no limit.
""",
    "running": """
verbose : bool, default=False
    Whether to show a progress bar.
n_jobs : int, default=None
    The number of threads; None and -1 mean every core that the process may use. The model
    does not depend on it.
warm_start : bool, default=False
    Whether to start from the last fit's solution.
""",
    "class_weight": """
class_weight : dict or 'balanced', default=None
    A factor on each class's weights. 'balanced' evens out the classes' total weights.
""",
    "voting": """
probability : bool, default='deprecated'
    Whether to fit Platt sigmoids for `predict_proba`. Deprecated in scikit-learn.
decision_function_shape : {'ovr', 'ovo'}, default='ovr'
    Whether `decision_function` has a column per class or per pair of classes.
break_ties : bool, default=False
    Whether tied votes go to the class with the larger 'ovr' score, not to the first.
random_state : int or RandomState, default=None
    Shuffles the folds of ``probability=True``.
""",
    "kernel_attributes": """
support_ : ndarray of shape (n_SV,)
    The support vectors' row numbers in X.
support_vectors_ : {ndarray, sparse matrix} of shape (n_SV, n_features)
n_support_ : ndarray
    How many support vectors each class has, or the whole model.
dual_coef_ : {ndarray, sparse matrix} of shape (max(1, n_classes - 1), n_SV)
    Their signed coefficients, in scikit-learn's layout.
coef_ : {ndarray, sparse matrix} of shape (n_problems, n_features)
    The features' weights, for the linear kernel only.
intercept_ : ndarray of shape (n_problems,)
n_iter_ : int or ndarray of shape (n_problems,)
    Pair updates; a second-order step counts as one.
kkt_gap_ : float
    A proven bound on the largest violation of the optimality conditions.
fit_status_ : int
    0 if the fit reached `tol`, 1 if it stopped short.
shape_fit_ : tuple of int
n_features_in_ : int
feature_names_in_ : ndarray of shape (n_features_in_,)
""",
    "linear": """
tol : float, default=1e-4
    The largest duality gap left, relative to the objective.
C : float, default=1.0
    The weight of the loss against the penalty.
fit_intercept : bool, default=True
intercept_scaling : float, default=1
    The intercept is the penalised weight of an extra column with this value.
dual : 'auto' or bool, default='auto'
    True starts with dual coordinate descent and False with Newton's method; 'auto' chooses
    by the data's shape. The optimum is the same.
random_state : int or RandomState, default=None
    Orders the passes of coordinate descent. None gives a fixed order.
max_iter : int, default=1000
    The most iterations: Newton steps, and full passes' worth of coordinate descent.
""",
    "linear_attributes": """
n_iter_ : int
    The most iterations that any one problem took.
dual_gap_ : float
    The duality gap over the objective: the fit is proven to be this close to the optimum.
n_features_in_ : int
feature_names_in_ : ndarray of shape (n_features_in_,)
""",
}


def with_shared_entries[Documented: type](cls: Documented) -> Documented:
    """Expand each line of the form {name} in the class's docstring."""
    lines = []
    for line in (cls.__doc__ or "").split("\n"):
        name = line.strip()
        if name.startswith("{"):
            line = textwrap.indent(ENTRIES[name[1:-1]].strip(), line[: line.index("{")])
        lines.append(line)
    cls.__doc__ = "\n".join(lines)
    return cls
