"""OrderPlanner through its public interface."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import sklearn
from pandas.testing import assert_frame_equal, assert_series_equal
from scipy import stats
from sktime.base import load
from sktime.forecasting.base import BaseForecaster
from sktime.forecasting.naive import NaiveForecaster
from sktime.forecasting.trend import TrendForecaster

from sktime_coherent import CensoredDemandImputer, E2ETDForecaster, ICGPSNewsvendor, OrderPlanner, aggregate
from sktime_coherent.datasets import make_stockouts

TERMS = {"lead_time": 2, "holding_cost": 0.2, "shortage_cost": 1, "n_samples": 200}


class Poisson(BaseForecaster):
    """The quantiles of Poisson demand with the mean of the history."""

    _tags = {"capability:pred_int": True, "requires-fh-in-fit": True, "capability:exogenous": False}  # noqa: RUF012

    def _fit(self, y, X, fh):
        self.law_, self.name_ = stats.poisson(y.mean()), y.name
        return self

    def _predict_quantiles(self, fh, X, alpha):
        columns = pd.MultiIndex.from_product([[self.name_ or 0], alpha])
        return pd.DataFrame([self.law_.ppf(alpha)] * len(fh), fh.to_absolute_index(self.cutoff), columns)


class Resampler(Poisson):
    """Draws in which every period has the same demand."""

    def predict_samples(self, fh, X):
        index = pd.MultiIndex.from_product(
            [range(100), pd.date_range(self.cutoff[0], periods=len(fh) + 1)[1:]]
        )
        return pd.DataFrame({"sales": np.repeat(np.arange(100), len(fh))}, index)


@pytest.fixture(scope="module")
def planner():
    y, X, _, _ = make_stockouts(n_stores=2, n_items=3, n_days=70)
    return OrderPlanner(**TERMS).fit(y, X[["stockout"]])


@pytest.fixture
def stock(data):
    return data.y["sales"].groupby(["store", "item"]).mean().round()


def test_one_period_of_life_and_no_lead_time_is_the_newsvendor(data):
    model = ICGPSNewsvendor()
    orders = OrderPlanner(model, shelf_life=1).fit(data.y, data.X).order(0, X=data.X_future)
    expected = model.fit(data.y, data.X, fh=1).predict_samples(X=data.X_future)["sales"].unstack("sample")
    np.testing.assert_array_equal(orders, np.sort(expected)[:, 899])


@pytest.mark.parametrize("forecaster", [None, NaiveForecaster("mean"), ICGPSNewsvendor()], ids=repr)
def test_every_forecaster_orders_for_demand_and_not_for_sales(long, forecaster):
    demand = np.random.default_rng(0).poisson(20, (4, 150))
    y, X = long(np.minimum(demand, 22)), long(demand >= 22, "stockout")
    planner = OrderPlanner(forecaster, lead_time=3, backorders=True)
    best = stats.poisson(80).ppf(0.9)
    assert planner.fit(y, X).order(0).mean() == pytest.approx(best, rel=0.05)
    assert planner.fit(y).order(0).mean() < 0.96 * best


def test_forecasters_of_other_packages(long):
    y = long(np.tile([[3, 0, 8, 5], [11, 0, 25, 12]], 10))
    planner = OrderPlanner(Poisson(), lead_time=1, backorders=True, n_samples=4000)
    absent_and_shuffled = y[y["sales"] > 0].sample(frac=1, random_state=0)
    assert planner.fit(absent_and_shuffled).order(0).tolist() == stats.poisson([8, 24]).ppf(0.9).tolist()
    assert planner.update(y + 8).order(0).tolist() == stats.poisson([24, 40]).ppf(0.9).tolist()
    assert planner.set_params(forecaster=Resampler(), fill_rate=0.9999).fit(y.loc[0]).order(0).item() == 198
    with pytest.raises(ValueError, match=r"TrendForecaster gives neither.*ConformalIntervals"):
        OrderPlanner(TrendForecaster()).fit(y)


def test_a_hierarchy_with_totals_is_ordered_at_the_bottom(data, flags, stock):
    def orders(y, **options):
        model = CensoredDemandImputer() * E2ETDForecaster(hierarchy="store * item", n_samples=200, **options)
        return OrderPlanner(model, **TERMS).fit(y, flags).order(stock)

    assert_series_equal(orders(data.y, return_totals=True), orders(data.y))
    assert orders(aggregate(data.y, "store * item")).index.equals(stock.index)


def test_each_series_has_its_own_terms(data, flags, stock):
    each = {
        "lead_time": [0, 3, 5],
        "review_period": [1, 7, 2],
        "backorders": [False, True, False],
        "shelf_life": [2, None, 9],
        "pack_size": [None, 6, 2.5],
        "min_order": [40, None, 0],
        "max_order": [None, None, 11],
        "fill_rate": [None, 0.9, None],
    }
    items, model = pd.Index(["item_1", "item_2", "item_3"], name="item"), ICGPSNewsvendor(n_samples=100)
    together = OrderPlanner(model, **{name: pd.Series(values, items) for name, values in each.items()})
    plan = together.fit(data.y, flags).plan(stock)
    for number, item in enumerate(items):
        alone = OrderPlanner(model, **{name: values[number] for name, values in each.items()})
        assert_frame_equal(
            alone.fit(data.y, flags).plan(stock).xs(item, level="item"), plan.xs(item, level="item")
        )
    orders = plan["order"].unstack()
    assert ((orders["item_1"] == 0) | (orders["item_1"] >= 40)).all()
    assert not (orders["item_2"] % 6).any()
    assert (orders["item_3"] == 10).all()


def test_orders_keep_the_unit_of_the_sales(long):
    counts = np.random.default_rng(0).poisson(9, (3, 60))
    y = long(counts * np.array([[0.1], [6], [1]]) + np.outer([0, 0, 1], np.sin(np.arange(60)) ** 2))
    tenths, sixes, free = OrderPlanner(ICGPSNewsvendor(), lead_time=1).fit(y).order(0.5)
    assert (tenths, sixes % 6) == (round(tenths, 1), 0)
    assert 0.8 < tenths < 1.6
    assert free % 1 > 0


def test_stock_is_matched_by_label_in_any_form(planner, stock):
    coming = pd.DataFrame({1: stock, 2: [0, 9, np.nan, 3, 0, 0]})
    expected, dates = planner.order(stock, coming), pd.to_datetime(["2024-03-11", "2024-03-12"])
    listed = coming.set_axis(dates, axis=1).stack().dropna()
    for on_hand, on_order in [
        (stock[::-1].swaplevel(), coming.iloc[::-1, ::-1]),
        (stock.to_dict(), coming.set_axis(dates, axis=1)),
        (stock.to_frame("stock").astype("Int64"), listed[listed > 0]),
        (stock, pd.concat([listed, listed]).to_frame("units") / 2),
        *((stock, coming.set_axis(steps, axis=1)) for steps in (["1", "2"], [1.0, 2.0], dates.astype(str))),
    ]:
        assert_series_equal(planner.order(on_hand, on_order), expected)
    for only in ("2", "2024-03-12"):
        assert_series_equal(
            planner.order(stock, stock.to_frame(only)), planner.order(stock, stock.to_frame(2))
        )
    assert_series_equal(planner.plan(stock, coming)["order"], expected)


def test_an_arrival_beyond_the_lead_time_counts_from_when_it_comes(planner, stock):
    def total(step):
        return planner.order(2 * stock, pd.DataFrame({step: 20 * stock})).sum()

    assert 0 == total(3) < total(4) < total(500) == planner.order(2 * stock).sum()


def test_stock_that_is_about_to_expire_does_not_count(data, flags, stock):
    planner = OrderPlanner(shelf_life=5, lead_time=1, n_samples=200).fit(data.y, flags)
    assert_series_equal(planner.order(pd.DataFrame({1: 50 * stock})), planner.order(0))
    assert_series_equal(planner.order(pd.DataFrame({4: 2 * stock})), planner.order(2 * stock))
    with pytest.raises(ValueError, match=r"store='store_1', item='item_1'.*outlasts the shelf_life"):
        planner.order(pd.DataFrame({6: stock}))


BAD_STOCK = {
    "on_hand is -2 for store='store_1', item='item_2'.*backorders": lambda s: (
        s.mask(np.arange(6) == 1, -2),
    ),
    "on_hand has store='web', item='item_1', which has no sales": lambda s: (s.rename({"store_2": "web"}),),
    "on_hand has no value for store='store_1', item='item_1'": lambda s: (s[1:],),
    "on_hand has no value for store='store_2', item='item_3'": lambda s: (s.shift(-1),),
    "store='store_1', item='item_1' more than once": lambda s: (pd.concat([s, s[:1]]),),
    "on_hand is 'few' for store='store_1'": lambda s: (s.astype(object).mask(s > 0, "few"),),
    "on_hand is .*inf.* for store='store_1'": lambda s: (s * np.inf,),
    r"indexed by \['store', 'item'\]": lambda s: (s["store_1"],),
    "not a ndarray": lambda s: (s.to_numpy(),),
    "on_order has store='web'": lambda s: (s, s.rename({"store_2": "web"}).to_frame(1)),
    "on_order is -1 for store='store_1'": lambda s: (s, (0 * s - 1).to_frame(1)),
    "steps count from 1": lambda s: (s, pd.DataFrame(np.ones((6, 2)), s.index)),
    "store='store_1'.*not after the last period": lambda s: (s, s.to_frame(pd.Timestamp("2024-03-10"))),
    "must say when each order arrives": lambda s: (s, s),
    "must be steps or times": lambda s: (s, pd.DataFrame({"soon": s, "later": s})),
}


@pytest.mark.parametrize("message", BAD_STOCK)
def test_bad_stock_is_refused_by_name(planner, stock, message):
    with pytest.raises(ValueError, match=message):
        planner.order(*BAD_STOCK[message](stock))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"lead_time": 1.5}, "whole number"),
        ({"lead_time": -1}, "at least 0"),
        ({"lead_time": 10**9}, "at most 1,000"),
        ({"lead_time": pd.Series({"item_1": 1}).rename_axis("item")}, "no value for .*item='item_2'"),
        ({"review_period": 0}, "at least 1"),
        ({"shelf_life": 0}, "at least 1"),
        ({"fill_rate": 95}, "below 1"),
        ({"holding_cost": 0}, "positive, unless waste"),
        ({"shortage_cost": np.inf}, "finite"),
        ({"backorders": "yes"}, "must be a number"),
        ({"max_order": 5, "pack_size": 6}, "smallest order.*store='store_1'"),
        ({"budget": -1}, "at least 0"),
        ({"forecaster": "ets"}, "sktime forecaster"),
        ({"stockout": "oos"}, "no column 'oos'"),
    ],
)
def test_bad_terms_are_refused(data, flags, params, message):
    with pytest.raises(ValueError, match=message):
        OrderPlanner(**params).fit(data.y, flags)


def test_a_budget_and_a_capacity_are_kept_and_spent_well(data, flags, stock):
    prices = pd.Series([1, 2, 5], pd.Index(["item_1", "item_2", "item_3"], name="item"))
    planner = OrderPlanner(unit_cost=prices, n_samples=200).fit(data.y, flags)
    free = planner.order(0)
    budget = 0.6 * (free * prices).sum()
    plan = planner.plan(0, budget=budget)
    assert budget - 5 < (plan["order"] * prices).sum() <= budget
    assert plan["cost"].sum() < 0.9 * planner.plan(0, orders=(0.6 * free).round())["cost"].sum()
    assert_series_equal(planner.order(0, budget=1e9), free)
    assert not planner.order(0, budget=0).any()

    room = pd.Series({"store_1": stock["store_1"].sum() + 7, "store_2": 1}).rename_axis("store")
    assert planner.order(stock, capacity=room).groupby("store").sum().tolist() == [7, 0]
    assert (planner.order(stock, capacity=room, budget=4) * prices).groupby("store").sum().tolist() == [4, 0]
    due = pd.Series([False, True], room.index)
    assert (planner.order(0, due=due, budget=30) * prices).groupby("store").sum().tolist() == [0, 30]


def test_covariates_are_needed_until_the_next_order_arrives(data):
    planner = OrderPlanner(ICGPSNewsvendor(), **TERMS).fit(data.y, data.X)
    step, quiet = data.X_future.groupby(["store", "item"]).cumcount() + 1, 0 * data.X_future
    usual = planner.order(0, X=quiet[step <= 3])
    np.testing.assert_allclose(planner.order(0, X=quiet), usual, rtol=0.15)
    assert planner.order(0, X=quiet.assign(promotion=1 * (step == 3))).sum() > 1.25 * usual.sum()
    for X in (None, quiet[step <= 2]):
        with pytest.raises(ValueError, match=r"X is missing.*'promotion'"):
            planner.order(0, X=X)


def test_updates_take_new_series_and_a_failed_one_changes_nothing(data, flags, stock):
    old = (data.y.index.get_level_values("date") < "2024-03-05") & (data.y.index.codes[1] < 2)
    lead = pd.Series([1, 2, 3], pd.Index(["item_1", "item_2", "item_3"], name="item"))
    planner = OrderPlanner(ICGPSNewsvendor(n_samples=50), lead_time=lead)
    expected = planner.fit(data.y, flags).plan(stock)
    assert_frame_equal(
        planner.fit(data.y[old], flags[old]).update(data.y[~old], flags[~old]).plan(stock), expected
    )

    for forecaster in (None, NaiveForecaster()):
        before = planner.set_params(forecaster=forecaster, n_samples=50).fit(data.y, flags).plan(stock)
        with pytest.raises(ValueError, match="lead_time has no value for store='store_1', item='new'"):
            planner.update(*(part.rename({"item_3": "new"}) for part in (2 * data.y, flags)))
        assert_frame_equal(planner.plan(stock), before)
    with pytest.raises(ValueError, match="'stockout', which it lacked in fit"):
        planner.fit(data.y).update(data.y, flags)


@pytest.mark.parametrize("forecaster", [None, NaiveForecaster()], ids=repr)
def test_clones_and_saved_planners_order_the_same(data, stock, tmp_path, forecaster):
    planner = OrderPlanner(forecaster, pack_size=pd.Series(2, stock.index), **TERMS).fit(data.y, data.X)
    planner.save(tmp_path / "planner")
    clones = (twin.fit(data.y, data.X) for twin in (planner.clone(), sklearn.clone(planner)))
    for twin in (load(tmp_path / "planner.zip"), pickle.loads(pickle.dumps(planner)), *clones):
        assert_frame_equal(twin.plan(stock, X=data.X_future), planner.plan(stock, X=data.X_future))
    assert not planner.set_params(lead_time=1).is_fitted


def test_all_draws_are_never_held(long):
    planner = OrderPlanner(ICGPSNewsvendor(n_jobs=1), lead_time=7).fit(long(np.ones((2000, 3))))
    planner.clone().fit(long(np.ones((1, 3)))).order(0)
    tracemalloc.start()
    planner.order(0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.15 * 2000 * 12 * 1000 * 8


@pytest.mark.parametrize("mean", [1, 3, 5, 8])
def test_the_default_knows_steady_demand(long, mean):
    model = OrderPlanner().fit(long(np.random.default_rng(0).poisson(mean, (60, 600)))).forecaster_
    assert model.predict().mean().item() == pytest.approx(mean, rel=0.035)
    assert model.predict_var().mean().item() == pytest.approx(mean, rel=0.15)


def test_an_ended_product_gets_nothing_and_a_reopened_shop_its_usual_order(long):
    is_open = np.ones((1, 201))
    is_open[0, 130:200] = 0
    y, X = long(np.random.default_rng(0).poisson(20 * is_open[:, :200])), long(is_open, "open")
    planner, flags = OrderPlanner(shelf_life=1, n_samples=400), (y < 0).set_axis(["stockout"], axis=1)
    assert planner.fit(y, flags).order(0).item() == 0
    assert planner.fit(y, flags.join(X)).order(0, X=X).item() == pytest.approx(26, abs=3)
