"""From `y` and `X` on their calendar to each series' table of cycles."""

from dataclasses import replace

import numpy as np
import pandas as pd

from sktime_coherent._core.combine.batch import Batch
from sktime_coherent._core.experts.history import CycleHistory, make_history
from sktime_coherent._core.experts.settings import HistorySettings
from sktime_coherent._core.typing import Array
from sktime_coherent._frames.calendar import extend
from sktime_coherent._frames.cycles import Cycles
from sktime_coherent._frames.keys import match_keys
from sktime_coherent._frames.panel import Panel
from sktime_coherent._frames.regressors import Regressors, Term, encode


class CycleInputs:
    """All series, with their regressors up to `leads` cycles ahead."""

    def __init__(self, y: Panel, X: Regressors | None, cycles: Cycles, leads: int = 1) -> None:
        self._y, self._X, self._cycles = y, X, cycles
        self._calendar = extend(y.calendar, (leads + 1) * cycles.period)
        numbers = cycles.number(self._calendar)
        self._first = int(numbers.min()) // cycles.period
        self._cells = numbers - self._first * cycles.period
        self._elapsed = cycles.elapsed(y.calendar[-1:]) - self._first * cycles.period
        self._n_cycles = self._elapsed // cycles.period + leads
        if X is not None:
            self._rows = match_keys(y.keys, X.keys)
            self._columns = {
                name: panel.on(self._calendar, np.nan).values for name, panel in X.columns.items()
            }

    def columns(self, series: int) -> list[Term]:
        """The regressors of a series: all numbers, and the categories that its own past holds."""
        if self._X is None or self._rows[series] < 0:
            return []
        columns: list[Term] = []
        for name, values in self._columns.items():
            if name in self._X.categories:
                past = values[self._rows[series], self._start(series) : len(self._y.calendar)]
                columns += [(name, int(code)) for code in np.unique(past[past >= 0])]
            else:
                columns.append((name, None))
        return columns

    def names(self, columns: list[Term]) -> list[str]:
        """What an expert's `X` calls the `columns`."""
        return [self._X.term_name(term) for term in columns] if self._X else []

    def history(self, series: int, columns: list[Term], settings: HistorySettings) -> CycleHistory:
        """One series."""
        values, table = self._y.values[series], self._cycles.table
        start = self._start(series)
        X = np.empty((len(columns), self._n_cycles, self._cycles.period))
        for x, (name, code) in zip(X, columns, strict=True):
            column = encode(self._columns[name][self._rows[series], start:], code)
            x[:] = table(column, self._cells[start:], self._n_cycles)
        cycles = table(values, self._cells[: len(values)], self._n_cycles)
        return make_history(cycles, X, self._first, self._elapsed, self._cycles.daily, settings)

    def batch(self, series: Array) -> Batch:
        """Several series, with all terms of the regressors."""
        period, X = self._cycles.period, self._X
        terms = [term for name in X.columns for term in X.terms(name)] if X else []
        values = np.full((len(series), self._n_cycles * period, 1 + len(terms)), np.nan)
        inside = np.flatnonzero(self._cells < values.shape[1])
        past = inside[inside < len(self._y.calendar)]
        values[:, self._cells[past], 0] = self._y.values[series][:, past]
        for number, (name, code) in enumerate(terms, 1):
            rows = self._rows[series]
            column = encode(self._columns[name][rows][:, inside], code)
            values[:, self._cells[inside], number] = np.where(rows[:, None] < 0, np.nan, column)
        return Batch(
            values[:, : self._elapsed, 0], values[:, : self._elapsed, 1:], values[:, self._elapsed :, 1:]
        )

    def require(self, series: int, needed: Array) -> None:
        """Refuse to go on if `X` has nothing at the `needed` positions of the calendar of `y`, continued.

        Gaps in some of its columns are filled.
        """
        if self._X is None or self._rows[series] < 0:
            return
        row = self._rows[series]
        if np.isnan([values[row, needed] for values in self._columns.values()]).all(axis=0).any():
            columns = {name: _one_series(panel, row) for name, panel in self._X.columns.items()}
            past, times = self._calendar[: needed[0]], self._calendar[needed]
            replace(self._X, columns=columns).require(past, times, self._y.keys.iloc[[series]])

    def _start(self, series: int) -> int:
        """The first value. What comes before it is on the calendar only because of other series."""
        return int(np.isnan(self._y.values[series]).argmin())


def _one_series(panel: Panel, row: int) -> Panel:
    keys: pd.DataFrame = panel.keys.iloc[[row]].reset_index(drop=True)
    return Panel(keys, panel.calendar, panel.values[row : row + 1])
