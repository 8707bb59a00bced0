"""The rows of `X` on the calendar of `y`, when `X` is finer or holds days that the calendar lacks."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas import offsets

from sktime_coherent._core.typing import Array
from sktime_coherent._frames.calendar import (
    DAY,
    around,
    as_dates,
    conform,
    covering,
    extend,
    frequency_name,
    locate,
    period_length,
    preceding,
)
from sktime_coherent._frames.frequency import tick
from sktime_coherent._frames.keys import read_keys
from sktime_coherent._frames.panel import Rows, checked_rows, read_stamps
from sktime_coherent._frames.pattern import MONTH, YEAR, Pattern, day_numbers

_ENDS = (
    offsets.MonthEnd,
    offsets.BMonthEnd,
    offsets.QuarterEnd,
    offsets.BQuarterEnd,
    offsets.YearEnd,
    offsets.BYearEnd,
)


@dataclass(frozen=True, eq=False)
class Aligned:
    """The rows of a frame, and the cells of the calendar that they fall in."""

    given: Rows
    """The frame's own."""
    rows: Rows
    """One for each series and period that has any."""
    cell: Array | None
    """For each given row its cell, or -1 if the calendar lacks its day. None if they are the same."""
    by_end: bool | None
    """If the frame is finer: whether a period is labelled by its end."""

    def numbers(self, column: pd.Series, largest: bool = False) -> Array:
        """A column's mean in each cell, or its `largest` value."""
        return self.reduce(self.given.numbers(column), largest)

    def reduce(self, values: Array, largest: bool = False) -> Array:
        """As `numbers`, of a value for each given row."""
        if self.cell is None:
            return values
        groups = pd.Series(values[self.cell >= 0]).groupby(self.cell[self.cell >= 0])
        return np.asarray((groups.max() if largest else groups.mean()).to_numpy(values.dtype))


def align(
    index: pd.Index, calendar: pd.Index, name: str = "X", by_end: bool | None = None, is_first: bool = True
) -> Aligned:
    """Read the index of a frame onto `calendar`. Later frames take the `by_end` of the first."""
    stamps, _, codes = read_stamps(index, name)
    keys, series = read_keys(index, name)
    stretch, found, by_end = place(stamps, calendar, name, by_end, is_first)
    if found.min() >= 0 and (len(found) == 1 or np.diff(np.sort(found)).min() > 0):
        in_order = np.array_equal(found, np.arange(len(found)))
        rows = checked_rows(keys, series, stretch, codes.astype(np.int32) if in_order else found[codes], name)
        return Aligned(rows, rows, None, by_end)
    order = stamps.argsort()
    given = checked_rows(keys, series, stamps[order], np.argsort(order)[codes], name)
    kept, cell = found[codes] >= 0, np.full(len(codes), -1)
    cells, cell[kept] = np.unique(
        (series.astype(np.int64) * len(stretch) + found[codes])[kept], return_inverse=True
    )
    series, period = (part.astype(np.int32) for part in np.divmod(cells, len(stretch)))
    return Aligned(given, checked_rows(keys, series, stretch, period, name), cell, by_end)


def place(
    stamps: pd.Index, calendar: pd.Index, name: str, by_end: bool | None, is_first: bool
) -> tuple[pd.Index, Array, bool | None]:
    """The stretch of `calendar` that distinct `stamps` fall in, the position of each or -1, and `by_end`."""
    length, own = period_length(calendar), as_dates(stamps)
    if length is None or own is None:
        return *covering(calendar, stamps, name), None
    if isinstance(stamps, pd.PeriodIndex):
        is_finer = period_length(stamps) < 0.9 * length or isinstance(calendar, pd.DatetimeIndex)
        stamps = own if is_finer else stamps
    elif length >= DAY and own.is_normalized and _walls(calendar).is_normalized:
        stamps = own  # a date is that date, in whichever zone
    exact = conform(stamps, calendar, name)
    stretch = around(calendar, exact.min(), exact.max())
    found = locate(stretch, exact)
    if found.min() < 0 or (isinstance(calendar, pd.PeriodIndex) and calendar.freq.n > 1):
        stretch = extend(around(calendar, preceding(stretch, 1)[0], stretch[-1]), 1)
        moments = stamps if isinstance(calendar, pd.PeriodIndex) else exact
        if (held := _within(moments, stretch, length, name, by_end, is_first)) is None:
            return *covering(calendar, stamps, name), None
        found, by_end = held
    if found.max() < 0:
        raise ValueError(f"{name} has no time on the calendar of y (frequency {frequency_name(calendar)}).")
    first = found[found >= 0].min()
    return stretch[first : found.max() + 1], np.where(found < 0, -1, found - first).astype(np.int32), by_end


