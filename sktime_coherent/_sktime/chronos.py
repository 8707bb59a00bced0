"""sktime's Chronos-2 forecaster as the upper model: one pass over all series and their regressors."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri
from sktime.forecasting.base import BaseForecaster

from sktime_coherent._core.chronos import load_chronos
from sktime_coherent._core.typing import Array
from sktime_coherent._core.upper.base_forecast import BaseForecast, step_correlation
from sktime_coherent._core.upper.protocol import UpperData
from sktime_coherent._core.upper.shape import SCORES, at_scores, standardise
from sktime_coherent._sktime.series_model import autoregression_errors

# Most series that attend to one another. The cost of that grows with the square.
_GROUP = 256
_SETTINGS = ("batch_size", "cross_learning", "limit_prediction_length")


def is_chronos(forecaster: Any) -> bool:
    """Whether this is sktime's own class. A subclass may differ, so it is run series by series."""
    return (type(forecaster).__module__, type(forecaster).__name__) == (
        "sktime.forecasting.chronos2",
        "Chronos2Forecaster",
    )


@dataclass(frozen=True, eq=False)
class ChronosModel:
    """An `UpperModel` that learns nothing."""

    forecaster: BaseForecaster

    def fit(self, data: UpperData, horizon: int, workers: int) -> None:
        """Load the network, so that a missing one is found out at once."""
        load_pipeline(self.forecaster)

    def update(self, state: None, data: UpperData) -> None:
        """See `UpperModel`."""

    def forecast(self, state: None, data: UpperData) -> BaseForecast:
        """See `UpperModel`."""
        return forecast_chronos(self.forecaster, data.history, data.design)


def load_pipeline(forecaster: BaseForecaster) -> Any:
    """The forecaster's network, with sktime's defaults for its place and precision."""
    config = forecaster.config or {}
    return load_chronos(
        forecaster.model_path, config.get("device_map", "cpu"), config.get("torch_dtype", "bfloat16")
    )


def forecast_chronos(forecaster: BaseForecaster, y: Array, X: Array) -> BaseForecast:
    """The distributions that the network's quantiles describe.

    Series with the same regressors are forecast as one multivariate task, so that a regressor costs as
    much as one more series. Otherwise each series is a task, with all of its regressors.

    Parameters
    ----------
    forecaster : Chronos2Forecaster
    y : (n, T) array
        NaN where unknown. A constant series is continued without spread.
    X : (n or 1, T + horizon, regressors) array
    """
    pipeline, config = load_pipeline(forecaster), forecaster.config or {}
    context = min(config.get("context_length") or pipeline.model_context_length, y.shape[1])
    horizon = X.shape[1] - y.shape[1]
    y, X = y[:, -context:], X[:, -context - horizon :]
    low = np.nan_to_num(np.fmin.reduce(y, axis=1))
    rows = np.flatnonzero(np.fmax.reduce(y, axis=1) > low)
    mean, sd = np.repeat(low[:, None], horizon, axis=1), np.zeros((len(y), horizon))
    residuals, shape = np.full(y.shape, np.nan), np.tile(SCORES, (*mean.shape, 1))
    if len(rows):
        groups = np.array_split(rows, len(rows) if len(X) > 1 else -(-len(rows) // _GROUP))
        tasks = [_task(y[group], X[group[0] % len(X)]) for group in groups]
        settings = {name: config[name] for name in _SETTINGS if name in config}
        parts = pipeline.predict(tasks, prediction_length=horizon, **settings)
        quantiles = np.concatenate([part.float().numpy() for part in parts])
        quantiles = at_scores(np.sort(quantiles.swapaxes(1, 2)), shape[rows], ndtri(pipeline.quantiles))
        mean[rows], sd[rows], shape[rows] = standardise(quantiles)
    for row in rows:
        known = ~np.isnan(y[row])
        residuals[row, known] = autoregression_errors(y[row, known], X[row % len(X), :context][known])
    return BaseForecast(mean, sd, residuals, step_correlation(sd), shape=shape)


def _task(y: Array, X: Array) -> dict[str, Any]:
    past, future = np.split(X.T, [y.shape[1]], axis=1)
    return {
        "target": y,
        "past_covariates": {str(j): column for j, column in enumerate(past)},
        "future_covariates": {str(j): column for j, column in enumerate(future)},
    }
