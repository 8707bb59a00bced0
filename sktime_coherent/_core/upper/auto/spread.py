"""Spread of the default upper model's forecasts, from the errors of its backtest."""

import numpy as np
from scipy.special import stdtrit

from sktime_coherent._core.typing import Array
from sktime_coherent._core.upper.auto.settings import AutoSettings

# Student distributions to choose from, and the central intervals by which they are matched to the errors.
_DEGREES = np.array([4.0, 5, 6, 8, 12, 20, 50])
_COVERED = np.array([0.5, 0.67, 0.95])
_FEWEST_FOR_TAILS = 30
_HEAVIEST_TAIL = 0.28
# Mean absolute error, in units of the series, where there is no error to go by.
_UNKNOWN_SCALE = 0.4
# Errors count for at most this many mean absolute errors.
_LARGEST = 5.0
_MOST_RESIDUALS = 1500
_TINY = 1e-12


def fit_spread(
    errors: Array, steps: Array, recency: Array, settings: AutoSettings
) -> tuple[Array, float, Array]:
    """Describe the errors of a backtest.

    Parameters
    ----------
    errors : (n, steps, m) array
        NaN where unknown.
    steps : (steps,) array
    recency : (m,) array
        Weight of each outcome.
    settings : AutoSettings

    Returns
    -------
    sd : (n, steps) array
        Never falls with the step. A series with few errors borrows from the others.
    tail : float
        Inverse degrees of freedom of the Student distribution that fits all series best.
    residuals : (n, at most 1500) array
        Standardised and weighted errors of all steps, for their correlation.
    """
    scale = _mean_absolute(errors, steps, recency)
    standard = errors / np.maximum(scale, _TINY)[..., None]
    sizes = np.abs(standard[~np.isnan(standard)])
    factor, tail = np.sqrt(np.pi / 2), 0.0
    if len(sizes) >= _FEWEST_FOR_TAILS:
        degrees = _DEGREES[:, None]
        expected = stdtrit(degrees, (1 + _COVERED) / 2) * np.sqrt(1 - 2 / degrees)
        ratios = np.quantile(sizes, _COVERED) / expected
        best = int((ratios.std(axis=1) / np.maximum(ratios.mean(axis=1), _TINY)).argmin())
        factor, tail = max(ratios[best].mean(), 1.0), float(1 / _DEGREES[best])
    residuals = (np.clip(standard, -_LARGEST, _LARGEST) * np.sqrt(recency)).reshape(len(errors), -1)
    residuals = residuals[:, :: 1 + residuals.shape[1] // _MOST_RESIDUALS].astype(np.float32)
    widening = settings.widening + settings.few_widening / np.sqrt(len(recency))
    return widening * factor * scale, min(tail + settings.extra_tail, _HEAVIEST_TAIL), residuals


def _mean_absolute(errors: Array, steps: Array, recency: Array) -> Array:
    """(n, steps) mean absolute error, as a size for each series times a growth by step."""
    known = ~np.isnan(errors)
    size, weight = np.where(known, np.abs(errors), 0), known * recency
    mass = weight.sum(axis=2)
    own = _mean(size, weight, 2)
    own = _mean(np.minimum(size, _LARGEST * own[..., None]), weight, 2)
    level = _mean(own, mass, 1)
    seen = mass[:, 0] > 0
    if not seen.any():
        return np.full(own.shape, _UNKNOWN_SCALE)

    growth = own / np.maximum(level, _TINY)[:, None]
    # Errors of forecasts far ahead overlap, so it takes many of them to show a series' own growth.
    trust = mass / (mass + 10 * steps[-1])
    growth = np.maximum.accumulate(trust * growth + (1 - trust) * _mean(growth, mass, 0), axis=1)
    trust = np.minimum(known[:, 0].sum(axis=1) / 6, 1)
    return (trust * level + (1 - trust) * np.quantile(level[seen], 0.75))[:, None] * growth


def _mean(values: Array, weight: Array, axis: int) -> Array:
    return (values * weight).sum(axis=axis) / np.maximum(weight.sum(axis=axis), _TINY)
