"""Give each estimator the outputs that skl2onnx gives its scikit-learn namesake."""

from typing import Any

import numpy as np
from skl2onnx import update_registered_converter
from skl2onnx._parse import _parse_sklearn
from sklearn.base import is_classifier, is_outlier_detector
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.utils.validation import check_is_fitted

import fastsmo
from fastsmo._estimators.base import Estimator
from fastsmo._estimators.kernel_classifiers import KernelClassifier
from fastsmo._inspection.models import best_estimator_of
from fastsmo.onnx import _outputs, _voting, _wrappers
from fastsmo.onnx._graph import Graph
from fastsmo.onnx._values import check_exportable, decision_values

CLASSIFIER_OPTIONS = {
    "zipmap": [True, False, "columns"],
    "nocl": [True, False],
    "output_class_labels": [False, True],
    "raw_scores": [True, False],
}


def register_all() -> None:
    """skl2onnx looks converters up by exact class, so each class needs an entry."""
    for name in fastsmo.__all__:
        cls, alias = getattr(fastsmo, name), f"Fastsmo{name}"
        if not (isinstance(cls, type) and issubclass(cls, Estimator)):
            continue
        if is_classifier(cls()):
            extras = {"parser": _parse_classifier, "options": CLASSIFIER_OPTIONS}
            update_registered_converter(
                cls, alias, _shape_classifier, _convert_classifier, **extras
            )
        else:
            update_registered_converter(cls, alias, _shape_column, _convert_column)
    for cls, options in [
        (fastsmo.OneVsRestClassifier, CLASSIFIER_OPTIONS),
        (fastsmo.MultiOutputRegressor, None),
    ]:
        functions = _wrappers.shape, _wrappers.convert
        update_registered_converter(
            cls, f"Fastsmo{cls.__name__}", *functions, parser=_wrappers.parse, options=options
        )
    # Its parser puts the best model in its place, so the two functions are never reached.
    extras = {"parser": _parse_search, "options": CLASSIFIER_OPTIONS}
    update_registered_converter(
        fastsmo.PathSearchCV, "FastsmoPathSearchCV", _shape_column, _convert_column, **extras
    )


def _parse_search(scope: Any, model: Any, inputs: Any, custom_parsers: Any = None) -> Any:
    best = best_estimator_of(model)
    if is_classifier(best):
        scope.add_options(id(best), scope.get_options(model))
    return _parse_sklearn(scope, best, inputs, custom_parsers)


def _parse_classifier(scope: Any, model: Any, inputs: Any, custom_parsers: Any = None) -> Any:
    check_is_fitted(model)
    if not hasattr(model, "predict_proba"):  # skl2onnx keys only probabilities by class
        scope.add_options(id(model), {"zipmap": False})
    return _outputs.parse_with_zipmap(scope, model, inputs, custom_parsers)


def _check_exportable(operator: Any) -> None:
    _outputs.require_one_input(operator.raw_operator, operator.inputs)
    check_exportable(operator.raw_operator, operator.inputs[0])


def _shape_column(operator: Any) -> None:
    """Regressors give one column, and OneClassSVM two: its labels and its scores."""
    _check_exportable(operator)
    for output in operator.outputs:
        output.type.shape = [operator.inputs[0].get_first_dimension(), 1]


def _convert_column(scope: Any, operator: Any, container: Any) -> None:
    graph = Graph(scope, operator, container)
    values = decision_values(graph, operator.inputs[0], operator.raw_operator)
    graph.publish(values, operator.outputs[-1])
    if is_outlier_detector(operator.raw_operator):
        graph.publish(graph("Where", graph("Greater", values, 0.0), 1, -1), operator.outputs[0])


def _shape_classifier(operator: Any) -> None:
    _check_exportable(operator)
    model, scope = operator.raw_operator, operator.scope_inst
    n_rows, k = operator.inputs[0].get_first_dimension(), len(model.classes_)
    operator.outputs[0].set_type(_outputs.label_type(operator))
    n_columns = len(_binary_signs(scope, model)) if k == 2 else k
    operator.outputs[1].type.shape = [
        n_rows,
        k * (k - 1) // 2 if _has_pair_columns(model) else n_columns,
    ]


def _convert_classifier(scope: Any, operator: Any, container: Any) -> None:
    graph, model = Graph(scope, operator, container), operator.raw_operator
    k, by_pairs = len(model.classes_), isinstance(model, KernelClassifier)
    scores = ranking = values = decision_values(graph, operator.inputs[0], model)
    if by_pairs:
        ranking = _voting.votes(graph, values, model._model())
    elif k == 2:
        ranking = graph("Mul", values, [-1.0, 1.0])
    if k == 2:
        scores = graph(
            "Mul", values, np.multiply(_binary_signs(scope, model), -1.0 if by_pairs else 1.0)
        )
    elif by_pairs and model.decision_function_shape == "ovr":
        scores = _voting.one_vs_rest_scores(graph, values, ranking, model._model())
        ranking = scores if model.break_ties else ranking
    if hasattr(model, "predict_proba") and not _outputs.wants_raw_scores(scope, model):
        scores = _voting.probabilities(graph, values, model)
    if by_pairs and model._tie_order is not None and not model.break_ties:
        ranking = graph("Sub", ranking, model._tie_order.argsort() / (2 * k))  # under one vote
    _outputs.publish_winners(graph, operator, ranking)
    graph.publish(scores, operator.outputs[1])


def _has_pair_columns(model: Any) -> bool:
    by_pairs = getattr(model, "decision_function_shape", "ovr") == "ovo"
    return by_pairs and len(model.classes_) > 2 and not hasattr(model, "predict_proba")


def _binary_signs(scope: Any, model: Any) -> list[float]:
    """What multiplies a two-class `decision_function` in each column of the scores."""
    others = [operator.raw_operator for operator in scope.operators.values()]
    # The converters of ensembles read the second column as the second class's, except that
    # these two take all of a LinearSVC's columns.
    if isinstance(model, fastsmo.LinearSVC) and any(
        isinstance(other, OneVsRestClassifier | OneVsOneClassifier) and model in other.estimators_
        for other in others
    ):
        return [1.0]
    in_ensemble = any(
        hasattr(other, "classes_")
        and not isinstance(other, Estimator)
        and not hasattr(other, "best_estimator_")
        and is_classifier(other)
        for other in others
    )
    if in_ensemble or _outputs.wants_raw_scores(scope, model):
        return [-1.0, 1.0]
    return [1.0, -1.0] if isinstance(model, KernelClassifier) else [1.0]
