"""What the last weeks alone say about tomorrow: for prices, the merit order as it stands now."""

from typing import NamedTuple

import numpy as np

from sktime_coherent._core.experts.settings import CurveSettings
from sktime_coherent._core.typing import Array

_GRID = np.linspace(-4, 4, 65)  # standard deviations of the line, on which the curve is drawn


class Curve(NamedTuple):
    """(origins, period) arrays."""

    line: Array
    """The linear forecast of the coming cycle."""
    curve: Array
    """The same, bent as the values were where the line was as high."""
    line_error: Array
    """In the last cycle."""
    curve_error: Array
    usual_error: Array
    """Of the curve, over all cycles."""

    @property
    def forecast(self) -> Array:
        """The curve, with what it usually misses and half of what it missed last."""
        return self.curve + self.usual_error + self.curve_error / 2


def local_curves(values: Array, X: Array, weights: Array, settings: tuple[CurveSettings, ...]) -> list[Curve]:
    """Single-index regressions at each origin: a ridge line, and a kernel smoother of its errors along it.

    Parameters
    ----------
    values : (origins, cycles, period) array
    X : (origins, regressors, cycles + 1, period) array
        The last cycle is the one to forecast.
    weights : (cycles,) array
        They sum to 1.
    settings : tuple of CurveSettings
    """
    (n, k), period = X.shape[:2], values.shape[2]
    both, root = np.concatenate([X[:, :, :-1], values[:, None]], axis=1), np.sqrt(weights / period)[:, None]
    within, between = (
        (flat := part.reshape(n, k + 1, -1)) @ flat.swapaxes(1, 2)
        for part in ((both - both.mean(axis=3, keepdims=True)) * root, np.diff(both, axis=2) * root[1:])
    )
    curves = []
    for one in settings:
        gram = within + one.between_cycles * between
        slopes = np.linalg.solve(gram[:, :k, :k] + one.penalty * np.eye(k), gram[:, :k, k:])
        line = (slopes.swapaxes(1, 2) @ X.reshape(n, k, len(weights) * period + period)).reshape(
            n, -1, period
        )
        shape = (weights @ (values - line[:, :-1]))[:, None]
        line += shape if one.own_shape else shape.mean(axis=2, keepdims=True)
        error = values - line[:, :-1]
        bend = _smoothed(line, error, weights, one)
        left = error - bend[:, :-1]
        curves.append(
            Curve(line[:, -1], line[:, -1] + bend[:, -1], error[:, -1], left[:, -1], weights @ left)
        )
    return curves


def _smoothed(line: Array, error: Array, weights: Array, settings: CurveSettings) -> Array:
    """At each value of the `line`, the weighted mean of the errors at similar values."""
    past, step = line[:, :-1], _GRID[1] - _GRID[0]
    place = (line - past.mean(axis=(1, 2), keepdims=True)) / (
        step * past.std(axis=(1, 2), keepdims=True) + 1e-6
    )
    cell = np.clip(place + len(_GRID) / 2, 0, len(_GRID) - 1).astype(np.intp)
    cell += len(_GRID) * np.arange(len(line))[:, None, None]
    kernel = np.exp(-0.5 * ((_GRID[:, None] - _GRID) / settings.bandwidth) ** 2)
    weight, cells = np.broadcast_to(weights[:, None], error.shape), cell[:, :-1].ravel()
    total, count = (
        np.bincount(cells, part.ravel(), len(line) * len(_GRID)).reshape(len(line), -1) @ kernel
        for part in (weight * error, weight)
    )
    return (total / (count + settings.doubt)).take(cell)
