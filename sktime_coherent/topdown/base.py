"""What the two top-down estimators share: everything but their parameters."""

from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sktime.forecasting.base import ForecastingHorizon

from sktime_coherent._adapter.any_forecaster import SeriesModel
from sktime_coherent._adapter.calendar import extend
from sktime_coherent._adapter.forecaster import SampleForecaster
from sktime_coherent._adapter.panel import Panel
from sktime_coherent._adapter.parameters import check_choice, check_count, draw_seed
from sktime_coherent._adapter.regressors import Regressors, read_regressors
from sktime_coherent._adapter.sales import Sales, read_sales
from sktime_coherent._parallel import one_blas_thread, run_tasks
from sktime_coherent._summaries import Summary
from sktime_coherent._typing import Array
from sktime_coherent.hierarchy.formula import Level, level_name
from sktime_coherent.topdown.ets import EtsParameters
from sktime_coherent.topdown.history import since_first_sale
from sktime_coherent.topdown.lattice import find_unit, smallest_sales
from sktime_coherent.topdown.nodes import Nodes
from sktime_coherent.topdown.selection import MAX_UPPER
from sktime_coherent.topdown.shares import fit_branch
from sktime_coherent.topdown.splitter import Splitter
from sktime_coherent.topdown.upper_draws import draw_branches
from sktime_coherent.topdown.upper_models import (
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
        "ets": EtsParameters,
        "series-model": SeriesModel,
    }
    _derived = ("_nodes", "_history")

    forecaster: Any
    hierarchy: str | None
    copula: str
    half_life: float | None
    use_regressors: bool
    sp: int | None
    return_totals: bool
    random_state: Any
    _members: list[Member]
    _fitted_length: int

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
        if self.half_life is not None and not (
            isinstance(self.half_life, int | float) and self.half_life > 0
        ):
            raise ValueError(
                f"half_life must be None or a positive number of periods, not {self.half_life!r}."
            )

    def _fit(self, y: pd.DataFrame, X: pd.DataFrame | None, fh: ForecastingHorizon | None) -> Self:
        self._check_parameters()
        self._seed = draw_seed(self.random_state)
        self._sales = read_sales(y, self._cutoff)
        self._regressors = None
        if X is not None and X.shape[1] and self.use_regressors:
            self._regressors = read_regressors(X, self._sales.bottom.keys, self._cutoff)
        requested = self._requested_levels(list(self._sales.bottom.keys))
        self._nodes = Nodes(self._sales, self.hierarchy, requested or [])
        levels = requested or self._nodes.choose_levels(self._sales)
        self._levels = levels if self._reconciles() else levels[-1:]
        self.upper_levels_ = [level_name(level, self._nodes.structure.names) for level in self._levels]
        self._take_in()
        self._fit_members()
        return self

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
        self._take_in()
        outgrown = update_params and len(self._history.calendar) >= _REFIT_GROWTH * self._fitted_length
        if outgrown or not upper_keys.equals(self._nodes.upper_keys(self._levels)):
            self._fit_members()
        else:
            self._members = [update_member(member, self._upper_data()) for member in self._members]

    def _derive(self) -> None:
        self._nodes = Nodes(self._sales, self.hierarchy, self._levels)
        self._take_in()

    def _take_in(self) -> None:
        """Work out what follows from the sales."""
        count = len(self._nodes.upper_keys(self._levels))
        if count > MAX_UPPER:
            raise ValueError(
                f"The upper levels {self.upper_levels_} hold {count:,} series. "
                f"The limit is {MAX_UPPER:,}. Choose coarser ones: the split takes care of all that lies below."
            )
        self._history = self._nodes.upper_history(self._sales, self._levels)

    def _fit_members(self) -> None:
        horizon = 1 if self._fh is None else int(self._steps(self._fh)[-1])
        data = self._upper_data()
        self._members = [
            fit_member(spec, data, self.sp, horizon, self._workers())
            for spec in member_specs(self.forecaster)
        ]
        self._fitted_length = len(data.calendar)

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
        structure = self._nodes.structure
        summing = structure.summing_matrix(self._nodes.forecast_levels(self._levels), of=self._levels[-1])
        with one_blas_thread():
            base = forecast_members(self._members, self._upper_data(regressors, int(steps[-1])))
            draws = draw_branches(base, summing.toarray(), steps, self.n_samples, self._seed)
        return self._split(draws, steps, summary)

    def _with_future(self, X: pd.DataFrame | None, steps: Array) -> Regressors | None:
        regressors, bottom = self._regressors, self._sales.bottom
        if regressors is not None:
            if X is not None:
                regressors = read_regressors(X, bottom.keys, self._cutoff, regressors)
            regressors.require(bottom.calendar, self._times(steps), bottom.keys)
        return regressors

    def _split(self, draws: Array, steps: Array, summary: Summary) -> Array:
        """Summarise all output series, from (branches, steps, samples) draws in the unit of `y`."""
        values, workers = self._sales.bottom.values, self._workers()
        unit = find_unit(smallest_sales(values), np.fmax.reduce(values, axis=1))
        splitter = Splitter(
            self._nodes.structure, self._levels[-1], self._nodes.output(self.return_totals)[0], self._seed
        )
        laws = run_tasks(
            lambda members: fit_branch(
                np.rint(values[members] / unit), self.half_life or 28, self.copula == "plackett"
            ),
            splitter.members,
            workers,
            "Estimating shares",
        )
        totals = np.rint(np.maximum(draws, 0) / unit)
        result = splitter.summarise(totals, steps, laws, np.zeros_like(steps), summary, workers)
        result *= unit**summary.degree
        return result
