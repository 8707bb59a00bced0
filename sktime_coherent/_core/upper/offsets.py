"""Offsets: how far promotions, closures and launches move each upper series, by the volume of its items.

The upper model learns from a series divided by its offset, and so forecasts only what the items do not
explain.
"""

import numpy as np
from scipy import sparse

from sktime_coherent._core.typing import Array

_LEAST = 0.01
"""Below this share of its usual offset, a series is as good as closed, and says nothing of its level."""


def node_offsets(summing: sparse.csr_array, sums: Array, past: int, horizon: int) -> Array:
    """(nodes, past + horizon) offsets from `ItemForecast.offsets`.

    Periods that it lacks get the usual one.
    """
    expected, plain = summing @ sums[0], summing @ sums[1]
    offsets = np.divide(expected, plain, out=np.ones_like(plain), where=plain > 0)
    usual = offsets[:, : offsets.shape[1] - horizon].mean(axis=1, keepdims=True)
    return np.hstack([np.repeat(usual, past + horizon - offsets.shape[1], axis=1), offsets])


def without_offsets(history: Array, offsets: Array) -> Array:
    """`history` over its `offsets`, and NaN where it was closed."""
    is_open = offsets > _LEAST * offsets.mean(axis=1, keepdims=True)
    return np.divide(history, offsets, out=np.full(history.shape, np.nan), where=is_open)
