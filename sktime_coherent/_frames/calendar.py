"""Calendars: regular time indexes, inferred from stamps that may have gaps and no ``freq``.

A calendar is a ``DatetimeIndex`` or ``PeriodIndex`` with a frequency, or a ``RangeIndex`` of step 1. Any
stretch of it, such as its last period, is enough to continue it either way. Continue it only through this
module: pandas' own ranges fail where a clock change skips the time of a stamp.
"""

from typing import Any

import numpy as np
import pandas as pd
from pandas import offsets

from sktime_coherent._core.typing import Array
from sktime_coherent._frames.frequency import (
    FIRST_WORKING_DAYS,
    LAST_WORKING_DAYS,
    SUM_TO_PERIODS,
    infer_frequency,
    localize,
    onto_working_days,
    tick,
)
from sktime_coherent._frames.pattern import MONTH, Pattern, day_numbers

MAX_PERIODS = 10_000_000
DAY = pd.Timedelta(days=1)
_MONDAY = np.datetime64("1970-01-05")


def as_stamps(values: pd.Index, tz: Any = None) -> pd.Index:
    """Turn a time level of any dtype into a plain datetime, period or integer index.

    Times with several offsets from UTC need their time zone, `tz`.
    """
    if isinstance(values, pd.DatetimeIndex | pd.PeriodIndex):
        return values
    plain = pd.Index(values.tolist())
    if isinstance(plain, pd.DatetimeIndex | pd.PeriodIndex) or plain.dtype.kind in "iu":
        return plain
    if plain.inferred_type in ("date", "datetime", "string"):
        parsed = pd.to_datetime(plain, format="ISO8601", errors="coerce", utc=True)
        if not parsed.hasnans:
            return _in_own_zone(plain, parsed, tz)
        plain = plain[parsed.isna()]
    raise ValueError(
        f"The last index level must be the time, as dates, periods or integers, but it holds {plain[0]!r}. "
        "Put the time last, and parse text with pandas.to_datetime(..., format=...)."
    )


def _in_own_zone(given: pd.Index, utc: pd.DatetimeIndex, tz: Any) -> pd.DatetimeIndex:
    """Text or objects, which were read as `utc`, with the offset that they have, or without one."""
    zones = given.astype(str).str.extract(r"[T ]\d[\d:.]*\s*(Z|[+-][\d:]+)\s*$", expand=False).fillna("")
    if (zones == "").any() and (zones != "").any():
        raise ValueError(
            f"The time {given[zones == ''][0]!r} has no offset from UTC, but {given[zones != ''][0]!r} has "
            "one. Write all times alike."
        )
    if zones[0] == "" or tz is not None:
        return utc.tz_convert(tz if zones[0] else None)
    firsts = given[~zones.duplicated()]
    if others := [
        time for time in firsts if pd.Timestamp(time).utcoffset() != pd.Timestamp(firsts[0]).utcoffset()
    ]:
        raise ValueError(
            f"The times {firsts[0]!r} and {others[0]!r} have different offsets from UTC. Name their time "
            "zone, as in from_table(..., tz='Europe/Berlin')."
        )
    return utc.tz_convert(pd.Timestamp(firsts[0]).tz)


def infer_calendar(stamps: pd.Index, name: str = "y") -> pd.Index:
    """The calendar that runs through all of the distinct `stamps`."""
    stamps = stamps if stamps.is_monotonic_increasing else stamps.sort_values()
    if isinstance(stamps, pd.DatetimeIndex):
        like = with_frequency(stamps[:1], infer_frequency(stamps, name))
        return span(like, *conform(stamps, like, name)[[0, -1]])
    if not isinstance(stamps, pd.PeriodIndex):
        _refuse_dates_as_numbers(stamps)
    return span(stamps, stamps[0], stamps[-1])


def with_frequency(stamps: pd.DatetimeIndex, freq: Any) -> pd.DatetimeIndex:
    """`stamps`, which are known to follow `freq`. pandas' own check goes stamp by stamp, or fails."""
    stamps = stamps.copy(deep=True)
    stamps.array._freq = freq  # noqa: SLF001
    return stamps


