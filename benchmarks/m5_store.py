"""Time and score one M5 store beside hierarchicalforecast, BayesReconPy and sktime.

    pip install . -r benchmarks/requirements.txt
    python benchmarks/m5_store.py [DATA] [--only e2etd hf-fixed] [--td-cond-days 4]

Every method gets the same long frame of item sales up to d_1913, may use every core, and is timed
until it has M5's nine quantiles for 28 days of the store, its categories, departments and items.
Each first runs on a few items, so that imports and compilation are not timed. Only E2ETDForecaster
is given the calendar in its main row, because statsforecast's ETS takes no regressors; a second row
shows it without.
"""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from joblib import cpu_count
from m5_data import ALPHA, HORIZON, KEYS, LEVELS, Store, load_store, wspl
from peers import run_bayesreconpy, run_hierarchicalforecast, run_sktime
from timing import timed

N_SAMPLES = 1000


class Method(NamedTuple):
    """A row of the table. ``run`` takes ``y`` and the keyword ``horizon``."""

    label: str
    run: Callable[..., pd.DataFrame]
    days: int = HORIZON
    gives_quantiles: bool = True


class Row(NamedTuple):
    """What was measured, in seconds for the whole horizon. ``losses`` is None for point forecasts."""

    label: str
    wall: float
    cpu: float
    losses: pd.Series | None


def run_e2etd(y: pd.DataFrame, *, horizon: int, X: pd.DataFrame | None) -> pd.DataFrame:
    """Forecast every level with E2ETDForecaster's defaults."""
    from sktime_coherent import E2ETDForecaster

    past, future = (None, None) if X is None else (X.iloc[:-HORIZON], X.iloc[-HORIZON:].iloc[:horizon])
    model = E2ETDForecaster(hierarchy="/".join(KEYS), n_samples=N_SAMPLES, return_totals=True, random_state=0)
    return model.fit(y, X=past, fh=range(1, horizon + 1)).predict_quantiles(X=future, alpha=ALPHA)


def methods(store: Store, td_cond_days: int) -> dict[str, Method]:
    """List the methods by the names that ``--only`` takes."""
    task = {"levels": list(LEVELS.values()), "alpha": ALPHA}
    mint = partial(run_hierarchicalforecast, **task)
    return {
        "e2etd": Method("E2ETDForecaster", partial(run_e2etd, X=store.X)),
        "e2etd-no-calendar": Method("E2ETDForecaster, no calendar", partial(run_e2etd, X=None)),
        "hf-auto": Method("hierarchicalforecast: AutoETS, MinT, bootstrap", mint),
        "hf-fixed": Method("hierarchicalforecast: ETS(A,N,A), MinT, bootstrap", partial(mint, ets="ANA")),
        "hf-normality": Method(
            "hierarchicalforecast: ETS(A,N,A), MinT, normality",
            partial(mint, ets="ANA", intervals="normality"),
        ),
        "td-cond": Method(
            "BayesReconPy: TD-cond", partial(run_bayesreconpy, **task, n_samples=N_SAMPLES), days=td_cond_days
        ),
        "sktime": Method("sktime ReconcilerForecaster: ETS(A,N,A), WLS", run_sktime, gives_quantiles=False),
    }


def measure(method: Method, store: Store) -> Row:
    """Warm a method up, then time and score one run of it."""
    few = store.dollars.groupby("dept_id", group_keys=False).nlargest(4).index
    method.run(store.y[store.y.index.droplevel(-1).isin(few)], horizon=cpu_count())
    forecast, wall, cpu = timed(partial(method.run, store.y, horizon=method.days))
    losses = wspl(forecast, store) if method.gives_quantiles else None
    if method.days == HORIZON:
        return Row(method.label, wall, cpu, losses)
    label = f"{method.label} (scored on {method.days} days; times extrapolated from them, set-up included)"
    return Row(label, wall * HORIZON / method.days, cpu * HORIZON / method.days, losses)


def table(rows: list[Row]) -> str:
    """Format the rows as Markdown, with wall times relative to the first."""
    header = ["Method", "Wall s", "CPU s", "Wall ratio", "WSPL", *(name.capitalize() for name in LEVELS)]
    lines = [header, ["---", *["---:"] * (len(header) - 1)]]
    for row in rows:
        if row.losses is None:
            scores = ["points only", *[""] * len(LEVELS)]
        else:
            scores = [f"{row.losses.mean():.4f}", *(f"{loss:.3f}" for loss in row.losses)]
        lines.append(
            [row.label, f"{row.wall:.2f}", f"{row.cpu:.2f}", f"{row.wall / rows[0].wall:.1f}x", *scores]
        )
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    """Run the chosen methods one after another and print the table."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "data", nargs="?", type=Path, default=Path("../shared/data"), help="the folder above m5/"
    )
    parser.add_argument("--store", default="CA_1")
    parser.add_argument("--only", nargs="+", metavar="METHOD", help="the methods to run (default: all)")
    parser.add_argument(
        "--td-cond-days",
        type=int,
        choices=range(1, HORIZON + 1),
        default=HORIZON,
        metavar="N",
        help="time TD-cond on the first N days and extrapolate; choose a multiple of the cores",
    )
    args = parser.parse_args()
    if not (args.data / "m5").is_dir():
        parser.error(f"{args.data / 'm5'} is not a folder; m5_data.py lists the files that it must hold")

    store = load_store(args.data, args.store)
    known = methods(store, args.td_cond_days)
    if unknown := set(args.only or []) - set(known):
        parser.error(f"unknown method {min(unknown)!r}; choose from {', '.join(known)}")
    rows = []
    for name in args.only or known:
        rows.append(measure(known[name], store))
        print(f"{name}: {rows[-1].wall:.2f} s", file=sys.stderr)
    print(f"Store {args.store}: {len(store.actual):,} items, {HORIZON} days, {cpu_count()} cores\n")
    print(table(rows))


if __name__ == "__main__":
    main()
