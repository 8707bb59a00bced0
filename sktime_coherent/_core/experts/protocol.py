"""What the combination asks of any expert."""

from typing import Any, Protocol

from sktime_coherent._core.experts.history import CycleHistory
from sktime_coherent._core.hierarchy.blocks import Layout
from sktime_coherent._core.typing import Array


class Expert(Protocol):
    """Forecasts the blocks of coming cycles. It keeps no state: `fit` returns it."""

    @property
    def keeps_up(self) -> bool:
        """Whether a model that was fitted earlier forecasts from later cycles too, without a refit."""

    def fitted_at(self, origin: int) -> int:
        """The origin of the model that forecasts from `origin`."""

    def fit(self, history: CycleHistory, blocks: Layout, origin: int, leads: int) -> Any:
        """A model of the cycles before `origin`."""

    def predict(self, model: Any, history: CycleHistory, blocks: Layout, origins: Array, leads: int) -> Array:
        """(origins, leads, blocks) means over each block, NaN where the expert has no forecast."""
