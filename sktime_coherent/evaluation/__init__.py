"""Scoring and backtesting."""

from sktime_coherent.evaluation.pinball import WeightedScaledPinballLoss
from sktime_coherent.evaluation.splitter import CalendarSplitter

__all__ = ["CalendarSplitter", "WeightedScaledPinballLoss"]
