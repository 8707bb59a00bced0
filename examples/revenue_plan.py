"""From a boosting model's item forecasts and a manager's target to a monthly revenue plan."""

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor

from sktime_coherent import E2ETDForecaster
from sktime_coherent.datasets import make_retail

HORIZON = 70

y, calendar, formula = make_retail(n_stores=2, n_items=30, n_days=400, horizon=HORIZON)
sales = y["sales"].unstack()
future = calendar.index[sales.shape[1] :]


def features(origin: int, days: pd.DatetimeIndex) -> pd.DataFrame:
    """What is known of each series after `origin` days, for each of the `days`."""
    levels = pd.DataFrame({n: sales.iloc[:, origin - n : origin].mean(axis=1) for n in (7, 28, 84)})
    rows = pd.concat(dict.fromkeys(days, levels.rename(columns=str)), names=[days.name])
    return rows.reorder_levels(y.index.names).assign(weekday=rows.index.get_level_values(0).dayofweek)


origins = range(84, sales.shape[1] - HORIZON, 35)
training = pd.concat([features(origin, sales.columns[origin : origin + HORIZON]) for origin in origins])
booster = HistGradientBoostingRegressor(loss="poisson", max_iter=60, random_state=0)
booster.fit(training, y["sales"].reindex(training.index))
ahead = features(sales.shape[1], future)
item_forecasts = pd.Series(booster.predict(ahead), ahead.index)

model = E2ETDForecaster(hierarchy=formula, return_totals=True).fit(y, X=calendar, fh=range(1, HORIZON + 1))
model = model.with_forecasts(item_forecasts)

department, month = y.index.unique("dept_id")[0], future[0].to_period("M") + 1
expected = item_forecasts.xs(department, level="dept_id").groupby("date").sum()[str(month)].sum()
target = pd.DataFrame({"dept_id": [department], "date": [month], "sales": [round(1.2 * expected, -1)]})
print(f"The model expects {expected:,.0f} units of {department} in {month}. The manager plans:\n\n{target}\n")
model = model.with_forecasts(target, exact=True)

items = y.index.unique("item_id")
prices = pd.Series(np.random.default_rng(0).uniform(1, 9, len(items)).round(2), items)
revenue = model.predict_totals("M", alpha=[0.05, 0.5, 0.95], weights=prices)["sales"]
by_department = revenue.xs(("__total",) * 3, level=["state_id", "store_id", "item_id"])
print("Revenue by month, with the first month's sales so far:\n")
print(by_department.round().to_string())
