"""Panels on Dask: series are independent, so each partition of series gets its own model."""

from collections.abc import Callable
from contextvars import copy_context
from functools import partial
from typing import Any, NamedTuple

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd

from sktime_coherent._core.typing import Array
from sktime_coherent._frames.calendar import locate
from sktime_coherent._frames.feed import WHOLE_FEED, Feed
from sktime_coherent._frames.keys import read_keys
from sktime_coherent._frames.long import long_index
from sktime_coherent._frames.panel import read_rows
from sktime_coherent._frames.regressors import WHOLE_READING, Reading
from sktime_coherent._sktime.estimator import Estimator
from sktime_coherent.distributed.graph import constant
from sktime_coherent.distributed.regressors import joined, of_series, read_whole
from sktime_coherent.distributed.source import Source
from sktime_coherent.distributed.table import TableColumns, find_series

Job = Callable[[Any, pd.DataFrame, pd.DataFrame | None], pd.DataFrame]
"""From a clone of the estimator, and the `y` and `X` of some series, to their rows of the result."""


class _Whole(NamedTuple):
    """What every partition is told."""

    job: Job
    estimator: Estimator
    columns: TableColumns
    calendar: pd.Index
    feed: Feed | None
    reading: Reading | None


def by_series(estimator: Estimator, source: Source, job: Job, result: dict[Any, Any] | None) -> dd.DataFrame:
    """Do a `job` for each partition of series. It gives the keys, and then empty columns like `result`.

    Its `y` has a row at every period of the table's calendar, so that it is read as it would be among all.
    Without `result`, the first partition is done at once, and shows the columns.
    """
    columns, keys, X, reading = source.columns, source.found.keys, source.X, None
    part_of = _partitions(estimator, keys, source.table.npartitions)
    count, places = int(part_of.max()) + 1, constant((keys, part_of))

    def shuffled(long: dd.DataFrame) -> Any:
        numbered = dd.from_delayed(
            [dask.delayed(_number)(part, columns, places) for part in long.to_delayed()],
            meta=dd.utils.make_meta(long).assign(_part=0),
            verify_meta=False,
        )
        return numbered.set_index("_part", divisions=list(range(count + 1))).to_delayed()

    if source.feed is not None:
        reading = read_whole(source, _covariates(estimator, source))
        if reading.events and dask.is_dask_collection(X):  # few rows, and none for some partitions
            X = columns.indexed(X.compute())
    feed = source.feed and source.feed.without_series()
    alone = estimator.clone().set_config(**{"backend:parallel": "None"})
    whole = constant(_Whole(job, alone, columns, source.calendar, feed, reading))
    regressors = shuffled(X) if dask.is_dask_collection(X) else [constant(X)] * count
    parts = [
        dask.delayed(_run)(part, x, whole) for part, x in zip(shuffled(source.table), regressors, strict=True)
    ]
    if result is None:
        parts[0] = parts[0].persist()
        result = dict(parts[0].head(0).compute().drop(columns=columns.keys))
    meta = pd.DataFrame({**{name: keys[name].cat.categories[:0] for name in columns.keys}, **result})
    return dd.from_delayed(parts, meta=meta, verify_meta=False)


def _partitions(estimator: Estimator, keys: pd.DataFrame, most: int) -> Array:
    """The partition of each series. A block of series that learn from each other has one to itself."""
    if (blocks := estimator.data_tags().blocks) is not None:
        return np.asarray(blocks(keys))
    return np.arange(len(keys)) * min(most, len(keys)) // len(keys)


def _covariates(estimator: Estimator, source: Source) -> list[Any]:
    named = estimator.get_params(deep=False).get("covariates", "auto")
    given = dict.fromkeys([*source.own, *(() if source.X is None else source.X.columns)])
    never = [*estimator.data_tags().known_afterwards, *source.columns.row_names]
    return [name for name in given if name not in never and (named == "auto" or name in (named or ()))]


def _number(part: pd.DataFrame, columns: TableColumns, places: tuple[pd.DataFrame, Array]) -> pd.DataFrame:
    """Add the partition that each row belongs in."""
    if part.empty:
        return part.assign(_part=0)
    (keys, part_of), (found, series) = places, read_keys(columns.indexed(part).index, "The table")
    return part.assign(_part=part_of[find_series(found, keys)][series])


def _run(part: pd.DataFrame, X: pd.DataFrame | None, whole: _Whole) -> pd.DataFrame:
    # Tasks share these, and look-ups in one pandas index are not safe in threads.
    columns, calendar = whole.columns, whole.calendar[:]
    frame = columns.indexed(part)
    rows = read_rows(frame.index, "The table", like=calendar)
    lacking = np.ones(len(calendar), bool)
    lacking[locate(calendar, rows.calendar)[rows.period]] = False
    labels = {name: pd.Categorical(rows.keys[name]).take(rows.series) for name in columns.keys}
    y = columns.indexed(
        pd.DataFrame(
            {
                **labels,
                columns.time: rows.calendar.take(rows.period),
                columns.target: frame[columns.target].array,
            }
        )
    )
    own = frame.drop(columns=columns.target).set_axis(y.index)
    if lacking.any():
        index = long_index(rows.keys[:1], calendar[lacking], columns.row_names)
        y = pd.concat([y, pd.DataFrame(whole.estimator.data_tags().absent, index, y.columns)])
    if X is not None:
        X = columns.indexed(X)
        X = X.set_axis(X.index.copy(deep=True))
        X = X if whole.reading and whole.reading.events else of_series(X, rows.keys)
    context = copy_context()
    context.run(WHOLE_FEED.set, whole.feed)
    context.run(WHOLE_READING.set, whole.reading)
    return context.run(
        partial(whole.job, whole.estimator.clone(), y, joined(own, X, rows.keys, columns, calendar))
    )
