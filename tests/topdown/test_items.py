"""Promotions, closures, seasons and launches under default settings, on data whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sktime_coherent import E2ETDForecaster, ICGPSNewsvendor

DAYS = pd.date_range("2021-03-01", periods=1500)


def long(values, name="sales", times=DAYS):
    index = pd.MultiIndex.from_product([range(len(values)), times[: values.shape[1]]], names=["item", "date"])
    return pd.DataFrame({name: values.ravel()}, index)


def fitted(means, past, times=DAYS, columns=None, **params):
    X = (
        pd.concat([long(values, name, times) for name, values in columns.items()], axis=1)
        if columns
        else None
    )
    y = long(np.random.default_rng(1).poisson(means[:, :past]), times=times)
    return E2ETDForecaster(n_samples=400, **params).fit(y, X=X, fh=range(1, means.shape[1] - past + 1))


def mean(model):
    return model.predict()["sales"].unstack().to_numpy()


def draws(model):
    return model.predict_samples()["sales"].unstack("sample").to_numpy()


def weeks_on_offer(n_items, n_weeks):
    return np.repeat(np.random.default_rng(2).random((n_items, n_weeks)) < 0.2, 7, axis=1) * 1.0


@pytest.mark.parametrize("params", [{}, {"forecaster": "ets", "upper": "total"}])
def test_a_what_if_moves_the_total_by_volume_and_leaves_other_items(params):
    offer = weeks_on_offer(150, 41)
    offer[:, 280:] = np.arange(150)[:, None] < 3
    truth = np.r_[[300] * 3, [3] * 147][:, None] * (1 + offer)
    found = mean(fitted(truth, 280, columns={"offer": offer}, **params))
    assert_allclose(
        [found[:3].sum(), found[3:].sum()], [truth[:3, 280:].sum(), truth[3:, 280:].sum()], rtol=0.07
    )


def test_each_item_has_its_own_elasticity():
    rng = np.random.default_rng(0)
    price, elasticity = rng.choice([2.0, 1.8, 1.5], (40, 201)), rng.uniform(-3, -0.3, (40, 1))
    price[:, 200] = 1.5
    truth = 40 * (price / 2) ** elasticity
    assert_allclose(mean(fitted(truth, 200, columns={"price": price})), truth[:, 200:], rtol=0.12)


def test_the_dip_after_a_promotion():
    offer = (np.random.default_rng(0).random((30, 152)) < 0.15) * 1.0
    offer[:, 149:] = [1, 0, 0]
    truth = 200 * (1 + offer) * (1 - 0.3 * np.roll(offer, 1, axis=1))
    model = fitted(truth, 150, pd.date_range("2021-01-04", periods=152, freq="W-MON"), {"offer": offer})
    assert_allclose(mean(model).mean(axis=0), [140, 200], rtol=0.05)


@pytest.mark.parametrize("n_stores", [12, 650])
def test_closed_stores_sell_nothing_and_reopen_at_their_level(n_stores):
    is_open = np.ones((n_stores, 214))
    is_open[0, 120:200] = is_open[1, 205:] = is_open[2, 30:50] = 0
    found = mean(fitted(500 * is_open, 200, columns={"open": is_open}))
    assert (found[is_open[:, 200:] == 0] == 0).all()
    assert_allclose(found[is_open[:, 200:] == 1], 500, rtol=0.06)


def test_a_closure_that_the_history_cannot_show_is_named():
    is_open = np.ones((5, 103))
    is_open[3, 101] = 0
    found = mean(fitted(50 * is_open, 100, columns={"open": is_open}, available="open"))
    assert found[3, 1] == 0
    assert_allclose(found[is_open[:, 100:] == 1], 50, rtol=0.15)
    with pytest.raises(ValueError, match="'opened', but no X with that column"):
        fitted(50 * is_open, 100, columns={"open": is_open}, available="opened")
    with pytest.raises(ValueError, match="0 and 1 alone"):
        fitted(50 * is_open, 100, columns={"open": 2 * is_open}, available="open")
    with pytest.raises(ValueError, match="Static shares know no availability"):
        fitted(50 * is_open, 100, columns={"open": is_open}, available="open", shares="static")


@pytest.mark.parametrize("n_items", [10, 700])
@pytest.mark.parametrize("like", [None, {1: 0}])
def test_a_launch_starts_from_its_like_item_or_its_peers_with_a_wide_band(n_items, like):
    level, listed = np.r_[30.0, 0, np.full(n_items - 2, 10)][:, None], np.ones((n_items, 107))
    listed[1, :100] = 0
    model = fitted(level * listed, 100, columns={"listed": listed}, available="listed", like=like)
    found = mean(model).mean(axis=1)
    assert found[1] == pytest.approx(30 if like else level.sum() / (n_items - 1), rel=0.2)
    assert found[2:].mean() == pytest.approx(10, rel=0.05)
    low, high = model.predict_quantiles(alpha=[0.05, 0.95]).loc[1].mean()
    assert low < 0.4 * found[1] and high > 2 * found[1]


@pytest.mark.parametrize("lately", ["delisted", "sold out", "on offer", "in season"])
def test_a_launch_takes_the_level_of_its_like_item_and_not_its_circumstances(lately):
    past = 920 if lately == "in season" else 203
    offer, listed = np.zeros((6, past + 7)), np.ones((6, past + 7))
    offer[1:, :196], listed[0, :past] = weeks_on_offer(5, 28), 0
    listed[1, 140:] = lately != "delisted"
    offer[1, 170:203] = lately == "on offer"
    season = 1 + 0.5 * np.sin(2 * np.pi * np.arange(past + 7) / 365.25 - 1.5) * (lately == "in season")
    truth = np.array([[200], [200], *[[50]] * 4]) * listed * (1 + 2 * offer) * season
    truth *= np.where(DAYS[: past + 7].dayofweek == 6, 2, 1)
    truth[1, 140:] *= lately != "sold out"
    model = fitted(truth, past, columns={"listed": listed, "offer": offer}, available="listed", like={0: 1})
    assert mean(model)[0].sum() == pytest.approx(truth[0, past:].sum(), rel=0.12)


def test_an_unknown_like_item_is_named():
    with pytest.raises(ValueError, match="like pairs 1 with 99"):
        fitted(np.full((3, 31), 5), 30, like={1: 99})


@pytest.mark.parametrize("past", [1215, 1280])
def test_a_few_summer_items_among_many_others(past):
    truth = np.full((120, past + 21), 3.0)
    truth[:6] = 15 * DAYS[: past + 21].month.isin([7, 8])
    found, truth = mean(fitted(truth, past)), truth[:, past:]
    assert found[:6].mean() == pytest.approx(truth[:6].mean(), rel=0.25, abs=0.7)
    assert found[6:].mean() == pytest.approx(3, rel=0.06)


@pytest.mark.parametrize("params", [{}, {"forecaster": "ets"}])
def test_hours_follow_the_wall_clock_and_the_week(params):
    hours = pd.date_range("2024-02-05", "2024-04-07 23:00", freq="h", tz="Europe/Berlin")
    truth = np.tile(np.where(hours.hour == 12, 200, 20) * np.where(hours.dayofweek == 5, 2, 1), (3, 1))
    past = len(hours) - 240
    assert_allclose(mean(fitted(truth, past, hours, **params)), truth[:, past:], rtol=0.2)


def test_a_weekly_pattern_survives_many_unknown_days():
    rng = np.random.default_rng(0)
    truth = np.full((650, 147), 10.0)
    truth[0] *= np.where(DAYS[:147].dayofweek == 5, 5, 1)
    sales = rng.poisson(truth[:, :140]).astype(float)
    sales[0, rng.random(140) < 0.5] = np.nan
    found = mean(E2ETDForecaster(n_samples=400).fit(long(sales), fh=range(1, 8)))
    assert_allclose(found[0], truth[0, 140:], rtol=0.3)


@pytest.mark.parametrize("sign", [1, -1])
def test_complements_and_substitutes_keep_their_correlation(sign):
    rng = np.random.default_rng(0)
    truth, shock = np.full((650, 201), 20.0), rng.normal(0, 7, 201).clip(-18, 18)
    truth[0] += shock
    truth[1] += sign * shock
    assert np.corrcoef(draws(fitted(truth, 200))[:2])[0, 1] == pytest.approx(sign * 0.7, abs=0.2)
    assert abs(np.corrcoef(draws(fitted(truth, 200, copula="independent"))[:2])[0, 1]) < 0.15


def test_each_series_keeps_its_unit_and_a_steady_count_its_narrow_band():
    sales = np.random.default_rng(0).poisson(5, (650, 100)).astype(float)
    sales[0], sales[1], sales[2] = 4, 6 * sales[1], 0.37 * sales[2]
    found = draws(E2ETDForecaster(n_samples=400).fit(long(sales), fh=1))
    assert np.quantile(found[0], [0.05, 0.95]).tolist() == [4, 4]
    assert (found[1] % 6 == 0).all() and (found[3:] % 1 == 0).all()
    assert found[2].mean() == pytest.approx(1.85, rel=0.2)


@pytest.mark.parametrize("lift", [4, -0.7])
def test_a_single_campaign_is_learnt(lift):
    campaign = np.zeros((30, 121))
    campaign[:, 100:106] = campaign[:, 120] = 1
    found = mean(fitted(20 * (1 + lift * campaign), 120, columns={"campaign": campaign}))
    assert found.mean() == pytest.approx(20 * (1 + lift), rel=0.15)


def test_days_open_in_a_week_scale_its_sales_and_close_it_at_zero():
    days = np.random.default_rng(0).choice([6, 6, 6, 5, 4, 0], (20, 103))
    days[:, 100:] = [6, 3, 0]
    found = mean(
        fitted(200.0 * days, 100, pd.date_range("2021-01-04", periods=103, freq="W-MON"), {"days": days})
    )
    assert_allclose(found.mean(axis=0), [1200, 600, 0], rtol=0.05)


@pytest.mark.parametrize("n_items", [5, 650])
def test_a_product_that_stopped_selling_months_ago_is_not_expected_back(n_items):
    truth = np.full((n_items, 314), 200.0)
    truth[0, 210:] = 0
    found = mean(fitted(truth, 300))
    assert found[0].max() < 3
    assert_allclose(found[1:].mean(), 200, rtol=0.02)


@pytest.mark.parametrize("named", [None, "open"])
def test_stores_that_close_for_the_first_time_give_nothing_to_the_others(named):
    is_open = np.ones((650, 307))
    is_open[:, [40, 200]] = is_open[:200, 300:] = 0
    y, X = long(np.random.default_rng(0).poisson(20 * is_open[:, :300])), long(is_open, "open")
    model = E2ETDForecaster(available=named, n_samples=200).fit(y, X=X.loc[y.index], fh=range(1, 8))
    found = model.predict(X=X.drop(y.index))["sales"].unstack().to_numpy()
    assert_allclose([found[:200].max(), found[200:].mean()], [0, 20], rtol=0.03)


WEEKS = pd.date_range("2021-01-03", periods=220, freq="W")


def test_growth_is_no_yearly_pattern_and_partly_goes_on():
    years = np.arange(130) / 52
    rates = np.tile([0.3, -0.3], 20)[:, None]
    truth = 2000 * np.exp(rates * years) * (1 + 0.3 * np.sin(2 * np.pi * years))
    ratio = (mean(fitted(truth, 104, WEEKS, upper=[()])) / truth[:, 104:]).mean(axis=1)
    standing_still = 0.3 * (years[104:] - years[103]).mean()
    assert np.abs(np.log(ratio)).mean() < 0.5 * standing_still


@pytest.mark.parametrize("times", [DAYS, WEEKS])
def test_a_peak_moves_with_easter(times):
    sundays = pd.to_datetime(["2021-04-04", "2022-04-17", "2023-04-09", "2024-03-31"])
    before = times.isin([sunday - pd.Timedelta(days=days) for sunday in sundays for days in range(1, 8)])
    truth = np.full((30, 1), 500.0) * (1 + before * np.tile([0.6, 0], 15)[:, None])
    past, end = times.searchsorted(["2024-03-10", "2024-04-20"])
    found = mean(fitted(truth[:, :end], past, times, upper=[()]))
    np.testing.assert_allclose(found.reshape(15, 2, -1).mean(axis=0), truth[:2, past:end], rtol=0.05)


def test_a_price_index_does_not_carry_chance_drift_on():
    rng = np.random.default_rng(0)
    truth = 1000 * np.exp((rng.normal(0, 0.005, (60, 1)) * (np.arange(117) < 78)).cumsum(axis=1))
    index = 100 + np.arange(117) * rng.uniform(0.1, 0.3, (60, 1))
    with_index = fitted(truth, 78, WEEKS, {"index": index}, random_state=0)
    np.testing.assert_allclose(mean(with_index), mean(fitted(truth, 78, WEEKS, random_state=0)), rtol=0.01)


@pytest.mark.parametrize("last_sale", [100, 125, 140, 152])
def test_the_zeros_after_a_last_sale_do_not_change_an_items_lift(last_sale):
    offer = np.zeros((6, 210))
    offer[:, :196] = weeks_on_offer(6, 28)
    truth = 200 * (1 + 2 * offer)
    truth[1, last_sale:] = 0
    lifts = fitted(truth, 203, columns={"offer": offer}).learned_effects()["offer", "lift"]
    np.testing.assert_allclose(lifts, 2, atol=0.12)


@pytest.mark.parametrize(
    ("past", "first", "last"), [(120, 4, 1), (120, 8, 1), (120, 35, 5), (120, 60, 20), (800, 360, 328)]
)
def test_a_store_is_back_at_its_level_after_an_outage(past, first, last):
    truth = np.full((3, past + 20), 200.0)
    truth[1, past - first : past - last] = 0
    np.testing.assert_allclose(mean(fitted(truth, past, random_state=0)), 200, rtol=0.1)


def test_a_holiday_in_every_year_is_no_outage():
    truth = np.full((3, 1120), 200.0)
    truth[1, (DAYS.month == 3)[:1120]] = 0
    assert mean(fitted(truth, 1085, random_state=0))[1, 18:].mean() < 40


@pytest.mark.parametrize("lift", [0.5, 1.5, 3])
def test_the_days_before_easter_are_learnt_from_three_years(lift):
    saturdays = pd.to_datetime(["2021-04-03", "2022-04-16", "2023-04-08", "2024-03-30"])
    is_peak = DAYS.isin(saturdays) | DAYS.isin(saturdays - pd.Timedelta(days=1))
    past = DAYS.get_loc("2024-03-25")
    truth = np.tile(200 * np.where(is_peak, lift, 1)[: past + 10], (20, 1))
    assert_allclose(mean(fitted(truth, past)).mean(axis=0), truth[0, past:], rtol=0.06)
    sales = long(np.random.default_rng(1).poisson(truth[:, :past]))
    demand = ICGPSNewsvendor().fit(sales, fh=range(1, 11)).predict_demand()
    assert_allclose(demand["sales"].unstack().mean(), truth[0, past:], rtol=0.06)


def test_a_peak_that_was_seen_once_has_a_wider_band_than_one_that_has_recurred():
    def width(past):
        truth = np.tile(2000 * np.where(DAYS.dayofyear // 7 == 30, 1.5, 1)[: past + 20], (30, 1))
        low, high = fitted(truth, past, upper=[()]).predict_quantiles(alpha=[0.05, 0.95]).xs(0).to_numpy().T
        return (high / low)[truth[0, past:] > 2000].mean()

    assert width(DAYS.get_loc("2022-07-20")) > 1.5 > 1.25 > width(DAYS.get_loc("2024-07-20"))
