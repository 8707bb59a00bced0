"""Forecasts of a level and a drifting season, as a sum of exponential smoothers weighted for each step."""

import numpy as np

from sktime_coherent._core.stats.ridge import huber_weights, pooled_ridge
from sktime_coherent._core.typing import Array
from sktime_coherent._core.upper.auto.filters import smooth

# The first level is the reference, and the others are measured from it.
_LEVEL_RATES = np.array([0.15, 1.0, 0.4, 0.05, 0.015, 0.004])
_SEASON_RATES = np.array([0.3, 0.08])
# Weights where the backtest says nothing: of the other levels, the seasons, and their means over series.
_PRIOR = np.pad([0.05, 0.2, 0.2, 0.05, 0.0, 0.1, 0.4], (0, 7))
_COMMON_SCALE = 0.5
# Ridge penalties of the weights that all series share, and of each series' departure from those.
_POOLED_PENALTY, _OWN_PENALTY = 2.0, 100.0
# Errors beyond this many mean absolute errors get Huber's lower weight.
_HUBER = 1.5


def smoothers(values: Array, period: int, origins: Array, steps: Array) -> tuple[Array, Array]:
    """A reference level, and candidate corrections to it, for forecasts from `origins` by `steps`.

    Parameters
    ----------
    values : (n, T) array
        NaN where unknown.
    period : int
    origins, steps : integer arrays that broadcast to one shape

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
    bank = smooth(values, _LEVEL_RATES, _SEASON_RATES, period, origins.ravel()[order], steps.ravel()[order])
    bank = bank[:, np.argsort(order).reshape(origins.shape)]
    level, own = bank[..., 0], bank[..., 1:]
    own[..., : len(_LEVEL_RATES) - 1] -= level[..., None]
    own[np.isnan(level)] = 0
    common = np.broadcast_to(_COMMON_SCALE * own.mean(axis=0), own.shape)
    return level, np.concatenate([own, common], axis=-1)


def fit_weights(corrections: Array, target: Array, recency: Array) -> Array:
    """Weights of the corrections for each series and step, by robust ridge regression.

    Parameters
    ----------
    corrections : (n, steps, m, F) array
    target : (n, steps, m) array
        The outcome less the reference level, NaN where unknown.
    recency : (m,) array
        Weight of each outcome.

    Returns
    -------
    weights : (n, steps, F) array
    """
    error = target - corrections @ _PRIOR
    known = ~np.isnan(error)
    error = np.where(known, error, 0)
    size = np.abs(error).sum(axis=2, keepdims=True) / np.maximum(known.sum(axis=2, keepdims=True), 1)
    # A series without errors must not outweigh the rest, through the corrections that all share.
    known &= size > 1e-6
    size = np.maximum(size, max(0.2 * np.median(size), 1e-6))
    weight = known * recency * huber_weights(error, _HUBER * size) / (_HUBER * size**2)
    return _PRIOR + pooled_ridge(corrections, error, weight, _POOLED_PENALTY, _OWN_PENALTY)
