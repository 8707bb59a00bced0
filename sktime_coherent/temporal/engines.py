"""The two ways from a panel to draws: a track record for each series, or smoothing in batches."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from sktime_coherent._core.combine import batch
from sktime_coherent._core.combine import record as track
from sktime_coherent._core.combine.forecast import forecast
from sktime_coherent._core.combine.limits import Limits, find_limits
from sktime_coherent._core.combine.record import Setup, TrackRecord
from sktime_coherent._core.combine.weights import Method
from sktime_coherent._core.experts.built_in import BUILT_IN
from sktime_coherent._core.experts.history import CycleHistory
from sktime_coherent._core.experts.protocol import Expert
from sktime_coherent._core.experts.smoothing.expert import SmoothingExpert
from sktime_coherent._core.experts.smoothing.model import Smoothed, fit_smoothed
from sktime_coherent._core.hierarchy.blocks import Layout
from sktime_coherent._core.parallel import run_tasks
from sktime_coherent._core.typing import Array
from sktime_coherent._frames.cycle_inputs import CycleInputs
from sktime_coherent._frames.regressors import Term
from sktime_coherent._sktime.expert import SktimeExpert
from sktime_coherent.temporal.stored import CombinerRecord, SeriesState

Result = TypeVar("Result")
Reduce = Callable[[Array, Array], Array]
"""From the numbers of some series and their (series, cells, samples) draws to what is kept of them."""
_SKTIME_BACKTEST = 60  # cycles: each takes a fit of every such expert at every level
_BATCH, _BATCH_DRAWS = 256, 2_000_000  # series in a task, and the most values that it draws


class Longer(NamedTuple):
    """A backtest for a longer horizon than that of `fit`. It saves time, and no result depends on it."""

    backtest: TrackRecord
    source: TrackRecord
    lengthened: TrackRecord
    """The `source`, with the further leads of the `backtest`."""


@dataclass(frozen=True, eq=False)
class Engine:
    """A fit and the checked parameters. Its subclasses share their methods' shapes."""

    record: CombinerRecord
    experts: dict[str, Any]
    method: Method
    window: int
    backtest: int | None
    given_limits: Limits
    """(series,) arrays, with NaN where the history decides."""
    workers: int
    longer: dict[int, Longer]

    @property
    def blocks(self) -> Layout:
        """Of one expert."""
        return Layout.of(self.record.cycles.period, self.record.levels)

    @property
    def columns(self) -> Layout:
        """Of all experts."""
        return Layout.of(self.record.cycles.period, self.record.levels, len(self.experts))

    def learn(self, inputs: CycleInputs, before: Array, leads: int, refit: bool) -> CombinerRecord:
        """The record with what its data teach. Series i has the state `before[i]`, or -1 if it is new."""
        raise NotImplementedError

    def draws(self, inputs: CycleInputs, cells: Array, n_samples: int, reduce: Reduce) -> Array:
        """The reduced draws of all series. One draw is the point forecast."""
        raise NotImplementedError

    def base_forecasts(self, inputs: CycleInputs, leads: int) -> Array:
        """(series, `leads` or more, columns)"""
        raise NotImplementedError

    def weights(self) -> list[Array]:
        """Each series' (period, columns) weights of the coming cycle."""
        raise NotImplementedError

    def _limits(self, series: Array, values: Array) -> Limits:
        floor, cap = self.given_limits
        return find_limits(values, floor[series], cap[series], self.record.settings.limits)


