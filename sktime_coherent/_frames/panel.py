"""Long frames to checked series-by-time arrays."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from sktime_coherent._core.typing import Array
from sktime_coherent._frames.calendar import as_stamps, covering, infer_calendar, span
from sktime_coherent._frames.keys import bottom_mask, read_keys, series_label, unite_keys

MAX_CELLS = 4_000_000_000


class NotNumericError(ValueError, TypeError):
    """Text where numbers belong. sktime's interface asks for a TypeError, and in its own words."""


@dataclass(frozen=True, eq=False)
class Panel:
    """Series on one calendar."""

    keys: pd.DataFrame
    """A row per series, sorted, and a column per index level; no columns for a single series."""
    calendar: pd.Index
    values: Array
    """(series, periods) floats; NaN is unknown."""

    def on(self, calendar: pd.Index, fill: float) -> Self:
        """The same series at other times of the calendar, with `fill` where there is no data."""
        positions = self.calendar.get_indexer(calendar)
        values = self.values.take(positions, axis=1)
        values[:, positions < 0] = fill
        return replace(self, calendar=calendar, values=values)


@dataclass(frozen=True, eq=False)
class Rows:
    """Where each row of a long frame belongs. Read the index once, then any number of columns."""

    keys: pd.DataFrame
    calendar: pd.Index
    series: Array
    """Row of `keys`, for each row of the frame."""
    period: Array
    """Position in `calendar`, for each row of the frame."""
    name: str

    def label(self, row: int) -> str:
        """The key and time of a row, for messages."""
        return series_label(self.keys, self.series[row], self.calendar[self.period[row]])

    def numbers(self, column: pd.Series) -> Array:
        """A column as floats, refusing text and infinities. Missing values become NaN."""
        if column.dtype.kind not in "biuf":
            cells = column.astype(object)
            is_text = cells.map(lambda cell: isinstance(cell, str)).to_numpy(bool)
            numeric = pd.to_numeric(cells.mask(is_text), errors="coerce")
            bad = (numeric.isna() & cells.notna()).to_numpy()
            if bad.any():
                unreadable = bad & pd.to_numeric(cells, errors="coerce").isna().to_numpy()
                row = int((unreadable if unreadable.any() else bad).argmax())
                rule = "Forecasters do not support categorical features in endogeneous y."
                if self.name == "X":
                    rule = f"Make the column {column.name!r} all numbers, or give it the category dtype."
                raise NotNumericError(
                    f"{self.name} holds the text {cells.iloc[row]!r} at {self.label(row)}. {rule}"
                )
            column = numeric
        narrow = column.dtype.itemsize <= (4 if column.dtype.kind == "f" else 2)
        values = column.to_numpy("float32" if narrow else "float64", na_value=np.nan)
        if np.isinf(values).any():
            raise ValueError(f"{self.name} is infinite at {self.label(int(np.isinf(values).argmax()))}.")
        return values

    def panel(self, values: Array, fill: float = 0.0, onto: Panel | None = None) -> Panel:
        """Lay out one value per row, with `fill` for absent rows, over the earlier data `onto`."""
        keys, calendar, series, period = self.keys, self.calendar, self.series, self.period
        if onto is None:
            dense = np.full(_checked_shape(keys, calendar), fill, values.dtype)
        else:
            ends = [onto.calendar[0], onto.calendar[-1], calendar[0], calendar[-1]]
            calendar = span(onto.calendar, min(ends), max(ends))
            period = period + calendar.get_loc(self.calendar[0])
            keys, old, new = unite_keys(onto.keys, keys, self.name)
            series = new[series]
            dense = np.full(_checked_shape(keys, calendar), fill, np.result_type(values, onto.values))
            first = calendar.get_loc(onto.calendar[0])
            dense[old, first : first + len(onto.calendar)] = onto.values
        dense[series, period] = values
        return Panel(keys, calendar, dense)

    def select(self, chosen: Array) -> tuple[Self, Array]:
        """The rows of the series marked in `chosen`, on the stretch that they span, and their mask."""
        mask = chosen[self.series]
        series = (np.cumsum(chosen, dtype=np.int32) - 1)[self.series[mask]]
        period = self.period[mask]
        first, last = period.min(), period.max()
        keys, calendar = self.keys[chosen].reset_index(drop=True), self.calendar[first : last + 1]
        return replace(self, keys=keys, calendar=calendar, series=series, period=period - first), mask


def read_rows(index: pd.Index, name: str = "y", like: pd.Index | None = None) -> Rows:
    """Read the index of a long frame: any keys, then the time, in any row order.

    Parameters
    ----------
    index : pandas.Index
    name : str
        What messages call the frame.
    like : pandas.Index, optional
        A calendar that the times must continue. By default it is inferred.
    """
    calendar, period = read_times(index, name, like)
    keys, series = read_keys(index, name)
    rows = Rows(keys, calendar, series, period, name)
    same_series = series[1:] == series[:-1]
    in_order = not (same_series & (period[1:] <= period[:-1])).any()
    if not (in_order and len(series) - np.count_nonzero(same_series) == len(keys)):
        repeated = pd.Index(series.astype(np.int64) * len(calendar) + period).duplicated()
        if repeated.any():
            raise ValueError(f"{name} has duplicate rows, the first at {rows.label(int(repeated.argmax()))}.")
    return rows


def read_panel(frame: pd.DataFrame | pd.Series, fill: float = 0.0, name: str = "y") -> Panel:
    """Read the one column of a long frame. Absent rows become `fill`."""
    rows = read_rows(frame.index, name)
    return rows.panel(rows.numbers(frame if frame.ndim == 1 else frame.iloc[:, 0]), fill)


def read_times(index: pd.Index, name: str = "y", like: pd.Index | None = None) -> tuple[pd.Index, Array]:
    """The calendar that a long frame spans, and each row's position in it."""
    if len(index) == 0:
        raise ValueError(f"{name} has no rows.")
    if isinstance(index, pd.MultiIndex):
        codes, level = index.codes[-1], index.levels[-1]
    else:
        codes, level = np.arange(len(index)), index
        if index.has_duplicates or index.hasnans:
            codes, level = pd.factorize(index)
    if codes.min() < 0:
        raise ValueError(f"{name} has a missing time, at {index[int(codes.argmin())]}.")
    used = np.zeros(len(level), bool)
    used[codes] = True
    stamps = as_stamps(level[used])
    calendar, found = covering(infer_calendar(stamps) if like is None else like, stamps, name)
    positions = np.zeros(len(level), np.int32)
    positions[used] = found
    return calendar, positions[codes]


def bottom_rows(rows: Rows) -> tuple[Rows, Array | slice]:
    """The rows without ``"__total"``, and which of the frame's they are."""
    is_bottom = bottom_mask(rows.keys)
    if not is_bottom.any():
        raise ValueError(f"Every row of {rows.name} holds '__total'. The bottom series are needed too.")
    return (rows, slice(None)) if is_bottom.all() else rows.select(is_bottom)


def _checked_shape(keys: pd.DataFrame, calendar: pd.Index) -> tuple[int, int]:
    if len(keys) * len(calendar) > MAX_CELLS:
        raise ValueError(
            f"{len(keys):,} series from {calendar[0]} to {calendar[-1]} are more than {MAX_CELLS:,} values. "
            "Check for a stray date, or shorten the history."
        )
    return len(keys), len(calendar)
