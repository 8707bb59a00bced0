"""What the two top-down estimators share: everything but their parameters."""

from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sktime.forecasting.base import ForecastingHorizon

from sktime_coherent._core.draws.seeds import draw_seed
from sktime_coherent._core.draws.summaries import Summary
from sktime_coherent._core.hierarchy.formula import Level, level_name
from sktime_coherent._core.hierarchy.structure import Hierarchy
from sktime_coherent._core.items.adaptive import ShareModel, choose_sample, fit_shares
from sktime_coherent._core.items.data import WINDOW
from sktime_coherent._core.items.effects import ShareEffects
from sktime_coherent._core.items.store import ArrayStore, Store
from sktime_coherent._core.parallel import one_blas_thread, run_tasks
from sktime_coherent._core.parameters import check_choice, check_count
from sktime_coherent._core.series.availability import since_first_sale
from sktime_coherent._core.split.laws import Shares
from sktime_coherent._core.split.tasks import Splitter, as_counts
from sktime_coherent._core.typing import Array
from sktime_coherent._core.upper.auto.design import Terms
from sktime_coherent._core.upper.auto.model import AutoParameters
from sktime_coherent._core.upper.draws import draw_branches
from sktime_coherent._core.upper.ets.model import EtsParameters
from sktime_coherent._core.upper.selection import MAX_UPPER, choose_levels
from sktime_coherent._frames.calendar import extend, seasonal_period
from sktime_coherent._frames.covariates import CovariateSpec, choose_covariates, gather_covariates
from sktime_coherent._frames.nodes import Nodes
from sktime_coherent._frames.panel import Panel
from sktime_coherent._frames.regressors import Regressors, read_regressors
from sktime_coherent._frames.sales import Sales, read_sales
from sktime_coherent._sktime.forecaster import SampleForecaster
from sktime_coherent._sktime.series_model import SeriesModel
from sktime_coherent._sktime.upper import (
    Member,
    UpperData,
    fit_member,
    forecast_members,
    member_specs,
    update_member,
)

_REFIT_GROWTH = 1.25


