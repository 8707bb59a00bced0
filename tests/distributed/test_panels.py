import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from sktime_coherent import ICGPSNewsvendor, TemporalCoherentCombiner
from sktime_coherent.datasets import make_stockouts
from sktime_coherent.distributed import forecast_quantiles

ALPHA = [0.1, 0.9]


def partitioned(frame):
    return dd.from_pandas(
        frame.reset_index().sample(frac=1, random_state=0).reset_index(drop=True), npartitions=3
    )


def assert_as_local(result, model, y, X, fh):
    expected = model.fit(y, X=X, fh=fh).predict_quantiles(X=X, alpha=ALPHA)
    result = result.compute().set_index(y.index.names).sort_index()
    assert list(result.index) == list(expected.index)
    np.testing.assert_allclose(result, expected, rtol=1e-5)


def test_newsvendor_with_flags_in_the_table_and_series_that_end_early(client, shop):
    table = shop.assign(sales=shop["sales"].clip(upper=7), stockout=shop["sales"] >= 7)
    table = table[
        (table.index.get_level_values("store") == "B") | (table.index.get_level_values(-1) < "2024-03-22")
    ]
    request = {"time": "date", "target": "sales", "fh": [1, 2], "alpha": ALPHA}
    result = forecast_quantiles(ICGPSNewsvendor(), partitioned(table), **request)
    assert_as_local(result, ICGPSNewsvendor(), table[["sales"]], table[["stockout"]], [1, 2])


@pytest.mark.parametrize("lazy", [True, False])
def test_temporal_combiner_with_regressors(client, lazy):
    rng, hours = np.random.default_rng(0), pd.date_range("2024-01-01", periods=61 * 6, freq="4h")
    index = pd.MultiIndex.from_product([["north", "south", "west"], hours], names=["zone", "time"])
    X = pd.DataFrame({"load": rng.normal(size=len(index))}, index)
    y = (50 + 5 * X + rng.normal(size=X.shape)).set_axis(["price"], axis=1).drop(hours[-6:], level="time")
    request = {"time": "time", "target": "price", "fh": range(1, 7), "alpha": ALPHA}
    result = forecast_quantiles(
        TemporalCoherentCombiner(), partitioned(y), X=partitioned(X) if lazy else X, **request
    )
    assert_as_local(result, TemporalCoherentCombiner(), y, X, range(1, 7))


def test_newsvendor_with_flags_in_the_table_and_a_calendar(client, shop):
    table = shop.assign(sales=shop["sales"].clip(upper=7), stockout=shop["sales"] >= 7)
    calendar = pd.DataFrame(
        {"fair": np.arange(86) % 5 == 0}, pd.date_range("2024-01-01", periods=86, name="date")
    )
    request = {"time": "date", "target": "sales", "fh": [1, 2], "alpha": ALPHA}
    result = forecast_quantiles(ICGPSNewsvendor(), partitioned(table), X=calendar, **request)
    keys = shop.index.droplevel(-1).unique().to_frame(index=False)
    X = keys.merge(calendar.reset_index(), how="cross").set_index(shop.index.names)
    X["stockout"] = table["stockout"].reindex(X.index, fill_value=False)
    assert_as_local(result, ICGPSNewsvendor(), table[["sales"]], X, [1, 2])


def test_series_that_learn_from_each_other_stay_in_their_blocks(monkeypatch):
    monkeypatch.setattr("sktime_coherent._core.demand.pooled.BLOCK", 4)
    sales, X, X_future, _ = make_stockouts(n_stores=3, n_items=5, n_days=400, horizon=2)
    request = {"time": "date", "target": "sales", "fh": [1, 2], "alpha": ALPHA}
    with dask.config.set({"scheduler": "synchronous", "dataframe.shuffle.method": "tasks"}):
        result = forecast_quantiles(ICGPSNewsvendor(), partitioned(sales.join(X)), X=X_future, **request)
        assert result.npartitions > 3
        assert_as_local(result, ICGPSNewsvendor(), sales, pd.concat([X, X_future]), [1, 2])
