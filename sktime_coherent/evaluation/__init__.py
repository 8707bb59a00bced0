"""Scoring and backtesting."""

from sktime_coherent.evaluation.diebold_mariano import diebold_mariano
from sktime_coherent.evaluation.pinball import WeightedScaledPinballLoss
from sktime_coherent.evaluation.splitter import CalendarSplitter

__all__ = ["CalendarSplitter", "WeightedScaledPinballLoss", "diebold_mariano"]
