"""Export to ONNX. Importing this module teaches skl2onnx every fastsmo estimator.

>>> import numpy as np
>>> import fastsmo.onnx
>>> from skl2onnx import to_onnx
>>> X = np.array([[0.0], [1.0]])
>>> model = to_onnx(fastsmo.LinearSVC().fit(X, [0, 1]), X[:1])
>>> [output.name for output in model.graph.output]
['label', 'probabilities']
"""

from importlib.util import find_spec

if find_spec("skl2onnx") is None:
    raise ImportError(
        "Exporting to ONNX needs skl2onnx, which comes with the extra `onnx`: "
        'pip install "fastsmo[onnx]"'
    )

from fastsmo.onnx._converters import register_all

register_all()
