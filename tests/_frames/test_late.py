"""A store whose last rows have not come."""

import numpy as np
import pandas as pd
import pytest

from sktime_coherent import CensoredDemandImputer, E2ETDForecaster, ICGPSNewsvendor, OrderPlanner
from sktime_coherent._frames.sales import read_sales

DAYS = pd.date_range("2024-01-01", periods=120)


def shops(mean=200, n_stores=3, n_items=2, times=DAYS):
    index = pd.MultiIndex.from_product(
        [range(n_stores), range(n_items), times], names=["store", "item", "date"]
    )
    return pd.DataFrame({"sold": np.random.default_rng(0).poisson(mean, len(index)).astype(float)}, index)


def last(y, n, **keys):
    table = y.index.to_frame()
    return (
        table["date"].isin(y.index.unique("date")[-n:]) & (table[list(keys)] == keys.values()).all(axis=1)
    ).to_numpy()


def read(*parts):
    sales, end = None, DAYS[0]
    for y in parts:
        end = max(end, y.index.get_level_values("date").max())
        sales = read_sales(y, pd.date_range(end, periods=1), sales)
    return sales.bottom.values.ravel()


@pytest.mark.parametrize(("mean", "n_items", "n_late"), [(200, 1, 1), (200, 2, 7), (0.5, 60, 2)])
@pytest.mark.parametrize("lists_zeros", [False, True])
def test_a_late_store_is_unknown(mean, n_items, n_late, lists_zeros):
    y = shops(mean, n_items=n_items)
    late = last(y, n_late, store=1)
    with pytest.warns(UserWarning, match=f"Late rows.*store=1 from {DAYS[-n_late]}"):
        found = read(y[~late & (lists_zeros | (y["sold"] > 0))])
    np.testing.assert_array_equal(found, y["sold"].mask(late))


def test_the_store_may_be_the_last_key():
    y = shops(3, n_items=30).swaplevel(0, 1).sort_index()
    late = last(y, 2, store=1)
    with pytest.warns(UserWarning, match="Late rows.*for store=1 from"):
        np.testing.assert_array_equal(read(y[~late]), y["sold"].mask(late))


@pytest.mark.parametrize(("n", "keys"), [(20, {"store": 1}), (3, {"store": 1, "item": 0})])
def test_a_closed_store_or_one_series_sold_nothing_and_is_named(n, keys):
    y = shops()
    gone = last(y, n, **keys)
    with pytest.warns(UserWarning, match="Stopped rows.*store=1"):
        np.testing.assert_array_equal(read(y[~gone]), y["sold"].mask(gone, 0))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("case", ["slow", "sundays", "item", "long ago", "came back"])
def test_other_absent_rows_are_zeros(case):
    y = shops(0.2 if case == "slow" else 200, times=DAYS[:119])
    is_sunday = y.index.get_level_values("date").day_of_week == 6
    y.loc[
        {
            "slow": last(y, 4, store=1),
            "sundays": last(y, 119, store=1) & is_sunday,
            "item": last(y, 3, item=0),
            "long ago": last(y, 70, store=1),
            "came back": last(y, 9, store=1) & ~last(y, 5, store=1),
        }[case]
    ] = 0
    y.iloc[[0, -1]] = 1 if case == "slow" else 200
    np.testing.assert_array_equal(read(y[y["sold"] > 0]), y["sold"])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("n_late", [3, 10])
def test_the_reading_does_not_depend_on_how_the_rows_came(n_late):
    y = shops()
    late, date = last(y, n_late, store=1), y.index.get_level_values("date")
    parts = [y[date < DAYS[105]], *(y[~late & (date == day)] for day in DAYS[105:])]
    np.testing.assert_array_equal(read(*parts), read(y[~late]))
    np.testing.assert_array_equal(read(*parts, y[late]), y["sold"])


@pytest.mark.filterwarnings("ignore:Late")
@pytest.mark.parametrize("in_update", [False, True])
@pytest.mark.parametrize(
    "make",
    [
        lambda: E2ETDForecaster(n_samples=100),
        lambda: ICGPSNewsvendor(1, 1),
        lambda: CensoredDemandImputer() * E2ETDForecaster(n_samples=100),
        lambda: OrderPlanner(lead_time=0, holding_cost=1, shortage_cost=1, n_samples=100),
    ],
)
def test_a_late_store_is_forecast_as_usual(make, in_update):
    table, model = shops(times=pd.date_range(DAYS[0], periods=150)), make()
    table["warmth"] = np.random.default_rng(1).random(len(table))
    date = table.index.get_level_values("date")
    future, table = table.loc[date > DAYS[-1], ["warmth"]], table[date <= DAYS[-1]]
    if "Imputer" in repr(model) or isinstance(model, ICGPSNewsvendor):
        table = table.assign(stockout=False)
    table = table[~last(table, 3, store=1)]
    is_old = table.index.get_level_values("date") < (DAYS[-5] if in_update else future.index[0][-1])
    model.fit(table.loc[is_old, ["sold"]], X=table[is_old].drop(columns="sold"))
    if in_update:
        model.update(table.loc[~is_old, ["sold"]], X=table[~is_old].drop(columns="sold"))
    found = (
        model.order(0, X=future) if isinstance(model, OrderPlanner) else model.predict(1, X=future)["sold"]
    )
    np.testing.assert_allclose(found, 200, rtol=0.06)
