"""The few things that the top-down estimators ask of the bottom series' history."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from sktime_coherent._core.hierarchy.formula import Level
from sktime_coherent._core.hierarchy.structure import Hierarchy
from sktime_coherent._core.hierarchy.sums import complete_sums, launches, partial_sums
from sktime_coherent._core.series.units import common_unit, tally
from sktime_coherent._core.typing import Array
from sktime_coherent._core.workers import Lazy, Threads, Workers

_CHUNK = 1 << 20


class Store(ABC):
    """The (series, periods) history of the bottom series of `hierarchy`, and the `workers` that hold it."""

    def __init__(self, hierarchy: Hierarchy, workers: Workers) -> None:
        self.hierarchy, self.workers = hierarchy, workers
        self._sums: dict[Level, Array] = {}

    def sums(self, level: Level) -> Array:
        """The history of each node of `level`."""
        if level not in self._sums:
            hierarchy = self.hierarchy
            finer = next((known for known in self._sums if hierarchy.refines(known, level)), None)
            if finer is None:
                self._sums[level] = self._partial_sums(hierarchy.summing_matrix([level]))
            else:
                summing = hierarchy.summing_matrix([level], of=finer)
                self._sums[level] = np.array([summing @ part for part in self._sums[finer]])
        return complete_sums(self._sums[level])

    @cached_property
    def unit(self) -> float:
        """The step that all sales are multiples of."""
        return common_unit(self.map(tally))

    @cached_property
    def launches(self) -> Array:
        """The age and the rate of series that are new."""
        return self.map(launches)

    @abstractmethod
    def rows(self, series: Array) -> Any:
        """A handle to the history of some series."""

    @abstractmethod
    def take(self, series: Array) -> Array:
        """The history of some series."""

    @abstractmethod
    def _partial_sums(self, summing: sparse.csr_array) -> Array:
        """As `partial_sums`."""

    @abstractmethod
    def map(self, work: Callable[[Array], Array]) -> Array:
        """`work` on consecutive parts of the history, with the results joined."""


class ArrayStore(Store):
    """A history in memory."""

    def __init__(self, hierarchy: Hierarchy, values: Array, threads: int = 1) -> None:
        super().__init__(hierarchy, Threads(threads))
        self._values = values

    def rows(self, series: Array) -> Lazy:
        return Lazy(self.take, series)

    def take(self, series: Array) -> Array:
        return np.take(self._values, series, axis=0)

    def _partial_sums(self, summing: sparse.csr_array) -> Array:
        return partial_sums(summing, self._values)

    def map(self, work: Callable[[Array], Array]) -> Array:
        step = max(1, _CHUNK // self._values.shape[1])
        return np.concatenate([work(self._values[i : i + step]) for i in range(0, len(self._values), step)])