def span(calendar: pd.Index, first: Any, last: Any) -> pd.Index:
    """The periods from stamp `first` to stamp `last`, at the frequency of `calendar`."""
    if isinstance(calendar, pd.PeriodIndex):
        count = (last.ordinal - first.ordinal) / calendar.freq.n
    elif isinstance(calendar, pd.DatetimeIndex):
        count = (last - first) / (tick(calendar.freq) or DAY)
    else:
        count = last - first
    if count > MAX_PERIODS:
        raise ValueError(
            f"{first} to {last} in steps of {frequency_name(calendar)} is more than {MAX_PERIODS:,} periods. "
            f"Check for a stray date, or {SUM_TO_PERIODS}."
        )
    if isinstance(calendar, pd.PeriodIndex):
        return pd.period_range(first, last, freq=calendar.freq)
    if isinstance(calendar, pd.DatetimeIndex):
        return _date_range(calendar, start=first, end=last)
    return pd.RangeIndex(first, last + 1)


def extend(calendar: pd.Index, periods: int) -> pd.Index:
    """`calendar` and the `periods` that follow it."""
    length = len(calendar) + periods
    if isinstance(calendar, pd.PeriodIndex):
        return pd.period_range(calendar[0], periods=length, freq=calendar.freq)
    if isinstance(calendar, pd.DatetimeIndex):
        return _date_range(calendar, start=calendar[0], periods=length)
    return pd.RangeIndex(calendar[0], calendar[0] + length)


def following(calendar: pd.Index, periods: int) -> pd.Index:
    """The `periods` after the end of `calendar`."""
    return extend(calendar[-1:], periods)[1:]


def preceding(calendar: pd.Index, periods: int) -> pd.Index:
    """The `periods` before the start of `calendar`."""
    if isinstance(calendar, pd.DatetimeIndex):
        return _date_range(calendar, end=calendar[0], periods=periods + 1)[:-1]
    return span(calendar, calendar[0] - periods, calendar[0])[:-1]


def _date_range(
    calendar: pd.DatetimeIndex, start: Any = None, end: Any = None, periods: Any = None
) -> pd.Index:
    """As ``pandas.date_range``. All but steps of elapsed time are laid out on the wall clock."""
    freq, unit = calendar.freq, calendar.unit
    if _is_elapsed(freq):
        return pd.date_range(start, end, periods, freq, unit=unit)
    start, end = (None if stamp is None else _wall_time(stamp, freq) for stamp in (start, end))
    if isinstance(freq, Pattern) or (type(freq) in (offsets.BDay, offsets.CDay) and not freq.offset):
        anchor = end if start is None else start
        number, date = (freq.numbers, freq.dates) if isinstance(freq, Pattern) else _working_days(freq)
        first = last = number(day_numbers(anchor.date()))
        if start is None:
            first = last - (periods - 1) * freq.n
        else:
            first = number(day_numbers(start.date()) - 1) + 1
            last = first + (periods - 1) * freq.n if end is None else number(day_numbers(end.date()))
        days = date(np.arange(int(first), int(last) + 1, freq.n)).astype("M8[D]")
        wall = (pd.DatetimeIndex(days) + (anchor - anchor.normalize())).as_unit(unit)
    else:
        wall = pd.date_range(start, end, periods, tick(freq) or freq, unit=unit)
    return with_frequency(wall if calendar.tz is None else localize(wall, calendar.tz), freq)


def _working_days(freq: Any) -> tuple[Any, Any]:
    """As `Pattern.numbers` and `Pattern.dates`. pandas lists working days one at a time."""
    rule = freq.calendar or np.busdaycalendar()
    origin = np.busday_offset(np.datetime64("1600-01-01"), 0, "forward", busdaycal=rule)
    return (
        lambda day: np.busday_count(origin, np.asarray(day + 1).astype("M8[D]"), busdaycal=rule) - 1,
        lambda number: day_numbers(np.busday_offset(origin, number, busdaycal=rule)),
    )


def _is_elapsed(freq: Any) -> bool:
    return isinstance(freq, offsets.Tick) and not isinstance(freq, offsets.Day)


def _wall_time(stamp: pd.Timestamp, freq: Any) -> pd.Timestamp:
    """A stamp's time on the wall clock, or the time that it stands for if the clocks skipped that."""
    if stamp.tz is None:
        return stamp
    wall, second = stamp.tz_localize(None), pd.Timedelta(seconds=1)
    skipped = (stamp - second).tz_localize(None) + second
    return (
        skipped if skipped < wall and not (skipped - wall.normalize()) % min(tick(freq) or DAY, DAY) else wall
    )


def frequency_name(calendar: pd.Index) -> str:
    """The frequency, for messages."""
    return str(getattr(calendar, "freqstr", 1))


