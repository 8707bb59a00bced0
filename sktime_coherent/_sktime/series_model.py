"""Any sktime forecaster, fitted series by series: a mean and an honest spread for each."""

import copy
import io
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import joblib
import numpy as np
import pandas as pd
from scipy.signal import lfilter
from sktime.forecasting.base import BaseForecaster

from sktime_coherent._core.parallel import progress
from sktime_coherent._core.typing import Array
from sktime_coherent._core.upper.base_forecast import BaseForecast, step_correlation
from sktime_coherent._core.upper.shape import LEVELS, SCORES, standardise
from sktime_coherent._sktime.wrapped import fit_clone, own_quantiles, predict_mean

_BACKTEST_FOLDS = 4
_MIN_BACKTEST_STEPS = 14
_AMPLE_LENGTH = 800  # two yearly cycles of days: a failure on this much history is not for want of more
_RESIDUAL_LAGS = 14
_SIMULATED_PATHS = 1000


@dataclass(eq=False)
class SeriesModel:
    """Forecasts of one series from any sktime forecaster.

    The distribution is that of the forecaster's own quantiles. Where it has none, or they fail or do not
    bracket its point forecast, it is Gaussian, with the spread of a backtest of four refits. Gaps in `y`
    are interpolated.

    Three kinds of series that forecasters often refuse are handled here. A constant series is
    continued. If zeros or negative values break the forecaster (logarithms, multiplicative models),
    it is fitted to the series plus a constant, with a warning. A series too short for the forecaster
    is forecast by its mean, with a warning. Any other error is raised.

    Parameters
    ----------
    forecaster : sktime forecaster
        Cloned, never fitted itself.
    needs_spread : bool, default=True
        If False, only `own_forecast` will be called, and no backtest is run.

    Attributes
    ----------
    residuals : array as long as `y`
        One-step errors of a linear autoregression with the regressors, NaN where unknown. They stand
        in for the forecaster's own, which can be very slow to get, and serve only for correlations.
    """

    forecaster: BaseForecaster
    residuals: Array = field(default_factory=lambda: np.zeros(0))
    _horizon: int = 1
    _backtest: tuple[float, float] | None = None
    _known: Array = field(default_factory=lambda: np.zeros(0, bool))
    _y: pd.Series = field(default_factory=pd.Series)
    _X: pd.DataFrame | None = None
    _fitted: BaseForecaster | None = None
    _shift: float = 0.0
    _trial: Any = None
    """The point forecasts and any quantiles over the usual horizon, with the regressors held."""
    needs_spread: bool = True

    def fit(self, y: pd.Series, X: pd.DataFrame | None, horizon: int) -> Self:
        """Fit to one series.

        Parameters
        ----------
        y : pandas.Series
            Floats on a regular index, NaN where unknown.
        X : pandas.DataFrame or None
            Float regressors, a row for each row of `y`.
        horizon : int
            The number of steps that will usually be forecast.
        """
        self._horizon, self._backtest = horizon, None
        return self._learn(y, X)

    def update(self, y: pd.Series, X: pd.DataFrame | None) -> Self:
        """Return a new model refitted to the whole extended history; a backtest is not repeated."""
        return copy.copy(self)._learn(y, X)

    def forecast(self, X_future: pd.DataFrame | None, horizon: int) -> tuple[Array, Array, Array]:
        """Return the mean, the standard deviation and the shape for steps 1 to `horizon`.

        Parameters
        ----------
        X_future : pandas.DataFrame or None
            The regressors of those steps, in order.
        horizon : int
            May exceed the horizon given to `fit`.
        """
        gaussian = np.tile(SCORES, (horizon, 1))
        if self._fitted is None:
            level, spread = _mean_forecast(self._y.to_numpy()[self._known])
            return np.full(horizon, level), np.full(horizon, spread), gaussian
        mean, quantiles = self.own_forecast(X_future, horizon)
        if quantiles is not None:
            return standardise(quantiles)
        one_step_sd, persistence = self._backtest or self._run_backtest()
        return mean, one_step_sd * np.sqrt(_variance_growth(persistence, horizon)), gaussian

    def own_forecast(self, X_future: pd.DataFrame | None, horizon: int) -> tuple[Array, Array | None]:
        """The forecaster's point forecasts and any `own_quantiles`; NaN if it could not be fitted."""
        if self._fitted is None:
            return np.full(horizon, np.nan), None
        if self._X is None:
            X_future = None
        elif X_future is None or len(X_future) < horizon:
            raise ValueError(f"The model was fitted with X, so it needs X for all {horizon} future steps.")

        steps = max(horizon, self._horizon)
        if X_future is None and steps == self._horizon and self._trial is not None:
            mean, quantiles = self._trial
        else:
            fitted = self._fitted
            if steps > self._horizon and fitted.get_tag("requires-fh-in-fit"):
                fitted = fit_clone(self.forecaster, self._y + self._shift, self._X, steps)
            X_future = _future_regressors(X_future, self._y.index, steps)
            mean = predict_mean(fitted, X_future, steps)
            quantiles = _quantiles(fitted, X_future, mean) if self._backtest is None else None
        return mean[:horizon] - self._shift, None if quantiles is None else quantiles[:horizon] - self._shift

    def _learn(self, y: pd.Series, X: pd.DataFrame | None) -> Self:
        self._known = y.notna().to_numpy()
        filled = pd.Series(y.to_numpy(float)).interpolate(limit_direction="both").fillna(0.0)
        self._y = pd.Series(filled.to_numpy(), index=without_time_zone(y.index), name="y")
        self._X = None if X is None or X.shape[1] == 0 else X.set_axis(self._y.index)
        design = np.zeros((len(y), 0)) if X is None else X.to_numpy(float)
        self.residuals = np.where(self._known, autoregression_errors(self._y.to_numpy(), design), np.nan)
        self._fitted, self._shift = None, 0.0
        if self._y.nunique() <= 1:
            return self

        name = type(self.forecaster).__name__
        try:
            self._fitted, self._shift, mean = _fit_shifted(self.forecaster, self._y, self._X, self._horizon)
        except Exception:
            if not self._is_too_short():
                raise
            instead = "its mean" if self.needs_spread else "the built-in model"
            warnings.warn(f"A series is too short for {name}, and is forecast by {instead}.", stacklevel=3)
            return self
        if self._shift:
            warnings.warn(
                f"{name} needs positive values: a series with zeros is fitted after adding a constant.",
                stacklevel=3,
            )
        quantiles = None
        if self._backtest is None and (self.needs_spread or self._X is None):
            quantiles = _quantiles(self._fitted, _last_regressors(self._X, self._horizon), mean)
            if quantiles is None and self.needs_spread:
                self._backtest = self._run_backtest()
        self._trial = mean, quantiles
        return self

    def _is_too_short(self) -> bool:
        """Whether the forecaster, having failed, works on the same values repeated to an ample length."""
        length = _AMPLE_LENGTH + self._horizon
        if len(self._y) >= length:
            return False
        rows = np.arange(length) % len(self._y)
        try:
            index = _regular_index(self._y.index, 1 - length, length)
            X = None if self._X is None else self._X.iloc[rows].set_axis(index)
            _fit_shifted(self.forecaster, self._y.iloc[rows].set_axis(index), X, self._horizon)
        except Exception:
            return False
        return True

    def _run_backtest(self) -> tuple[float, float]:
        """Return the one-step standard deviation and the persistence of out-of-sample errors."""
        y, X, n = self._y + self._shift, self._X, len(self._y)
        steps = max(1, min(max(self._horizon, _MIN_BACKTEST_STEPS), n // 4))
        stride = max(1, min(steps, (n // 2 - steps) // (_BACKTEST_FOLDS - 1)))
        errors, known = [], []
        for origin in range(n - steps, 0, -stride)[:_BACKTEST_FOLDS]:
            test = slice(origin, origin + steps)
            X_train, X_test = (None, None) if X is None else (X.iloc[:origin], X.iloc[test])
            try:
                mean = predict_mean(
                    fit_clone(self.forecaster, y.iloc[:origin], X_train, steps), X_test, steps
                )
            except Exception:  # it fits the whole series, so this part, and any shorter one, is too little
                break
            errors.append(y.to_numpy()[test] - mean)
            known.append(self._known[test])
        if np.sum(known) < _BACKTEST_FOLDS:
            return _mean_forecast(self._y.to_numpy()[self._known])[1], 0.0
        return _fit_error_growth(np.array(errors), np.array(known))


def base_forecast(
    models: Sequence[SeriesModel], X_futures: Sequence[pd.DataFrame | None], horizon: int
) -> BaseForecast:
    """Forecast several series that end on the same date.

    Parameters
    ----------
    models : sequence of fitted SeriesModel
    X_futures : sequence of pandas.DataFrame or None
        The future regressors of each model.
    horizon : int

    Returns
    -------
    BaseForecast
        With the residuals aligned at their ends.
    """
    forecasts = [model.forecast(X, horizon) for model, X in zip(models, X_futures, strict=True)]
    mean, sd, shape = (np.array(part) for part in zip(*forecasts, strict=True))
    length = max(len(model.residuals) for model in models)
    residuals = np.full((len(models), length), np.nan)
    for row, model in zip(residuals, models, strict=True):
        row[length - len(model.residuals) :] = model.residuals
    return BaseForecast(mean, sd, residuals, step_correlation(sd), shape=shape)


def in_processes(calls: Iterable[Any], count: int) -> list[SeriesModel]:
    """Run joblib's delayed `calls`: one after another, unless ``joblib.parallel_config`` says otherwise."""
    as_generator = joblib.parallel.get_active_backend()[0].supports_return_generator
    return progress(
        joblib.Parallel(return_as="generator" if as_generator else "list")(calls), count, "Fitting"
    )


def _fit_shifted(
    forecaster: BaseForecaster, y: pd.Series, X: pd.DataFrame | None, steps: int
) -> tuple[BaseForecaster, float, Array]:
    """Fit to `y`, or if need be to `y` made positive; return the fit, the shift and a trial forecast."""

    def attempt(shift: float) -> tuple[BaseForecaster, float, Array]:
        fitted = fit_clone(forecaster, y + shift, X, steps)
        return fitted, shift, predict_mean(fitted, _last_regressors(X, steps), steps)

    if y.min() > 0:
        return attempt(0.0)
    # The logarithm of zero need not end in an error: it can come back as a forecast of exactly zero.
    complaints = io.StringIO()
    try:
        with np.errstate(divide="log", invalid="ignore", call=complaints):
            result = attempt(0.0)
        if "in log" not in complaints.getvalue() or result[2].all():
            return result
    except Exception:  # an error with another cause is raised again by the next attempt
        pass
    return attempt(float(y.abs().mean() - y.min()))


def _quantiles(fitted: BaseForecaster, X: pd.DataFrame | None, mean: Array) -> Array | None:
    """As `own_quantiles`."""
    errors = _multiplicative_ets_errors(fitted, len(mean))
    return own_quantiles(fitted, X, mean) if errors is None else mean[:, None] + errors


def _multiplicative_ets_errors(fitted: BaseForecaster, steps: int) -> Array | None:
    """Simulate sktime's AutoETS where it has no closed form: its own quantiles are unseeded, or crash."""
    results = getattr(fitted, "_fitted_forecaster", None)
    if type(fitted).__name__ != "AutoETS" or results is None:
        return None
    if "mul" not in (results.error, results.trend, results.seasonal):
        return None
    shocks = np.random.default_rng(0).standard_normal((steps, _SIMULATED_PATHS))
    shocks *= np.sqrt(results.mse if results.error == "add" else np.mean(results.resid**2))
    paths = results.simulate(steps, anchor="end", repetitions=_SIMULATED_PATHS, random_errors=shocks)
    quantiles = np.quantile(np.asarray(paths).reshape(steps, -1), LEVELS, axis=1).T
    return quantiles - standardise(quantiles)[0][:, None] if np.isfinite(quantiles).all() else None


def _mean_forecast(values: Array) -> tuple[float, float]:
    """The mean and its forecast standard deviation; one value alone is as uncertain as it is large."""
    if len(values) < 2:
        return float(values.sum()), float(abs(values.sum()))
    return float(values.mean()), float((values - values[0]).std(ddof=1) * np.sqrt(1 + 1 / len(values)))


def _variance_growth(persistence: float, steps: int) -> Array:
    """Variance by step, relative to the first, when a share `persistence` of each shock stays."""
    return 1 + persistence**2 * np.arange(steps)


def _fit_error_growth(errors: Array, known: Array) -> tuple[float, float]:
    """Fit the one-step standard deviation and the persistence to errors of shape (folds, steps).

    A few folds say little about any single step, so all steps are pooled through the error model of
    simple exponential smoothing.
    """
    grid = np.linspace(0, 1, 21)
    shock_variance = [np.mean(lfilter([1, -1], [1, share - 1], errors)[known] ** 2) for share in grid]
    best = int(np.argmin(shock_variance))
    # The shocks give the steadier estimate; the errors themselves also show a lasting bias.
    direct = np.mean((errors**2 / _variance_growth(grid[best], errors.shape[1]))[known])
    return float(np.sqrt((shock_variance[best] + direct) / 2)), float(grid[best])


def autoregression_errors(y: Array, X: Array) -> Array:
    """Least-squares errors of `y` on its lags, and on `X` if the history is long enough for that."""
    errors = np.full(len(y), np.nan)
    if len(y) < 2:
        return errors
    lags = min(_RESIDUAL_LAGS, len(y) // 6)
    windows = np.lib.stride_tricks.sliding_window_view(y - y[0], lags + 1)
    design = windows[:, :-1]
    if len(windows) >= 3 * (lags + X.shape[1]):
        design = np.hstack([design, np.nan_to_num(X[lags:])])
    design, target = design - design.mean(axis=0), windows[:, -1] - windows[:, -1].mean()
    norms = np.linalg.norm(design, axis=0)
    design = design[:, norms > 0] / norms[norms > 0]
    errors[lags:] = target - design @ np.linalg.lstsq(design, target, rcond=None)[0]
    return errors


def _last_regressors(X: pd.DataFrame | None, steps: int) -> pd.DataFrame | None:
    """The last known regressors held for `steps` more, to try a forecaster before the future is given."""
    return None if X is None else _future_regressors(X.iloc[-1:], X.index, steps)


def _future_regressors(X: pd.DataFrame | None, past: pd.Index, steps: int) -> pd.DataFrame | None:
    """Label the rows of `X` as the `steps` after `past`, repeating the last row if there are too few."""
    if X is None:
        return None
    return X.iloc[np.minimum(np.arange(steps), len(X) - 1)].set_axis(_regular_index(past, 1, steps))


def without_time_zone(index: pd.Index) -> pd.Index:
    """The same steps in local time, evenly spaced: sktime miscounts its horizon across a clock change."""
    if getattr(index, "tz", None) is None:
        return index
    return pd.date_range(
        end=index[-1].tz_localize(None), periods=len(index), freq=index.freq, name=index.name
    )


def _regular_index(index: pd.Index, offset: int, length: int) -> pd.Index:
    """`length` periods of the regular `index`, from `offset` periods after its last."""
    last = index[-1]
    if isinstance(index, pd.PeriodIndex):
        return pd.period_range(last + offset, periods=length, name=index.name)
    if isinstance(index, pd.DatetimeIndex):
        if offset <= 0:
            first = pd.date_range(end=last, periods=1 - offset, freq=index.freq)[0]
            return pd.date_range(first, periods=length, freq=index.freq, name=index.name)
        return pd.date_range(last, periods=offset + length, freq=index.freq, name=index.name)[offset:]
    return pd.RangeIndex(last + offset, last + offset + length, name=index.name)
