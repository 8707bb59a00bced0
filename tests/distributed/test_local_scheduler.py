import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sktime.forecasting.naive import NaiveForecaster

from sktime_coherent import E2ETDForecaster
from sktime_coherent._frames.keys import compact_keys
from sktime_coherent.distributed import forecast_quantiles, store
from sktime_coherent.distributed.graph import restored
from sktime_coherent.distributed.table import TableColumns

REQUEST = {"time": "date", "target": "sales", "fh": [1, 3], "alpha": [0.5]}


def test_without_a_client_or_a_formula(shop):
    y = (shop * 0.3).rename({"A": 1, "B": 2}, level="store")
    table = dd.from_pandas(y.reset_index().assign(price=1.5), npartitions=3)
    result = forecast_quantiles(E2ETDForecaster(), table, **REQUEST).compute().set_index(y.index.names)
    expected = E2ETDForecaster().fit(y, fh=[1, 3]).predict_quantiles(alpha=[0.5])
    assert list(result.sort_index().index) == list(expected.index)
    np.testing.assert_allclose(result.sort_index(), expected)


@pytest.mark.parametrize(
    ("model", "sign", "message"),
    [
        (NaiveForecaster(), 1, "a forecaster of sktime_coherent"),
        (E2ETDForecaster(hierarchy="store/aisle"), 1, "no column 'aisle'"),
        (E2ETDForecaster(), -1, "mostly negative"),
    ],
)
def test_bad_requests(shop, model, sign, message):
    with pytest.raises(ValueError, match=message):
        forecast_quantiles(model, (sign * shop).reset_index(), **REQUEST)


def test_keys_that_do_not_tell_the_rows_apart_are_refused(shop):
    with pytest.raises(ValueError, match=r"duplicate rows.*store='A'"):
        forecast_quantiles(E2ETDForecaster(hierarchy="store"), shop.reset_index(), keys="store", **REQUEST)


def test_tasks_make_no_look_ups_in_the_calendar_that_they_share(shop):
    """pandas builds an index's hash table on first use, and two threads that do so can fail."""

    class Shared(pd.DatetimeIndex):
        get_indexer = get_loc = None

    calendar = pd.date_range("2023-12-30", periods=90)
    calendar.__class__ = Shared
    keys = shop.index.droplevel(-1).unique().to_frame(index=False)
    layout = store._Layout(compact_keys(keys), np.arange(12), 12, calendar, np.zeros(90, bool))
    parcels = store._pack(shop.reset_index(), TableColumns(list(keys), "date", "sales"), layout)
    np.testing.assert_array_equal(restored(store._unpack(parcels, layout, 0))[:, 2:86], shop.unstack())
