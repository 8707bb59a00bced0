"""Hierarchies of series and of time: formulas, summing matrices, blocks."""
