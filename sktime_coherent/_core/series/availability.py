"""When a series is on sale."""

import numpy as np

from sktime_coherent._core.series.seasons import shifted
from sktime_coherent._core.typing import Array

_RECENT = 28
_SELDOM, _BEYOND_CHANCE = 0.25, 1e-4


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


def without_outages(values: Array, recent: int, year: int) -> Array:
    """`values` with NaN for the runs of zeros that chance cannot explain, that are over, and are no season.

    A run may be a season unless it ended in the `recent` periods, or there were sales a `year` from it.
    """
    sold, zero = values > 0, values == 0
    if not zero.any():
        return values
    zeros, periods = zero.cumsum(axis=1), np.arange(values.shape[1])
    before = np.maximum.accumulate(np.where(sold, zeros, 0), axis=1)
    next_sale = np.minimum.accumulate(np.where(sold, periods, periods[-1])[:, ::-1], axis=1)[:, ::-1]
    length = np.take_along_axis(zeros, next_sale, axis=1) - before
    others = zeros[:, -1:] - length
    chance = (others + 1) / (others + sold.sum(axis=1, keepdims=True) + 2)
    is_outage = zero & np.take_along_axis(sold, next_sale, axis=1) & (chance < _SELDOM)
    is_outage &= (length > 1) & (chance**length < _BEYOND_CHANCE)
    sold_then, zero_then = (shifted(part, year) | shifted(part, -year) for part in (sold, zero))
    return np.where(
        is_outage & ((next_sale >= len(periods) - recent) | (sold_then & ~zero_then)), np.nan, values
    )


def last_periods(values: Array, n_periods: int) -> Array:
    """The last periods of each series, with its recent mean in place of what is unknown."""
    recent = values[:, -max(2 * n_periods, _RECENT) :].astype(float)
    known = ~np.isnan(recent)
    usual = recent.sum(axis=1, where=known, keepdims=True) / np.maximum(known.sum(axis=1, keepdims=True), 1)
    return np.where(known, recent, usual)[:, recent.shape[1] - n_periods :]
