"""Histories whose orders a shop would check first, against the laws that made them."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import stats

from sktime_coherent import CensoredDemandImputer, ICGPSNewsvendor
from sktime_coherent.evaluation import simulate_orders

DAYS = pd.date_range("2024-01-01", periods=240)
HOURS = pd.date_range("2024-02-25", periods=24 * 42, freq="h", tz="Europe/London")
WORKING = pd.bdate_range(
    "2024-01-01", periods=150, freq="C", holidays=pd.date_range("2024-01-02", periods=20, freq="9D")
)


def poisson(mean, times, seed=0):
    return pd.Series(np.random.default_rng(seed).poisson(mean, len(times)), times)


@pytest.mark.parametrize("mean", [3, 200, 1e5])
@pytest.mark.parametrize(("silence", "level"), [(35, 0.9), (90, 0.98)])
def test_a_product_that_stopped_selling_is_not_ordered(mean, silence, level):
    y = poisson(mean * (np.arange(240) < 240 - silence), DAYS)
    assert not ICGPSNewsvendor(level, 1 - level).fit(y, fh=[1, 7, 28]).predict().any()


def test_a_product_that_sells_again_is_soon_ordered_in_full():
    demand = poisson(50 * ((np.arange(240) < 150) | (np.arange(240) >= 210)), DAYS)
    assert simulate_orders(ICGPSNewsvendor(), demand, warm_up=205)["order"][-10:].between(50, 90).all()


PATTERNS = {
    "a rush hour": (HOURS, 168, lambda t: np.where(t.hour == 12, 600, 200)),
    "a rush on Fridays": (HOURS, 168, lambda t: np.where((t.hour == 20) & (t.dayofweek == 4), 120, 30)),
    "opening hours": (
        HOURS,
        168,
        lambda t: t.hour.isin(range(8, 18)) * np.array([50, 50, 50, 50, 60, 90, 0])[t.dayofweek],
    ),
    "two weeks of them": (HOURS[-528:], 168, lambda t: 300 * t.hour.isin(range(8, 18)) * (t.dayofweek < 6)),
    "a market day": (DAYS, 7, lambda t: np.where(t.dayofweek == 5, 6000, 200)),
    "working days with holidays": (WORKING, 10, lambda t: np.where(t.dayofweek == 4, 250, 100)),
}


@pytest.mark.parametrize("name", PATTERNS)
def test_orders_follow_a_sharp_season_by_the_wall_clock(name):
    times, horizon, mean = PATTERNS[name]
    model = ICGPSNewsvendor().fit(poisson(mean(times[:-horizon]), times[:-horizon]), fh=range(1, horizon + 1))
    best = stats.poisson(mean(times[-horizon:])).ppf(0.9)
    np.testing.assert_allclose(model.predict().loc[times[-horizon:]], best, rtol=0.25)
    assert model.predict().sum() == pytest.approx(best.sum(), rel=0.05)


def test_a_sold_out_rush_hour_is_completed_as_one():
    demand, stock = poisson(np.where(HOURS.hour == 12, 300, 50), HOURS), np.where(HOURS.hour == 12, 330, 58)
    stock[(HOURS.hour == 12) & (HOURS.day % 5 == 0)] = 100
    X = pd.DataFrame({"stockout": demand >= stock})
    completed = CensoredDemandImputer(method="mean").fit_transform(demand.clip(upper=stock), X)
    np.testing.assert_allclose(completed[stock == 100], 300, rtol=0.12)


@pytest.mark.parametrize("policy", ["myopic", "path"])
def test_updates_of_hours_equal_one_fit(policy):
    y = poisson(PATTERNS["opening hours"][2](HOURS), HOURS)
    X = pd.DataFrame({"stockout": y >= 70})
    model = ICGPSNewsvendor(policy=policy, lookahead=5, n_samples=20).fit(
        y[:30].clip(upper=70), X[:30], fh=range(1, 30)
    )
    for start, stop in zip(
        *(np.array([30, 31, 200, 530, 531, 600, 843, 850, 1008])[cut] for cut in (np.s_[:-1], np.s_[1:])),
        strict=True,
    ):
        model.update(y[start:stop].clip(upper=70), X[start:stop])
    once = model.clone().fit(y.clip(upper=70), X, fh=range(1, 30))
    assert_frame_equal(model.predict_samples(), once.predict_samples())
    assert model.predict().equals(once.predict())


@pytest.mark.parametrize("sales", [10, 100.5])
@pytest.mark.parametrize("n_days", [3, 120])
def test_a_line_that_always_sells_out_rises_in_steps(sales, n_days):
    y, X = pd.Series(sales, DAYS[:n_days]), pd.DataFrame({"stockout": True}, DAYS[:n_days])
    assert sales < ICGPSNewsvendor().fit(y, X, fh=1).predict().item() <= 3 * sales
    assert sales < CensoredDemandImputer().fit_transform(y, X).mean() < 2 * sales


def test_the_steps_soon_reach_a_far_higher_demand():
    orders = simulate_orders(ICGPSNewsvendor(), poisson(300, DAYS[:75]), first_order=10, warm_up=60)["order"]
    assert (orders / orders.shift(fill_value=10)).max() <= 3
    assert orders[8:].between(300, 420).all()


def test_flags_beside_a_stock_column_are_no_covariate(data, flags):
    X = flags.assign(stock=data.y["sales"] + 3 * ~flags["stockout"])
    both, alone = (ICGPSNewsvendor(stock="stock").fit(data.y, part, fh=1) for part in (X, X[["stock"]]))
    assert_frame_equal(both.predict(), alone.predict())


RECORDS = {
    "hours": lambda sales, out, noise: out * noise,
    "on_offer": lambda sales, out, noise: sales + ~out * noise,
    "closing": lambda sales, out, noise: ~out * noise,
    "in_stock": lambda sales, out, noise: ~out,
}


@pytest.mark.parametrize("name", RECORDS)
@pytest.mark.parametrize("estimator", [ICGPSNewsvendor, CensoredDemandImputer])
def test_a_record_of_stockouts_is_refused_as_a_covariate(data, estimator, name):
    noise = np.random.default_rng(0).integers(1, 9, len(data.y))
    X = data.X.assign(**{name: RECORDS[name](data.y["sales"], data.X["stockout"], noise)})
    with pytest.raises(ValueError, match=f"'{name}' of X tells which periods sold out"):
        estimator().fit(data.y, X)
    estimator(covariates=["promotion", name]).fit(data.y, X)


def test_a_promotion_that_always_sells_out_stays_a_covariate():
    promotion = np.arange(240) % 9 == 4
    demand = poisson(20 + 40 * promotion, DAYS)
    X = pd.DataFrame({"stockout": demand >= 29, "promotion": promotion})
    model = ICGPSNewsvendor().fit(demand[:238].clip(upper=29), X[:238], fh=[1, 2])
    assert model.predict(X=X[238:]).tolist() > [40, 0]


@pytest.mark.parametrize("mean", [4, 80])
def test_the_hours_out_of_stock_tell_how_much_was_lost(long, mean):
    rng, shape = np.random.default_rng(0), (30, 120)
    demand = rng.poisson(mean * rng.gamma(5, 0.2, shape))
    stock = np.ceil(mean * rng.uniform(0.4, 1.2, shape))
    ran_out_at = rng.beta(stock, np.maximum(demand - stock + 1, 1))  # customers come evenly over the day
    y, hours = long(np.minimum(demand, stock)), long((demand >= stock) * 12 * (1 - ran_out_at), "hours")
    timed = CensoredDemandImputer(hours_out="hours", opening_hours=12, method="mean").fit_transform(y, hours)
    flagged = CensoredDemandImputer("hours", method="mean").fit_transform(y, hours > 0)
    with_hours, without = (np.abs(part["sales"] - demand.ravel()).mean() for part in (timed, flagged))
    assert with_hours < (0.9 if mean == 4 else 0.5) * without
    assert timed["sales"].mean() == pytest.approx(demand.mean(), rel=0.04)

    model, old = ICGPSNewsvendor(hours_out="hours", opening_hours=12), y.index.codes[1] < 100
    orders = model.fit(y, hours, fh=1).predict()
    assert orders["sales"].mean() == pytest.approx(np.quantile(demand, 0.9), rel=0.1)
    assert_frame_equal(model.fit(y[old], hours[old], fh=1).update(y[~old], hours[~old]).predict(), orders)
    with pytest.raises(ValueError, match=r"from 0 to opening_hours=3, but is .* at series=0"):
        model.set_params(opening_hours=3).fit(y, hours)
    with pytest.raises(ValueError, match="opening_hours must be"):
        model.set_params(opening_hours=None).fit(y, hours)


@pytest.mark.parametrize(("mean", "underage", "order"), [(3, 9, 12), (3, 1, 0), (26, 9, 36), (26, 1, 24)])
def test_a_unit_that_the_sales_contradict_rounds_the_order_by_its_cost(mean, underage, order):
    costs = [
        stats.poisson(mean).expect(lambda d, q=q: np.maximum(q - d, underage * (d - q)))
        for q in range(0, 60, 12)
    ]
    model = ICGPSNewsvendor(underage, 1, unit=12).fit(poisson(mean, DAYS), fh=1)
    assert model.predict().item() == order == 12 * np.argmin(costs)
    assert model.predict_demand().item() == pytest.approx(mean, rel=0.1)


def test_totals_count_the_demand_so_far_and_not_the_sales(data, flags):
    model = ICGPSNewsvendor(n_samples=50).fit(data.y, flags, fh=1)
    so_far = model.predict_totals({"week": DAYS[64:71]}).to_numpy() - model.predict_demand().to_numpy()
    completed = CensoredDemandImputer(method="mean").fit_transform(data.y, flags)
    np.testing.assert_allclose(so_far[:, 0], completed["sales"].unstack().iloc[:, -6:].sum(axis=1))
    np.testing.assert_allclose(model.predict_demand(), model.predict_proba().mean())


def test_monthly_slow_movers_cost_less_than_a_years_quantile():
    rng, months = np.random.default_rng(0), pd.period_range("2021-01", periods=41, freq="M")
    rate = rng.gamma(1, 1, (600, 1)) * np.exp(-rng.uniform(0, 0.05, (600, 1)) * np.arange(41))
    demand = pd.DataFrame(rng.poisson(rate * rng.gamma(0.7, 1 / 0.7, rate.shape)), columns=months)
    orders = ICGPSNewsvendor().fit(demand.iloc[:, :-1].stack(), fh=1).predict().to_numpy()
    simple = np.quantile(demand.iloc[:, -13:-1], 0.9, axis=1, method="inverted_cdf")
    coming = rng.poisson(rate[:, -1] * rng.gamma(0.7, 1 / 0.7, (200, 600)))
    ours, theirs = (np.maximum(9 * (coming - order), order - coming).mean() for order in (orders, simple))
    assert ours < theirs
