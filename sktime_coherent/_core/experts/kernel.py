"""Kernel ridge regression from the whole of the recent cycles to every block: a blend of similar days."""

import numpy as np
from scipy import linalg

from sktime_coherent._core.experts.features import Features
from sktime_coherent._core.experts.settings import KernelSettings
from sktime_coherent._core.typing import Array


def fit_kernel(
    features: Features, target: Array, weights: Array, settings: KernelSettings
) -> dict[str, Array]:
    """Fit with a linear plus a Matérn 3/2 kernel. Shapes are as in `fit_arx`."""
    used = weights > 0
    whole = features.whole()[used]
    mean = whole.mean(axis=0)
    points = whole - mean
    radius = np.sqrt(1 + (points**2).sum(axis=1).mean())
    points /= radius
    kernel, change = _kernel(points, points, settings.linear), (target - _start(features, settings))[used]
    noise = settings.noise / weights[used]
    miss = np.linalg.norm(_solve(kernel, noise, change), axis=1) * noise + 1e-12
    # Cycles that the first fit explains badly are taken to be noisier.
    dual = _solve(kernel, noise * (1 - settings.by_fit + settings.by_fit * miss / miss.mean()), change)
    return {"mean": mean, "radius": radius, "points": points, "dual": dual}


def predict_kernel(model: dict[str, Array], features: Features, settings: KernelSettings) -> Array:
    """(origins, blocks) forecasts."""
    points = (features.whole() - model["mean"]) / model["radius"]
    return _start(features, settings) + _kernel(points, model["points"], settings.linear) @ model["dual"]


def _start(features: Features, settings: KernelSettings) -> Array:
    return settings.kept * features.own[0] + settings.kept_curve * features.by_curves


def _kernel(left: Array, right: Array, linear: float) -> Array:
    product = left @ right.T
    distance = -3 * product
    distance += 1.5 * (left**2).sum(axis=1)[:, None]
    distance += 1.5 * (right**2).sum(axis=1)
    np.sqrt(np.abs(distance, out=distance), out=distance)
    return linear * product + (1 + distance) * np.exp(-distance)


def _solve(kernel: Array, noise: Array, target: Array) -> Array:
    system = kernel.copy()
    system.flat[:: len(system) + 1] += noise
    factor = linalg.cho_factor(system.T, lower=True, overwrite_a=True, check_finite=False)
    return linalg.cho_solve(factor, target, check_finite=False)
