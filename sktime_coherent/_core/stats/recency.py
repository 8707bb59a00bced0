"""Weights that fade with age."""

import numpy as np

from sktime_coherent._core.typing import Array


def recency(n: int, half_life: float) -> Array:
    """Weights of `n` periods, oldest first, that halve with every `half_life` of age."""
    return 0.5 ** (np.arange(n - 1, -1, -1) / half_life)
