"""ICGPSNewsvendor: orders and demand forecasts from sales that stock-outs have censored."""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sktime.forecasting.base import ForecastingHorizon

from sktime_coherent._core.demand import bank
from sktime_coherent._core.demand.completion import complete
from sktime_coherent._core.demand.forecast import DemandForecast, Engine
from sktime_coherent._core.demand.state import FilterState
from sktime_coherent._core.draws.paths import PathMap
from sktime_coherent._core.draws.seeds import draw_seed
from sktime_coherent._core.draws.summaries import MEAN, Summary
from sktime_coherent._core.inventory.newsvendor import PathRule, myopic, place_orders
from sktime_coherent._core.parameters import check_choice, check_count
from sktime_coherent._core.series.availability import last_periods
from sktime_coherent._core.typing import Array
from sktime_coherent._frames.calendar import following, span
from sktime_coherent._frames.ledger import Ledger
from sktime_coherent._frames.long import long_index
from sktime_coherent._frames.panel import read_rows
from sktime_coherent._frames.per_series import per_series
from sktime_coherent._frames.stock import key_index
from sktime_coherent._sktime.estimator import DataTags
from sktime_coherent._sktime.forecaster import SampleForecaster
from sktime_coherent.newsvendor import stored
from sktime_coherent.newsvendor.options import known_afterwards, read_columns, read_flow, read_rules
from sktime_coherent.newsvendor.pooling import UNPOOLED, Pooler, series_blocks


