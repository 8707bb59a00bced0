"""When a series is on sale."""

import numpy as np

from sktime_coherent._core.typing import Array

_RECENT = 28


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


def last_periods(values: Array, n_periods: int) -> Array:
    """The last periods of each series, with its recent mean in place of what is unknown."""
    recent = values[:, -max(2 * n_periods, _RECENT) :].astype(float)
    known = ~np.isnan(recent)
    usual = recent.sum(axis=1, where=known, keepdims=True) / np.maximum(known.sum(axis=1, keepdims=True), 1)
    return np.where(known, recent, usual)[:, recent.shape[1] - n_periods :]
