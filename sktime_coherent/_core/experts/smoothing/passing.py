"""Departures that fade, as the weather's from a price do. Plain smoothing takes them for a new level."""

import numpy as np
from scipy.special import softmax

from sktime_coherent._core.experts.smoothing.settings import SmoothingSettings
from sktime_coherent._core.experts.smoothing.theta import smooth
from sktime_coherent._core.typing import Array


def fit_passing(y: Array, drift: Array, settings: SmoothingSettings) -> Array:
    """(n, 3) a, b and r, such that a + b r^h is to be added to a smoothed forecast of (n, T) values.

    A level and an AR(1) departure from it share each error, which is an ARIMA(1, 1, 1). Its forecasts are
    averaged over a grid by their likelihood, and those of plain smoothing are taken from that.
    """
    alphas, fades = (grid.ravel() for grid in np.meshgrid(settings.alphas, (0.0, *settings.fades)))
    levels, squares, _, departures = smooth(y, drift, np.tile(alphas, (len(y), 1)), fades)
    count, is_plain = (~np.isnan(y)).sum(axis=1, keepdims=True), fades == 0
    likelihood = -(count - 1) / 2 * np.log(squares + 1e-9 * squares.max(axis=1, keepdims=True) + 1e-300)
    weights = softmax(likelihood - settings.fade_doubt * ~is_plain, axis=1)
    plain = (softmax(likelihood[:, is_plain], axis=1) * levels[:, is_plain]).sum(axis=1)
    fading = weights * ~is_plain
    fade = fading @ fades / np.maximum(fading.sum(axis=1), 1e-300)
    return np.column_stack([(weights * levels).sum(axis=1) - plain, (fading * departures).sum(axis=1), fade])
