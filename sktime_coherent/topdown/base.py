"""What the two top-down estimators share: everything but their parameters."""

import copy
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sktime.forecasting.base import BaseForecaster, ForecastingHorizon

from sktime_coherent._core.draws.paths import PathMap
from sktime_coherent._core.draws.seeds import draw_seed
from sktime_coherent._core.draws.summaries import Summary
from sktime_coherent._core.hierarchy.formula import Level, level_name
from sktime_coherent._core.items.model import PooledItems
from sktime_coherent._core.items.protocol import ItemModel
from sktime_coherent._core.items.static import StaticShares
from sktime_coherent._core.parameters import check_choice, check_count
from sktime_coherent._core.series.availability import last_periods
from sktime_coherent._core.typing import Array
from sktime_coherent._frames.forecast_tables import indexed
from sktime_coherent._frames.sales import read_sales
from sktime_coherent._sktime.items import ForecasterItems
from sktime_coherent._sktime.named_experts import NamedExperts, check_names, is_pair
from sktime_coherent._sktime.upper import upper_model
from sktime_coherent.topdown import stored
from sktime_coherent.topdown.explained import ExplainedForecaster
from sktime_coherent.topdown.plan import Plan
from sktime_coherent.topdown.record import Options, RetailRecord, Series

_ITEM_MODELS: dict[str, Callable[[float, bool], ItemModel]] = {
    "adaptive": lambda half_life, copula: PooledItems(dependent=copula),
    "static": StaticShares,
}


