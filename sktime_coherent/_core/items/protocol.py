"""What is asked of a model of the bottom series."""

from typing import Any, NamedTuple, Protocol, runtime_checkable

from sktime_coherent._core.hierarchy.formula import Level
from sktime_coherent._core.items.data import Covariates
from sktime_coherent._core.items.store import Store
from sktime_coherent._core.split.sweep import BranchLaw
from sktime_coherent._core.typing import Array


class ItemData(NamedTuple):
    """The bottom series, over the past and any future that is to be forecast."""

    store: Store
    """Their sales, and in its hierarchy their keys."""
    level: Level
    """That of the branches."""
    covariates: Covariates
    dates: Array | None
    """On the wall clock, or None if the periods are integers."""
    period: int


class Shares(Protocol):
    """Turns the sales of a branch into its law. It is small, and may be sent to workers."""

    def stages(self, steps: Array) -> Array:
        """For each step, the first step that has the same laws."""

    def law(self, series: Array, sales: Array) -> BranchLaw:
        """The law of the branch of these bottom `series`, whose history is `sales`."""


@runtime_checkable
class ItemModel(Protocol):
    """Models the bottom series. It keeps no state: `fit` returns it."""

    def fit(self, data: ItemData) -> Any:
        """Learn from the past."""

    def shares(self, state: Any, data: ItemData) -> Shares:
        """The laws of the future part of `data`."""
