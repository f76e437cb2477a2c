"""Write ONNX nodes as nested calls."""

from typing import Any

import numpy as np
from onnx import helper
from skl2onnx.common.data_types import DoubleTensorType


class Graph:
    """Values are the names of tensors. Arrays and numbers become constants."""

    def __init__(self, scope: Any, operator: Any, container: Any) -> None:
        self.scope, self.container, self.source = scope, container, operator.inputs[0]
        is_double = isinstance(self.source.type, DoubleTensorType)
        self.dtype = np.dtype(np.float64 if is_double else np.float32)

    def __call__(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        output = self.scope.get_unique_variable_name(kind.lower())
        self._add(kind, inputs, output, attributes)
        return output

    def input(self) -> str:
        return self.as_float(self.source.full_name)

    def as_float(self, value: str) -> str:
        return self("Cast", value, to=helper.np_dtype_to_tensor_dtype(self.dtype))

    def columns(self, value: str, which: Any) -> str:
        """Pick along axis 1. The result takes on the shape of `which` there."""
        return self("Gather", value, np.asarray(which, np.int64), axis=1)

    def row_sums(self, value: str, n_columns: int) -> str:
        """As a product, because the signature of ReduceSum depends on the opset."""
        return self("MatMul", value, np.ones((n_columns, 1)))

    def publish(self, value: str, variable: Any) -> None:
        self._add("Identity", (value,), variable.full_name, {})

    def _add(self, kind: str, inputs: tuple[Any, ...], output: str, attributes: Any) -> None:
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        name = self.scope.get_unique_operator_name(kind)
        self.container.add_node(kind, names, [output], name=name, **attributes)

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        if array.dtype.kind == "f":
            array = array.astype(self.dtype)
        elif array.dtype.kind in "UO":
            array = np.array([text.encode() for text in array], object)
        else:
            array = array.astype(np.int64)
        name = self.scope.get_unique_variable_name("constant")
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        self.container.add_initializer(name, kind, list(array.shape), array.ravel())
        return name
