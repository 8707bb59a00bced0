"""A history of sales as it was recorded."""

from typing import NamedTuple, Self

import numpy as np

from sktime_coherent._core.typing import Array


class Days(NamedTuple):
    """A stretch of periods for some series. Every field begins with the axes (series, periods)."""

    sales: Array
    """Floats. NaN is unknown."""
    sold_out: Array
    """Booleans."""
    covariates: Array
    """(series, periods, covariates) float32. NaN is unknown."""
    time_out: Array
    """(series, periods, 1 or 0): the share of the selling time without stock, if that is recorded."""
    phase: Array
    """Each period's place in the cycle: the season or, for parts of a day, the week."""
    effect: Array
    """(series, periods, 1 or 0): the log of a factor on demand that is known beforehand. -inf is closed."""

    @classmethod
    def of(
        cls,
        sales: Array,
        sold_out: Array,
        phase: Array,
        covariates: Array | None = None,
        time_out: Array | None = None,
    ) -> Self:
        """From the (periods,) `phase` that all series share."""
        none = np.empty((*sales.shape, 0), np.float32)
        phase = np.broadcast_to(phase.astype(np.min_scalar_type(phase.max(initial=0))), sales.shape)
        covariates, time_out = (none if part is None else part for part in (covariates, time_out))
        return cls(sales, sold_out, covariates, time_out, phase, none)

    def take(self, series: Array | slice = slice(None), periods: Array | slice = slice(None)) -> Self:
        """Some of the series and periods."""
        return type(self)(*(field[series, periods] for field in self))
