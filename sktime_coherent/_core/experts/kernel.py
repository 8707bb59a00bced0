"""Kernel ridge regression from the whole of the recent cycles to every block: a blend of similar days."""

import numpy as np
from scipy import linalg

from sktime_coherent._core.experts.features import Features
from sktime_coherent._core.typing import Array

_NOISE, _LINEAR = 0.4, 0.5  # both relative to the Matérn kernel
_KEPT = 0.5  # of the last cycle, in the forecast that the regression improves on


def fit_kernel(features: Features, target: Array, weights: Array) -> dict[str, Array]:
    """Fit with a linear plus a Matérn 3/2 kernel. Shapes are as in `fit_arx`."""
    used = weights > 0
    mean = features.whole[used].mean(axis=0)
    points = features.whole[used] - mean
    radius = np.sqrt(1 + (points**2).sum(axis=1).mean())
    points /= radius
    kernel, change = _kernel(points, points), (target - _KEPT * features.own[0])[used]
    noise = _NOISE / weights[used]
    miss = np.linalg.norm(_solve(kernel, noise, change), axis=1) * noise + 1e-12
    # Cycles that the first fit explains badly are taken to be noisier.
    dual = _solve(kernel, noise * (0.3 + 0.7 * miss / miss.mean()), change)
    return {"mean": mean, "radius": radius, "points": points, "dual": dual}


def predict_kernel(model: dict[str, Array], features: Features) -> Array:
    """(origins, blocks) forecasts."""
    points = (features.whole - model["mean"]) / model["radius"]
    return _KEPT * features.own[0] + _kernel(points, model["points"]) @ model["dual"]


def _kernel(left: Array, right: Array) -> Array:
    product = left @ right.T
    distance = -3 * product
    distance += 1.5 * (left**2).sum(axis=1)[:, None]
    distance += 1.5 * (right**2).sum(axis=1)
    np.sqrt(np.abs(distance, out=distance), out=distance)
    return _LINEAR * product + (1 + distance) * np.exp(-distance)


def _solve(kernel: Array, noise: Array, target: Array) -> Array:
    system = kernel.copy()
    system.flat[:: len(system) + 1] += noise
    factor = linalg.cho_factor(system.T, lower=True, overwrite_a=True, check_finite=False)
    return linalg.cho_solve(factor, target, check_finite=False)
