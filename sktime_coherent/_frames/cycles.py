"""Where the stamps of a calendar fall in cycles of equal length, on the wall clock.

Periods are numbered so that cycle c holds those from c * period. On the night that clocks go back, two
stamps share a number, and on the night that they go forward a number has no stamp.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from sktime_coherent._core.typing import Array
from sktime_coherent._frames.calendar import as_dates, extend, following, preceding, seasonal_period, span

_DAY = 86_400_000_000  # times are in microseconds
_MONDAY = 4 * _DAY


@dataclass(frozen=True, eq=False)
class Cycles:
    """A numbering of periods."""

    period: int
    unit: str
    """What is counted: ``"microseconds"``, ``"months"``, or ``"periods"`` after `anchor`."""
    origin: int
    """The count at which period 0 begins."""
    step: int
    """The count in one period."""
    anchor: pd.Index

    @classmethod
    def of(cls, cutoff: pd.Index, sp: int | None) -> Self:
        """Days from midnight, weeks from Monday, years from January, and integers from multiples of `sp`.

        Cycles that fit none of these, such as 52 weeks, are laid so that one ends at `cutoff`.
        """
        period, dates = sp or seasonal_period(cutoff), as_dates(cutoff)
        if dates is None:
            return cls(period, "periods", -int(cutoff[0]), 1, cutoff)
        naive = cutoff
        if isinstance(cutoff, pd.DatetimeIndex):
            naive = pd.date_range(dates[0], periods=1, freq=cutoff.freq)
        sample = as_dates(extend(naive, 20))
        for unit, origin, natural in (("months", 0, 12), ("microseconds", _MONDAY, 7 * _DAY)):
            counts = _count(sample, unit)
            steps = np.unique(np.diff(counts))
            if len(steps) == 1 and steps[0] > 0 and (unit != "months" or _varies(sample)):
                step, length = int(steps[0]), int(steps[0]) * period
                fits = natural % length == 0 or (length % natural == 0 and step < natural)
                return cls(period, unit, origin if fits else int(counts[1]), step, cutoff)
        by_week = cutoff.freqstr == "B" and period % 5 == 0
        return cls(period, "periods", -dates[0].weekday() if by_week else 1, 1, cutoff)

    @property
    def daily(self) -> bool:
        """Whether a cycle is a day."""
        return self.unit == "microseconds" and self.step * self.period == _DAY

    def number(self, calendar: pd.Index) -> Array:
        """The period of each stamp of a regular `calendar`."""
        if self.unit != "periods":
            return (_count(as_dates(calendar), self.unit) - self.origin) // self.step
        first, anchor = calendar[0], self.anchor[0]
        distance = len(span(calendar, min(first, anchor), max(first, anchor))) - 1
        return np.arange(len(calendar)) + (distance if first > anchor else -distance) - self.origin

    def elapsed(self, cutoff: pd.Index) -> int:
        """The first period that has a stamp after `cutoff`."""
        local = self.unit == "microseconds" and getattr(cutoff, "tz", None) is not None
        return int(self.number(following(cutoff, 1 + local * (_DAY // 12 // self.step))).min())

    def whole(self, cutoff: pd.Index, first: int, last: int) -> pd.Index:
        """All stamps of the cycles `first` to `last`, which end after `cutoff`."""
        margin = 2 * self.period + 2
        ahead = (last + 1) * self.period - int(self.number(cutoff)[0]) + margin
        stamps = extend(preceding(cutoff, margin), ahead + 1)
        inside = np.flatnonzero(np.isin(self.number(stamps) // self.period, range(first, last + 1)))
        return stamps[inside[0] : inside[-1] + 1]

    def index(self, first: int, n_blocks: int, length: int) -> pd.Index:
        """An evenly spaced index of blocks of `length` periods, from period `first`, without a time zone."""
        start, step = self.origin + first * self.step, length * self.step
        if self.unit == "microseconds":
            freq = pd.offsets.Day(step // _DAY) if step % _DAY == 0 else pd.Timedelta(step, "us")
            return pd.date_range(pd.Timestamp(start, unit="us"), periods=n_blocks, freq=freq)
        if self.unit == "months" and step in (1, 3, 12):
            month = pd.Period(year=start // 12, month=start % 12 + 1, freq="M")
            return pd.period_range(month.asfreq({1: "M", 3: "Q", 12: "Y"}[step]), periods=n_blocks)
        return pd.RangeIndex(first // length, first // length + n_blocks)

    def table(self, values: Array, cells: Array, n_cycles: int) -> Array:
        """(cycles, period) means of the `values` in each of their `cells`, and NaN where there are none."""
        size = n_cycles * self.period
        known = ~np.isnan(values) & (cells < size)
        counts = np.bincount(cells[known], minlength=size)
        means = np.bincount(cells[known], values[known], size) / np.where(counts, counts, np.nan)
        return means.reshape(n_cycles, self.period)


def block_starts(numbers: Array, length: int) -> Array:
    """The positions at which blocks of `length` begin, among consecutive stamps with these `numbers`.

    When clocks go back, the blocks that fit into the repeated hour come twice, and the others grow.
    """
    step = np.diff(numbers)
    return np.flatnonzero(np.r_[True, (np.diff(numbers // length) != 0) | (length <= 1 - step)])


def _count(dates: pd.DatetimeIndex, unit: str) -> Array:
    if unit == "months":
        return dates.to_numpy().astype("datetime64[M]").astype(np.int64) + 1970 * 12
    return dates.to_numpy().astype("datetime64[us]").astype(np.int64)


def _varies(dates: pd.DatetimeIndex) -> bool:
    """Whether the steps differ in length, as months do and 52 weeks do not."""
    return len(np.unique(np.diff(dates.asi8))) > 1
