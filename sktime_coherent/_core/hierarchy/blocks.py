"""The blocks of a cycle, such as the hours, 4-hour blocks and baseload of a day."""

import functools
from collections.abc import Iterable
from numbers import Integral
from typing import NamedTuple, Self

import numpy as np

from sktime_coherent._core.typing import Array


class Layout(NamedTuple):
    """Which expert forecasts which block, for each column of base forecasts."""

    period: int
    """Periods in a cycle."""
    expert: Array
    """Numbered from 0."""
    length: Array
    position: Array
    """Numbered from 0 within the cycle."""

    @classmethod
    def of(cls, period: int, levels: Iterable[int], n_experts: int = 1) -> Self:
        """Every block of the `levels`, in their order and then by position, for one expert after another."""
        blocks = np.array([(k, position) for k in levels for position in range(period // k)])
        length, position = np.tile(blocks.T, n_experts)
        return cls(period, np.repeat(np.arange(n_experts), len(blocks)), length, position)

    def take(self, columns: Array) -> Self:
        """Some of the columns."""
        return type(self)(self.period, self.expert[columns], self.length[columns], self.position[columns])

    def summing(self, aggregation: str = "mean") -> Array:
        """(columns, period) matrix S from the periods to each column's block. It is read-only."""
        blocks = np.array([self.length, self.position], np.int64).tobytes()
        return _summing(self.period, blocks, aggregation)

    def uncovered(self) -> Array:
        """The periods, from 0, that no expert forecasts on their own."""
        return np.flatnonzero(np.bincount(self.position[self.length == 1], minlength=self.period) == 0)


@functools.lru_cache(maxsize=16)  # a daily refit asks for the same matrix again and again
def _summing(period: int, blocks: bytes, aggregation: str) -> Array:
    length, position = np.frombuffer(blocks, np.int64).reshape(2, -1, 1)
    matrix = (np.arange(period) // length == position) * (1 / length if aggregation == "mean" else 1.0)
    matrix.flags.writeable = False
    return np.asarray(matrix)


def resolve_levels(period: int, levels: Iterable[int] | None) -> list[int]:
    """Block lengths, longest first: all divisors of `period`, or the given ones and 1."""
    divisors = [k for k in range(period, 0, -1) if period % k == 0]
    if levels is None:
        return divisors
    chosen = list(levels) if isinstance(levels, Iterable) else [None]
    if not all(isinstance(k, Integral) and k in divisors for k in chosen):
        raise ValueError(
            f"levels must be None or a list of block lengths that divide the cycle of {period} periods, "
            f"out of {divisors}, not {levels!r}."
        )
    return [k for k in divisors if k == 1 or k in chosen]
