"""Forecast all 12 levels of the M5 competition from its Kaggle files.

    python examples/m5.py FOLDER [--output m5_quantiles.csv]

FOLDER holds calendar.csv, and sales_train_evaluation.csv or sales_train_validation.csv (the first,
if it has both). The output has a row for each series and each of the next 28 days, with "__total"
in the keys that the series sums over, and a column for each of the competition's nine quantiles.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd

from sktime_coherent import E2ETDForecaster

KEYS = ["state_id", "store_id", "cat_id", "dept_id", "item_id"]
HIERARCHY = "(state_id/store_id) * (cat_id/dept_id/item_id)"
ALPHA = [0.005, 0.025, 0.165, 0.25, 0.5, 0.75, 0.835, 0.975, 0.995]
HORIZON = 28
SALES_FILES = ["sales_train_evaluation.csv", "sales_train_validation.csv"]


def read_calendar(path: Path) -> pd.DataFrame:
    """Read the SNAP days and named events, indexed by date. The first row is d_1."""
    calendar = pd.read_csv(path, parse_dates=["date"], index_col="date").sort_index()
    event = calendar["event_name_1"].astype(object).where(calendar["event_name_1"].notna(), "none")
    return calendar.filter(like="snap_").astype(float).assign(event=event.astype("category"))


def read_sales(path: Path, dates: pd.DatetimeIndex) -> pd.DataFrame:
    """Turn the file's column for each day into a row for each series and date."""
    days = [column for column in pd.read_csv(path, nrows=0) if column.startswith("d_")]
    wide = pd.read_csv(path, index_col=KEYS, usecols=KEYS + days, dtype=dict.fromkeys(days, "float32"))
    wide = wide.sort_index()
    # M5 has 59 million rows: repeating the codes takes a fraction of the memory that melting does.
    index = pd.MultiIndex(
        levels=[*wide.index.levels, dates[[int(day.removeprefix("d_")) - 1 for day in days]]],
        codes=[
            *(np.repeat(codes, len(days)) for codes in wide.index.codes),
            np.tile(np.arange(len(days), dtype="int16"), len(wide)),
        ],
        names=[*KEYS, "date"],
    )
    return pd.DataFrame({"sales": wide.to_numpy().ravel()}, index=index)


def main() -> None:
    """Read the files, forecast and write the quantiles."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--output", type=Path, default=Path("m5_quantiles.csv"))
    args = parser.parse_args()
    sales_files = [args.folder / name for name in SALES_FILES if (args.folder / name).is_file()]
    if not sales_files or not (args.folder / "calendar.csv").is_file():
        parser.error(f"{args.folder} must hold calendar.csv, and {' or '.join(SALES_FILES)}")
    if not args.output.parent.is_dir():
        parser.error(f"the output's folder, {args.output.parent}, does not exist")

    calendar = read_calendar(args.folder / "calendar.csv")
    y = read_sales(sales_files[0], calendar.index)
    dates = y.index.levels[-1]
    future = calendar[calendar.index > dates[-1]].iloc[:HORIZON]
    if len(future) < HORIZON:
        parser.error(
            f"calendar.csv must go on for {HORIZON} days after the last sales, on {dates[-1]:%Y-%m-%d}"
        )
    print(f"Read {len(y) // len(dates):,} series of {len(dates):,} days from {sales_files[0].name}.")

    start = time.perf_counter()
    model = E2ETDForecaster(hierarchy=HIERARCHY, return_totals=True, random_state=0)
    model.fit(y, X=calendar.loc[dates], fh=range(1, HORIZON + 1))
    quantiles = model.predict_quantiles(X=future, alpha=ALPHA)
    print(f"Forecast {len(quantiles) // HORIZON:,} series in {time.perf_counter() - start:.1f} s.")

    quantiles.set_axis(ALPHA, axis=1).to_csv(args.output, float_format="%.7g")
    print(f"Wrote {args.output}.")


if __name__ == "__main__":
    main()
