"""A pandas frequency for the calendars that pandas lacks: thirds of months, weeks from 1 January, 4-4-5."""

from typing import Any

import numpy as np
import pandas as pd

from sktime_coherent._core.typing import Array

MONTH, YEAR, WEEKS_52, FISCAL_YEAR = "month", "year", "52 weeks", "fiscal year"
_DAYS_IN = {MONTH: 30.436875, YEAR: 365.2425, WEEKS_52: 364, FISCAL_YEAR: 365.2425}


class Pattern(pd.offsets.BaseOffset):
    """The same `days` of every `cycle`, counted from 0. One past the cycle's end stands for its last day.

    Cycles of 52 weeks begin on day `anchor` since 1970. A fiscal year has 52 or 53 weeks: it begins on the
    first `weekday` from `anchor` days after 1 March.
    """

    _attributes = ("n", "normalize", "cycle", "days", "anchor", "weekday")
    _prefix = "pattern"

    def __init__(
        self,
        n: int = 1,
        normalize: bool = False,
        cycle: str = MONTH,
        days: tuple[int, ...] = (0,),
        anchor: int = 0,
        weekday: int = 0,
    ) -> None:
        super().__init__(n, normalize)
        self.__dict__.update(cycle=cycle, days=tuple(map(int, days)), anchor=int(anchor), weekday=weekday)

    def dates(self, numbers: Array) -> Array:
        """The days since 1970 of the periods with these numbers."""
        cycle, place = np.divmod(numbers, len(self.days))
        return np.minimum(self._start(cycle) + np.take(self.days, place), self._start(cycle + 1) - 1)

    def numbers(self, days: Array) -> Array:
        """The last period whose date is not after each of these days since 1970."""
        first, last = (int(day // _DAYS_IN[self.cycle]) for day in (np.min(days), np.max(days)))
        near = np.arange((first - 3) * len(self.days), (last + 2) * len(self.days))
        return near[np.searchsorted(self.dates(near), days, "right") - 1]

    def _start(self, cycle: Array) -> Array:
        if self.cycle == WEEKS_52:
            return self.anchor % 364 + 364 * cycle
        month = cycle if self.cycle == MONTH else 12 * cycle + 2 * (self.cycle == FISCAL_YEAR)
        day = day_numbers(np.asarray(month).astype("M8[M]")) + self.anchor
        return day + (self.weekday - 3 - day) % 7 if self.cycle == FISCAL_YEAR else day

    def is_on_offset(self, dt: pd.Timestamp) -> bool:
        """Whether a period has this date."""
        day = day_numbers(dt.date())
        return bool(self.dates(self.numbers(day)) == day)

    def _apply(self, other: Any) -> pd.Timestamp:
        """pandas' hook for ``other + self``."""
        stamp = pd.Timestamp(other)
        day = day_numbers(stamp.date())
        moved = self.dates(self.numbers(day) + self.n + (self.n <= 0 and not self.is_on_offset(stamp)))
        return (stamp.tz_localize(None) + np.timedelta64(int(moved - day), "D")).tz_localize(stamp.tz)

    @property
    def rule_code(self) -> str:
        """What messages call this frequency."""
        return f"{len(self.days)} in each {self.cycle}"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, name) for name in self._attributes)


def day_numbers(dates: Any) -> Array:
    """Days since 1970, of dates without a time zone."""
    return np.asarray(dates, "M8[D]").astype(np.int64)
