"""What an upper model hands to reconciliation."""

from typing import NamedTuple, Self

import numpy as np

from sktime_coherent._core.typing import Array


class BaseForecast(NamedTuple):
    """Unreconciled forecasts of `n` series for steps 1 to `horizon`."""

    mean: Array
    """(n, horizon)."""
    sd: Array
    """(n, horizon) forecast standard deviations; zero for a series that is known exactly."""
    residuals: Array
    """(n, m) past errors on common dates, NaN where unknown. Only their correlation is used."""
    step_correlation: Array
    """(horizon, horizon) correlation of one series' errors between steps, pooled over series."""
    tail: float | None = None
    """For a forecast that is calibrated on a backtest, the inverse of the degrees of freedom of its Student
    errors, 0 being Gaussian. Reconciliation keeps such a spread. None for a model's own spread."""
    shape: Array | None = None
    """(n, horizon, scores) quantiles of (value - mean) / sd at the normal `SCORES`, for a model's own spread.
    None for a Gaussian."""

    def moved_to(self, mean: Array) -> Self:
        """With another `mean`, and a spread that is wider by the distance to it."""
        return self._replace(mean=mean, sd=np.hypot(self.sd, mean - self.mean))


def step_correlation(sd: Array) -> Array:
    """Correlation between steps, read from how `sd` typically grows.

    If the error at step h is the sum of psi_j e_(h-j) over j < h, its variance rises by psi_(h-1)^2.
    """
    variance = sd[(sd > 0).all(axis=1)] ** 2
    if len(variance) == 0:
        return np.eye(sd.shape[1])
    typical = np.median(variance / variance[:, :1], axis=0)
    rising = np.minimum.accumulate(typical[::-1])[::-1]  # seasonal peaks are not growth
    psi = np.sqrt(np.diff(rising, prepend=0.0))
    steps = np.arange(len(psi))
    loadings = np.tril(psi[steps[:, None] - steps]) / np.sqrt(rising)[:, None]
    return loadings @ loadings.T
