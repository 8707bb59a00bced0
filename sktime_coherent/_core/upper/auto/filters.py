"""Compiled recursions of the default upper model. All skip unknown values, and use plain loops."""

import numpy as np

from sktime_coherent._core.compiled import compiled
from sktime_coherent._core.typing import Array

_ERRORS_BEFORE_CLIPPING = 8
_VALUES_BEFORE_RESTART = 30
_ERRORS_BEFORE_TREND = 4
# However short the history, a recent slope rests on its last part in so many.
_RECENT_PART = 5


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
def moving_level(values: Array, rate: float) -> Array:
    """(n, T) exponentially weighted means up to each period, and 0 until a value is known."""
    levels = np.empty(values.shape)
    for i in range(len(values)):
        level = weight = 0.0
        for t in range(values.shape[1]):
            if not np.isnan(values[i, t]):
                weight += rate * (1 - weight)
                level += rate / weight * (values[i, t] - level) + 1e-100
            levels[i, t] = level
    return levels


@compiled()
def follow_slope(values: Array, rate: float, memories: Array) -> tuple[Array, Array]:
    """Each series' slope as it is known in each period, and the factor by which that fades a period.

    A level that moves at `rate` lags behind a trend, so its mean error over its mean lag is a slope. Those
    means move at each rate of `memories`. The first gives the long-run slope, which is shrunk by its standard
    error. It may exceed none of the recent ones by more than that one's standard error, so a trend that has
    flattened is not carried on. It fades over as many periods as have been seen.
    """
    slopes, fadings = np.zeros(values.shape), np.zeros(values.shape)
    for i in range(len(values)):
        errors, lags, noises = np.zeros((3, len(memories)))
        level = lag = slope = fading = 0.0
        seen = 0
        for t in range(values.shape[1]):
            slope, lag = slope * fading, lag + 1
            if not np.isnan(values[i, t]):
                error, trust = values[i, t] - level, min(lag * rate, 1)
                slow = max(memories[0], 1 / max(seen, 1))
                for j in range(len(memories) if seen else 0):
                    if seen > 1:
                        noises[j] += slow * ((error - lag * errors[j] / lags[j]) ** 2 - noises[j])
                    gain = max(memories[j], _RECENT_PART / (seen + _RECENT_PART - 1)) if j else slow
                    errors[j] += gain * (trust * error - errors[j])
                    lags[j] += gain * (trust * lag - lags[j])
                if seen >= _ERRORS_BEFORE_TREND:
                    sign, doubt = np.sign(errors[0]), slow * noises[0] / (errors[0] ** 2 + 1e-300)
                    size = abs(errors[0]) / lags[0] / (1 + doubt)
                    for j in range(1, len(memories)):
                        most = sign * errors[j] + np.sqrt(min(noises[0], noises[j]) * memories[j] / 2)
                        size = min(size, max(most, 0) / lags[j])
                    slope = sign * size
                seen += 1
                gain = max(rate, 1 / seen)
                level, lag, fading = level + gain * error, (1 - gain) * lag, seen / (seen + 1)
            slopes[i, t], fadings[i, t] = slope, fading
    return slopes, fadings


@compiled()
def smooth(
    values: Array,
    slopes: Array,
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
    values, slopes : (n, T) arrays
        Each level is moved along the slope by its mean age, so that none lags behind a trend.
    rates : (L,) array
        Of the levels, each an exponentially weighted mean. One that is slower than the first restarts
        from it when they are much further apart than usual, which is a sign of a lasting shift.
    season_rates : (S,) array
        Of the deviations from a level at each phase of the season, which start at 0.
    period : int
    origins, steps : (m,) integer arrays
        Origins below T.
    base_rate, shift, gap_rate : float
        As in `AutoSettings`.

    Returns
    -------
    features : (L + S, n, m) array
        NaN until a value is known.
    """
    n_levels, n_seasons = len(rates), len(season_rates)
    features = np.empty((n_levels + n_seasons, len(values), len(origins)))
    order = np.argsort(origins)
    for i in range(len(values)):
        total, time, weight = np.zeros(n_levels), np.zeros(n_levels), np.zeros(n_levels)
        season, sums = np.zeros((period, n_seasons)), np.zeros(n_seasons)
        usual = np.zeros(n_levels)
        base, base_time, seen, t = 0.0, 0.0, 0, 0
        for m in order:
            while t <= origins[m]:
                value, phase = values[i, t], t % period
                if not np.isnan(value):
                    seen += 1
                    for j in range(n_levels):
                        total[j] += rates[j] * (value - total[j])
                        time[j] += rates[j] * (t - time[j])
                        weight[j] += rates[j] * (1 - weight[j])
                    reference = total[0] / weight[0]
                    for j in range(n_levels):
                        if rates[j] < rates[0]:
                            gap = abs(reference - total[j] / weight[j])
                            if seen > _VALUES_BEFORE_RESTART and gap > shift * usual[j]:
                                weight[j] = rates[j] / rates[0]
                                total[j], time[j] = weight[j] * reference, weight[j] * time[0] / weight[0]
                            usual[j] += max(gap_rate, 1 / seen) * (gap - usual[j])
                    gain = max(base_rate / period, 1 / seen)
                    base, base_time = base + gain * (value - base), base_time + gain * (t - base_time)
                    value -= slopes[i, t] * (t - base_time)
                    for j in range(n_seasons):
                        change = season_rates[j] * (value - base - season[phase, j])
                        season[phase, j] += change
                        sums[j] += change
                t += 1
            slope = slopes[i, max(t - 1, 0)]
            for j in range(n_levels):
                features[j, i, m] = (total[j] - slope * time[j]) / weight[j] + slope * (t - 1)
            phase = (origins[m] + steps[m]) % period
            for j in range(n_seasons):
                features[n_levels + j, i, m] = season[phase, j] - sums[j] / period
    return features
