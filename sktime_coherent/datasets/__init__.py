"""Simulated data for examples, tests and benchmarks."""

from sktime_coherent.datasets.retail import RetailData, make_retail

__all__ = ["RetailData", "make_retail"]
