"""Coherent probabilistic forecasts and order quantities, as sktime estimators."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sktime_coherent._frames.table import from_table
    from sktime_coherent.hierarchy import aggregate, summing_matrix
    from sktime_coherent.newsvendor.forecaster import ICGPSNewsvendor
    from sktime_coherent.newsvendor.imputer import CensoredDemandImputer
    from sktime_coherent.newsvendor.planner import OrderPlanner
    from sktime_coherent.temporal.forecaster import TemporalCoherentCombiner
    from sktime_coherent.temporal.regressor import CoherentCombinationRegressor
    from sktime_coherent.topdown.forecaster import E2ETDForecaster
    from sktime_coherent.topdown.reconciler import CopulaTopDownReconciler

__version__ = "0.2.0"

__all__ = [
    "CensoredDemandImputer",
    "CoherentCombinationRegressor",
    "CopulaTopDownReconciler",
    "E2ETDForecaster",
    "ICGPSNewsvendor",
    "OrderPlanner",
    "TemporalCoherentCombiner",
    "aggregate",
    "from_table",
    "summing_matrix",
]

# Each name is imported on first use, so that one job does not pay for the others' imports.
_MODULES = {
    "CensoredDemandImputer": "newsvendor.imputer",
    "CoherentCombinationRegressor": "temporal.regressor",
    "CopulaTopDownReconciler": "topdown.reconciler",
    "E2ETDForecaster": "topdown.forecaster",
    "ICGPSNewsvendor": "newsvendor.forecaster",
    "OrderPlanner": "newsvendor.planner",
    "TemporalCoherentCombiner": "temporal.forecaster",
    "aggregate": "hierarchy",
    "from_table": "_frames.table",
    "summing_matrix": "hierarchy",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
