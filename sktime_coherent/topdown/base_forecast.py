"""What an upper model hands to reconciliation."""

from typing import NamedTuple

from sktime_coherent._typing import Array


class BaseForecast(NamedTuple):
    """Unreconciled Gaussian forecasts of `n` series for steps 1 to `horizon`."""

    mean: Array
    """(n, horizon)."""
    sd: Array
    """(n, horizon) forecast standard deviations; zero for a series that is known exactly."""
    residuals: Array
    """(n, m) past errors on common dates, NaN where unknown. Only their correlation is used."""
    step_correlation: Array
    """(horizon, horizon) correlation of one series' errors between steps, pooled over series."""
