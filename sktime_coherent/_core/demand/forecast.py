"""The law of the coming days' demand, given the filter state: exact quantiles, and joint draws."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from sktime_coherent._core.demand import bank, chronos
from sktime_coherent._core.demand.covariates import standardise
from sktime_coherent._core.demand.state import FilterState, chunks
from sktime_coherent._core.draws.paths import PathMap
from sktime_coherent._core.draws.summaries import Summary
from sktime_coherent._core.parallel import run_tasks
from sktime_coherent._core.typing import Array

if TYPE_CHECKING:
    from sktime_coherent._core.demand.flow import Head, Law

_COST_OF_A_LAW = 16
"""In values drawn from it, for the size of a task."""


@dataclass(frozen=True, eq=False)
class Engine:
    """A model, and where it runs."""

    head: "Head"
    backbone: str
    device: str
    workers: int

    def law(self, features: Array, anchors: Array, unit: Array, forecast: Array | None) -> "Law":
        """The law of each row of `features`. `forecast` has Chronos-2's quantiles of the same rows."""
        if forecast is not None:
            features = chronos.with_quantiles(features, anchors, forecast.reshape(len(features), -1))
        return self.head(features, anchors, unit)

    def backbone_forecast(self, filtered: FilterState, horizon: int) -> Array | None:
        """(series, horizon, levels) quantiles from one call of Chronos-2, if the model reads them."""
        if self.backbone != "chronos":
            return None
        from sktime_coherent._core.demand.flow import threads

        with threads(self.workers):
            return chronos.quantiles(filtered.history.read(last=chronos.CONTEXT).sales, horizon, self.device)

    def fill(self, result: Array, work: Callable[[slice], Array], cells_each: int, label: str) -> Array:
        """Set runs of rows of `result` to what `work` gives for them. Torch adds no threads to ours."""
        from sktime_coherent._core.demand.flow import threads

        def task(rows: slice) -> None:
            with threads(1):
                result[rows] = work(rows)

        with threads(1):
            run_tasks(task, chunks(len(result), cells_each), self.workers, label)
        return result


def step_features(
    state: Array, unit: Array, filters: bank.Bank, steps: Array, covariates: Array
) -> tuple[Array, Array]:
    """Features and anchors of every series at every step, given (series, steps, covariates) standardised."""
    series = np.repeat(np.arange(len(state)), len(steps))
    flat = covariates.reshape(len(series), covariates.shape[2])
    queries = bank.Queries(series, np.zeros_like(series), np.tile(steps, len(state)), flat)
    return bank.run(np.require(state, requirements="W"), None, unit, filters, False, queries)


class DemandForecast:
    """Demand at some `steps` after a filter state, given raw (series, steps, covariates) `covariates`.

    Those and the (series, 2) `seeds` are functions, since not every use needs them.
    """

    def __init__(
        self,
        engine: Engine,
        filtered: FilterState,
        steps: Array,
        covariates: Callable[[], Array],
        seeds: Callable[[], Array],
    ) -> None:
        self.engine, self.filtered, self.steps, self.units = engine, filtered, steps, filtered.units
        self._covariates, self.seeds = covariates, seeds

    @cached_property
    def covariates(self) -> Array:
        """(series, steps, covariates)."""
        return self._covariates()

    @cached_property
    def _backbone(self) -> Array | None:
        return self.engine.backbone_forecast(self.filtered, int(self.steps[-1]))

    def quantiles(self, levels: Array) -> Array:
        """(series, steps, k) exact quantiles, for (series, k) `levels`."""

        def work(rows: slice) -> Array:
            values = self._law(rows).quantile(np.repeat(levels[rows], len(self.steps), axis=0))
            return values.reshape(-1, len(self.steps), levels.shape[1])

        return self._fill(work, (len(self.steps), levels.shape[1]), levels.shape[1])

    def summarise(self, summary: Summary, n_samples: int, over: PathMap | None = None) -> Array:
        """(series, steps or the cells of `over`, summary.width) from joint draws.

        A day's draws are its quantiles at evenly spaced levels. They are ordered by a Gaussian copula in
        which days share the uncertainty of the level, so that their sums are draws of lead-time demand.
        """
        levels, seeds = (np.arange(n_samples)[None] + 0.5) / n_samples, self.seeds()

        def work(rows: slice) -> Array:
            ascending = self._law(rows).quantile(levels).reshape(-1, len(self.steps), n_samples)
            draws = np.empty_like(ascending)
            np.put_along_axis(draws, self._scores(rows, n_samples, seeds).argsort(), ascending, axis=-1)
            return summary.reduce(draws if over is None else over(np.arange(rows.start, rows.stop), draws))

        return self._fill(
            work, (len(self.steps) if over is None else over.shape(n_samples)[0], summary.width), n_samples
        )

    def _fill(self, work: Callable[[slice], Array], shape: tuple[int, int], n_values: int) -> Array:
        _ = self._backbone, self.covariates  # before the threads start
        result = np.empty((len(self.units), *shape))
        return self.engine.fill(
            result, work, int(self.steps[-1]) * (n_values + _COST_OF_A_LAW), "Forecasting"
        )

    def _law(self, rows: slice) -> "Law":
        filtered, unit = self.filtered, self.units[rows]
        covariates = standardise(self.covariates[rows], filtered.scales[rows])
        features, anchors = step_features(
            filtered.values[rows], unit, filtered.rules.bank, self.steps, covariates
        )
        forecast = None if self._backbone is None else self._backbone[rows, self.steps - 1]
        return self.engine.law(features, anchors, np.repeat(unit, len(self.steps)), forecast)

    def _scores(self, rows: slice, n_samples: int, seeds: Array) -> Array:
        """Normal scores: a random walk for the level, plus each day's own noise."""
        state, every = self.filtered.values[rows], np.arange(1, self.steps[-1] + 1)
        usual = np.zeros((len(state), len(every), self.covariates.shape[2]))
        anchors = step_features(state, self.units[rows], self.filtered.rules.bank, every, usual)[1]
        anchors = anchors.reshape(len(state), len(every), 1, -1)
        shared = anchors[..., bank.SHARED]
        variance = np.maximum.accumulate(shared * anchors[..., bank.SPREAD] ** 2, axis=1) + 1e-12
        noise = np.stack(
            [rng.standard_normal((len(every), 2, n_samples)) for rng in streams(seeds[rows], state)]
        )
        walk = np.cumsum(np.sqrt(np.diff(variance, axis=1, prepend=0)) * noise[:, :, 0], axis=1)
        return (np.sqrt(shared / variance) * walk + np.sqrt(1 - shared) * noise[:, :, 1])[:, self.steps - 1]


def streams(seeds: Array, state: Array) -> list[np.random.Generator]:
    """A generator for each series, which is another one on each day of its life."""
    clocks = state[:, bank.CLOCK].astype(int).tolist()
    return [np.random.default_rng([*seed, clock]) for seed, clock in zip(seeds.tolist(), clocks, strict=True)]
