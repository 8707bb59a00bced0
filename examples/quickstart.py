"""Forecast a retail chain at every level, from its total down to each item in each store.

    python examples/quickstart.py                                   on a simulated chain
    python examples/quickstart.py sales.csv --keys store dept item  on your own
    python examples/quickstart.py sales.parquet --keys store dept item --hierarchy "store * dept/item"

Your table, CSV or Parquet, has a row per series and date. Rows without a sale may be left out.
Keys that are spelled differently, such as North and north, are different series.
"""

import argparse
from pathlib import Path

from sktime_coherent import E2ETDForecaster
from sktime_coherent.datasets import make_retail, read_table
from sktime_coherent.datasets.files import add_file_options, file_options

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("table", nargs="?", type=Path, help="a CSV or Parquet file; Parquet needs pyarrow")
parser.add_argument("--keys", nargs="+", default=[], help="the columns that name a series, outermost first")
parser.add_argument("--time", default="date", help="the column of dates (default: date)")
parser.add_argument("--sales", default="sales", help="the column to forecast (default: sales)")
parser.add_argument("--hierarchy", help="a formula in which / nests and * crosses (default: the keys nest)")
parser.add_argument("--horizon", type=int, default=7, help="how many periods to forecast (default: 7)")
parser.add_argument("--output", type=Path, help="a CSV file for the quantiles of every series")
parser.add_argument("--freq", help="sum a log of transactions to such periods, as D, W or M")
add_file_options(parser)
args = parser.parse_args()

if args.horizon < 1:
    parser.error(f"--horizon must be at least 1, not {args.horizon}.")
if args.table and not args.keys:
    parser.error("Name the columns that tell the series apart, such as --keys store item.")
try:
    if args.table:
        y = read_table(
            args.table,
            time=args.time,
            keys=args.keys,
            values=args.sales,
            freq=args.freq,
            **file_options(args),
        )
        calendar, hierarchy = None, "/".join(args.keys)
    else:
        y, calendar, hierarchy = make_retail(n_stores=4, n_items=60, n_days=365, horizon=args.horizon)
    hierarchy = args.hierarchy or hierarchy

    model = E2ETDForecaster(hierarchy=hierarchy, return_totals=True, random_state=0)
    model.fit(y, X=calendar, fh=range(1, args.horizon + 1))
    quantiles = model.predict_quantiles(alpha=[0.05, 0.5, 0.95]).set_axis(["5%", "median", "95%"], axis=1)

    if args.output:
        quantiles.to_csv(args.output)
except (ImportError, OSError, ValueError) as error:
    parser.error(str(error))

*keys, time = y.index.names
print(f"Forecast {len(quantiles) // args.horizon} series in {hierarchy} for {args.horizon} periods.")
print("Distinct keys:", ", ".join(f"{len(y.index.unique(key))} {key}" for key in keys))

print("\nThe total:")
total = quantiles.xs(("__total",) * len(keys))
print((total if calendar is None else total.join(calendar)).to_string(float_format="{:.10g}".format))

print("\nFrom the total down to the best seller, in the first period:")
best_seller = y.groupby(keys, observed=True).sum().reset_index().nlargest(1, y.columns[0])
(node,) = best_seller[keys].itertuples(index=False, name=None)
path = [(*node[:depth], *["__total"] * (len(keys) - depth), total.index[0]) for depth in range(len(keys) + 1)]
shown = quantiles.loc[[row for row in path if row in quantiles.index]].droplevel(time)
print(shown.to_string(float_format="{:.10g}".format, sparsify=False))
