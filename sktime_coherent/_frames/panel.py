"""Long frames to checked series-by-time arrays."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from sktime_coherent._core.typing import Array
from sktime_coherent._frames.calendar import as_stamps, covering, infer_calendar, locate, preceding, span
from sktime_coherent._frames.frequency import SUM_TO_PERIODS
from sktime_coherent._frames.keys import bottom_mask, match_keys, read_keys, series_label, unite_keys
from sktime_coherent._frames.spacing import check_spacing, stray

MAX_CELLS = 4_000_000_000
_MANY_CELLS = 10_000_000
"""Above this, a layout that is nearly empty is refused before it is made."""
_CELLS_PER_ROW = 5000
_CHUNK = 1 << 16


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
    elsewhere: float | None = None
    """The value at all other times, if that is known: for events, none."""

    @cached_property
    def extremes(self) -> Self:
        """Two series: the lowest and the highest known value at each time."""
        values = np.array([side.reduce(self.values, axis=0) for side in (np.fmin, np.fmax)])
        return replace(self, keys=pd.DataFrame(index=range(2)), values=values)

    def on(self, calendar: pd.Index, fill: float) -> Self:
        """The same series at other times of the calendar, with `fill` where there is no data."""
        positions = locate(self.calendar, calendar)
        values = self.values.take(positions, axis=1)
        values[:, positions < 0] = fill if self.elsewhere is None else self.elsewhere
        return replace(self, calendar=calendar, values=values)

    def for_series(self, keys: pd.DataFrame, times: pd.Index) -> Array:
        """(series, times) values for series that may have more keys; NaN where there are none."""
        if self.keys is keys or self.keys.equals(keys):
            return self.on(times, np.nan).values
        found = match_keys(keys, self.keys)
        if len(keys) < len(self.keys):
            values = replace(self, values=self.values[found]).on(times, np.nan).values
        else:
            values = self.on(times, np.nan).values[found]
        return np.where(found[:, None] >= 0, values, np.nan)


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
    runs: Array | None = None
    """If each series is known to be one run of rows that ascend by period: where each run ends."""

    def label(self, row: int) -> str:
        """The key and time of a row, for messages."""
        return series_label(self.keys, self.series[row], self.calendar[self.period[row]])

    def last_periods(self) -> Array:
        """The period of each series' last row, or -1."""
        last = np.full(len(self.keys), -1)
        if self.runs is not None:
            last[self.series[self.runs - 1]] = self.period[self.runs - 1]
        else:
            np.maximum.at(last, self.series, self.period.astype(last.dtype))
        return last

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

    def panel(self, values: Array, fill: float = 0.0, onto: Panel | None = None, copy: bool = True) -> Panel:
        """Lay out one value per row, with `fill` for absent rows, over the earlier data `onto`.

        Without `copy`, the panel may be a view of the `values`.
        """
        keys, calendar, new, first = self.keys, self.calendar, np.arange(len(self.keys)), 0
        if onto is not None:
            ends = [onto.calendar[0], onto.calendar[-1], calendar[0], calendar[-1]]
            calendar = span(onto.calendar, min(ends), max(ends))
            keys, old, new = unite_keys(onto.keys, keys, self.name)
            first, first_old = (int(locate(calendar, part.calendar[:1])[0]) for part in (self, onto))
        own = slice(first, first + len(self.calendar))
        kept = slice(0) if onto is None else slice(first_old, first_old + len(onto.calendar))
        self._check_size(len(keys), calendar, own, kept)
        is_full = self.runs is not None and len(values) == len(self.keys) * len(self.calendar)
        order = new[self.series[:: len(self.calendar)]] if is_full else new
        if is_full and onto is None and (np.diff(order) > 0).all():
            return Panel(keys, calendar, np.array(values.reshape(len(keys), -1), copy=copy or None))
        dtype = values.dtype if onto is None else np.result_type(values, onto.values)
        dense = np.full((len(keys), len(calendar)), fill, dtype)
        if onto is not None:
            dense[old if len(old) < len(keys) else slice(None), kept] = onto.values
        if is_full:
            dense[order, own] = values.reshape(len(new), -1)
        else:
            starts = new * len(calendar) + first
            for part in (slice(start, start + _CHUNK) for start in range(0, len(values), _CHUNK)):
                dense.reshape(-1)[starts.take(self.series[part]) + self.period[part]] = values[part]
        return Panel(keys, calendar, dense)

    def _check_size(self, n_series: int, calendar: pd.Index, own: slice, kept: slice) -> None:
        """Refuse too large or empty a layout, of these rows at `own` and of earlier data at `kept`."""
        n_cells, n_filled = n_series * len(calendar), len(self.period) + n_series * len(calendar[kept])
        if n_cells > max(_MANY_CELLS, 4 * n_filled):
            used = np.zeros(len(calendar), bool)
            used[own], used[kept] = count_rows(self.period, len(self.calendar)) > 0, True
            at = np.flatnonzero(used)
            if len(at) > 1 and np.diff(at).max() > 0.75 * len(calendar):
                gap = int(np.diff(at).argmax())
                outer, inner = at[[gap, gap + 1] if 2 * gap < len(at) - 2 else [gap + 1, gap]]
                raise stray(calendar, outer, inner, self.name)
        if n_cells > min(MAX_CELLS, max(_MANY_CELLS, _CELLS_PER_ROW * n_filled)):
            raise ValueError(
                f"{self.name} has {len(self.period):,} rows, but {n_series:,} series from {calendar[0]} to "
                f"{calendar[-1]} are {n_cells:,} values, which is too many. Check for a stray date, shorten "
                f"the history, or {SUM_TO_PERIODS}."
            )

    def select(self, chosen: Array) -> tuple[Self, Array]:
        """The rows of the series marked in `chosen`, on the stretch that they span, and their mask."""
        number, runs = np.cumsum(chosen, dtype=np.int32) - 1, None
        if self.runs is not None:
            lengths, of_run = np.diff(self.runs, prepend=0), self.series[self.runs - 1]
            kept = chosen[of_run]
            mask, runs = np.repeat(kept, lengths), lengths[kept].cumsum()
            series = np.repeat(number[of_run[kept]], lengths[kept])
        else:
            mask = chosen[self.series]
            series = number[self.series[mask]]
        period = self.period[mask]
        first, last = period.min(), period.max()
        period -= first
        keys, calendar = self.keys[chosen].reset_index(drop=True), self.calendar[first : last + 1]
        return replace(self, keys=keys, calendar=calendar, series=series, period=period, runs=runs), mask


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
    return checked_rows(*read_keys(index, name), calendar, period, name)


