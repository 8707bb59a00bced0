"""The history of the bottom series, in dense shards on the workers."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
from dask.delayed import Delayed
from scipy import sparse

from sktime_coherent._core.hierarchy.structure import Hierarchy
from sktime_coherent._core.hierarchy.sums import partial_sums
from sktime_coherent._core.items.groups import cut_into_parts, pooling_groups
from sktime_coherent._core.items.store import Store
from sktime_coherent._core.series.absurd import Peaks
from sktime_coherent._core.split.nodes import Cells, add_by_node
from sktime_coherent._core.typing import Array
from sktime_coherent._frames.feed import Covariates, Feed, find_absurd, peaks_of, warn_of_absurd
from sktime_coherent._frames.keys import series_label
from sktime_coherent._frames.panel import read_rows
from sktime_coherent.distributed.graph import compressed, constant, gather, reduce_tree, restored
from sktime_coherent.distributed.table import TableColumns, find_series
from sktime_coherent.distributed.workers import DaskWorkers

SHARD_VALUES = 1 << 23
_PARCELS = pd.DataFrame(
    {"shard": pd.Series(dtype="int64"), "rows": pd.Series(dtype=pd.ArrowDtype(pa.large_binary()))}
)


class _Layout(NamedTuple):
    """Where the rows of a table belong."""

    keys: pd.DataFrame
    place: Array
    """Of each series, counted through all shards."""
    size: int
    """The series in a full shard."""
    calendar: pd.Index
    missed: Array


class DaskStore(Store):
    """Compressed shards, gathered from `table` by one shuffle and then kept on the workers.

    The series stand in the order of the item model's parts, so that each of those reads few shards.

    `feed` gives the keys and the calendar of the series, and the periods that are unknown.
    `covariates` may explain a peak.
    """

    def __init__(
        self,
        hierarchy: Hierarchy,
        table: dd.DataFrame,
        columns: TableColumns,
        feed: Feed,
        covariates: Covariates | None = None,
    ) -> None:
        super().__init__(hierarchy, DaskWorkers())
        self._table, self._columns, self._feed, self._covariates = table, columns, feed, covariates
        self._size, groups = max(1, SHARD_VALUES // len(feed.calendar)), pooling_groups(hierarchy)
        self._order = np.concatenate(cut_into_parts(groups.peers, groups.above), dtype=np.int32)
        self._place = np.argsort(self._order).astype(np.int32)
        self._starts = range(0, len(self._order), self._size)

    def rows(self, series: Array) -> Delayed:
        """The history of some series, on a worker."""
        shard_of, row = np.divmod(self._place[series], self._size)
        parts = [
            dask.delayed(_read)(self._shards[shard], np.take, constant(row[shard_of == shard]), 0)
            for shard in np.unique(shard_of)
        ]
        places = np.argsort(np.argsort(shard_of, kind="stable")).astype(np.int32)
        return dask.delayed(np.take)(gather(np.concatenate, parts), constant(places), axis=0)

    def take(self, series: Array) -> Array:
        return np.asarray(self.rows(series).compute())

    def _partial_sums(self, summing: sparse.csr_array) -> Array:
        columns = summing.tocsc()
        parts = [
            dask.delayed(_read)(shard, _sum_shard, constant(columns[:, series]))
            for series, shard in zip(np.split(self._order, self._starts[1:]), self._shards, strict=True)
        ]
        nodes, found = reduce_tree(lambda sums: add_by_node(*sums), parts).compute()
        sums = np.zeros((3, summing.shape[0], len(self._feed.calendar)))
        sums[:, nodes] = found.swapaxes(0, 1)
        return sums

    def map(self, work: Callable[[Array], Array]) -> Array:
        parts = dask.compute(*(dask.delayed(_read)(shard, work) for shard in self._shards))
        return np.asarray(np.concatenate(parts)[self._place])

    @cached_property
    def _shards(self) -> Sequence[Delayed]:
        feed, count = self._feed, len(self._starts)
        layout = constant(_Layout(feed.keys, self._place, self._size, feed.calendar, feed.missed))
        parcels = [dask.delayed(_pack)(part, self._columns, layout) for part in self._table.to_delayed()]
        gathered = dd.from_delayed(parcels, meta=_PARCELS, verify_meta=False)
        by_shard = gathered.set_index("shard", divisions=list(range(count + 1))).to_delayed()
        shards = map(dask.delayed(_unpack), by_shard, [layout] * count, self._starts)
        return self._set_aside(list(dask.persist(*shards)))

    def _set_aside(self, shards: list[Delayed]) -> list[Delayed]:
        """With absurd values and late rows unknown."""
        keys, calendar = self._feed.keys, self._feed.calendar
        parts = dask.compute(*(dask.delayed(_read)(shard, peaks_of, calendar[-1:]) for shard in shards))
        peaks = Peaks.joined(parts, self._starts)
        peaks = peaks._replace(series=self._order[peaks.series])
        order = np.argsort(peaks.series, kind="stable")
        absurd = find_absurd(keys, calendar, Peaks._make(field[order] for field in peaks), self._covariates)
        warn_of_absurd(keys, calendar, absurd, "The table")
        series, period = map(np.concatenate, zip(absurd[:2], self._feed.late, strict=True))
        shard_of, row = np.divmod(self._place[series], self._size)
        for shard in np.unique(shard_of):
            own = shard_of == shard
            shards[shard] = dask.delayed(_unknown_at)(shards[shard], row[own], period[own]).persist()
        return shards


def _read(shard: bytes, work: Callable[..., Any], *arguments: Any) -> Any:
    return work(restored(shard), *arguments)


def _unknown_at(shard: bytes, rows: Array, periods: Array) -> bytes:
    values = restored(shard)
    values[rows, periods] = np.nan
    return compressed(values)


def _sum_shard(values: Array, summing: sparse.csc_array) -> Cells:
    nodes = np.unique(summing.indices)
    return Cells(nodes, partial_sums(summing.tocsr()[nodes], values).swapaxes(0, 1))


def _pack(part: pd.DataFrame, columns: TableColumns, layout: _Layout) -> pd.DataFrame:
    """A partition's rows as one parcel for each shard, so that the shuffle moves few, compact rows."""
    if part.empty:
        return _PARCELS
    calendar = layout.calendar
    rows = read_rows(columns.indexed(part).index, "The table", like=calendar)
    values, series = np.maximum(rows.numbers(part[columns.target]), 0), find_series(rows.keys, layout.keys)
    shard_of, row = np.divmod(np.where(series < 0, -1, layout.place[series]), layout.size)  # totals get -1
    cells = (row * len(calendar)).astype(np.int32)[rows.series]
    # Not get_indexer: tasks share the calendar, and pandas does not build its hash table safely in threads.
    cells += calendar.searchsorted(rows.calendar).astype(np.int32)[rows.period]
    shard_of = shard_of[rows.series]
    order = np.argsort(shard_of, kind="stable")
    parcels = {
        shard_of[chosen[0]]: compressed((np.diff(cells[chosen], prepend=np.int32(0)), values[chosen]))
        for chosen in np.split(order, np.flatnonzero(np.diff(shard_of[order])) + 1)
        if shard_of[chosen[0]] >= 0
    }
    return pd.DataFrame(
        {"shard": list(parcels), "rows": pd.array(list(parcels.values()), _PARCELS["rows"].dtype)}
    ).astype(_PARCELS.dtypes)


def _unpack(parcels: pd.DataFrame, layout: _Layout, start: int) -> bytes:
    steps, values = zip(*map(restored, parcels["rows"]), strict=True)
    cells, calendar = np.concatenate([own.cumsum() for own in steps]), layout.calendar
    known = np.concatenate(values)
    dense = np.zeros((min(layout.size, len(layout.keys) - start), len(calendar)), known.dtype)
    seen = np.zeros(dense.size, bool)
    seen[cells] = True
    if np.count_nonzero(seen) < len(cells):
        row, period = divmod(int(np.argmax(np.bincount(cells) > 1)), len(calendar))
        label = series_label(layout.keys, int(np.argmax(layout.place == start + row)), calendar[period])
        raise ValueError(
            f"The table has duplicate rows, the first at {label}. Name all columns that tell the series "
            "apart with keys=[...]."
        )
    dense.reshape(-1)[cells] = known
    dense[:, layout.missed] = np.nan
    return compressed(dense)
