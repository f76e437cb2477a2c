"""skl2onnx's conventions for inputs, labels and scores, which all the converters follow."""

from typing import Any

import numpy as np
from skl2onnx._parse import _parse_sklearn_classifier
from skl2onnx.common.data_types import FloatTensorType, Int64TensorType, StringTensorType
from skl2onnx.common.utils_classifier import get_label_classes

from fastsmo.onnx._graph import Graph


def parse_with_zipmap(scope: Any, model: Any, inputs: Any, custom_parsers: Any = None) -> Any:
    outputs = _parse_sklearn_classifier(scope, model, inputs, custom_parsers)
    *_, last = scope.operators.values()
    if last.type == "SklearnZipMap":  # ONNX's dictionaries hold float32 only
        last.inputs[1].set_type(FloatTensorType())
    return outputs


def require_one_input(model: Any, inputs: Any) -> None:
    if len(inputs) > 1:
        raise ValueError(
            f"{type(model).__name__} takes one input; got {len(inputs)}. Give to_onnx an "
            "array, or join a frame's columns with a ColumnTransformer."
        )


def wants_raw_scores(scope: Any, model: Any) -> bool:
    return bool(scope.get_options(model, {"raw_scores": False})["raw_scores"])


def label_type(operator: Any) -> Any:
    are_names = isinstance(get_label_classes(operator.scope_inst, operator.raw_operator)[0], str)
    kind = StringTensorType if are_names else Int64TensorType
    return kind([operator.inputs[0].get_first_dimension()])


def publish_winners(graph: Graph, operator: Any, ranking: str) -> None:
    """The label of each row's highest column, or of the first of them."""
    classes = get_label_classes(graph.scope, operator.raw_operator)
    classes = classes if isinstance(classes[0], str) else classes.astype(np.int64)
    winners = graph("ArgMax", ranking, axis=1, keepdims=0)
    graph.publish(graph("Gather", classes, winners, axis=0), operator.outputs[0])
