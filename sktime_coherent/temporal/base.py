"""How the temporal forecaster reads its data, fits, updates and draws."""

from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sktime.forecasting.base import ForecastingHorizon

from sktime_coherent._core.draws.paths import PathMap, Totals
from sktime_coherent._core.draws.seeds import draw_seed
from sktime_coherent._core.draws.summaries import MEAN, Summary
from sktime_coherent._core.experts.built_in import BUILT_IN
from sktime_coherent._core.experts.smoothing.model import METHODS
from sktime_coherent._core.hierarchy.blocks import resolve_levels
from sktime_coherent._core.parameters import check_count
from sktime_coherent._core.series.availability import last_periods
from sktime_coherent._core.typing import Array
from sktime_coherent._frames import resolution
from sktime_coherent._frames.calendar import DAY, period_length
from sktime_coherent._frames.cycle_inputs import CycleInputs
from sktime_coherent._frames.cycles import Cycles
from sktime_coherent._frames.expert_tables import read_limits, read_method
from sktime_coherent._frames.keys import match_keys, series_label
from sktime_coherent._frames.panel import Panel, read_rows
from sktime_coherent._frames.products import is_product, product_windows
from sktime_coherent._frames.regressors import Regressors, read_regressors
from sktime_coherent._frames.windows import Windows
from sktime_coherent._sktime.estimator import DataTags
from sktime_coherent._sktime.expert import by_level
from sktime_coherent._sktime.forecaster import SampleForecaster
from sktime_coherent._sktime.named_experts import NamedExperts, read_experts
from sktime_coherent.temporal import stored
from sktime_coherent.temporal.engines import Batched, Engine, Longer, Tracked
from sktime_coherent.temporal.stored import CombinerRecord, Settings


