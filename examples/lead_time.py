"""From censored sales, through a coherent forecast of demand, to orders that cover a lead time."""

import pandas as pd

from sktime_coherent import CensoredDemandImputer, E2ETDForecaster
from sktime_coherent.datasets import make_stockouts

LEAD_TIME, SERVICE_LEVEL = 7, 0.95

sales, X, X_future, demand = make_stockouts(n_stores=4, n_items=8, n_days=180, horizon=LEAD_TIME)
forecaster = E2ETDForecaster(hierarchy="store * item", return_totals=True, random_state=0)
days = range(1, LEAD_TIME + 1)


def order_up_to(model):
    """Each draw is a scenario for all series and days, so its sum over days is a draw of their total."""
    totals = model.predict_samples(X=X_future)["sales"].groupby(["store", "item", "sample"]).sum()
    return totals.groupby(["store", "item"]).quantile(SERVICE_LEVEL, interpolation="higher")


from_demand = order_up_to((CensoredDemandImputer() * forecaster).fit(sales, X=X, fh=days))
from_sales = order_up_to(forecaster.fit(sales, X=X[["promotion"]], fh=days))

warehouse = pd.DataFrame(
    {
        "from sales": from_sales["__total"].drop("__total"),
        "from demand": from_demand["__total"].drop("__total"),
        "sum of store orders": from_demand.drop("__total")
        .drop("__total", level="item")
        .groupby("item")
        .sum(),
        "true demand": demand.loc[X_future.index, "demand"].groupby("item").sum(),
    }
)
print(f"What one warehouse needs for {LEAD_TIME} days, to meet all demand {SERVICE_LEVEL:.0%} of the time:\n")
print(warehouse.to_string(float_format="{:.0f}".format))
