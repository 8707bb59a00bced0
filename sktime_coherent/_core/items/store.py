"""The few things that the top-down estimators ask of the bottom series' history."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import sparse

from sktime_coherent._core.hierarchy.formula import Level
from sktime_coherent._core.hierarchy.structure import Hierarchy
from sktime_coherent._core.hierarchy.sums import complete_sums, launches, like_for_like, partial_sums
from sktime_coherent._core.items.data import WINDOW, Covariates, PeerSales
from sktime_coherent._core.series.units import common_unit, tally
from sktime_coherent._core.typing import Array

_CHUNK = 1 << 20


class Store(ABC):
    """The (series, periods) history of the bottom series of `hierarchy`, wherever it lies."""

    def __init__(self, hierarchy: Hierarchy) -> None:
        self.hierarchy = hierarchy
        self._sums: dict[Level, Array] = {}

    def sums(self, level: Level) -> Array:
        """The history of each node of `level`."""
        if level not in self._sums:
            self._sums[level] = complete_sums(self._partial_sums(self.hierarchy.summing_matrix([level])))
        return self._sums[level]

    @cached_property
    def unit(self) -> float:
        """The step in which demand is counted."""
        return common_unit(self.map(tally))

    @cached_property
    def launches(self) -> Array:
        """The age and the rate of series that are new."""
        return self.map(launches)

    def peers(self, level: Level, covariates: Covariates) -> PeerSales:
        """What the series are compared with, if the nodes of `level` are the branches."""
        hierarchy, branches = self.hierarchy, self.hierarchy.summing_matrix([level])
        totals = like_for_like(self.sums(level), branches, self.launches)[:, -WINDOW:]
        peer_sales = peer_totals = None
        like = hierarchy.like_level(level)
        if like != hierarchy.bottom:
            peer_sales = self.sums(like)[:, -WINDOW:]
            peer_totals = hierarchy.summing_matrix([like]) @ branches.T.astype(float) @ totals
        peer_of = hierarchy.group_by(like)
        return PeerSales(
            self.unit, hierarchy.groups[level], totals, peer_of, peer_sales, peer_totals, covariates
        )

    @abstractmethod
    def take(self, series: Array) -> Array:
        """The history of some series, which ascend."""

    @abstractmethod
    def _partial_sums(self, summing: sparse.csr_array) -> Array:
        """As `partial_sums`."""

    @abstractmethod
    def map(self, work: Callable[[Array], Array]) -> Array:
        """`work` of the history, or of consecutive parts of it with the results joined."""


class ArrayStore(Store):
    """A history in memory."""

    def __init__(self, hierarchy: Hierarchy, values: Array) -> None:
        super().__init__(hierarchy)
        self._values = values

    def take(self, series: Array) -> Array:
        return np.take(self._values, series, axis=0)

    def _partial_sums(self, summing: sparse.csr_array) -> Array:
        return partial_sums(summing, self._values)

    def map(self, work: Callable[[Array], Array]) -> Array:
        step = max(1, _CHUNK // self._values.shape[1])
        return np.concatenate([work(self._values[i : i + step]) for i in range(0, len(self._values), step)])
