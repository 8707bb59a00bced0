"""The default upper model's draws, combined with what the items of each branch expect."""

import numpy as np

from sktime_coherent._core.typing import Array

DRIVEN = 0.25
"""Where covariates explain this share of the items' variance, a model of their sums knows less than they do.
Then only the total is forecast directly. At twice this share, it follows the items wholly."""
_WEIGHT = 0.8
"""Otherwise the items' sum has this share of its weight by variance, since its backtest flatters it more."""
_DISAGREEMENT = 2.0
"""That weight fades with the distance, as a bell of so many standard deviations: items know no trend, and can
be far off."""
_MOST_SKEWED = 1.5


def follow_items(draws: Array, mean: Array, variance: Array, driven: float, trust: float = 1.0) -> Array:
    """(branches, steps, samples) `draws`, moved towards the (branches, steps) moments of the items' sums.

    `driven` is the share of the items' variance that covariates explain. `trust` scales their weight
    otherwise. As far as the items lead, the result is skewed as their sums are, by Wilson and Hilferty's
    cube.
    """
    centre, sd = draws.mean(axis=2), draws.std(axis=2)
    scores = (draws - centre[..., None]) / (sd[..., None] + 1e-300)
    lead = min(driven / (2 * DRIVEN), 1) ** 2
    agreement = np.exp(-0.5 * np.minimum(np.abs(mean - centre) / (_DISAGREEMENT * sd + 1e-200), 30) ** 2)
    agreement *= sd**2 / (sd**2 + variance + 1e-300)
    centre = np.maximum(centre + (lead + (1 - lead) * _WEIGHT * trust * agreement) * (mean - centre), 0)
    sd += lead * (np.sqrt(variance) - sd)
    spread = np.minimum(sd / (centre + 1e-300), _MOST_SKEWED)[..., None]
    power = 1 + 2 * lead
    skewed = np.maximum(1 + spread * scores / power, 0) ** power
    return skewed * (centre / skewed.mean(axis=2))[..., None]
