"""Forecasts that a broken feed has sent: zeros in place of values, or values in another unit."""

import numpy as np

from sktime_coherent._core.combine.weights import Method
from sktime_coherent._core.hierarchy.blocks import Layout
from sktime_coherent._core.typing import Array


def faulty(base: Array, errors: Array, layout: Layout, method: Method) -> Array:
    """(cycles, experts) whether to leave an expert out of a row of `base`.

    An expert is judged by its distance from the experts' median, against that in the past `errors`. Of two
    experts, either may be the faulty one, so only zeros tell. The paper's equal weighting leaves none out.
    """
    member = (layout.expert[:, None] == np.arange(layout.expert.max() + 1)) * 1.0
    found, zeros, settings = np.zeros((len(base), member.shape[1]), bool), base == 0, method.settings
    if method.weighting == "equal" or member.shape[1] < 2:
        return found
    distance = _from_median(base, layout, method)
    own = _means(distance, member)
    odd = own > settings.stray_values * _median(own.T)[:, None]
    if not (odd.any() or zeros.any()):
        return found
    past = _means(_from_median(errors, layout, method), member)
    usual, highest = _median(past), np.fmax.reduce(past, axis=0)
    at_zeros = _means(np.where(zeros, distance, np.nan), member)
    # A whole day of zeros needs no further sign than that the others are elsewhere.
    blank = (zeros @ member >= 4) & ((np.nan_to_num(base) != 0) @ member == 0) & (own > usual / 2)
    found = (
        blank
        | (at_zeros > settings.stray_zeros * usual)
        | (odd & (own > np.maximum(settings.stray_values * usual, highest)))
    )
    left = ~np.isnan(base) & ~found[:, layout.expert] & (layout.length == 1)
    return found & (left @ layout.summing()).all(axis=1, keepdims=True)


def _from_median(values: Array, layout: Layout, method: Method) -> Array:
    """Each forecast's distance, per period, from the block that the experts' median periods make."""
    single = layout.length == 1
    periods = np.full((layout.expert.max() + 1, len(values), layout.period), np.nan)
    periods[layout.expert[single], :, layout.position[single]] = values[:, single].T
    summing = layout.summing(method.aggregation)
    return np.abs(values - _median(periods) @ summing.T) / summing.sum(axis=1)


def _means(values: Array, member: Array) -> Array:
    """Over each expert's known columns."""
    counts = ~np.isnan(values) @ member
    return np.nan_to_num(values) @ member / np.where(counts, counts, np.nan)


def _median(values: Array) -> Array:
    """Of the known values along the first axis. numpy's is slow, and warns where there are none."""
    ordered, count = np.sort(values, axis=0), (~np.isnan(values)).sum(axis=0, keepdims=True)
    return np.take_along_axis(ordered, np.concatenate([(count - 1) // 2, count // 2]), axis=0).mean(axis=0)
