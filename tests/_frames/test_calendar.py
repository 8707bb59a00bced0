import pickle

import numpy as np
import pandas as pd
import pytest
from pandas import offsets

from sktime_coherent._frames.calendar import (
    as_stamps,
    covering,
    following,
    infer_calendar,
    preceding,
    season_phases,
    seasonal_period,
    weekly_period,
)


def bare(stamps):
    """As they come from a file: without a freq."""
    return pd.DatetimeIndex(list(stamps))


def test_every_calendar_is_inferred_across_gaps_and_continued(calendar):
    stamps, period = calendar
    found = infer_calendar(bare(stamps[2:-5].delete([3, 4, 17])))
    assert list(found) == list(stamps[2:-5])
    assert list(following(found, 5)) == list(stamps[-5:])
    assert list(preceding(found, 2)) == list(stamps[:2])
    assert seasonal_period(found) == period
    assert list(infer_calendar(bare(stamps))) == list(stamps)
    assert list(following(pickle.loads(pickle.dumps(found[-1:])), 5)) == list(stamps[-5:])


def test_any_one_period_continues_its_calendar(calendar):
    found = infer_calendar(bare(calendar[0]))
    for last in range(len(found) - 1):
        assert following(found[: last + 1], 1)[0] == found[last + 1]
    stretch, positions = covering(found[-1:], bare(found[[9, 2, 5]]), "X")
    assert (list(stretch), positions.tolist()) == (list(found[2:10]), [7, 0, 3])


def test_phases_advance_by_one_and_do_not_depend_on_the_stretch(calendar):
    stamps, period = calendar
    found = infer_calendar(bare(stamps))
    phases = season_phases(found, period)
    if period > 1 and found.tz is None:
        assert (np.diff(phases) % period == 1).all()
    for first in range(len(found)):
        assert season_phases(found[first : first + 1], period)[0] == phases[first]


@pytest.mark.parametrize("freq", ["h", "15min"])
@pytest.mark.parametrize("start", ["2024-03-28", "2024-10-24"])
def test_phases_follow_the_wall_clock_and_the_weekday(freq, start):
    times = pd.date_range(start, periods=700, freq=freq, tz="Europe/Berlin")
    per_hour = seasonal_period(times) // 24
    of_day = times.hour * per_hour + times.minute // 15
    assert (season_phases(times, 24 * per_hour) == of_day).all()
    assert weekly_period(times) == 168 * per_hour
    assert (season_phases(times, 168 * per_hour) == times.day_of_week * 24 * per_hour + of_day).all()


@pytest.mark.parametrize(
    ("freq", "period", "week"),
    [
        (offsets.CDay(holidays=["2024-01-03", "2024-01-15"]), 5, 5),
        (offsets.CDay(weekmask="Mon Wed Sat", holidays=["2024-01-03"]), 3, 3),
        (offsets.CustomBusinessHour(holidays=["2024-01-03"]), 8, 40),
        (offsets.BusinessHour(start=["08:30", "14:00"], end=["12:30", "18:00"]), 8, 40),
    ],
)
def test_holidays_do_not_shift_the_week(freq, period, week):
    times = pd.date_range("2024-01-01", periods=200, freq=freq)
    assert (seasonal_period(times), weekly_period(times)) == (period, week)
    assert (season_phases(times, week) == pd.factorize(times.strftime("%w %H"), sort=True)[0]).all()
    assert list(following(times[:2], 198)) == list(times[2:])


@pytest.mark.parametrize(
    ("freq", "period", "field"),
    [("15min", 96, None), ("D", 7, "day_of_week"), ("M", 12, "month"), ("Q", 4, "quarter")],
)
def test_periods_have_the_phases_of_their_dates(freq, period, field):
    periods = pd.period_range("2024-01-01", periods=200, freq=freq)
    expected = np.arange(200) % 96 if field is None else getattr(periods, field) - (freq != "D")
    assert seasonal_period(periods) == period
    assert (season_phases(periods, period) == expected).all()


def test_a_holiday_may_move_the_last_working_day():
    months = pd.date_range("2023-01-01", periods=20, freq="BME")
    given = months.where(months != "2024-03-29", pd.Timestamp("2024-03-28"))
    assert list(infer_calendar(given)) == list(months)
    assert covering(months[:1], given[14:], "y")[0].equals(months[14:])


def test_opening_at_half_past_is_no_stray():
    times = pd.date_range("2024-01-01", periods=48 * 30, freq="30min")
    given = times[(times.hour >= 8) & ((times.minute == 0) | (times.hour == 8))]
    assert infer_calendar(given).freq == "30min"


@pytest.mark.parametrize("seed", range(4))
def test_one_stray_stamp_is_named(calendar, seed):
    stamps, rng = bare(calendar[0]), np.random.default_rng(seed)
    at = [0, -1, *rng.integers(len(stamps), size=2)][seed]
    shift = pd.Timedelta(days=10 if stamps[1] - stamps[0] > pd.Timedelta(days=20) else 2)
    stray = stamps[at] + (shift if stamps[1] - stamps[0] > pd.Timedelta(days=5) else pd.Timedelta("7min"))
    with pytest.raises(ValueError, match=f"time {str(stray)[:16]}.*off the calendar.*from_table"):
        infer_calendar(stamps.delete(at).insert(0, stray))


@pytest.mark.parametrize("zone", ["America/New_York", "Europe/Berlin", "Australia/Sydney"])
@pytest.mark.parametrize("freq", ["D", "W", "MS"])
def test_local_midnights_in_utc_are_refused(zone, freq):
    with pytest.raises(ValueError, match=r"move by an hour from .*time zone"):
        infer_calendar(bare(pd.date_range("2024-01-01", periods=120, freq=freq, tz=zone).tz_convert("UTC")))


def test_dates_as_numbers_are_refused():
    with pytest.raises(ValueError, match="dates written as numbers"):
        infer_calendar(pd.Index([202311, 202312, 202401]))


@pytest.mark.parametrize("unit", ["min", "s", "ms", "ns"])
def test_raw_timestamps_are_refused(unit):
    since = pd.to_timedelta(np.random.default_rng(0).uniform(0, 100, 3000), "D").floor(unit).unique()
    with pytest.raises(ValueError, match=r"raw time stamps.*one per period"):
        infer_calendar(pd.Timestamp("2024-01-01") + since)


def test_offsets_from_utc_need_their_zone():
    hours = pd.date_range("2024-10-26", periods=72, freq="h", tz="Europe/Berlin")
    assert as_stamps(hours.astype(str), "Europe/Berlin").equals(hours)
    assert as_stamps(hours[:9].astype(str)).hour.tolist() == list(range(9))
    with pytest.raises(ValueError, match=r"different offsets.*time zone"):
        as_stamps(hours.astype(str))
    with pytest.raises(ValueError, match="'2024-01-01' has no offset"):
        as_stamps(pd.Index(["2024-01-01", "2024-01-02 00:00Z"]), "UTC")
