"""What a retail estimator is given, what it keeps of its fit, and what follows from that."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import pandas as pd

from sktime_coherent._core.hierarchy.formula import Level, level_name
from sktime_coherent._core.items.protocol import ItemModel
from sktime_coherent._core.items.store import Store
from sktime_coherent._core.upper.selection import MAX_UPPER
from sktime_coherent._frames.calendar import seasonal_period
from sktime_coherent._frames.given import Forecasts
from sktime_coherent._frames.nodes import Nodes
from sktime_coherent._frames.overrides import Planned
from sktime_coherent._frames.panel import Panel
from sktime_coherent._frames.regressors import Regressors, Term
from sktime_coherent._frames.sales import Sales


class Options(NamedTuple):
    """An estimator's checked parameters."""

    forecaster: Any
    weights: Any
    items: ItemModel
    own_items: bool
    """Whether that is the user's forecaster."""
    hierarchy: str | None
    levels: Callable[[list[Any]], list[Level] | None]
    """From the names of the keys to the upper levels that were asked for, the lowest last; None to choose."""
    reconcile: bool
    use_regressors: bool
    available: list[Hashable] | None
    like: Mapping[Any, Any]
    sp: int | None
    n_samples: int
    return_totals: bool
    workers: int
    max_gb: float

    def nodes(self, sales: Sales) -> Nodes:
        """The hierarchy, with any levels that were asked for."""
        return Nodes(sales, self.hierarchy, self.levels(list(sales.bottom.keys)) or [])

    def period(self, calendar: pd.Index) -> int:
        """The length of the season."""
        return self.sp or seasonal_period(calendar)

    @property
    def has_default_upper(self) -> bool:
        """Whether the upper model is the default one, alone."""
        return self.forecaster in (None, "auto")

    def driven(self, items: Any) -> float | None:
        """As `ItemModel.driven`.

        None if the upper forecasts are to stand as they are, as the user's own do.
        """
        return self.items.driven(items) if self.has_default_upper else None


@dataclass(frozen=True, eq=False)
class RetailRecord:
    """All that a retail estimator keeps of its fit."""

    seed: int
    sales: Sales
    regressors: Regressors | None
    levels: list[Level]
    """The upper levels, the lowest last."""
    selection: pd.DataFrame | None
    """Why those were chosen, if they were."""
    fitted_length: int
    terms: tuple[Term, ...]
    """The numeric terms of `X`, as the item model numbers them."""
    items: Any = None
    """The state of the item model."""
    upper: Any = None
    """The state of the upper model."""
    forecasts: tuple[Forecasts, ...] = ()
    """Those that the user gave."""
    planned: Planned | None = None


class Series(NamedTuple):
    """What follows from the sales."""

    nodes: Nodes
    store: Store
    history: Panel
    """Of the upper series."""

    @classmethod
    def of(cls, sales: Sales, levels: list[Level], nodes: Nodes, store: Store) -> Self:
        """Sum the upper series."""
        if (count := len(nodes.upper_keys(levels))) > MAX_UPPER:
            names = [level_name(level, nodes.structure.names) for level in levels]
            raise ValueError(
                f"The upper levels {names} hold {count:,} series. The limit is "
                f"{MAX_UPPER:,}. Choose coarser ones: the split takes care of all that lies below."
            )
        return cls(nodes, store, nodes.upper_history(sales, store, levels))
