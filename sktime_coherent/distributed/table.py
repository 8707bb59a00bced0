"""Partitions of a long table: how they are read, and what a first pass learns of all of them."""

from typing import NamedTuple

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd

from sktime_coherent._core.series.gaps import Activity
from sktime_coherent._core.typing import Array
from sktime_coherent._frames.calendar import as_stamps
from sktime_coherent._frames.keys import (
    bottom_mask,
    compact_keys,
    group_keys,
    match_keys,
    plain_keys,
    read_keys,
)
from sktime_coherent._frames.panel import read_history, read_stamps
from sktime_coherent.distributed.graph import constant, reduce_tree


class TableColumns(NamedTuple):
    """The roles of a table's columns."""

    keys: list[str]
    time: str
    target: str

    @property
    def row_names(self) -> list[str]:
        """The columns that name a row."""
        return [*self.keys, self.time]

    def indexed(self, part: pd.DataFrame) -> pd.DataFrame:
        """A table as a long frame, indexed by the keys that it has and the time. Frames stay as they are."""
        if self.time not in part:
            return part
        names = [name for name in self.row_names if name in part]
        # set_index would also build the index's hash table, which takes longer than all else.
        index = pd.MultiIndex.from_frame(part[names]) if len(names) > 1 else pd.Index(part[self.time])
        return part.drop(columns=names).set_axis(index)


class Survey(NamedTuple):
    """What some partitions hold."""

    keys: pd.DataFrame
    """The bottom series, as `compact_keys`."""
    n_rows: Array
    """Of each."""
    activity: pd.DataFrame
    """The fields of their `Activity`, at each of their distinct times."""
    totals: pd.DataFrame
    """The rows with ``"__total"``, which are few."""
    balance: int
    """Positive values less negative ones."""
    negative: str | None
    """The key and time of a negative value."""
    last: pd.Index
    """The time of each series' last row."""

    @property
    def stamps(self) -> pd.Index:
        """The distinct times of the bottom series."""
        return self.activity.index


def look_over(table: dd.DataFrame, columns: TableColumns, totals_apart: bool = True) -> Survey:
    """Read the whole table once. Unless they are kept apart, totals are series like any other."""
    parts = [dask.delayed(_survey_part)(part, columns, totals_apart) for part in table.to_delayed()]
    found: Survey | None = reduce_tree(_join_surveys, parts).compute()
    if found is None or len(found.keys) == 0:
        raise ValueError("The table has no rows other than totals.")
    return found


def calendar_of(found: Survey, columns: TableColumns) -> pd.Index:
    """The calendar that the table spans. Stray and irregular times are refused, as on one machine."""
    counts = found.activity["rows"]
    if len(found.totals):
        of_totals = found.totals[columns.time].value_counts()
        counts = counts.add(of_totals.set_axis(as_stamps(of_totals.index)), fill_value=0)
    return read_history(counts.index, counts.to_numpy(), "The table")[0]


def rows_of(table: dd.DataFrame, columns: TableColumns, keys: pd.DataFrame) -> pd.DataFrame:
    """The rows of the series with these `keys`, in this process, as a long frame."""
    wanted = constant(keys)
    parts = dask.compute(*(dask.delayed(_rows_of)(part, columns, wanted) for part in table.to_delayed()))
    return columns.indexed(pd.concat([part for part in parts if len(part)] or parts[:1]))


def find_series(found: pd.DataFrame, keys: pd.DataFrame) -> Array:
    """`match_keys` of a partition's keys among all `keys`, of which few need a closer look."""
    is_near = np.ones(len(keys), bool)
    for name in keys:
        is_near &= keys[name].cat.categories.isin(found[name].unique())[keys[name].cat.codes]
    near = np.flatnonzero(is_near)
    if not len(near):
        return np.full(len(found), -1)
    return np.append(near, -1)[match_keys(found, plain_keys(keys.iloc[near]))]


def _rows_of(part: pd.DataFrame, columns: TableColumns, keys: pd.DataFrame) -> pd.DataFrame:
    if part.empty:
        return part
    found, series = read_keys(columns.indexed(part).index, "The table")
    return part[(find_series(found, keys) >= 0)[series]]


def _survey_part(part: pd.DataFrame, columns: TableColumns, totals_apart: bool) -> Survey | None:
    if part.empty:
        return None
    index = columns.indexed(part).index
    keys, series = read_keys(index, "The table")
    stamps, _, period = read_stamps(index, "The table")
    is_bottom = bottom_mask(keys) | (not totals_apart)
    values = pd.to_numeric(part[columns.target], errors="coerce").to_numpy("float64", na_value=np.nan)
    chosen = slice(None) if is_bottom.all() else is_bottom[series]
    activity = pd.DataFrame(Activity.of(period[chosen], values[chosen], len(stamps))._asdict(), stamps)
    negative, order, last = values < 0, stamps.argsort(), np.zeros(len(keys), np.int64)
    np.maximum.at(last, series, order.argsort()[period])
    return Survey(
        compact_keys(keys[is_bottom]),
        np.bincount(series)[is_bottom],
        activity[activity["rows"] > 0],
        part[~is_bottom[series]],
        int(np.count_nonzero(values > 0) - np.count_nonzero(negative)),
        str(index[int(negative.argmax())]) if negative.any() else None,
        stamps[order[last[is_bottom]]],
    )


def _join_surveys(surveys: list[Survey | None]) -> Survey | None:
    parts = [part for part in surveys if part is not None]
    if not parts:
        return None
    (keys, n_rows, activity), last = parts[0][:3], parts[0].last
    if filled := [part for part in parts if len(part.keys)]:
        keys, series = group_keys(compact_keys(*(part.keys for part in filled)))
        n_rows = np.bincount(series, np.concatenate([part.n_rows for part in filled])).astype(np.int64)
        last = pd.Index(pd.concat([part.last.to_series() for part in filled]).groupby(series).max())
        activity = pd.concat([part.activity for part in filled]).groupby(level=0).sum()
    return Survey(
        keys,
        n_rows,
        activity,
        pd.concat([part.totals for part in parts if len(part.totals)] or [parts[0].totals]),
        sum(part.balance for part in parts),
        next((part.negative for part in parts if part.negative), None),
        last,
    )
