"""Step 2: forecasts of the upper series by a built-in model, any sktime forecaster, or their mean."""

from typing import Any, NamedTuple, TypeAlias

import joblib
import numpy as np
import pandas as pd
from sktime.forecasting.base import BaseForecaster

from sktime_coherent._core.parallel import one_blas_thread, progress, run_tasks
from sktime_coherent._core.typing import Array
from sktime_coherent._core.upper.auto.model import AutoParameters, fit_auto, forecast_auto
from sktime_coherent._core.upper.base_forecast import BaseForecast
from sktime_coherent._core.upper.ets.model import EtsParameters, fit_ets, forecast_ets
from sktime_coherent._frames.calendar import as_dates, seasonal_period
from sktime_coherent._sktime.chronos import forecast_chronos, is_chronos, load_pipeline
from sktime_coherent._sktime.series_model import SeriesModel, base_forecast

BUILT_IN = ("auto", "ets")
_CHUNK = 40

Member: TypeAlias = AutoParameters | EtsParameters | list[SeriesModel] | BaseForecaster
"""A fitted member. Chronos-2 learns nothing, so that forecaster stands for itself."""


class UpperData(NamedTuple):
    """The upper series and their regressors."""

    history: Array
    """(series, past) with NaN before a series starts."""
    calendar: pd.Index
    """The past, and any future that is to be forecast."""
    design: Array
    """(series or 1, calendar, regressors)."""
    names: list[str]

    def arrays(self, rows: slice) -> tuple[Array, Array, Array]:
        """History, past regressors and future regressors of some series."""
        design, past = self.design[rows if len(self.design) > 1 else slice(1)], self.history.shape[1]
        return self.history[rows], design[:, :past], design[:, past:]

    def dates(self) -> Array | None:
        """The calendar in local time, or None if it is made of integers."""
        dates = as_dates(self.calendar)
        return None if dates is None else dates.to_numpy()

    def frames(self, row: int) -> tuple[pd.Series, pd.DataFrame | None, pd.DataFrame | None]:
        """The same for one series, from its start, as sktime takes them."""
        history, past = self.history[row], self.history.shape[1]
        start = int(np.isfinite(history).argmax())
        y = pd.Series(history[start:], self.calendar[start:past])
        if not self.names:
            return y, None, None
        X = pd.DataFrame(self.design[row % len(self.design)], self.calendar, self.names)
        return y, X.iloc[start:past], X.iloc[past:]


def member_specs(forecaster: Any) -> list[str | BaseForecaster]:
    """The `forecaster` parameter as a list of members."""
    specs = list(forecaster) if isinstance(forecaster, list | tuple) else [forecaster]
    specs = [BUILT_IN[0] if spec is None else spec for spec in specs]
    if not specs or not all(
        isinstance(s, BaseForecaster) or (isinstance(s, str) and s in BUILT_IN) for s in specs
    ):
        raise ValueError(
            f"forecaster must be None, one of {BUILT_IN}, an sktime forecaster or a list of those, "
            f"not {forecaster!r}."
        )
    return specs


def fit_member(
    spec: str | BaseForecaster, data: UpperData, sp: int | None, horizon: int, workers: int
) -> Member:
    """Fit one member to every upper series."""
    if isinstance(spec, BaseForecaster):
        if is_chronos(spec):
            load_pipeline(spec)
            return spec.clone()
        fits = (joblib.delayed(SeriesModel(spec).fit)(*data.frames(row)[:2], horizon) for row in _rows(data))
        return _in_processes(fits, len(data.history))
    period = sp or seasonal_period(data.calendar)
    if spec == "auto":
        with one_blas_thread():
            return fit_auto(data.history, data.design, data.dates(), period)
    parts = run_tasks(lambda rows: fit_ets(*data.arrays(rows)[:2], period), _chunks(data), workers, "Fitting")
    return EtsParameters(*map(np.concatenate, zip(*parts, strict=True)))


def update_member(member: Member, data: UpperData) -> Member:
    """Take in a longer history. Only models of single series have a state: the rest read it to forecast."""
    if not isinstance(member, list):
        return member
    updates = (joblib.delayed(member[row].update)(*data.frames(row)[:2]) for row in _rows(data))
    return _in_processes(updates, len(member))


def forecast_members(members: list[Member], data: UpperData) -> BaseForecast:
    """The members' mean forecast, over the future part of the calendar.

    If a member is calibrated on a backtest, its spread is kept, and widened by its distance from the
    mean. Otherwise the members' spreads are averaged.
    """
    forecasts = [_forecast(member, data) for member in members]
    mean = np.mean([forecast.mean for forecast in forecasts], axis=0)
    for forecast in forecasts:
        if forecast.tail is not None:
            return forecast._replace(mean=mean, sd=np.hypot(forecast.sd, mean - forecast.mean))
    length = min(forecast.residuals.shape[1] for forecast in forecasts)
    parts = [(f.sd, f.residuals[:, f.residuals.shape[1] - length :], f.step_correlation) for f in forecasts]
    return BaseForecast(mean, *(np.mean(field, axis=0) for field in zip(*parts, strict=True)))


def _forecast(member: Member, data: UpperData) -> BaseForecast:
    horizon = len(data.calendar) - data.history.shape[1]
    if isinstance(member, AutoParameters):
        return forecast_auto(member, data.history, data.design, data.dates())
    if isinstance(member, EtsParameters):
        return forecast_ets(member, *data.arrays(slice(None)), horizon)
    if isinstance(member, list):
        return base_forecast(member, [data.frames(row)[2] for row in _rows(data)], horizon)
    return forecast_chronos(member, data.history, data.design)


def _rows(data: UpperData) -> range:
    return range(len(data.history))


def _chunks(data: UpperData) -> list[slice]:
    return [slice(start, start + _CHUNK) for start in _rows(data)[::_CHUNK]]


def _in_processes(calls: Any, count: int) -> list[SeriesModel]:
    """One after another, unless ``joblib.parallel_config`` says otherwise."""
    as_generator = joblib.parallel.get_active_backend()[0].supports_return_generator
    return progress(
        joblib.Parallel(return_as="generator" if as_generator else "list")(calls), count, "Fitting"
    )
