"""Seeds."""

from numbers import Integral

import numpy as np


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
