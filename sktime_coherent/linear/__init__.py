"""Covariance shrinkage and least-squares reconciliation."""
