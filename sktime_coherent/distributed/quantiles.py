"""The entry point: a long table in, a lazy table of quantiles out."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
from sktime.utils.validation.forecasting import check_alpha

from sktime_coherent._sktime.forecaster import SampleForecaster, fit_part, steps_after
from sktime_coherent.distributed.imputer import completed
from sktime_coherent.distributed.panels import by_series
from sktime_coherent.distributed.regressors import in_memory
from sktime_coherent.distributed.source import Source, as_given, open_source
from sktime_coherent.distributed.topdown import forecast_hierarchy
from sktime_coherent.newsvendor.pipeline import DemandPipeline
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
    model : any forecaster of this package, or ``CensoredDemandImputer() * forecaster``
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
        The past of a column may stand in `table` instead, as may the columns that the model's parameters
        name, such as the stock-out flag. For a hierarchy, regressors are held in this process.
    keys : str or list of str, optional
        The columns that name a series. By default those of the model's hierarchy formula and, if they
        do not tell the rows apart, all others that hold neither floats nor booleans.

    Returns
    -------
    dask.dataframe.DataFrame
        The keys, the time, and a column named ``str(alpha)`` for each quantile, in no particular row
        order. If it holds totals, its keys are text, so that they can stand beside ``"__total"``.
    """
    levels = check_alpha(list(alpha) if isinstance(alpha, tuple) else alpha, name="alpha")
    with as_given():
        model, source = _prepare(model, table, time, target, X, keys)
        if isinstance(model, TopDownForecaster):
            plain = source.table.drop(columns=source.own)
            return forecast_hierarchy(model.clone(), plain, source.columns, fh, levels, in_memory(source))
        cutoff = source.calendar[-1:]
        job = partial(_quantiles, cutoff, steps_after(model, cutoff, fh), levels)
        return by_series(model, source, job, {time: cutoff[:0], **{str(p): np.zeros(0) for p in levels}})


def _prepare(model: Any, *arguments: Any) -> tuple[SampleForecaster, Source]:
    """The forecaster and its table: for a pipeline, its last step and the demand."""
    last = model
    while isinstance(last, DemandPipeline):
        last = last.forecaster
    if not isinstance(last, SampleForecaster):
        raise ValueError(f"model must be a forecaster of sktime_coherent, not {type(last).__name__}.")
    if not isinstance(last, TopDownForecaster) and not last.data_tags().independent_series:
        raise ValueError(
            f"The series of a {type(last).__name__} depend on each other, so it cannot run on Dask."
        )
    source = open_source(model, *arguments)
    while isinstance(model, DemandPipeline):
        model, source = model.forecaster, completed(model, source)
    return model, source


def _quantiles(
    cutoff: pd.Index, fh: Any, alpha: Sequence[float], model: SampleForecaster, y: pd.DataFrame, X: Any
) -> pd.DataFrame:
    fit_part(model, y, X, cutoff, fh)
    return model.predict_quantiles(alpha=alpha).set_axis(list(map(str, alpha)), axis=1).reset_index()
