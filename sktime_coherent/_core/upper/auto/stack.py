"""Forecasts of a level and a drifting season, as a sum of exponential smoothers weighted for each step."""

import numpy as np

from sktime_coherent._core.stats.ridge import huber_weights, pooled_ridge
from sktime_coherent._core.typing import Array
from sktime_coherent._core.upper.auto.filters import smooth
from sktime_coherent._core.upper.auto.settings import AutoSettings

# Errors beyond this many mean absolute errors get Huber's lower weight.
_HUBER = 1.5


def smoothers(
    values: Array, period: int, origins: Array, steps: Array, settings: AutoSettings
) -> tuple[Array, Array]:
    """A reference level, and candidate corrections to it, for forecasts from `origins` by `steps`.

    Parameters
    ----------
    values : (n, T) array
        NaN where unknown.
    period : int
    origins, steps : integer arrays that broadcast to one shape
    settings : AutoSettings

    Returns
    -------
    level : (n, *shape) array
        NaN where no value is known by the origin.
    corrections : (n, *shape, F) array
        Faster and slower levels less the reference, seasonal deviations, and the mean of each of those
        over all series, since a move that all share may last longer or shorter than a series' own.
    """
    origins, steps = np.broadcast_arrays(origins, steps)
    order = np.argsort(origins.ravel(), kind="stable")
    rates = np.array(settings.level_rates), np.array(settings.season_rates)
    restarts = settings.season_base_rate, settings.shift, settings.gap_rate
    bank = smooth(values, *rates, period, origins.ravel()[order], steps.ravel()[order], *restarts)
    bank = bank[:, np.argsort(order).reshape(origins.shape)]
    level, own = bank[..., 0], bank[..., 1:]
    own[..., : len(settings.level_rates) - 1] -= level[..., None]
    own[np.isnan(level)] = 0
    common = np.broadcast_to(settings.common_scale * own.mean(axis=0), own.shape)
    return level, np.concatenate([own, common], axis=-1)


def fit_weights(corrections: Array, target: Array, recency: Array, settings: AutoSettings) -> Array:
    """Weights of the corrections for each series and step, by robust ridge regression.

    Parameters
    ----------
    corrections : (n, steps, m, F) array
    target : (n, steps, m) array
        The outcome less the reference level, NaN where unknown.
    recency : (m,) array
        Weight of each outcome.
    settings : AutoSettings

    Returns
    -------
    weights : (n, steps, F) array
    """
    prior = np.pad(settings.prior, (0, len(settings.prior)))
    error = target - corrections @ prior
    known = ~np.isnan(error)
    error = np.where(known, error, 0)
    size = np.abs(error).sum(axis=2, keepdims=True) / np.maximum(known.sum(axis=2, keepdims=True), 1)
    # A series without errors must not outweigh the rest, through the corrections that all share.
    known &= size > 1e-6
    size = np.maximum(size, max(0.2 * np.median(size), 1e-6))
    weight = known * recency * huber_weights(error, _HUBER * size) / (_HUBER * size**2)
    return prior + pooled_ridge(corrections, error, weight, *settings.penalties)
