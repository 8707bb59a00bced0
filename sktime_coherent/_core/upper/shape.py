"""The shape of a forecaster's own distribution, as its quantiles at fixed normal scores."""

import numpy as np
from scipy.special import ndtr

from sktime_coherent._core.typing import Array

SCORES = np.arange(-13, 14) / 4
"""They reach as far as a thousand draws do."""
LEVELS = ndtr(SCORES)
"""Their probabilities."""
_WEIGHTS = np.exp(-(SCORES**2) / 2) / np.exp(-(SCORES**2) / 2).sum()


def standardise(quantiles: Array) -> tuple[Array, Array, Array]:
    """The mean, the standard deviation and the shape of (..., scores) `quantiles`; exact for a Gaussian."""
    mean = quantiles @ _WEIGHTS
    centred = quantiles - mean[..., None]
    sd = np.sqrt(centred**2 @ _WEIGHTS / (SCORES**2 @ _WEIGHTS))
    return mean, sd, centred / (sd[..., None] + 1e-300)


def at_scores(quantiles: Array, scores: Array, known: Array = SCORES) -> Array:
    """The values at (..., n) normal `scores`, of (..., known) `quantiles`: linear between and beyond."""
    left = (np.searchsorted(known, scores) - 1).clip(0, len(known) - 2)
    low, high = (np.take_along_axis(quantiles, place, axis=-1) for place in (left, left + 1))
    return low + (high - low) * (scores - known[left]) / np.diff(known)[left]
