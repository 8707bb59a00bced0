"""Forecast a simulated retail chain at every level, from its total down to each item in each store."""

from sktime_coherent import E2ETDForecaster
from sktime_coherent.datasets import make_retail

HORIZON = 7

y, calendar, hierarchy = make_retail(n_stores=4, n_items=60, n_days=365, horizon=HORIZON)
past, future = calendar.iloc[:-HORIZON], calendar.iloc[-HORIZON:]

model = E2ETDForecaster(hierarchy=hierarchy, return_totals=True, random_state=0)
model.fit(y, X=past, fh=range(1, HORIZON + 1))
quantiles = model.predict_quantiles(X=future, alpha=[0.05, 0.5, 0.95])
quantiles.columns = ["5%", "median", "95%"]

print(f"Forecast {len(quantiles) // HORIZON} series in {hierarchy} for {HORIZON} days.")

print("\nUnits sold by the whole chain:")
chain = quantiles.xs(("__total",) * 5).join(future)
print(chain.set_axis(chain.index.strftime("%a %d %b")).to_string(float_format="{:.0f}".format))

print(f"\nFrom the chain down to its best seller, on {future.index[0]:%a %d %b}:")
best_seller = y["sales"].groupby(level=y.index.names[:-1]).sum().idxmax()
path = [best_seller[:depth] + ("__total",) * (5 - depth) for depth in range(6)]
first_day = quantiles.xs(future.index[0], level="date").loc[path]
print(first_day.to_string(float_format="{:.0f}".format, sparsify=False))
