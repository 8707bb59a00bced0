"""What the built-in experts know of a cycle before it begins."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sktime_coherent._core.experts.curves import Curve, local_curves
from sktime_coherent._core.experts.scale import Scale
from sktime_coherent._core.experts.settings import FeatureSettings
from sktime_coherent._core.hierarchy.blocks import Layout
from sktime_coherent._core.stats.recency import recency
from sktime_coherent._core.typing import Array


class Lookback(NamedTuple):
    """The cycles before each of several origins."""

    values: Array
    """(origins, lookback, period)"""
    X: Array
    """(origins, regressors, lookback + 1, period), standardised. The last cycle is the one to forecast."""
    calendar: Array
    """(origins, terms) of the cycle to forecast, such as its weekday. There are none if it is not a day."""
    off: Array
    """(origins, lookback + 1): how much of a Sunday each cycle is."""


class Features(NamedTuple):
    """Inputs on the scale of `scale`."""

    own: Array
    """(features, origins, blocks). The first is the block's value in the last cycle."""
    shared: Array
    """(features, origins), the same for all blocks."""
    whole: Callable[[], Array]
    """Builds (origins, features): the recent cycles in full, each part weighted by how much it matters."""
    by_curves: Array
    """(origins, blocks): the curves' mean forecast."""
    place: Array
    """(2, blocks): the middle of each block as a share of the cycle, and the logarithm of its length."""
    scale: Scale

    def by_block(self) -> Array:
        """(features, origins x blocks): `own`, `shared` and a constant, for a model of all blocks."""
        shared = np.vstack([self.shared, np.ones(self.own.shape[1])])
        return np.vstack([self.own.reshape(len(self.own), -1), np.repeat(shared, self.own.shape[2], axis=1)])


def build_features(past: Lookback, blocks: Layout, bend: float, settings: FeatureSettings) -> Features:
    """Each block's lags, regressors and curves, and the last cycle's shape, level and calendar."""
    values, means = past.values, blocks.summing().T
    scale = Scale.of(values, bend, settings)
    last, week, (fine, *_) = values[:, -1], settings.week, settings.parts
    lags = [*(values[:, -lag] for lag in settings.lags), values[:, -week:].mean(axis=1), values.mean(axis=1)]
    own = [scale.forward(lag @ means) for lag in lags]
    overall = [last[:, -1], last.min(axis=1), last.max(axis=1), *(lag.mean(axis=1) for lag in lags[:4])]
    overall += [values.min(axis=(1, 2)), np.zeros(len(last))]  # prices often stop at a floor, or at zero
    shared = [*scale.forward(np.column_stack([*overall, _coarse(last, fine)])).T, *past.calendar.T]
    for x in past.X.swapaxes(0, 1):
        now = x[:, -1]
        changes = [now - x[:, -2], now - x[:, -1 - week], now - x[:, -1 - week : -1].mean(axis=1)]
        own += [change @ means for change in [*changes, now - x[:, :-1].mean(axis=(1, 2))[:, None], now]]
        shared += [changes[0].mean(axis=1), changes[2].mean(axis=1), now[:, 0] - x[:, -2, -1]]
        shared.append(now.mean(axis=1))
    curves, by_curves = _curves(past, scale, settings), np.zeros_like(own[0])
    for curve in curves:
        own += [part @ means for part in curve]
        error, evening = curve.curve_error, -max(blocks.period // 8, 1)
        shared += [error.mean(axis=1), error[:, evening:].mean(axis=1), curve.curve.mean(axis=1)]
        by_curves += curve.forecast @ means / len(settings.curves)
    place = np.array([(blocks.position + 0.5) * blocks.length / blocks.period, np.log(blocks.length)])
    whole = functools.partial(_whole, past, scale, curves, settings)
    return Features(np.array(own), np.array(shared), whole, by_curves, place, scale)


def _curves(past: Lookback, scale: Scale, settings: FeatureSettings) -> list[Curve]:
    if not settings.curves:
        return []
    values = scale.forward(past.values.reshape(len(past.values), -1)).reshape(past.values.shape)
    off = np.broadcast_to(past.off[:, None, :, None], (len(values), 1, *past.X.shape[2:]))
    weights = recency(settings.lookback, settings.scale_half_life)
    return local_curves(
        values, np.concatenate([past.X, off], axis=1), weights / weights.sum(), settings.curves
    )


def draw_rows(weights: Array, n_blocks: int, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Random columns of `Features.by_block`, from each origin in proportion to its weight."""
    origins = np.repeat(np.arange(len(weights)), np.rint(64 * weights / weights.max()).astype(int))
    return origins[rng.integers(len(origins), size=shape)] * n_blocks + rng.integers(n_blocks, size=shape)


def _whole(past: Lookback, scale: Scale, curves: list[Curve], settings: FeatureSettings) -> Array:
    values, week, (fine, medium, rough) = past.values, settings.week, settings.parts
    prices = [
        _coarse(values[:, -1], fine),
        _coarse(values[:, -2], medium),
        _coarse(values[:, -week], medium),
        _coarse(values[:, -week:].mean(axis=1), fine),
        values[:, -1, -1:],
        values[:, -week:].mean(axis=2),
        np.zeros((len(values), 1)),
    ]
    parts = [weight * scale.forward(part) for weight, part in zip(settings.similarity, prices, strict=True)]
    parts.append(settings.weekday_weight * past.calendar)
    for x in past.X.swapaxes(0, 1):
        now = x[:, -1]
        levels = _coarse(now - x[:, :-1].mean(axis=(1, 2))[:, None], fine), _coarse(now, rough)
        parts += [settings.regressor_weight * level for level in levels]
        parts += [_coarse(now - x[:, -2], fine), _coarse(now - x[:, -1 - week : -1].mean(axis=1), medium)]
    for curve in curves:
        parts.append(settings.curve_weight * _coarse(curve.curve + curve.usual_error, fine))
        parts += [_coarse(curve.curve_error, fine), settings.curve_weight * curve.curve_error[:, -1:]]
    return np.hstack(parts)


def _coarse(cycles: Array, most: int) -> Array:
    """The means of (origins, period) over at most `most` nearly equal parts."""
    starts, lengths = _parts(cycles.shape[1], most)
    return np.add.reduceat(cycles, starts, axis=1) / lengths


@functools.lru_cache(maxsize=64)
def _parts(period: int, most: int) -> tuple[Array, Array]:
    starts = np.unique(np.arange(most) * period // most)
    return starts, np.diff(starts, append=period)
