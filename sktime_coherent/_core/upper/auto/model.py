"""The default upper model: calendar and regressor effects, plus smoothers weighted by a backtest.

On the root scale, a series is a shrunk regression plus a moving level, trend and season. Fitting runs
one backtest, in which each block of outcomes is left out of the regression that forecasts it. That gives
the weights of the smoothers at each step, and then the spread, the tails and the correlation of the errors.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from sktime_coherent._core.parallel import one_blas_thread, run_tasks
from sktime_coherent._core.typing import Array
from sktime_coherent._core.upper.auto.candidates import Candidates, find_neighbours
from sktime_coherent._core.upper.auto.design import Design, Terms, build_design, choose_terms
from sktime_coherent._core.upper.auto.effects import Regression
from sktime_coherent._core.upper.auto.filters import clip_outliers
from sktime_coherent._core.upper.auto.settings import AutoSettings
from sktime_coherent._core.upper.auto.spread import fit_spread
from sktime_coherent._core.upper.auto.stack import fit_weights
from sktime_coherent._core.upper.base_forecast import BaseForecast, step_correlation
from sktime_coherent._core.upper.protocol import UpperData

# Steps of the backtest. Others are interpolated, so the fit does not depend on the horizon.
_STEPS = np.array([1, 2, 4, 9, 17, 30, 60])
# The backtest has at most so many outcomes, spread over at most so many periods.
_OUTCOMES, _SPAN = 400, 1100
# Half-life of an outcome's weight, as a share of that span.
_RECENCY = 0.4
# Series times periods.
_WORTH_THREADS = 50_000
_FEWEST_FOR_VOLATILITY = 30
_SHORTEST_CLOSURE = 14
# One value counts for at most this times any other, since clipping cannot undo what it does to the mean.
_FREAK, _FEWEST_FOR_FREAK = 8.0, 14
# Penalty and number of the first regressions, which only serve to tell outliers from effects.
_WEAK_PENALTY, _CLEANING_ROUNDS = 0.3, 2


class AutoParameters(NamedTuple):
    """What is learnt about `n` series with `k` regression columns. None of it depends on their units."""

    settings: AutoSettings
    terms: Terms
    period: int
    rooted: Array
    """(n,) whether a series is modelled on the root scale."""
    penalty: Array
    """(n, k)."""
    coefficients: Array
    """(n, k), used to find outliers. A forecast solves for new ones."""
    steps: Array
    """(s,) the steps of the backtest."""
    weights: Array
    """(n, s, F) of the smoothers."""
    spread: Array
    """(n, s) standard deviations, relative to the size of the forecast and of recent errors."""
    tail: float
    residuals: Array


class _Series:
    """A history in units of its mean, and on the scale of the model."""

    def __init__(self, y: Array, settings: AutoSettings, rooted: Array | None = None) -> None:
        self.settings, self.known = settings, ~np.isnan(y)
        if y.shape[1] > 1:
            second = np.partition(np.fmax(y, 0), -2, axis=1)[:, -2:-1]
            judged = (y > 0).sum(axis=1, keepdims=True) >= _FEWEST_FOR_FREAK
            y = np.minimum(y, np.where(judged, _FREAK * second, np.inf))
        self.count = self.known.sum(axis=1)
        self.unit = np.nansum(y, axis=1) / np.maximum(self.count, 1)
        self.y = y / np.where(self.unit > 0, self.unit, 1)[:, None]
        self.varies = np.fmax.reduce(self.y, axis=1) - np.fmin.reduce(self.y, axis=1) > 1e-12
        self.rooted = (y == 0).sum(axis=1) <= settings.sparse * self.count if rooted is None else rooted
        # Either scale has a slope near 1 at the mean, so effects can be pooled over both.
        self.values = np.where(self.rooted[:, None], 2 * np.sqrt(self.y + settings.offset), self.y)

    def clean(self, design: Design, coefficients: Array) -> tuple[Array, Array]:
        """The values with outliers pulled in, and the recent mean absolute error, both (n, T)."""
        settings, effect = self.settings, design.effect(coefficients)
        clipped, scales = clip_outliers(
            self.values - effect, self.rooted, settings.level_rate, settings.clip, settings.scale_rate
        )
        return clipped + effect, scales

    def restore(self, forecast: Array, peaks: Array, scales: Array, origins: Array) -> tuple[Array, Array]:
        """The mean of (n, ...) forecasts from `origins`, and what their spread is proportional to.

        `peaks` is the part of the forecasts that is due to sharp columns, and `scales` is from `clean`.
        """
        settings, shape = self.settings, (-1,) + (1,) * (forecast.ndim - 1)
        recent = scales[:, np.maximum(origins, 0)] + 1e-9
        usual = ((scales * self.known).sum(axis=1) / np.maximum(self.count, 1)).reshape(shape) + 1e-9
        # The mean of a square exceeds the square of the mean by the variance.
        squared = (
            np.maximum(forecast, 0) ** 2 + np.pi / 2 * np.minimum(recent, usual) ** 2
        ) / 4 - settings.offset
        mean = np.maximum(np.where(self.rooted.reshape(shape), squared, forecast), 0)
        trust = np.minimum(self.count / _FEWEST_FOR_VOLATILITY, 1).reshape(shape)
        volatility = (0.2 + 0.8 * recent / usual) ** (settings.volatility_power * trust)
        doubt = np.hypot(1, np.minimum(settings.peak_doubt * np.abs(peaks) / usual, 5))
        return mean, (mean + settings.offset) ** settings.level_power * volatility * doubt


@dataclass(frozen=True)
class AutoModel:
    """An `UpperModel`. It reads the whole history for each forecast, so an update changes nothing."""

    settings: AutoSettings = field(default_factory=AutoSettings)

    def fit(self, data: UpperData, horizon: int, workers: int) -> AutoParameters:
        """See `UpperModel`."""
        with one_blas_thread():
            return fit_auto(data.history, data.design, data.dates, data.period, self.settings, workers)

    def update(self, state: AutoParameters, data: UpperData) -> AutoParameters:
        """See `UpperModel`."""
        return state

    def forecast(self, state: AutoParameters, data: UpperData) -> BaseForecast:
        """See `UpperModel`."""
        return forecast_auto(state, data.history, data.design, data.dates)


def fit_auto(
    y: Array, X: Array, dates: Array | None, period: int, settings: AutoSettings, workers: int = 1
) -> AutoParameters:
    """Learn the penalties, the weights of the smoothers and the spread, from all series together.

    Parameters
    ----------
    y : (n, T) array
        Not negative, and NaN where unknown.
    X : (n or 1, T, regressors) array
        Finite. Regressors may be constant or collinear, and more than T.
    dates : (T,) datetime64 array or None
    period : int
        Length of the season; 1 for none.
    settings : AutoSettings
    workers : int
        Threads.

    Returns
    -------
    AutoParameters
    """
    series, length = _Series(y, settings), y.shape[1]
    terms = choose_terms(series.y, X, dates if settings.uses_dates else None, period)
    design = build_design(terms, X, dates, settings)
    weak = np.full((len(y), len(design.groups)), _WEAK_PENALTY)
    cleaned = series.values
    for _ in range(_CLEANING_ROUNDS):
        cleaned = series.clean(
            design, Regression(cleaned, design, settings, workers=workers).solve(weak, borrow=False)[0]
        )[0]
    penalty, rough = Regression(cleaned, design, settings, workers=workers).learn_penalty()
    penalty[:, design.yearly] *= 1 + settings.year_doubt / max(terms.years, 1)
    cleaned, scales = series.clean(design, rough)

    steps = _STEPS[: max(1, int(np.searchsorted(_STEPS, length / 3, "right")))]
    first = max(length - _SPAN, length // 4)
    outcomes = np.unique(np.linspace(first, length - 1, _OUTCOMES).round().astype(int))
    recency = 0.5 ** ((length - 1 - outcomes) / (_RECENCY * (length - first)))
    neighbours = find_neighbours(cleaned - design.effect(rough), settings)
    candidates = Candidates(cleaned, design, neighbours, period, terms.weeks_52, settings)
    start, corrections = _backtest(candidates, penalty, outcomes, steps, workers)
    weights = fit_weights(corrections, cleaned[:, None, outcomes] - start, recency, settings)

    origins = outcomes - steps[:, None]
    forecast = start + (corrections @ weights[..., None])[..., 0]
    peaks = design.effect(rough * design.sharp)[:, None, outcomes]
    mean, size = series.restore(forecast, peaks, scales, origins)
    errors = (series.y[:, None, outcomes] - mean) / size
    errors[~series.varies] = np.nan
    errors[series.known.cumsum(axis=1)[:, np.maximum(origins, 0)] < min(3, length // 4)] = np.nan
    spread = fit_spread(errors, steps, recency, settings)
    return AutoParameters(settings, terms, period, series.rooted, penalty, rough, steps, weights, *spread)


def forecast_auto(parameters: AutoParameters, y: Array, X: Array, dates: Array | None) -> BaseForecast:
    """Forecast from a history, solving for its effects and running the smoothers over it.

    Parameters
    ----------
    parameters : AutoParameters
    y : (n, T) array
        The history that `parameters` came from, or a longer one.
    X : (n or 1, T + horizon, regressors) array
    dates : (T + horizon,) datetime64 array or None

    Returns
    -------
    BaseForecast
        A constant series is continued without spread, and one with no known value is exactly 0.
    """
    settings = parameters.settings
    series, length = _Series(y, settings, parameters.rooted), y.shape[1]
    design = build_design(parameters.terms, X, dates, settings)
    past = design.head(length)
    cleaned, scales = series.clean(past, parameters.coefficients)
    coefficients = Regression(cleaned, past, settings).solve(parameters.penalty)[0]
    neighbours = find_neighbours(cleaned - past.effect(parameters.coefficients), settings)
    candidates = Candidates(
        cleaned, design, neighbours, parameters.period, parameters.terms.weeks_52, settings
    )

    steps, origin = np.arange(1, X.shape[1] - length + 1), np.array([length - 1])
    start, corrections = candidates.at(coefficients, origin.repeat(len(steps)), steps)
    # Unknown values at the end of a history count as steps.
    ahead = steps + series.known[:, ::-1].argmax(axis=1)[:, None]
    between = np.stack([np.interp(ahead, parameters.steps, row) for row in np.eye(len(parameters.steps))], 2)
    forecast = start + (np.stack(np.broadcast_arrays(*corrections), 2) * (between @ parameters.weights)).sum(
        2
    )
    forecast[_closed(y, parameters.period)] = 0
    peaks = design.effect(parameters.coefficients * design.sharp)[:, length:]
    mean, size = series.restore(np.nan_to_num(forecast), peaks, scales, origin)

    spread = np.sqrt(between @ parameters.spread[..., None] ** 2)[..., 0]
    spread *= np.maximum(ahead / max(parameters.steps[-1], 4), 1) ** settings.growth_power
    mean[~series.varies], spread[~series.varies & (series.count != 1)] = 1, 0
    unit = series.unit[:, None]
    between_steps = settings.lasting + (1 - settings.lasting) * step_correlation(spread)
    return BaseForecast(
        unit * mean, unit * spread * size, parameters.residuals, between_steps, parameters.tail
    )


def _closed(y: Array, period: int) -> Array:
    """Whether each series ends in a run of zeros far longer than any that it has come back from."""
    zeros = np.cumsum(y == 0, axis=1)
    run = zeros - np.maximum.accumulate(np.where(y > 0, zeros, 0), axis=1)
    longest = np.max(run[:, :-1] * (y[:, 1:] > 0), axis=1, initial=0)
    return run[:, -1] > 4 * longest + max(period, _SHORTEST_CLOSURE)


def _backtest(
    candidates: Candidates, penalty: Array, outcomes: Array, steps: Array, workers: int
) -> tuple[Array, Array]:
    """(n, steps, outcomes) first forecasts, and (n, steps, outcomes, F) corrections to them."""
    values, shape = candidates.values, (len(penalty), len(steps), len(outcomes))
    folds = np.array_split(np.arange(shape[2]), min(4 if values.shape[1] > _OUTCOMES else 8, shape[2]))
    held_out = [slice(outcomes[fold[0]], outcomes[fold[-1]] + 1) for fold in folds]
    solutions = Regression(values, candidates.design, candidates.settings, held_out, workers).solve(penalty)
    found = np.empty((1 + candidates.width(), *shape))

    def forecast(number: int) -> None:
        fold = folds[number]
        origins = outcomes[fold] - steps[:, None]
        start, corrections = candidates.at(solutions[number], origins.ravel(), steps.repeat(len(fold)))
        for place, part in zip(found, [start, *corrections], strict=True):
            place[..., fold[0] : fold[-1] + 1] = part.reshape(-1, *origins.shape)

    run_tasks(forecast, range(len(folds)), workers if values.size >= _WORTH_THREADS else 1, "Fitting")
    return found[0], np.moveaxis(found[1:], 0, -1)
