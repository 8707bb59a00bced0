"""One series as a table of cycles, with its gaps filled from the past alone."""

from typing import NamedTuple

import numpy as np

from sktime_coherent._core.experts.holidays import holiday_chances
from sktime_coherent._core.experts.settings import HistorySettings
from sktime_coherent._core.typing import Array


class CycleHistory(NamedTuple):
    """A series from its first cycle on. An *origin* is a number of cycles that are over."""

    first: int
    """The number of the first cycle in the calendar."""
    skipped: int
    """Periods of the first cycle that come before the first value."""
    values: Array
    """(cycles, period) without gaps: the cycles that are over."""
    observed: Array
    """Those and the cycle in progress, NaN where unknown."""
    known: Array
    """(cycles,) whether enough was observed to score a forecast."""
    current: Array
    """The periods so far of the cycle in progress, NaN where unknown."""
    X: Array
    """(regressors, cycles or more, period) without gaps."""
    given: Array
    """Like `X`: where it was not a gap."""
    holidays: Array | None
    """For each cycle of `X`, the chance that it is a holiday. None if a cycle is not a day."""

    def regressors(self, cycles: Array) -> Array:
        """`X` at any `cycles`. Beyond its ends, the nearest cycle is repeated."""
        return self.X[:, np.clip(cycles, 0, self.X.shape[1] - 1)]


def make_history(
    values: Array, X: Array, first: int, n_periods: int, daily: bool, settings: HistorySettings
) -> CycleHistory:
    """Cut a series to its own start, and fill its gaps.

    Parameters
    ----------
    values : (cycles, period) array
        From cycle `first` of the calendar, NaN where unknown. Not all NaN.
    X : (regressors, cycles or more, period) array
    first : int
    n_periods : int
        How many of the periods in `values` are over.
    daily : bool
        Whether a cycle is a day.
    settings : HistorySettings
    """
    period = values.shape[1]
    start, skipped = divmod(int(np.isnan(values).argmin()), period)
    end, rest = divmod(n_periods, period)
    current = values[end:].ravel()[:rest]
    if start == end:  # no cycle is over, so the one in progress stands in for the one before it
        past, X, first = values[end : end + 1], X[:, [end, *range(end, X.shape[1])]], first - 1
        known = np.zeros(1, bool)
    else:
        past, X = values[start:end], X[:, start:]
        known = np.isnan(past).mean(axis=1) <= settings.most_missing
    X = np.array([_without_placeholders(x, settings) for x in X]).reshape(X.shape)
    past, filled = fill_gaps(past), np.array([fill_gaps(x) for x in X]).reshape(X.shape)
    holidays = holiday_chances(past, filled, first + start, settings) if daily else None
    return CycleHistory(
        first + start, skipped, past, values[start : end + 1], known, current, filled, ~np.isnan(X), holidays
    )


def fill_gaps(values: Array) -> Array:
    """Fill (cycles, period) values. From the first value on, no cycle depends on a later one.

    A missing period is that of the cycle before, plus the change seen in the periods around it.
    """
    filled, periods = values.copy(), np.arange(values.shape[1])
    missing = np.isnan(values)
    first = int(missing.all(axis=1).argmin())
    for cycle in np.flatnonzero(missing[first:].any(axis=1)) + first:
        before = filled[cycle - 1] if cycle > first else np.zeros(len(periods))
        seen = ~missing[cycle]
        change = np.interp(periods, periods[seen], (values[cycle] - before)[seen]) if seen.any() else 0
        filled[cycle] = np.where(seen, values[cycle], before + change)
    filled[:first] = filled[first]
    return filled


def _without_placeholders(x: Array, settings: HistorySettings) -> Array:
    """NaN for the exact zeros of a regressor that so far has varied, but far from zero, as a load does."""
    zero = x == 0
    if not zero.any():
        return x
    other = np.where(zero, np.nan, x)
    low, high = np.fmin.accumulate(np.fmin.reduce(other, 1)), np.fmax.accumulate(np.fmax.reduce(other, 1))
    rare = np.cumsum(zero.sum(axis=1)) < settings.rare_zeros * np.cumsum((~np.isnan(x)).sum(axis=1))
    return np.where(zero & (rare & (high > low) & (low > settings.far_from_zero * high))[:, None], np.nan, x)
