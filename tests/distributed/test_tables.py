"""Untidy tables give on Dask what they give on one machine, or are refused."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from sktime_coherent import CensoredDemandImputer, E2ETDForecaster, ICGPSNewsvendor, aggregate
from sktime_coherent.datasets import make_stockouts
from sktime_coherent.distributed import forecast_quantiles, forecast_totals

pytestmark = pytest.mark.filterwarnings("ignore:(Missed periods|Absurd values)")
Y, X, FUTURE, _ = make_stockouts(n_stores=2, n_items=4, n_days=90, horizon=2)
REQUEST = {"time": "date", "target": "sales", "fh": [1, 2], "alpha": [0.2, 0.9]}
MODELS = {
    "newsvendor": lambda: ICGPSNewsvendor(),
    "retail": lambda: E2ETDForecaster(hierarchy="store * item", return_totals=True, n_samples=100),
    "imputer, retail": lambda: CensoredDemandImputer() * MODELS["retail"](),
    "imputer, newsvendor": lambda: CensoredDemandImputer() * ICGPSNewsvendor(stockout=None),
}


def on_dask(model, table, n=3, **options):
    lazy = dd.from_pandas(table.sample(frac=1, random_state=0).reset_index(drop=True), npartitions=n)
    return forecast_quantiles(model, lazy, **REQUEST, **options).compute()


def assert_as_local(result, model, y, X=None):
    expected = model.fit(y, X=X, fh=[1, 2]).predict_quantiles(alpha=REQUEST["alpha"])
    result = result.set_index(y.index.names).sort_index()
    assert list(result.index) == list(expected.index)
    np.testing.assert_allclose(result, expected, rtol=1e-5)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", MODELS)
def test_random_tables_give_the_local_result(name, seed):
    rng, table = np.random.default_rng(seed), Y.join(X).astype({"sales": float})
    if name == "retail":
        table = table.drop(columns="stockout")
    dates = table.index.get_level_values("date")
    if seed:
        table.iloc[rng.integers(len(table)), 0] = 1e12
        table = table[~dates.isin(dates.unique()[rng.integers(60, 85) :][:3])]
    if seed > 1:
        table = table[(table["sales"] > 0) & (rng.random(len(table)) < 0.9)]
    result = on_dask(MODELS[name](), table.reset_index(), int(rng.integers(2, 6)), X=FUTURE)
    whole = pd.concat([table.drop(columns="sales").astype(float), FUTURE.astype(float)])
    assert_as_local(result, MODELS[name](), table[["sales"]], whole)


@pytest.mark.parametrize("lazy", [False, True])
def test_events_and_categories_that_most_partitions_lack(lazy):
    every = pd.concat([X, FUTURE])[["promotion"]]
    events = every[(every["promotion"] == 1) & (every.index.get_level_values("item") == Y.index[0][1])]
    events = events.assign(kind=np.where(np.arange(len(events)) < 3, "leaflet", "shelf"))
    events.loc[(*Y.index[0][:2], FUTURE.index[0][-1]), :] = 1, "shelf"
    given = dd.from_pandas(events.reset_index(), npartitions=2) if lazy else events
    result = on_dask(ICGPSNewsvendor(stockout=None), Y.reset_index(), 8, X=given)
    assert_as_local(result, ICGPSNewsvendor(stockout=None), Y, events)


def test_a_formula_may_leave_out_a_key():
    model = E2ETDForecaster(hierarchy="store", n_samples=50)
    assert_as_local(on_dask(model, Y.reset_index()), model, Y)


@pytest.mark.parametrize("name", ["newsvendor", "retail"])
def test_columns_of_objects_stay_what_they_are(name):
    y = Y.rename(lambda item: int(item[-1]) + 8, level="item")
    table = y.reset_index().astype({"item": object, "sales": object})
    model = MODELS[name]() if name == "newsvendor" else E2ETDForecaster(n_samples=50)
    assert_as_local(forecast_quantiles(model, table, **REQUEST).compute(), model, y)


def test_a_column_that_is_not_used_gets_a_warning():
    with pytest.warns(UserWarning, match=r"Unused columns.*'price'"):
        on_dask(ICGPSNewsvendor(), Y.reset_index().assign(price=1.5))


@pytest.mark.parametrize(
    ("model", "table", "message"),
    [
        (ICGPSNewsvendor(stockout="Stockout"), Y.join(X["stockout"]), "no column 'Stockout'"),
        (CensoredDemandImputer(stock="left") * E2ETDForecaster(), Y, "no column 'left'"),
        (ICGPSNewsvendor(), Y.assign(sold_out=X["stockout"] == 1), "stockout='sold_out'"),
        (ICGPSNewsvendor(), Y.assign(promotion=X["promotion"].astype(int)), r"keys=\['store', 'item'\]"),
        (E2ETDForecaster(), Y.assign(day=Y.index.get_level_values(-1).day_name()), "'day' may be a key"),
        (ICGPSNewsvendor(), Y.rename({Y.index[5][-1]: pd.Timestamp("2042-01-06")}), "2042-01-06"),
        (CensoredDemandImputer() * E2ETDForecaster(), aggregate(Y), "'__total'"),
    ],
)
def test_refusals(model, table, message):
    with pytest.raises(ValueError, match=message):
        on_dask(model, table.reset_index())


def test_series_on_different_weekdays_are_refused():
    weeks = pd.date_range("2023-01-02", periods=60, freq="7D")
    y = pd.concat({day: pd.DataFrame({"sales": 9.0}, weeks + pd.Timedelta(days=day)) for day in range(7)})
    with pytest.raises(ValueError, match="different calendars"):
        on_dask(ICGPSNewsvendor(), y.rename_axis(["item", "date"]).reset_index(), keys="item")


@pytest.mark.parametrize("name", ["newsvendor", "retail", "imputer, retail"])
@pytest.mark.parametrize(
    ("windows", "options"),
    [
        ("M", {"fh": range(1, 34), "alpha": [0.1, 0.9]}),
        ({"soon": [1, 2], "later": [5]}, {"weights": pd.Series([2.0, 3.0], Y.index.unique("store"))}),
    ],
)
def test_totals_equal_the_local_ones(name, windows, options, tmp_path):
    table = Y if name == "retail" else Y.join(X["stockout"])
    lazy = dd.from_pandas(table.reset_index(), npartitions=3)
    forecast_totals(MODELS[name](), lazy, windows, time="date", target="sales", **options).to_parquet(
        tmp_path
    )
    model = MODELS[name]().fit(
        Y, X=table[["stockout"]] if "stockout" in table else None, fh=options.get("fh")
    )
    expected = model.predict_totals(windows, **options).sort_index()
    result = pd.read_parquet(tmp_path).set_index(expected.index.names).sort_index()
    assert list(result.index) == list(expected.index)
    np.testing.assert_allclose(result, expected, rtol=1e-5)


def test_peaks_are_shared_across_shards(monkeypatch):
    monkeypatch.setattr("sktime_coherent.distributed.store.SHARD_VALUES", 180)
    y = Y.astype(float)
    highest = y["sales"].to_numpy().reshape(8, 90).max(axis=1)
    rows = np.array([0, 7, 5, 3])
    y.iloc[90 * rows + [88, 88, 88, 70], 0] = highest[rows] * [40, 50, 45, 60]
    with pytest.warns(UserWarning, match="Absurd values: The table has 1 "):
        result = on_dask(MODELS["retail"](), y.reset_index())
    assert_as_local(result, MODELS["retail"](), y)


@pytest.mark.parametrize("name", MODELS)
def test_a_late_store(name):
    table = Y.join(X["stockout"]) if name != "retail" else Y
    store, _, date = (table.index.get_level_values(level) for level in range(3))
    table = table[(store != store[-1]) | (date < date[-3])]
    with pytest.warns(UserWarning, match="Late rows: The table"):
        result = on_dask(MODELS[name](), table.reset_index(), 4)
    with pytest.warns(UserWarning, match="Late rows: y"):
        assert_as_local(
            result, MODELS[name](), table[["sales"]], table[["stockout"]] if name != "retail" else None
        )
