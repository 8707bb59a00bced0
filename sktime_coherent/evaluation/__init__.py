"""Scoring and backtesting."""

from sktime_coherent.evaluation.closed_loop import simulate_orders, summarise_orders
from sktime_coherent.evaluation.diebold_mariano import diebold_mariano
from sktime_coherent.evaluation.newsvendor import NewsvendorCost
from sktime_coherent.evaluation.pinball import WeightedScaledPinballLoss
from sktime_coherent.evaluation.splitter import CalendarSplitter

__all__ = [
    "CalendarSplitter",
    "NewsvendorCost",
    "WeightedScaledPinballLoss",
    "diebold_mariano",
    "simulate_orders",
    "summarise_orders",
]
