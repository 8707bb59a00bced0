"""Time ICGPSNewsvendor on all of FreshRetailNet, beside Chronos-2, and its update as history grows.

python benchmarks/orders_speed.py DATA

DATA holds ``demand/freshretailnet.parquet``. Peak memory is that of the whole process so far.
"""

import argparse
import resource
from pathlib import Path

import numpy as np
import pandas as pd
from orders_common import print_table
from timing import timed

from sktime_coherent import CensoredDemandImputer, ICGPSNewsvendor
from sktime_coherent.datasets import make_stockouts

KEYS = ["store_id", "product_id"]
N_CHRONOS, N_UPDATES = 256, 21


def row(call, n_series):
    run = timed(call)
    return {
        "Series": f"{n_series:,}",
        "Wall, s": f"{run.wall:.1f}",
        "CPU, s": f"{run.cpu:.1f}",
        "CPU a series, ms": f"{1000 * run.cpu / n_series:.2f}",
        "Peak, GB": f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f}",
    }


def fresh_retail(data):
    columns = [*KEYS, "date", "sales", "stockout", "discount"]
    table = pd.read_parquet(data / "demand" / "freshretailnet.parquet", columns=columns)
    table = table.set_index([*KEYS, "date"]).sort_index()
    y, flags, n_days = table[["sales"]], table[["stockout"]], table.index.levshape[-1]
    n_series, few = len(y) // n_days, slice(N_CHRONOS * n_days)
    ICGPSNewsvendor().fit(y[few], X=flags[few], fh=1).predict()  # compiles on the first run after installing
    past = table.index.codes[-1] < n_days - 1
    calls = {
        "`fit` and `predict`": lambda: ICGPSNewsvendor().fit(y, X=flags, fh=1).predict(),
        "The same, with the discount": lambda: (
            ICGPSNewsvendor().fit(y[past], X=table[["stockout", "discount"]], fh=1).predict()
        ),
        "`CensoredDemandImputer`": lambda: CensoredDemandImputer().fit_transform(y, flags),
    }
    rows = {label: row(call, n_series) for label, call in calls.items()}

    from chronos import Chronos2Pipeline

    pipeline = Chronos2Pipeline.from_pretrained("amazon/chronos-2")
    context = y[few].to_numpy("float32").reshape(N_CHRONOS, 1, n_days).copy()
    pipeline.predict(context[:8], 1)
    rows["Chronos-2 alone, in batches of 64"] = row(
        lambda: pipeline.predict(context, 1, batch_size=64), N_CHRONOS
    )
    print_table(rows, "FreshRetailNet")


def updates():
    rows = {}
    for n_days in (100, 1000, 10_000):
        y, X, _, _ = make_stockouts(n_stores=10, n_items=20, n_days=n_days + N_UPDATES, horizon=1)
        day = y.index.codes[-1] - n_days
        model = ICGPSNewsvendor(covariates=None).fit(y[day < 0], X=X[day < 0], fh=1)
        days = [(y[day == number], X[day == number]) for number in range(N_UPDATES)]
        days = [[part.set_axis(part.index.remove_unused_levels()) for part in new] for new in days]
        runs = [timed(lambda model=model, new=new: model.update(*new).predict()).wall for new in days]
        rows[f"{n_days:,}"] = {"`update` and `predict` of 200 series, ms": f"{1000 * np.median(runs):.1f}"}
    print_table(rows, "Days of history")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    fresh_retail(parser.parse_args().data)
    updates()
