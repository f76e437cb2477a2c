"""Write ONNX nodes as nested calls."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType


class Graph:
    """Values are the names of tensors. Arrays and numbers become constants."""

    def __init__(self, scope: Any, operator: Any, container: Any) -> None:
        self.scope, self.container = scope, container
        is_double = isinstance(operator.inputs[0].type, DoubleTensorType)
        self.dtype: Any = np.dtype(np.float64 if is_double else np.float32)
        self.tiny, self.opset = float(np.finfo(self.dtype).tiny), container.target_opset

    def __call__(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        output = self.scope.get_unique_variable_name("v")
        self._add(kind, inputs, output, attributes)
        return output

    def input(self, variable: Any) -> str:
        return self.as_float(variable.full_name)

    def as_float(self, value: str) -> str:
        return self("Cast", value, to=helper.np_dtype_to_tensor_dtype(self.dtype))

    def columns(self, value: str, which: Any) -> str:
        """Pick along axis 1. The result takes on the shape of `which` there."""
        return self("Gather", value, np.asarray(which, np.int64), axis=1)

    def sums(self, value: str, keep: bool = True) -> str:
        """Along the last axis, which may be kept with a length of 1."""
        if self.opset < 13:
            return self("ReduceSum", value, axes=[-1], keepdims=int(keep))
        return self("ReduceSum", value, [-1], keepdims=int(keep))

    def map_rows(self, value: str, function: Callable[[Graph, str], str], length: int) -> str:
        """Run `function(body, row)` on one row at a time; it gives `length` numbers for each."""
        body, row = copy.copy(self), self.scope.get_unique_variable_name("row")
        body.container = parts = _Body()
        result, kind = function(body, row), helper.np_dtype_to_tensor_dtype(self.dtype)
        inputs = [helper.make_tensor_value_info(row, kind, [None])]
        outputs = [helper.make_tensor_value_info(result, kind, [length])]
        loop = helper.make_graph(parts.nodes, row, inputs, outputs, parts.constants)
        return self("Scan", value, body=loop, num_scan_inputs=1)

    def publish(self, value: str, variable: Any) -> None:
        if isinstance(variable.type, FloatTensorType) and self.dtype != np.float32:
            value = self("Cast", value, to=TensorProto.FLOAT)
        self._add("Identity", (value,), variable.full_name, {})

    def _add(self, kind: str, inputs: tuple[Any, ...], output: str, attributes: Any) -> None:
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        name = self.scope.get_unique_operator_name("n")
        self.container.add_node(kind, names, [output], name=name, **attributes)

    def constant(self, value: Any) -> str:
        """One that is mostly zeros is stored without them, and the runtime fills them in."""
        array = np.asarray(value)
        if array.dtype.kind in "UO":
            return self._store(np.array([text.encode() for text in array], object))
        array = array.astype(self.dtype if array.dtype.kind == "f" else np.int64)
        if 2 * np.count_nonzero(array) + 64 > array.size:
            return self._store(array)
        places, zero = np.flatnonzero(array), numpy_helper.from_array(np.zeros(1, array.dtype))
        flat = self("ConstantOfShape", [array.size], value=zero)
        if len(places):
            flat = self("ScatterElements", flat, places, array.ravel()[places])
        return self("Reshape", flat, array.shape)

    def _store(self, array: Any) -> str:
        name = self.scope.get_unique_variable_name("c")
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        self.container.add_initializer(name, kind, list(array.shape), array.ravel())
        return name


class _Body:
    """Collects a loop's nodes, as skl2onnx's container does those of the main graph."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def add_node(self, *arguments: Any, **attributes: Any) -> None:
        self.nodes.append(helper.make_node(*arguments, **attributes))

    def add_initializer(self, *arguments: Any) -> None:
        self.constants.append(helper.make_tensor(*arguments))
