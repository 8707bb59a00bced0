"""Time every call that users make, for each estimator, on simulated data.

    python benchmarks/speed.py calls    a tiny and a large input, with datetime and period indexes
    python benchmarks/speed.py others   the calls that only one kind of estimator has
    python benchmarks/speed.py growth   history, horizon, draws and counts, each grown tenfold
    python benchmarks/speed.py start    the import, and a first forecast in a new process

Compilation is not timed: it happens once for each installation.
"""

import argparse
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import pandas as pd
from sktime.forecasting.model_evaluation import evaluate

from sktime_coherent import (
    CensoredDemandImputer,
    CopulaTopDownReconciler,
    E2ETDForecaster,
    ICGPSNewsvendor,
    OrderPlanner,
    TemporalCoherentCombiner,
    from_table,
)
from sktime_coherent.datasets import make_prices, make_retail, make_stockouts
from sktime_coherent.evaluation import CalendarSplitter, WeightedScaledPinballLoss


class Job(NamedTuple):
    """An estimator and its data. ``X`` is like ``y``, or by time alone and reaching into the future."""

    model: Any
    y: pd.DataFrame
    X: pd.DataFrame
    horizon: int
    day: int = 1


def retail(estimator: Any, size: int, days: int = 200, ahead: int = 14) -> Job:
    """``size`` series."""
    y, X, formula = make_retail(1, 3, size // 3, days, ahead, random_state=7)
    return Job(estimator(hierarchy=formula), y, X, ahead)


def stockouts(size: int, days: int = 200, ahead: int = 3) -> Job:
    """``size`` series."""
    data = make_stockouts(3, size // 3, days, random_state=7)
    return Job(ICGPSNewsvendor(), data.y, data.X[["stockout"]], ahead)


def prices(size: int, days: int = 1, ahead: int = 1) -> Job:
    """``size`` times ``days`` days of hours."""
    y, X = make_prices(size * days, ahead, random_state=7)
    return Job(TemporalCoherentCombiner(), y.to_frame(), X, 24 * ahead, 24)


JOBS: dict[str, tuple[Callable[..., Job], int, int, str]] = {
    "E2ETDForecaster": (partial(retail, E2ETDForecaster), 18, 3000, "series"),
    "CopulaTopDownReconciler": (partial(retail, CopulaTopDownReconciler), 18, 3000, "series"),
    "ICGPSNewsvendor": (stockouts, 3, 3000, "series"),
    "TemporalCoherentCombiner": (prices, 45, 900, "days"),
}


def seconds(call: Callable[[], object]) -> float:
    """Wall time."""
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def as_periods(frame: pd.DataFrame, freq: str) -> pd.DataFrame:
    """The frame with a period index."""
    if frame.index.nlevels == 1:
        return frame.to_period(freq)
    return frame.set_axis(frame.index.set_levels(frame.index.levels[-1].to_period(freq), level=-1))


def time_calls(job: Job) -> dict[str, float]:
    """Seconds for each call. The last day comes as an update, and ``evaluate`` has two folds."""
    model, y, X, horizon, day = job
    times, fh = y.index.get_level_values(-1), list(range(1, horizon + 1))
    new = times >= times.unique().sort_values()[-day]
    like_y = X.index.nlevels > 1
    old_y, new_y, old_X, new_X = y[~new], y[new], X[~new] if like_y else X, X[new] if like_y else X
    cv = CalendarSplitter(fh=fh, n_splits=2)
    split_X = {} if like_y else {"cv_X": cv.for_regressors(y)}
    calls = {
        "fit": lambda: model.fit(old_y, X=old_X, fh=fh),
        "update": lambda: model.update(new_y, X=new_X),
        **{
            name: getattr(model, f"predict_{name}")
            for name in ("quantiles", "interval", "var", "proba", "samples")
        },
        "predict": model.predict,
        "totals": lambda: model.predict_totals({"all": fh}, alpha=0.9),
        "save": model.save,
        "evaluate": lambda: evaluate(
            model, cv, y, X, scoring=WeightedScaledPinballLoss(), error_score="raise", **split_X
        ),
    }
    # These fill much memory, and the first call pays for pages that are new to the process.
    repeats = {"proba": 3, "samples": 3}
    return {name: min(seconds(call) for _ in range(repeats.get(name, 1))) for name, call in calls.items()}


def calls() -> None:
    """Print milliseconds by estimator, size and index."""
    for number, (name, (make, tiny, large, unit)) in enumerate(JOBS.items()):
        names = list(time_calls(make(tiny)))
        if number == 0:
            print(f"| Estimator | Size | Index | {' | '.join(names)} |\n|---|---|---|" + "---:|" * len(names))
        for size in (tiny, large):
            job = make(size)
            freq = "D" if job.day == 1 else "h"
            periods = job._replace(
                model=job.model.clone(), y=as_periods(job.y, freq), X=as_periods(job.X, freq)
            )
            for index, variant in (("datetime", job), ("period", periods)):
                figures = " | ".join(f"{1000 * value:,.0f}" for value in time_calls(variant).values())
                print(f"| {name} | {size:,} {unit} | {index} | {figures} |", flush=True)


def others() -> None:
    """Print the milliseconds of the calls that only one kind of estimator has."""
    rows: dict[str, list[float]] = {}
    for size in (18, 18, 3000):  # the first compiles
        model, y, X, horizon, _ = retail(E2ETDForecaster, size)
        mean = model.fit(y, X=X, fh=range(1, horizon + 1)).predict()
        total = mean.groupby("date").sum().round()
        table, stock = y.reset_index(), stockouts(size)
        planner = OrderPlanner(lead_time=7, holding_cost=0.05, shortage_cost=1)
        timed = {
            "`from_table`": partial(from_table, table, time="date", keys=y.index.names[:-1]),
            "`with_forecasts`": partial(model.with_forecasts, mean),
            "Its `predict_quantiles`": model.with_forecasts(mean).predict_quantiles,
            "The same with overrides": model.with_forecasts(total, exact=True).predict_quantiles,
            "`learned_effects`": model.learned_effects,
            "`predict_components`": model.predict_components,
            "`OrderPlanner.fit`": partial(planner.fit, stock.y, X=stock.X),
            "`OrderPlanner.order`": partial(planner.order, on_hand=50),
            "`CensoredDemandImputer.fit_transform`": partial(
                CensoredDemandImputer().fit_transform, stock.y, stock.X
            ),
        }
        for name, call in timed.items():
            rows.setdefault(name, []).append(1000 * seconds(call))
    print("| Call | 18 series | 3,000 series |\n|---|---:|---:|")
    for name, (_, tiny, large) in rows.items():
        print(f"| {name} | {tiny:,.0f} | {large:,.0f} |")


def cost(job: Job) -> tuple[float, float]:
    """Seconds and peak traced MB of fit and predict_quantiles, in separate runs."""

    def forecast() -> None:
        job.model.clone().fit(job.y, X=job.X, fh=range(1, job.horizon + 1)).predict_quantiles()

    taken = seconds(forecast)
    tracemalloc.start()
    forecast()
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    return taken, peak


def growth() -> None:
    """Print the factors by which time and memory grow."""
    families = {
        "E2ETDForecaster": (partial(retail, partial(E2ETDForecaster, return_totals=True), 1500), 200, 14),
        "ICGPSNewsvendor": (partial(stockouts, 1500), 200, 3),
        "TemporalCoherentCombiner": (partial(prices, 1), 200, 1),
    }
    print("| Estimator | Base | History x10 | Horizon x10 | Draws x10 | Counts x10 |\n|---|" + "---:|" * 5)
    for name, (make, days, ahead) in families.items():
        job = make(days, ahead)
        grown = [
            make(10 * days, ahead),
            make(days, 10 * ahead),
            job._replace(model=job.model.clone().set_params(n_samples=10 * job.model.n_samples)),
            job._replace(y=10 * job.y + (job.y > 0).mul(pd.RangeIndex(len(job.y)) % 9, axis=0)),
        ]
        cost(job)
        taken, peak = cost(job)
        factors = [f"{more / taken:.1f}x, {larger / peak:.1f}x" for more, larger in map(cost, grown)]
        print(f"| {name} | {taken:.2f} s, {peak:.0f} MB | {' | '.join(factors)} |", flush=True)


def start() -> None:
    """Print the best of five new processes."""
    forecast = (
        "from sktime_coherent import E2ETDForecaster; from sktime_coherent.datasets import make_retail; "
        "y, X, formula = make_retail(); "
        "model = E2ETDForecaster(hierarchy=formula, return_totals=True); "
        "model.fit(y, X=X, fh=range(1, 29)).predict_quantiles()"
    )
    programs = {
        "Import sktime's forecasting base": "import sktime.forecasting.base",
        "Import the package": "import sktime_coherent",
        "Import all of its estimators": "from sktime_coherent import *",
        "Import it and forecast 240 series": forecast,
    }
    print("| A new process | Seconds |\n|---|---:|")
    for name, program in programs.items():
        run = partial(subprocess.run, [sys.executable, "-c", program], check=True)
        print(f"| {name} | {min(seconds(run) for _ in range(5)):.2f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    tables = {"calls": calls, "others": others, "growth": growth, "start": start}
    parser.add_argument("table", choices=tables)
    tables[parser.parse_args().table]()
