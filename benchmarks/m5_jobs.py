"""Time other jobs on all of M5 beside its daily quantiles, and check the bands of weekly totals.

    python benchmarks/m5_jobs.py [DATA] [--only daily weekly prices forecasts] [--origins 1857 1885 1913]

Each job is timed from the long frame to nine quantiles of all 12 levels, after a run that compiles. A floor
is the time in which numpy draws one uniform number for each item, day and sample, on one core. The peak
memory is the process's, with its data, so run one job to see that job's.
"""

import argparse
import resource
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from m5_ablation import FORMULA, M5
from m5_data import ALPHA, HORIZON, TOTAL
from timing import timed

from sktime_coherent import E2ETDForecaster, aggregate

JOBS = "daily", "weekly", "prices", "forecasts"


def run(job: str, y: pd.DataFrame, X: pd.DataFrame, table: pd.Series | None) -> pd.DataFrame:
    """The job's quantiles."""
    model = E2ETDForecaster(hierarchy=FORMULA, return_totals=True).fit(y, X=X, fh=range(1, HORIZON + 1))
    if job == "weekly":
        return model.predict_totals("W", alpha=sorted([0.05, 0.95, *ALPHA[1:-1]]))
    return (model if table is None else model.with_forecasts(table)).predict_quantiles(alpha=ALPHA)


def weekday_means(m5: M5, origin: int) -> pd.Series:
    """Forecasts of every level that do not add up: means by weekday, over more weeks for smaller series."""
    recent = aggregate(m5.items[m5.dates[origin - 84 : origin]].stack(future_stack=True), FORMULA).unstack()
    weeks = recent.to_numpy().reshape(-1, 12, 7)
    week = np.where(weeks.mean(axis=(1, 2))[:, None] > 10, weeks[:, -4:].mean(axis=1), weeks.mean(axis=1))
    return pd.DataFrame(np.tile(week, 4), recent.index, m5.dates[origin : origin + HORIZON]).stack(
        future_stack=True
    )


def coverage(m5: M5, weekly: pd.DataFrame, origin: int) -> list[float]:
    """Of the 90% bands of the weeks that lie ahead: the mean over levels 1-9, and for items in stores."""
    days = m5.items[m5.dates[origin : origin + HORIZON]]
    actual = aggregate(days.T.groupby(days.columns.to_period("W")).sum().T.stack(future_stack=True), FORMULA)
    bands = weekly["sales"].reindex(actual.index)
    held = (actual >= bands[0.05]) & (actual <= bands[0.95])
    by_level = held.groupby(
        [actual.index.get_level_values(key) == TOTAL for key in m5.items.index.names]
    ).mean()
    return [by_level.xs(True, level=-1).mean(), by_level.iloc[0]]


def floor() -> None:
    """One floor's work."""
    rng, block = np.random.default_rng(0), np.empty(HORIZON * 10_000, "float32")
    for _ in range(3049):
        rng.random(out=block, dtype="float32")


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", nargs="?", type=Path, default=Path("../shared/data"))
    parser.add_argument("--origins", type=int, nargs="+", default=[1913], help="Sundays, as M5's origin is")
    parser.add_argument("--only", nargs="+", choices=JOBS, default=JOBS)
    args = parser.parse_args()
    m5 = M5(args.data / "m5")
    print("| Job | Wall s | CPU s | Floors | Peak GB | WSPL or coverage |\n|---|" + "---:|" * 5)
    for job in args.only:
        X, times, scores = m5.with_prices() if job == "prices" else m5.X, [], []
        for origin in [args.origins[0], *args.origins]:
            table = weekday_means(m5, origin) if job == "forecasts" else None
            result, *seconds = timed(partial(run, job, m5.history(origin), X, table))
            times.append([*seconds, seconds[0] / timed(floor)[1]])
            scores.append(
                coverage(m5, result, origin) if job == "weekly" else [m5.wspl(result, origin).mean()]
            )
        figures = *np.median(times[1:], axis=0), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        score = ", ".join(f"{figure:.4f}" for figure in np.mean(scores[1:], axis=0))
        print(f"| {job} | {' | '.join(f'{figure:.1f}' for figure in figures)} | {score} |", flush=True)


if __name__ == "__main__":
    main()
