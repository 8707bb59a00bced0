"""How fast each series grows from year to year.

Unless it is taken out first, growth passes for a yearly pattern that climbs all year and then drops.
"""

import numpy as np

from sktime_coherent._core.items.data import Timeline
from sktime_coherent._core.items.pooling import Prior, pool
from sktime_coherent._core.items.scaled import TINY, Scaled
from sktime_coherent._core.stats.recency import recency
from sktime_coherent._core.typing import Array

_SHORTEST_OVERLAP, _FULL_OVERLAP = 0.25, 0.5
"""Years that can be set beside the year before. In fewer, one stock-out or campaign passes for growth."""
_STEEPEST = 0.5
_RUNS = 4.0
"""Errors come in runs, so that so many periods count as one."""


def yearly_growth(scaled: Scaled, effect: Array, tiers: list[Array | None], timeline: Timeline) -> Array:
    """(series, 1) growth in logs: a robust mean of the changes over a year, pooled along the `tiers`."""
    season = 1 if timeline.season_is_year else timeline.period
    lag = round(scaled.year / season) * season
    overlap = (timeline.past - lag) / scaled.year
    if overlap <= _SHORTEST_OVERLAP:
        return np.zeros((len(effect), 1), np.float32)
    error, weight = scaled.errors(effect, half_life=np.inf)
    change, now, then = error[:, lag:] - error[:, :-lag], weight[:, lag:], weight[:, :-lag]
    weight = now * then / (now + then + TINY) * recency(change.shape[1], scaled.year).astype(np.float32)

    def mean(values: Array, weight: Array) -> Array:
        return (np.einsum("ij,ij->i", values, weight) / (weight.sum(axis=1) + TINY))[:, None]

    growth = mean(change, weight)
    for _ in range(2):
        distance = np.abs(change - growth)
        spread = mean(distance, weight) + np.float32(1e-3)
        growth = mean(change, weight * spread / np.maximum(distance, spread))
    precision = (weight.sum(axis=1, keepdims=True) / (_RUNS * spread**2 + 1e-3)).astype(float)
    of_group, own = scaled.settings.growth_spreads
    variance = np.array([of_group] * len(tiers) + [own])[:, None] ** 2
    prior = Prior(variance, np.ones_like(variance), np.zeros(1))
    growth = pool(precision, precision * growth.clip(-_STEEPEST, _STEEPEST), tiers, prior)[0]
    trust = min((overlap - _SHORTEST_OVERLAP) / (_FULL_OVERLAP - _SHORTEST_OVERLAP), 1)
    return (trust * growth).astype(np.float32)