def checked_rows(keys: pd.DataFrame, series: Array, calendar: pd.Index, period: Array, name: str) -> Rows:
    """`Rows`, of which no two are the same."""
    ends = (series[1:] != series[:-1]) | (period[1:] <= period[:-1])
    rows = Rows(keys, calendar, series, period, name)
    if len(series) and np.count_nonzero(ends) < len(keys):
        runs = np.append(np.flatnonzero(ends) + 1, len(series))
        if np.bincount(series[runs - 1]).max() == 1:
            rows = replace(rows, runs=runs)
    if rows.runs is None:
        cells: Array = series.astype(np.int32 if len(keys) * len(calendar) < 2**31 else np.int64)
        cells *= len(calendar)
        cells += period
        ordered = np.sort(cells)
        if (ordered[1:] == ordered[:-1]).any():
            first = rows.label(int(pd.Index(cells).duplicated().argmax()))
            raise ValueError(
                f"{name} has duplicate rows, the first at {first}. "
                f"Add the key that tells them apart, or {SUM_TO_PERIODS}."
            )
    return rows


def read_panel(frame: pd.DataFrame | pd.Series, fill: float = 0.0, name: str = "y") -> Panel:
    """Read the one column of a long frame. Absent rows become `fill`."""
    rows = read_rows(frame.index, name)
    return rows.panel(rows.numbers(frame if frame.ndim == 1 else frame.iloc[:, 0]), fill)


