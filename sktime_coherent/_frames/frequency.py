"""The frequency of distinct time stamps, decided from the evidence.

Each known kind of calendar is fitted to the stamps, and the coarsest that holds them all is taken. If a much
coarser one holds all but a few, those few are stray, and the stamps are refused.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas import offsets

from sktime_coherent._core.typing import Array
from sktime_coherent._frames.pattern import FISCAL_YEAR, MONTH, WEEKS_52, YEAR, Pattern, day_numbers

SUM_TO_PERIODS = "sum the rows to one per period with from_table(..., freq=...)"
FIRST_WORKING_DAYS = offsets.BMonthBegin, offsets.BQuarterBegin, offsets.BYearBegin
LAST_WORKING_DAYS = offsets.BMonthEnd, offsets.BQuarterEnd, offsets.BYearEnd

_WORKING_DAYS_TO_BE_SURE = 10
_LONGEST_HOLIDAY = 7
"""Days by which holidays may move a month's first or last working day."""
_STRAY_SHARE = 0.1
_CHANCE = 1e-3
_FINEST_SPARSE = pd.Timedelta(minutes=5)
"""Stamps that need a finer step, and leave most of it empty, are raw. They were not rounded to periods."""
_WEEKS_FROM_NEW_YEAR = (
    range(0, 358, 7), range(0, 365, 7), range(6, 364, 7), (*range(6, 357, 7), 365), (*range(6, 364, 7), 365),
)  # fmt: skip
"""By their first or their last day, with the year's last day or two as a week of its own or not."""
_FISCAL_WEEKS = (4, 4, 5) * 4, (4, 5, 4) * 4, (5, 4, 4) * 4, (4,) * 13, (13,) * 4


class _Fit(NamedTuple):
    freq: Any
    holds: Array
    """Which of the stamps lie on it."""
    size: int
    """Its periods, from the first to the last of those."""


def infer_frequency(stamps: pd.DatetimeIndex, name: str) -> Any:
    """The frequency of sorted, distinct `stamps`."""
    if stamps.freq is not None:
        return stamps.freq
    if len(stamps) == 1:
        return offsets.Day()
    _refuse_shifted_clock(stamps, name)
    _refuse_swapped(stamps, name)
    fits = [*_fit_dates(stamps), *_fit_times(stamps)]
    best = min((fit for fit in fits if fit.holds.all()), key=lambda fit: fit.size)
    if near := [fit for fit in fits if _leaves_strays(fit, best, stamps)]:
        fit = max(near, key=lambda fit: (fit.holds.sum(), -fit.size))
        raise ValueError(
            f"{name} has the time {stamps[~fit.holds][0]}, which is off the calendar of the others "
            f"(frequency {fit.freq.freqstr}). Correct it, or {SUM_TO_PERIODS}."
        )
    step, gaps = tick(best.freq), stamps[1:] - stamps[:-1]
    if step is not None and step < _FINEST_SPARSE and gaps.median() > 1.5 * step:
        raise ValueError(
            f"The times of {name} are on no calendar: they look like raw time stamps, such as "
            f"{stamps[int(np.argmax(gaps > step)) + 1]}. To forecast them, {SUM_TO_PERIODS}."
        )
    wall = stamps.tz_localize(None)
    if best.freq == offsets.Day() and len(wall) >= _WORKING_DAYS_TO_BE_SURE and wall.day_of_week.max() < 5:
        return offsets.BDay()
    return best.freq


def tick(freq: Any) -> pd.Timedelta | None:
    """The length of a step of fixed length, be that in elapsed time or on the wall clock."""
    if isinstance(freq, offsets.Tick | offsets.Day):
        return pd.Timedelta(freq.nanos)
    if type(freq) is pd.DateOffset and set(freq.kwds) <= {"weeks", "days", "hours", "minutes", "seconds"}:
        return freq.n * pd.Timedelta(**freq.kwds or {"days": 1})
    return None


def localize(wall: pd.DatetimeIndex, tz: Any) -> pd.DatetimeIndex:
    """When clocks show these times: the first time for a repeated one, and just after for a skipped one."""
    return wall.tz_localize(tz, ambiguous=np.ones(len(wall), bool), nonexistent="shift_forward")


