"""The history of the bottom series, in dense shards on the workers."""

import pickle
from collections.abc import Callable, Sequence
from functools import cached_property

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
from dask.delayed import Delayed
from scipy import sparse

from sktime_coherent._core.hierarchy.structure import Hierarchy
from sktime_coherent._core.hierarchy.sums import partial_sums
from sktime_coherent._core.items.store import Store
from sktime_coherent._core.series.absurd import Peaks
from sktime_coherent._core.split.nodes import Cells, add_by_node
from sktime_coherent._core.typing import Array
from sktime_coherent._frames.feed import Covariates, Feed, find_absurd, peaks_of, warn_of_absurd
from sktime_coherent._frames.keys import match_keys, series_label
from sktime_coherent._frames.panel import read_rows
from sktime_coherent.distributed.table import TableColumns, constant, gather, reduce_tree
from sktime_coherent.distributed.workers import DaskWorkers

SHARD_VALUES = 1 << 23
_PARCELS = pd.DataFrame(
    {"shard": pd.Series(dtype="int64"), "rows": pd.Series(dtype=pd.ArrowDtype(pa.large_binary()))}
)


class DaskStore(Store):
    """Shards of consecutive series, gathered from `table` by one shuffle and then kept on the workers.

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
        self.shard_size = max(1, SHARD_VALUES // len(feed.calendar))
        self._ranges = [
            slice(start, start + self.shard_size) for start in range(0, len(feed.keys), self.shard_size)
        ]

    def rows(self, series: Array) -> Delayed:
        """The history of some series, on a worker."""
        shard_of = series // self.shard_size
        parts = [
            dask.delayed(np.take)(self._shards[shard], series[shard_of == shard] % self.shard_size, axis=0)
            for shard in np.unique(shard_of)
        ]
        places = np.argsort(np.argsort(shard_of, kind="stable")).astype(np.int32)
        return dask.delayed(np.take)(gather(np.concatenate, parts), places, axis=0)

    def take(self, series: Array) -> Array:
        return np.asarray(self.rows(series).compute())

    def _partial_sums(self, summing: sparse.csr_array) -> Array:
        columns = summing.tocsc()
        parts = [
            dask.delayed(_sum_shard)(constant(columns[:, series]), shard)
            for series, shard in zip(self._ranges, self._shards, strict=True)
        ]
        nodes, found = reduce_tree(lambda sums: add_by_node(*sums), parts).compute()
        sums = np.zeros((3, summing.shape[0], len(self._feed.calendar)))
        sums[:, nodes] = found.swapaxes(0, 1)
        return sums

    def map(self, work: Callable[[Array], Array]) -> Array:
        return np.concatenate(dask.compute(*map(dask.delayed(work), self._shards)))

    @cached_property
    def _shards(self) -> Sequence[Delayed]:
        keys, calendar, count = self._feed.keys, self._feed.calendar, len(self._ranges)
        all_keys = constant(keys.astype("category"))
        parcels = [
            dask.delayed(_pack)(part, self._columns, all_keys, calendar, self.shard_size)
            for part in self._table.to_delayed()
        ]
        gathered = dd.from_delayed(parcels, meta=_PARCELS, verify_meta=False)
        by_shard = gathered.set_index("shard", divisions=list(range(count + 1))).to_delayed()
        shards = dask.persist(
            *(
                dask.delayed(_unpack)(part, all_keys, series, calendar, self._feed.missed)
                for part, series in zip(by_shard, self._ranges, strict=True)
            )
        )
        return self._set_aside(list(shards))

    def _set_aside(self, shards: list[Delayed]) -> list[Delayed]:
        """With absurd values and late rows unknown."""
        keys, calendar = self._feed.keys, self._feed.calendar
        parts = dask.compute(*(dask.delayed(peaks_of)(shard, calendar[-1:]) for shard in shards))
        peaks = Peaks.joined(parts, [series.start for series in self._ranges])
        absurd = find_absurd(keys, calendar, peaks, self._covariates)
        warn_of_absurd(keys, calendar, absurd, "The table")
        series, period = map(np.concatenate, zip(absurd[:2], self._feed.late, strict=True))
        shard_of, row = np.divmod(series, self.shard_size)
        for shard in np.unique(shard_of):
            own = shard_of == shard
            shards[shard] = dask.delayed(_unknown_at)(shards[shard], row[own], period[own]).persist()
        return shards


def _unknown_at(values: Array, rows: Array, periods: Array) -> Array:
    values = values.copy()
    values[rows, periods] = np.nan
    return values


def _sum_shard(summing: sparse.csc_array, values: Array) -> Cells:
    nodes = np.unique(summing.indices)
    return Cells(nodes, partial_sums(summing.tocsr()[nodes], values).swapaxes(0, 1))


def _pack(
    part: pd.DataFrame, columns: TableColumns, keys: pd.DataFrame, calendar: pd.Index, size: int
) -> pd.DataFrame:
    """A partition's rows as one parcel for each shard, so that the shuffle moves few, compact rows."""
    if part.empty:
        return _PARCELS
    rows = read_rows(columns.indexed(part).index, "The table", like=calendar)
    values = np.maximum(rows.numbers(part[columns.target]), 0)
    series = match_keys(rows.keys, keys)
    cells = (series % size * len(calendar)).astype(np.int32)[rows.series]
    # Not get_indexer: tasks share the calendar, and pandas does not build its hash table safely in threads.
    cells += calendar.searchsorted(rows.calendar).astype(np.int32)[rows.period]
    shard_of = (series // size).astype(np.int32)[rows.series]  # totals get -1
    order = np.argsort(shard_of, kind="stable")
    shards, starts = np.unique(shard_of[order], return_index=True)
    parcels = {
        shard: pickle.dumps((cells[chosen], values[chosen]))
        for shard, chosen in zip(shards, np.split(order, starts[1:]), strict=True)
        if shard >= 0
    }
    return pd.DataFrame(
        {"shard": list(parcels), "rows": pd.array(list(parcels.values()), _PARCELS["rows"].dtype)}
    ).astype(_PARCELS.dtypes)


def _unpack(
    parcels: pd.DataFrame, keys: pd.DataFrame, series: slice, calendar: pd.Index, missed: Array
) -> Array:
    cells, values = map(np.concatenate, zip(*map(pickle.loads, parcels["rows"]), strict=True))
    dense = np.zeros((len(keys[series]), len(calendar)), values.dtype)
    seen = np.zeros(dense.size, bool)
    seen[cells] = True
    if np.count_nonzero(seen) < len(cells):
        row, period = divmod(int(np.argmax(np.bincount(cells) > 1)), len(calendar))
        raise ValueError(
            f"The table has duplicate rows, the first at {series_label(keys[series], row, calendar[period])}."
            " Name all columns that tell the series apart with keys=[...]."
        )
    dense.reshape(-1)[cells] = values
    dense[:, missed] = np.nan
    return dense
