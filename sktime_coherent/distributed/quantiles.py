"""The entry points: a long table in, a lazy table of forecasts out."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
from sktime.utils.validation.forecasting import check_alpha

from sktime_coherent._core.parameters import check_probabilities
from sktime_coherent._sktime.forecaster import SampleForecaster, fit_part, steps_after
from sktime_coherent.distributed.imputer import final_source, final_step
from sktime_coherent.distributed.panels import by_series
from sktime_coherent.distributed.request import Request
from sktime_coherent.distributed.source import as_given, open_source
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
    return _forecast(model, Request(fh, levels), table, time, target, X, keys)


def forecast_totals(
    model: SampleForecaster,
    table: Any,
    windows: Any,
    *,
    time: str,
    target: str,
    fh: Any = None,
    alpha: float | Sequence[float] | None = None,
    weights: pd.Series | None = None,
    X: Any = None,
    keys: str | Sequence[str] | None = None,
) -> dd.DataFrame:
    """Fit `model` to a long table on Dask, and forecast sums over time, as its ``predict_totals`` does.

    Parameters
    ----------
    model, table, time, target, X, keys
        As in `forecast_quantiles`.
    windows, fh, alpha, weights
        As in ``predict_totals``.

    Returns
    -------
    dask.dataframe.DataFrame
        The keys, ``"window"``, and a column for each quantile or, without `alpha`, the mean under the name
        of the `target`.
    """
    if windows is None:
        raise ValueError("windows must be a period such as 'W', or a dict from names to steps or times.")
    levels = None if alpha is None else check_probabilities(alpha)
    return _forecast(model, Request(fh, levels, windows, weights), table, time, target, X, keys)


def _forecast(model: SampleForecaster, request: Request, *arguments: Any) -> dd.DataFrame:
    if request.fh is None and request.windows is None:
        raise ValueError("fh must be the steps or times to forecast, not None.")
    with as_given():
        model, source = final_step(model), final_source(model, open_source(model, *arguments))
        if isinstance(model, TopDownForecaster):
            return forecast_hierarchy(model.clone(), source, request)
        cutoff, names, result = source.calendar[-1:], request.names(source.columns.target), None
        if request.fh is not None:
            request = request._replace(fh=steps_after(model, cutoff, request.fh))
        if request.windows is None:
            result = {source.columns.time: cutoff[:0], **{name: np.zeros(0) for name in names}}
        return by_series(model, source, partial(_predict, cutoff, request, names), result)


def _predict(
    cutoff: pd.Index, request: Request, names: list[str], model: SampleForecaster, y: pd.DataFrame, X: Any
) -> pd.DataFrame:
    fit_part(model, y, X, cutoff, request.fh)
    if request.windows is None:
        table = model.predict_quantiles(alpha=request.alpha)
    else:
        table = model.predict_totals(request.windows, request.alpha, request.weights)
    return table.set_axis(names, axis=1).reset_index()
