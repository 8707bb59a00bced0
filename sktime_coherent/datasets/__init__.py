"""Simulated data for examples, tests and benchmarks."""

from sktime_coherent.datasets.prices import PriceData, make_prices
from sktime_coherent.datasets.retail import RetailData, make_retail

__all__ = ["PriceData", "RetailData", "make_prices", "make_retail"]
