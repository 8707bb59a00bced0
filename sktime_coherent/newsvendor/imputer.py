"""CensoredDemandImputer: sales in, completed demand out."""

from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sktime.forecasting.base import BaseForecaster

from sktime_coherent._core.demand.completion import TRIM, complete
from sktime_coherent._core.demand.state import SalesHistory
from sktime_coherent._core.draws.seeds import draw_seed
from sktime_coherent._core.parameters import check_choice
from sktime_coherent._frames.keys import bottom_mask, match_keys, membership
from sktime_coherent._frames.ledger import Ledger
from sktime_coherent._frames.long import long_index
from sktime_coherent._frames.panel import Rows, read_rows
from sktime_coherent._sktime.estimator import DataTags
from sktime_coherent._sktime.transformer import FrameTransformer
from sktime_coherent.newsvendor import stored
from sktime_coherent.newsvendor.options import known_afterwards, read_columns, read_flow, read_rules
from sktime_coherent.newsvendor.pipeline import DemandPipeline
from sktime_coherent.newsvendor.pooling import UNPOOLED, Pooler, series_blocks


class CensoredDemandImputer(FrameTransformer):
    """Turn sales into demand, so that any forecaster learns from what customers wanted.

    Each sold-out period is drawn from the model's law of its demand, given the history and given that demand
    reached the sales. Other periods stay as they are. In sktime's terms, the sales are the transformer's `X`
    and the flags are its `y`. ``imputer * forecaster`` completes the target and keeps the flags from the
    forecaster.

    What `fit` and `update` have seen is the context of later rows. The result has the rows given, and also
    any sold-out period that had no row. ``"__total"`` rows grow by what their bottom series gain.

    Parameters
    ----------
    stockout, stock, hours_out, opening_hours, strict, covariates, pooled, unit, sp
        As in `ICGPSNewsvendor`.
    model, device, n_jobs, random_state
        Likewise.
    method : {"draw", "mean"}, default "draw"
        "draw" keeps the spread of demand, which quantile forecasts need. "mean" gives the expected demand
        of each sold-out period, and suits point forecasts and estimates of lost sales.
    trim : float, default 0.05
        The top share of each tail that is left out. That far out, the tail is mostly the model's doubt about
        the level, which a forecaster would take for noise. 0 gives exact draws from the whole tail.

    References
    ----------
    In-context generative posterior sampling: arXiv 2605.14840.

    Examples
    --------
    >>> import pandas as pd
    >>> from sktime_coherent import CensoredDemandImputer
    >>> sales = pd.Series([8, 10, 10, 7, 10, 10, 9, 10], pd.date_range("2025-03-03", periods=8))
    >>> demand = CensoredDemandImputer().fit_transform(sales, pd.DataFrame({"stockout": sales == 10}))
    >>> bool((demand >= sales).all()), demand[sales < 10].tolist()
    (True, [8.0, 7.0, 9.0])
    """

    _tags: ClassVar[dict[str, Any]] = {
        "skip-inverse-transform": True,
        "capability:categorical_in_X": False,  # these are the sales; the covariates are in y
        "capability:random_state": True,
        "property:randomness": "derandomized",
    }
    _format = stored.IMPUTER
    _record: stored.ImputerRecord

    def __init__(
        self,
        stockout: str | None = "stockout",
        *,
        stock: str | None = None,
        hours_out: str | None = None,
        opening_hours: float | None = None,
        strict: bool = False,
        covariates: Any = "auto",
        pooled: bool = True,
        method: str = "draw",
        trim: float = TRIM,
        unit: str | float = "auto",
        sp: int | None = None,
        model: Any = "light",
        device: str = "cpu",
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.stockout = stockout
        self.stock = stock
        self.hours_out = hours_out
        self.opening_hours = opening_hours
        self.strict = strict
        self.covariates = covariates
        self.pooled = pooled
        self.method = method
        self.trim = trim
        self.unit = unit
        self.sp = sp
        self.model = model
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        super().__init__()

    def __mul__(self, other: Any) -> Any:
        """With a forecaster, a pipeline in which that learns from demand and never sees the flags."""
        return DemandPipeline(self, other) if isinstance(other, BaseForecaster) else super().__mul__(other)

    def data_tags(self) -> DataTags:
        """How this estimator reads a table."""
        return DataTags(
            independent_series=True,
            blocks=series_blocks if self.pooled else None,
            known_afterwards=known_afterwards(self.get_params(deep=False)),
        )

    def _fit(self, X: pd.DataFrame, y: pd.DataFrame | None = None) -> Self:
        check_choice("method", self.method, ["draw", "mean"])
        if not (isinstance(self.trim, int | float) and 0 <= self.trim < 1):
            raise ValueError(f"trim must be a number from 0 to below 1, not {self.trim!r}.")
        check_choice("pooled", self.pooled, [True, False])
        workers, pooled = self._workers(), UNPOOLED
        columns, rows = read_columns(self.get_params(deep=False)), read_rows(X.index)
        flow = read_flow(self.model, rows.calendar)
        rules = read_rules(rows.calendar, self.sp, self.strict, self.unit, flow.settings)
        seed, (ledger, days) = draw_seed(self.random_state), Ledger.open(rows, X, y, columns, rules.cycle)
        if self.pooled:
            pooled, days = Pooler(ledger, rules, flow.engine(self.device, workers), seed).learn(days)
        self._record = stored.ImputerRecord(seed, flow, ledger, rules, SalesHistory((days,)), pooled)
        return self

    def _restore(self, record: stored.ImputerRecord) -> None:
        if not record.ledger.cycle:
            ledger, rules, days = stored.with_phases(record.ledger, record.rules, record.history)
            record = record._replace(ledger=ledger, rules=rules, history=SalesHistory((days,)))
        self._record = record

    def _update(self, X: pd.DataFrame, y: pd.DataFrame | None = None) -> Self:
        self._record = self._with(X, y, refit=True)[1]
        return self

    def _transform(self, X: pd.DataFrame, y: pd.DataFrame | None = None) -> pd.DataFrame:
        rows, (seed, flow, ledger, rules, history, _) = self._with(X, y, refit=False)
        first = ledger.calendar.get_loc(rows.calendar[0])
        series = match_keys(rows.keys, ledger.keys)
        chosen = slice(None) if np.array_equal(series, np.arange(len(ledger.keys))) else series
        days = history.read(chosen).take(periods=slice(first + len(rows.calendar)))
        is_bottom = bottom_mask(rows.keys)
        if is_bottom.any():
            days = days._replace(sold_out=days.sold_out & is_bottom[:, None])
        engine = flow.engine(self.device, self._workers())
        seeds = ledger.seeds(seed)[chosen] if self.method == "draw" else None
        demand = complete(engine, days, rules, seeds, first, self.trim)[:, first:]
        if is_bottom.any() and not is_bottom.all():
            gain = np.nan_to_num(demand - days.sales[:, first:])[is_bottom]
            demand[~is_bottom] += membership(rows.keys[is_bottom], rows.keys[~is_bottom]) @ gain

        given = np.isnan(demand[rows.series, rows.period])  # an absurd value is left to the forecaster
        demand[rows.series[given], rows.period[given]] = rows.numbers(X.iloc[:, 0])[given]
        result = pd.DataFrame(demand[rows.series, rows.period], X.index, X.columns)
        absent = days.sold_out[:, first:] & (demand > 0)
        absent[rows.series, rows.period] = False
        if not absent.any():
            return result
        absent[rows.series, rows.period] = True
        index = long_index(rows.keys, rows.calendar, X.index.names)[absent.ravel()]
        return pd.DataFrame(demand[absent], index, X.columns)

    def _with(
        self, sales: pd.DataFrame, flags: pd.DataFrame | None, refit: bool
    ) -> tuple[Rows, stored.ImputerRecord]:
        """The rows of `sales`, and the record with them laid over its history."""
        seed, flow, ledger, rules, history, pooled = self._record
        rows = read_rows(sales.index, like=ledger.calendar)
        ledger, entries = ledger.enter(rows, sales, flags, history, gap=np.nan)
        pooler = Pooler(ledger, rules, flow.engine(self.device, self._workers()), seed)
        pooled, (past, _, new) = pooler.enter(pooled, history, entries, refit)
        history = history if past is None else SalesHistory((past,))
        history = history if new is None else history.appended(new)
        return rows, self._record._replace(ledger=ledger, history=history, pooled=pooled)

    @classmethod
    def get_test_params(cls, parameter_set: str = "default") -> list[dict[str, Any]]:
        """Return parameters for sktime's conformance tests, whose data have no flags."""
        return [{"stockout": None}, {"stockout": None, "covariates": None, "method": "mean"}]
