"""The unit in which demand is counted, so that one split serves pieces, packs and kilograms."""

import numpy as np

from sktime_coherent._core.typing import Array

_KEPT = 2048
_CHUNK = 1 << 20
_STEPS_PER_SMALL_SALE = 1000


def smallest_sales(values: Array) -> Array:
    """The smallest distinct positive values. Applied to several such results, it merges them."""
    flat, kept = values.reshape(-1), np.zeros(0)
    for start in range(0, len(flat), _CHUNK):
        distinct = np.unique(flat[start : start + _CHUNK])
        kept = np.union1d(kept, distinct[distinct > 0][:_KEPT])[:_KEPT]
    return kept


def largest_sales(values: Array) -> Array:
    """The largest known value of each series."""
    return np.fmax.reduce(values, axis=1)


def find_unit(smallest: Array, largest: Array) -> float:
    """The step that all sales are multiples of or, if there is none, a step too fine to matter.

    Parameters
    ----------
    smallest : array
        From `smallest_sales`.
    largest : array
        From `largest_sales`.
    """
    if len(smallest) == 0:
        return 1.0
    finest = float(np.nansum(largest)) / 2**44  # keeps every sum exact in floating point
    evidence = len(smallest) >= 3  # one or two values are multiples of something by chance
    if (smallest == np.rint(smallest)).all() and finest <= 1:
        return float(np.gcd.reduce(smallest.astype(np.int64))) if evidence else 1.0
    distinct = smallest[np.diff(smallest, prepend=0.0) > 1e-9 * smallest]
    step = np.diff(distinct, prepend=0.0).min()
    multiples = np.rint(distinct / step)
    step = float(f"{distinct @ multiples / (multiples @ multiples):.7g}")
    if evidence and step >= finest and np.abs(distinct / step - multiples).max() < 0.01:
        return step
    return float(np.float32(max(np.quantile(largest[largest > 0], 0.05) / _STEPS_PER_SMALL_SALE, finest)))
