"""Panels on Dask: series are independent, so each partition of series gets its own model."""

from collections.abc import Sequence
from typing import Any

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd

from sktime_coherent._frames.keys import match_keys, read_keys
from sktime_coherent._frames.long import long_index
from sktime_coherent._frames.panel import read_times
from sktime_coherent._sktime.forecaster import SampleForecaster, fit_part
from sktime_coherent.distributed.table import TableColumns, constant, survey


def forecast_panel(
    model: SampleForecaster,
    table: dd.DataFrame,
    columns: TableColumns,
    fh: Any,
    alpha: Sequence[float],
    X: Any,
) -> dd.DataFrame:
    """See `forecast_quantiles`."""
    found, calendar = survey(table, columns)
    count = min(table.npartitions, len(found.keys))
    keys = constant(found.keys)

    def by_series(long: dd.DataFrame) -> Any:
        numbered = dd.from_delayed(
            [dask.delayed(_number)(part, columns, keys, count) for part in long.to_delayed()],
            meta=dd.utils.make_meta(long).assign(_part=0),
            verify_meta=False,
        )
        return numbered.set_index("_part", divisions=list(range(count + 1))).to_delayed()

    if dask.is_dask_collection(X) and set(columns.keys) <= set(X.columns):
        regressors = by_series(X)
    else:
        regressors = [constant(X.compute() if dask.is_dask_collection(X) else X)] * count
    meta = pd.DataFrame({
        **{name: pd.Series(dtype=found.keys[name].dtype) for name in columns.keys},
        columns.time: calendar[:0],
        **{str(level): np.zeros(0) for level in alpha},
    })  # fmt: skip
    request = constant((model.set_config(**{"backend:parallel": "None"}), columns, calendar, fh, alpha))
    parts = [
        dask.delayed(_forecast)(part, x, request)
        for part, x in zip(by_series(table), regressors, strict=True)
    ]
    return dd.from_delayed(parts, meta=meta, verify_meta=False)


def _number(part: pd.DataFrame, columns: TableColumns, keys: pd.DataFrame, count: int) -> pd.DataFrame:
    """Add the partition that each row belongs in."""
    if part.empty:
        return part.assign(_part=0)
    found, series = read_keys(columns.indexed(part).index, "The table")
    return part.assign(_part=(np.maximum(match_keys(found, keys), 0) * count // len(keys))[series])


def _forecast(part: pd.DataFrame, X: pd.DataFrame | None, request: tuple[Any, ...]) -> pd.DataFrame:
    model, columns, calendar, fh, alpha = request
    frame = columns.indexed(part)
    y, own = frame[[columns.target]], frame.drop(columns=columns.target)
    # The partition must span the whole table's calendar, as it would among all series.
    times = read_times(y.index, "The table", like=calendar)[0]
    lacking = calendar[[0, -1]].unique().difference(times)
    if len(lacking):
        index = long_index(read_keys(y.index[:1], "The table")[0], lacking, columns.row_names)
        y = pd.concat([y, pd.DataFrame(model.data_tags().absent, index, y.columns)])
    if X is not None:  # tasks may share X, and look-ups in one pandas index are not safe in threads
        X = columns.indexed(pd.DataFrame(X))
        X = X.set_axis(X.index.copy(deep=True))
    if X is not None and X.index.nlevels > 1:
        keys, series = read_keys(X.index, "X")
        X = X[(match_keys(keys, read_keys(y.index, "y")[0][list(keys)].drop_duplicates()) >= 0)[series]]
    past = own if X is None and own.shape[1] else X
    if X is not None and own.shape[1]:
        # Beside the table's own columns, X must be indexed like y, in the past and the future alike.
        every_series = read_keys(y.index, "y")[0]
        common = [name for name in every_series if name in X.index.names]
        rows = X.rename_axis([*X.index.names[:-1], columns.time]).reset_index()
        X = columns.indexed(every_series.merge(rows, **({"on": common} if common else {"how": "cross"})))
        past = own.join(X)
    model = model.clone()
    fit_part(model, y, past, calendar[-1:], fh)
    quantiles = model.predict_quantiles(X=X, alpha=alpha)
    return quantiles.set_axis([str(level) for level in alpha], axis=1).reset_index()
