"""How the temporal forecaster fits, updates and draws, series by series."""

from collections.abc import Callable
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
import pandas as pd
from sktime.forecasting.base import ForecastingHorizon

from sktime_coherent._core.combine import record as track
from sktime_coherent._core.combine.record import Setup, TrackRecord
from sktime_coherent._core.draws.paths import PathMap, Totals
from sktime_coherent._core.draws.seeds import draw_seed
from sktime_coherent._core.draws.summaries import MEAN, Summary
from sktime_coherent._core.experts.built_in import BUILT_IN
from sktime_coherent._core.experts.history import CycleHistory
from sktime_coherent._core.experts.protocol import Expert
from sktime_coherent._core.experts.settings import SETTINGS
from sktime_coherent._core.hierarchy.blocks import Layout, resolve_levels
from sktime_coherent._core.parallel import run_tasks
from sktime_coherent._core.parameters import check_count
from sktime_coherent._core.series.availability import last_periods
from sktime_coherent._core.typing import Array
from sktime_coherent._frames.cycle_inputs import CycleInputs
from sktime_coherent._frames.cycles import Cycles
from sktime_coherent._frames.expert_tables import read_method
from sktime_coherent._frames.keys import match_keys
from sktime_coherent._frames.panel import Panel, read_rows
from sktime_coherent._frames.regressors import Regressors, Term, read_regressors
from sktime_coherent._sktime.estimator import DataTags
from sktime_coherent._sktime.expert import SktimeExpert, by_level
from sktime_coherent._sktime.forecaster import SampleForecaster
from sktime_coherent._sktime.named_experts import NamedExperts, read_experts
from sktime_coherent.temporal import stored
from sktime_coherent.temporal.stored import CombinerRecord, SeriesState

Result = TypeVar("Result")
_SKTIME_BACKTEST = 60  # cycles: each takes a fit of every such expert at every level


