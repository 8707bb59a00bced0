"""Forecast tomorrow's electricity prices for every block, from the hours to the baseload.

    python examples/prices.py                                  on a simulated market
    python examples/prices.py table.csv --tz Europe/Berlin     on your own

Your table, CSV or Parquet, has a time column, a price column, and any forecasts that are known a day
ahead, such as of load and wind. If it has such forecasts, end it with tomorrow's rows, without a price.
"""

import argparse
from pathlib import Path

import pandas as pd

from sktime_coherent import TemporalCoherentCombiner
from sktime_coherent.datasets import make_prices

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("table", nargs="?", type=Path)
parser.add_argument("--time", default="time", help="the name of the time column")
parser.add_argument("--price", default="price", help="the name of the price column")
parser.add_argument("--tz", help="the market's time zone, if the times are in UTC or have an offset")
options = parser.parse_args()

if options.table is None:
    y, X = make_prices(n_days=120, tz="Europe/Berlin")
else:
    table = (pd.read_parquet if options.table.suffix == ".parquet" else pd.read_csv)(options.table)
    if not {options.time, options.price} <= set(table):
        parser.error(f"Name the time and the price with --time and --price. The columns are {list(table)}.")
    # Only ISO 8601 is read, because 01/02/2024 could be either of two days.
    times = pd.DatetimeIndex(
        pd.to_datetime(table.pop(options.time), format="ISO8601", utc=options.tz is not None)
    )
    X = table.set_index(times.tz_convert(options.tz) if options.tz else times).sort_index()
    y = X.pop(options.price).dropna()

model = TemporalCoherentCombiner().fit(y, X=X)
# The first step falls in the coming day, and predict_levels returns all of that day.
blocks = model.predict_levels(fh=1, alpha=[0.05, 0.5, 0.95]).set_axis(["5%", "median", "95%"], axis=1)

shown = [k for k in model.levels_ if model.sp_ // k in (1, 2, 6)] or model.levels_[-2:]
print(f"Blocks of k periods, out of {model.sp_} a day. Each median is the mean of its periods' medians.")
print(blocks.loc[shown].round(2).to_string())
print("\nEach expert's share, by block length:")
print(model.expert_weights_.groupby("k").mean().round(2).to_string())
