"""Draws around the combination of forecasts that were made elsewhere."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sktime_coherent._core.combine import paths
from sktime_coherent._core.combine.limits import Limits, confine, inside
from sktime_coherent._core.combine.settings import PathSettings
from sktime_coherent._core.combine.weights import Method, combine_in_turn
from sktime_coherent._core.hierarchy.blocks import Layout
from sktime_coherent._core.typing import Array


class Past(NamedTuple):
    """The cycles that the weights were learnt from, oldest first."""

    errors: Array
    """(cycles, columns)"""
    actual: Array
    """(cycles, period)"""
    layout: Layout
    method: Method
    settings: PathSettings


def draw_cycles(
    past: Past, base: Array, combined: Array, limits: Limits, n_samples: int, seeds: Array
) -> Iterator[Array]:
    """(period, n_samples) draws for each row of `combined`, as if it were the cycle after the `past`.

    They repeat the errors that a combination of the same columns of `base` would have made out of sample.
    """
    settings, layout, n = past.settings, past.layout, len(past.errors)
    cycles = np.arange(max(n - settings.window, 0), n)
    apart = paths.disagreement(base, combined, layout)
    spread = float(np.nanstd(past.actual) or np.nanmax(np.abs(past.errors)))
    by_pattern: dict[bytes, tuple[Array, Array]] = {}
    for row, missing in enumerate(np.isnan(base)):
        if missing.tobytes() not in by_pattern:
            recent = np.where(missing, np.nan, past.errors[cycles])
            # The weights are unbiased, so they combine errors as they do forecasts.
            made = combine_in_turn(
                recent, past.errors, cycles - cycles % settings.reweigh_every, layout, past.method, n
            )
            by_pattern[missing.tobytes()] = made, paths.disagreement(recent, made, layout)
        made, were_apart = by_pattern[missing.tobytes()]
        forecasts = np.vstack([past.actual[cycles] - made, combined[row]])[:, None]
        pool = paths.scenarios(
            made[:, None], forecasts, np.vstack([were_apart, apart[row]]), spread, settings
        )
        errors = paths.draw(
            pool, np.arange(layout.period), n_samples, len(cycles), seeds[row].tolist(), settings
        )
        yield confine(inside(combined[row], pool.margins, limits), errors, limits)
