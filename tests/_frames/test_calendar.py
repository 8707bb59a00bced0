import pandas as pd
import pytest

from sktime_coherent._frames.calendar import following, infer_calendar, seasonal_period


@pytest.mark.parametrize("tz", [None, "Europe/Berlin"])
@pytest.mark.parametrize(
    ("freq", "period"),
    [
        ("15min", 96),
        ("h", 24),
        ("D", 7),
        ("B", 5),
        ("W-WED", 52),
        ("MS", 12),
        ("ME", 12),
        ("QS-MAR", 4),
        ("YS", 1),
    ],
)
def test_calendar_is_inferred_across_gaps(freq, period, tz):
    stamps = pd.date_range("2024-03-30", periods=43, freq=freq, tz=tz)
    calendar = infer_calendar(pd.DatetimeIndex(stamps[:40].delete([3, 4, 17]), freq=None))
    assert list(calendar) == list(stamps[:40])
    assert list(following(calendar, 3)) == list(stamps[40:])
    assert seasonal_period(calendar) == period


def test_months_stamped_in_their_middle():
    calendar = infer_calendar(pd.to_datetime(["2024-01-15", "2024-02-15", "2024-04-15"]))
    assert (len(calendar), following(calendar, 1)[0]) == (4, pd.Timestamp("2024-05-15"))


def test_dates_as_numbers_are_refused():
    with pytest.raises(ValueError, match="dates written as numbers"):
        infer_calendar(pd.Index([202311, 202312, 202401]))


def test_raw_timestamps_are_refused():
    with pytest.raises(ValueError, match="one per period"):
        infer_calendar(pd.to_datetime(["2020-01-01 10:00:01", "2020-01-01 10:00:02", "2024-01-01 00:00:00"]))
