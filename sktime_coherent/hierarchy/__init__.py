"""Hierarchies: formula, levels, sparse summing matrix and aggregation."""

from sktime_coherent._core.hierarchy.structure import Hierarchy
from sktime_coherent.hierarchy.aggregation import aggregate, summing_matrix

__all__ = ["Hierarchy", "aggregate", "summing_matrix"]