class Tracked(Engine):
    """Backtests the experts on each series, and takes the weights and the paths from their errors."""

    def learn(self, inputs: CycleInputs, before: Array, leads: int, refit: bool) -> CombinerRecord:
        """See `Engine`."""
        built_in = all(isinstance(expert, str) for expert in self.experts.values())
        n_cycles = min(self.backtest or (self.window if built_in else _SKTIME_BACKTEST), self.window)

        def one(series: int) -> SeriesState:
            if before[series] >= 0:
                columns, known = self.record.series[before[series]]
                setup, history = self._parts(inputs, series, columns)
                if history.first == known.first:
                    return SeriesState(columns, track.advance(known, setup, history, refit))
            columns = inputs.columns(series)
            return SeriesState(columns, track.start(*self._parts(inputs, series, columns), leads, n_cycles))

        return self.record._replace(series=run_tasks(one, range(len(before)), self.workers, "Backtesting"))

    def draws(self, inputs: CycleInputs, cells: Array, n_samples: int, reduce: Reduce) -> Array:
        """See `Engine`."""

        def one(series: int, known: TrackRecord, setup: Setup, history: CycleHistory) -> Array:
            rows = np.array([series])
            limits = Limits(*(side[0] for side in self._limits(rows, history.observed[None])))
            return reduce(
                rows, forecast(known, setup, history, limits, cells, n_samples, self.record.seed)[None]
            )

        return np.concatenate(self._ahead(one, inputs, int(cells.max()) // self.record.cycles.period + 1))

    def base_forecasts(self, inputs: CycleInputs, leads: int) -> Array:
        """See `Engine`."""
        return np.array(self._ahead(lambda _, *parts: track.base_forecasts(*parts)[:leads], inputs, leads))

    def weights(self) -> list[Array]:
        """See `Engine`."""
        return [state.record.weights[0] for state in self.record.series]

    def _ahead(
        self, work: Callable[[int, TrackRecord, Setup, CycleHistory], Result], inputs: CycleInputs, leads: int
    ) -> list[Result]:
        def one(series: int) -> Result:
            columns, known = self.record.series[series]
            setup, history = self._parts(inputs, series, columns)
            if leads > known.leads:
                known = self._lengthened(series, known, setup, history, leads)
            return work(series, known, setup, history)

        return run_tasks(one, range(len(self.record.series)), self.workers, "Forecasting")

    def _lengthened(
        self, series: int, known: TrackRecord, setup: Setup, history: CycleHistory, leads: int
    ) -> TrackRecord:
        kept = self.longer.get(series)
        if kept is None or kept.backtest.leads < leads or kept.backtest.first != known.first:
            backtest = track.start(setup, history, leads, len(known.base))
        elif kept.source is known:
            return kept.lengthened
        else:
            backtest = track.advance(kept.backtest, setup, history, refit=True)
        self.longer[series] = kept = Longer(backtest, known, track.lengthen(known, backtest, setup, history))
        return kept.lengthened

    def _parts(self, inputs: CycleInputs, series: int, columns: list[Term]) -> tuple[Setup, CycleHistory]:
        settings = self.record.settings

        def build(name: str, expert: Any) -> Expert:
            if not isinstance(expert, str):
                return SktimeExpert(
                    name, expert, self.record.cycles, self.method.aggregation, inputs.names(columns)
                )
            if expert in BUILT_IN:
                return BUILT_IN[expert](settings.experts[expert])
            return SmoothingExpert(expert, settings.smoothing)

        experts = [build(name, expert) for name, expert in self.experts.items()]
        setup = Setup(experts, self.blocks, self.columns, self.method, self.window, settings.paths)
        return setup, inputs.history(series, columns, settings.history)


class Batched(Engine):
    """Fits ETS and Theta to many series at a time, and takes the paths from their one-step errors."""

    def learn(self, inputs: CycleInputs, before: Array, leads: int, refit: bool) -> CombinerRecord:
        """See `Engine`. The filters have to see the new values in any case, so they are fitted anew."""
        record = self.record

        def some(series: Array) -> Smoothed:
            values, X, _ = inputs.batch(series)
            return fit_smoothed(values, X, record.levels, record.cycles.period, record.settings.smoothing)

        parts = self._each(some, _BATCH, "Fitting")
        return record._replace(smoothed=Smoothed(*map(np.concatenate, zip(*parts, strict=True))))

    def draws(self, inputs: CycleInputs, cells: Array, n_samples: int, reduce: Reduce) -> Array:
        """See `Engine`."""

        def some(series: Array) -> Array:
            data = inputs.batch(series)
            limits = self._limits(series, data.cycles(self.record.cycles.period))
            draws = batch.forecast(
                self._fit(series), self._setup(), data, limits, cells, n_samples, self.record.seed
            )
            return reduce(series, draws)

        size = np.clip(_BATCH_DRAWS // (n_samples * (int(cells.max()) + 1)), 1, _BATCH)
        return np.concatenate(self._each(some, int(size), "Forecasting"))

    def base_forecasts(self, inputs: CycleInputs, leads: int) -> Array:
        """See `Engine`."""
        parts = self._each(
            lambda series: batch.base_forecasts(self._fit(series), self._setup(), inputs.batch(series)),
            _BATCH,
            "Forecasting",
        )
        return np.concatenate(parts) * track.block_scale(self.columns, self.method)

    def weights(self) -> list[Array]:
        """See `Engine`."""
        return [self._setup().weights / track.block_scale(self.columns, self.method)] * len(
            self.record.panel.keys
        )

    def _each(self, work: Callable[[Array], Result], size: int, label: str) -> list[Result]:
        series = np.arange(len(self.record.panel.keys))
        return run_tasks(work, np.split(series, series[size::size]), self.workers, label)

    def _fit(self, series: Array) -> Smoothed:
        assert self.record.smoothed is not None
        return Smoothed(*(part[series] for part in self.record.smoothed))

    def _setup(self) -> batch.BatchSetup:
        return batch.BatchSetup(
            list(self.experts.values()), self.blocks, self.columns, self.record.settings.smoothing
        )