class TemporalForecaster(NamedExperts, SampleForecaster):
    """Keeps a `TrackRecord` for each series."""

    _tags: ClassVar[dict[str, Any]] = {"capability:exogenous": True, "capability:categorical_in_X": True}
    _format = stored.COMBINER

    sp: int | None
    levels: Any
    aggregation: str
    window: int
    backtest: int | None
    random_state: Any
    _record: CombinerRecord
    _longer: dict[int, TrackRecord]
    """Records for a longer horizon than that of `fit`, which a prediction had to backtest."""

    @property
    def sp_(self) -> int:
        """Periods in a cycle."""
        return self._record.cycles.period

    @property
    def levels_(self) -> list[int]:
        """Block lengths, longest first."""
        return self._record.levels

    def data_tags(self) -> DataTags:
        """How this estimator reads a table."""
        return DataTags(independent_series=True, absent=np.nan)

    def _fit(self, y: pd.DataFrame, X: pd.DataFrame | None, fh: ForecastingHorizon | None) -> Self:
        read_method(self)
        for name in ("sp", "backtest"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))
        check_count("window", self.window)
        check_count("n_samples", self.n_samples)
        cycles = Cycles.of(self.cutoff, self.sp)
        seed, levels = draw_seed(self.random_state), resolve_levels(cycles.period, self.levels)
        panel, regressors = self._read(y, None), None
        if X is not None and X.shape[1]:
            regressors = read_regressors(X, panel.keys, self.cutoff)
        self._restore(CombinerRecord(seed, cycles, levels, SETTINGS, panel, regressors, []))
        inputs, leads = CycleInputs(panel, regressors, cycles), self._usual_leads()
        states = self._each(lambda series: self._start(inputs, series, leads), "Backtesting")
        self._record = self._record._replace(series=states)
        return self

    def _learn(self, y: pd.DataFrame, X: pd.DataFrame | None, update_params: bool) -> None:
        earlier, states, longer = self._record.panel, self._record.series, self._longer
        self._record, self._longer = self._record._replace(panel=self._read(y, earlier)), {}
        self._record = self._record._replace(regressors=self._with(X))
        inputs, leads = (
            CycleInputs(self._record.panel, self._record.regressors, self._record.cycles),
            self._usual_leads(),
        )
        before = match_keys(self._record.panel.keys, earlier.keys)
        n_old = self._record.panel.calendar.get_loc(earlier.calendar[-1]) + 1

        def learn(series: int) -> SeriesState:
            inputs.require(
                series, np.flatnonzero(~np.isnan(self._record.panel.values[series, n_old:])) + n_old
            )
            if before[series] < 0:
                return self._start(inputs, series, leads)
            columns, known = states[before[series]]
            known, history = longer.get(before[series], known), inputs.history(series, columns)
            if history.first != known.first:
                return self._start(inputs, series, leads)
            setup = self._setup(inputs, columns)
            return SeriesState(columns, track.advance(known, setup, history, update_params))

        self._record = self._record._replace(series=self._each(learn, "Updating"))

    def _restore(self, record: CombinerRecord) -> None:
        self._record = record
        experts = read_experts(self.forecasters, self.get_param_names())
        self._experts = {
            name: expert if isinstance(expert, str) else by_level(expert, self.levels_)
            for name, expert in experts.items()
        }
        if not any(isinstance(expert, str) or 1 in expert for expert in self._experts.values()):
            raise ValueError("At least one expert must forecast the single periods, the block length 1.")
        self._longer = {}

    def _read(self, y: pd.DataFrame, earlier: Panel | None) -> Panel:
        rows = read_rows(y.index, like=self.cutoff)
        return rows.panel(rows.numbers(y.iloc[:, 0]), np.nan, earlier)

    def _with(self, X: pd.DataFrame | None) -> Regressors | None:
        if self._record.regressors is None or X is None:
            return self._record.regressors
        return read_regressors(X, self._record.panel.keys, self.cutoff, self._record.regressors)

    def _each(self, work: Callable[[int], Result], label: str) -> list[Result]:
        return run_tasks(work, range(len(self._record.panel.keys)), self._workers(), label)

    def _setup(self, inputs: CycleInputs, columns: list[Term]) -> Setup:
        experts: list[Expert] = [
            BUILT_IN[expert](self._record.settings[expert])
            if isinstance(expert, str)
            else SktimeExpert(name, expert, self._record.cycles, self.aggregation, inputs.names(columns))
            for name, expert in self._experts.items()
        ]
        return Setup(
            experts, Layout.of(self.sp_, self.levels_), self._layout(), read_method(self), self.window
        )

    def _layout(self) -> Layout:
        return Layout.of(self.sp_, self.levels_, len(self._experts))

    def _start(self, inputs: CycleInputs, series: int, leads: int) -> SeriesState:
        built_in = all(isinstance(expert, str) for expert in self._experts.values())
        n_cycles = min(self.backtest or (self.window if built_in else _SKTIME_BACKTEST), self.window)
        columns = inputs.columns(series)
        history = inputs.history(series, columns)
        return SeriesState(columns, track.start(self._setup(inputs, columns), history, leads, n_cycles))

    def _usual_leads(self) -> int:
        steps = self._usual_steps()
        return (
            int(self._cells(self._times(np.arange(1, 2 if steps is None else steps[-1] + 1))).max())
            // self.sp_
            + 1
        )

    def _current_cycle(self) -> int:
        return self._record.cycles.elapsed(self.cutoff) // self.sp_

    def _cells(self, calendar: pd.Index) -> Array:
        """The periods of regular stamps, counted from the start of the cycle in progress."""
        return self._record.cycles.number(calendar) - self._current_cycle() * self.sp_

    def _step_cells(self, steps: Array) -> Array:
        return self._cells(self._times(np.arange(1, steps[-1] + 1)))[steps - 1]

    def _ahead(
        self,
        work: Callable[[int, TrackRecord, Setup, CycleHistory], Result],
        steps: Array,
        X: pd.DataFrame | None,
    ) -> list[Result]:
        """Call `work` for each series, ready to forecast the `steps`, at which `X` must be known."""
        leads = int(self._step_cells(steps).max()) // self.sp_ + 1
        inputs = CycleInputs(self._record.panel, self._with(X), self._record.cycles, leads)

        def one(series: int) -> Result:
            inputs.require(series, len(self._record.panel.calendar) - 1 + steps)
            columns, known = self._record.series[series]
            setup, history = self._setup(inputs, columns), inputs.history(series, columns)
            if leads > known.leads:
                known = track.lengthen(self._longer.get(series, known), setup, history, leads)
                self._longer[series] = known
            return work(series, known, setup, history)

        return self._each(one, "Forecasting")

    def _draws(
        self, cells: Array, steps: Array, X: pd.DataFrame | None, summary: Summary, over: PathMap | None
    ) -> Array:
        """(series, `cells` or the cells of `over`, summary.width)."""
        n_samples = 1 if summary is MEAN and (over is None or isinstance(over, Totals)) else self.n_samples

        def summarise(series: int, known: TrackRecord, setup: Setup, history: CycleHistory) -> Array:
            draws = track.forecast(known, setup, history, cells, n_samples, self._record.seed)
            return summary.reduce(draws if over is None else over(np.array([series]), draws[None])[0])

        return np.array(self._ahead(summarise, steps, X))

    def _summarise(
        self, steps: Array, X: pd.DataFrame | None, summary: Summary, over: PathMap | None = None
    ) -> Array:
        return self._draws(self._step_cells(steps), steps, X, summary, over)

    def _history_calendar(self) -> pd.Index:
        return self._record.panel.calendar

    def _actuals(self, n_periods: int) -> Array:
        return last_periods(self._record.panel.values, n_periods)

    def _averages(self) -> bool:
        return self.aggregation == "mean"

    def _output_keys(self) -> pd.DataFrame:
        return self._record.panel.keys
