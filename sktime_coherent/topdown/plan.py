"""The steps from sales to draws of every node, which the local and the Dask run both carry out."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from sktime_coherent._core.hierarchy.formula import Level, level_name
from sktime_coherent._core.hierarchy.structure import Hierarchy
from sktime_coherent._core.items.data import WINDOW
from sktime_coherent._core.items.protocol import ItemData, ItemModel, Shares
from sktime_coherent._core.items.store import ArrayStore, Store
from sktime_coherent._core.memory import require_memory
from sktime_coherent._core.parallel import one_blas_thread
from sktime_coherent._core.series.availability import since_first_sale
from sktime_coherent._core.split.tasks import Split, as_counts
from sktime_coherent._core.typing import Array
from sktime_coherent._core.upper.draws import draw_branches
from sktime_coherent._core.upper.protocol import UpperData, UpperModel
from sktime_coherent._core.upper.selection import MAX_UPPER, choose_levels
from sktime_coherent._frames.calendar import as_datetimes, extend, following, seasonal_period
from sktime_coherent._frames.covariates import CovariateSpec, choose_covariates, gather_covariates
from sktime_coherent._frames.nodes import Nodes
from sktime_coherent._frames.panel import Panel
from sktime_coherent._frames.regressors import Regressors, read_regressors
from sktime_coherent._frames.sales import Sales, read_sales
from sktime_coherent._sktime.upper import upper_model

_REFIT_GROWTH = 1.25


class Options(NamedTuple):
    """An estimator's checked parameters."""

    forecaster: Any
    items: ItemModel
    hierarchy: str | None
    levels: Callable[[list[Any]], list[Level] | None]
    """From the names of the keys to the upper levels that were asked for, the lowest last; None to choose."""
    reconcile: bool
    use_regressors: bool
    sp: int | None
    n_samples: int
    return_totals: bool
    workers: int
    max_gb: float


@dataclass(frozen=True, eq=False)
class RetailRecord:
    """All that a retail estimator keeps of its fit."""

    seed: int
    sales: Sales
    regressors: Regressors | None
    levels: list[Level]
    """The upper levels, the lowest last."""
    selection: pd.DataFrame | None
    """Why those were chosen, if they were."""
    fitted_length: int
    upper: Any = None
    """The state of the upper model."""
    covariates: tuple[CovariateSpec, ...] = ()
    items: Any = None
    """The state of the item model."""


class Series(NamedTuple):
    """What follows from the sales."""

    nodes: Nodes
    store: Store
    history: Panel
    """Of the upper series."""

    @classmethod
    def of(cls, sales: Sales, levels: list[Level], nodes: Nodes, store: Store | None = None) -> Self:
        """Sum the upper series. By default the bottom series are in `sales`."""
        if (count := len(nodes.upper_keys(levels))) > MAX_UPPER:
            names = [level_name(level, nodes.structure.names) for level in levels]
            raise ValueError(
                f"The upper levels {names} hold {count:,} series. The limit is "
                f"{MAX_UPPER:,}. Choose coarser ones: the split takes care of all that lies below."
            )
        store = store or ArrayStore(nodes.structure, sales.bottom.values)
        return cls(nodes, store, nodes.upper_history(sales, store, levels))


