"""Overrides that users give, kept by their labels so that they outlast an update."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from sktime_coherent._core.reconcile.overrides import ContradictionError, signatures
from sktime_coherent._core.series.availability import last_periods
from sktime_coherent._core.split.steering import Exact
from sktime_coherent._core.typing import Array
from sktime_coherent._frames.calendar import extend, locate, span
from sktime_coherent._frames.forecast_tables import sums_of, with_all_keys
from sktime_coherent._frames.keys import read_keys, series_label
from sktime_coherent._frames.panel import Panel, read_rows
from sktime_coherent._frames.windows import window_steps

_MOST_NAMED = 8
_FROM_TO = re.compile(r"\d{4}-\d\d-\d\d/\d{4}-\d\d-\d\d")
"""As pandas writes a week."""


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
    elif isinstance(time, str) and _FROM_TO.fullmatch(time):
        days = pd.period_range(*time.split("/"), freq="D")
        time = days[-1].asfreq(pd.offsets.Week(weekday=days[-1].weekday)) if len(days) == 7 else days
    if history.dtype.kind in "iu" and isinstance(time, int | np.integer):
        time = int(read_rows(pd.Index([history[-1], time]).unique(), "table", like=history).period[-1])
    steps = window_steps(str(time), time, history)
    return int(steps.min()), int(steps.max())
