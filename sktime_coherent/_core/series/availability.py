"""When a series is on sale."""

import numpy as np

from sktime_coherent._core.typing import Array


def first_sale(values: Array) -> Array:
    """The period of each series' first positive value, or the number of periods if it has none."""
    sold = values > 0
    return np.where(sold.any(axis=1), sold.argmax(axis=1), values.shape[1])


def on_sale(values: Array) -> Array:
    """(series, periods): whether a series has had its first sale."""
    return np.arange(values.shape[1]) >= first_sale(values)[:, None]


def since_first_sale(values: Array) -> Array:
    """`values` with NaN before each series went on sale."""
    return np.where(on_sale(values), values, np.nan)
