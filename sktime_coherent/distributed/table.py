"""Partitions of a long table: how they are read, and what a first pass learns of all of them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.delayed import Delayed

from sktime_coherent._frames.calendar import as_stamps, infer_calendar
from sktime_coherent._frames.keys import bottom_mask, group_keys, read_keys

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
    stamps: pd.Index
    """The distinct times of the bottom series."""
    totals: pd.DataFrame
    """The rows with ``"__total"``, which are few."""
    balance: int
    """Positive values less negative ones."""
    negative: str | None
    """The key and time of a negative value."""


def survey(table: dd.DataFrame, columns: TableColumns) -> tuple[Survey, pd.Index]:
    """Read the whole table once; also return its calendar."""
    parts = [dask.delayed(_survey_part)(part, columns) for part in table.to_delayed()]
    found = reduce_tree(_join_surveys, parts).compute()
    if found is None or len(found.keys) == 0:
        raise ValueError("The table has no rows other than totals.")
    stamps = found.stamps
    if len(found.totals):
        stamps = stamps.union(as_stamps(pd.Index(found.totals[columns.time].unique())))
    return found, infer_calendar(stamps)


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


def _survey_part(part: pd.DataFrame, columns: TableColumns) -> Survey | None:
    if part.empty:
        return None
    index = columns.indexed(part).index
    keys, series = read_keys(index, "The table")
    is_bottom = bottom_mask(keys)
    times = part[columns.time]
    if times.hasnans:
        raise ValueError(f"The table has a missing time, at {index[int(times.isna().argmax())]}.")
    stamps = as_stamps(
        pd.Index((times if is_bottom.all() or not is_bottom.any() else times[is_bottom[series]]).unique())
    )
    values = pd.to_numeric(part[columns.target], errors="coerce").to_numpy("float32", na_value=np.nan)
    negative = values < 0
    return Survey(
        keys[is_bottom],
        stamps if is_bottom.any() else stamps[:0],
        part[~is_bottom[series]],
        int(np.count_nonzero(values > 0) - np.count_nonzero(negative)),
        str(index[int(negative.argmax())]) if negative.any() else None,
    )


def _join_surveys(surveys: list[Survey | None]) -> Survey | None:
    parts = [part for part in surveys if part is not None]
    if not parts:
        return None
    keys = [part.keys for part in parts if len(part.keys)]
    return Survey(
        group_keys(pd.concat(keys, ignore_index=True).infer_objects())[0] if keys else parts[0].keys,
        parts[0].stamps.append([part.stamps for part in parts[1:]]).unique(),
        pd.concat([part.totals for part in parts if len(part.totals)] or [parts[0].totals]),
        sum(part.balance for part in parts),
        next((part.negative for part in parts if part.negative), None),
    )
