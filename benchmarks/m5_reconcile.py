"""Give one M5 store's base forecasts, at all levels, to `with_forecasts` and to hierarchicalforecast.

    python benchmarks/m5_reconcile.py [DATA] [--store CA_1]

The base forecasts are statsforecast's ETS(A,N,A) with 80% intervals, and are not timed. Each method is timed
from that table to M5's nine quantiles. Ours is timed with its fit to the history, and without.
hierarchicalforecast's other intervals, by normality, are slower still.
"""

import argparse
from functools import partial
from pathlib import Path

import pandas as pd
from m5_data import ALPHA, HORIZON, KEYS, LEVELS, load_store, wspl
from peers import BaseForecasts, base_forecasts, reconcile_hierarchicalforecast
from timing import timed

from sktime_coherent import E2ETDForecaster


def fit(y: pd.DataFrame) -> E2ETDForecaster:
    """Our model of the history."""
    return E2ETDForecaster(hierarchy="/".join(KEYS), return_totals=True).fit(y, fh=range(1, HORIZON + 1))


def ours(model: E2ETDForecaster, table: pd.DataFrame) -> pd.DataFrame:
    """From statsforecast's table to quantiles."""
    return model.with_forecasts(table).predict_quantiles(alpha=ALPHA)


def rows(y: pd.DataFrame, base: BaseForecasts) -> dict[str, tuple[pd.DataFrame, float, float]]:
    """Each method's quantiles, wall time and CPU time."""
    model, means = fit(y), base.table[["unique_id", "ds", "ets"]]
    peer = partial(reconcile_hierarchicalforecast, y, base, ALPHA)
    runs = {
        "`with_forecasts`, means": partial(ours, model, means),
        "`with_forecasts`, means and intervals": partial(ours, model, base.table),
        "`fit` and `with_forecasts`, means": lambda: ours(fit(y), means),
        "hierarchicalforecast: MinT(shrink), bootstrap": partial(peer, "mint_shrink", "bootstrap"),
        "hierarchicalforecast: MinT(variances), bootstrap": partial(peer, "wls_var", "bootstrap"),
    }
    return {label: timed(run) for label, run in runs.items()}


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, nargs="?", default=Path("../shared/data"))
    parser.add_argument("--store", default="CA_1")
    arguments = parser.parse_args()
    store = load_store(arguments.data, arguments.store)
    few = store.dollars.groupby("dept_id", group_keys=False).nlargest(4).index
    for y in (store.y[store.y.index.droplevel(-1).isin(few)], store.y):  # the first warms up
        results = rows(y, base_forecasts(y, list(LEVELS.values()), HORIZON, 7, "ANA", with_spread=True))
    print("| Method | Wall s | CPU s | WSPL |\n|---|---:|---:|---:|")
    for label, (quantiles, wall, cpu) in results.items():
        print(f"| {label} | {wall:.2f} | {cpu:.2f} | {wspl(quantiles, store).mean():.4f} |")


if __name__ == "__main__":
    main()
