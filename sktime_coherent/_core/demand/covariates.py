"""Covariates on the scale that the filters expect, which is read off each series' own history."""

import numpy as np

from sktime_coherent._core.demand.days import Days
from sktime_coherent._core.series.availability import on_sale
from sktime_coherent._core.typing import Array


def covariate_scales(days: Days) -> Array:
    """(series, 3, covariates) mean, lowest and highest value since the first sale; NaN if none is known."""
    values = np.where(on_sale(days.sales)[..., None], days.covariates, np.nan)
    known = np.count_nonzero(~np.isnan(values), axis=1)
    mean = np.nansum(values, axis=1, dtype=float) / np.where(known > 0, known, np.nan)
    return np.stack([mean, np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)], axis=1)


def outgrown(scales: Array, covariates: Array) -> Array:
    """Which series have new `covariates` far outside the range that their `scales` were taken on."""
    low, high = scales[:, 1:2], scales[:, 2:]
    inside = (covariates >= low - 0.5 * (high - low)) & (covariates <= high + 0.5 * (high - low))
    return np.asarray((~inside & ~np.isnan(covariates)).any(axis=(1, 2)))


def standardise(covariates: Array, scales: Array) -> Array:
    """Covariates about their mean, in units of their range. What is unknown or never varied is 0."""
    spread = scales[:, 2:] - scales[:, 1:2]
    standard = (covariates - scales[:, :1]) / np.where(spread > 0, spread, np.nan)
    return np.nan_to_num(standard, copy=False).clip(-2, 2).astype(np.float32)
