"""Coherent probabilistic forecasts, as sktime estimators."""

from sktime_coherent._adapter.frames import from_table
from sktime_coherent.hierarchy import aggregate, summing_matrix
from sktime_coherent.newsvendor.forecaster import ICGPSNewsvendor
from sktime_coherent.newsvendor.imputer import CensoredDemandImputer
from sktime_coherent.temporal.forecaster import TemporalCoherentCombiner
from sktime_coherent.temporal.regressor import CoherentCombinationRegressor
from sktime_coherent.topdown.forecaster import E2ETDForecaster
from sktime_coherent.topdown.reconciler import CopulaTopDownReconciler

__all__ = [
    "CensoredDemandImputer",
    "CoherentCombinationRegressor",
    "CopulaTopDownReconciler",
    "E2ETDForecaster",
    "ICGPSNewsvendor",
    "TemporalCoherentCombiner",
    "aggregate",
    "from_table",
    "summing_matrix",
]
