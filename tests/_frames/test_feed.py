"""Missed periods, stray dates and absurd values."""

import warnings

import numpy as np
import pandas as pd
import pytest

from sktime_coherent import aggregate
from sktime_coherent._frames.panel import read_history, read_stamps
from sktime_coherent._frames.sales import read_sales

DAYS = pd.date_range("2024-01-01", periods=140)


def frame(values, days=DAYS):
    index = pd.MultiIndex.from_product([range(len(values)), list(days)], names=["item", "date"])
    return pd.DataFrame({"sold": np.ravel(values).astype(float)}, index)


def counts(mean, n_series=20, n_days=140, seed=0):
    return np.random.default_rng(seed).poisson(mean, (n_series, n_days)).astype(float)


def dates(y):
    return y.index.get_level_values("date")


def read(*parts):
    sales = None
    for y in parts:
        cutoff = (
            read_history(*read_stamps(y.index, "y")[:2])[0][-1:] if sales is None else cutoff_after(sales, y)
        )
        sales = read_sales(y, cutoff, sales)
    return sales.bottom.values


def cutoff_after(sales, y):
    return pd.date_range(max(sales.bottom.calendar[-1], dates(y).max()), periods=1)


def test_days_that_the_feed_missed_are_unknown():
    values = counts(3)
    y = frame(values)
    with pytest.warns(UserWarning, match="Missed periods.* 3 period.*2024-02-20"):
        found = read(y[~dates(y).isin(DAYS[50:53])])
    values[:, 50:53] = np.nan
    np.testing.assert_array_equal(found, values)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("mean", "n_series"), [(0.3, 1), (0.1, 8), (1, 2), (0.02, 60)])
def test_days_that_are_empty_by_chance_are_zeros(mean, n_series, seed):
    values = counts(mean, n_series, seed=seed)
    values[:, [0, -1]] = 1
    y = frame(values)
    np.testing.assert_array_equal(read(y[y["sold"] > 0]), values)


@pytest.mark.filterwarnings("error")
def test_sundays_and_christmas_recur_and_so_are_zeros():
    days = pd.date_range("2021-01-04", "2024-01-31")
    values = counts(5, n_days=len(days)) * ((days.day_of_week < 6) & (days.strftime("%m%d") != "1225"))
    y = frame(values, days)
    np.testing.assert_array_equal(read(y[y["sold"] > 0]), values)


def test_absurd_values_are_unknown_but_a_promotion_is_kept():
    values = counts(6)
    values[1, 30] = 90
    spoilt = values.copy()
    spoilt[0, [20, 90]], spoilt[7, 100] = 4006381333931, 99999
    with pytest.warns(UserWarning, match="Absurd values: y has 3 .*4006381333931 at item=0"):
        found = read(frame(spoilt))
    np.testing.assert_array_equal(found, np.where(spoilt == values, values, np.nan))


@pytest.mark.filterwarnings("error")
def test_a_peak_of_every_year_is_kept():
    days = pd.date_range("2021-01-01", "2023-12-31")
    values = counts(1, 3, len(days))
    values[0, days.strftime("%m%d") == "0214"] = [400, 450, 420]
    np.testing.assert_array_equal(read(frame(values, days)), values)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(8))
def test_the_reading_does_not_depend_on_how_the_rows_came(seed):
    rng, values = np.random.default_rng(seed), counts(4, seed=seed)
    values[rng.integers(20), rng.integers(60, 140)] = 1e9
    y = frame(values)
    y = y[~dates(y).isin(DAYS[rng.integers(40, 130) :][:4])]
    cuts = [DAYS[0], *np.sort(rng.choice(DAYS[50:], 4, replace=False)), DAYS[-1] + DAYS.freq]
    parts = [y[(dates(y) >= a) & (dates(y) < b)] for a, b in zip(cuts, cuts[1:], strict=False)]  # noqa: RUF007
    np.testing.assert_array_equal(read(*(part for part in parts if len(part))), read(y))


def test_late_rows_and_corrections_leave_no_trace():
    values = counts(4)
    y, spoilt = frame(values), frame(values)
    spoilt.loc[(3, DAYS[70]), "sold"] = 1e9
    late = dates(y).isin(DAYS[100:104])
    with warnings.catch_warnings(action="ignore"):
        found = read(spoilt[~late], y[late], y.loc[[(3, DAYS[70])]])
    np.testing.assert_array_equal(found, values)


