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


@functools.lru_cache(maxsize=16)
def _positions(alpha: tuple[float, ...], n_samples: int) -> Array:
    return order_statistics(alpha, n_samples)


def _quantiles(alpha: tuple[float, ...], draws: Array) -> Array:
    draws.sort()
    return draws.take(_positions(alpha, draws.shape[-1]), axis=-1)


def quantiles(alpha: Sequence[float]) -> Summary:
    """Quantiles that are draws themselves, so that those of counts are whole."""
    return Summary(functools.partial(_quantiles, tuple(alpha)), len(alpha))


def all_draws(n_samples: int) -> Summary:
    """No reduction."""
    return Summary(np.asarray, n_samples)


def _mean(draws: Array) -> Array:
    return draws.mean(axis=-1, keepdims=True, dtype=float)


def _variance(draws: Array) -> Array:
    return draws.var(axis=-1, keepdims=True, dtype=float)


MEAN, VARIANCE = Summary(_mean, 1), Summary(_variance, 1, degree=2)
