"""The combination of ETS and Theta for many series at once, where cycles are too few for a track record."""

from typing import NamedTuple

import numpy as np

from sktime_coherent._core.combine.limits import Limits, confine, inside
from sktime_coherent._core.experts.smoothing.draws import simulate
from sktime_coherent._core.experts.smoothing.model import METHODS, Smoothed, block_forecasts
from sktime_coherent._core.experts.smoothing.settings import SmoothingSettings
from sktime_coherent._core.hierarchy.blocks import Layout
from sktime_coherent._core.reconcile.least_squares import least_squares
from sktime_coherent._core.series.availability import last_periods
from sktime_coherent._core.typing import Array


class Batch(NamedTuple):
    """n series from the start of a cycle on. NaN is unknown."""

    values: Array
    """(n, periods)"""
    X: Array
    """(n, periods, regressors)"""
    future: Array
    """(n, steps, regressors), to the end of a cycle."""

    def seen(self, period: int) -> Array:
        """(n, periods) of the cycle in progress, with estimates for those that are unknown."""
        return last_periods(self.values, self.values.shape[1] % period)

    def cycles(self, period: int) -> Array:
        """The values as (n, cycles, period)."""
        whole = np.pad(self.values, [(0, 0), (0, -self.values.shape[1] % period)], constant_values=np.nan)
        return whole.reshape(len(whole), -1, period)


class BatchSetup(NamedTuple):
    """All that is the same for every series."""

    methods: list[str]
    blocks: Layout
    """Of one expert."""
    columns: Layout
    """Of all experts."""
    settings: SmoothingSettings

    @property
    def weights(self) -> Array:
        """(period, columns) weights of block means. Ten years are too few to estimate better ones from."""
        precision = self.columns.length ** (self.settings.level_power / 2)
        return precision * least_squares(self.columns.summing() * precision[:, None])[0]


def base_forecasts(fit: Smoothed, setup: BatchSetup, batch: Batch) -> Array:
    """(n, leads, columns) means of the blocks, from the cycle in progress on."""
    forecasts = block_forecasts(fit, batch.seen(setup.blocks.period), batch.future, setup.blocks)
    return np.concatenate([forecasts[:, METHODS.index(method)] for method in setup.methods], axis=2)


def forecast(
    fit: Smoothed, setup: BatchSetup, batch: Batch, limits: Limits, cells: Array, n_samples: int, seed: int
) -> Array:
    """(n, cells, n_samples) draws of periods, counted from the start of the cycle in progress.

    A single draw is the point forecast.
    """
    base, seen = base_forecasts(fit, setup, batch), batch.seen(setup.blocks.period)
    (n, n_seen), end = seen.shape, int(cells.max()) + 1
    combined = base @ setup.weights.T
    mean, limits = combined.reshape(n, -1)[:, n_seen:end], limits.at(np.arange(n_seen, end))
    margin = setup.settings.margin * (fit.noise * (fit.power == 1))[:, None]
    mean = inside(mean, np.array([margin, margin]), limits)
    errors = np.zeros((*mean.shape, 1))
    if n_samples > 1:
        single = base[..., setup.columns.length == 1].reshape(*base.shape[:2], len(setup.methods), -1)
        apart = np.abs(single - combined[:, :, None]).mean(axis=2).reshape(n, -1)[:, n_seen:end]
        errors = simulate(
            fit, mean, apart, batch.future[:, : end - n_seen], n_samples, [seed], setup.settings
        )
    draws = confine(mean, errors, limits)[:, np.maximum(cells - n_seen, 0)]
    draws[:, cells < n_seen] = seen[:, cells[cells < n_seen], None]
    return draws
