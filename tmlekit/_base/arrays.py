"""Names for the array types in signatures."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
Bounds = tuple[float, float]

# Columns are usually named by text, but a pandas frame may use any hashable value.
Name = Any
