"""Play an ordering policy against known demand, so that its own orders censor what it sees next."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sktime.forecasting.base import BaseForecaster

from sktime_coherent._core.parallel import progress
from sktime_coherent._core.parameters import check_count
from sktime_coherent._core.typing import Array
from sktime_coherent._frames.calendar import conform
from sktime_coherent._frames.keys import match_keys, series_label
from sktime_coherent._frames.long import long_index
from sktime_coherent._frames.panel import Panel, read_panel, read_rows
from sktime_coherent._frames.per_series import per_series

Policy = Callable[[Array, Array, Array], Array]


def simulate_orders(
    policy: BaseForecaster | Policy,
    demand: pd.DataFrame | pd.Series,
    X: pd.DataFrame | None = None,
    *,
    first_order: Any,
    warm_up: int = 7,
) -> pd.DataFrame:
    """Order period by period, showing the policy its sales and stock-outs but never the demand.

    Stock lasts for one period, and demand that is not met is lost.

    Parameters
    ----------
    policy : sktime forecaster or callable
        A forecaster is cloned, fitted after the warm-up and updated each period; what it predicts is the
        order. If it or its imputer has a parameter `stockout` or `stock`, it gets that column in `X`.
        A callable, such as those in `newsvendor.baselines`, takes the (series, periods so far) arrays
        ``sales``, ``short`` (demand > stock) and ``stock``, and returns each series' order.
    demand : pandas.DataFrame or pandas.Series
        One column, indexed by keys and then time. Absent rows and negative values are zeros.
    X : pandas.DataFrame, optional
        Covariates for a forecaster, which sees each period's before it orders for it.
    first_order : float, pandas.Series or dict
        The stock during the warm-up, for all series or by key.
    warm_up : int, default 7
        Periods before the policy's first order.

    Returns
    -------
    pandas.DataFrame
        The columns "demand", "order", "sales" and "stockout" (demand >= order), for the periods after the
        warm-up. `NewsvendorCost.by_row` prices them.

    Examples
    --------
    >>> import pandas as pd
    >>> from sktime_coherent.evaluation import simulate_orders
    >>> def one_more(sales, short, stock):
    ...     return sales[:, -1] + 1
    >>> simulate_orders(one_more, pd.Series([5, 5, 1, 5]), first_order=2, warm_up=1)["order"].tolist()
    [3.0, 4.0, 2.0]
    """
    if np.shape(demand)[1:] > (1,):
        raise ValueError(f"demand must have one column, but has {list(demand.columns)}.")
    panel = read_panel(demand, name="demand")
    wanted, names = panel.values.astype(float).clip(min=0), demand.index.names
    check_count("warm_up", warm_up)
    if warm_up >= len(panel.calendar):
        raise ValueError(f"warm_up must be below the {len(panel.calendar)} periods of demand, not {warm_up}.")
    if np.isnan(wanted).any():
        series, period = np.argwhere(np.isnan(wanted))[0]
        raise ValueError(f"demand is unknown at {series_label(panel.keys, series, panel.calendar[period])}.")
    decide = _Learner(policy, panel, names, X) if isinstance(policy, BaseForecaster) else policy

    stock = np.empty_like(wanted)
    stock[:, :warm_up] = per_series("first_order", first_order, panel.keys, allow_limits=True)[:, None]
    sales, short = np.empty_like(wanted), np.empty(wanted.shape, bool)

    def play(period: int) -> None:
        if period >= warm_up:
            stock[:, period] = np.maximum(decide(sales[:, :period], short[:, :period], stock[:, :period]), 0)
            if np.isnan(stock[:, period]).any():
                where = series_label(
                    panel.keys, int(np.isnan(stock[:, period]).argmax()), panel.calendar[period]
                )
                raise ValueError(f"The policy ordered NaN for {where}.")
        sales[:, period] = np.minimum(wanted[:, period], stock[:, period])
        short[:, period] = wanted[:, period] > stock[:, period]

    progress(map(play, range(len(panel.calendar))), len(panel.calendar), "Ordering")
    columns = {"demand": wanted, "order": stock, "sales": sales, "stockout": wanted >= stock}
    index = long_index(panel.keys, panel.calendar[warm_up:], names)
    return pd.DataFrame({name: values[:, warm_up:].ravel() for name, values in columns.items()}, index)


class _Learner:
    """A forecaster as a policy."""

    def __init__(
        self, forecaster: BaseForecaster, panel: Panel, names: list[Any], X: pd.DataFrame | None
    ) -> None:
        self.model, self.panel, self.names, self.X = forecaster.clone(), panel, names, X
        self.reader = getattr(forecaster, "imputer", forecaster)
        if X is not None:
            self.X_times = conform(X.index.get_level_values(-1), panel.calendar, "X")

    def __call__(self, sales: Array, short: Array, stock: Array) -> Array:
        now = sales.shape[1]
        new = slice(now - 1 if self.model.is_fitted else 0, now)
        index = long_index(self.panel.keys, self.panel.calendar[new], self.names)
        y, X = pd.DataFrame({"sales": sales[:, new].ravel()}, index), self._covariates(new)
        if getattr(self.reader, "stock", None) is not None:
            X[self.reader.stock] = stock[:, new].ravel()
        elif getattr(self.reader, "stockout", None) is not None:
            flags = short[:, new] if self.reader.strict else sales[:, new] >= stock[:, new]
            X[self.reader.stockout] = flags.ravel()
        X = X if X.shape[1] else None
        self.model.update(y, X=X) if self.model.is_fitted else self.model.fit(y, X=X, fh=1)
        orders = self.model.predict(X=None if self.X is None else self._covariates(slice(now, now + 1)))
        rows = read_rows(orders.index, like=self.panel.calendar)
        return rows.panel(orders.to_numpy(float).ravel()).values[match_keys(self.panel.keys, rows.keys), 0]

    def _covariates(self, periods: slice) -> pd.DataFrame:
        """`X` for every series in these periods."""
        times = self.panel.calendar[periods]
        index = long_index(self.panel.keys, times, self.names)
        if self.X is None:
            return pd.DataFrame(index=index)
        given = self.X[self.X_times.isin(times)]
        rows = read_rows(given.index, "X", like=times)
        table = rows.panel(np.arange(len(given)), -1).on(times, -1).values
        found = match_keys(self.panel.keys, rows.keys)
        positions = np.where(found[:, None] >= 0, table[found], -1).ravel()
        return given.reset_index(drop=True).reindex(positions).set_axis(index)
