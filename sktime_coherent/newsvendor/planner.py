"""OrderPlanner: orders of goods that keep and take time to arrive."""

import copy
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sktime.forecasting.base import BaseForecaster

from sktime_coherent._core.parameters import check_count
from sktime_coherent._core.series import units
from sktime_coherent._core.typing import Array
from sktime_coherent._frames.keys import bottom_mask, match_keys, read_keys, unite_keys
from sktime_coherent._frames.panel import read_rows
from sktime_coherent._sktime.estimator import DataTags, Estimator, data_tags
from sktime_coherent._sktime.forecaster import SampleForecaster
from sktime_coherent._sktime.paths import bottom_keys, map_paths
from sktime_coherent.newsvendor import stored
from sktime_coherent.newsvendor.imputer import CensoredDemandImputer
from sktime_coherent.newsvendor.items import ItemDemand
from sktime_coherent.newsvendor.mixture import DemandMixture
from sktime_coherent.newsvendor.options import known_afterwards
from sktime_coherent.newsvendor.pipeline import DemandPipeline
from sktime_coherent.newsvendor.placing import Call, Supply, horizon, last_time
from sktime_coherent.newsvendor.sampled import SampledForecaster
from sktime_coherent.newsvendor.terms import read_limits, read_terms
from sktime_coherent.topdown.forecaster import E2ETDForecaster


