"""The law of the coming days' demand, given the filter state: exact quantiles, and joint draws."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sktime_coherent._core.demand import bank, chronos
from sktime_coherent._core.demand.covariates import is_closed
from sktime_coherent._core.demand.state import FilterState, SalesRules, chunks
from sktime_coherent._core.draws.joint import LOGITS, joint_draws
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

    def law(
        self,
        features: Array,
        anchors: Array,
        unit: Array,
        forecast: Array | None,
        rules: SalesRules,
        step: Array | int = 1,
    ) -> "Law":
        """The law of each row of `features`. `forecast` has Chronos-2's quantiles of the same rows.

        Two guards hold whatever the head: demand far above any sale is tempered while it is hardly ever
        seen, and a series that has fallen silent is unlikely to sell `step` periods on.
        """
        if forecast is not None:
            features = chronos.with_quantiles(features, anchors, forecast.reshape(len(features), -1))
        knee, least, rise = rules.settings.bend
        power = np.where(anchors[:, bank.SCALE] > 0, np.minimum(least + rise * anchors[:, bank.SEEN], 1), 1)
        law, silence = (
            self.head(features, anchors, unit).bent(knee * anchors[:, bank.KNEE], power),
            anchors[:, bank.SILENCE],
        )
        return (
            law.dormant((1 + (step - 1) / rules.settings.revival) / silence.clip(min=1) ** 2)
            if silence.max() > 1
            else law
        )

    def backbone_forecast(self, filtered: FilterState, horizon: int) -> Array | None:
        """(series, horizon, levels) quantiles from one call of Chronos-2, if the model reads them."""
        if self.backbone != "chronos":
            return None
        from sktime_coherent._core.demand.flow import threads

        with threads(self.workers):
            return chronos.quantiles(filtered.open_days(last=chronos.CONTEXT).sales, horizon, self.device)

    def fill(self, result: Array, work: Callable[[slice], Array], cells_each: int, label: str) -> Array:
        """Set runs of rows of `result` to what `work` gives for them."""

        def task(rows: slice) -> None:
            result[rows] = work(rows)

        self.each(task, chunks(len(result), cells_each), label)
        return result

    def each(self, work: Callable[[Any], None], parts: Sequence[Any], label: str) -> None:
        """Do the `work` for all `parts`. Torch adds no threads to ours."""
        from sktime_coherent._core.demand.flow import threads

        def task(part: Any) -> None:
            with threads(1):
                work(part)

        with threads(1):
            run_tasks(task, parts, self.workers, label)


class Ahead(NamedTuple):
    """What is known of some coming periods."""

    steps: Array
    phase: Array
    """(steps,)."""
    covariates: Array
    """(series, steps, covariates), standardised."""
    offset: Array
    """(series, steps)."""


def step_features(state: Array, unit: Array, filters: bank.Bank, ahead: Ahead) -> tuple[Array, Array]:
    """Features and anchors of every series at every step."""
    series = np.repeat(np.arange(len(state)), len(ahead.steps))
    steps, phase = np.tile(ahead.steps, len(state)), np.tile(ahead.phase, len(state))
    flat = ahead.covariates.reshape(len(series), ahead.covariates.shape[2])
    queries = bank.Queries(series, np.zeros_like(series), steps, flat, phase, ahead.offset.ravel())
    return bank.run(np.require(state, requirements="W"), None, unit, filters, queries)


class DemandForecast:
    """Demand at some `steps` after a filter state.

    `phases` gives those of so many steps from 1. `known` gives the (series, steps, covariates) raw covariates
    and the (series, steps, 1 or 0) known effects, and `seeds` a (series, 2) array. Not every use needs them.
    """

    def __init__(
        self,
        engine: Engine,
        filtered: FilterState,
        steps: Array,
        phases: Callable[[int], Array],
        known: Callable[[], tuple[Array, Array]],
        seeds: Callable[[], Array],
    ) -> None:
        self.engine, self.filtered, self.steps, self.units = engine, filtered, steps, filtered.units
        self.phases, self._read_known, self.seeds = phases, known, seeds
        self.phase = phases(int(steps[-1]))

    @cached_property
    def _known(self) -> tuple[Array, Array]:
        return self._read_known()

    @cached_property
    def _seeds(self) -> Array:
        return np.column_stack([self.seeds(), self.filtered.values[:, bank.CLOCK].astype(np.uint64)])

    @cached_property
    def _backbone(self) -> Array | None:
        return self.engine.backbone_forecast(self.filtered, int(self.steps[-1]))

    def quantiles(self, levels: Array) -> Array:
        """(series, steps, k) exact quantiles, for (series, k) `levels`."""

        def work(rows: slice) -> Array:
            values = self._law(rows)[0].quantile(np.repeat(levels[rows], len(self.steps), axis=0))
            return values.reshape(-1, len(self.steps), levels.shape[1])

        return self._fill(work, (len(self.steps), levels.shape[1]), levels.shape[1])

    def mean_cdf(self, low: Array, high: Array) -> Array:
        """(series, steps) means of the distribution function between two demands each."""

        def work(rows: slice) -> Array:
            between = np.linspace(low[rows].ravel(), high[rows].ravel(), 2 * _COST_OF_A_LAW + 1, axis=1)[
                :, 1::2
            ]
            return self._law(rows)[0].cdf(between.copy()).mean(axis=1).reshape(-1, len(self.steps), 1)

        return self._fill(work, (len(self.steps), 1), _COST_OF_A_LAW)[..., 0]

    def covariates(self) -> Array:
        """(series, steps, covariates) as they were given. It reads all that threads may then ask for."""
        _ = self._backbone, self._seeds
        return self._known[0]

    def closed(self, rows: Array | slice = slice(None)) -> Array:
        """(series, steps): where the covariates say that nothing can sell."""
        covariates, effect = (part[rows] for part in self._known)
        return is_closed(covariates, self.filtered.scales[rows], effect)

    def draws(self, rows: Array | slice, n_samples: int) -> Array:
        """(series, steps, samples) joint draws of some series.

        A day's draws are its quantiles at evenly spaced levels. They are ordered by a Gaussian copula in
        which days share the uncertainty of the level, so that their sums are draws of lead-time demand.
        """
        (law, anchors), unit, filtered = self._law(rows), self.units[rows], self.filtered
        every = np.arange(1, self.steps[-1] + 1)
        if len(every) > len(self.steps) or any(part.shape[2] for part in self._known):
            usual = np.zeros((len(unit), len(every), self._known[0].shape[2]))
            ahead = Ahead(every, self.phase, usual, filtered.next_offsets(rows)[:, self.phase])
            anchors = step_features(filtered.values[rows], unit, filtered.rules.bank, ahead)[1]
        shared, spread = (anchors[:, column].reshape(len(unit), -1) for column in (bank.SHARED, bank.SPREAD))
        values, logits = (part.reshape(len(unit), len(self.steps), -1) for part in law.nodes(LOGITS))
        return joint_draws(
            values, logits, unit, shared, shared * spread**2, self.steps, self._seeds[rows], n_samples
        )

    def summarise(self, summary: Summary, n_samples: int, over: PathMap | None = None) -> Array:
        """(series, steps or the cells of `over`, summary.width) from the `draws`."""
        self.covariates()

        def work(rows: slice) -> Array:
            draws = self.draws(rows, n_samples)
            return summary.reduce(draws if over is None else over(np.arange(rows.start, rows.stop), draws))

        return self._fill(
            work,
            (len(self.steps) if over is None else over.shape(n_samples)[0], summary.width),
            n_samples // 16,
        )

    def _fill(self, work: Callable[[slice], Array], shape: tuple[int, int], n_values: int) -> Array:
        _ = self._backbone, self._known  # before the threads start
        result = np.empty((len(self.units), *shape))
        return self.engine.fill(
            result, work, int(self.steps[-1]) * (n_values + _COST_OF_A_LAW), "Forecasting"
        )

    def _law(self, rows: Array | slice) -> tuple["Law", Array]:
        """The law of these series at each step, and its anchors."""
        filtered, unit, phase = self.filtered, self.units[rows], self.phase[self.steps - 1]
        covariates, effect = (part[rows] for part in self._known)
        offset = filtered.next_offsets(rows)[:, phase] + effect.sum(axis=2)
        offset[self.closed(rows)] = -np.inf
        own = filtered.rules.own_covariates(covariates, filtered.scales[rows], effect)
        ahead = Ahead(self.steps, phase, own, offset)
        features, anchors = step_features(filtered.values[rows], unit, filtered.rules.bank, ahead)
        forecast = None if self._backbone is None else self._backbone[rows, self.steps - 1]
        step, unit = np.tile(self.steps, len(unit)), np.repeat(unit, len(self.steps))
        return self.engine.law(features, anchors, unit, forecast, filtered.rules, step), anchors
