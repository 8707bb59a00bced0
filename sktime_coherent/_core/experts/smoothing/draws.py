"""Sample paths for series with few cycles: their one-step errors, run through their smoothing equations."""

import numpy as np

from sktime_coherent._core.experts.smoothing.model import Smoothed, regression
from sktime_coherent._core.experts.smoothing.settings import SmoothingSettings
from sktime_coherent._core.typing import Array


def simulate(
    fit: Smoothed,
    mean: Array,
    apart: Array,
    X: Array,
    n_samples: int,
    seed: list[int],
    settings: SmoothingSettings,
) -> Array:
    """(n, steps, n_samples) errors of the `mean`, which have a mean of zero.

    With one `seed`, a step of a sample repeats the error of the same past period in every series that has it.
    That carries over their dependence. A step does not depend on how many follow it.

    Parameters
    ----------
    fit : Smoothed
    mean : (n, steps) array
    apart : (n, steps) array
        How far the experts are from it.
    X : (n, steps, k) array
        A regressor that is NaN adds its usual swing.
    n_samples : int
    seed : list of int
    settings : SmoothingSettings
    """
    (n, horizon), rng, known = mean.shape, np.random.default_rng(seed), ~np.isnan(fit.shocks)
    count, shocks = known.sum(axis=1, keepdims=True), np.nan_to_num(fit.shocks)
    own = np.take_along_axis(shocks, np.argsort(~known, axis=1, kind="stable"), axis=1)
    loadings = np.where(shocks.any(axis=1, keepdims=True), shocks, 1)
    loadings /= np.linalg.norm(loadings, axis=1, keepdims=True)

    def normal() -> Array:
        """(n, n_samples) standard normal values, as correlated between series as their errors are."""
        return loadings @ rng.standard_normal((known.shape[1], n_samples), np.float32)

    # Normal noise smooths the few errors that there are, and stands in where there are none.
    blur = np.minimum(1.5 / np.sqrt(np.maximum(count, 1)), 1)
    wild = np.sqrt(settings.tail / rng.chisquare(settings.tail, n_samples)) * np.sqrt(
        1 + 2 / np.maximum(count, 1)
    )
    late, tilt, side = normal(), normal(), normal()
    alpha, beta, phi = fit.response.T[..., None]
    noise, drift, gap = fit.noise[:, None] * wild, fit.drift_error[:, None] * tilt, fit.gap[:, None]
    level, trend = (
        noise * alpha * np.sqrt(gap) * late + gap * drift,
        noise * beta * np.sqrt(np.minimum(gap, 5)) * late,
    )
    errors, swings = np.empty((n, horizon, n_samples)), np.empty((horizon, n_samples))
    for step in range(horizon):
        age, spare = rng.integers(known.shape[1], size=n_samples), rng.random(n_samples)
        other = np.take_along_axis(own, (spare * count).astype(int), axis=1)
        shock = noise * (
            np.sqrt(1 - blur**2) * np.where(known[:, age], shocks[:, age], other) + blur * normal()
        )
        trend = phi * trend
        level = level + trend + drift
        errors[:, step], swings[step] = level + shock, rng.standard_normal(n_samples)
        level, trend = level + alpha * shock, trend + beta * shock

    phase, rooted = np.arange(horizon) % fit.factor.shape[1], fit.power < 1
    adjusted = (mean - regression(fit, X) - fit.offset[:, phase]) / fit.factor[:, phase]
    errors[rooted] = np.maximum(np.sqrt(np.maximum(adjusted[rooted], 0))[..., None] + errors[rooted], 0) ** 2
    errors *= fit.factor[:, phase, None]
    errors += settings.disagreement * apart[..., None] * side[:, None]
    if X.shape[2]:
        errors += np.sqrt(np.isnan(X) @ np.square(fit.effects * fit.swings)[..., None]) * swings
    return errors - errors.mean(axis=2, keepdims=True)
