"""The entry point: a long table in, a lazy table of quantiles out."""

import os
from collections.abc import Sequence
from typing import Any

import dask.dataframe as dd
import pandas as pd
from sktime.utils.validation.forecasting import check_alpha

from sktime_coherent._core.hierarchy.formula import formula_keys
from sktime_coherent._sktime.forecaster import SampleForecaster
from sktime_coherent.distributed.panels import forecast_panel
from sktime_coherent.distributed.table import TableColumns
from sktime_coherent.distributed.topdown import forecast_hierarchy
from sktime_coherent.topdown.base import TopDownForecaster


def forecast_quantiles(
    model: SampleForecaster,
    table: Any,
    *,
    time: str,
    target: str,
    fh: Any,
    alpha: float | Sequence[float] = (0.05, 0.5, 0.95),
    X: Any = None,
    keys: str | Sequence[str] | None = None,
) -> dd.DataFrame:
    """Fit `model` to a long table on Dask, and forecast quantiles.

    The result equals that of ``fit`` and ``predict_quantiles`` with the same seed, however the rows are
    partitioned. The work runs on the current ``distributed.Client``, or else on Dask's local scheduler.
    The call itself reads the table, and fits the upper series of a hierarchy. The rest is lazy.

    Parameters
    ----------
    model : any forecaster of this package
        It is cloned, not changed.
    table : dask.dataframe.DataFrame, pandas.DataFrame or path of Parquet files
        A row per series and time, in any order.
    time, target : str
        The columns of the time and of the value to forecast.
    fh : int, list or ForecastingHorizon
        The steps after the table's last time.
    alpha : float or list of float
        The quantile levels.
    X : pandas.DataFrame or dask.dataframe.DataFrame, optional
        Regressors for the past and the future, with the time and any keys as index or as columns.
        For a hierarchy they are held in this process. A panel model also gets the columns of `table`
        that its parameters name, such as the stock-out flag.
    keys : str or list of str, optional
        The columns that name a series. By default those of the model's hierarchy formula or, without
        one, all others that hold neither floats nor booleans.

    Returns
    -------
    dask.dataframe.DataFrame
        The keys, the time, and a column named ``str(alpha)`` for each quantile, in no particular row
        order. If it holds totals, its keys are text, so that they can stand beside ``"__total"``.
    """
    if not isinstance(model, SampleForecaster):
        raise ValueError(f"model must be a forecaster of sktime_coherent, not {type(model).__name__}.")
    if isinstance(table, str | os.PathLike):
        table = dd.read_parquet(table)
    elif isinstance(table, pd.DataFrame):
        table = dd.from_pandas(table)
    if table.index.name is not None and table.index.name not in table.columns:
        table = table.reset_index()
    levels = check_alpha(list(alpha) if isinstance(alpha, tuple) else alpha, name="alpha")

    tags, parameters = model.data_tags(), model.get_params(deep=False)
    covariates = parameters.get("covariates")
    named = [*tags.known_afterwards, *(covariates if isinstance(covariates, list | tuple) else ())]
    extra = [name for name in table.columns if name in named and name not in (time, target)]
    if keys is None and isinstance(model, TopDownForecaster) and model.hierarchy is not None:
        keys = formula_keys(model.hierarchy)
    elif keys is None:
        others = table.dtypes.drop([time, target, *extra], errors="ignore")
        keys = [name for name, dtype in others.items() if dtype.kind not in "fb"]
    columns = TableColumns([keys] if isinstance(keys, str) else list(keys), time, target)
    for name in [*columns.row_names, target]:
        if name not in table.columns:
            raise ValueError(f"The table has no column {name!r}. Its columns are {list(table.columns)}.")

    if not isinstance(model, TopDownForecaster) and not tags.independent_series:
        raise ValueError(
            f"The series of a {type(model).__name__} depend on each other, so it cannot run on Dask."
        )
    table = table[[*columns.row_names, target, *(name for name in extra if name not in columns.keys)]]
    if isinstance(model, TopDownForecaster):
        return forecast_hierarchy(model.clone(), table, columns, fh, levels, X)
    return forecast_panel(model.clone(), table, columns, fh, levels, X)
