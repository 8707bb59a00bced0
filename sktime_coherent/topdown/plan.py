"""The steps from sales to draws of every node, which the local and the Dask run both carry out."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from sktime_coherent._core.draws.paths import PathMap
from sktime_coherent._core.draws.summaries import Summary
from sktime_coherent._core.hierarchy.formula import level_name
from sktime_coherent._core.hierarchy.structure import Hierarchy
from sktime_coherent._core.items.protocol import ItemForecast
from sktime_coherent._core.items.store import ArrayStore, Store
from sktime_coherent._core.memory import require_memory
from sktime_coherent._core.parallel import in_background, one_blas_thread
from sktime_coherent._core.split.adjust import round_at_random
from sktime_coherent._core.split.protocol import Expected
from sktime_coherent._core.split.tasks import Split, as_totals
from sktime_coherent._core.typing import Array
from sktime_coherent._core.upper.draws import draw_branches
from sktime_coherent._core.upper.follow import DRIVEN, follow_items
from sktime_coherent._core.upper.protocol import UpperData, UpperModel
from sktime_coherent._core.upper.selection import choose_levels
from sktime_coherent._frames.calendar import following
from sktime_coherent._frames.covariates import all_terms
from sktime_coherent._frames.given import Forecasts
from sktime_coherent._frames.nodes import Nodes
from sktime_coherent._frames.overrides import Planned
from sktime_coherent._frames.regressors import Regressors, read_regressors
from sktime_coherent._frames.sales import Sales, read_sales
from sktime_coherent._sktime.upper import upper_model
from sktime_coherent.topdown.given import run_with_given
from sktime_coherent.topdown.model_data import item_data, upper_data
from sktime_coherent.topdown.record import Options, RetailRecord, Series

_REFIT_GROWTH = 1.25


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
        nodes = options.nodes(sales)
        structure = nodes.structure
        store = (
            make_store(structure)
            if make_store
            else ArrayStore(structure, sales.bottom.values, options.workers)
        )
        terms = tuple(all_terms(regressors))
        record = RetailRecord(seed, sales, regressors, [()], None, len(calendar), terms)
        with one_blas_thread():
            outline, finish = options.items.begin(item_data(options, record, store, 0, horizon))
        record = replace(record, items=outline)
        if levels is None:
            period, longer = options.period(calendar), nodes.levels_with_long_history(sales)
            driven = (options.driven(record.items) or 0) > DRIVEN
            levels, candidates = choose_levels(
                structure, store.sums, period, longer, driven, options.own_items
            )
            names = pd.Index([level_name(level, structure.names) for level in structure.levels], name="level")
            selection = pd.DataFrame(candidates, names)
        record = replace(record, levels=levels if options.reconcile else levels[-1:], selection=selection)
        plan = cls(options, record, Series.of(sales, record.levels, nodes, store))
        with in_background(finish, options.workers) as items:
            if plan._upper_needs_items():
                plan = replace(plan, record=replace(record, items=items()))
            plan = plan.with_upper_refitted(horizon)
            return replace(plan, record=replace(plan.record, items=items()))

    @classmethod
    def restore(cls, options: Options, record: RetailRecord, nodes: Nodes | None = None) -> Self:
        """From a record with all its sales."""
        nodes = nodes or options.nodes(record.sales)
        store = ArrayStore(nodes.structure, record.sales.bottom.values, options.workers)
        return cls(options, record, Series.of(record.sales, record.levels, nodes, store))

    def with_items_refitted(self, horizon: int) -> Self:
        """With a new fit of the item model, and of the upper one if it is the default or its data changes."""
        record = replace(self.record, terms=tuple(all_terms(self.record.regressors)))
        items, data = self.options.items, item_data(self.options, record, self.series.store, 0, horizon)
        with one_blas_thread():
            plan = replace(self, record=replace(record, items=items.fit(data)))
        changed = items.explained(plan.record.items) or items.offsets(plan.record.items)
        is_ours = self.options.driven(plan.record.items) is not None
        return plan.with_upper_refitted(horizon) if changed or is_ours else plan

    def with_upper_refitted(self, horizon: int) -> Self:
        """With a new fit of the upper model."""
        upper = self.upper_model.fit(self.past_upper_data(), horizon, self.options.workers)
        return replace(self, record=replace(self.record, upper=upper))

    def updated(
        self, y: pd.DataFrame, X: pd.DataFrame | None, cutoff: pd.Index, horizon: int, refit: bool
    ) -> "Plan":
        """With new or corrected rows. A new upper series, or a history far longer than in fit, refits it."""
        record, nodes, earlier = self.record, self.series.nodes, self.record.sales.bottom
        regressors = record.regressors
        sales = read_sales(y, cutoff, record.sales, None if regressors is None else X, regressors)
        calendar = sales.bottom.calendar
        if regressors is not None:
            if X is not None:
                regressors = read_regressors(X, sales.bottom.keys, cutoff, regressors)
            regressors.require(
                earlier.calendar,
                sales.received_after(earlier.calendar[-1]),
                sales.on_time(earlier.keys),
                True,
            )
        if not nodes.describes(sales):
            nodes = self.options.nodes(sales)
        outgrown = refit and len(calendar) >= _REFIT_GROWTH * record.fitted_length
        if outgrown or not self.series.history.keys.equals(nodes.upper_keys(record.levels)):
            plan = self._fit(self.options, sales, regressors and regressors.relearned(), horizon, record.seed)
            return replace(
                plan, record=replace(plan.record, forecasts=record.forecasts, planned=record.planned)
            )
        record = replace(record, sales=sales, regressors=regressors)
        plan = Plan.restore(self.options, record, nodes)
        data = item_data(self.options, record, plan.series.store, 0, horizon)
        record = replace(record, items=self.options.items.update(record.items, data))
        plan = replace(plan, record=record)
        return replace(
            plan, record=replace(record, upper=plan.upper_model.update(record.upper, plan.past_upper_data()))
        )

    def with_forecasts(self, table: pd.DataFrame, exact: bool, past: pd.DataFrame | None) -> Self:
        """With users' forecasts or overrides, from frames that are `indexed`."""
        record, bottom = self.record, self.record.sales.bottom
        if self.options.items.driven(record.items) is None:
            raise ValueError('with_forecasts needs a model of each series. Leave out shares="static".')
        if not exact:
            return replace(
                self,
                record=replace(record, forecasts=(*record.forecasts, Forecasts.read(table, past, bottom))),
            )
        if past is not None:
            raise ValueError("Overrides hold whatever their past errors were, so they take no past.")
        planned = Planned.read(table, bottom, record.planned)
        planned.check(bottom)
        return replace(self, record=replace(record, planned=planned))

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
    def upper_model(self) -> UpperModel:
        """The model of the upper series."""
        return upper_model(self.options.forecaster, self.series.history.calendar, self.options.weights)

    def past_upper_data(self) -> UpperData:
        """The upper series as their model learns from them."""
        items = self.forecast_items(0) if self._upper_needs_items() else None
        return upper_data(self.options, self.record, self.series, 0, items)[0]

    def _upper_needs_items(self) -> bool:
        # The default learns only its weights in advance, which small offsets do not change.
        offsets = self.options.items.offsets(self.record.items)
        return offsets == "large" or bool(offsets and self.options.driven(self.record.items) is None)

    def forecast_items(self, horizon: int) -> ItemForecast:
        """The distribution of the bottom series, up to `horizon` steps ahead."""
        data = item_data(self.options, self.record, self.series.store, horizon)
        with one_blas_thread():
            return self.options.items.forecast(self.record.items, data)

    def summarise(
        self, steps: Array, summary: Summary, over: PathMap | None = None, draws: Array | None = None
    ) -> Iterator[tuple[Array, Any]]:
        """As `Split.run`. Any (branches, steps, samples) `draws` take the place of the upper model's."""
        record, (nodes, store, _) = self.record, self.series
        asked, is_given = steps, draws is None and (record.forecasts or record.planned)
        if is_given:
            reach = record.planned.reach(record.sales.bottom.calendar) if record.planned else 0
            steps = np.arange(1, max(steps[-1], reach) + 1)
        is_apart = draws is None and self._upper_is_apart()
        with in_background(partial(self._draw_upper, steps), self.options.workers * is_apart) as upper:
            items, wanted = self.forecast_items(int(steps[-1])), nodes.returned(self.options.return_totals)
            split = Split(nodes.structure, record.levels[-1], wanted, items.parts, items.laws, store.workers)
            expected = split.expected(steps)
            if draws is None:
                own = upper() if is_apart else self._draw_upper(steps, items, expected)
                draws = self._follow(*own, items, expected)
        if is_given:
            return run_with_given(self.options, record, self.series, items, draws, asked, summary, over)
        return split.run(as_totals(draws, expected, steps, record.seed), expected.unit, summary, over)

    def _upper_is_apart(self) -> bool:
        """Whether the upper series can be forecast beside the items, needing nothing of them."""
        regressors = self.record.regressors
        return (
            self.options.has_default_upper
            and not self.options.items.offsets(self.record.items)
            and (regressors is None or len(regressors.keys) == 1)
        )

    def _draw_upper(
        self, steps: Array, items: ItemForecast | None = None, expected: Expected | None = None
    ) -> tuple[Array, Array]:
        """(branches, steps, samples) reconciled draws of the lowest upper level, and which never sold."""
        record, nodes = self.record, self.series.nodes
        n_samples, horizon = self.options.n_samples, int(steps[-1])
        n_branches = len(nodes.structure.nodes[record.levels[-1]])
        require_memory(
            8 * horizon * (n_branches * (3 * n_samples + n_branches) + 3 * horizon),
            self.options.max_gb,
            f"{n_samples:,} paths of {n_branches:,} upper series over {horizon:,} steps",
            "Use fewer samples, steps or upper series",
        )
        summing = nodes.structure.summing_matrix(nodes.forecast_levels(record.levels), of=record.levels[-1])
        data, offsets = upper_data(self.options, record, self.series, horizon, items)
        with one_blas_thread():
            base = self.upper_model.forecast(record.upper, data)
            base = base._replace(mean=base.mean * offsets, sd=base.sd * offsets)
            is_new = np.zeros(len(data.history), bool)
            if items and expected and items.offsets is not None:
                # A series that has never sold has only its items to go by.
                is_new = np.asarray(~(data.history > 0).any(axis=1))
                base.mean[np.ix_(is_new, steps - 1)] = (summing @ expected.mean)[is_new]
                base.sd[np.ix_(is_new, steps - 1)] = np.sqrt(summing @ expected.variance)[is_new]
            return draw_branches(base, summing.toarray(), steps, n_samples, record.seed), is_new[-n_branches:]

    def _follow(self, draws: Array, is_new: Array, items: ItemForecast, expected: Expected) -> Array:
        """The branches' `draws`, moved towards what their items expect, in those items' unit."""
        if (driven := self.options.driven(self.record.items)) is not None:
            seen = len(self.record.sales.bottom.calendar) / len(self.series.history.calendar)
            draws = follow_items(draws, expected.mean, expected.variance, driven, seen * items.trust)
        if is_new.any():
            draws[is_new] = follow_items(draws[is_new], expected.mean[is_new], expected.variance[is_new], 1.0)
        return round_at_random(draws, expected.unit[:, None, None], np.array(0.5))
