"""Score the default on five public benchmarks, beside a global LightGBM and the best published figures.

    python benchmarks/field.py [DATA] [--only rossmann walmart] [--methods ours] [--every 3]

The data folder holds ``field/{rossmann,walmart,orange_juice,tourism_l,labour}.parquet``, as long tables with
the columns that ``TASKS`` names and a ``date``. A row that a table lacks is unknown. The windows follow each
other up to the end of the data, and the losses are those of the published figures:

- Rossmann and Walmart, as in fev-bench: the quantile loss over the deciles, scaled by each series' mean
  absolute seasonal difference.
- Orange juice, as in Microsoft's forecasting benchmark: the MAPE of the median, two and three weeks ahead.
- Tourism-L and Labour: the CRPS over 99 quantiles and all levels, over the sum of the outcomes.

Coverage is that of the 90% bands of the bottom series, on open days. Seconds are CPU time on one thread for
all windows, without compilation. ``--every`` skips windows, so its losses are not those that others publish.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from sktime_coherent import E2ETDForecaster, aggregate

PERCENTILES = np.arange(1, 100) / 100
DECILES, BAND = PERCENTILES[9::10], [0.05, 0.95]


class Task(NamedTuple):
    """A data set and its protocol."""

    file: str
    formula: str
    target: str
    freq: str
    steps: range
    windows: int
    loss: str
    published: float
    regressors: tuple[str, ...] = ()
    season: int = 1
    fewest_rows: int = 0
    last_date: str | None = None

    @property
    def keys(self) -> list[str]:
        return self.formula.translate(str.maketrans("()*/", "    ")).split()

    @property
    def alpha(self) -> np.ndarray:
        """The quantiles that are scored, and then the two of the band."""
        return np.append({"SQL": DECILES, "MAPE": [0.5], "sCRPS": PERCENTILES}[self.loss], BAND)


_MARKDOWNS = [f"MarkDown{number}" for number in range(1, 6)]
TASKS = {
    "rossmann": Task(
        "rossmann", "StoreType/Assortment/Store", "Sales", "D", range(1, 49), 10, "SQL", 0.239,
        ("Open", "Promo", "StateHoliday", "SchoolHoliday"), season=7,
    ),
    "walmart": Task(
        "walmart", "Store * Dept", "Weekly_Sales", "W-FRI", range(1, 40), 1, "SQL", 0.648,
        ("IsHoliday", "Temperature", "Fuel_Price", *_MARKDOWNS, "CPI", "Unemployment"), fewest_rows=79,
    ),
    "orange-juice": Task(
        "orange_juice", "store * brand", "units", "W-THU", range(2, 4), 12, "MAPE", 36.28,
        ("price", "deal", "feat"),
    ),
    "tourism": Task(
        "tourism_l", "(state/zone/region) * purpose", "value", "MS", range(1, 13), 1, "sCRPS", 0.1249
    ),
    "labour": Task(
        "labour", "state/gender/status", "value", "MS", range(1, 13), 1, "sCRPS", 0.0067, last_date="2019-12"
    ),
}  # fmt: skip


class Data(NamedTuple):
    """Every series on every date."""

    y: pd.DataFrame
    X: pd.DataFrame | None
    scored: pd.DataFrame
    """A row for each series that is scored, and a column for each date."""
    is_open: np.ndarray


def load(folder: Path, task: Task) -> Data:
    table = pd.read_parquet(folder / "field" / f"{task.file}.parquet")
    table = table[table.groupby(task.keys)["date"].transform("size") >= task.fewest_rows]
    dates = pd.date_range(
        table["date"].min(), task.last_date or table["date"].max(), freq=task.freq, name="date"
    )
    table = table.set_index([*task.keys, "date"])
    wide = table[task.target].unstack().reindex(columns=dates).sort_index()
    y = wide.stack(future_stack=True).to_frame(task.target)
    X = table[list(task.regressors)].reindex(y.index).infer_objects() if task.regressors else None
    if task.loss == "sCRPS":
        wide = aggregate(y, task.formula)[task.target].unstack().set_axis(dates, axis=1)
    is_open = X["Open"].to_numpy().reshape(wide.shape) != 0 if "Open" in task.regressors else True
    return Data(y, X, wide, np.broadcast_to(is_open, wide.shape))


def ours(task: Task, data: Data, past: int) -> np.ndarray:
    """(series, steps, alpha) quantiles from the first `past` dates."""
    y = data.y[data.y.index.get_level_values("date") < data.scored.columns[past]]
    model = E2ETDForecaster(hierarchy=task.formula, return_totals=task.loss == "sCRPS", n_jobs=1)
    alpha, column = np.unique(task.alpha, return_inverse=True)
    quantiles = model.fit(y, X=data.X, fh=task.steps).predict_quantiles(alpha=list(alpha))
    assert quantiles.index.droplevel(-1)[:: len(task.steps)].equals(data.scored.index)
    return quantiles.to_numpy()[:, column].reshape(len(data.scored), len(task.steps), -1)


def lightgbm(task: Task, data: Data, past: int) -> np.ndarray:
    """As `ours`. Where all levels are scored, each series is forecast on its own, so they do not add up."""
    from field_lightgbm import forecast

    wide, regressors = data.scored, []
    for name in task.regressors:
        values = data.X[name]
        numbers = pd.factorize(values)[0] if values.dtype == object else values.to_numpy(float)
        regressors.append(numbers.astype(float).reshape(wide.shape))
    sales, keys = wide.to_numpy(float)[:, :past], wide.index.to_frame(index=False)
    return forecast(sales, keys, regressors, data.is_open, wide.columns, np.array(task.steps), task.alpha)


METHODS = {"ours": ours, "lightgbm": lightgbm}


def window_loss(task: Task, history: np.ndarray, actual: np.ndarray, quantiles: np.ndarray) -> float:
    """Of (series, steps) outcomes, NaN where unknown."""
    errors, alpha = actual[..., None] - quantiles, task.alpha[: quantiles.shape[-1]]
    losses = 2 * (errors * (alpha - (errors < 0))).mean(axis=-1)  # of the median alone, the absolute error
    if task.loss == "sCRPS":
        return losses.sum() / np.abs(actual).sum()
    if task.loss == "MAPE":
        return 100 * np.nanmean(losses / actual)
    scale = pd.DataFrame(history).diff(task.season, axis=1).abs().mean(axis=1).to_numpy()
    return np.nanmean(losses[scale > 0] / scale[scale > 0, None])


def backtest(task: Task, data: Data, method: Callable, every: int) -> tuple[float, pd.DataFrame, float]:
    """The mean loss; for each date, how many bottom series' bands held and how many were tried; seconds."""
    values, dates = data.scored.to_numpy(float), data.scored.columns
    is_bottom = data.scored.index.to_frame().ne("__total").all(axis=1).to_numpy()[:, None]
    losses, counts, seconds = [], [], 0.0
    for window in range(0, task.windows, every):
        past = len(dates) - task.steps[-1] - window * len(task.steps)
        start = time.process_time()
        quantiles = method(task, data, past)
        seconds += time.process_time() - start
        assert np.isfinite(quantiles).all()
        periods = past - 1 + np.array(task.steps)
        actual = values[:, periods]
        losses.append(window_loss(task, values[:, :past], actual, quantiles[..., :-2]))
        tried = is_bottom & data.is_open[:, periods] & ~np.isnan(actual)
        held = tried & (quantiles[..., -2] <= actual) & (actual <= quantiles[..., -1])
        counts.append(pd.DataFrame({"held": held.sum(axis=0), "tried": tried.sum(axis=0)}, dates[periods]))
    return float(np.mean(losses)), pd.concat(counts), seconds


