"""What the predict methods keep of each cell's draws."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from sktime_coherent._core.compiled import compiled
from sktime_coherent._core.typing import Array

_MOST_COUNTED = 30
"""Where three draws add up to more, sorting is quicker than counting."""


class Summary(NamedTuple):
    """A reduction of draws along their last axis to `width` numbers."""

    reduce: Callable[[Array], Array]
    """May reorder its argument."""
    width: int


def order_statistics(alpha: Sequence[float] | Array | float, n_samples: int | Array) -> Array:
    """Positions among sorted draws of the smallest values whose distribution function reaches `alpha`."""
    return np.clip(np.ceil(np.asarray(alpha) * n_samples - 1e-9), 1, n_samples).astype(np.intp) - 1


@functools.lru_cache(maxsize=16)
def _positions(alpha: tuple[float, ...], n_samples: int) -> Array:
    return order_statistics(alpha, n_samples)


def _quantiles(alpha: tuple[float, ...], draws: Array) -> Array:
    positions, cells = _positions(alpha, draws.shape[-1]), draws.reshape(-1, draws.shape[-1])
    found, left = np.empty((len(cells), len(alpha)), draws.dtype), np.ones(len(cells), bool)
    if draws.dtype == np.float32 and cells.flags.c_contiguous and cells.shape[1] < 2**16:
        _count_small(cells, positions, found, left)
    cells = cells if left.all() else cells[left]
    cells.sort()
    found[left] = cells[:, positions]
    return found.reshape(*draws.shape[:-1], len(alpha))


@compiled(fastmath={"nsz", "nnan"})
def _count_small(cells: Array, positions: Array, found: Array, left: Array) -> None:
    """Order statistics of the rows that hold only small whole numbers, by counting.

    The others stay `left`.
    """
    small, last = np.empty(cells.shape[1], np.uint8), positions.max()
    for row in range(len(cells)):
        draws, odd = cells[row], np.int32(0)
        if draws[0] + draws[-1] + draws[len(draws) // 2] > _MOST_COUNTED:
            continue
        for j in range(len(draws)):
            whole = np.int32(np.int32(draws[j]) & np.int32(255))
            small[j] = np.uint8(whole)
            odd = np.int32(odd | np.int32(np.float32(whole) != draws[j]))
        if odd:
            continue
        found[row], left[row] = 0, False
        for value in range(255):
            count, limit = np.uint16(0), np.uint8(value)
            for j in range(len(small)):
                count = np.uint16(count + np.uint16(small[j] <= limit))
            if count > last:
                break
            for k in range(len(positions)):
                found[row, k] += count <= positions[k]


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


MEAN, VARIANCE = Summary(_mean, 1), Summary(_variance, 1)
