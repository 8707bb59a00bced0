"""What is asked of a table."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sktime_coherent._core.draws import summaries
from sktime_coherent._core.draws.summaries import Summary


class Request(NamedTuple):
    """The arguments of a predict method."""

    fh: Any
    alpha: Sequence[float] | None
    """None for the mean."""
    windows: Any = None
    """None for each step."""
    weights: Any = None

    @property
    def summary(self) -> Summary:
        """What is kept of the draws."""
        return summaries.MEAN if self.alpha is None else summaries.quantiles(self.alpha)

    def names(self, target: str) -> list[str]:
        """The result's columns of values."""
        return [target] if self.alpha is None else [str(level) for level in self.alpha]