def coverage(counts: pd.DataFrame) -> str:
    return f"{counts['held'].sum() / counts['tried'].sum():.1%}" if len(counts) else ""


def main() -> None:
    """Print a row for each data set and method."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", nargs="?", type=Path, default=Path("../shared/data"))
    parser.add_argument("--only", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--every", type=int, default=1)
    args = parser.parse_args()
    print("| Data | Method | Loss | Of published | Coverage | In December | CPU s | Of LightGBM's |")
    print("|---|---|" + "---:|" * 6)
    ratios = {method: [] for method in args.methods}
    for name in args.only:
        task, results = TASKS[name], {}
        data = load(args.data, task)
        if "ours" in args.methods:  # loads the compiled kernels
            few = data.y.iloc[: 3 * data.scored.shape[1]]
            E2ETDForecaster(n_jobs=1).fit(few, fh=1).predict_quantiles()
        for method in args.methods:
            results[method] = backtest(task, data, METHODS[method], args.every)
        for method, (loss, counts, seconds) in results.items():
            ratios[method].append(loss / task.published)
            figures = [f"{loss:.4g}", f"{ratios[method][-1]:.2f}", coverage(counts)]
            figures += [coverage(counts[counts.index.month == 12]), f"{seconds:.1f}"]
            figures.append(f"{seconds / results['lightgbm'][2]:.2f}" if "lightgbm" in results else "")
            print(f"| {name} | {method} | {' | '.join(figures)} |", flush=True)
    for method, values in ratios.items():
        print(f"{method}: {np.exp(np.log(values).mean()):.3f} of the published figures, as a geometric mean")


if __name__ == "__main__":
    main()
