"""Generalised least squares, for stores and for hours."""