@pytest.mark.parametrize("stray", ["2024-06-30", "2042-03-01", "2014-03-01", "1900-01-01"])
def test_a_stray_date_is_named(stray):
    y = pd.concat([frame(counts(3)), frame([[1]], pd.to_datetime([stray]))])
    for job in (read, aggregate):
        with pytest.raises(ValueError, match=f"{stray}.*stray"):
            job(y)


def test_series_on_different_weekdays_are_refused():
    weeks = pd.date_range("2023-01-02", periods=60, freq="7D")
    y = pd.concat({day: pd.DataFrame({"sold": 9.0}, weeks + pd.Timedelta(days=day)) for day in range(7)})
    with pytest.raises(ValueError, match=r"different calendars.*from_table"):
        read(y.rename_axis(["item", "date"]))


def test_sums_over_a_missed_day_are_unknown():
    y = frame(counts(3))
    total = aggregate(y[dates(y) != DAYS[60]]).loc["__total", "sold"]
    assert list(total.index[total.isna()]) == [DAYS[60]]


def test_a_total_without_series_below_it_is_refused():
    y = pd.concat(
        {"a": frame(counts(3, 2)), "b": frame(counts(3, 1)).rename({0: "__total"})}, names=["store"]
    )
    with pytest.raises(ValueError, match=r"store='b'.*no series below"):
        aggregate(y)


@pytest.mark.parametrize("freq", ["7D", "MS"])
def test_days_that_turn_into_weeks_or_months_are_refused(freq):
    days = DAYS.append(pd.date_range("2024-06-01", periods=4, freq=freq))
    with pytest.raises(ValueError, match="spacing of y changes"):
        read(frame(counts(9, 3, len(days)), days))


@pytest.mark.parametrize(("freq", "n"), [("D", 120), ("D", 500), ("B", 100), ("MS", 40)])
def test_swapped_days_and_months_are_refused(freq, n):
    days = [
        d.replace(day=d.month, month=d.day) if d.day <= 12 else d
        for d in pd.date_range("2021", None, n, freq)
    ]
    with pytest.raises(ValueError, match="day and month were swapped"):
        read(frame(counts(9, 3, n), days))


@pytest.mark.filterwarnings("ignore:Absurd")
def test_many_bar_codes_in_a_short_series():
    values = counts(9, 1)
    values[0, 5::15] = 4006381333931
    assert np.nanmax(read(frame(values))) < 30


@pytest.mark.filterwarnings("error")
def test_the_deepest_of_several_promotions_is_kept():
    values = counts(10, 1)
    values[0, [20, 45, 90, 111]] = 40, 90, 60, 700
    np.testing.assert_array_equal(read(frame(values)), values)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("n_series", [2, 200])
def test_a_peak_that_other_series_share_is_kept(n_series):
    values = counts(10, n_series)
    values[:2, 100] = 1400, 330
    np.testing.assert_array_equal(read(frame(values)), values)


@pytest.mark.parametrize("others", [[999, 999, 999], [35, 40, 30], [12_000, 9000, 11_000]])
def test_a_code_a_busy_day_or_another_unit_shares_no_peak(others):
    values = counts(10)
    values[:4, 100] = max(*others, 999), *others
    with pytest.warns(UserWarning, match="Absurd"):
        assert np.isnan(read(frame(values))[0, 100])


@pytest.mark.filterwarnings("error")
def test_two_deep_promotions_are_kept():
    values = counts(10, 1)
    values[0, [33, 120]] = 700, 1100
    np.testing.assert_array_equal(read(frame(values)), values)


@pytest.mark.filterwarnings("ignore:Absurd")
def test_a_peak_comes_back_once_other_series_report_theirs():
    values = counts(10)
    values[:3, -1] = 900, 300, 400
    y = frame(values)
    late = y.index.isin([(1, DAYS[-1]), (2, DAYS[-1])])
    assert np.isnan(read(y[~late])[0, -1])
    np.testing.assert_array_equal(read(y[~late], y[late]), values)
