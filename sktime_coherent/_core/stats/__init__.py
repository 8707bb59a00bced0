"""Shrinkage, ridge regression and recency weights."""