def onto_working_days(wall: pd.DatetimeIndex, freq: Any) -> pd.DatetimeIndex:
    """Months' first or last working days, moved to where they would be without holidays."""
    is_last = isinstance(freq, LAST_WORKING_DAYS)
    days = wall.to_numpy().astype("M8[D]")
    edge = (days.astype("M8[M]") + int(is_last)).astype("M8[D]") - int(is_last)
    shift = np.busday_offset(edge, 0, "backward" if is_last else "forward") - days
    return wall + shift * ((np.abs(shift.astype(int)) <= _LONGEST_HOLIDAY) & np.is_busday(days))


def commonest(values: Any) -> Any:
    """The most frequent value; of several, the smallest."""
    distinct, counts = np.unique(values, return_counts=True)
    return distinct[counts.argmax()]


def _leaves_strays(fit: _Fit, best: _Fit, stamps: pd.DatetimeIndex) -> bool:
    """Whether more stamps lie on `fit` than chance could put there, and the others are few."""
    n_held, n_off = np.count_nonzero(fit.holds), np.count_nonzero(~fit.holds)
    if not 0 < n_off <= max(1, _STRAY_SHARE * len(stamps)) or best.size < 1.5 * fit.size:
        return False
    if (tick(fit.freq) or pd.Timedelta.max) < pd.Timedelta(days=1):
        daily = pd.Series(stamps[~fit.holds].time).value_counts()
        if daily.min() >= max(4, (stamps[-1] - stamps[0]).days / 10):  # such as opening at half past eight
            return False
    # A stray date far away makes any finer grid look large, so steps are compared and not sizes.
    held = stamps[fit.holds]
    finer = best.size / fit.size * ((held[-1] - held[0]) / (stamps[-1] - stamps[0]))
    return bool(finer >= 1.5 and len(stamps) ** -float(n_off) * _CHANCE > finer ** (1.0 - n_held))


def _refuse_shifted_clock(stamps: pd.DatetimeIndex, name: str) -> None:
    """Days or weeks whose time jumps by an hour and stays there are local dates in another zone."""
    wall = stamps.tz_localize(None)
    gaps = wall[1:] - wall[:-1]
    if gaps.min() < pd.Timedelta(hours=22) or not np.any(np.diff(stamps.asi8) % _ticks(stamps, "1D")):
        return
    jumps = (gaps - gaps.round("D")) / pd.Timedelta(hours=1)
    moved = np.r_[0, np.cumsum(jumps)]
    skipped = stamps == localize(wall - pd.Timedelta(hours=1), stamps.tz)
    if np.isin(moved, [-1, 0, 1]).all() and np.ptp(moved[~skipped]) == 1:
        at = int(np.argmax(jumps != 0))
        raise ValueError(
            f"The times of {name} move by an hour from {stamps[at]} to {stamps[at + 1]}, as local dates do "
            "when they are stored in UTC. Convert them to their time zone, with from_table(..., tz=...)."
        )


def _refuse_swapped(stamps: pd.DatetimeIndex, name: str) -> None:
    """Dates whose many long gaps all close if the day and the month change places wherever they can."""
    days = np.unique(day_numbers(stamps.tz_localize(None)))
    gaps, dates = np.diff(days), pd.DatetimeIndex(days.astype("M8[D]"))
    if len(days) < 12 or np.count_nonzero(gaps > 5 * np.median(gaps)) < 2:
        return
    months = ((dates.year - 1970) * 12 + dates.day - 1).to_numpy(np.int64).astype("M8[M]")
    swapped = np.where(dates.day <= 12, day_numbers(months) + dates.month - 1, days)
    closed = np.diff(np.sort(swapped))
    n_odd, n_odd_before = (np.count_nonzero(part > 1.2 * np.median(part)) for part in (closed, gaps))
    if np.count_nonzero(gaps > 5 * closed.max()) >= 2 and n_odd <= n_odd_before:
        at = int(np.argmax(np.abs(swapped - days)))
        raise ValueError(
            f"The times of {name} are irregular, and look as if day and month were swapped: "
            f"{dates[at].date()} may mean {swapped[at].astype('M8[D]')}. Parse them with "
            "pandas.to_datetime(..., format=...)."
        )


