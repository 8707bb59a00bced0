"""The joint law of the two halves at each node of a branch."""

from dataclasses import dataclass

import numpy as np

from sktime_coherent._typing import Array
from sktime_coherent.topdown.copula import theta_from_spearman
from sktime_coherent.topdown.history import first_sale
from sktime_coherent.topdown.tree import describe_halves, halve, sum_halves


@dataclass(frozen=True, eq=False)
class BranchLaw:
    laws: Array

    def at(self, stage: int) -> Array:
        return self.laws


def fit_branch(history: Array, half_life: float, copula: bool) -> BranchLaw:
    nodes = halve(len(history))
    window = int(min(history.shape[1], 6 * half_life))
    seen = np.arange(history.shape[1] - window, history.shape[1]) >= first_sale(history)[:, None]
    history = history[:, -window:].astype(float)
    seen &= ~np.isnan(history)
    weights = 0.5 ** (np.arange(window)[::-1] / half_life)
    weights /= weights.sum()
    coverage = seen @ weights
    history[~seen] = 0
    mean = history @ weights / np.maximum(coverage, 1e-300)
    history = np.where(seen, history, mean[:, None])
    variance = (history - mean[:, None]) ** 2 @ weights / np.maximum(coverage, 1e-300)
    if not mean.any():
        mean[:] = 1
    variances, rho = describe_halves(nodes, history, weights)
    laws = np.zeros((len(nodes), 7))
    laws[:, :2] = sum_halves(nodes, mean)
    laws[:, 2:4] = variances + sum_halves(nodes, variance * (1 - coverage))
    laws[:, 4] = theta_from_spearman(rho) if copula else 1
    return BranchLaw(laws)
