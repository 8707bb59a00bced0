"""Calendars: regular time indexes, inferred from stamps that may have gaps and no ``freq``.

A calendar is a ``DatetimeIndex`` or ``PeriodIndex`` with a frequency, or a ``RangeIndex`` of step 1.
"""

import numpy as np
import pandas as pd

from sktime_coherent._core.typing import Array

MAX_PERIODS = 10_000_000
_WORKING_DAYS_TO_BE_SURE = 10


def as_stamps(values: pd.Index) -> pd.Index:
    """Turn a time level of any dtype into a plain datetime, period or integer index."""
    if isinstance(values, pd.DatetimeIndex | pd.PeriodIndex):
        return values
    plain = pd.Index(values.tolist())
    if isinstance(plain, pd.DatetimeIndex | pd.PeriodIndex) or plain.dtype.kind in "iu":
        return plain
    if plain.inferred_type in ("date", "datetime", "string"):
        parsed = pd.to_datetime(plain, format="ISO8601", errors="coerce")
        if isinstance(parsed, pd.DatetimeIndex) and not parsed.hasnans:
            return parsed
        plain = plain[parsed.isna()] if parsed.hasnans else plain
    raise ValueError(
        f"The last index level must be the time, as dates, periods or integers, but it holds {plain[0]!r}. "
        "Put the time last, and parse text with pandas.to_datetime(..., format=...)."
    )


def infer_calendar(stamps: pd.Index) -> pd.Index:
    """The coarsest calendar that runs through all of the distinct `stamps`."""
    stamps = stamps.sort_values()
    if isinstance(stamps, pd.DatetimeIndex):
        first = pd.date_range(stamps[0], periods=1, freq=_frequency(stamps), unit=stamps.unit)
    elif isinstance(stamps, pd.PeriodIndex):
        first = stamps[:1]
    else:
        _refuse_dates_as_numbers(stamps)
        first = pd.RangeIndex(stamps[0], stamps[0] + 1)
    return span(first, stamps[0], stamps[-1])


def span(calendar: pd.Index, first: object, last: object) -> pd.Index:
    """The periods from stamp `first` to stamp `last`, at the frequency of `calendar`."""
    if isinstance(calendar, pd.PeriodIndex):
        return pd.period_range(first, last, freq=calendar.freq)
    start, second = extend(calendar[:1], 1)
    if (last - first) / (second - start) > MAX_PERIODS:  # type: ignore[operator]
        raise ValueError(
            f"{first} to {last} in steps of {second - start} is more than {MAX_PERIODS:,} periods. "
            "Sum the rows to one per period, and check for a stray date."
        )
    if isinstance(calendar, pd.DatetimeIndex):
        return pd.date_range(first, last, freq=calendar.freq, unit=calendar.unit)
    return pd.RangeIndex(first, last + 1)  # type: ignore[operator]


def extend(calendar: pd.Index, periods: int) -> pd.Index:
    """`calendar` and the `periods` that follow it."""
    length = len(calendar) + periods
    if isinstance(calendar, pd.PeriodIndex):
        return pd.period_range(calendar[0], periods=length, freq=calendar.freq)
    if isinstance(calendar, pd.DatetimeIndex):
        return pd.date_range(calendar[0], periods=length, freq=calendar.freq, unit=calendar.unit)
    return pd.RangeIndex(calendar[0], calendar[0] + length)


def following(calendar: pd.Index, periods: int) -> pd.Index:
    """The `periods` after the end of `calendar`."""
    return extend(calendar[-1:], periods)[1:]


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
            aware = stamps.tz is not None and calendar.tz is not None
            return stamps.tz_convert(calendar.tz) if aware else stamps.tz_localize(calendar.tz)
    elif stamps.dtype.kind in "iu":
        return stamps
    raise ValueError(
        f"The times of {name} are {stamps.dtype}, but those of the history are {calendar.dtype}."
    )


def covering(calendar: pd.Index, stamps: pd.Index, name: str) -> tuple[pd.Index, Array]:
    """The stretch of `calendar`, continued either way, that `stamps` span, and their positions in it."""
    stamps = conform(stamps, calendar, name)
    first = stamps.min()
    stretch = span(calendar, first, max(stamps.max(), first))
    positions = stretch.get_indexer(stamps)
    in_phase = span(calendar, *sorted([first, calendar[-1]]))
    if first not in in_phase or calendar[-1] not in in_phase:
        positions[stamps.argmin()] = -1
    if (positions < 0).any():
        raise ValueError(
            f"{name} has the time {stamps[positions < 0].min()}, which falls between the periods of the "
            f"history (frequency {getattr(calendar, 'freqstr', 1)}, ending {calendar[-1]})."
        )
    return stretch, positions