def read_stamps(index: pd.Index, name: str) -> tuple[pd.Index, Array, Array]:
    """The distinct times of a long frame, the rows at each of them, and each row's position among them."""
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
    counts = count_rows(codes, len(level))
    used = np.flatnonzero(counts)
    if used[-1] - used[0] < len(used):
        return (
            as_stamps(level[used[0] : used[-1] + 1]),
            counts[used],
            codes - int(used[0]) if used[0] else codes,
        )
    return as_stamps(level[counts > 0]), counts[used], (np.cumsum(counts > 0, dtype=np.int32) - 1)[codes]


def read_times(index: pd.Index, name: str = "y", like: pd.Index | None = None) -> tuple[pd.Index, Array]:
    """The calendar that a long frame spans, and each row's position in it."""
    stamps, _, codes = read_stamps(index, name)
    calendar, found = covering(infer_calendar(stamps, name) if like is None else like, stamps, name)
    in_order = np.array_equal(found, np.arange(len(found)))
    return calendar, codes.astype(np.int32) if in_order else found.astype(np.int32)[codes]


def read_history(stamps: pd.Index, counts: Array, name: str = "y") -> tuple[pd.Index, Array]:
    """The calendar of a history with `counts` rows at distinct `stamps`, and the rows in each period."""
    calendar, found = covering(infer_calendar(stamps, name), stamps, name)
    rows = np.bincount(found, counts).astype(np.int64)
    check_spacing(calendar, rows, name, given=pd.Series(stamps, found))
    return calendar, rows


def continue_history(cutoff: pd.Index, rows: Array | None, index: pd.Index) -> tuple[pd.Index, Array | None]:
    """The last period and each period's `rows`, once a history that ends at `cutoff` takes in `index`.

    Without `rows`, the times are not checked.
    """
    stamps, counts, _ = read_stamps(index, "y")
    stretch, found = covering(cutoff, stamps, "y")
    if rows is None:
        return (stretch[-1:] if stretch[-1] > cutoff[0] else cutoff), None
    start = preceding(cutoff, len(rows) - 1)[0] if len(rows) > 1 else cutoff[0]
    calendar = span(cutoff, min(start, stretch[0]), max(stretch[-1], cutoff[0]))
    old, new = (int(locate(calendar, part[:1])[0]) for part in (cutoff, stretch))
    both = np.bincount(new + found, counts, len(calendar)).astype(np.int64)
    kept = both[old + 1 - len(rows) : old + 1]
    np.maximum(kept, rows, out=kept)
    check_spacing(calendar, both, "y", old + 1 if calendar[0] == start else 0, pd.Series(stamps, new + found))
    return calendar[-1:], both


def count_rows(codes: Array, n: int) -> Array:
    """``numpy.bincount``, which is quick where the codes rise by one, as most frames' times do."""
    breaks = np.empty(max(len(codes) - 1, 0), bool)
    for start in range(0, len(breaks), _CHUNK):  # so that no large array is made on the way
        part = codes[start : start + _CHUNK + 1]
        np.not_equal(part[1:], part[:-1] + 1, out=breaks[start : start + _CHUNK])
    if 8 * np.count_nonzero(breaks) > len(codes):
        return np.bincount(codes, minlength=n)
    ends = np.r_[np.flatnonzero(breaks), len(codes) - 1]
    opened = np.bincount(codes[np.r_[0, ends[:-1] + 1]], minlength=n)
    return np.cumsum(opened - np.r_[0, np.bincount(codes[ends], minlength=n)[:-1]])


def bottom_rows(rows: Rows) -> tuple[Rows, Array | slice]:
    """The rows without ``"__total"``, and which of the frame's they are."""
    is_bottom = bottom_mask(rows.keys)
    if not is_bottom.any():
        raise ValueError(f"Every row of {rows.name} holds '__total'. The bottom series are needed too.")
    return (rows, slice(None)) if is_bottom.all() else rows.select(is_bottom)