class OrderPlanner(Estimator):
    """Order goods that keep, from their sales, the stock on hand and the orders under way.

    Each allowed order is played on every draw of demand, with the orders that will follow it, and the
    cheapest is chosen. Every term from `lead_time` to `unit_volume` is one value, or a Series or dict by the
    keys. A Series may be indexed by only some of them.

    Parameters
    ----------
    forecaster : sktime forecaster, optional
        Any that gives draws or quantiles. Unless it reads stock-outs itself, it learns from the demand
        that `CensoredDemandImputer` completes. The default is the item model of `E2ETDForecaster`. If `X`
        records stock-outs, half of the draws are `ICGPSNewsvendor`'s.
    lead_time : int, default 0
        An order is on the shelf at the start of step ``lead_time + 1``.
    review_period : int, default 1
        Periods from one order to the next.
    holding_cost : float, default 1
        Of each unit that is left after a period.
    shortage_cost : float, default 9
        Once for each unit lost. With `backorders`, for each unit owed after a period.
    fill_rate : float, optional
        In place of the cheapest order, the least that is expected to meet this share of demand from stock.
    backorders : bool, default False
        Whether customers wait. Otherwise demand that is not met is lost.
    shelf_life : int, optional
        The periods in which a unit can be sold, from its arrival. The oldest sells first.
    waste_cost : float, default 0
        Of each unit that expires, usually its purchase price.
    pack_size : float, optional
        Orders are its multiples. By default they are multiples of the unit of the sales.
    min_order, max_order : float, optional
        An order is none at all, or lies between them.
    budget : float, optional
        What the orders of one call may cost together. A Series by some keys gives each group its own.
    unit_cost : float, default 1
        What a unit takes of the budget.
    capacity : float, optional
        The room for the orders and the stock expected at their arrival, shared like the budget.
    unit_volume : float, default 1
        What a unit takes of the capacity.
    stockout, stock : str or None, default "stockout" and None
        The column of `X` that flags sold-out periods, or that holds the stock that was on offer. See
        `ICGPSNewsvendor`.
    n_samples : int, default 1000
        Draws of demand. A forecaster that you pass keeps its own number, if it has draws.
    n_jobs : int, optional
        Threads, likewise.
    random_state : int, numpy generator or None, default 0
        Likewise.

    Attributes
    ----------
    forecaster_ : sktime forecaster
        The fitted forecaster of demand, with every predict method.

    References
    ----------
    Zipkin (2008), Old and new methods for lost-sales inventory systems, Operations Research 56(5).
    van Jaarsveld and Arts, Projected inventory level policies for lost sales inventory systems.

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> from sktime_coherent import OrderPlanner
    >>> sales = pd.Series(np.random.default_rng(0).poisson(10, 200), pd.date_range("2025-01-01", periods=200))
    >>> planner = OrderPlanner(lead_time=2, holding_cost=0.2, shortage_cost=1, pack_size=12).fit(sales)
    >>> [planner.order(on_hand=stock, on_order=[0, 12]).item() for stock in (8, 60)]
    [12.0, 0.0]
    """

    _tags: ClassVar[dict[str, Any]] = {
        "authors": "sktime-coherent developers",
        "maintainers": "sktime-coherent developers",
    }
    _config: ClassVar[dict[str, Any]] = {"max_gb": 4.0}
    _format = stored.PLANNER
    _record: stored.PlannerRecord

    def __init__(
        self,
        forecaster: Any = None,
        *,
        lead_time: Any = 0,
        review_period: Any = 1,
        holding_cost: Any = 1,
        shortage_cost: Any = 9,
        fill_rate: Any = None,
        backorders: Any = False,
        shelf_life: Any = None,
        waste_cost: Any = 0,
        pack_size: Any = None,
        min_order: Any = None,
        max_order: Any = None,
        budget: Any = None,
        unit_cost: Any = 1,
        capacity: Any = None,
        unit_volume: Any = 1,
        stockout: str | None = "stockout",
        stock: str | None = None,
        n_samples: int = 1000,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.forecaster = forecaster
        self.lead_time = lead_time
        self.review_period = review_period
        self.holding_cost = holding_cost
        self.shortage_cost = shortage_cost
        self.fill_rate = fill_rate
        self.backorders = backorders
        self.shelf_life = shelf_life
        self.waste_cost = waste_cost
        self.pack_size = pack_size
        self.min_order = min_order
        self.max_order = max_order
        self.budget = budget
        self.unit_cost = unit_cost
        self.capacity = capacity
        self.unit_volume = unit_volume
        self.stockout = stockout
        self.stock = stock
        self.n_samples = n_samples
        self.n_jobs = n_jobs
        self.random_state = random_state
        super().__init__()

    def fit(self, y: pd.DataFrame | pd.Series, X: pd.DataFrame | pd.Series | None = None) -> Self:
        """Learn demand.

        Parameters
        ----------
        y : pandas.DataFrame or pandas.Series
            Sales: one column, indexed by any keys and then time.
        X : pandas.DataFrame, optional
            Stock-out flags, and covariates that are known in advance.

        Returns
        -------
        self
        """
        X = _checked(y, X)
        keys, tallies = _tallies(y, None)
        terms = read_terms(self.get_params(deep=False), keys, units.read_units(tallies))
        read_limits(self.get_params(deep=False), keys)
        model = self.demand_model(() if X is None else X.columns)
        model.fit(_usable(y, model), X=X, fh=np.arange(1, horizon(terms) + 1))
        self._keep(model, keys, tallies, _known_until(model, X, None))
        return self

    def update(
        self,
        y: pd.DataFrame | pd.Series,
        X: pd.DataFrame | pd.Series | None = None,
        update_params: bool = True,
    ) -> Self:
        """Take in new or corrected periods, or new series. If it fails, the planner is as it was.

        Parameters
        ----------
        y, X
            As in `fit`.
        update_params : bool, default True
            As in the forecaster's own `update`.

        Returns
        -------
        self
        """
        X, model, record = _checked(y, X), copy.copy(self.forecaster_), self._record
        if X is not None and self._reads(X.columns) and not data_tags(model).known_afterwards:
            raise ValueError(
                f"X has the column {self.stock or self.stockout!r}, which it lacked in fit. Fit again with "
                "it, all False if nothing had sold out."
            )
        model.update(_usable(y, model), X=X, update_params=update_params)
        known_until = (
            record.known_until if record.known_until is None else _known_until(model, X, record.known_until)
        )
        self._keep(model, *_tallies(y, record), known_until)
        return self

    def order(
        self,
        on_hand: Any,
        on_order: Any = None,
        X: Any = None,
        *,
        due: Any = True,
        budget: Any = None,
        capacity: Any = None,
    ) -> pd.Series:
        """What to order now.

        Parameters
        ----------
        on_hand : float, pandas.Series, dict or pandas.DataFrame
            The stock of every series at the end of the last period of the sales; a backlog is negative. With
            a shelf life it is taken to have come in that period, unless it is a frame whose column k holds
            what can be sold for k more periods.
        on_order : pandas.DataFrame or pandas.Series, optional
            A row for each series with orders under way, whose column k arrives at the start of step k. Times
            may stand for steps. Or a Series by the keys and then the step or time; for one series, a list.
        X : pandas.DataFrame, optional
            The covariates of at least ``lead_time + review_period`` steps, if not given before.
        due : bool, pandas.Series or dict, default True
            The series that may order now. The others get 0.
        budget, capacity : float or pandas.Series, optional
            For this call, in place of the planner's.

        Returns
        -------
        pandas.Series
            Indexed by the keys.
        """
        return self._place(Call(on_hand, on_order, None, due, budget, capacity), X, False)["order"]

    def plan(
        self,
        on_hand: Any,
        on_order: Any = None,
        X: Any = None,
        *,
        orders: Any = None,
        due: Any = True,
        budget: Any = None,
        capacity: Any = None,
    ) -> pd.DataFrame:
        """What to order now, and what to expect of it in the review period that begins with its arrival.

        Parameters
        ----------
        on_hand, on_order, X, due, budget, capacity
            As in `order`.
        orders : float, pandas.Series or dict, optional
            Your own orders, to be described in place of the planner's.

        Returns
        -------
        pandas.DataFrame
            Indexed by the keys, with the columns "order"; "demand"; "fill_rate", the share of it met from
            stock; "service_level", the chance that a period's demand is met in full; "stock", the mean left
            after a period; "waste", the units of the order that will expire; "cost", of holding, shortage
            and that waste; "stock_at_arrival", beside the order; and "short_before", the demand that is
            not met from stock before it arrives.
        """
        return self._place(Call(on_hand, on_order, orders, due, budget, capacity), X, True)

    @property
    def is_fitted(self) -> bool:
        """Whether `fit` has been called."""
        return "_record" in vars(self)

    @property
    def forecaster_(self) -> Any:
        """The fitted forecaster of demand."""
        self.check_is_fitted()
        return self._record.forecaster

    def demand_model(self, columns: Any) -> Any:
        """The forecaster that `fit` uses for an `X` with these `columns`, not yet fitted."""
        check_count("n_samples", self.n_samples)
        shared = {"n_jobs": self.n_jobs, "random_state": self.random_state}

        def with_draws(model: Any) -> Any:
            if isinstance(model, DemandPipeline):
                return DemandPipeline(model.imputer.clone(), with_draws(model.forecaster))
            if not isinstance(model, BaseForecaster):
                raise ValueError(f"forecaster must be an sktime forecaster or None, not {model!r}.")
            is_ours = isinstance(model, SampleForecaster)
            return model.clone() if is_ours else SampledForecaster(model, self.n_samples, **shared)

        if self.forecaster is None:
            model: Any = ItemDemand(upper="total", n_samples=self.n_samples, **shared)
            if self._reads(columns):
                model = DemandMixture(
                    stockout=self.stockout, stock=self.stock, n_samples=self.n_samples, **shared
                )
            return model.set_config(max_gb=self.get_config()["max_gb"])
        model = with_draws(self.forecaster)
        if self._reads(columns) and not data_tags(model).known_afterwards:
            return CensoredDemandImputer(self.stockout, stock=self.stock, **shared) * model
        return model

    def data_tags(self) -> DataTags:
        """How this estimator reads a table: as its forecaster does, unless the series share a limit."""
        tags = data_tags(self.demand_model(known_afterwards(self.get_params(deep=False))))
        unlimited = self.budget is None and self.capacity is None
        return tags._replace(independent_series=tags.independent_series and unlimited)

    def _reads(self, columns: Any) -> bool:
        """Whether stock-outs are to be read. Only the default column may be absent."""
        return self.stock is not None or (
            self.stockout is not None and (self.stockout != "stockout" or self.stockout in columns)
        )

    def _keep(self, model: Any, keys: pd.DataFrame, tallies: Array, known_until: pd.Index | None) -> None:
        series = bottom_keys(model)
        own = tallies if series.equals(keys) else tallies[match_keys(series, keys)]
        self._restore(stored.PlannerRecord(model, series, own, known_until))

    def _restore(self, record: stored.PlannerRecord) -> None:
        terms = read_terms(self.get_params(deep=False), record.keys, units.read_units(record.tallies))
        self._record, self._terms = record, terms

    def _labels(self, attributes: dict[str, Any]) -> None:
        return None

    def _place(self, call: Call, X: Any, describe: bool) -> pd.DataFrame:
        model, record, X = self.forecaster_, self._record, None if X is None else pd.DataFrame(X)
        known_until = None if record.known_until is None else _known_until(model, X, record.known_until)
        supply = Supply(self.get_params(deep=False), record.keys, self._terms, model.cutoff, known_until)
        return supply.table(call, lambda over: map_paths(model, int(over.n_steps.max()), X, over), describe)

    @classmethod
    def get_test_params(cls, parameter_set: str = "default") -> list[dict[str, Any]]:
        """Return parameters for sktime's conformance tests."""
        return [{"n_samples": 20}, {"forecaster": E2ETDForecaster(n_samples=20), "lead_time": 2}]


def _checked(y: Any, X: Any) -> pd.DataFrame | None:
    """`X` as a data frame."""
    if not isinstance(y, pd.DataFrame | pd.Series) or np.shape(y)[1:] not in ((), (1,)):
        raise ValueError("y must be the sales: a pandas Series, or a DataFrame with one column.")
    if not (X is None or isinstance(X, pd.DataFrame | pd.Series)):
        raise ValueError(f"X must be a pandas DataFrame, not a {type(X).__name__}.")
    return None if X is None else pd.DataFrame(X)


def _usable(y: pd.DataFrame | pd.Series, model: Any) -> pd.DataFrame | pd.Series:
    """Without its totals, if the `model` would take them for series to order."""
    if not data_tags(model).independent_series:
        return y
    keys, series = read_keys(y.index, "y")
    return y if (is_bottom := bottom_mask(keys)).all() else y[is_bottom[series]]


def _tallies(y: pd.DataFrame | pd.Series, earlier: stored.PlannerRecord | None) -> tuple[pd.DataFrame, Array]:
    """The keys of all series so far, and the tallies of their sales."""
    rows = read_rows(y.index, like=earlier and earlier.forecaster.cutoff)
    sales = rows.panel(rows.numbers(y if y.ndim == 1 else y.iloc[:, 0]), np.nan).values
    if earlier is None:
        is_bottom = bottom_mask(rows.keys)
        return rows.keys[is_bottom].reset_index(drop=True), units.tally(sales)[is_bottom]
    keys, old, new = unite_keys(earlier.keys, rows.keys, "y")
    tallies = np.zeros((len(keys), earlier.tallies.shape[1]))
    tallies[old] = earlier.tallies
    tallies[new] = units.tally(sales, earlier=tallies[new])
    return keys, tallies


def _known_until(model: Any, X: pd.DataFrame | None, earlier: pd.Index | None) -> pd.Index | None:
    """The last time of the covariates, among those in `X` and the `earlier` ones."""
    if X is None or X.empty or set(X.columns) <= set(data_tags(model).known_afterwards):
        return earlier
    return last_time(X.index.unique(-1), model.cutoff, earlier)