class ICGPSNewsvendor(SampleForecaster):
    """Order perishable stock from sales that stock-outs have censored.

    A pre-trained conditional flow turns each series' history of sales and stock-outs into the law of its
    demand. `predict` gives the order for each
    period. The other predict methods describe demand, not sales. `fit` and `update` take no gradient step.

    Parameters
    ----------
    underage_cost, overage_cost : float, pandas.Series or dict, default 9 and 1
        The cost of a unit short, and of a unit left over. A Series is indexed by some or all of the keys.
        The service level is ``underage / (underage + overage)``.
    stockout : str or None, default "stockout"
        The column of `X` that flags sold-out periods. A missing flag means not sold out. Nothing is
        censored if this or `X` is None. Flags after the last period of `y` are never read.
    stock : str, optional
        A column of `X` with the stock that was on offer, read in place of the flags.
    hours_out : str, optional
        A column of `X` with the time without stock. Any such time marks a stock-out, and how long it was
        tells how much was lost.
    opening_hours : float, optional
        With `hours_out`: the selling time of a period, in the same unit.
    strict : bool, default False
        Whether a flag means demand > sales, as in the paper, and not demand >= sales.
    covariates : "auto", list or None, default "auto"
        Columns of `X` that are known in advance, such as promotions. "auto" takes all other columns.
    pooled : bool, default True
        Whether series learn the effects of covariates and the yearly pattern from each other, and from
        earlier years. With False, a series' result depends on its own rows alone.
    policy : {"myopic", "path"}, default "myopic"
        "myopic" orders the service-level quantile of the period's own demand. "path" is the paper's: it
        draws one path of past and future demand that agrees with every stock-out, and orders its quantile.
        Under both, an unlikely run of stock-outs lifts the order above what that run sold.
    lookahead : int, default 100
        The future periods on the path of ``policy="path"``.
    max_order : float, pandas.Series or dict, optional
        A cap on each order.
    unit : "auto" or float, default "auto"
        The step between possible values: 1 for counts, 0 for any fraction. "auto" reads it off each series.
        A series whose sales are no multiples of it keeps its own, but is ordered in multiples of it.
    sp : int, optional
        Periods in the season. By default a week of days, a day of hours, or a year.
    model : {"light", "chronos"}, path or DemandFlow, default "light"
        "light" has a head for days and less, and one for weeks and more. "chronos" is ChronosFlow, which
        downloads ``amazon/chronos-2``. See `meta_train` for your own.
    device : str, default "cpu"
        Where Chronos-2 runs, such as "cuda". Append ":bfloat16" for half precision.
    n_samples : int, default 1000
        Draws behind `predict_samples`, `predict_proba` and `predict_var`. Quantiles are exact.
    n_jobs : int, optional
        Threads. By default, sktime's or joblib's setting, else all cores.
    random_state : int, numpy generator or None, default 0

    Attributes
    ----------
    service_level_ : pandas.Series
        Each series' critical quantile.
    unit_ : pandas.Series
        Each series' step between possible values; 0 for none.

    References
    ----------
    In-context generative posterior sampling: arXiv 2605.14840.

    Examples
    --------
    >>> import pandas as pd
    >>> from sktime_coherent import ICGPSNewsvendor
    >>> sales = pd.Series([8, 10, 10, 7, 10, 10, 9, 10], pd.date_range("2025-03-03", periods=8))
    >>> flags = pd.DataFrame({"stockout": sales == 10})
    >>> model = ICGPSNewsvendor(underage_cost=9, overage_cost=1).fit(sales, X=flags, fh=1)
    >>> bool(model.predict().iloc[0] > 10)
    True
    """

    _tags: ClassVar[dict[str, Any]] = {"capability:exogenous": True, "capability:categorical_in_X": True}
    _format = stored.NEWSVENDOR
    _record: stored.NewsvendorRecord

    def __init__(
        self,
        underage_cost: Any = 9,
        overage_cost: Any = 1,
        *,
        stockout: str | None = "stockout",
        stock: str | None = None,
        hours_out: str | None = None,
        opening_hours: float | None = None,
        strict: bool = False,
        covariates: Any = "auto",
        pooled: bool = True,
        policy: str = "myopic",
        lookahead: int = 100,
        max_order: Any = None,
        unit: str | float = "auto",
        sp: int | None = None,
        model: Any = "light",
        device: str = "cpu",
        n_samples: int = 1000,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.underage_cost = underage_cost
        self.overage_cost = overage_cost
        self.stockout = stockout
        self.stock = stock
        self.hours_out = hours_out
        self.opening_hours = opening_hours
        self.strict = strict
        self.covariates = covariates
        self.pooled = pooled
        self.policy = policy
        self.lookahead = lookahead
        self.max_order = max_order
        self.unit = unit
        self.sp = sp
        self.model = model
        self.device = device
        self.n_samples = n_samples
        self.n_jobs = n_jobs
        self.random_state = random_state
        super().__init__()

    def predict(self, fh: Any = None, X: Any = None) -> Any:
        """The order to place for each period, whose stock lasts for that period alone.

        Parameters
        ----------
        fh : int, list or ForecastingHorizon, optional
            The steps or times to order for, if not given before.
        X : pandas.DataFrame, optional
            The covariates at those times, if not given before.

        Returns
        -------
        pandas.DataFrame or pandas.Series, like `y`
        """
        return super().predict(fh=fh, X=X)

    def predict_demand(self, fh: Any = None, X: Any = None) -> Any:
        """The mean demand of each period.

        Parameters
        ----------
        fh, X
            As in `predict`.

        Returns
        -------
        pandas.DataFrame or pandas.Series, like `y`
        """
        if self._column_models is not None:
            return pd.concat([model.predict_demand(fh, X) for model in self._column_models], axis=1)
        steps = self._asked_steps(fh)
        self._check_size(len(steps), 1)
        mean = self._summarise(steps, self._given_X(X), MEAN)
        return self._like_y(pd.DataFrame(mean.reshape(-1, 1), self._index(steps), self._variable))

    def completed_history(self) -> pd.DataFrame:
        """The history so far, with a draw of the demand of each sold-out period.

        Returns
        -------
        pandas.DataFrame
            The columns "sales", "stockout" and "demand", for every series and period.
        """
        self.check_is_fitted()
        ledger, days = self._record.ledger, self._record.filtered.history.read()
        demand = complete(self._engine(), days, self._record.filtered.rules, ledger.seeds(self._record.seed))
        columns = {"sales": days.sales.ravel(), "stockout": days.sold_out.ravel(), "demand": demand.ravel()}
        return pd.DataFrame(columns, long_index(ledger.keys, ledger.calendar, self._index_names))

    @property
    def service_level_(self) -> pd.Series:
        """Each series' critical quantile."""
        return self._by_series("service_level", self._levels)

    @property
    def unit_(self) -> pd.Series:
        """Each series' step between possible values; 0 for none."""
        return self._by_series("unit", self._record.filtered.units)

    def _by_series(self, name: str, values: Array) -> pd.Series:
        return pd.Series(values, key_index(self._record.ledger.keys), name=name)

    def data_tags(self) -> DataTags:
        """How this estimator reads a table."""
        return DataTags(
            independent_series=True,
            blocks=series_blocks if self.pooled else None,
            known_afterwards=known_afterwards(self.get_params(deep=False)),
        )

    def _fit(self, y: pd.DataFrame, X: pd.DataFrame | None, fh: ForecastingHorizon | None) -> Self:
        check_choice("policy", self.policy, ["myopic", "path"])
        check_choice("pooled", self.pooled, [True, False])
        check_count("lookahead", self.lookahead)
        check_count("n_samples", self.n_samples)
        columns = read_columns(self.get_params(deep=False))
        flow = read_flow(self.model, self.cutoff)
        rules = read_rules(self.cutoff, self.sp, self.strict, self.unit, flow.settings)
        seed, rows = draw_seed(self.random_state), read_rows(y.index, like=self.cutoff)
        rows = replace(rows, calendar=span(self.cutoff, rows.calendar[0], self.cutoff[0]))
        ledger, days = Ledger.open(rows, y, X, columns, rules.cycle)
        self._read_costs(ledger.keys)
        n_series, _, n_covariates = days.covariates.shape
        self._require_memory(
            bank.new_state(1, rules.bank, n_covariates).nbytes * n_series,
            f"{n_series:,} series with {n_covariates} covariates",
            "Name fewer with covariates=[...], fit the series in parts",
        )
        pooled = UNPOOLED
        if self.pooled:
            pooled, days = Pooler(ledger, rules, flow.engine(self.device, self._workers()), seed).learn(days)
        self._record = stored.NewsvendorRecord(
            seed, flow, ledger, FilterState.of(days, rules, self._workers()), pooled
        )
        return self

    def _learn(self, y: pd.DataFrame, X: pd.DataFrame | None, update_params: bool) -> None:
        rows, workers, filtered = read_rows(y.index, like=self.cutoff), self._workers(), self._record.filtered
        ledger, entries = self._record.ledger.enter(rows, y, X, filtered.history)
        pooler = Pooler(ledger, filtered.rules, self._engine(), self._record.seed)
        pooled, (past, source, new) = pooler.enter(
            self._record.pooled, filtered.history, entries, update_params
        )
        if past is not None and source is not None:
            self._read_costs(ledger.keys)
            filtered = filtered.corrected(past, source, workers)
        if new is not None:
            filtered = filtered.appended(new, workers)
        self._record = self._record._replace(ledger=ledger, filtered=filtered, pooled=pooled)

    def _restore(self, record: stored.NewsvendorRecord) -> None:
        self._record = record if record.ledger.cycle else stored.reread(record)
        self._read_costs(record.ledger.keys)

    def _read_costs(self, keys: pd.DataFrame) -> None:
        underage = per_series("underage_cost", self.underage_cost, keys)
        self._levels = underage / (underage + per_series("overage_cost", self.overage_cost, keys))
        cap = np.inf if self.max_order is None else self.max_order
        self._caps = per_series("max_order", cap, keys, allow_limits=True)

    def _history_calendar(self) -> pd.Index:
        return self._record.ledger.calendar

    def _actuals(self, n_periods: int) -> Array:
        filtered = self._record.filtered
        if n_periods == 0:
            return np.empty((len(filtered.tallies), 0))
        first = len(filtered.history) - n_periods
        return last_periods(
            complete(self._engine(), filtered.history.read(), filtered.rules, None, first), n_periods
        )

    def _output_keys(self) -> pd.DataFrame:
        return self._record.ledger.keys

    def _engine(self) -> Engine:
        return self._record.flow.engine(self.device, self._workers())

    def _demand(self, steps: Array, X: pd.DataFrame | None) -> DemandForecast:
        seed, _, ledger, filtered, _ = self._record
        return DemandForecast(
            self._engine(),
            filtered,
            steps,
            lambda count: ledger.phases(following(self.cutoff, count)),
            partial(self._known, steps, X),
            partial(ledger.seeds, seed),
        )

    def _known(self, steps: Array, X: pd.DataFrame | None) -> tuple[Array, Array]:
        covariates = self._record.ledger.future(X, self._times(steps))
        return covariates, self._record.pooled.ahead(covariates, len(self._record.ledger.calendar) + steps)

    def _predict(self, fh: ForecastingHorizon, X: pd.DataFrame | None) -> pd.DataFrame:
        steps, rule = self._steps(fh), PathRule(self.lookahead) if self.policy == "path" else myopic
        self._check_size(len(steps), 1, copies=8)
        orders = place_orders(rule, self._demand(steps, X), self._levels, self._caps)
        return pd.DataFrame(orders.reshape(-1, 1), self._index(steps), self._variable)

    def _predict_quantiles(
        self, fh: ForecastingHorizon, X: pd.DataFrame | None, alpha: list[float]
    ) -> pd.DataFrame:
        steps = self._steps(fh)
        self._check_size(len(steps), len(alpha))
        values = self._demand(steps, X).quantiles(np.broadcast_to(alpha, (len(self._levels), len(alpha))))
        columns = self._quantile_columns(alpha)
        return pd.DataFrame(values.reshape(-1, len(alpha)), self._index(steps), columns, copy=False)

    def _summarise(
        self, steps: Array, X: pd.DataFrame | None, summary: Summary, over: PathMap | None = None
    ) -> Array:
        return self._demand(steps, X).summarise(summary, self.n_samples, over)

    @classmethod
    def get_test_params(cls, parameter_set: str = "default") -> list[dict[str, Any]]:
        """Return parameters for sktime's conformance tests, whose `X` has no flags."""
        return [
            {"stockout": None, "n_samples": 20},
            {"stockout": None, "covariates": None, "policy": "path", "lookahead": 2, "n_samples": 20},
        ]
