"""Additive-error exponential smoothing with regressors, batched over series.

The model is y_t = x_t'c + l + phi b + s + e_t, where the level l, the damped trend b and the season
s follow ETS(A, N or Ad, N or A). Given the smoothing parameters, the initial states and c are a
least-squares problem. Fitting alternates between that problem and line searches for the smoothing
parameters on y less the effect of the regressors.
"""

from typing import NamedTuple

import numpy as np

from sktime_coherent._core.parallel import run_tasks
from sktime_coherent._core.typing import Array
from sktime_coherent._core.upper.base_forecast import BaseForecast
from sktime_coherent._core.upper.ets.filter import PERFECT_FIT, aicc, least_squares, squared_errors
from sktime_coherent._core.upper.ets.spread import choose_discount, discounted_variance, error_growth
from sktime_coherent._core.upper.protocol import UpperData

# The search moves a point in the unit cube, which `_smoothing` maps to the parameters.
_START = np.array([0.45, 0.15, 0.2, 0.75])
_OFFSETS = np.array([0, -1, 1, -2, 2, -3, 3, -4, 4, -5, 5, -6, 6, -7, 7, 8])
_COARSE, _MEDIUM, _FINE = 0.07, 0.03, 0.01
_TREND_ROUNDS = 4
_DAMPING = (0.8, 0.98)
# Fewest known values from which to estimate alpha, and a trend.
_FEWEST_FOR_SEARCH, _FEWEST_FOR_TREND = 5, 10
# One value says nothing about spread. Its forecast gets this coefficient of variation.
_SINGLE_VALUE_SPREAD = 0.5
_CHUNK = 40


class EtsParameters(NamedTuple):
    """Form and smoothing parameters of `n` series. None depends on the unit of a series."""

    trend: Array
    """(n,) whether there is a damped trend."""
    period: Array
    """(n,) length of the season; 1 for none."""
    smoothing: Array
    """(n, 4) alpha, beta, gamma and phi of the error-correction form; 0 where the form lacks one."""
    regressors: Array
    """(n, k) whether each regressor is used."""
    discount: Array
    """(n,) factor by which an error's weight in the variance falls with each later one."""


class _Fit(NamedTuple):
    """One candidate model for each series, during the search."""

    trend: Array
    period: Array
    point: Array
    regressors: Array
    adjusted: Array
    """(n, T) the series less the effect of the regressors."""


class EtsModel:
    """An `UpperModel`. It reads the whole history for each forecast, so an update changes nothing."""

    def fit(self, data: UpperData, horizon: int, workers: int) -> EtsParameters:
        """See `UpperModel`."""
        chunks = [slice(start, start + _CHUNK) for start in range(0, len(data.history), _CHUNK)]
        parts = run_tasks(
            lambda rows: fit_ets(*data.arrays(rows)[:2], data.period), chunks, workers, "Fitting"
        )
        return EtsParameters(*map(np.concatenate, zip(*parts, strict=True)))

    def update(self, state: EtsParameters, data: UpperData) -> EtsParameters:
        """See `UpperModel`."""
        return state

    def forecast(self, state: EtsParameters, data: UpperData) -> BaseForecast:
        """See `UpperModel`."""
        return forecast_ets(state, *data.arrays(slice(None)), data.horizon)


def fit_ets(y: Array, X: Array | None, period: int) -> EtsParameters:
    """Select the form and the regressors of each series by AICc, and estimate its smoothing.

    A season needs two periods of known values, and a trend ten values. Regressors are selected one
    by one. A series' result does not depend on the others in the batch.

    Parameters
    ----------
    y : (n, T) array
        NaN where unknown.
    X : (n or 1, T, k) array or None
        Finite regressors. They may be constant or collinear, and more than T.
    period : int
        Length of the season; 1 for none.

    Returns
    -------
    EtsParameters
    """
    y, _, _ = _standardise(y)
    X = _as_regressors(X, y.shape[1])
    n, weight, count = len(y), _regressor_weights(y, X), _count(y)
    none = np.zeros(weight.shape, bool)

    candidates = []
    for length in sorted({1, period}):
        periods = np.where(count >= 2 * length, length, 1)
        fit = _Fit(np.zeros(n, bool), periods, np.tile(_START, (n, 1)), none, y)
        fit = _tune(_select_regressors(_tune(fit, _COARSE), y, X, weight), _MEDIUM)
        trended = _tune(_tune(fit._replace(trend=count >= _FEWEST_FOR_TREND), _COARSE), _MEDIUM)
        candidates += [fit, trended]
    # Rounded so that equal scores go to the simpler form.
    best = np.round([_score(fit) for fit in candidates], 5).argmin(axis=0)
    fit = _Fit(*(np.stack(field)[best, np.arange(n)] for field in zip(*candidates, strict=True)))
    fit = _select_regressors(fit, y, X, weight)
    # With a trend the parameters are strongly coupled, so searching along each takes more rounds.
    trended = _Fit(*(field[fit.trend] for field in fit))
    for _ in range(_TREND_ROUNDS):
        trended = _tune(trended, _FINE)
    fit.point[fit.trend] = trended.point
    fit = _tune(_tune(fit, _MEDIUM), _FINE)

    discount = choose_discount(fit.adjusted - _solve_states(fit)[1])
    return EtsParameters(fit.trend, fit.period, _smoothing(fit.point, fit), fit.regressors, discount)


