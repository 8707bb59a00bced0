"""What the predict methods keep of each cell's draws."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from sktime_coherent._core.compiled import compiled
from sktime_coherent._core.typing import Array

_MOST_COUNTED = 60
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
    if draws.dtype == np.float32 and cells.flags.c_contiguous and cells.shape[1] < 2**15:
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
    n, order = cells.shape[1], np.argsort(positions)
    small = np.full(-(-n // 128) * 128, 256, np.int16)  # so that no loop has a slow remainder
    for row in range(len(cells)):
        if cells[row, 0] + cells[row, n - 1] + cells[row, n // 2] > _MOST_COUNTED:
            continue
        odd = np.int32(0)
        for j in range(n):
            whole = np.int32(np.int32(cells[row, j]) & np.int32(255))
            small[j] = np.int16(whole)
            odd = np.int32(odd | np.int32(np.float32(whole) != cells[row, j]))
        if odd:
            continue
        left[row], value, k = False, 0, 0
        while k < len(order):
            a = b = c = d = np.int16(0)
            first, second = np.int16(value), np.int16(value + 1)
            third, fourth = np.int16(value + 2), np.int16(value + 3)
            for j in range(len(small)):
                a, b = np.int16(a + (small[j] <= first)), np.int16(b + (small[j] <= second))
                c, d = np.int16(c + (small[j] <= third)), np.int16(d + (small[j] <= fourth))
            while k < len(order) and positions[order[k]] < d:
                position = positions[order[k]]
                found[row, order[k]] = value + (a <= position) + (b <= position) + (c <= position)
                k += 1
            value += 4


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
