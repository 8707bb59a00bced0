"""On a real cluster of two worker processes on loopback."""

import os

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import WorkerPlugin
from sklearn.linear_model import Ridge
from sktime.forecasting.compose import YfromX

from sktime_coherent import CopulaTopDownReconciler, E2ETDForecaster, aggregate
from sktime_coherent._core.items import groups
from sktime_coherent.datasets import make_retail
from sktime_coherent.distributed import forecast_quantiles, store
from sktime_coherent.distributed.table import TableColumns, look_over

Y, X, FORMULA = make_retail(n_stores=4, n_items=24, n_days=100)
TIME, TARGET = Y.index.names[-1], Y.columns[0]
REQUEST = {"time": TIME, "target": TARGET, "fh": range(1, 10), "alpha": [0.1, 0.5, 0.9]}


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    """Several shards, and items that are summed across tasks."""
    monkeypatch.setattr(store, "SHARD_VALUES", 2500)
    monkeypatch.setattr(groups, "_SMALLEST_PART", 20)


def model(**params):
    defaults = {"hierarchy": FORMULA, "upper": [Y.index.names[1]], "return_totals": True, "n_samples": 200}
    return E2ETDForecaster(**{**defaults, **params})


def assert_as_local(result, estimator, y=Y, X=None):
    expected = estimator.fit(y, X=X, fh=REQUEST["fh"]).predict_quantiles(alpha=REQUEST["alpha"])
    result = result.set_index(y.index.names).sort_index()
    assert list(result) == ["0.1", "0.5", "0.9"]
    assert list(result.index) == list(expected.index)
    np.testing.assert_array_equal(result, expected)


def partitioned(y, how="random"):
    table = y.reset_index()
    orders = {
        "series": table,
        "date": table.sort_values(TIME),
        "random": table.sample(frac=1, random_state=0),
    }
    return dd.from_pandas(orders[how].reset_index(drop=True), npartitions=5)


@pytest.mark.parametrize("how", ["series", "date", "random"])
def test_equals_local_however_rows_are_partitioned(client, how):
    result = forecast_quantiles(model(), partitioned(Y, how), X=X, **REQUEST)
    assert_as_local(result.compute(), model(), X=X)


@pytest.mark.parametrize(
    "estimator",
    [
        model(upper="auto", return_totals=False),
        model(forecaster="ets", shares="static"),
        CopulaTopDownReconciler(hierarchy=FORMULA, return_totals=True, n_samples=50),
    ],
)
def test_equals_local_on_untidy_data(client, estimator):
    y = Y.mask(np.random.default_rng(0).random(Y.shape) < 0.03)
    totals = aggregate(Y).loc[["__total"]]
    y = pd.concat([y[(y[TARGET] != 0) & (y.index.get_level_values(-1) > X.index[20])], totals])
    assert_as_local(forecast_quantiles(estimator, partitioned(y), **REQUEST).compute(), estimator, y)


def test_parquet_to_parquet(client, tmp_path):
    partitioned(Y).to_parquet(tmp_path / "sales", write_index=False)
    forecast_quantiles(model(), tmp_path / "sales", **REQUEST).to_parquet(tmp_path / "out", write_index=False)
    assert_as_local(pd.read_parquet(tmp_path / "out"), model())


def test_a_worker_killed_midway_changes_nothing(client, tmp_path):
    class DieOnce(WorkerPlugin):
        def transition(self, key, start, finish, **_):
            if "_summarise" in str(key) and finish == "memory" and not (tmp_path / "died").exists():
                (tmp_path / "died").touch()
                os._exit(1)

    client.register_plugin(DieOnce(), name="die-once")
    result = forecast_quantiles(model(), partitioned(Y), **REQUEST).compute()
    client.unregister_worker_plugin("die-once")
    assert (tmp_path / "died").exists()
    assert_as_local(result, model())


@pytest.mark.parametrize("fault", ["infinite", "duplicate", "text"])
def test_a_bad_partition_names_the_series(client, fault):
    bad = Y[777:778].astype(object if fault == "text" else float)
    if fault != "duplicate":
        bad.iloc[0, 0] = np.inf if fault == "infinite" else "none"
    good = Y if fault == "duplicate" else Y.drop(bad.index)
    parts = [part.reset_index() for part in (good, bad)]
    table = dd.from_map(lambda number: parts[number], range(2), meta=parts[0][:0], enforce_metadata=False)
    with pytest.raises(ValueError, match=f"{fault}.*{bad.index[0][1]}.*{bad.index[0][-2]}"):
        forecast_quantiles(model(), table, **REQUEST).compute()


def test_a_global_item_model_gives_the_local_result(client):
    estimator = model(shares=YfromX(Ridge(), pooling="global"))
    result = forecast_quantiles(estimator, partitioned(Y), X=X, **REQUEST)
    assert_as_local(result.compute(), estimator, X=X)


KEY_KINDS = {
    "integers": lambda number: 3 * number - 7,
    "mixed": lambda number: number if number % 2 else f"é/{number}",
    "dates": lambda number: pd.Timestamp("2020-01-01") + pd.Timedelta(days=number),
}


@pytest.mark.parametrize("kind", KEY_KINDS)
def test_keys_of_any_kind_with_events_and_a_like_item(client, kind):
    names, items = ["store", "item"], [KEY_KINDS[kind](number) for number in range(12)]
    index = pd.MultiIndex.from_product([[5, 2, 11], items, X.index[:60]], names=[*names, TIME])
    y = pd.DataFrame({TARGET: np.random.default_rng(0).poisson(3.0, len(index)).astype(float)}, index)
    y.loc[index.get_level_values("item") == items[4]] = 0.0
    days = pd.MultiIndex.from_product([[2], X.index[[10, 30, 45, 62]]], names=["store", TIME])
    events = pd.DataFrame({"fair": 1.0}, days)
    estimator = model(hierarchy="store * item", upper=["store"], like={items[4]: items[7]}, n_samples=50)
    with dask.config.set({"dataframe.convert-string": False}):
        result = forecast_quantiles(estimator, partitioned(y), X=events, **REQUEST).compute()
    expected = estimator.fit(y, X=events, fh=REQUEST["fh"]).predict_quantiles(alpha=REQUEST["alpha"])
    labels = [(str(store), str(item), time) for store, item, time in expected.index]
    assert len(result) == len(expected)
    np.testing.assert_array_equal(result.set_index(index.names).loc[labels], expected)


def test_the_caller_holds_a_few_bytes_of_keys_for_each_series():
    index = pd.MultiIndex.from_product([[f"{n:040}" for n in range(100)]] * 2, names=["store", "item"])
    table = index.to_frame(index=False).assign(date=0, sales=1.0).sample(frac=1, random_state=0)
    columns = TableColumns(list(index.names), "date", "sales")
    keys = look_over(dd.from_pandas(table.reset_index(drop=True), npartitions=6), columns).keys
    assert list(keys.itertuples(index=False, name=None)) == list(index)
    assert keys.memory_usage(deep=True).sum() < 6 * len(index)