def as_dates(calendar: pd.Index) -> pd.DatetimeIndex | None:
    """Wall-clock start of each period, or None for a calendar of integers."""
    if isinstance(calendar, pd.PeriodIndex):
        return calendar.to_timestamp()
    return calendar.tz_localize(None) if isinstance(calendar, pd.DatetimeIndex) else None


def as_datetimes(calendar: pd.Index) -> Array | None:
    """`as_dates` as a plain array."""
    dates = as_dates(calendar)
    return None if dates is None else dates.to_numpy()


def seasonal_period(calendar: pd.Index) -> int:
    """Periods in the natural cycle: a day for sub-daily data, a week for daily data, else a year."""
    dates = as_dates(extend(calendar[:1], 20))
    if dates is None:
        return 1
    days = (dates[-1] - dates[0]) / pd.Timedelta(days=20)
    if days < 0.9:
        return round(pd.Timedelta(days=1) / (dates[1:] - dates[:-1]).median())
    return max(1, round(7 / days if days < 2 else 365.25 / days))


def season_phases(calendar: pd.Index, period: int) -> Array:
    """Each period's place in a season of `period` periods. It is the same in any stretch of the calendar.

    Parts of a day go by the wall clock, and working days by their weekday, so neither a clock change nor a
    holiday shifts the pattern.
    """
    dates = as_datetimes(calendar)
    if dates is None or isinstance(calendar, pd.PeriodIndex):
        return np.asarray(calendar.asi8 if dates is not None else calendar) % period
    sample = np.asarray(as_datetimes(extend(calendar[:1], 40)))
    step, since_monday = np.median(np.diff(sample)), dates - np.datetime64("1970-01-05")
    if step > np.timedelta64(27, "D") and np.ptp(np.diff(sample)):
        months = round(step / np.timedelta64(731, "h"))
        return np.asarray(dates.astype("M8[M]").astype(np.int64) // months % period)
    weekdays = np.unique((sample - np.datetime64("1970-01-05")) // np.timedelta64(1, "D") % 7)
    if step == np.timedelta64(1, "D") and len(weekdays) < 7:
        weeks, day = np.divmod(since_monday // step, 7)
        return np.asarray((weeks * len(weekdays) + np.searchsorted(weekdays, day)) % period)
    return np.asarray(since_monday // step % period)


def _frequency(stamps: pd.DatetimeIndex) -> pd.DateOffset | str:
    if stamps.freq is not None:
        return stamps.freq
    if len(stamps) == 1:
        return "D"
    wall = stamps.tz_localize(None)
    if (wall - wall.normalize()).nunique() > 1 or wall.has_duplicates:
        tick = np.gcd.reduce(np.diff(stamps.asi8))
        return pd.tseries.frequencies.to_offset(pd.Timedelta(tick, stamps.unit))
    months = int(np.gcd.reduce(np.diff(wall.year * 12 + wall.month)))
    days = int(np.gcd.reduce((wall[1:] - wall[:-1]).days))
    if wall.is_month_end.all():
        return pd.offsets.QuarterEnd(startingMonth=wall[0].month) if months == 3 else f"{months}ME"
    if (wall.day == 1).all():
        return pd.offsets.QuarterBegin(startingMonth=wall[0].month) if months == 3 else f"{months}MS"
    if wall.day.nunique() == 1:
        return pd.DateOffset(months=months)
    if days % 7 == 0:
        return pd.offsets.Week(days // 7, weekday=wall[0].weekday())
    if days == 1 and len(wall) >= _WORKING_DAYS_TO_BE_SURE and (wall.day_of_week < 5).all():
        return "B"
    return f"{days}D"


def _refuse_dates_as_numbers(stamps: pd.Index) -> None:
    """202312 to 202401 is one step, not 89 periods without a sale."""
    for low, high in ((190001, 220000), (19000101, 22000000)):
        if low <= stamps[0] and stamps[-1] < high and np.diff(stamps).max(initial=0) >= 48:
            raise ValueError(
                f"The times look like dates written as numbers, such as {stamps[0]}. "
                "Parse them with pandas.to_datetime(..., format=...)."
            )