class TopDownForecaster(SampleForecaster):
    """Forecasts some upper levels, and splits the draws of the lowest of them."""

    _tags: ClassVar[dict[str, Any]] = {"capability:exogenous": True, "capability:categorical_in_X": True}
    _stored_types: ClassVar[dict[str, type]] = {
        "panel": Panel,
        "sales": Sales,
        "regressors": Regressors,
        "auto": AutoParameters,
        "auto-terms": Terms,
        "ets": EtsParameters,
        "series-model": SeriesModel,
        "share-model": ShareModel,
        "share-effects": ShareEffects,
    }
    _derived = ("_nodes", "_store", "_history")

    forecaster: Any
    hierarchy: str | None
    copula: str
    shares: str
    half_life: float
    use_regressors: bool
    sp: int | None
    return_totals: bool
    random_state: Any
    _members: list[Member]
    _fitted_length: int
    _share_model: ShareModel | None
    _covariates: list[CovariateSpec]
    _regressors: Regressors | None
    _store: Store
    upper_selection_: pd.DataFrame | None

    def __rmul__(self, other: Any) -> Any:
        from sktime_coherent.topdown.pipeline import guarded  # sktime's pipelines are slow to import

        return guarded(super().__rmul__(other))

    def set_params(self, **params: Any) -> Self:
        """Set parameters. Those of an sktime `forecaster` go by names such as ``forecaster__sp``."""
        forecaster = params.get("forecaster", self.forecaster)
        nested = [name for name in params if name.startswith("forecaster__")]
        if nested and not hasattr(forecaster, "set_params"):
            raise ValueError(
                f"{nested[0]} needs one sktime forecaster, but forecaster is {forecaster!r}. "
                f"The parameters that can be set are {', '.join(self.get_param_names())}."
            )
        return super().set_params(**params)

    def _requested_levels(self, names: list[Any]) -> list[Level] | None:
        """The upper levels that the parameters name, the lowest last; None to choose them."""
        raise NotImplementedError

    def _reconciles(self) -> bool:
        return False

    def _check_parameters(self) -> None:
        member_specs(self.forecaster)
        check_choice("copula", self.copula, ["plackett", "independent"])
        check_choice("use_regressors", self.use_regressors, [True, False])
        check_choice("return_totals", self.return_totals, [True, False])
        check_count("n_samples", self.n_samples)
        if self.sp is not None:
            check_count("sp", self.sp)
        check_choice("shares", self.shares, ["adaptive", "static"])
        if not (isinstance(self.half_life, Real) and float(self.half_life) > 0):
            raise ValueError(f"half_life must be a positive number of periods, not {self.half_life!r}.")

    def _fit(self, y: pd.DataFrame, X: pd.DataFrame | None, fh: ForecastingHorizon | None) -> Self:
        self._check_parameters()
        sales = read_sales(y, self._cutoff)
        return self._fit_sales(sales, X, partial(ArrayStore, values=sales.bottom.values))

    def _fit_sales(self, sales: Sales, X: pd.DataFrame | None, store: Callable[[Hierarchy], Store]) -> Self:
        """Fit to `sales`, whose bottom values are read only through the `store`."""
        self._seed, self._sales, self._regressors = draw_seed(self.random_state), sales, None
        if X is not None and X.shape[1] and self.use_regressors:
            self._regressors = read_regressors(X, sales.bottom.keys, self._cutoff)
        self._fit_models(store)
        return self

    def _fit_models(self, store: Callable[[Hierarchy], Store]) -> None:
        requested, self.upper_selection_ = self._requested_levels(list(self._sales.bottom.keys)), None
        self._nodes = Nodes(self._sales, self.hierarchy, requested or [])
        self._store = store(self._nodes.structure)
        levels = requested or self._choose_levels()
        self._levels = levels if self._reconciles() else levels[-1:]
        self.upper_levels_ = [level_name(level, self._nodes.structure.names) for level in self._levels]
        self._take_in()
        self._fit_members()
        self._fit_shares()

    def _choose_levels(self) -> list[Level]:
        structure = self._nodes.structure
        longer = self._nodes.levels_with_long_history(self._sales)
        levels, candidates = choose_levels(structure, self._store.sums, self._period(), longer)
        names = pd.Index([level_name(level, structure.names) for level in structure.levels], name="level")
        self.upper_selection_ = pd.DataFrame(candidates, names)
        return levels

    def _period(self) -> int:
        return self.sp or seasonal_period(self._sales.bottom.calendar)

    def _learn(self, y: pd.DataFrame, X: pd.DataFrame | None, update_params: bool) -> None:
        earlier, upper_keys = self._sales, self._nodes.upper_keys(self._levels)
        self._sales = read_sales(y, self._cutoff, earlier)
        bottom = self._sales.bottom
        if self._regressors is not None:
            if X is not None:
                self._regressors = read_regressors(X, bottom.keys, self._cutoff, self._regressors)
            new = bottom.calendar[bottom.calendar > earlier.bottom.calendar[-1]]
            self._regressors.require(earlier.bottom.calendar, new, earlier.bottom.keys)
        if not self._nodes.describes(self._sales):
            self._nodes = Nodes(self._sales, self.hierarchy, self._levels)
        outgrown = update_params and len(bottom.calendar) >= _REFIT_GROWTH * self._fitted_length
        if outgrown or not upper_keys.equals(self._nodes.upper_keys(self._levels)):
            self._fit_models(partial(ArrayStore, values=bottom.values))
            return
        self._store = ArrayStore(self._nodes.structure, bottom.values)
        self._take_in()
        data = self._upper_data()
        self._members = [update_member(member, data) for member in self._members]

    def _derive(self) -> None:
        self._nodes = Nodes(self._sales, self.hierarchy, self._levels)
        self._store = ArrayStore(self._nodes.structure, self._sales.bottom.values)
        self._take_in()

    def _take_in(self) -> None:
        """Work out what follows from the sales."""
        count = len(self._nodes.upper_keys(self._levels))
        if count > MAX_UPPER:
            raise ValueError(
                f"The upper levels {self.upper_levels_} hold {count:,} series. The limit is "
                f"{MAX_UPPER:,}. Choose coarser ones: the split takes care of all that lies below."
            )
        self._history = self._nodes.upper_history(self._sales, self._store, self._levels)

    def _fit_members(self) -> None:
        horizon = 1 if self._fh is None else int(self._steps(self._fh)[-1])
        data = self._upper_data()
        self._members = [
            fit_member(spec, data, self.sp, horizon, self._workers())
            for spec in member_specs(self.forecaster)
        ]
        self._fitted_length = len(self._sales.bottom.calendar)

    def _upper_data(self, regressors: Regressors | None = None, horizon: int = 0) -> UpperData:
        regressors, history = regressors or self._regressors, self._history
        calendar = extend(history.calendar, horizon)
        design, names = np.zeros((1, len(calendar), 0)), list[str]()
        if regressors is not None:
            summing = self._nodes.structure.summing_matrix(self._nodes.forecast_levels(self._levels))
            design, names = regressors.design(
                self._sales.bottom.keys, summing, calendar, len(history.calendar)
            )
        return UpperData(since_first_sale(history.values), calendar, design, names)

    def _output_keys(self) -> pd.DataFrame:
        return self._nodes.output(self.return_totals)[1]

    def _summarise(self, steps: Array, X: pd.DataFrame | None, summary: Summary) -> Array:
        regressors = self._with_future(X, steps)
        return self._split(self._draw_branches(steps, regressors), steps, regressors, summary)

    def _draw_branches(self, steps: Array, regressors: Regressors | None) -> Array:
        structure, horizon = self._nodes.structure, int(steps[-1])
        n_branches = len(structure.nodes[self._levels[-1]])
        size = 8e-9 * horizon * (n_branches * (3 * self.n_samples + n_branches) + 3 * horizon)
        limit = self.get_config()["max_gb"]
        if size > limit:
            raise ValueError(
                f"{self.n_samples:,} paths of {n_branches:,} upper series over {horizon:,} steps need about "
                f"{size:,.1f} GB of memory, and the limit is {limit:g} GB. Use fewer samples, steps or upper "
                "series, or raise the limit with set_config(max_gb=...)."
            )
        summing = structure.summing_matrix(self._nodes.forecast_levels(self._levels), of=self._levels[-1])
        with one_blas_thread():
            base = forecast_members(self._members, self._upper_data(regressors, horizon))
            return draw_branches(base, summing.toarray(), steps, self.n_samples, self._seed)

    def _with_future(self, X: pd.DataFrame | None, steps: Array) -> Regressors | None:
        regressors, bottom = self._regressors, self._sales.bottom
        if regressors is not None:
            if X is not None:
                regressors = read_regressors(X, bottom.keys, self._cutoff, regressors)
            regressors.require(bottom.calendar, self._times(steps), bottom.keys)
        return regressors

    def _split(self, draws: Array, steps: Array, regressors: Regressors | None, summary: Summary) -> Array:
        """Summarise all output series, from (branches, steps, samples) draws in the unit of `y`."""
        splitter, workers = self._splitter(), self._workers()
        shares = self._shares(regressors, int(steps[-1]))
        laws = run_tasks(
            lambda series: shares.law(series, self._store.take(series)), splitter.members, workers, "Shares"
        )
        totals = as_counts(draws, self._store.unit)
        result = splitter.summarise(totals, steps, laws, shares.stages(steps), summary, workers)
        result *= self._store.unit**summary.degree
        return result

    def _splitter(self) -> Splitter:
        wanted = self._nodes.output(self.return_totals)[0]
        return Splitter(self._nodes.structure, self._levels[-1], wanted, self._seed)

    def _shares(self, regressors: Regressors | None, horizon: int) -> Shares:
        bottom, level = self._sales.bottom, self._levels[-1]
        past, branch_of = bottom.calendar[-WINDOW:], self._nodes.structure.groups[level]
        covariates = gather_covariates(
            regressors, self._covariates, bottom.keys, branch_of, extend(past, horizon), len(past)
        )
        surroundings = self._store.surroundings(level, covariates)
        return Shares(surroundings, self._share_model, self.half_life, self.copula == "plackett")

    def _fit_shares(self) -> None:
        self._share_model, self._covariates = None, []
        if self.shares == "static" or self._levels[-1] == self._nodes.structure.bottom:
            return
        self._covariates = choose_covariates(self._regressors, self._sales.bottom.calendar[-WINDOW:])
        surroundings = self._shares(self._regressors, 0).surroundings
        sample = choose_sample(surroundings.branch_of, surroundings.like_of)
        if len(sample):
            data = surroundings.around(sample, self._store.take(sample))
            with one_blas_thread():
                self._share_model = fit_shares(data, surroundings.like_of[sample], self._period())
