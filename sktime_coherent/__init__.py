"""Coherent probabilistic forecasts, as sktime estimators."""
