"""The regressors of a table on Dask: its own columns and `X` together, and one reading for all partitions."""

from collections.abc import Hashable, Sequence

import dask
import numpy as np
import pandas as pd

from sktime_coherent._frames.calendar import as_stamps, conform
from sktime_coherent._frames.categories import find_categories
from sktime_coherent._frames.keys import match_keys, read_keys
from sktime_coherent._frames.regressors import Reading, read_regressors
from sktime_coherent._frames.spacing import sampled
from sktime_coherent.distributed.source import Source
from sktime_coherent.distributed.table import TableColumns, rows_of

_SAMPLE = 2000
"""The series of a lazy `X` that show whether it lists only events."""


def in_memory(source: Source) -> pd.DataFrame | None:
    """All regressors, in this process."""
    columns, X = source.columns, source.X
    if dask.is_dask_collection(X):
        X = columns.indexed(X.compute())
    if not source.own:
        return X
    own = columns.indexed(source.table.drop(columns=columns.target).compute())
    return joined(own, X, source.found.keys, columns, source.calendar)


def joined(
    own: pd.DataFrame, X: pd.DataFrame | None, keys: pd.DataFrame, columns: TableColumns, calendar: pd.Index
) -> pd.DataFrame | None:
    """The table's `own` columns for the series `keys`, and where they lack `X`, which may have fewer keys."""
    if X is None or own.shape[1] == 0:
        return own if own.shape[1] else X

    def rows(frame: pd.DataFrame) -> pd.DataFrame:
        table = frame.rename_axis([*frame.index.names[:-1], columns.time]).reset_index()
        codes, times = pd.factorize(table[columns.time], use_na_sentinel=False)
        table[columns.time] = conform(as_stamps(times), calendar, "X").take(codes)
        for name, dtype in table.dtypes.items():  # so that the other's values, and NaN, fit in
            if name in columns.keys or dtype == "category" or dtype.kind == "b":
                table[name] = table[name].astype(
                    object if name in columns.keys or dtype.kind != "b" else float
                )
        return table

    if unknown := [name for name in X.index.names[:-1] if name not in keys]:
        raise ValueError(f"X has the unknown level {unknown[0]!r}. The keys of the table are {list(keys)}.")
    common = list(X.index.names[:-1])
    spread = keys.astype(object).merge(rows(X), **({"on": common} if common else {"how": "cross"}))
    both = rows(own).merge(spread, "outer", columns.row_names, suffixes=("", " of X"))
    for name in own.columns.intersection(X.columns):
        both[name] = both[name].where(both[name].notna(), both.pop(f"{name} of X"))
    for frame in (own, X):
        both = both.astype({name: "category" for name, dtype in frame.dtypes.items() if dtype == "category"})
    return columns.indexed(both)


def of_series(X: pd.DataFrame, keys: pd.DataFrame) -> pd.DataFrame:
    """The rows of `X` that concern the series with these `keys`."""
    if X.index.nlevels == 1 or len(X) == 0 or not set(X.index.names[:-1]) <= set(keys):
        return X
    given, series = read_keys(X.index, "X")
    return X[(match_keys(given, keys[list(given)].drop_duplicates()) >= 0)[series]]


def read_whole(source: Source, names: Sequence[Hashable]) -> Reading:
    """How the regressors with these `names` are read, as if the table were one frame."""
    X, keys, feed, reading = source.X, source.found.keys, source.feed, Reading({}, [], None)
    of_X = [] if X is None else [name for name in names if name in X.columns and name not in source.own]
    if of_X and dask.is_dask_collection(X):
        keys, feed = keys.iloc[sampled(keys, _SAMPLE)], feed if len(keys) <= _SAMPLE else None
        X = rows_of(X[[*source.columns.row_names, *of_X]], source.columns, keys)
    if of_X:
        reading = read_regressors(X[of_X], keys, source.calendar[-1:], feed=feed).reading
    categories = {}
    for name in names:
        parts = [part[name] for part in (source.table, source.X) if part is not None and name in part.columns]
        if any(part.dtype.kind not in "biuf" for part in parts):
            distinct = dask.compute(*(part.drop_duplicates() for part in parts), traverse=False)
            values = pd.Series(np.concatenate([part.to_numpy(object) for part in distinct]))
            kind = "category" if parts[0].dtype == "category" else object
            if (labels := find_categories(values.astype(kind), name)) is not None:
                categories[name] = labels
    return reading._replace(categories=categories)
