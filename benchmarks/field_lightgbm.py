"""A global LightGBM as a practitioner would build it: one model for all series and steps ahead.

It learns log sales, less their recent mean, from rolling means as of the origin, the same time of earlier
years, the calendar, the keys, and each regressor: its value, the periods around it, and its distance from the
series' usual value and from that of each group. Closed days are left out, and forecast as zero. Every fifth
stretch of dates is first held out, for early stopping and for the errors that give the quantiles. Then the
model is refitted on all dates. Its settings are the same for all data sets.
"""

import lightgbm
import numpy as np
import pandas as pd

ROWS, ROWS_PER_CELL, MOST_TREES = 120_000, 6, 400
PARAMETERS = {
    "objective": "huber",
    "alpha": 0.5,
    "learning_rate": 0.1,
    "num_leaves": 63,
    "min_data_in_leaf": 30,
    "feature_fraction": 0.7,
    "max_bin": 127,
    "num_threads": 1,
    "force_col_wise": True,
    "verbose": -1,
}
YEAR = {"D": 364, "W": 52, "M": 12}
SPANS = {"D": (7, 28, 91, 364), "W": (2, 4, 13, 52), "M": (1, 3, 12, 36)}
"""Of the rolling means. The third is the level."""


class Means:
    """Means of the known (series, periods) `values` before an origin."""

    def __init__(self, values: np.ndarray) -> None:
        parts = np.nan_to_num(values), ~np.isnan(values)
        self.sums, self.counts = (np.pad(part.cumsum(axis=1), ((0, 0), (1, 0))) for part in parts)

    def __call__(self, series: np.ndarray, origin: np.ndarray, span: int) -> np.ndarray:
        end, start = origin.clip(0), (origin - span).clip(0)
        count = self.counts[series, end] - self.counts[series, start]
        return (self.sums[series, end] - self.sums[series, start]) / np.where(count > 0, count, np.nan)


class Features:
    """For (series, past) `logs` of sales, with `regressors` and `dates` that reach over the horizon."""

    def __init__(
        self, logs: np.ndarray, keys: pd.DataFrame, regressors: list[np.ndarray], dates: pd.DatetimeIndex
    ) -> None:
        self.logs, self.dates, self.unit, past = logs, dates, dates.freqstr[0], logs.shape[1]
        self.codes = [pd.factorize(keys[key])[0] for key in keys]
        self.means = Means(logs)
        self.weekdays = [Means(np.where(dates.dayofweek[:past] == day, logs, np.nan)) for day in range(7)]
        self.regressors = []
        for values in regressors:
            groups = [pd.DataFrame(values).groupby(code).transform("mean").to_numpy() for code in self.codes]
            is_flag = np.isin(values[~np.isnan(values)], [0, 1]).all()
            by_state = [Means(np.where(values[:, :past] == on, logs, np.nan)) for on in (0, 1) if is_flag]
            apart = [values - group for group in groups if np.nanmax(np.abs(values - group)) > 1e-9]
            self.regressors.append((values, Means(values), apart, by_state))

    def level(self, series: np.ndarray, origin: np.ndarray) -> np.ndarray:
        """The recent mean, or else that of all the past."""
        recent = self.means(series, origin, SPANS[self.unit][2])
        return np.where(np.isnan(recent), self.means(series, origin, len(self.dates)), recent)

    def table(self, series: np.ndarray, origin: np.ndarray, time: np.ndarray) -> np.ndarray:
        """A row for each forecast of a `time`, made from the periods before `origin`. The keys come first."""
        level, dates, year = self.level(series, origin), self.dates, YEAR[self.unit]
        span = SPANS[self.unit][2]
        columns = [code[series] for code in self.codes] + [level, time - origin]
        columns += [part.to_numpy()[time] for part in (dates.dayofweek, dates.day, dates.dayofyear)]
        columns += [self.means(series, origin, other) - level for other in SPANS[self.unit] if other != span]
        for lag in (year - 1, year, year + 1, 2 * year):
            then = self.means(series, np.where(time - lag < origin, time - lag + 1, 0), 1)
            columns += [then - self.means(series, origin - year * round(lag / year), span)]
        same_time = pd.DataFrame({n: self.means(series, time - n * year + 1, 1) for n in (1, 2, 3)})
        columns += [same_time[1] - level, same_time.mean(axis=1) - self.means(series, origin, 3 * year)]
        if self.unit == "D":
            by_day = [means(series, origin, span) for means in self.weekdays]
            columns.append(np.choose(dates.dayofweek[time], by_day) - level)
        for values, means, apart, by_state in self.regressors:
            now = values[series, time]
            columns += [values[series, (time + lag).clip(0, len(dates) - 1)] for lag in (-1, 0, 1)]
            columns += [now / (means(series, origin, span) + 1e-9), *(part[series, time] for part in apart)]
            if by_state:
                columns.append(np.choose(now == 1, [m(series, origin, span) for m in by_state]) - level)
        return np.column_stack(columns).astype(np.float32)


def forecast(
    sales: np.ndarray,
    keys: pd.DataFrame,
    regressors: list[np.ndarray],
    is_open: np.ndarray,
    dates: pd.DatetimeIndex,
    steps: np.ndarray,
    alpha: np.ndarray,
) -> np.ndarray:
    """(series, steps, alpha) quantiles, from (series, past) `sales`."""
    rng, (n_series, past) = np.random.default_rng(0), sales.shape
    shift = 0.1 * np.nan_to_num(pd.DataFrame(sales).clip(lower=0).mean(axis=1).to_numpy())[:, None] + 1e-6
    logs = np.where(is_open[:, :past], np.log(sales.clip(0) + shift), np.nan)
    features = Features(logs, keys, regressors, dates)

    cells = np.argwhere(~np.isnan(logs))
    series, time = cells[rng.integers(len(cells), size=min(ROWS, ROWS_PER_CELL * len(cells)))].T
    origin = time + 1 - rng.choice(steps, len(time))
    target = logs[series, time] - features.level(series, origin)
    series, time, origin, target = (part[~np.isnan(target)] for part in (series, time, origin, target))
    table, spread = features.table(series, origin, time), target.std()
    held = (past - 1 - time) // SPANS[features.unit][1] % 5 == 0

    rows = lightgbm.Dataset(
        table, target / spread, categorical_feature=list(range(keys.shape[1])), params=PARAMETERS
    )
    trial = lightgbm.train(
        PARAMETERS,
        rows.subset(np.flatnonzero(~held)),
        MOST_TREES,
        [rows.subset(np.flatnonzero(held))],
        callbacks=[lightgbm.early_stopping(20, verbose=False)],
    )
    model = lightgbm.train(PARAMETERS, rows, trial.best_iteration)

    # Each series' errors have a size of their own, shrunk to that of all, and share one shape.
    errors, of = target[held] - spread * trial.predict(table[held], num_threads=1), series[held]
    size = (np.bincount(of, np.abs(errors), n_series) + 5 * np.abs(errors).mean()) / (
        np.bincount(of, minlength=n_series) + 5
    )
    shape = np.quantile((errors - np.median(errors)) / size[of], alpha)

    series, time = np.repeat(np.arange(n_series), len(steps)), np.tile(past - 1 + steps, n_series)
    origin = np.full(len(series), past)
    change = spread * model.predict(features.table(series, origin, time), num_threads=1)
    quantiles = np.exp((features.level(series, origin) + change)[:, None] + size[series, None] * shape)
    quantiles = np.nan_to_num(quantiles - shift[series]).clip(0) * is_open[series, time, None]
    return quantiles.reshape(n_series, len(steps), -1)