def conform(stamps: pd.Index, calendar: pd.Index, name: str) -> pd.Index:
    """Express `stamps` as `calendar` does: dates or periods, and in its time zone."""
    if isinstance(calendar, pd.PeriodIndex):
        if isinstance(stamps, pd.DatetimeIndex):
            return stamps.tz_localize(None).to_period(calendar.freq)
        if stamps.dtype == calendar.dtype:
            return stamps
    elif isinstance(calendar, pd.DatetimeIndex):
        if isinstance(stamps, pd.PeriodIndex):
            stamps = stamps.to_timestamp()
        if isinstance(stamps, pd.DatetimeIndex):
            if stamps.tz is not None and calendar.tz is not None:
                stamps = stamps.tz_convert(calendar.tz)
            if _is_elapsed(calendar.freq) and stamps.tz is not None and calendar.tz is not None:
                return stamps
            wall = stamps.tz_localize(None)
            if isinstance(calendar.freq, FIRST_WORKING_DAYS + LAST_WORKING_DAYS):
                wall = onto_working_days(wall, calendar.freq)
            return wall if calendar.tz is None else localize(wall, calendar.tz)
    elif stamps.dtype.kind in "iu":
        return stamps
    raise ValueError(
        f"The times of {name} are {stamps.dtype}, but those of the history are {calendar.dtype}."
    )


def locate(calendar: pd.Index, stamps: pd.Index) -> Array:
    """The position of each of `stamps` in `calendar`, or -1. Unlike ``get_indexer``, safe in threads."""
    if isinstance(calendar, pd.DatetimeIndex) and calendar.unit != stamps.unit:
        known, wanted = calendar.values, stamps.values
    else:
        known, wanted = (np.asarray(getattr(index, "asi8", index)) for index in (calendar, stamps))
    if len(known) == 0:
        return np.full(len(wanted), -1)
    positions = np.searchsorted(known, wanted).clip(max=len(known) - 1)
    return np.where(known[positions] == wanted, positions, -1)


def around(calendar: pd.Index, first: Any, last: Any) -> pd.Index:
    """A stretch of `calendar`, continued either way, from `first` or before to `last` or after.

    These need not be stamps of the calendar.
    """
    start = calendar[0]
    if start <= first and last <= calendar[-1]:
        return calendar
    if first < start:
        start = preceding(calendar, len(span(calendar, first, start)) + 1)[0]
    stretch = span(calendar, start, max(last, calendar[-1]))
    return stretch if stretch[-1] >= last else extend(stretch, 1)


def covering(calendar: pd.Index, stamps: pd.Index, name: str) -> tuple[pd.Index, Array]:
    """The stretch of `calendar`, continued either way, that `stamps` span, and their positions in it."""
    given, stamps = stamps, conform(stamps, calendar, name)
    stretch = around(calendar, stamps.min(), stamps.max())
    positions = locate(stretch, stamps)
    if (positions < 0).any():
        raise ValueError(
            f"{name} has the time {given[positions < 0].min()}, which falls between the periods of the "
            f"history (frequency {frequency_name(calendar)}, ending {calendar[-1]}). Correct the time or its "
            "time zone. If the calendar itself has changed, fit anew."
        )
    return stretch[positions.min() : positions.max() + 1], positions - positions.min()


def as_dates(calendar: pd.Index) -> pd.DatetimeIndex | None:
    """Wall-clock start of each period, or None for a calendar of integers."""
    if isinstance(calendar, pd.PeriodIndex):
        return calendar.to_timestamp()
    return calendar.tz_localize(None) if isinstance(calendar, pd.DatetimeIndex) else None


def as_datetimes(calendar: pd.Index) -> Array | None:
    """`as_dates` as a plain array."""
    dates = as_dates(calendar)
    return None if dates is None else dates.to_numpy()


def period_length(calendar: pd.Index) -> pd.Timedelta | None:
    """How long a period lasts, on average; None for a calendar of integers."""
    if not isinstance(calendar, pd.DatetimeIndex | pd.PeriodIndex):
        return None
    freq = calendar.freq
    if isinstance(freq, offsets.BusinessHour | offsets.BDay):
        return freq.n * (pd.Timedelta(hours=1) if isinstance(freq, offsets.BusinessHour) else DAY)
    if (step := tick(freq)) is not None:
        return step
    if isinstance(freq, Pattern):
        return freq.n * DAY * (30.4375 if freq.cycle == MONTH else 365.25) / len(freq.days)
    if isinstance(freq, offsets.SemiMonthBegin | offsets.SemiMonthEnd):
        return freq.n * DAY * 30.4375 / 2
    days = day_numbers(as_dates(extend(calendar[:1], 4)))
    return DAY * (days[-1] - days[0]) / 4


