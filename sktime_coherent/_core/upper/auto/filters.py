"""Compiled recursions of the default upper model. All skip unknown values, and use plain loops."""

import numpy as np

from sktime_coherent._core.compiled import compiled
from sktime_coherent._core.typing import Array

_ERRORS_BEFORE_CLIPPING = 8
_VALUES_BEFORE_RESTART = 30


@compiled()
def whiten(columns: Array, weight: Array, rate: float) -> None:
    """Replace (T, k) `columns` by their one-step errors under a local level, times `weight`.

    The level is the running mean until that moves more slowly than `rate`. Rows of weight 0 are
    skipped. Each error is divided by its standard deviation, so the first is 0.
    """
    level, seen = np.zeros(columns.shape[1]), 0
    for t in range(len(weight)):
        gain = factor = 0.0
        if weight[t] > 0:
            seen += 1
            gain = max(rate, 1 / seen)
            factor = weight[t] * np.sqrt((1 - gain) / (1 - rate))
        for j in range(columns.shape[1]):
            error = columns[t, j] - level[j]
            level[j] += gain * error + 1e-100  # never decays to slow subnormal numbers
            columns[t, j] = factor * error


@compiled()
def clip_outliers(
    values: Array, clip: Array, rate: float, limit: float, scale_rate: float
) -> tuple[Array, Array]:
    """(n, T) `values` pulled to within a band about a local level, and the mean absolute error so far.

    The band widens while values stay outside it, so a lasting shift is followed after a few periods.
    Rows for which `clip` is False are left as they are.
    """
    cleaned, scales = values.copy(), np.zeros(values.shape)
    for i in range(len(values)):
        level, scale, seen = 0.0, 0.0, 0
        for t in range(values.shape[1]):
            if not np.isnan(values[i, t]):
                error = values[i, t] - level
                size = abs(error)
                if clip[i] and seen > _ERRORS_BEFORE_CLIPPING and size > limit * scale:
                    error *= limit * scale / size
                    size = min(size, 2 * limit * scale + 0.1 * size)
                    cleaned[i, t] = level + error
                if seen:
                    scale += max(scale_rate, 1 / seen) * (size - scale)
                seen += 1
                level += max(rate, 1 / seen) * error
            scales[i, t] = scale
    return cleaned, scales


@compiled()
def smooth(
    values: Array,
    rates: Array,
    season_rates: Array,
    period: int,
    origins: Array,
    steps: Array,
    base_rate: float,
    shift: float,
    gap_rate: float,
) -> Array:
    """What a bank of exponential smoothers knows at each origin about the value some steps later.

    Parameters
    ----------
    values : (n, T) array
    rates : (L,) array
        Of the levels, each an exponentially weighted mean. One that is slower than the first restarts
        from it when they are much further apart than usual, which is a sign of a lasting shift.
    season_rates : (S,) array
        Of the deviations from a level at each phase of the season, which start at 0.
    period : int
    origins, steps : (m,) integer arrays
        Origins ascending, and below T.
    base_rate, shift, gap_rate : float
        As in `AutoSettings`.

    Returns
    -------
    features : (n, m, L + S) array
        NaN until a value is known.
    """
    n_levels, n_seasons = len(rates), len(season_rates)
    features = np.empty((len(values), len(origins), n_levels + n_seasons))
    for i in range(len(values)):
        total, weight = np.zeros(n_levels), np.zeros(n_levels)
        season, sums = np.zeros((period, n_seasons)), np.zeros(n_seasons)
        usual = np.zeros(n_levels)
        base, seen, t = 0.0, 0, 0
        for m in range(len(origins)):
            while t <= origins[m]:
                value, phase = values[i, t], t % period
                if not np.isnan(value):
                    seen += 1
                    for j in range(n_levels):
                        total[j] += rates[j] * (value - total[j])
                        weight[j] += rates[j] * (1 - weight[j])
                    reference = total[0] / weight[0]
                    for j in range(n_levels):
                        if rates[j] < rates[0]:
                            gap = abs(reference - total[j] / weight[j])
                            if seen > _VALUES_BEFORE_RESTART and gap > shift * usual[j]:
                                weight[j] = rates[j] / rates[0]
                                total[j] = weight[j] * reference
                            usual[j] += max(gap_rate, 1 / seen) * (gap - usual[j])
                    base += max(base_rate / period, 1 / seen) * (value - base)
                    for j in range(n_seasons):
                        change = season_rates[j] * (value - base - season[phase, j])
                        season[phase, j] += change
                        sums[j] += change
                t += 1
            for j in range(n_levels):
                features[i, m, j] = total[j] / weight[j]
            phase = (origins[m] + steps[m]) % period
            for j in range(n_seasons):
                features[i, m, n_levels + j] = season[phase, j] - sums[j] / period
    return features
