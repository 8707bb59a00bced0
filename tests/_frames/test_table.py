"""Logs, wide tables and time zones in `from_table`."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

from sktime_coherent import E2ETDForecaster, from_table

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def make_log(start="2024-01-01", days=91, n=20_000, seed=0):
    """Transactions from 8 to 20 o'clock, but never on a Sunday."""
    rng = np.random.default_rng(seed)
    at = pd.Timestamp(start) + pd.to_timedelta(24 * rng.integers(days, size=n) + rng.uniform(8, 20, n), "h")
    log = pd.DataFrame(
        {"at": at, "item": rng.choice(["a", "b"], n), "sold": rng.integers(1, 120, n, np.int8)}
    )
    return log[at.day_of_week < 6]


@pytest.mark.parametrize(
    ("freq", "label"),
    [
        ("15min", lambda at: at.floor("15min")),
        ("D", lambda at: at.normalize()),
        ("W", lambda at: at.to_period("W")),
        ("M", lambda at: at.to_period("M")),
        ("MS", lambda at: at.normalize().replace(day=1)),
        ("ME", lambda at: at.normalize().replace(day=at.days_in_month)),
    ],
)
def test_a_log_is_summed(freq, label):
    log, expected = make_log(n=3000), Counter()
    for at, item, sold in log.itertuples(index=False):
        expected[item, label(at)] += int(sold)
    assert from_table(log, time="at", keys="item", freq=freq)["sold"].to_dict() == expected


def test_weeks_that_the_log_covers_in_part_are_left_out():
    log = make_log("2024-01-04", days=91)
    with pytest.warns(UserWarning, match="Partial period") as caught:
        y = from_table(log, time="at", keys="item", freq="W")
    assert [str(w.message).split()[8][:10] for w in caught] == ["2024-01-01", "2024-04-01"]
    assert len(y) == 2 * 12
    np.testing.assert_allclose(E2ETDForecaster().fit(y, fh=1).predict(), y["sold"].mean(), rtol=0.1)


def test_a_day_that_ends_at_noon_is_left_out_but_whole_ones_stay():
    log = make_log(days=90)
    assert from_table(log, time="at", values="sold", freq="D").index[-1] == pd.Timestamp("2024-03-30")
    with pytest.warns(UserWarning, match="only part of 2024-03-30"):
        from_table(log[log["at"] < "2024-03-30 12:00"], time="at", values="sold", freq="D")


def test_each_column_is_gathered_in_its_own_way():
    table = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=14), "sold": 1.0, "price": range(14)})
    table = table.assign(out=table.index.isin([3, 4]), sold=table["sold"].mask(table.index == 9))
    found = from_table(table, time="day", freq="W", how={"price": "mean"})
    np.testing.assert_array_equal(found.astype(float), [[7, 3, 1], [np.nan, 10, 0]])


@pytest.mark.parametrize(("freq", "counts"), [("h", [4] * 73), ("D", [96, 100, 96])])
def test_mixed_offsets_and_the_long_day(freq, counts):
    times = pd.date_range("2024-10-26", "2024-10-28 23:45", freq="15min", tz="Europe/Berlin")
    table = pd.DataFrame({"time": times.astype(str), "n": 1})
    assert from_table(table, time="time", freq=freq, tz="Europe/Berlin")["n"].tolist() == counts


def test_local_midnights_in_utc_come_back():
    days = pd.date_range("2024-03-01", periods=40, tz="America/New_York")
    table = pd.DataFrame({"day": days.tz_convert("UTC"), "n": 1})
    assert from_table(table, time="day", tz="America/New_York").index.equals(days)


def test_wide_tables(shop):
    names = {"time": "date", "keys": ["store", "dept", "item"], "values": "sales"}
    by_time = shop["sales"].unstack().rename(columns=lambda day: str(day.date()))
    for table in (by_time, by_time.reset_index()):
        pd.testing.assert_frame_equal(from_table(table, wide="times", **names), shop)
    one = shop.loc["A"].loc["x"]
    by_series = one["sales"].unstack("item").reset_index()
    pd.testing.assert_frame_equal(
        from_table(by_series, time="date", keys="item", values="sales", wide="series"), one
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"freq": "D"}, "'item' has no sum.*'[ab]'"),
        ({"keys": "item", "freq": "2W"}, "freq must be"),
        ({"keys": "item", "freq": "7min"}, "freq must be"),
        ({"keys": "item", "freq": "D", "how": "median"}, "how must be"),
        ({"tz": "Europe/Berlin"}, "no offset"),
        ({"keys": "item", "wide": "times"}, "'at' is neither a date"),
        ({"keys": "item", "values": ["item"]}, "twice"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        from_table(make_log(n=100), time="at", **options)


def test_a_week_that_the_feed_mostly_missed_is_unknown():
    log = make_log()
    with pytest.warns(UserWarning, match="Missed periods.*2024-02-05"):
        y = from_table(
            log[~log["at"].between("2024-02-06", "2024-02-10")], time="at", values="sold", freq="W"
        )
    assert list(y.index[y["sold"].isna()]) == [pd.Period("2024-02-05", "W")]
