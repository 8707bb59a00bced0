"""Type names shared across the package."""

from typing import Any

import numpy as np

Array = np.ndarray[Any, np.dtype[Any]]
