"""The table of effects and the parts of a forecast, on data whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sktime.forecasting.naive import NaiveForecaster

from sktime_coherent import CopulaTopDownReconciler, E2ETDForecaster, aggregate
from sktime_coherent._core.items.model import PooledItems
from sktime_coherent._core.items.settings import ItemSettings
from sktime_coherent.datasets import make_retail

DAYS = pd.date_range("2021-03-01", periods=1200)
WEEKS = pd.date_range("2021-01-04", periods=152, freq="W-MON")
WEEK = np.array([0.8, 0.8, 0.9, 1, 1.1, 1.6, 0.8])


def long(values, times):
    index = pd.MultiIndex.from_product([range(len(values)), times[: values.shape[1]]], names=["item", "date"])
    return pd.Series(values.ravel(), index)


def fitted(means, past, columns=None, times=DAYS, **params):
    X = columns and pd.DataFrame({name: long(values, times) for name, values in columns.items()})
    y = long(np.random.default_rng(1).poisson(means[:, :past]), times).to_frame("sales")
    return E2ETDForecaster(n_samples=400, **params).fit(y, X=X, fh=range(1, means.shape[1] - past + 1))


def wide(part):
    return part.unstack().to_numpy()


@pytest.fixture(scope="module")
def shop():
    """Items with a lift and an elasticity each, a common week, and one that closes."""
    rng = np.random.default_rng(0)
    lift, elasticity = rng.uniform(0.3, 1.5, (30, 1)), rng.uniform(-3, -0.5, (30, 1))
    offer = np.repeat(rng.random((30, 41)) < 0.25, 7, axis=1) * 1.0
    price, is_open = rng.choice([2.0, 1.8, 1.5], (30, 287)), np.ones((30, 287))
    is_open[0, 283:] = 0
    usual = np.exp(np.log(price[:, :280]).mean(axis=1, keepdims=True))
    price[:15, 280:], offer[15:, 280:] = usual[:15], 0
    plain = 300 * np.tile(WEEK, 41) * is_open
    truth = plain * (1 + lift * offer) * (price / usual) ** elasticity
    model = fitted(truth, 280, {"offer": offer, "price": price, "open": is_open}, available="open")
    return model, lift[:, 0], elasticity[:, 0], plain[:, 280:], truth[:, 280:]


def test_the_table_holds_each_series_lift_elasticity_and_week(shop):
    model, lift, elasticity, *_ = shop
    table = model.learned_effects()
    assert table.index.tolist() == list(range(30)) and table.index.name == "item"
    assert_allclose(table["offer", "lift"], lift, atol=0.08)
    assert_allclose(table["price", "elasticity"], elasticity, atol=0.12)
    assert_allclose(table["weekday"][DAYS[:7].day_name()], np.tile(WEEK - 1, (30, 1)), atol=0.03)
    assert "open" not in table


def test_the_parts_are_the_true_ones(shop):
    model, _, _, plain, truth = shop
    parts = model.predict_components()
    assert_allclose(parts["level"], 300, rtol=0.04)
    assert_allclose(wide(parts["unavailable"]), -300.0 * (plain == 0), rtol=0.04)
    assert_allclose(wide(parts["season"]), (plain - 300) * (plain > 0), atol=12)
    assert_allclose(wide(parts["offer"])[:15], (truth - plain)[:15], rtol=0.08, atol=12)
    assert_allclose(wide(parts["price"])[15:], (truth - plain)[15:], rtol=0.08, atol=12)
    assert parts["upper model"].abs().mean() < 6


def test_the_dip_afterwards_and_what_neighbours_lose():
    offer = (np.random.default_rng(0).random((8, 151)) < 0.2) * 1.0
    others = (offer.sum(axis=0) - offer) / 7
    truth = 2000 * 2**offer * 0.7 ** np.roll(offer, 1, axis=1) * 0.6**others
    table = fitted(
        truth / np.exp(np.log(truth).mean(axis=1, keepdims=True)) * 2000, 150, {"offer": offer}, WEEKS
    )
    found = table.learned_effects()["offer"].mean()
    in_a_row = (offer[:, 1:] * offer[:, :-1]).sum() / offer.sum()
    assert_allclose(
        found[["lift", "period after", "neighbours"]], [2 * 0.7**in_a_row - 1, -0.3, -0.4], atol=0.04
    )


def test_a_price_acts_on_neighbours_and_a_signed_number_by_the_unit():
    rng = np.random.default_rng(0)
    price, degrees = np.exp(rng.normal(0, 0.2, (8, 151))), rng.normal(0, 5, (8, 151))
    others = (np.log(price).sum(axis=0) - np.log(price)) / 7
    truth = 2000 * price**-2 * np.exp(0.8 * others) * 1.02**degrees
    found = fitted(truth, 150, {"price": price, "degrees": degrees}, WEEKS).learned_effects().mean()
    assert_allclose(found["price"][["elasticity", "neighbours"]], [-2, 0.8], atol=0.08)
    assert found["degrees", "per unit"] == pytest.approx(0.02, abs=0.002)


def test_neighbours_go_by_the_keys_that_they_share():
    rng = np.random.default_rng(0)
    offer = (rng.random((6, 4, 150)) < 0.2) * 1.0
    sales = rng.poisson(2000 * 2**offer * 0.6 ** ((offer.sum(axis=1, keepdims=True) - offer) / 3))
    index = pd.MultiIndex.from_product([range(6), range(4), WEEKS[:150]], names=["store", "brand", "week"])
    table = pd.DataFrame({"sales": sales.ravel(), "offer": offer.ravel()}, index)
    model = E2ETDForecaster(hierarchy="store * brand").fit(table[["sales"]], X=table[["offer"]])
    assert_allclose(model.learned_effects()["offer", "neighbours, same store"], -0.4, atol=0.04)


def test_a_lift_that_differs_by_weekday():
    offer = (np.random.default_rng(0).random((20, 281)) < 0.3) * 1.0
    truth = 500 * (1 + offer * np.where(DAYS[:281].dayofweek == 5, 1.5, 0.5))
    found = fitted(truth, 280, {"offer": offer}).learned_effects()["offer"].mean()
    assert_allclose(found[["lift, Tuesday", "lift, Saturday"]], [0.5, 1.5], atol=0.05)


def test_categories_count_from_the_most_frequent():
    display = np.random.default_rng(0).choice(["aisle", "shelf", "window"], (10, 210), p=[0.15, 0.7, 0.15])
    added = 400 * ((display == "aisle") * 0.5 - (display == "window") * 0.2)
    model = fitted(400 + added, 200, {"display": display})
    lifts = model.learned_effects().xs("lift", axis=1, level="effect").mean()
    assert lifts.to_dict() == pytest.approx({"display=aisle": 0.5, "display=window": -0.2}, abs=0.03)
    assert_allclose(wide(model.predict_components()["display"]), added[:, 200:], atol=20)


def test_the_time_of_year():
    truth = np.tile(100 * (1 + 0.4 * np.cos(2 * np.pi * (DAYS.dayofyear.to_numpy() - 196) / 365.25)), (6, 1))
    model = fitted(truth, 1190)
    found = model.learned_effects()["time of year"].mean()
    assert_allclose(found[["January", "April", "July"]], [-0.39, 0, 0.39], atol=0.07)
    assert_allclose(wide(model.predict_components()["time of year"]), truth[:, 1190:] - 100, atol=8)


def test_hours_go_by_the_clock():
    hours = pd.date_range("2024-03-04", periods=24 * 42 + 1, freq="h", tz="Europe/Berlin")
    truth = np.tile(np.where(hours.hour == 12, 500, 100) * np.where(hours.dayofweek == 5, 2, 1), (2, 1))
    found = fitted(truth, len(hours) - 1, times=hours).learned_effects().mean()
    assert found["time of day", "12:00"] == pytest.approx(500 / (2800 / 24) - 1, rel=0.05)
    assert found["weekday", "Saturday"] == pytest.approx(2 / (8 / 7) - 1, rel=0.08)


@pytest.mark.parametrize(
    "make",
    [
        lambda **params: E2ETDForecaster(shares=PooledItems(ItemSettings(batch=16)), **params),
        lambda **params: CopulaTopDownReconciler(NaiveForecaster(sp=7), "state_id", **params),
    ],
)
def test_parts_add_up_to_the_forecast_and_over_the_hierarchy(make):
    y, X, formula = make_retail(n_items=12, n_days=100)
    model = make(hierarchy=formula, return_totals=True, n_samples=100).fit(y, X=X[:100])
    parts = model.predict_components([2, 5], X[100:])
    pd.testing.assert_series_equal(
        parts.sum(axis=1), model.predict([2, 5], X[100:])["sales"], check_names=False
    )
    bottom = parts[~parts.index.to_frame().eq("__total").any(axis=1)]
    assert_allclose(aggregate(bottom, formula).loc[parts.index], parts, atol=1e-4)
    recent = y["sales"].unstack().iloc[:, -28:].mean(axis=1)
    assert bottom["level"].unstack().mean(axis=1).corr(recent) > 0.9
    assert model.learned_effects().index.equals(recent.index)


def test_one_series_without_dates_or_regressors():
    model = E2ETDForecaster(n_samples=100).fit(pd.Series(np.full(30, 5.0)), fh=[1, 2])
    assert model.learned_effects().shape == (1, 0)
    assert_allclose(model.predict_components()["level"], 5, rtol=0.05)


def test_several_variables_and_a_column_named_like_a_part():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"level": rng.integers(2, size=101)}, DAYS[:101])
    y = pd.DataFrame(rng.poisson(200 * (1 + X.to_numpy()[:100] * [1, 0])), DAYS[:100], ["a", "b"])
    model = E2ETDForecaster(n_samples=100).fit(y, X=X, fh=1)
    assert_allclose(model.learned_effects().xs("lift", axis=1, level="effect"), [[1, 0]], atol=0.08)
    parts = model.predict_components()
    assert {"level", "level (X)"} <= set(parts["a"])
    assert_allclose([parts[name].sum(axis=1).item() for name in y], model.predict().iloc[0])


@pytest.mark.filterwarnings("error::pandas.errors.PerformanceWarning")
def test_a_column_that_never_varied_has_no_known_effect():
    table = fitted(np.full((3, 31), 5), 30, {"z": np.ones((3, 31)), "a": np.zeros((3, 31))}).learned_effects()
    assert table.drop(columns="weekday").isna().all().tolist() == [True, True]


def test_static_shares_have_nothing_to_explain():
    model = fitted(np.full((3, 31), 5), 30, shares="static")
    for explain in (model.learned_effects, model.predict_components):
        with pytest.raises(ValueError, match="Only the built-in item model"):
            explain()
