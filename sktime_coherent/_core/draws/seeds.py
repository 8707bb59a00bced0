"""Seeds."""

from numbers import Integral
from typing import Any

import numpy as np
from numba.extending import register_jitable


def draw_seed(random_state: object) -> int:
    """One seed for a fitted model, so that all of its predictions are views of one distribution."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31 - 1))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**31 - 1))
    if not isinstance(random_state, Integral) or int(random_state) < 0:
        raise ValueError(
            f"random_state must be None, a whole number from 0 or a numpy generator, not {random_state!r}."
        )
    return int(random_state)


@register_jitable
def mix(x: Any) -> Any:
    """A hash of uint32 numbers, by Chris Wellons' public-domain "lowbias32" constants.

    Kernels may call it.
    """
    x = np.uint32(np.uint32(x ^ np.uint32(x >> 16)) * np.uint32(0x7FEB352D))
    x = np.uint32(np.uint32(x ^ np.uint32(x >> 15)) * np.uint32(0x846CA68B))
    return np.uint32(x ^ np.uint32(x >> 16))
