"""Partitions of a long table: how they are read, and what a first pass learns of all of them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.delayed import Delayed

from sktime_coherent._core.series.gaps import Activity
from sktime_coherent._core.typing import Array
from sktime_coherent._frames.calendar import as_stamps
from sktime_coherent._frames.keys import bottom_mask, group_keys, match_keys, read_keys
from sktime_coherent._frames.panel import read_history, read_stamps

_FAN_IN = 4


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
    """The bottom series."""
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


def gather(join: Callable[[list[Any]], Any], parts: Sequence[Delayed]) -> Delayed:
    """``join(parts)``, delayed. Dask lets go of the persisted data behind a list, so they go one by one."""
    return dask.delayed(lambda *values: join(list(values)))(*parts)


def reduce_tree(join: Callable[[list[Any]], Any], parts: Sequence[Delayed], fan_in: int = _FAN_IN) -> Delayed:
    """Join `parts` a few at a time, in order."""
    while len(parts) > 1:
        parts = [gather(join, parts[i : i + fan_in]) for i in range(0, len(parts), fan_in)]
    return parts[0]


def constant(value: Any) -> Delayed:
    """`value` as one node of the graph, which the scheduler keeps and so can restore to a lost worker."""
    return dask.delayed(_Boxed(value), traverse=False, pure=False).value


class _Boxed:
    """Keeps Dask from searching a value's contents for tasks."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _rows_of(part: pd.DataFrame, columns: TableColumns, keys: pd.DataFrame) -> pd.DataFrame:
    if part.empty:
        return part
    found, series = read_keys(columns.indexed(part).index, "The table")
    return part[(match_keys(found, keys) >= 0)[series]]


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
        keys[is_bottom],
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
        keys, series = group_keys(
            pd.concat([part.keys for part in filled], ignore_index=True).infer_objects()
        )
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
