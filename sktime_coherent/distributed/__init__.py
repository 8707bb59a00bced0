"""Forecasts of tables too large for one machine, on Dask."""

try:
    import dask.dataframe  # noqa: F401
except ImportError as error:
    raise ImportError(
        'sktime_coherent.distributed needs Dask. In a clone, run: pip install ".[dask]"'
    ) from error

from sktime_coherent.distributed.orders import plan_orders
from sktime_coherent.distributed.quantiles import forecast_quantiles, forecast_totals

__all__ = ["forecast_quantiles", "forecast_totals", "plan_orders"]
