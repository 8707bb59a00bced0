"""Forecast tomorrow's electricity prices for every block, from the hours to the baseload.

    python examples/prices.py                                  on a simulated market
    python examples/prices.py table.csv --tz Europe/Berlin     on your own

Your table, CSV or Parquet, has a time column, a price column, and any forecasts that are known a day
ahead, such as of load and wind. If it has such forecasts, end it with tomorrow's rows, without a price.
"""

import argparse
from pathlib import Path

from sktime_coherent import TemporalCoherentCombiner
from sktime_coherent.datasets import make_prices, read_table
from sktime_coherent.datasets.files import add_file_options, file_options

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("table", nargs="?", type=Path)
parser.add_argument("--time", default="time", help="the name of the time column")
parser.add_argument("--price", default="price", help="the name of the price column")
add_file_options(parser)
options = parser.parse_args()

try:
    if options.table is None:
        y, X = make_prices(n_days=120, tz="Europe/Berlin")
    else:
        X = read_table(options.table, time=options.time, **file_options(options))
        if options.price not in X:
            parser.error(
                f"Name the time and the price with --time and --price. The other columns are {list(X)}."
            )
        y = X.pop(options.price).dropna()
    model = TemporalCoherentCombiner().fit(y, X=X)
    # The first step falls in the coming day, and predict_levels returns all of that day.
    blocks = model.predict_levels(fh=1, alpha=[0.05, 0.5, 0.95]).set_axis(["5%", "median", "95%"], axis=1)
except (ImportError, OSError, ValueError) as error:
    parser.error(str(error))

shown = [k for k in model.levels_ if model.sp_ // k in (1, 2, 6)] or model.levels_[-2:]
print(f"Blocks of k periods, out of {model.sp_} a day.")
print(blocks.loc[shown].round(2).to_string())
print("\nEach expert's share:")
print(model.expert_weights_.mean().round(2).to_string())
