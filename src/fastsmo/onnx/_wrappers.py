"""OneVsRestClassifier and MultiOutputRegressor: their models' values, side by side.

A model that ends a pipeline of its own reads the output of its transformers. The others read the
wrapper's input, which then comes first among the operator's.
"""

from collections.abc import Iterator
from typing import Any

from skl2onnx._parse import _parse_sklearn, _parse_sklearn_simple_model
from skl2onnx.common.data_types import Int64TensorType
from sklearn.base import is_classifier, is_regressor
from sklearn.utils.validation import check_is_fitted

from fastsmo._estimators.base import Estimator
from fastsmo._estimators.kernel_classifiers import KernelClassifier
from fastsmo._inspection.models import look_through
from fastsmo.onnx import _outputs, _voting
from fastsmo.onnx._graph import Graph
from fastsmo.onnx._values import check_exportable, decision_values


def parse(scope: Any, wrapper: Any, inputs: Any, custom_parsers: Any = None) -> Any:
    check_is_fitted(wrapper)
    sources: list[Any] = []
    reads_input = False
    for transformers, model, _ in map(look_through, wrapper.estimators_):
        if not (isinstance(model, Estimator) or _is_constant(model)):
            raise ValueError(
                f"fastsmo's {type(wrapper).__name__} is exported to ONNX with fastsmo's models "
                f"only; got {type(model).__name__}. Use scikit-learn's wrapper for that."
            )
        variables = inputs
        for transformer in transformers:
            variables = _parse_sklearn(scope, transformer, variables, custom_parsers)
        if not _is_constant(model):
            _outputs.require_one_input(model, variables)
            sources += variables if transformers else []
            reads_input |= not transformers
    sources = [*inputs[: reads_input or not sources], *sources]
    parser = _outputs.parse_with_zipmap if is_classifier(wrapper) else _parse_sklearn_simple_model
    return parser(scope, wrapper, sources, custom_parsers)


def shape(operator: Any) -> None:
    wrapper, n_rows = operator.raw_operator, operator.inputs[0].get_first_dimension()
    for model, source in _models(operator):
        if not _is_constant(model):
            check_exportable(model, source)
    if not is_classifier(wrapper):
        operator.outputs[0].type.shape = [n_rows, len(wrapper.estimators_)]
        return
    k = len(wrapper.classes_)
    labels = _outputs.label_type(operator)
    operator.outputs[0].set_type(Int64TensorType([n_rows, k]) if wrapper.multilabel_ else labels)
    operator.outputs[1].type.shape = [n_rows, k]


def convert(scope: Any, operator: Any, container: Any) -> None:
    graph, wrapper = Graph(scope, operator, container), operator.raw_operator
    has_chances = all(hasattr(model, "predict_proba") for model, _ in _models(operator))
    has_chances = has_chances and not _outputs.wants_raw_scores(scope, wrapper)
    columns, chances, cut = [], [], 0.0
    for model, source in _models(operator):
        if _is_constant(model):
            zeros = graph.sums(graph("Mul", graph.input(source), 0.0))
            columns.append(graph("Add", zeros, float(model.y_[0])))
            chances.append(columns[-1])
            continue
        values = decision_values(graph, source, model)
        columns.append(graph("Neg", values) if isinstance(model, KernelClassifier) else values)
        if has_chances:
            chances.append(graph.columns(_voting.probabilities(graph, values, model), [1]))
        cut = 0.5 if is_regressor(model) else 0.0  # a regressor aims at 0 and 1
    scores = graph("Concat", *columns, axis=1)
    if not is_classifier(wrapper):
        graph.publish(scores, operator.outputs[0])
        return

    is_binary = len(columns) < len(wrapper.classes_)
    if wrapper.multilabel_:
        graph.publish(graph("Where", graph("Greater", scores, cut), 1, 0), operator.outputs[0])
    else:
        scores = graph("Mul", graph("Sub", scores, cut), [-1.0, 1.0]) if is_binary else scores
        _outputs.publish_winners(graph, operator, scores)
    if has_chances:
        scores = graph("Concat", *chances, axis=1)
        if is_binary:
            scores = graph("Concat", graph("Sub", 1.0, scores), scores, axis=1)
        elif not wrapper.multilabel_:
            scores = graph("Div", scores, graph.sums(scores))
    graph.publish(scores, operator.outputs[1])


def _models(operator: Any) -> Iterator[tuple[Any, Any]]:
    """Each with the variable that it reads."""
    found = [look_through(estimator) for estimator in operator.raw_operator.estimators_]
    n_transformed = sum(bool(each.transformers) for each in found)
    transformed = iter(operator.inputs[len(operator.inputs) - n_transformed :])
    for transformers, model, _ in found:
        yield model, next(transformed) if transformers else operator.inputs[0]


def _is_constant(model: Any) -> bool:
    """scikit-learn's stand-in for a label that never changed."""
    return type(model).__name__ == "_ConstantPredictor"