@dataclass(frozen=True, eq=False)
class Plan:
    """A fitted hierarchy. It reads the bottom series' history only through its store."""

    options: Options
    record: RetailRecord
    series: Series

    @classmethod
    def fit(
        cls,
        options: Options,
        sales: Sales,
        X: pd.DataFrame | None,
        horizon: int,
        seed: int,
        make_store: Callable[[Hierarchy], Store] | None = None,
    ) -> Self:
        """Choose the upper levels, and fit their model and that of the items."""
        regressors = None
        if X is not None and X.shape[1] and options.use_regressors:
            regressors = read_regressors(X, sales.bottom.keys, sales.bottom.calendar[-1:], feed=sales.feed)
        return cls._fit(options, sales, regressors, horizon, seed, make_store)

    @classmethod
    def _fit(
        cls,
        options: Options,
        sales: Sales,
        regressors: Regressors | None,
        horizon: int,
        seed: int,
        make_store: Callable[[Hierarchy], Store] | None = None,
    ) -> Self:
        levels, selection, calendar = options.levels(list(sales.bottom.keys)), None, sales.bottom.calendar
        nodes = Nodes(sales, options.hierarchy, levels or [])
        structure = nodes.structure
        store = (make_store or partial(ArrayStore, values=sales.bottom.values))(structure)
        if levels is None:
            period, longer = options.sp or seasonal_period(calendar), nodes.levels_with_long_history(sales)
            levels, candidates = choose_levels(structure, store.sums, period, longer)
            names = pd.Index([level_name(level, structure.names) for level in structure.levels], name="level")
            selection = pd.DataFrame(candidates, names)
        levels = levels if options.reconcile else levels[-1:]
        covariates = tuple(choose_covariates(regressors, calendar[-WINDOW:]))
        record = RetailRecord(
            seed, sales, regressors, levels, selection, len(calendar), covariates=covariates
        )
        plan = cls(options, record, Series.of(sales, levels, nodes, store))
        upper = plan.upper_model.fit(plan.upper_data(0), horizon, options.workers)
        with one_blas_thread():
            items = options.items.fit(plan.item_data(0))
        return replace(plan, record=replace(record, upper=upper, items=items))

    def updated(
        self, y: pd.DataFrame, X: pd.DataFrame | None, cutoff: pd.Index, horizon: int, refit: bool
    ) -> "Plan":
        """With new or corrected rows. A new upper series, or a history far longer than in fit, refits it."""
        record, nodes, earlier = self.record, self.series.nodes, self.record.sales.bottom
        sales, regressors = read_sales(y, cutoff, record.sales), record.regressors
        calendar = sales.bottom.calendar
        if regressors is not None:
            if X is not None:
                regressors = read_regressors(X, sales.bottom.keys, cutoff, regressors)
            regressors.require(
                earlier.calendar, sales.received_after(earlier.calendar[-1]), earlier.keys, True
            )
        if not nodes.describes(sales):
            nodes = Nodes(sales, self.options.hierarchy, record.levels)
        outgrown = refit and len(calendar) >= _REFIT_GROWTH * record.fitted_length
        if outgrown or not self.series.history.keys.equals(nodes.upper_keys(record.levels)):
            return self._fit(self.options, sales, regressors and regressors.relearned(), horizon, record.seed)
        record = replace(record, sales=sales, regressors=regressors)
        plan = Plan(self.options, record, Series.of(sales, record.levels, nodes))
        return replace(
            plan, record=replace(record, upper=plan.upper_model.update(record.upper, plan.upper_data(0)))
        )

    def with_future(self, X: pd.DataFrame | None, steps: Array) -> Self:
        """With the regressors of the `steps`, which must be known by now."""
        regressors, bottom = self.record.regressors, self.record.sales.bottom
        if regressors is None:
            return self
        if X is not None:
            regressors = read_regressors(X, bottom.keys, bottom.calendar[-1:], regressors)
        regressors.require(
            bottom.calendar, following(bottom.calendar, int(steps[-1]))[steps - 1], bottom.keys
        )
        return replace(self, record=replace(self.record, regressors=regressors))

    @property
    def output_keys(self) -> pd.DataFrame:
        """The keys of the series that are returned, in order."""
        return self.series.nodes.output(self.options.return_totals)[1]

    @property
    def period(self) -> int:
        """The length of the season."""
        return self.options.sp or seasonal_period(self.record.sales.bottom.calendar)

    @property
    def upper_model(self) -> UpperModel:
        """The model of the upper series."""
        return upper_model(self.options.forecaster, self.series.history.calendar)

    def upper_data(self, horizon: int) -> UpperData:
        """The upper series, with their regressors up to `horizon` steps ahead."""
        record, (nodes, _, history) = self.record, self.series
        calendar = extend(history.calendar, horizon)
        design, names = np.zeros((1, len(calendar), 0)), list[str]()
        if record.regressors is not None:
            summing = nodes.structure.summing_matrix(nodes.forecast_levels(record.levels))
            design, names = record.regressors.design(
                record.sales.bottom.keys, summing, calendar, len(history.calendar)
            )
        return UpperData(since_first_sale(history.values), design, names, as_datetimes(calendar), self.period)

    def item_data(self, horizon: int) -> ItemData:
        """The bottom series, with their covariates up to `horizon` steps ahead."""
        record, store, bottom = self.record, self.series.store, self.record.sales.bottom
        past, level = bottom.calendar[-WINDOW:], record.levels[-1]
        calendar, branch_of = extend(past, horizon), store.hierarchy.groups[level]
        covariates = gather_covariates(
            record.regressors, record.covariates, bottom.keys, branch_of, calendar, len(past)
        )
        return ItemData(store, level, covariates, as_datetimes(calendar), self.period)

    def draw_branches(self, steps: Array) -> Array:
        """(branches, steps, samples) reconciled draws of the lowest upper level."""
        record, nodes, n_samples, horizon = (
            self.record,
            self.series.nodes,
            self.options.n_samples,
            int(steps[-1]),
        )
        n_branches = len(nodes.structure.nodes[record.levels[-1]])
        require_memory(
            8 * horizon * (n_branches * (3 * n_samples + n_branches) + 3 * horizon),
            self.options.max_gb,
            f"{n_samples:,} paths of {n_branches:,} upper series over {horizon:,} steps",
            "Use fewer samples, steps or upper series",
        )
        summing = nodes.structure.summing_matrix(nodes.forecast_levels(record.levels), of=record.levels[-1])
        with one_blas_thread():
            base = self.upper_model.forecast(record.upper, self.upper_data(horizon))
            return draw_branches(base, summing.toarray(), steps, n_samples, record.seed)

    def split(self, draws: Array, steps: Array) -> tuple[Split, Shares]:
        """The work of splitting (branches, steps, samples) `draws`, and the source of the branches' laws."""
        record, (nodes, store, _) = self.record, self.series
        shares = self.options.items.shares(record.items, self.item_data(int(steps[-1])))
        wanted, totals = nodes.output(self.options.return_totals)[0], as_counts(draws, store.unit)
        return Split(
            nodes.structure, record.levels[-1], wanted, totals, steps, shares.stages(steps), record.seed
        ), shares
