"""A closure that `X` tells of: no order while it lasts, and the usual one after it."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from sktime_coherent import CensoredDemandImputer, ICGPSNewsvendor, OrderPlanner

DAYS = pd.date_range("2024-01-01", periods=203)
INDEX = pd.MultiIndex.from_product([list("abcdefgh"), DAYS], names=["store", "date"])
PAST = INDEX.get_level_values("date") < DAYS[200]
COLUMNS = {
    "open": lambda shut: ~shut,
    "closed": lambda shut: shut * 1,
    "hours": lambda shut: np.where(shut, 0, 10),
    "state": lambda shut: np.where(shut, "refit", "open"),
}


def shops(*closures, mean=40, column="open"):
    shut = np.zeros((8, len(DAYS)), bool)
    for closure in closures:
        shut[closure] = True
    y = pd.Series(np.random.default_rng(0).poisson(mean * ~shut).ravel(), INDEX)
    return y[PAST], pd.DataFrame({"stockout": False, column: COLUMNS[column](shut.ravel())}, INDEX)


@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize(
    ("column", "mean", "length"), [("open", 40, 10), ("closed", 3, 60), ("hours", 40, 60), ("state", 40, 60)]
)
def test_the_order_on_reopening_is_the_usual_one(pooled, column, mean, length):
    y, X = shops(np.s_[0, 200 - length : 201], mean=mean, column=column)
    orders, best = (
        ICGPSNewsvendor(pooled=pooled).fit(y, X=X, fh=[1, 2, 3]).predict(),
        stats.poisson(mean).ppf(0.9),
    )
    np.testing.assert_allclose(orders["a"], [0, best, best], rtol=0.08, atol=0.5 + 0.5 * (mean < 10))


def test_updates_find_a_closure_as_a_fit_does():
    y, X = shops(np.s_[0, 190:200])
    date = y.index.get_level_values("date")
    model = ICGPSNewsvendor(pooled=False).fit(y[date < DAYS[190]], X=X, fh=1)
    for day in DAYS[190:200]:
        model.update(y[date == day], X=X)
    np.testing.assert_allclose(model.predict(X=X), ICGPSNewsvendor(pooled=False).fit(y, X=X, fh=1).predict())


def test_sales_under_the_closing_value_show_that_it_is_none():
    y, X = shops(np.s_[0, 100:106])
    X.loc[("a", DAYS[197:]), "open"] = False
    early = y.index.get_level_values("date") < DAYS[197]
    model = ICGPSNewsvendor(pooled=False).fit(y[early], X=X, fh=1)
    assert model.predict(X=X)["a"].iloc[0] == 0
    assert model.update(y[~early], X=X).predict(X=X)["a"].iloc[0] > 35


@pytest.mark.filterwarnings("ignore:.*categor")
def test_a_new_category_is_no_closure():
    y, X = shops(np.s_[0, 100:160], column="state")
    model = ICGPSNewsvendor().fit(y, X=X[PAST], fh=1)
    assert model.predict(X=X[~PAST].assign(state="party"))["a"].iloc[0] > 35


@pytest.mark.parametrize("policy", ["myopic", "path"])
def test_a_first_closure_goes_by_the_other_stores(policy):
    y, X = shops(np.s_[2:, ::7], np.s_[1, 200])
    orders = ICGPSNewsvendor(policy=policy, lookahead=5).fit(y, X=X, fh=[1, 2]).predict()
    np.testing.assert_allclose(orders["b"], [0, 48], rtol=0.08)


def test_the_planner_orders_for_a_reopening():
    y, X = shops(np.s_[0, 140:200], np.s_[1, 200], column="state")
    orders = OrderPlanner(lead_time=0, holding_cost=1, shortage_cost=9).fit(y, X=X).order(on_hand=0)
    np.testing.assert_allclose(orders[["a", "b"]], [48, 0], rtol=0.08)


def test_the_imputer_completes_a_reopening_but_no_closed_day():
    y, X = shops(np.s_[0, 140:199])
    X.loc[("a", DAYS[[150, 199]]), "stockout"], y["a", DAYS[199]] = True, 20
    demand = CensoredDemandImputer(method="mean", pooled=False).fit_transform(y, X)["a"]
    np.testing.assert_allclose(demand.iloc[[150, 199]], [0, 40], rtol=0.08)
