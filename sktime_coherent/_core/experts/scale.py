"""The scale on which experts see a series, and the spikes that must not set it."""

from typing import NamedTuple, Self

import numpy as np

from sktime_coherent._core.experts.settings import FeatureSettings
from sktime_coherent._core.stats.recency import recency
from sktime_coherent._core.typing import Array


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


def without_spikes(values: Array, spike: float) -> Array:
    """(origins, cycles, period) values with their lone spikes drawn in.

    A distance d from the period's median becomes limit^2 / d beyond a limit, so an absurd value counts as a
    usual one. The limit is `spike` usual deviations, plus twice the distance in the cycle before or after.
    So a spike that comes again is believed, and so is a new level on its second cycle.
    """
    usual = _median(values)
    level = usual.mean(axis=2, keepdims=True)
    deviation = _median(np.abs(values - level).mean(axis=2, keepdims=True))
    distance = values - usual
    size = np.abs(distance)
    with np.errstate(invalid="ignore"):
        limit = np.where(deviation > 0, spike * deviation, np.inf)
    rows = np.flatnonzero((size > limit).any(axis=(1, 2)))
    if not len(rows):
        return values
    around = np.pad(size[rows], [(0, 0), (1, 1), (0, 0)])
    limit = limit[rows] + 2 * np.maximum(around[:, :-2], around[:, 2:])
    values = values.copy()
    values[rows] = usual[rows] + distance[rows] * (limit / np.maximum(size[rows], limit)) ** 2
    return values


def _median(values: Array) -> Array:
    """Over the cycles. Sorting so few is much faster than numpy's median."""
    ordered, n = np.sort(values, axis=1), values.shape[1]
    return (ordered[:, (n - 1) // 2, None] + ordered[:, n // 2, None]) / 2