def _within(
    stamps: pd.Index, stretch: pd.Index, length: pd.Timedelta, name: str, by_end: bool | None, is_first: bool
) -> tuple[Array, bool] | None:
    """The period that holds each stamp, and whether periods are labelled by their end.

    There is none if the stamps are not finer but shifted: a week labelled Sunday may be either of two.
    """
    freq, times, labels = stretch.freq, _walls(stamps).values, _walls(stretch).values
    if length < DAY and isinstance(stretch, pd.DatetimeIndex):
        times, labels = stamps.values, stretch.values
    is_monthly = length > 27 * DAY and tick(freq) is None
    is_monthly &= not isinstance(freq, offsets.Week | offsets.FY5253 | offsets.FY5253Quarter)
    is_monthly &= not isinstance(freq, Pattern) or freq.cycle == MONTH
    if is_monthly:
        ends = isinstance(freq, _ENDS)
        return _holding(times.astype("M8[M]"), labels.astype("M8[M]"), ends), ends
    if length == DAY:
        return locate(pd.Index(day_numbers(labels)), pd.Index(day_numbers(times))), False
    gaps = np.diff(np.sort(times)) / length.to_timedelta64()
    is_shifted = np.mean(np.abs(gaps - 1) < 0.2) >= 0.6 if len(gaps) > 1 else not is_first
    if by_end is None and is_shifted:
        return None
    if length < DAY:
        found = _holding(times, labels, False)
        return np.where(times - labels[found] < length.to_timedelta64(), found, -1), False
    times, labels = day_numbers(times), day_numbers(labels)
    if by_end is None:
        by_end = _is_labelled_by_end(times, labels, stretch, name)
    return _holding(times, labels, by_end), by_end


def _walls(times: pd.Index) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(as_dates(times))


def _holding(times: Array, labels: Array, by_end: bool) -> Array:
    found = np.searchsorted(labels, times) if by_end else np.searchsorted(labels, times, "right") - 1
    return np.where(found < len(labels), found, -1)


def _is_labelled_by_end(days: Array, labels: Array, stretch: pd.Index, name: str) -> bool:
    """By the kind of calendar, or else by where the finer days begin and end, or else by custom."""
    freq = stretch.freq
    if isinstance(stretch, pd.PeriodIndex) or isinstance(freq, offsets.SemiMonthBegin):
        return False
    if isinstance(freq, offsets.SemiMonthEnd | offsets.FY5253 | offsets.FY5253Quarter):
        return True
    if isinstance(freq, Pattern) and freq.cycle in (MONTH, YEAR):
        return freq.days[0] > 0
    first, last = days.min(), days.max()
    votes = int(first - 1 in labels) + int(last in labels) - int(first in labels) - int(last + 1 in labels)
    if votes and 2 * len(np.unique(days)) > last - first:
        return votes > 0
    by_end = stretch[0].day_of_week >= 4
    warnings.warn(
        f"Finer regressors: {name} is finer than y, whose dates are taken to be the "
        f"{'last' if by_end else 'first'} days of their periods. To say which they are, index y by periods, "
        "as with to_period('W-SUN').",
        stacklevel=2,
    )
    return bool(by_end)
