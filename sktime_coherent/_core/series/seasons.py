"""Seasonal terms."""

import numpy as np

from sktime_coherent._core.typing import Array


def harmonics(phase: Array, count: int) -> Array:
    """Cosine and sine of each harmonic in turn, for a phase in cycles."""
    angle = 2 * np.pi * (phase[:, None] % 1) * np.arange(1, count + 1)
    return np.stack([np.cos(angle), np.sin(angle)], axis=2).reshape(len(phase), 2 * count)


def season_terms(phase: Array, period: int, most_harmonics: int) -> Array:
    """The harmonics that whole phases of a season of `period` can tell apart: at most period - 1 columns."""
    return harmonics(phase / period, min(period // 2, most_harmonics))[:, : period - 1]


def shifted(values: Array, lag: int) -> Array:
    """(..., periods) values `lag` periods later, with 0 where they come from outside."""
    moved, length = np.zeros_like(values), values.shape[-1]
    if abs(lag) < length:
        moved[..., max(lag, 0) : length + min(lag, 0)] = values[..., max(-lag, 0) : length - max(lag, 0)]
    return moved
