"""What the built-in experts know of a cycle before it begins."""

from typing import NamedTuple, Self

import numpy as np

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
    weekday: Array
    """(origins, 7) indicators, or (origins, 0) if a cycle is not a day."""


class Scale(NamedTuple):
    """A variance-stabilising transform for each origin: asinh((y - centre) / spread / bend) * bend."""

    centre: Array
    spread: Array
    bend: float
    farthest: float

    @classmethod
    def of(cls, values: Array, bend: float, settings: FeatureSettings) -> Self:
        """Centre on the recent mean, and divide by the recent mean absolute deviation."""
        weights = recency(settings.lookback, settings.scale_half_life)
        weights /= weights.sum()
        last = values[:, -1, -1:]  # measured from here, a constant past has a spread of exactly zero
        centre = last + ((values - last[..., None]).mean(axis=2) @ weights)[:, None]
        spread = np.abs(values - centre[..., None]).mean(axis=2) @ weights
        return cls(centre, spread[:, None], bend, settings.farthest)

    def forward(self, values: Array) -> Array:
        """Transform (origins, anything)."""
        spread = np.where(self.spread > 0, self.spread, np.inf)
        return np.arcsinh((values - self.centre) / (spread * self.bend)) * self.bend

    def backward(self, values: Array) -> Array:
        """Undo `forward`, going no further out than about `farthest` spreads."""
        limit = np.arcsinh(self.farthest / self.bend)
        return self.centre + np.sinh(np.clip(values / self.bend, -limit, limit)) * self.bend * self.spread


class Features(NamedTuple):
    """Inputs on the scale of `scale`."""

    own: Array
    """(features, origins, blocks). The first is the block's value in the last cycle."""
    shared: Array
    """(features, origins), the same for all blocks."""
    whole: Array
    """(origins, features): the recent cycles in full, each part weighted by how much it tends to matter."""
    place: Array
    """(2, blocks): the middle of each block as a share of the cycle, and the logarithm of its length."""
    scale: Scale

    def by_block(self) -> Array:
        """(features, origins x blocks): `own`, `shared` and a constant, for a model of all blocks."""
        shared = np.vstack([self.shared, np.ones(self.own.shape[1])])
        return np.vstack([self.own.reshape(len(self.own), -1), np.repeat(shared, self.own.shape[2], axis=1)])


def build_features(past: Lookback, blocks: Layout, bend: float, settings: FeatureSettings) -> Features:
    """Each block's lags and regressors, and the last cycle's shape, level and weekday."""
    values, means = past.values, blocks.summing().T
    scale = Scale.of(values, bend, settings)
    last, week = values[:, -1], settings.week
    lags = [*(values[:, -lag] for lag in settings.lags), values[:, -week:].mean(axis=1), values.mean(axis=1)]
    own = [scale.forward(lag @ means) for lag in lags]
    overall = [last[:, -1], last.min(axis=1), last.max(axis=1), *(lag.mean(axis=1) for lag in lags[:4])]
    overall += [values.min(axis=(1, 2)), np.zeros(len(last))]  # prices often stop at a floor, or at zero
    shared = [
        *scale.forward(np.column_stack([*overall, _coarse(last, settings.parts[0])])).T,
        *past.weekday.T,
    ]
    for x in past.X.swapaxes(0, 1):
        now = x[:, -1]
        changes = [now - x[:, -2], now - x[:, -1 - week], now - x[:, -1 - week : -1].mean(axis=1)]
        own += [change @ means for change in [*changes, now - x[:, :-1].mean(axis=(1, 2))[:, None], now]]
        shared += [changes[0].mean(axis=1), changes[2].mean(axis=1), now[:, 0] - x[:, -2, -1]]
        shared.append(now.mean(axis=1))
    place = np.array([(blocks.position + 0.5) * blocks.length / blocks.period, np.log(blocks.length)])
    return Features(np.array(own), np.array(shared), _whole(past, scale, settings), place, scale)


def draw_rows(weights: Array, n_blocks: int, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Random columns of `Features.by_block`, from each origin in proportion to its weight."""
    origins = np.repeat(np.arange(len(weights)), np.rint(64 * weights / weights.max()).astype(int))
    return origins[rng.integers(len(origins), size=shape)] * n_blocks + rng.integers(n_blocks, size=shape)


def _whole(past: Lookback, scale: Scale, settings: FeatureSettings) -> Array:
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
    parts.append(settings.weekday_weight * past.weekday)
    for x in past.X.swapaxes(0, 1):
        now = x[:, -1]
        levels = _coarse(now - x[:, :-1].mean(axis=(1, 2))[:, None], fine), _coarse(now, rough)
        parts += [settings.regressor_weight * level for level in levels]
        parts += [_coarse(now - x[:, -2], fine), _coarse(now - x[:, -1 - week : -1].mean(axis=1), medium)]
    return np.hstack(parts)


def _coarse(cycles: Array, most: int) -> Array:
    """The means of (origins, period) over at most `most` nearly equal parts."""
    period = cycles.shape[1]
    starts = np.unique(np.arange(most) * period // most)
    return np.add.reduceat(cycles, starts, axis=1) / np.diff(starts, append=period)
