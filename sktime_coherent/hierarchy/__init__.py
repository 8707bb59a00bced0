"""Hierarchies: formula, levels, sparse summing matrix and aggregation."""

from sktime_coherent.hierarchy.aggregation import aggregate, summing_matrix
from sktime_coherent.hierarchy.structure import Hierarchy

__all__ = ["Hierarchy", "aggregate", "summing_matrix"]
