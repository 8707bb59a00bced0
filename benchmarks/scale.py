"""Time large simulated retail hierarchies: on one machine, and from Parquet to Parquet on Dask.

    python benchmarks/scale.py local     30,000 and 300,000 series, each in a process of its own
    python benchmarks/scale.py cluster   three million series on two worker processes of 4 GB

Both forecast all 12 levels of stores x items with 365 days of history, 28 days ahead, from 1,000 draws.
Peak memory includes the input.
"""

import argparse
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pandas as pd
from m5_data import ALPHA
from timing import timed

from sktime_coherent import E2ETDForecaster
from sktime_coherent.datasets import make_retail

STORES, STATES, DAYS, HORIZON = 100, 5, 365, 28


def peak_gb() -> float:
    """The most memory that this process has held."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def run_local(items: int) -> tuple[float, float, float]:
    """Seconds for fit and for predict_quantiles, and GB."""
    for n_stores, n_items in ((STATES, 100), (STORES, items)):  # the first is a warm-up
        y, X, formula = make_retail(n_states=STATES, n_stores=n_stores, n_items=n_items, n_days=DAYS)
        start = time.perf_counter()
        model = E2ETDForecaster(hierarchy=formula, return_totals=True).fit(y, X=X, fh=range(1, HORIZON + 1))
        fitted = time.perf_counter()
        model.predict_quantiles(alpha=ALPHA)
    return fitted - start, time.perf_counter() - fitted, peak_gb()


def local() -> None:
    """Print a row for each size."""
    print("| Series | fit s | predict_quantiles s | Total s | Peak GB |\n|---:|---:|---:|---:|---:|")
    for items in (300, 3000):
        with ProcessPoolExecutor(1) as process:
            fit, predict, gb = process.submit(run_local, items).result()
        print(
            f"| {STORES * items:,} | {fit:.1f} | {predict:.1f} | {fit + predict:.1f} | {gb:.1f} |", flush=True
        )


def write_store(folder: Path, store: int, items: int, days: int) -> None:
    """Simulate one store into a file of its own."""
    y = make_retail(n_states=1, n_stores=1, n_items=items, n_days=days, random_state=store).y
    labels = [[f"state_{store % STATES}"], [f"store_{store}"], *y.index.levels[2:-1]]
    keys = {
        name: pd.Categorical.from_codes(codes, level)
        for name, codes, level in zip(y.index.names, y.index.codes, labels, strict=False)
    }
    table = pd.DataFrame({**keys, "date": y.index.get_level_values(-1), "sales": y.to_numpy()[:, 0]})
    table.to_parquet(folder / f"{store}.parquet", index=False)


def cluster(items: int, days: int, horizon: int, samples: int, sales: Path | None) -> None:
    """Print the time of the call, and of writing its result. Stores that `sales` lacks are simulated."""
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    from sktime_coherent.distributed import forecast_quantiles

    _, X, formula = make_retail(n_days=days)
    model = E2ETDForecaster(hierarchy=formula, return_totals=True, n_samples=samples)
    settings = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": "4GB", "dashboard_address": None}
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(**settings) as workers,
        Client(workers) as client,
    ):
        sales, result = sales or Path(folder, "sales"), Path(folder, "quantiles")
        sales.mkdir(exist_ok=True)
        lacking = [store for store in range(STORES) if not (sales / f"{store}.parquet").exists()]
        client.gather([client.submit(write_store, sales, store, items, days) for store in lacking])
        started = set(client.nthreads())
        request = {"time": "date", "target": "sales", "fh": range(1, horizon + 1), "alpha": ALPHA, "X": X}
        call = timed(lambda: forecast_quantiles(model, dd.read_parquet(sales), **request))
        print(f"read and fit: {call.wall:.0f} s, {call.cpu:.0f} CPU s", flush=True)
        write = timed(lambda: call.result.to_parquet(result, write_index=False))
        print(f"split and write: {write.wall:.0f} s, {write.cpu:.0f} CPU s", flush=True)
        peaks = client.run(peak_gb)
        print(
            f"{STORES * items:,} series, {len(dd.read_parquet(result)):,} rows out; peak GB: "
            f"{' and '.join(f'{peak:.2f}' for peak in peaks.values())} in the workers, {peak_gb():.2f} in "
            f"the client and scheduler; {len(set(peaks) - started)} workers restarted"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("where", choices=["local", "cluster"])
    parser.add_argument("--items", type=int, default=30_000, help="for each of the cluster's 100 stores")
    parser.add_argument("--days", type=int, default=DAYS, help="of the cluster's history")
    parser.add_argument("--horizon", type=int, default=HORIZON, help="on the cluster")
    parser.add_argument("--samples", type=int, default=1000, help="on the cluster")
    parser.add_argument("--sales", type=Path, help="a folder that keeps the simulated table for later runs")
    arguments = vars(parser.parse_args())
    local() if arguments.pop("where") == "local" else cluster(**arguments)
