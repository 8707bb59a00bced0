"""Exponential smoothing with regressors, batched over series."""