def seasonal_period(calendar: pd.Index) -> int:
    """Periods in the natural cycle: a day for sub-daily data, a week for daily data, else a year."""
    length, freq = period_length(calendar), getattr(calendar, "freq", None)
    if length is None:
        return 1
    if isinstance(freq, offsets.BusinessHour):
        return max(1, len(_opening_hours(freq)) // freq.n)
    if isinstance(freq, offsets.BDay):
        return max(1, round(np.count_nonzero(_weekmask(freq)) / freq.n))
    days = length / DAY
    return max(1, round(1 / days if days < 0.9 else 7 / days if days < 2 else 365.25 / days))


def weekly_period(calendar: pd.Index) -> int | None:
    """Periods in a week, if they are days or parts of a day; else None."""
    length = period_length(calendar)
    if length is None or length > DAY:
        return None
    days = int(np.count_nonzero(_weekmask(calendar.freq)))
    return days if length == DAY else days * seasonal_period(calendar)


def season_phases(calendar: pd.Index, period: int) -> Array:
    """Each period's place in a season of `period` periods. It is the same in any stretch of the calendar.

    Parts of a day go by the wall clock, and working days by their weekday, so neither a clock change nor a
    holiday shifts the pattern. Days begin at midnight, weeks on Monday, and years of months in January.
    """
    return np.asarray(_numbers(calendar) % period, np.int64)


def _numbers(calendar: pd.Index) -> Array:
    """Numbers that rise by one from period to period, or as they would without clock changes and holidays."""
    dates, freq = as_datetimes(calendar), getattr(calendar, "freq", None)
    if dates is None or freq is None or len(dates) == 0:
        return np.asarray(calendar if dates is None else dates.astype(np.int64))
    if isinstance(freq, Pattern):
        return freq.numbers(day_numbers(dates)) // freq.n
    if isinstance(freq, offsets.BusinessHour):
        hours = _opening_hours(freq)
        since_opening = dates - hours[0]
        days = np.busday_count(_MONDAY, since_opening.astype("M8[D]"), _weekmask(freq))
        hour = np.searchsorted(hours - hours[0], since_opening - since_opening.astype("M8[D]"), "right") - 1
        return np.asarray((days * len(hours) + hour) // freq.n)
    if isinstance(freq, offsets.BDay):
        return np.asarray(np.busday_count(_MONDAY, dates.astype("M8[D]"), _weekmask(freq)) // freq.n)
    step = freq.n * 7 * DAY if isinstance(freq, offsets.Week) else tick(freq)
    if step is not None:
        if step >= DAY and _is_elapsed(freq) and isinstance(calendar, pd.DatetimeIndex):
            dates = calendar.values  # whole days of UTC, whatever the local clock shows
        return np.asarray((dates - _MONDAY) // step.to_timedelta64())
    if isinstance(freq, offsets.FY5253 | offsets.FY5253Quarter):
        dates = dates - np.timedelta64(15, "D")  # these end within days of a month's end, on either side
    months = dates.astype("M8[M]").astype(np.int64)
    if isinstance(freq, offsets.SemiMonthBegin | offsets.SemiMonthEnd):
        is_second = pd.DatetimeIndex(dates).day > (
            1 if isinstance(freq, offsets.SemiMonthBegin) else freq.day_of_month
        )
        return np.asarray((2 * months + is_second) // freq.n)
    return np.asarray(months // max(1, round(period_length(calendar) / DAY / 30.4375)))  # type: ignore[operator]


def _weekmask(freq: Any) -> Array:
    """The weekdays that have periods."""
    if not isinstance(freq, offsets.BDay | offsets.BusinessHour):
        return np.ones(7, bool)
    return np.asarray((freq.calendar or np.busdaycalendar()).weekmask)


def _opening_hours(freq: Any) -> Array:
    """The start of each business hour, from the midnight before opening."""
    opens, closes = ([60 * time.hour + time.minute for time in times] for times in (freq.start, freq.end))
    minutes = [np.arange(a, a + (b - a) % 1440, 60) for a, b in zip(opens, closes, strict=True)]
    return np.concatenate(minutes).astype("m8[m]")


def _refuse_dates_as_numbers(stamps: pd.Index) -> None:
    """202312 to 202401 is one step, not 89 periods without a sale."""
    for low, high in ((190001, 220000), (19000101, 22000000)):
        if low <= stamps[0] and stamps[-1] < high and np.diff(stamps).max(initial=0) >= 48:
            raise ValueError(
                f"The times look like dates written as numbers, such as {stamps[0]}. "
                "Parse them with pandas.to_datetime(..., format=...)."
            )