def forecast_ets(
    parameters: EtsParameters, y: Array, X: Array | None, X_future: Array | None, horizon: int
) -> BaseForecast:
    """Forecast from a history, solving for its initial states and coefficients in one pass.

    The one-step variance is the discounted mean square of the errors, times m / (m - p) for m known
    values and p parameters. It leaves out the uncertainty of the parameters.

    Parameters
    ----------
    parameters : EtsParameters
    y : (n, T) array
        NaN where unknown. It need not be the history that `parameters` came from.
    X : (n or 1, T, k) array or None
    X_future : (n or 1, horizon, k) array or None
    horizon : int

    Returns
    -------
    BaseForecast
        With (n, T) one-step errors as residuals, and the mean over all `n` series as the step
        correlation. A series with no known value is forecast as exactly 0.
    """
    y, centre, scale = _standardise(y)
    (n, length), count = y.shape, _count(y)
    X, X_future = _as_regressors(X, length), _as_regressors(X_future, horizon)
    if not X.shape[2] == X_future.shape[2] == parameters.regressors.shape[1]:
        raise ValueError(
            f"The model was fitted with {parameters.regressors.shape[1]} regressors, "
            f"but X has {X.shape[2]} and X_future has {X_future.shape[2]}."
        )
    weight = _regressor_weights(y, X) * parameters.regressors
    size = _size(parameters.trend, parameters.period)

    # The future is a run of unknown values, so its fitted values are the forecasts.
    rows = max(len(X), len(X_future))
    X = np.concatenate([np.broadcast_to(part, (rows, *part.shape[1:])) for part in (X, X_future)], axis=1)
    extended = np.column_stack([y, np.full((n, horizon), np.nan)])
    fitted = least_squares(
        extended, np.ascontiguousarray(X), weight, parameters.smoothing, parameters.period, size, False
    )[3]
    residuals = y - fitted[:, :length]

    # In a short history alpha was not estimated, which leaves the initial level.
    used = np.where(count < _FEWEST_FOR_SEARCH, 1, size + (weight != 0).sum(axis=1))
    variance = discounted_variance(residuals, parameters.discount)[0] * count / np.maximum(count - used, 1)
    sd = np.where(count == 1, _SINGLE_VALUE_SPREAD * np.abs(centre), scale * np.sqrt(variance))
    gap = np.isnan(y[:, ::-1]).cumprod(axis=1).sum(axis=1) * (count > 0)
    growth, correlation = error_growth(parameters.smoothing, parameters.period, gap, horizon)
    mean = centre[:, None] + scale[:, None] * fitted[:, length:]
    return BaseForecast(mean, sd[:, None] * growth, scale[:, None] * residuals, correlation)


def _count(y: Array) -> Array:
    return (~np.isnan(y)).sum(axis=1)


def _standardise(y: Array) -> tuple[Array, Array, Array]:
    """Rows mapped onto [-1, 1], with their centres and scales. A constant row has scale 0."""
    y = np.ascontiguousarray(y, float)
    low = np.nan_to_num(np.fmin.reduce(y, axis=1, initial=np.nan))
    high = np.nan_to_num(np.fmax.reduce(y, axis=1, initial=np.nan))
    centre, scale = (high + low) / 2, (high - low) / 2
    return (y - centre[:, None]) / np.where(scale > 0, scale, 1)[:, None], centre, scale


