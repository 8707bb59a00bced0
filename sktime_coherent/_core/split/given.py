"""Forecasts made elsewhere, put in the place of a law's own."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from sktime_coherent._core.split.joint import JointLaw, scaled_variance
from sktime_coherent._core.split.marginal_draws import KNOT_PRODUCTS, KNOT_WEIGHTS, KNOTS
from sktime_coherent._core.typing import Array
from sktime_coherent._core.upper.shape import at_scores

_UNKNOWN_SPREAD = 0.5
"""The coefficient of variation of a cell in which the law expected nothing."""


class Marginals(NamedTuple):
    """What is known of the distributions of some cells. NaN is unknown."""

    mean: Array
    """(series, steps)."""
    sd: Array
    shape: Array | None = None
    """(series, steps, knots): the quantiles of (value - mean) / sd at the normal scores `KNOTS`."""

    @classmethod
    def of_quantiles(cls, levels: Array, quantiles: Array, mean: Array | None = None) -> Self:
        """From (series, steps, levels) `quantiles` at two or more ascending `levels`, and the means if known.

        Between the levels and beyond them, quantiles are linear in the normal score.
        """
        scores, quantiles = ndtri(np.asarray(levels, float)), np.sort(quantiles).astype(np.float32)
        knots = at_scores(quantiles, KNOTS[None, None], scores).astype(np.float32)
        if mean is None:
            knots = np.maximum(knots, 0)
            mean = knots @ KNOT_WEIGHTS
        centred = knots - (knots @ KNOT_WEIGHTS)[..., None]
        sd = np.sqrt(np.maximum(((centred @ KNOT_PRODUCTS) * centred).sum(axis=-1), 0))
        return cls(mean, sd, ((knots - mean[..., None]) / (sd[..., None] + 1e-30)).astype(np.float32))

    def take(self, rows: Array) -> Self:
        """Some of the series."""
        return type(self)(self.mean[rows], self.sd[rows], None if self.shape is None else self.shape[rows])


def with_marginals(law: JointLaw, given: Marginals) -> JointLaw:
    """`law` with `given` (series, steps) cells. Without a spread, a cell gets its own for the new mean.

    A small count keeps its own kind of distribution, with the given moments, since quantiles say too little
    of it.
    """
    mean, unit = np.maximum(np.where(np.isnan(given.mean), law.mean, given.mean), 0), law.unit[:, None]
    sd = np.where(np.isnan(given.sd), sd_at(law, mean), given.sd)
    shape_of, shapes = law.shape_of, law.shapes
    if (
        given.shape is not None
        and (shaped := ~np.isnan(given.shape[..., 0]) & (mean >= law.counted * unit)).any()
    ):
        shape_of = shape_of.copy()
        shape_of[shaped] = len(shapes) + np.arange(np.count_nonzero(shaped))
        shapes = np.concatenate([shapes, given.shape[shaped]])
    moments = mean.astype(np.float32), sd.astype(np.float32)
    return law._replace(
        mean=moments[0], sd=moments[1], shape_of=shape_of, shapes=shapes, available=law.available | (mean > 0)
    )


def sd_at(law: JointLaw, mean: Array) -> Array:
    """The law's spreads if its (series, steps) means were these."""
    unit, own = law.unit[:, None], law.mean.astype(float)
    variance = scaled_variance(own, law.sd.astype(float) ** 2, unit, mean / np.where(own > 0, own, np.inf))
    return np.sqrt(np.where(own > 0, variance, mean * (unit + _UNKNOWN_SPREAD**2 * mean)))
