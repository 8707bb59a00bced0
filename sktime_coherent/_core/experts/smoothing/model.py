"""Fit ETS and Theta to every level of many series at once, and forecast their blocks.

A series loses its spikes, the effect of its regressors and its season, and is put on the scale that suits
it. Then both methods see its means over blocks, which are counted back from the last period.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter

from sktime_coherent._core.experts.smoothing.passing import fit_passing
from sktime_coherent._core.experts.smoothing.seasons import find_season, mean_of_known
from sktime_coherent._core.experts.smoothing.settings import SmoothingSettings
from sktime_coherent._core.experts.smoothing.theta import fit_theta, smooth
from sktime_coherent._core.hierarchy.blocks import Layout
from sktime_coherent._core.series.availability import on_sale
from sktime_coherent._core.stats.recency import recency
from sktime_coherent._core.typing import Array
from sktime_coherent._core.upper.ets import filter as ets_filter
from sktime_coherent._core.upper.ets.model import fit_ets, forecast_ets

METHODS = ("ets", "theta")
_KEPT_ERRORS = 156  # three years of weeks


class Smoothed(NamedTuple):
    """What is learnt of n series. It serves any horizon."""

    centres: Array
    """(n, k) usual values of the regressors."""
    effects: Array
    """(n, k) of their departures from those."""
    swings: Array
    """(n, k) standard deviations of those departures."""
    factor: Array
    """(n, period) season of the coming cycle. See `Season`."""
    offset: Array
    power: Array
    """(n,) that the adjusted values are raised to."""
    states: Array
    """(n, methods, levels, 4): level, drift, trend and its damping, with a block as the step. NaN where
    there were too few blocks."""
    shocks: Array
    """(n, `_KEPT_ERRORS`) the latest one-step errors over their size, newest first. NaN is unknown."""
    noise: Array
    """(n,) the size of the next one."""
    response: Array
    """(n, 3) alpha, beta and phi: how an error moves the level and the trend, and the trend's damping."""
    drift_error: Array
    """(n,) how far the drift may be off."""
    gap: Array
    """(n,) unknown values at the end."""
    passing: Array
    """(n, 3) what a fading departure adds to both methods. See `fit_passing`."""


def fit_smoothed(y: Array, X: Array, levels: list[int], period: int, settings: SmoothingSettings) -> Smoothed:
    """Fit to (n, T) values and their (n, T, k) regressors, both with NaN. No series affects another.

    `levels` are the block lengths, longest first. A series that has no recent value is forecast as 0.
    """
    kept = min(settings.memory * max(period, 10), y.shape[1] - int(np.isnan(y).all(axis=0).argmin()))
    y, X = y[:, -kept:].astype(float), X[:, -kept:]
    # Whole cycles, with some unknown values first, as a series has that starts later than the others.
    lead_in = [(0, 0), (3 + -(kept + 3) % period, 0)]
    y, X = np.pad(y, lead_in, constant_values=np.nan), np.pad(X, [*lead_in, (0, 0)], constant_values=np.nan)
    y = _since_launch(y, settings)
    X = np.where(np.isnan(y)[..., None], np.nan, X)
    centres = mean_of_known(X, 1)
    swings, X = np.sqrt(mean_of_known((X - centres) ** 2, 1))[:, 0], np.nan_to_num(X - centres)
    spikes = _spikes(y, period, settings)
    # A rare event may explain a spike.
    spikes &= ~(np.abs(X) > 3 * swings[:, None]).any(axis=2)
    y = np.where(spikes, np.nan, y)
    effects = _effects(y, X, swings, period)
    y = y - (X @ effects[..., None])[..., 0]
    season = find_season(y, period, settings)
    adjusted = (y - season.offset) / season.factor
    power = _power(adjusted, settings)
    z = adjusted ** power[:, None]

    states, (theta, smoothing) = _fit_levels(z, levels, settings)
    errors = smooth(z, theta.drift, theta.alpha[:, None], np.zeros(1))[2]
    count = (~np.isnan(errors)).sum(axis=1)
    size = np.sqrt(mean_of_known(errors**2, 1, recency(z.shape[1], settings.noise_half_life)))
    shocks = np.full((len(y), _KEPT_ERRORS), np.nan)
    shocks[:, : z.shape[1]] = errors[:, : -1 - _KEPT_ERRORS : -1]
    shocks -= mean_of_known(shocks, 1)
    shocks /= np.sqrt(mean_of_known(shocks**2, 1)) + 1e-300
    # A value was part of its own season, and the next one is not.
    inflation = settings.noise * np.sqrt((1 + season.leverage) / (1 - np.minimum(season.leverage, 0.7)))
    noise = np.where(count, size[:, 0] * inflation, 0.5 * np.abs(theta.level))
    alpha = np.sqrt(settings.persistence**2 + (theta.alpha**2 + smoothing[:, 0] ** 2) / 2)
    response = np.column_stack([alpha, smoothing[:, 1] / 2, smoothing[:, 3]])
    # By how much a period the level has lately moved beyond the drift.
    lately = recency(z.shape[1], settings.turn_half_life * max(period, 4))
    turn = theta.alpha * mean_of_known(errors, 1, lately)[:, 0]
    doubts = (
        settings.drift_doubt * theta.drift_error,
        settings.drift_change * (theta.drift - theta.sure_drift),
        settings.turn * turn,
    )
    drift_error = np.linalg.norm(doubts, axis=0)
    factor, offset = season.factor[:, -period:].copy(), season.offset[:, -period:].copy()
    gap = np.isnan(z[:, ::-1]).argmin(axis=1)
    return Smoothed(
        centres[:, 0],
        effects,
        swings,
        factor,
        offset,
        power,
        states,
        shocks,
        noise,
        response,
        drift_error,
        gap,
        fit_passing(z, theta.drift, settings),
    )