def _ticks(stamps: pd.DatetimeIndex, length: str) -> int:
    return int(pd.Timedelta(length) // pd.Timedelta(1, stamps.unit))


def _every(make: Callable[[int], Any], holds: Array, numbers: Array, *more: int) -> Iterator[_Fit]:
    """Each nth period of a kind, for the step that all its stamps share and for their commonest."""
    gaps = np.diff(np.unique(numbers[holds]))
    if len(gaps) == 0:
        return
    shared = int(np.gcd.reduce(gaps))
    for step in dict.fromkeys([shared, int(commonest(gaps)), *(n for n in more if n > shared)]):
        held = holds if step == shared else holds & (numbers % step == commonest(numbers[holds] % step))
        yield _Fit(make(step), held, int(np.ptp(numbers[held])) // step + 1)


def _fit_times(stamps: pd.DatetimeIndex) -> Iterator[_Fit]:
    """Steps of elapsed time and, in a time zone, steps of the wall clock, such as shifts of eight hours."""

    def elapsed(step: int) -> Any:
        length = pd.Timedelta(step, stamps.unit)
        hours, rest = divmod(length, pd.Timedelta(hours=1))
        return pd.tseries.frequencies.to_offset(length) if rest else offsets.Hour(hours)

    usual = [_ticks(stamps, length) for length in ("1h", "30min", "15min", "5min", "1min")]
    yield from _every(elapsed, np.ones(len(stamps), bool), stamps.asi8, *usual)
    wall = stamps.tz_localize(None)
    if stamps.tz is not None and wall.is_unique:
        step = commonest(np.diff(wall.asi8))
        hours, rest = divmod(int(step), _ticks(stamps, "1h"))
        if hours > 1 and not rest and 24 % hours == 0 and hours < 24:
            early = pd.to_timedelta((wall.asi8 - commonest(wall.asi8 % step)) % step, stamps.unit)
            holds = np.asarray(localize(wall - early, stamps.tz) == stamps) | (early == pd.Timedelta(0))
            yield _Fit(pd.DateOffset(days=0, hours=hours), holds, int(np.ptp(wall.asi8) // step) + 1)


def _fit_dates(stamps: pd.DatetimeIndex) -> Iterator[_Fit]:
    """Calendars of days or longer periods, all stamped at one time of the day."""
    wall = stamps.tz_localize(None)
    dates = wall.normalize()
    at_time = dates + commonest(wall - dates)
    timely = np.asarray(localize(at_time, stamps.tz) == stamps)
    if np.count_nonzero(timely) < max(2, len(stamps) / 2):
        return
    days = day_numbers(dates)
    weekday = int(commonest(dates.day_of_week))

    def daily(step: int) -> Any:
        return offsets.Day(step) if step % 7 else offsets.Week(step // 7, weekday=weekday)

    usual_gap = np.median(np.diff(days))
    if usual_gap >= 27:
        yield from _fit_months(dates, timely)
    yield from _every(daily, timely, days, 7)
    if usual_gap >= 27 and len(dates) >= 3:
        yield from _fit_working_months(dates, timely)
    if usual_gap >= 6 and len(dates) >= 6:
        for fit in (*_fit_weekdays_of_months(dates, timely, weekday), *_fit_patterns(dates, timely, weekday)):
            if np.count_nonzero(fit.holds) >= 0.75 * fit.size:  # so many kinds would fit some sparse dates
                yield fit


def _by_months(
    kinds: tuple[Any, ...], dates: pd.DatetimeIndex, holds: Array, **options: int
) -> Iterator[_Fit]:
    """Every nth month. `kinds` are pandas' classes for months and, if it has any, for quarters."""
    months = np.asarray(dates.year * 12 + dates.month - 1)

    def make(step: int) -> Any:
        if step == 3 and len(kinds) > 1:
            return kinds[1](startingMonth=int(months[holds & (months % 3 == phase)][0]) % 12 + 1)
        return kinds[0](step, **options)

    if holds.any():
        phase = commonest(months[holds] % 3)
        yield from _every(make, holds, months)


def _ends_month(dates: pd.DatetimeIndex) -> Array:
    """Not ``is_month_end``, which means the last working day if pandas has inferred such a frequency."""
    return np.asarray(dates.day == dates.days_in_month)


def _fit_months(dates: pd.DatetimeIndex, timely: Array) -> Iterator[_Fit]:
    day = commonest(dates.day)
    yield from _by_months((offsets.MonthEnd, offsets.QuarterEnd), dates, timely & _ends_month(dates))
    yield from _by_months((offsets.MonthBegin, offsets.QuarterBegin), dates, timely & (dates.day == 1))
    clipped = timely & (dates.day == np.minimum(day, dates.days_in_month))
    if day > 28 and np.count_nonzero(np.diff(dates.month) % 12 == 1) > 0:  # some months are shorter
        yield _fit_pattern(Pattern(cycle=MONTH, days=(day - 1,)), day_numbers(dates), clipped)
    else:
        yield from _by_months((lambda n: pd.DateOffset(months=n),), dates, timely & (dates.day == day))


def _fit_working_months(dates: pd.DatetimeIndex, timely: Array) -> Iterator[_Fit]:
    for kinds in (LAST_WORKING_DAYS, FIRST_WORKING_DAYS):
        moved = onto_working_days(dates, kinds[0]())
        holds = timely & np.array([kinds[0]().is_on_offset(date) for date in moved]) & ~moved.duplicated()
        if np.count_nonzero(holds & (moved == dates)) >= 0.65 * len(dates):
            yield from _by_months(kinds, dates, holds)


def _fit_weekdays_of_months(dates: pd.DatetimeIndex, timely: Array, weekday: int) -> Iterator[_Fit]:
    """Such as the first Monday, or the last Friday."""
    on_weekday, week = timely & (dates.day_of_week == weekday), np.asarray(dates.day - 1) // 7
    usual = min(int(commonest(week)), 3)
    is_last = on_weekday & (dates.day + 7 > dates.days_in_month)
    yield from _by_months((offsets.LastWeekOfMonth,), dates, is_last, weekday=weekday)
    yield from _by_months(
        (offsets.WeekOfMonth,), dates, on_weekday & (week == usual), week=usual, weekday=weekday
    )


def _fit_pattern(pattern: Pattern, days: Array, timely: Array) -> _Fit:
    numbers = pattern.numbers(days)
    holds = timely & (pattern.dates(numbers) == days)
    return _Fit(pattern, holds, int(np.ptp(numbers[holds])) + 1 if holds.any() else len(days))


def _fit_patterns(dates: pd.DatetimeIndex, timely: Array, weekday: int) -> Iterator[_Fit]:
    days = day_numbers(dates)
    fit, usual_gap = partial(_fit_pattern, days=days, timely=timely), np.median(np.diff(days))
    if usual_gap == 7:
        yield from (fit(Pattern(cycle=YEAR, days=tuple(weeks))) for weeks in _WEEKS_FROM_NEW_YEAR)
    if usual_gap < 27:
        for day in (np.where(_ends_month(dates), 31, dates.day), np.asarray(dates.day)):
            distinct, counts = np.unique(day, return_counts=True)
            often = distinct[counts >= max(3, counts.max() / 2)].tolist()
            if 2 <= len(often) <= 4 and often[-2] < 28:
                found = fit(Pattern(cycle=MONTH, days=tuple(number - 1 for number in often)))
                if len(often) == 2 and often[0] == 1 and often[1] < 28:
                    found = found._replace(freq=offsets.SemiMonthBegin(day_of_month=often[1]))
                elif len(often) == 2 and often[1] == 31:
                    found = found._replace(freq=offsets.SemiMonthEnd(day_of_month=often[0]))
                yield found
    elif np.mean(dates.day_of_week == weekday) >= 0.8:
        yield from map(fit, _fiscal_patterns(dates[dates.day_of_week == weekday][:13], usual_gap, weekday))


def _fiscal_patterns(starts: pd.DatetimeIndex, usual_gap: float, weekday: int) -> Iterator[Pattern]:
    """Years of 52 weeks, and then years that sometimes end in a 53rd, which begin at one of the `starts`.

    The dates cannot show all of the rule for the 53rd week, so the customary rules come first: a year ends on
    a month's last such weekday, or on that nearest to its end.
    """
    layouts = [
        tuple(7 * np.cumsum([0, *weeks[:-1]]))
        for weeks in _FISCAL_WEEKS
        if (weeks[0] > 5) == (usual_gap > 60)
    ]
    for days, start in product(layouts, day_numbers(starts[:3])):
        yield Pattern(cycle=WEEKS_52, days=days, anchor=start)
    earliest = (day_numbers(starts)[:, None] - np.arange(7)).astype("M8[D]").ravel()
    months = earliest.astype("M8[M]")
    march = months - (months.astype(int) - 2) % 12
    is_customary = np.isin(((months + 1).astype("M8[D]") - earliest).astype(int), [3, 4, 6, 7])
    anchors = day_numbers(earliest) - day_numbers(march)
    for anchor, days in product(anchors[np.argsort(~is_customary, kind="stable")], layouts):
        yield Pattern(cycle=FISCAL_YEAR, days=days, anchor=anchor, weekday=weekday)
