"""The shape of a series' errors: skew, tails, and any chance of no sale. It comes from the backtest.

A shape is the quantiles of (sales - mean) / sd at the normal scores `KNOTS`. There is one for each
coefficient of variation in `SPREADS`, for series that sell as usual and for those in an outage.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import gammaincinv, ndtr

from sktime_coherent._core.items.settings import ItemSettings
from sktime_coherent._core.split.marginal_draws import KNOT_WEIGHTS, KNOTS, SPREADS
from sktime_coherent._core.typing import Array

_CELLS_PER_OBSERVATION = 5
"""Backtest cells overlap and share their shocks."""
_PRIOR_OBSERVATIONS = 8
"""Beyond a quantile, for the backtest to count as much as the prior there."""


def learn_shapes(cells: Sequence[tuple[Array, ...]], settings: ItemSettings) -> Array:
    """(2, spreads, knots) shapes from arrays of sales, means, variances, units and whether in an outage."""
    levels = ndtr(KNOTS)
    # A gamma distribution, with tails a little heavier.
    size = SPREADS[:, None] ** -2.0
    shapes = np.tile(
        (gammaincinv(size, ndtr(KNOTS * (0.92 + 0.025 * KNOTS**2))) / size - 1) / SPREADS[:, None], (2, 1, 1)
    )
    errors, classes = [np.zeros(0, np.float32)], [np.zeros(0, np.int64)]
    for sales, mean, variance, unit, outage in cells:
        sd = np.sqrt(variance)
        used = (mean > 0) & (sd > 0) & ((mean > 0.7 * settings.counted * unit) | (sd > 5 * unit))
        sales, mean, sd = sales[used], mean[used], sd[used]
        # No sale lies a little below zero, so that it stays zero at a spread nearby.
        errors.append((sales - mean * np.where(sales > 0, np.float32(1), np.float32(1.2))) / sd)
        spread = np.digitize(sd / mean, np.sqrt(SPREADS[1:] * SPREADS[:-1]))
        classes.append(np.broadcast_to(outage, used.shape)[used] * len(SPREADS) + spread)
    error, found = np.concatenate(errors), np.concatenate(classes)
    for number in np.flatnonzero(np.bincount(found)):
        ascending, shape = np.sort(error[found == number]), shapes.reshape(-1, len(KNOTS))[number]
        evidence = len(ascending) / _CELLS_PER_OBSERVATION * np.minimum(levels, 1 - levels)
        shape += (
            (ascending[(levels * len(ascending)).astype(int)] - shape)
            * evidence
            / (evidence + _PRIOR_OBSERVATIONS)
        )
    return np.maximum.accumulate(shapes, axis=2)


def uplift(
    centre: Array, sd: Array, unit: Array, outage: Array, shapes: Array, settings: ItemSettings
) -> Array:
    """Each cell's mean over its `centre`, which for a smooth series is a geometric mean."""
    means = np.maximum(1 + SPREADS[:, None] * shapes, 0) @ KNOT_WEIGHTS
    spread = sd / (centre + 1e-30)
    factor = np.interp(spread, SPREADS, means[0])
    factor[outage] = np.interp(spread[outage], SPREADS, means[1])
    return 1 + (factor - 1) * np.clip(2 * centre / (settings.counted * unit + 1e-30) - 1, 0, 1)