def _as_regressors(X: Array | None, length: int) -> Array:
    if X is None:
        return np.zeros((1, length, 0))
    if X.shape[1] != length:
        raise ValueError(f"The regressors have {X.shape[1]} rows in time, but {length} are needed.")
    return np.require(X, float, ["C", "W"])


def _regressor_weights(y: Array, X: Array) -> Array:
    """Inverse typical deviation, (n, k), of each regressor where `y` is known; 0 if it is constant.

    The deviation is sum(d^2) / sum(|d|) about the mean. That is 1/2 for any dummy, however rare.
    """
    weight = np.zeros((len(y), X.shape[2]))
    shared: dict[tuple[int, bytes], Array] = {}
    for i, known in enumerate(~np.isnan(y) if weight.size else ()):
        key = (i % len(X), known.tobytes())
        if key not in shared and known.any():
            x = X[key[0], known]
            deviation = np.abs(x - x.mean(axis=0))
            varies = np.ptp(x, axis=0) > 1e-12 * np.abs(x[0])
            shared[key] = varies * deviation.sum(axis=0) / np.where(varies, (deviation**2).sum(axis=0), 1)
        weight[i] = shared.get(key, 0)
    return weight


def _size(trend: Array, period: Array) -> Array:
    """Number of smoothing parameters and free initial states."""
    return 2 + 3 * trend + np.where(period > 1, period, 0)


def _smoothing(point: Array, fit: _Fit) -> Array:
    """Map (n, 4, ...) points of the unit cube to beta <= alpha, gamma <= 1 - alpha and phi.

    Squaring makes the search finer near 0, where the likelihood changes fastest.
    """
    level, slope, season, damping = np.moveaxis(point, 0, -1)
    alpha = level**2
    beta = np.minimum(slope**2, alpha) * fit.trend
    gamma = (1 - alpha) * season**2 * (fit.period > 1)
    phi = (_DAMPING[0] + damping * (_DAMPING[1] - _DAMPING[0])) * fit.trend
    return np.ascontiguousarray(np.moveaxis(np.array([alpha, beta, gamma, phi]), -1, 0))


def _least_squares(fit: _Fit, y: Array, X: Array, weight: Array) -> tuple[Array, Array, Array, Array]:
    size = _size(fit.trend, fit.period)
    return least_squares(y, X, weight, _smoothing(fit.point, fit), fit.period, size, True)


def _solve_states(fit: _Fit) -> tuple[Array, Array]:
    """Best initial states and their fitted values, with the effect of the regressors held fixed."""
    n, length = fit.adjusted.shape
    state, _, _, fitted = _least_squares(fit, fit.adjusted, _as_regressors(None, length), np.zeros((n, 0)))
    return state, fitted


def _select_regressors(fit: _Fit, y: Array, X: Array, weight: Array) -> _Fit:
    if not weight.any():
        return fit
    _, coefficients, adjusted, _ = _least_squares(fit, y, X, weight)
    return fit._replace(regressors=coefficients != 0, adjusted=adjusted)


def _tune(fit: _Fit, step: float) -> _Fit:
    """Solve for the initial states, then search along each smoothing parameter in turn."""
    state, point, count = _solve_states(fit)[0], fit.point.copy(), _count(fit.adjusted)
    for axis, present in enumerate([count >= _FEWEST_FOR_SEARCH, fit.trend, fit.period > 1, fit.trend]):
        rows = np.flatnonzero(present)
        trials = np.repeat(point[:, :, None], len(_OFFSETS), axis=2)
        trials[:, axis] = np.clip(trials[:, axis] + step * _OFFSETS, 0, 1)
        sse = squared_errors(fit.adjusted[rows], _smoothing(trials, fit)[rows], fit.period[rows], state[rows])
        # An unstable filter can overflow. Among ties the shortest move wins, whatever the rounding.
        sse = np.where(np.isnan(sse), np.inf, sse) + PERFECT_FIT * count[rows, None]
        best = (sse <= sse.min(axis=1, keepdims=True) * (1 + 1e-7)).argmax(axis=1)
        point[rows] = trials[rows, :, best]
    return fit._replace(point=point)


def _score(fit: _Fit) -> Array:
    sse = np.nansum((fit.adjusted - _solve_states(fit)[1]) ** 2, axis=1)
    size = _size(fit.trend, fit.period) + fit.regressors.sum(axis=1)
    return np.array([aicc(*row) for row in zip(sse, _count(fit.adjusted), size, strict=True)])
