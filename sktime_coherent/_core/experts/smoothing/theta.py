"""The Theta method as exponential smoothing with a drift (Hyndman and Billah, 2003)."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from sktime_coherent._core.compiled import compiled
from sktime_coherent._core.experts.smoothing.seasons import mean_of_known
from sktime_coherent._core.experts.smoothing.settings import SmoothingSettings
from sktime_coherent._core.typing import Array


class Theta(NamedTuple):
    """(n,) arrays. The forecast h steps after the end is `level` + h `drift`."""

    level: Array
    drift: Array
    sure_drift: Array
    """The part of the slope that is beyond doubt."""
    drift_error: Array
    """The slope's standard error."""
    alpha: Array
    likelihood: Array
    """Its logarithm, up to a constant."""


def fit_theta(y: Array, settings: SmoothingSettings) -> Theta:
    """Fit to (n, T) values with NaN. The drift is more than half of the slope where that is clear."""
    count, alphas = np.maximum((~np.isnan(y)).sum(axis=1), 1), np.array(settings.alphas)
    time = np.where(np.isnan(y), np.nan, np.arange(y.shape[1]))
    time -= mean_of_known(time, 1)
    spread = mean_of_known(time**2, 1)[:, 0] + 1e-12
    slope = mean_of_known(time * (y - mean_of_known(y, 1)), 1)[:, 0] / spread * (count > 3)
    rounding = 1e-20 * mean_of_known(y**2, 1) + 1e-300

    def averaged(drift: Array) -> tuple[Array, ...]:
        levels, squares, *_ = smooth(y, drift, np.tile(alphas, (len(y), 1)), 0 * alphas)
        likelihood = -(count[:, None] - 1) / 2 * np.log(squares + rounding)
        weights = softmax(likelihood, 1)
        return tuple(
            (weights * part).sum(axis=1) for part in (levels, squares + rounding, alphas, likelihood)
        )

    _, squares, alpha, _ = averaged(slope)
    # A slope is blurred by the shocks that last, and by the noise around the level.
    variance = squares / np.maximum(count - 2, 1) * (alpha**2 + 1 / np.maximum(spread, 1)) / count
    clear, sure = (
        slope**2 / (slope**2 + t**2 * variance) for t in (settings.clear_drift, settings.sure_drift)
    )
    drift = slope * (settings.least_drift + (1 - settings.least_drift) * clear)
    level, _, alpha, likelihood = averaged(drift)
    return Theta(level, drift, slope * sure, np.sqrt(variance), alpha, likelihood)


@compiled()
def smooth(y: Array, drift: Array, alphas: Array, fades: Array) -> tuple[Array, Array, Array, Array]:
    """Smooth (n, T) values at (n, L) rates, expecting the (L,) shares `fades` of a departure to remain.

    It gives the last levels, the sums of squared errors, the first rate's (n, T) errors, and the last
    departures from the levels. The level starts as the running mean, so that it needs no initial value.
    """
    levels, squares, errors = np.zeros(alphas.shape), np.zeros(alphas.shape), np.full(y.shape, np.nan)
    departures = np.zeros(alphas.shape)
    for i in range(len(y)):
        seen = 0
        for t in range(y.shape[1]):
            known = not np.isnan(y[i, t])
            seen += known
            if known and seen > 1:
                errors[i, t] = y[i, t] - levels[i, 0] - drift[i] - fades[0] * departures[i, 0]
            for j in range(alphas.shape[1] if seen else 0):
                levels[i, j] += drift[i]
                departures[i, j] *= fades[j]
                if known:
                    error = y[i, t] - levels[i, j] - departures[i, j]
                    levels[i, j] += max(alphas[i, j], 1 / seen) * error
                    departures[i, j] = y[i, t] - levels[i, j]
                    squares[i, j] += error**2 * (seen > 1)
    return levels, squares, errors, departures
