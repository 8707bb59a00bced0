"""Forecasts and overrides that users give, kept by their labels so that they outlast an update."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtr

from sktime_coherent._core.hierarchy.sums import sum_known
from sktime_coherent._core.reconcile.overrides import ContradictionError, signatures
from sktime_coherent._core.series.availability import last_periods
from sktime_coherent._core.split.evidence import Evidence
from sktime_coherent._core.split.given import Marginals
from sktime_coherent._core.split.marginal_draws import KNOTS
from sktime_coherent._core.split.steering import Exact
from sktime_coherent._core.typing import Array
from sktime_coherent._frames.calendar import extend, following, locate, span
from sktime_coherent._frames.forecast_tables import column_roles, sums_of, with_all_keys
from sktime_coherent._frames.keys import group_keys, read_keys, series_label
from sktime_coherent._frames.panel import Panel, read_rows
from sktime_coherent._frames.windows import window_steps

_MOST_NAMED = 8


@dataclass(frozen=True, eq=False)
class Forecasts:
    """One table. The fields are as in `Marginals` and `Evidence`, for these keys and times."""

    keys: pd.DataFrame
    calendar: pd.Index
    mean: Array
    sd: Array
    shape: Array | None
    errors: Array

    @classmethod
    def read(cls, table: pd.DataFrame, past: pd.DataFrame | None, bottom: Panel) -> Self:
        """From frames that are `indexed`, after the history `bottom`."""
        keys, calendar, marginals = _read(table, bottom, "table")
        sums_of(keys, bottom.keys, "table")
        if calendar[0] <= bottom.calendar[-1]:
            raise ValueError(
                f"table starts at {calendar[0]}, but y ends at {bottom.calendar[-1]}. "
                "Pass forecasts of earlier times as past."
            )
        errors = np.zeros((len(keys), 2))
        if past is not None:
            old_keys, old_calendar, (mean, _, _) = _read(
                past.drop(columns="y", errors="ignore") if past.shape[1] > 1 else past, bottom, "past"
            )
            actual = sum_known(
                sums_of(old_keys, bottom.keys, "past")[0], bottom.on(old_calendar, np.nan).values
            )
            if np.isnan(actual - mean).all():
                raise ValueError(
                    f"past holds no forecast of a time up to {bottom.calendar[-1]} with known sales."
                )
            found = np.column_stack(
                [np.nansum((actual - mean) ** 2, axis=1), (~np.isnan(actual - mean)).sum(axis=1)]
            )
            place = group_keys(pd.concat([keys, old_keys], ignore_index=True))[1]
            every = np.zeros((place.max() + 1, 2))
            every[place[len(keys) :]] = found
            errors = every[place[: len(keys)]]
        return cls(keys, calendar, *marginals, errors)


def _read(table: pd.DataFrame, bottom: Panel, what: str) -> tuple[pd.DataFrame, pd.Index, Marginals]:
    if is_draws := table.index.names[0] == "sample":
        if table.shape[1] > 1 or table.index.has_duplicates:
            raise ValueError(f"{what} has a sample level, so it must have one column and no duplicate rows.")
        table = table.iloc[:, 0].unstack(0)
    rows = read_rows(table.index, what, like=bottom.calendar)

    def cells(positions: Sequence[int]) -> Array:
        return np.stack(
            [rows.panel(rows.numbers(table.iloc[:, p]), np.nan).values for p in positions], axis=-1
        )

    if is_draws:
        draws = cells(range(table.shape[1]))
        if (partial := np.isnan(draws).any(axis=2) & ~np.isnan(draws).all(axis=2)).any():
            series, time = np.argwhere(partial)[0]
            raise ValueError(
                f"{what} lacks some draws of {series_label(rows.keys, series, rows.calendar[time])}."
            )
        quantiles = np.moveaxis(np.quantile(draws, ndtr(KNOTS), axis=2), 0, 2)
        marginals = Marginals.of_quantiles(ndtr(KNOTS), quantiles, draws.mean(axis=2))
    else:
        position, levels = column_roles(table.columns, what)
        mean = None if position is None else cells([position])[..., 0]
        if levels:
            marginals = Marginals.of_quantiles(
                np.sort(list(levels)), cells([levels[p] for p in sorted(levels)]), mean
            )
        else:
            assert mean is not None
            marginals = Marginals(mean, np.full(mean.shape, np.nan, np.float32))
    return (
        with_all_keys(rows.keys, bottom.keys),
        rows.calendar,
        marginals._replace(mean=np.maximum(marginals.mean, 0)),
    )


def as_evidence(tables: Sequence[Forecasts], bottom: Panel, horizon: int) -> Evidence | None:
    """The forecasts of the steps up to `horizon`. Of two for one series and time, the later holds."""
    if not tables:
        return None
    keys, place = group_keys(pd.concat([table.keys for table in tables], ignore_index=True))
    times, errors, start = following(bottom.calendar, horizon), np.zeros((len(keys), 2)), 0
    mean, sd = np.full((len(keys), horizon), np.nan), np.full((len(keys), horizon), np.nan, np.float32)
    has_shapes = any(table.shape is not None for table in tables)
    shape = np.full((*mean.shape, len(KNOTS)), np.nan, np.float32) if has_shapes else None
    for table in tables:
        rows, steps = place[start : (start := start + len(table.keys))], locate(times, table.calendar)
        given = np.nonzero(~np.isnan(table.mean) & (steps >= 0))
        cells = rows[given[0]], steps[given[1]]
        mean[cells], sd[cells], errors[rows] = table.mean[given], table.sd[given], table.errors
        if shape is not None:
            shape[cells] = np.nan if table.shape is None else table.shape[given]
    evidence = Evidence(*sums_of(keys, bottom.keys, "table"), Marginals(mean, sd, shape), errors)
    return None if np.isnan(mean).all() else evidence


@dataclass(frozen=True, eq=False)
class Planned:
    """Overrides: for each, the series, the first and the last period of its time, and the value."""

    keys: pd.DataFrame
    first: pd.Index
    last: pd.Index
    values: Array

    @classmethod
    def read(cls, table: pd.DataFrame, bottom: Panel, earlier: "Planned | None") -> "Planned":
        """From a frame that is `indexed`.

        A new override of the same series and time replaces an `earlier` one.
        """
        if table.shape[1] != 1 or table.index.names[0] == "sample":
            raise ValueError(
                f"Overrides are one column of values, not {list(table.columns)} by {list(table.index.names)}."
            )
        values = pd.to_numeric(table.iloc[:, 0], errors="coerce").to_numpy(float, na_value=np.nan)
        if (bad := table.iloc[:, 0].notna().to_numpy() & ~((values >= 0) & np.isfinite(values))).any():
            raise ValueError(
                f"The override of {table.index[bad.argmax()]} is {table.iloc[bad.argmax(), 0]!r}. "
                "It must be a number, and not negative."
            )
        table, values, history = table[~np.isnan(values)], values[~np.isnan(values)], bottom.calendar
        if len(table) == 0:
            raise ValueError("table holds no override.")
        keys, series = read_keys(table.index, "table")
        codes, times = pd.factorize(table.index.get_level_values(-1))
        ends = np.array([_ends(time, history) for time in times])[codes]
        stamps = extend(history, int(ends.max()))
        first, last = (stamps[len(history) - 1 + column] for column in ends.T)
        keys = with_all_keys(keys, bottom.keys).iloc[series].reset_index(drop=True)
        if earlier is None:
            return cls(keys, first, last, values)
        labels = [
            pd.MultiIndex.from_arrays([*(k[name] for name in k), a, b])
            for k, a, b in ((earlier.keys, earlier.first, earlier.last), (keys, first, last))
        ]
        kept = ~labels[0].isin(labels[1])
        keys = pd.concat([earlier.keys[kept], keys], ignore_index=True)
        return cls(
            keys,
            earlier.first[kept].append(first),
            earlier.last[kept].append(last),
            np.append(earlier.values[kept], values),
        )

    def reach(self, history: pd.Index) -> int:
        """The last step that an override holds."""
        return len(span(history, history[-1], max(self.last.max(), history[-1]))) - 1

    def as_exact(self, bottom: Panel, horizon: int) -> Exact | None:
        """Those that are not over, less their sales so far."""
        history, rows = bottom.calendar, np.flatnonzero(self.last > bottom.calendar[-1])
        if len(rows) == 0:
            return None
        first, last = (
            locate(extend(history, horizon), stamps[rows]) - len(history)
            for stamps in (self.first, self.last)
        )
        summing, values = sums_of(self.keys.iloc[rows], bottom.keys, "table")[0], self.values[rows]
        if (begun := -first.min()) > 0:
            sold = summing @ last_periods(bottom.values, int(begun)).astype(float)
            so_far = (sold * (np.arange(-begun, 0) >= first[:, None])).sum(axis=1)
            # Unknown sales count as estimates, which must not make whole numbers fractions.
            is_whole = (values % 1 == 0) & (np.nan_to_num(bottom.values[:, -begun:]) % 1 == 0).all()
            values = values - np.where(is_whole, so_far.round(), so_far)
        steps = np.arange(horizon)
        return Exact(summing, sparse.csr_array((steps >= first[:, None]) & (steps <= last[:, None])), values)

    def check(self, bottom: Panel) -> None:
        """Refuse overrides that contradict each other, or the sales so far."""
        exact, rows = (
            self.as_exact(bottom, self.reach(bottom.calendar)),
            np.flatnonzero(self.last > bottom.calendar[-1]),
        )
        if exact is None:
            return
        if exact.values.min() < 0:
            row = rows[exact.values.argmin()]
            raise ValueError(
                f"{self._name(row)} is below the {self.values[row] - exact.values.min():g} that were "
                "sold so far."
            )
        try:
            exact.over(np.unique(signatures(exact.summing), return_inverse=True)[1])
        except ContradictionError as error:
            names = [self._name(row) for row in rows[error.rows[:_MOST_NAMED]]]
            more = f"; and {len(error.rows) - len(names):,} more" * (len(error.rows) > len(names))
            raise ValueError(f"These overrides contradict each other: {'; '.join(names)}{more}.") from None

    def _name(self, row: int) -> str:
        time = (
            self.first[row] if self.first[row] == self.last[row] else f"{self.first[row]} to {self.last[row]}"
        )
        return f"{self.values[row]:g} for {series_label(self.keys, row, time)}"


def _ends(time: object, history: pd.Index) -> tuple[int, int]:
    """The first and the last step of a time, or of a longer period."""
    if isinstance(time, str) and re.fullmatch(r"\d{4}(-\d\d|-?Q\d)?", time):
        time = pd.Period(time)
    elif isinstance(time, str) and re.fullmatch(
        r"\d{4}-\d\d-\d\d/\d{4}-\d\d-\d\d", time
    ):  # as pandas writes a week
        first, last = map(pd.Timestamp, time.split("/"))
        time = pd.period_range(first, last, freq="D")
    if history.dtype.kind in "iu" and isinstance(time, int | np.integer):
        time = int(read_rows(pd.Index([history[-1], time]).unique(), "table", like=history).period[-1])
    steps = window_steps(str(time), time, history)
    return int(steps.min()), int(steps.max())
