"""Order for the coming days from sales that stock-outs have censored.

python examples/orders.py
python examples/orders.py sales.csv --keys store item --output orders.csv

Your table has a row per series and day, with the columns date, sales and stockout (1 if sold out).
"""

import argparse
from pathlib import Path

from sktime_coherent import ICGPSNewsvendor
from sktime_coherent.datasets import make_stockouts, read_table
from sktime_coherent.datasets.files import add_file_options, file_options

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("table", nargs="?", type=Path, help="a CSV or Parquet file; by default, simulated data")
parser.add_argument("--keys", nargs="*", default=[], help="the columns that name a series")
parser.add_argument("--underage-cost", type=float, default=9, help="the cost of a unit short")
parser.add_argument("--overage-cost", type=float, default=1, help="the cost of a unit left over")
parser.add_argument("--days", type=int, default=3, help="how many days to order for")
parser.add_argument("--output", type=Path, help="a CSV file for all orders")
add_file_options(parser)
args = parser.parse_args()

model = ICGPSNewsvendor(args.underage_cost, args.overage_cost, covariates=None)
try:
    if args.table is None:
        y, X, _, _ = make_stockouts()
    else:
        X = read_table(
            args.table, time="date", keys=args.keys, values=["sales", "stockout"], **file_options(args)
        )
        y = X[["sales"]]
    model.fit(y, X=X, fh=range(1, args.days + 1))
except (ImportError, OSError, ValueError) as error:
    parser.error(str(error))

orders = model.predict_quantiles(alpha=[0.5]).set_axis(["median demand"], axis=1)
orders["order"] = model.predict()["sales"]
orders["order if sales were demand"] = model.clone().fit(y, fh=range(1, args.days + 1)).predict()["sales"]
print(f"{X['stockout'].mean():.0%} of the days sold out.\n")
print(orders.head(12).to_string(float_format="{:g}".format))
if args.output:
    orders["order"].to_csv(args.output)
