"""A user's table and `X`: which columns are keys, flags and regressors, and what holds for all partitions."""

import os
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd

from sktime_coherent._core.hierarchy.formula import formula_keys
from sktime_coherent._core.series.gaps import Activity
from sktime_coherent._core.typing import Array
from sktime_coherent._frames.calendar import covering, span
from sktime_coherent._frames.feed import Feed
from sktime_coherent._frames.keys import group_keys
from sktime_coherent._frames.panel import read_rows
from sktime_coherent._frames.sales import mostly_negative
from sktime_coherent._frames.spacing import check_series, sampled
from sktime_coherent._sktime.estimator import Estimator
from sktime_coherent.distributed.table import Survey, TableColumns, calendar_of, look_over, rows_of

_USUAL_FLAG = "stockout"
"""The default name of the flags, which a table without stock-outs need not have."""


class Source(NamedTuple):
    """A table that has been read once."""

    table: dd.DataFrame
    """The keys, the time, the target, and the columns that reach the model as past `X`."""
    columns: TableColumns
    X: Any
    """A long frame, or a lazy table that has every key; None if there is none."""
    found: Survey
    calendar: pd.Index
    feed: Feed | None
    """Of the bottom series, if they are sales."""

    @property
    def own(self) -> list[Any]:
        """The table's columns of past `X`."""
        return [
            name for name in self.table.columns if name not in (*self.columns.row_names, self.columns.target)
        ]


def as_given() -> Any:
    """Within this, Dask leaves columns of objects as they are, where it would make text of them."""
    return dask.config.set({"dataframe.convert-string": False})


def as_lazy(table: Any) -> dd.DataFrame:
    """A path or a frame as a lazy table, with any named index among its columns."""
    if isinstance(table, str | os.PathLike):
        table = dd.read_parquet(table)
    elif isinstance(table, pd.DataFrame):
        table = dd.from_pandas(table.reset_index(drop=table.index.names[-1] in (None, *table)))
    return table if table.index.name in (None, *table.columns) else table.reset_index()


def columns_of(X: Any) -> list[Any]:
    """The names in `X`, which may be None or one column."""
    return [] if X is None else list(_as_table(X).columns)


def open_source(
    model: Estimator, table: Any, time: str, target: str, X: Any, keys: str | Sequence[str] | None
) -> Source:
    """Read the arguments of `forecast_quantiles`."""
    table, parameters, given = as_lazy(table), model.get_params(), columns_of(X)
    lists = [value for name, value in parameters.items() if name.endswith("covariates")]
    named = [
        *model.data_tags().known_afterwards,
        *(n for names in lists if type(names) in (list, tuple) for n in names),
    ]
    formula = next(
        (value for name, value in parameters.items() if name.endswith("hierarchy") and value), None
    )
    chosen = [keys] if isinstance(keys, str) else list(keys or (formula_keys(formula) if formula else ()))
    for name in [*chosen, time, target, *(name for name in named if name not in (_USUAL_FLAG, *given))]:
        if name not in table.columns:
            raise ValueError(f"The table has no column {name!r}. Its columns are {list(table.columns)}.")

    others = table.dtypes.drop(
        [*chosen, time, target, *named, *(given if time not in given else ())], errors="ignore"
    )
    labels = [] if keys is not None else [name for name, dtype in others.items() if dtype.kind not in "fb"]
    columns, apart = TableColumns(chosen, time, target), not model.data_tags().independent_series
    found = look_over(table, columns, apart) if chosen or not labels else None
    if found is None or (labels and found.n_rows.max() > len(found.stamps)):
        columns = TableColumns(chosen + labels, time, target)
        found = look_over(table, columns, apart)
        _refuse_regressors_as_keys(found, labels)

    rest = table.dtypes.drop([*columns.row_names, target])
    own = [name for name in rest.index if name in (*named, *given)]
    _mind_unused(rest.drop(own), lacks_flags=_USUAL_FLAG in named and not set(named) & {*own, *given})
    if X is not None and not (dask.is_dask_collection(X) and set(columns.row_names) <= set(given)):
        X = columns.indexed(_as_table(X.compute() if dask.is_dask_collection(X) else X))
    return read_source(
        table[[*columns.row_names, target, *own]], columns, X, found, model.data_tags().absent == 0
    )


def read_source(table: dd.DataFrame, columns: TableColumns, X: Any, found: Survey, is_sales: bool) -> Source:
    """Check a table as a frame on one machine is."""
    calendar = calendar_of(found, columns)
    if not is_sales:
        return Source(table, columns, X, found, calendar, None)
    if found.balance < 0:
        raise mostly_negative("The table", str(found.negative))
    stretch, at = covering(calendar, found.stamps, "The table")
    stretch = span(calendar, stretch[0], calendar[-1])
    if np.mean(found.n_rows > len(stretch) / 2) <= 0.1:
        some = rows_of(table[columns.row_names], columns, found.keys.iloc[sampled(found.keys)])
        rows = read_rows(some.index, "The table", like=calendar)
        check_series(rows.calendar, rows.keys, rows.series, rows.period, rows.name)
    activity = Activity(*(np.bincount(at, found.activity[name], len(stretch)) for name in Activity._fields))

    def read(series: Array) -> Array:
        some = rows_of(table[[*columns.row_names, columns.target]], columns, found.keys.iloc[series])
        rows = read_rows(some.index, "The table", like=calendar)
        return rows.panel(np.maximum(rows.numbers(some[columns.target]), 0)).on(stretch, 0).values

    silence = len(stretch) - 1 - at[found.stamps.get_indexer(found.last)]
    return Source(
        table, columns, X, found, calendar, Feed.of_table(found.keys, stretch, activity, silence, read)
    )


def _as_table(X: Any) -> Any:
    return X.to_frame() if X.ndim == 1 else X


def _refuse_regressors_as_keys(found: Survey, labels: list[str]) -> None:
    """A key cuts a period's rows apart. Without a regressor, no series has more rows than there are times."""
    keys = found.keys
    for name in reversed(labels):
        others = keys.drop(columns=name)
        series = group_keys(others)[1] if others.shape[1] else np.zeros(len(keys), int)
        if series.max() + 1 == len(keys):  # it follows from the others, as a store's region does
            keys = others
        elif np.bincount(series, found.n_rows).max() <= len(found.stamps):
            raise ValueError(
                f"The column {name!r} may be a key, or a regressor that changes over time. Name the columns "
                f"that tell the series apart, as in keys={[key for key in found.keys if key != name]}."
            )


def _mind_unused(dtypes: pd.Series, lacks_flags: bool) -> None:
    for name, dtype in dtypes.items():
        if lacks_flags and dtype.kind == "b":
            raise ValueError(
                f"The table has no column {_USUAL_FLAG!r}, but its column {name!r} holds flags. Pass "
                f"stockout={name!r} to the model, or stockout=None if there are no stock-outs."
            )
    if len(dtypes):
        warnings.warn(
            f"Unused columns: the model does not get the table's {list(dtypes.index)}. To make one a "
            "regressor, give its future values in X.",
            stacklevel=5,
        )
