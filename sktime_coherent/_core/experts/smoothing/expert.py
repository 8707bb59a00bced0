"""ETS or Theta as one expert among others of another kind."""

from typing import NamedTuple

import numpy as np

from sktime_coherent._core.experts.history import CycleHistory
from sktime_coherent._core.experts.smoothing.model import METHODS, Smoothed, block_forecasts, fit_smoothed
from sktime_coherent._core.experts.smoothing.settings import SmoothingSettings
from sktime_coherent._core.hierarchy.blocks import Layout, resolve_levels
from sktime_coherent._core.typing import Array


class SmoothingExpert(NamedTuple):
    """An `Expert` that is fitted anew at each origin."""

    method: str
    settings: SmoothingSettings
    keeps_up: bool = False

    def fitted_at(self, origin: int) -> int:
        """See `Expert`."""
        return origin

    def fit(self, history: CycleHistory, blocks: Layout, origin: int, leads: int) -> Smoothed:
        """See `Expert`."""
        values = history.observed if history.known[:origin].any() else history.values
        levels = resolve_levels(blocks.period, blocks.length.tolist())
        X = _by_step(history.X[:, :origin])
        return fit_smoothed(values[:origin].reshape(1, -1), X, levels, blocks.period, self.settings)

    def predict(
        self, model: Smoothed, history: CycleHistory, blocks: Layout, origins: Array, leads: int
    ) -> Array:
        """See `Expert`. There is one origin."""
        X = _by_step(history.regressors(origins[0] + np.arange(leads)))
        return block_forecasts(model, np.zeros((1, 0)), X, blocks)[:, METHODS.index(self.method)]


def _by_step(X: Array) -> Array:
    """From (regressors, cycles, period) to (1, steps, regressors)."""
    return X.reshape(len(X), X.shape[1] * X.shape[2]).T[None]
