"""How large a cycle's errors are expected to be, upwards and downwards."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import lfilter

from sktime_coherent._core.combine.settings import PathSettings
from sktime_coherent._core.typing import Array

_USUAL = 15  # cycles, whose median error is the usual one


def recent_size(errors: Array, disagreement: Array, settings: PathSettings) -> Array:
    """(cycles + 1, period) sizes that the errors before each cycle and its `disagreement` foretell.

    `errors` are (cycles, period) and not all zero. The disagreement has a last row for the coming cycle.
    """
    size = _expected(_without_spikes(np.abs(errors), settings.largest_size), settings)
    apart = disagreement + disagreement.mean(axis=1, keepdims=True) + 0.02 * size.mean()
    surprise = np.minimum(apart / _expected(apart[:-1], settings), 10)
    return size * (1 - settings.disagreement + settings.disagreement * surprise)


def strains(forecasts: Array, size: Array, settings: PathSettings) -> Array:
    """(leads, cycles, period, 4) logarithms that say how unusual (cycles, leads, period) forecasts are.

    They are those of `PathSettings.slopes`, each measured against the first lead of the cycles before.
    """
    first = forecasts[:, 0]
    centre = _running(first[:-1].mean(axis=1, keepdims=True), settings.fast, first[0].mean())
    spread = np.abs(first - centre).mean(axis=1, keepdims=True)
    spread = _running(spread[:-1], settings.fast, spread.mean()) + size
    by_lead = forecasts.swapaxes(0, 1)
    height = (by_lead - centre) / spread
    change = np.abs(np.diff(by_lead, axis=0, prepend=np.vstack([first[:1], first[:-1]])[None])) + size
    swing = np.abs(by_lead - by_lead.mean(axis=2, keepdims=True)).mean(axis=2, keepdims=True) + 0.3 * size
    ratios = [np.log(part / _expected(part[0, :-1], settings)) for part in (change, swing)]
    return np.stack([np.log1p(np.maximum(height, 0)), np.log1p(np.maximum(-height, 0)), *ratios], axis=-1)


def side_factors(errors: Array, strain: Array, settings: PathSettings) -> Array:
    """(2, leads, cycles + 1, period) factors on the size of upward and of downward errors.

    Each is exp(strain @ slopes), with the slopes of a Laplace regression of the (cycles, period) `errors`,
    which are in units of `recent_size`, drawn towards those of the settings.
    """
    n, period = errors.shape
    believed, factors = n / (n + settings.slope_doubt), []
    # Against a few cycles, any forecast looks unusual.
    strain = (strain - strain[0].mean(axis=0)) * n / (n + _USUAL)
    for sign, prior in zip((1, -1), np.array(settings.slopes), strict=True):
        chosen = sign * errors > 0
        design, size = strain[0, :-1][chosen], np.minimum(sign * errors[chosen], settings.largest_error)
        gram, slopes = design.T @ design + period * np.eye(len(prior)), prior
        for _ in range(3 if len(size) else 0):  # Fisher's scoring
            ratio = size * np.exp(-design @ slopes)
            slopes = slopes + np.clip(np.linalg.solve(gram, design.T @ (ratio / ratio.mean() - 1)), -0.3, 0.3)
        factors.append(np.exp(np.clip(strain @ (prior + believed * (slopes - prior)), -2, 2)))
    return np.array(factors)


def _without_spikes(sizes: Array, largest: float) -> Array:
    """Each size cut to `largest` times what was usual for its period until then."""
    means = sizes.mean(axis=1)
    overall = np.median(means)
    if overall == 0:
        return sizes
    usual = np.median(sliding_window_view(np.r_[np.full(_USUAL - 1, overall), means], _USUAL), axis=1)
    shape = np.maximum(np.median(sizes, axis=0) / overall, 1)
    return np.minimum(sizes, largest * np.where(usual > 0, usual, overall)[:, None] * shape)


def _expected(sizes: Array, settings: PathSettings) -> Array:
    """(cycles + 1, period): for each cycle of `sizes` and the next, a mean of the sizes before it."""
    usual = float(sizes.mean())
    # A cycle of few periods says less about the volatility, so it takes more of them.
    patience = max(1, 24 / sizes.shape[1]) ** 0.25
    whole = _running(sizes.mean(axis=1, keepdims=True), settings.fast * patience, usual)
    return 0.5 * whole + 0.5 * _running(sizes, settings.slow * patience, usual) + 1e-3 * usual


def _running(values: Array, half_life: float, start: float) -> Array:
    """Exponentially weighted means of the rows before each row, and of all."""
    values, poles = np.vstack([np.full(values.shape[1], start), values]), [1, -(0.5 ** (1 / half_life))]
    return lfilter([1], poles, values, axis=0) / lfilter([1], poles, np.ones(len(values)))[:, None]