def block_forecasts(fit: Smoothed, seen: Array, X: Array, blocks: Layout) -> Array:
    """(n, methods, leads, blocks) means.

    The first cycle begins with the (n, periods) values `seen`. The (n, steps, k) regressors run from there to
    the end of the last. A NaN among them is their centre.
    """
    (n, horizon), lengths = X.shape[:2], np.unique(blocks.length)[::-1]
    level, drift, trend, damping = np.moveaxis(fit.states, -1, 0)[..., None]
    # The level of a series of blocks belongs to the middle of its last block.
    steps = (np.arange(1, horizon + 1) + (lengths[:, None] - 1) / 2) / lengths[:, None]
    paths = level + drift * steps + trend * damping * (1 - damping**steps) / (1 - damping)
    paths = np.where(np.isnan(paths), paths[:, :, -1:], paths)
    shift, departure, fade = fit.passing.T[..., None, None, None]
    paths += shift + departure * fade ** np.arange(1, horizon + 1)
    effect, parts = regression(fit, X)[:, None], []
    before = np.repeat(seen[:, None], len(METHODS), axis=1)
    for number, k in enumerate(lengths):
        periods = np.concatenate([before, restore(fit, paths[:, :, number]) + effect], axis=2)
        parts.append(periods.reshape(n, len(METHODS), -1, blocks.period // k, k).mean(axis=4))
    return np.concatenate(parts, axis=3)


def regression(fit: Smoothed, X: Array) -> Array:
    """(n, steps) effect of (n, steps, k) regressors."""
    return (np.nan_to_num(X - fit.centres[:, None]) @ fit.effects[..., None])[..., 0]


def restore(fit: Smoothed, z: Array) -> Array:
    """Undo the power and the seasonal adjustment of (n, any, steps) values, from step 1."""
    phase = np.arange(z.shape[2]) % fit.factor.shape[1]
    adjusted = np.where(fit.power[:, None, None] == 1, z, np.square(np.maximum(z, 0)))
    return adjusted * fit.factor[:, None, phase] + fit.offset[:, None, phase]


def _fit_levels(z: Array, levels: list[int], settings: SmoothingSettings) -> tuple[Array, tuple]:
    """`Smoothed.states`, and both methods' parameters for the single periods."""
    n, length = z.shape
    means = np.full((len(levels), n, length), np.nan)
    for level, k in zip(means, levels, strict=True):
        blocks = z.reshape(n, -1, k)
        level[:, -(length // k) :] = np.where(
            np.isnan(blocks).mean(axis=2) < 0.5, mean_of_known(blocks, 2)[..., 0], np.nan
        )
    means = means.reshape(-1, length)
    theta = fit_theta(means, settings)
    rest = means - theta.sure_drift[:, None] * np.arange(1 - length, 1)
    ets = fit_ets(rest, None, 1)
    (first, second), phi = forecast_ets(ets, rest, None, None, 2).mean.T, ets.smoothing[:, 3]
    trend = (second - first) / np.where(ets.trend, phi, 1) ** 2
    states = (
        np.array(
            [
                [first - phi * trend, theta.sure_drift, trend, phi],
                [theta.level, theta.drift, 0 * phi, 0 * phi],
            ]
        )
        .reshape(len(METHODS), 4, len(levels), n)
        .transpose(3, 0, 2, 1)
    )
    few = ((~np.isnan(means)).sum(axis=1) < settings.fewest_blocks).reshape(-1, n).T & (np.array(levels) > 1)
    states = np.where(few[:, None, :, None], np.nan, states)
    return states, (type(theta)(*(part[-n:] for part in theta)), ets.smoothing[-n:])


def _since_launch(y: Array, settings: SmoothingSettings) -> Array:
    """NaN for leading zeros, if the zeros after them are too rare for so long a run."""
    started = on_sale(np.abs(y))
    later = started & ~np.isnan(y)
    rate = ((later & (y == 0)).sum(axis=1) + 1) / (later.sum(axis=1) + 2)
    is_launch = later.any(axis=1) & (rate ** (~started & (y == 0)).sum(axis=1) < settings.launch_chance)
    return np.where(is_launch[:, None] & ~started, np.nan, y)


def _spikes(y: Array, period: int, settings: SmoothingSettings) -> Array:
    """Values far from their neighbours, unless the same period of the cycle before or after was too."""
    known = ~np.isnan(y)
    order = np.argsort(known, axis=1, kind="stable")  # the known values move up to the end
    packed = np.take_along_axis(y, order, axis=1)
    packed = np.where(np.isnan(packed), np.take_along_axis(y, known.argmax(axis=1)[:, None], axis=1), packed)
    near, size = np.zeros((2, *y.shape))
    np.put_along_axis(near, order, median_filter(packed, (1, 5), mode="mirror"), axis=1)
    size[known] = np.abs(y - near)[known]
    rank = np.minimum(np.maximum(known.sum(axis=1, keepdims=True) // 20, 3), y.shape[1] - 1)
    usual = np.take_along_axis(np.sort(size)[:, ::-1], rank, axis=1)
    around = np.pad(size, [(0, 0), (period, period)])
    again = np.maximum(around[:, : -2 * period], around[:, 2 * period :])
    limit = np.maximum(settings.spike * usual + 2 * again, settings.least_spike * np.abs(near))
    return (size > limit) & (usual > 0) & (known.sum(axis=1, keepdims=True) > 11)


def _effects(y: Array, X: Array, swings: Array, period: int) -> Array:
    """(n, k) coefficients of the regressors that a seasonal ETS selects."""
    if not swings.any():
        return np.zeros(swings.shape)
    ets = fit_ets(y, X, period)
    unit = np.sqrt(mean_of_known((y - mean_of_known(y, 1)) ** 2, 1)) + 1e-300
    weight = ets.regressors / np.where(swings > 0, swings, np.inf)
    scaled = (y - mean_of_known(y, 1)) / unit
    return unit * ets_filter.least_squares(scaled, X, weight, ets.smoothing, ets.period, ets.period, False)[1]


def _power(adjusted: Array, settings: SmoothingSettings) -> Array:
    """1/2 for a positive series, unless Theta fits its plain values clearly better."""
    positive = np.asarray(~(adjusted <= 0).any(axis=1))
    values = np.where(positive[:, None], adjusted, 1)
    plain, root = fit_theta(np.vstack([values, np.sqrt(values)]), settings).likelihood.reshape(2, -1)
    jacobian = -((~np.isnan(values)).sum(axis=1) - 1) * mean_of_known(np.log(4 * values), 1)[:, 0] / 2
    return np.where(positive & (plain - root - jacobian < settings.linear_doubt), 0.5, 1.0)
