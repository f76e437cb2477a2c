"""Names for the kinds of array that pass between the layers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]  # rows and kernel values may be float32 too
type Ints = NDArray[np.signedinteger[Any]]
type Mask = NDArray[np.bool_]
type Data = Any  # whatever users pass as X or y: arrays, lists, frames, sparse matrices
