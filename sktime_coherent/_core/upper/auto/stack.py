"""Weights of the corrections to a first forecast, for each series and step."""

import numpy as np

from sktime_coherent._core.stats.ridge import huber_weights, pooled_ridge
from sktime_coherent._core.typing import Array
from sktime_coherent._core.upper.auto.settings import AutoSettings

# Errors beyond this many mean absolute errors get Huber's lower weight.
_HUBER = 1.5
# With so few series the shared weights are shrunk twice as hard, since less noise cancels.
_FEW_SERIES = 5


def fit_weights(corrections: Array, target: Array, recency: Array, settings: AutoSettings) -> Array:
    """Weights of the corrections for each series and step, by robust ridge regression.

    Parameters
    ----------
    corrections : (n, steps, m, F) array
    target : (n, steps, m) array
        The outcome less the first forecast, NaN where unknown.
    recency : (m,) array
        Weight of each outcome.
    settings : AutoSettings

    Returns
    -------
    weights : (n, steps, F) array
    """
    prior = np.pad(settings.prior, (0, corrections.shape[-1] - len(settings.prior)))
    error = target - corrections[..., : len(settings.prior)] @ settings.prior
    known = ~np.isnan(error)
    error = np.where(known, error, 0)
    size = np.abs(error).sum(axis=2, keepdims=True) / np.maximum(known.sum(axis=2, keepdims=True), 1)
    # A series without errors must not outweigh the rest, through the corrections that all share.
    known &= size > 1e-6
    size = np.maximum(size, max(0.2 * np.median(size), 1e-6))
    weight = known * recency * huber_weights(error, _HUBER * size) / (_HUBER * size**2)
    penalties = settings.penalties[0] * (1 + _FEW_SERIES / len(target)), settings.penalties[1]
    by_step = [
        pooled_ridge(corrections[:, step], error[:, step], weight[:, step], *penalties)
        for step in range(target.shape[1])
    ]
    return prior + np.stack(by_step, axis=1)
