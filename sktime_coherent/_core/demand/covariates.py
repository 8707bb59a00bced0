"""What a series' own history says of its covariates: their scale, and which value means that it is closed."""

from typing import NamedTuple, Self

import numpy as np

from sktime_coherent._core.demand.days import Days
from sktime_coherent._core.series.availability import on_sale
from sktime_coherent._core.typing import Array

_MEAN, _LOW, _HIGH, _QUIET, _CLOSED = (slice(row, row + 1) for row in range(5))
_BEYOND_CHANCE = 12.0
"""Minus the log of the chance of no sale in all the periods under a value."""
_SUREST = 3.0
"""The most that one period adds to that, since outages come in runs. So it takes four periods."""
_STRAY = 0.03
"""The share of the sales that were due which may be seen all the same, as when they are booked late."""


class _Evidence(NamedTuple):
    """(series, covariates), of the periods under one value. It adds up over series."""

    sold: Array
    due: Array
    """The periods with a sale that the series' other periods lead one to expect."""
    surprise: Array
    """Minus the log of the chance that none has one."""

    @classmethod
    def of(cls, days: Days, value: int) -> Self:
        is_sale = days.sales > 0
        is_seen = (is_sale | (days.sales == 0) & ~days.sold_out) & on_sale(days.sales)
        periods = np.stack([is_sale, is_seen], axis=1).astype(np.float32)
        under = periods @ (days.covariates == value).astype(np.float32)
        sold, seen = under.swapaxes(0, 1)
        sold_else, seen_else = (periods.sum(axis=2, keepdims=True) - under).swapaxes(0, 1)
        rate = sold_else / (seen_else + 1)
        return cls(sold, rate * seen, seen * np.minimum(-np.log1p(-rate), _SUREST))

    @property
    def closes(self) -> Array:
        return np.asarray((self.sold <= _STRAY * self.due) & (self.surprise >= _BEYOND_CHANCE))


def covariate_scales(days: Days) -> Array:
    """(series, 5, covariates), since the first sale and NaN where there is none.

    They are the mean, the lowest and the highest value; an end of that range, 0 or 1, that may yet prove to
    close the series; and one that does.
    """
    values = np.where(on_sale(days.sales)[..., None], days.covariates, np.nan)
    known = np.count_nonzero(~np.isnan(values), axis=1)
    mean = np.nansum(values, axis=1, dtype=float) / np.where(known > 0, known, np.nan)
    low, high = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    quiet, closed = np.full((2, *mean.shape), np.nan)
    for value, end in enumerate((low, high)):
        if (is_end := (end == value) & (low < high)).any():
            found = _Evidence.of(days, value)
            quiet[is_end & (found.sold <= _STRAY * found.due + 1) & np.isnan(closed)] = value
            closed[is_end & found.closes] = value
    return np.stack([mean, low, high, quiet, closed], axis=1)


def shared_closures(days: Days) -> Array:
    """(series, covariates) values, 0 or 1, under which all series together sell next to nothing, or NaN."""
    closed = np.full(days.covariates.shape[::2], np.nan, np.float32)
    for value, side in enumerate((np.fmin, np.fmax)):
        if (is_end := side.reduce(days.covariates, axis=(0, 1)) == value).any():
            found = _Evidence.of(days, value)
            together = _Evidence(*(part.sum(axis=0) for part in found))
            closed[is_end & together.closes & (found.sold <= _STRAY * found.due + 1)] = value
    return closed


def outgrown(scales: Array, days: Days) -> Array:
    """Which series need new `scales` after these `days`, which widen a range or bear on a closure."""
    low, high, covariates = scales[:, _LOW], scales[:, _HIGH], days.covariates
    inside = (covariates >= low - 0.5 * (high - low)) & (covariates <= high + 0.5 * (high - low))
    is_news = (covariates != scales[:, _CLOSED]) | (days.sales > 0)[..., None]
    is_stale = (~inside & ~np.isnan(covariates)) | ((covariates == scales[:, _QUIET]) & is_news)
    return np.asarray(is_stale.any(axis=(1, 2)))


def is_closed(covariates: Array, scales: Array, effect: Array) -> Array:
    """(series, periods): where nothing can sell, by the series' own history or by the panel's `effect`."""
    return np.asarray((covariates == scales[:, _CLOSED]).any(axis=2) | np.isneginf(effect).any(axis=2))


def while_open(days: Days, scales: Array) -> Days:
    """`days`, unknown where they were closed: a closure says nothing of the demand after it."""
    closed = is_closed(days.covariates, scales, days.effect)
    if not closed.any():
        return days
    return days._replace(
        sales=np.where(closed, np.nan, days.sales), effect=np.where(closed[..., None], 0, days.effect)
    )


def standardise(covariates: Array, scales: Array) -> Array:
    """Covariates about their mean, in units of their range. What is unknown or never varied is 0."""
    spread = scales[:, _HIGH] - scales[:, _LOW]
    standard = (covariates - scales[:, _MEAN]) / np.where(spread > 0, spread, np.nan)
    return np.nan_to_num(standard, copy=False).clip(-2, 2).astype(np.float32)
