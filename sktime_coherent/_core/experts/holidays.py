"""Holidays from the data: working days that look like Sundays, on dates that did so in earlier years."""

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit

from sktime_coherent._core.experts.settings import HistorySettings
from sktime_coherent._core.series.seasons import days_since_easter
from sktime_coherent._core.typing import Array

FIRST_MONDAY = np.datetime64("1970-01-05")
"""Day 0."""
_SETTLING = 28  # days before the usual difference between Sundays and working days is known


def holiday_chances(values: Array, X: Array, first: int, settings: HistorySettings) -> Array:
    """The probability that each day is a holiday on a working day, from what was known on its eve.

    The evidence is the day's own regressors, and all data of the same day in earlier years. That is the same
    date, the same distance from Easter, or the same weekday of the month, counted from either end.

    Parameters
    ----------
    values : (days, period) array
    X : (regressors, as many days or more, period) array
    first : int
        The number of the first day.
    settings : HistorySettings
    """
    days, most = first + np.arange(X.shape[1]), settings.holiday_evidence
    own = _evidence(X, days, settings)
    seen = own.copy()
    seen[: len(values)] += _evidence(values[None], days[: len(values)], settings)
    seen = np.clip(seen, 1 - most, most) * (days % 7 < 5)

    dates = FIRST_MONDAY + days
    years, months = dates.astype("M8[Y]"), dates.astype("M8[M]")
    year, month = (years - years[0]).astype(int), months.astype(int) % 12
    day, days_left = (dates - months).astype(int), (months + 1 - dates).astype(int)
    since_easter = days_since_easter(dates)
    weekday = 35 * month + days % 7
    # Each rule numbers the days within a year, with 0 for none. Holidays by weekday are the rarer kind.
    rules = [
        (1 + 31 * month + day, 0.0),
        (np.where((since_easter >= -3) & (since_easter <= 61), 4 + since_easter, 0), 0.0),
        (1 + weekday + 7 * (day // 7), most / 2),
        (np.where(days_left <= 7, 1 + weekday, 0), most / 2),
    ]
    earlier = np.full(len(days), -most / 4)
    for number, doubt in rules:
        table = np.zeros((year[-1] + 2, number.max() + 1))
        table[year + 1, number] = seen * (number > 0)
        earlier = np.maximum(earlier, table.cumsum(axis=0)[year, number] - doubt)
    odds = settings.holiday_odds + np.minimum(earlier, 2 * most + 1) + np.clip(own, -most, most - 1)
    return expit(odds) * (days % 7 < 5)


def _evidence(series: Array, days: Array, settings: HistorySettings) -> Array:
    """Log-likelihood ratio of a Sunday to a working day, by the daytime level and its rise from the night."""
    period, working = series.shape[2], days % 7 < 5
    daytime = series[:, :, period * 7 // 24 : max(period * 19 // 24, 1)].mean(axis=2)
    signs = np.vstack([daytime, daytime - series[:, :, : max(period * 5 // 24, 1)].mean(axis=2)])
    before = np.maximum(np.cumsum(working)[:, None] - working[:, None] - np.arange(1, 6), 0)
    change = signs - np.sort(signs[:, np.append(np.flatnonzero(working), 0)[before]])[..., 2]

    def usual(values: Array, chosen: Array) -> Array:
        earlier = [0, 1], [1, -(0.5 ** (1 / settings.holiday_half_life))]
        return lfilter(*earlier, values * chosen) / (lfilter(*earlier, chosen) + 1e-9)

    sunday = 0.8 * usual(change, days % 7 == 6)  # few holidays are quite as quiet
    spread = 1.5 * usual(np.abs(change), working) + 0.2 * np.abs(sunday)
    spread[spread <= 1e-9 * usual(np.abs(signs), working)] = np.inf
    # Student's t with 4 degrees of freedom
    ratio = 2.5 * np.log((4 + (change / spread) ** 2) / (4 + ((change - sunday) / spread) ** 2))
    return ratio.sum(axis=0) * (np.arange(len(days)) >= _SETTLING)