class TemporalForecaster(NamedExperts, SampleForecaster):
    """Keeps the data, and leaves the experts to an `Engine`."""

    _tags: ClassVar[dict[str, Any]] = {"capability:exogenous": True, "capability:categorical_in_X": True}
    _format = stored.COMBINER

    sp: int | None
    levels: Any
    aggregation: str
    window: int
    backtest: int | None
    random_state: Any
    _record: CombinerRecord
    _longer: dict[int, Longer]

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

    def fit(self, y: Any, X: Any = None, fh: Any = None) -> Self:
        """Fit to a history.

        Parameters
        ----------
        y : pandas.DataFrame or pandas.Series
            Indexed by any keys and then the time. If its resolution changes, as from hours to quarter-hours,
            the finest is used throughout.
        X : pandas.DataFrame, optional
            What is known in advance, at those times and at any later ones.
        fh : int, list or ForecastingHorizon, optional
            The steps or times to forecast.
        """
        if (steps := resolution.day_steps(y)) is not None:
            y = resolution.split_rows(y, steps, steps.min(), not self._averages())
        return super().fit(y, X=X, fh=fh)

    def update(self, y: Any, X: Any = None, update_params: bool = True) -> Self:
        """Take in new periods, corrections of old ones, and new series. If that fails, nothing changes.

        Parameters
        ----------
        y : pandas.DataFrame or pandas.Series
            Rows as in `fit`. From a correction on, the backtest is repeated. Finer rows than before make the
            whole model that fine, with a cycle, blocks and a horizon that last as long as they did.
        X : pandas.DataFrame, optional
            The regressors at those times, if not given before, and at any later ones.
        update_params : bool, default=True
            Whether the regression experts and the weights may be fitted anew.
        """
        self.check_is_fitted()
        usual, before = resolution.step_of(self.cutoff), dict(vars(self))
        if usual is None or (steps := resolution.day_steps(y, usual)) is None:
            return super().update(y, X=X, update_params=update_params)
        try:
            if (parts := resolution.finer_parts(steps, usual)) > 1 and self._column_models is None:
                self._split_periods(parts)
            y = resolution.split_rows(y, steps, resolution.step_of(self.cutoff), not self._averages())
            return super().update(y, X=X, update_params=update_params)
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(before)
            raise

    def _split_periods(self, parts: int) -> None:
        """Cut each period of the history into `parts`, and forget what was learnt from the whole ones."""
        if foreign := [name for name, expert in self._experts.items() if not isinstance(expert, str)]:
            raise ValueError(
                f"y now has {parts} rows to a period, but the parameters of the expert {foreign[0]!r} count "
                "the old periods. Adapt them, and fit to the whole history as it is."
            )
        record, divide, period = self._record, not self._averages(), self.sp_ * parts
        panel = resolution.split_panel(record.panel, parts, divide)
        self._split_cutoff(panel.calendar[-1:], parts)
        self._restore(
            record._replace(
                cycles=Cycles.of(self.cutoff, period),
                levels=resolve_levels(
                    period, None if self.levels is None else [k * parts for k in self.levels_]
                ),
                panel=panel,
                regressors=record.regressors
                and resolution.split_regressors(record.regressors, parts, divide),
                series=[],
            )
        )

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
            regressors = read_regressors(self._as_fine(X), panel.keys, self.cutoff)
        defaults = _default_experts(self.cutoff, cycles.period, regressors is not None)
        self._restore(CombinerRecord(seed, cycles, levels, defaults, Settings(), panel, regressors, [], None))
        leads = self._usual_leads()
        inputs = CycleInputs(panel, regressors, cycles)
        self._record = self._engine().learn(inputs, np.full(len(panel.keys), -1), leads, True)
        return self

    def _learn(self, y: pd.DataFrame, X: pd.DataFrame | None, update_params: bool) -> None:
        earlier = self._record.panel
        panel = self._read(y, earlier)
        self._record = self._record._replace(panel=panel)
        self._record = self._record._replace(regressors=self._with(X))
        inputs = CycleInputs(panel, self._record.regressors, self._record.cycles)
        n_old = panel.calendar.get_loc(earlier.calendar[-1]) + 1
        for series in range(len(panel.keys) if self._record.regressors else 0):
            inputs.require(series, np.flatnonzero(~np.isnan(panel.values[series, n_old:])) + n_old)
        before = match_keys(panel.keys, earlier.keys) if self._record.series else np.full(len(panel.keys), -1)
        self._record = self._engine().learn(inputs, before, self._usual_leads(), update_params)
        self._longer = {new: self._longer[old] for new, old in enumerate(before) if old in self._longer}

    def _restore(self, record: CombinerRecord) -> None:
        self._record = record
        chosen = record.default_experts if self.forecasters is None else self.forecasters
        self._experts = {
            name: expert if isinstance(expert, str) else by_level(expert, self.levels_)
            for name, expert in read_experts(chosen, self.get_param_names()).items()
        }
        if not any(isinstance(expert, str) or 1 in expert for expert in self._experts.values()):
            raise ValueError("At least one expert must forecast the single periods, the block length 1.")
        self._longer = {}

    def _engine(self) -> Engine:
        record = self._record
        kind = Batched if all(expert in METHODS for expert in self._experts.values()) else Tracked
        method, limits = read_method(self, record.settings.weights), read_limits(self, record.panel.keys)
        return kind(
            record, self._experts, method, self.window, self.backtest, limits, self._workers(), self._longer
        )

    def _read(self, y: pd.DataFrame, earlier: Panel | None) -> Panel:
        rows = read_rows(y.index, like=self.cutoff)
        panel = rows.panel(rows.numbers(y.iloc[:, 0]), np.nan, earlier)
        if (empty := np.isnan(panel.values).all(axis=1)).any():
            raise ValueError(f"y has no value for {series_label(panel.keys, int(empty.argmax()))}.")
        return panel

    def _with(self, X: pd.DataFrame | None) -> Regressors | None:
        if self._record.regressors is None or X is None:
            return self._record.regressors
        return read_regressors(
            self._as_fine(X), self._record.panel.keys, self.cutoff, self._record.regressors
        )

    def _as_fine(self, X: pd.DataFrame) -> pd.DataFrame:
        """With the rows that are coarser than `y` split."""
        step = resolution.step_of(self.cutoff)
        return (
            X
            if step is None
            else resolution.split_rows(X, resolution.day_steps(X, step), step, not self._averages())
        )

    def _usual_leads(self) -> int:
        steps = self._usual_steps()
        return (
            int(self._step_cells(np.arange(1, 2 if steps is None else steps[-1] + 1)).max()) // self.sp_ + 1
        )

    def _current_cycle(self) -> int:
        return self._record.cycles.elapsed(self.cutoff) // self.sp_

    def _cells(self, calendar: pd.Index) -> Array:
        """The periods of regular stamps, counted from the start of the cycle in progress."""
        return self._record.cycles.number(calendar) - self._current_cycle() * self.sp_

    def _step_cells(self, steps: Array) -> Array:
        return self._cells(self._times(np.arange(1, steps[-1] + 1)))[steps - 1]

    def _inputs(self, cells: Array, steps: Array, X: pd.DataFrame | None) -> CycleInputs:
        """The data for a forecast of the `cells`, whose `steps` need `X`."""
        panel, regressors = self._record.panel, self._with(X)
        inputs = CycleInputs(panel, regressors, self._record.cycles, int(cells.max()) // self.sp_ + 1)
        for series in range(len(panel.keys) if regressors else 0):
            inputs.require(series, len(panel.calendar) - 1 + steps)
        return inputs

    def _draws(
        self, cells: Array, steps: Array, X: pd.DataFrame | None, summary: Summary, over: PathMap | None
    ) -> Array:
        """(series, `cells` or the cells of `over`, summary.width)."""
        n_samples = 1 if summary is MEAN and (over is None or isinstance(over, Totals)) else self.n_samples

        def reduce(series: Array, draws: Array) -> Array:
            return summary.reduce(draws if over is None else over(series, draws))

        return self._engine().draws(self._inputs(cells, steps, X), cells, n_samples, reduce)

    def _summarise(
        self, steps: Array, X: pd.DataFrame | None, summary: Summary, over: PathMap | None = None
    ) -> Array:
        return self._draws(self._step_cells(steps), steps, X, summary, over)

    def _windows(self, windows: Any, horizon: int | None) -> Windows:
        if is_product(windows):
            return product_windows(windows, self._history_calendar(), horizon)
        return super()._windows(windows, horizon)

    def _history_calendar(self) -> pd.Index:
        return self._record.panel.calendar

    def _actuals(self, n_periods: int) -> Array:
        return last_periods(self._record.panel.values, n_periods)

    def _averages(self) -> bool:
        return self.aggregation == "mean"

    def _output_keys(self) -> pd.DataFrame:
        return self._record.panel.keys


def _default_experts(cutoff: pd.Index, period: int, has_regressors: bool) -> list[str]:
    """The regressions need many cycles, as parts of a day give. On days they win only by their regressors."""
    length = period_length(cutoff)
    if length is None:
        return list(BUILT_IN if period % 24 == 0 else METHODS)
    return list(BUILT_IN if length < DAY or (length == DAY and period <= 7 and has_regressors) else METHODS)