class TopDownForecaster(NamedExperts, ExplainedForecaster):
    """Forecasts some upper levels, and splits the draws of the lowest of them."""

    _tags: ClassVar[dict[str, Any]] = {"capability:exogenous": True, "capability:categorical_in_X": True}
    _format = stored.FORMAT
    _named_in = "forecaster"

    forecaster: Any
    weights: Any
    hierarchy: str | None
    copula: str
    shares: Any
    available: Any
    like: Any
    half_life: float
    use_regressors: bool
    sp: int | None
    return_totals: bool
    random_state: Any
    _record: RetailRecord
    _series: Series

    @property
    def upper_levels_(self) -> list[str]:
        """The levels that are forecast directly."""
        return [level_name(level, self._series.nodes.structure.names) for level in self._record.levels]

    @property
    def upper_selection_(self) -> pd.DataFrame | None:
        """Why each level was chosen or not."""
        return self._record.selection

    def with_forecasts(self, table: Any, exact: bool = False, past: Any = None) -> Self:
        """A fitted copy that goes by forecasts made elsewhere. This estimator stays as it is.

        Where `table` has a forecast, it replaces ours. Forecasts at several levels are reconciled with each
        other by MinT. Calls can be chained, and what they give outlasts an `update`.

        Parameters
        ----------
        table : pandas.DataFrame or pandas.Series
            For any series, totals and times after the cutoff. It is indexed like a prediction, or has the
            keys and the time as columns, as the output of statsforecast, mlforecast and Chronos has. One
            column is a mean. Columns such as ``0.9`` or ``"ETS-hi-80"`` are quantiles. A first level
            ``"sample"`` makes draws.
        exact : bool, default=False
            If True, `table` holds overrides, which every draw meets. Their time may be a longer
            `pandas.Period`, for a total over it.
        past : pandas.DataFrame or pandas.Series, optional
            The same source's forecasts of times up to the cutoff. Their errors give the weights, and any
            spreads that `table` lacks. By default our own spreads do.
        """
        if self._column_models is not None:
            raise ValueError("with_forecasts needs a model of one column of y. Fit one to each.")
        check_choice("exact", exact, [True, False])
        names, nodes, twin = self._index_names, self._series.nodes, copy.copy(self)
        past = None if past is None else indexed(past, names, nodes, "past")
        twin._keep(self._plan.with_forecasts(indexed(table, names, nodes, "table"), exact, past))  # noqa: SLF001
        return twin

    def __rmul__(self, other: Any) -> Any:
        from sktime_coherent.topdown.pipeline import guarded  # sktime's pipelines are slow to import

        return guarded(super().__rmul__(other))

    def set_params(self, **params: Any) -> Self:
        """Set parameters. Those of sktime forecasters go by names such as ``forecaster__sp``, ``shares__sp``,
        and ``name__sp`` for a named member of an ensemble."""
        for owner in ("forecaster", "shares"):
            model = params.get(owner, getattr(self, owner))
            nested = [name for name in params if name.startswith(f"{owner}__")]
            if nested and not hasattr(model, "set_params"):
                raise ValueError(
                    f"{nested[0]} needs one sktime forecaster, but {owner} is {model!r}. "
                    f"The parameters that can be set are {', '.join(self.get_params())}."
                )
        return super().set_params(**params)

    def _requested_levels(self, names: list[Any]) -> list[Level] | None:
        """The upper levels that the parameters name, the lowest last; None to choose them."""
        raise NotImplementedError

    def _reconciles(self) -> bool:
        return False

    def plan_options(self) -> Options:
        """The parameters, checked, as a `Plan` takes them."""
        upper_model(self.forecaster, pd.RangeIndex(0), self.weights)
        members = self.forecaster if isinstance(self.forecaster, list | tuple) else []
        check_names([entry[0] for entry in members if is_pair(entry)], self.get_param_names(), "A member")
        check_choice("copula", self.copula, ["plackett", "independent"])
        check_choice("use_regressors", self.use_regressors, [True, False])
        check_choice("return_totals", self.return_totals, [True, False])
        check_count("n_samples", self.n_samples)
        if self.sp is not None:
            check_count("sp", self.sp)
        if not isinstance(self.like, Mapping | pd.Series | None):
            raise ValueError(f"like must be a dict from new series to their like-items, not {self.like!r}.")
        named = self.available
        if not (isinstance(self.half_life, Real) and float(self.half_life) > 0):
            raise ValueError(f"half_life must be a positive number of periods, not {self.half_life!r}.")
        return Options(
            self.forecaster,
            self.weights,
            self._item_model(),
            isinstance(self.shares, BaseForecaster),
            self.hierarchy,
            self._requested_levels,
            self._reconciles(),
            self.use_regressors,
            None if named is None else list(named) if isinstance(named, list | tuple) else [named],
            {} if self.like is None else dict(self.like),
            self.sp,
            self.n_samples,
            self.return_totals,
            self._workers(),
            self.get_config()["max_gb"],
        )

    def _item_model(self) -> ItemModel:
        shares, dependent = self.shares, self.copula == "plackett"
        if isinstance(shares, BaseForecaster):
            return ForecasterItems(shares, PooledItems(dependent=dependent), self.get_config()["max_gb"])
        if isinstance(shares, ItemModel):
            return shares
        if not (isinstance(shares, str) and shares in _ITEM_MODELS):
            raise ValueError(
                f"shares must be one of {list(_ITEM_MODELS)} or an sktime forecaster, not {shares!r}."
            )
        return _ITEM_MODELS[shares](self.half_life, dependent)

    @property
    def _plan(self) -> Plan:
        return Plan(self.plan_options(), self._record, self._series)

    def _keep(self, plan: Plan) -> None:
        self._record, self._series = plan.record, plan.series

    def _restore(self, record: RetailRecord) -> None:
        plan = Plan.restore(self.plan_options(), record)
        self._keep(plan.with_items_refitted(self._usual_horizon()) if isinstance(record.items, str) else plan)

    def _usual_horizon(self) -> int:
        steps = self._usual_steps()
        return 1 if steps is None else int(steps[-1])

    def _fit(self, y: pd.DataFrame, X: pd.DataFrame | None, fh: ForecastingHorizon | None) -> Self:
        options, seed = self.plan_options(), draw_seed(self.random_state)
        sales = read_sales(y, self.cutoff, X=X if options.use_regressors else None)
        self._keep(Plan.fit(options, sales, X, self._usual_horizon(), seed))
        return self

    def _learn(self, y: pd.DataFrame, X: pd.DataFrame | None, update_params: bool) -> None:
        self._keep(self._plan.updated(y, X, self.cutoff, self._usual_horizon(), update_params))

    def _history_calendar(self) -> pd.Index:
        return self._record.sales.bottom.calendar

    def _actuals(self, n_periods: int) -> Array:
        return last_periods(self._record.sales.bottom.values, n_periods)

    def _bottom_keys(self) -> pd.DataFrame:
        return self._record.sales.bottom.keys

    def _output_keys(self) -> pd.DataFrame:
        return self._series.nodes.output(self.return_totals)[1]

    def _summarise(
        self, steps: Array, X: pd.DataFrame | None, summary: Summary, over: PathMap | None = None
    ) -> Array:
        return self._collect(self._plan.with_future(X, steps), steps, summary, over)

    def _collect(
        self,
        plan: Plan,
        steps: Array,
        summary: Summary,
        over: PathMap | None = None,
        draws: Array | None = None,
    ) -> Array:
        """The result of `Plan.summarise` as one array, with a row for each series that is returned."""
        wanted = plan.series.nodes.output(self.return_totals)[0]
        row_of = np.full(plan.series.nodes.structure.n_nodes, -1)
        row_of[wanted] = np.arange(len(wanted))
        result = np.empty(
            (len(wanted), len(steps) if over is None else over.shape(self.n_samples)[0], summary.width)
        )
        for positions, (nodes, values) in plan.summarise(steps, summary, over, draws):
            rows, cells = (
                row_of[nodes],
                slice(None) if over is not None else slice(positions[0], positions[-1] + 1),
            )
            result[rows[rows >= 0], cells] = values if rows.min() >= 0 else values[rows >= 0]
        return result
