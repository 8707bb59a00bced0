"""Simulated data for examples, tests and benchmarks, and a reader for your own files."""

from sktime_coherent.datasets.files import read_table
from sktime_coherent.datasets.prices import PriceData, make_prices
from sktime_coherent.datasets.retail import RetailData, make_retail
from sktime_coherent.datasets.stockouts import StockoutData, make_stockouts

__all__ = [
    "PriceData",
    "RetailData",
    "StockoutData",
    "make_prices",
    "make_retail",
    "make_stockouts",
    "read_table",
]
