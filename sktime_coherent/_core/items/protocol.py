"""What is asked of a model of the bottom series."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, runtime_checkable

from sktime_coherent._core.hierarchy.formula import Level
from sktime_coherent._core.items.data import Timeline
from sktime_coherent._core.items.store import Store
from sktime_coherent._core.typing import Array


class ItemData(NamedTuple):
    """The bottom series, over their latest periods and any future that is to be forecast."""

    store: Store
    """Their sales, and in its hierarchy their keys."""
    level: Level
    """That of the branches."""
    timeline: Timeline
    covariates: Callable[[Array], list[Array]]
    """For some series, each numeric term of `X` as a (series or 1, periods) array."""
    available: list[int] | None
    """The terms that the user named as saying when a series can sell; None to look for such."""
    like: Array
    """(pairs, 2): a new series, and the one whose level it starts from."""
    labels: Any = None
    """The keys, the calendar and `X` as pandas has them, for a model that needs those."""


class ItemForecast(NamedTuple):
    """The distribution of the bottom series."""

    parts: list[Array]
    """The series, in parts."""
    laws: list[Any]
    """A handle to the `Law` of each part."""
    volumes: Array | None = None
    """Each series' usual sales."""
    offsets: Array | None = None
    """(2, branches, periods) expected sales, with and without what the upper model is not to see."""
    trust: float = 1.0
    """How well its sums follow a moving level, from 0 to 1. Slow movers' rates are too slow for that."""


@runtime_checkable
class ItemModel(Protocol):
    """Models the bottom series. It keeps no state: `fit` returns it."""

    def periods_read(self, step_days: float) -> float:
        """How many of the latest periods it needs."""

    def fit(self, data: ItemData) -> Any:
        """Learn from the past."""

    def begin(self, data: ItemData) -> tuple[Any, Callable[[], Any]]:
        """`fit` in two steps: a state that serves for all but `forecast`, and what gives the whole one.

        That may be called in another thread, while the upper model is fitted.
        """

    def update(self, state: Any, data: ItemData) -> Any:
        """Take in a longer or corrected past, in which there may be new series."""

    def terms_read(self, state: Any) -> list[int]:
        """The terms of `X` whose future it needs."""

    def explained(self, state: Any) -> list[int]:
        """The terms of `X` that reach the upper series only through the offsets."""

    def offsets(self, state: Any) -> str | None:
        """Whether the offsets of its forecasts were "large" or "small" in the past; None if it has none."""

    def driven(self, state: Any) -> float | None:
        """The share of the series' variance that sums hide from an upper model; None for mere shares."""

    def forecast(self, state: Any, data: ItemData) -> ItemForecast:
        """Forecast the future part of `data`."""
