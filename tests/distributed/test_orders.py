import dask.dataframe as dd
import pandas as pd
import pytest
from sktime.forecasting.naive import NaiveForecaster

from sktime_coherent import E2ETDForecaster, OrderPlanner
from sktime_coherent.datasets import make_stockouts
from sktime_coherent.distributed import plan_orders

CASES = {
    "flags, promotions and a budget": ({"budget": 70}, ["stockout", "promotion"]),
    "neither": ({"pack_size": 6}, []),
    "a hierarchy": ({"forecaster": E2ETDForecaster(hierarchy="store * item", n_samples=50)}, ["stockout"]),
    "another package": ({"forecaster": NaiveForecaster("mean")}, []),
}


@pytest.mark.parametrize("name", CASES)
def test_orders_equal_the_local_ones(client, name):
    (params, columns), (y, X, X_future, _) = (
        CASES[name],
        make_stockouts(n_stores=2, n_items=3, n_days=40, horizon=4),
    )
    lead_time = pd.Series([1, 2], pd.Index(["store_1", "store_2"], name="store"))
    planner = OrderPlanner(lead_time=lead_time, n_samples=50, **params)
    stock, future = (
        y["sales"].groupby(["store", "item"]).mean().round(),
        X_future if "promotion" in columns else None,
    )
    table = dd.from_pandas(
        y.join(X[columns]).reset_index().sample(frac=1, random_state=0, ignore_index=True), 3
    )
    result = plan_orders(planner, table, stock, stock.to_frame(1), time="date", target="sales", X=future)
    local = planner.fit(y, X[columns] if columns else None).plan(stock, stock.to_frame(1), future)
    pd.testing.assert_frame_equal(result, local, check_index_type=False)
    assert local["order"].sum() > 50
