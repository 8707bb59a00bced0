"""What the predict methods keep of each cell's draws."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from sktime_coherent._core.typing import Array


class Summary(NamedTuple):
    """A reduction of draws along their last axis to `width` numbers."""

    reduce: Callable[[Array], Array]
    """May reorder its argument."""
    width: int
    degree: int = 1
    """Scaling the draws by c scales the result by c to this power."""


def order_statistics(alpha: Sequence[float] | Array | float, n_samples: int | Array) -> Array:
    """Positions among sorted draws of the smallest values whose distribution function reaches `alpha`."""
    return np.clip(np.ceil(np.asarray(alpha) * n_samples - 1e-9), 1, n_samples).astype(np.intp) - 1


_positions = functools.lru_cache(maxsize=16)(order_statistics)


def quantiles(alpha: Sequence[float]) -> Summary:
    """Quantiles that are draws themselves, so that those of counts are whole."""

    def reduce(draws: Array) -> Array:
        draws.sort()
        return draws.take(_positions(tuple(alpha), draws.shape[-1]), axis=-1)

    return Summary(reduce, len(alpha))


def all_draws(n_samples: int) -> Summary:
    """No reduction."""
    return Summary(np.asarray, n_samples)


MEAN = Summary(lambda draws: draws.mean(axis=-1, keepdims=True), 1)
VARIANCE = Summary(lambda draws: draws.var(axis=-1, keepdims=True), 1, degree=2)
