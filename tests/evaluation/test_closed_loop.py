"""The closed loop for goods that keep."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sktime.forecasting.naive import NaiveForecaster

from sktime_coherent import ICGPSNewsvendor, OrderPlanner
from sktime_coherent.datasets import make_stockouts
from sktime_coherent.evaluation import NewsvendorCost, simulate_orders, summarise_orders
from sktime_coherent.newsvendor import baselines

DEMAND = pd.Series([0, 3, 9, 1, 0, 7, 2])


def by_hand(**terms):
    return simulate_orders(lambda *seen: 10, DEMAND, warm_up=1, terms={"lead_time": 1, **terms}, on_hand=4)


def test_a_game_worked_by_hand():
    played = by_hand(pack_size=4)
    assert played["order"].tolist() == [8, 4, 8, 0, 0, 8]
    assert played["stock"].tolist() == [1, 0, 3, 11, 4, 2]
    assert played["stockout"].tolist() == [False, True, False, False, False, False]
    played = by_hand(backorders=True, review_period=3)
    assert played["order"].tolist() == [6, 0, 0, 13, 0, 0]
    assert played["stock"].tolist() == [1, -2, -3, -3, 3, 1]
    assert summarise_orders(played).iloc[0].tolist() == pytest.approx([77, 19 / 22, 4 / 6, 5 / 6, 0, 2])
    played = by_hand(shelf_life=2, waste_cost=5, min_order=8)
    assert played["order"].tolist() == [8, 8, 8, 0, 8, 8]
    assert played["waste"].tolist() == [1, 0, 0, 7, 1, 0]
    assert played["cost"].tolist() == [6, 9, 7, 50, 6, 6]


def test_a_base_stock_policy_costs_what_the_textbook_says(long):
    demand, law = long(np.random.default_rng(0).poisson(5, (200, 160))), stats.poisson(15)
    policy, terms = baselines.BaseStock(0.9, periods=3, window=100), {"lead_time": 2, "backorders": True}
    played = simulate_orders(policy, demand, warm_up=100, terms=terms).groupby("series").tail(55)
    assert played["cost"].mean() == pytest.approx(
        law.expect(lambda d: np.maximum(20 - d, 9 * (d - 20))), rel=0.05
    )
    history = np.array([[0, 0, 6, 0, 2, 4.0]]), None, np.array([[9, 9, 9, 0, 9, 9]])
    assert baselines.PeriodsOfCover(4, window=9)(*history) == [16]


def test_the_planner_gets_what_it_expects_and_beats_the_baselines():
    _, X, _, demand = make_stockouts(n_stores=4, n_items=10, n_days=130, horizon=0)
    terms = {"lead_time": 2, "review_period": 2, "shelf_life": 4, "holding_cost": 0.1, "waste_cost": 4}
    planner = OrderPlanner(ICGPSNewsvendor(n_samples=200), **terms)
    policies = {"planner": planner, "base": baselines.BaseStock(0.9, 4), "cover": baselines.PeriodsOfCover(5)}
    options = {"X": X[["promotion"]], "warm_up": 70}
    report = summarise_orders(
        {name: simulate_orders(one, demand, terms=planner, **options) for name, one in policies.items()}
    )
    assert report.loc["planner", "cost"] < 0.9 * report["cost"].drop("planner").min()
    played = simulate_orders(planner.set_params(fill_rate=0.95), demand, **options)
    assert 0.94 < summarise_orders(played.groupby(["store", "item"]).tail(56))["fill_rate"].item() < 0.97


def test_shared_limits_and_review_periods_hold_for_every_policy(data):
    review = pd.Series([1, 2, 3], pd.Index(["item_1", "item_2", "item_3"], name="item"))
    planner = OrderPlanner(lead_time=1, review_period=review, budget=50, pack_size=2, n_samples=50)
    for policy in (planner, baselines.PeriodsOfCover(4)):
        played = simulate_orders(policy, data.demand, warm_up=70, terms=planner)
        assert played["order"].groupby("date").sum().between(42, 50).all()
        assert not (played["order"] % 2).any()
        assert not played["order"][played.groupby(["store", "item"]).cumcount().mod(review) > 0].any()
    assert summarise_orders(played, by="store").index.tolist() == ["store_1", "store_2"]


def test_flagged_sales_are_completed_and_it_says_so():
    y, X, _, demand = make_stockouts(n_stores=3, n_items=8, n_days=120, horizon=0)
    policy = baselines.KaplanMeier(0.9, sp=7)
    with pytest.warns(UserWarning, match="sold out, so demand is taken for sales and completed"):
        played = simulate_orders(policy, y, X, warm_up=56)
    assert played["completed"].equals(X["stockout"].reindex(played.index))
    assert played["demand"].sum() == pytest.approx(demand.reindex(played.index).sum().item(), rel=0.04)
    assert summarise_orders(played)["completed"].item() == pytest.approx(played["completed"].mean())


def test_the_warm_up_is_seen_as_it_was_recorded(data):
    seen = []
    with pytest.warns(UserWarning, match="completed"):
        simulate_orders(lambda *history: seen.append(history) or 0, data.y, data.X, warm_up=69)
    sales, _, stock = seen[0]
    np.testing.assert_array_equal(sales, data.y["sales"].unstack().iloc[:, :69])
    np.testing.assert_array_equal(sales >= stock, data.X["stockout"].unstack().iloc[:, :69])


def test_a_newsvendor_plays_at_its_own_costs_and_refuses_a_lead_time(data):
    played = simulate_orders(ICGPSNewsvendor(4, 2), data.demand, warm_up=74)
    np.testing.assert_allclose(played["cost"], NewsvendorCost(4, 2).by_row(played["demand"], played["order"]))
    with pytest.raises(ValueError, match="OrderPlanner"):
        simulate_orders(NaiveForecaster(), DEMAND, warm_up=1, terms={"lead_time": 1})


def test_baselines_by_weekday_and_window():
    sales = np.random.default_rng(0).gamma(3, 4, (2, 66))
    history = sales, np.zeros(sales.shape, bool), sales + 1
    for policy, used in [
        (baselines.KaplanMeier(0.6, sp=7, window=8), sales[:, 10::7]),
        (baselines.SampleAverage(0.6, window=12), sales[:, -12:]),
    ]:
        np.testing.assert_array_equal(policy(*history), np.quantile(used, 0.6, axis=1, method="inverted_cdf"))
