"""What is asked of a model of the upper series."""

from typing import Any, NamedTuple, Protocol, runtime_checkable

from sktime_coherent._core.typing import Array
from sktime_coherent._core.upper.base_forecast import BaseForecast


class UpperData(NamedTuple):
    """The upper series and their regressors, over the past and any future that is to be forecast."""

    history: Array
    """(series, past) with NaN before a series starts."""
    design: Array
    """(series or 1, past + future, regressors)."""
    names: list[str]
    """Of the regressors."""
    dates: Array | None
    """(past + future,) on the wall clock, or None if the periods are integers."""
    period: int
    """Length of the season; 1 for none."""

    @property
    def horizon(self) -> int:
        """The number of future periods."""
        return int(self.design.shape[1] - self.history.shape[1])

    def arrays(self, rows: slice) -> tuple[Array, Array, Array]:
        """History, past regressors and future regressors of some series."""
        design, past = self.design[rows if len(self.design) > 1 else slice(1)], self.history.shape[1]
        return self.history[rows], design[:, :past], design[:, past:]


@runtime_checkable
class UpperModel(Protocol):
    """Forecasts the upper series. It keeps no state: `fit` and `update` return it."""

    def fit(self, data: UpperData, horizon: int, workers: int) -> Any:
        """Learn from the past, for forecasts of usually `horizon` steps."""

    def update(self, state: Any, data: UpperData) -> Any:
        """Take in a longer or corrected past of the same series."""

    def forecast(self, state: Any, data: UpperData) -> BaseForecast:
        """Forecast the future part of `data`."""
