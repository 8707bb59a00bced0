"""Seasonal adjustment that follows a changing season, and shrinks a doubtful one.

Series are the rows of (n, cycles x period) arrays that end with a cycle, with NaN where they are unknown.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import convolve1d
from scipy.special import softmax

from sktime_coherent._core.experts.smoothing.settings import SmoothingSettings
from sktime_coherent._core.typing import Array

_LEAST_FACTOR = 0.02


class Season(NamedTuple):
    """A value is its adjusted value times `factor`, plus `offset`."""

    factor: Array
    offset: Array
    leverage: Array
    """(n,) how much a value weighs in its own seasonal term."""


def mean_of_known(values: Array, axis: int | tuple[int, ...], weights: Array | float = 1.0) -> Array:
    """The weighted mean without NaN, keeping the `axis`. It is 0 where nothing is known."""
    known = ~np.isnan(values)
    total = (np.where(known, values, 0) * weights).sum(axis=axis, keepdims=True)
    return total / np.maximum((known * weights).sum(axis=axis, keepdims=True), 1e-300)


def find_season(y: Array, period: int, settings: SmoothingSettings) -> Season:
    """A multiplicative season for each series, or an additive one where that is clearly better."""
    if period == 1:
        return Season(np.ones(y.shape), np.zeros(y.shape), np.zeros(len(y)))
    known = ~np.isnan(y)
    trend, cover = _moving_average(y, period)
    positive = ~((y < 0) | (trend <= 0)).any(axis=1) & ((y == 0).sum(axis=1) < 0.05 * known.sum(axis=1))
    # Each series is there twice: as ratios to its trend, and as differences from it.
    ratios, both = np.r_[positive, np.zeros(len(y), bool)][:, None], np.vstack([y, y])

    def around(trend: Array) -> Array:
        return ((both - trend) / np.where(ratios & (trend > 0), trend, 1)).reshape(len(both), -1, period)

    # The moving average of half a cycle is seasonal itself, so a rough season is taken out first.
    whole = np.tile(np.where(cover > 0.999, trend, np.nan), (2, 1))
    rough = np.tile(mean_of_known(around(whole), 1)[:, 0], y.shape[1] // period)
    trend = _moving_average(np.where(ratios, both / np.maximum(1 + rough, 0.05), both - rough), period)[0]
    terms, leverage, fit = _smoothed(around(trend), settings)

    n = len(y)
    repeats = np.maximum(known.sum(axis=1) - period, 0)
    size = mean_of_known(np.log(np.where(known & (trend[:n] > 0), trend[:n], np.nan)), 1)[:, 0]
    gain = fit[n:] - (fit[:n] - settings.season_temper * repeats * size)
    multiplies = (positive & (gain < settings.additive_doubt))[:, None]
    return Season(
        np.where(multiplies, np.maximum(1 + terms[:n], _LEAST_FACTOR), 1),
        np.where(multiplies, 0, terms[n:]),
        np.where(multiplies[:, 0], leverage[:n], leverage[n:]),
    )


def _moving_average(y: Array, period: int) -> tuple[Array, Array]:
    """The centred mean of a cycle's known values, and the share of them that is known.

    It is taken about a line, since the mean of the half cycle at either end lags behind a trend.
    """
    window = np.ones(period + 1 - period % 2) / period
    window[[0, -1]] *= 1 if period % 2 else 0.5
    line = mean_of_known(y[:, period:] - y[:, :-period], 1) / period * np.arange(1 - y.shape[1], 1)
    cover = convolve1d(~np.isnan(y) * 1.0, window, mode="constant")
    total = convolve1d(np.nan_to_num(y - line), window, mode="constant")
    return line + total / np.where(cover > 0, cover, np.nan), cover


def _smoothed(values: Array, settings: SmoothingSettings) -> tuple[Array, Array, Array]:
    """From (n, cycles, period) values about the trend: the terms, their leverage, and the log-likelihood."""
    n, n_cycles, period = values.shape
    known, usual = ~np.isnan(values), mean_of_known(values, 1)
    limit = 1.25 * settings.season_clip * mean_of_known(np.abs(values - usual), (1, 2))
    values = usual + np.clip(values - usual, -limit, limit)
    repeated = known & (known.cumsum(axis=1) > 1)
    repeats, filled = repeated.sum(axis=(1, 2)), np.nan_to_num(values)
    noise = np.nansum((values - mean_of_known(values, 1)) ** 2, axis=(1, 2)) / np.maximum(repeats, 1)
    apart = np.abs(np.arange(n_cycles)[:, None] - np.arange(n_cycles))

    terms, leverages, fits = [], [], []
    for half_life in settings.season_half_lives:
        near = 0.5 ** (apart / half_life)
        earlier, weight = np.tril(near, -1), np.maximum(near @ known, 1e-100)
        missed = (filled - earlier @ filled / np.maximum(earlier @ known, 1e-100)) * repeated
        mean_square = (missed**2).sum(axis=(1, 2)) / np.maximum(repeats, 1)
        fits.append(-settings.season_temper * repeats / 2 * np.log(mean_square + 1e-100))
        season = near @ filled / weight
        season -= season.mean(axis=2, keepdims=True)
        share = (near**2 @ known / weight**2).mean(axis=2)
        signal = (season**2).sum(axis=2) / (period - 1)
        kept = np.maximum(1 - settings.season_shrinkage * noise[:, None] * share / (signal + 1e-200), 0)
        kept *= (repeats >= max(period // 2, 2))[:, None]
        terms.append((season * kept[..., None]).reshape(n, -1))
        leverages.append(kept[:, -1] * share[:, -1])
    weights = softmax(np.array(fits), 0)
    return (weights[..., None] * terms).sum(axis=0), (weights * leverages).sum(axis=0), np.max(fits, axis=0)
