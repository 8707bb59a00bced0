"""The cost of orders, as a metric for sktime's `evaluate` and grid search."""

from typing import Any

import numpy as np
import pandas as pd
from sktime.performance_metrics.base import BaseMetric

from sktime_coherent._frames.keys import bottom_mask, match_keys, series_label
from sktime_coherent._frames.observed import still_to_come
from sktime_coherent._frames.panel import read_rows
from sktime_coherent._frames.per_series import per_series


class NewsvendorCost(BaseMetric):
    """The mean cost of a period's order: ``underage * units short + overage * units left``.

    It scores what `predict` returns. Rows are matched by label; rows absent from `y_true` had no demand. NaN
    is skipped, as are periods that are still to come and totals that `y_true` lacks. `y_true` must be demand:
    against censored sales, the metric rewards ordering too little.

    Parameters
    ----------
    underage_cost, overage_cost : float, pandas.Series or dict, default 9 and 1
        A Series is indexed by some or all of the keys.

    Examples
    --------
    >>> import pandas as pd
    >>> from sktime_coherent.evaluation import NewsvendorCost
    >>> NewsvendorCost(underage_cost=9, overage_cost=1)(pd.Series([10, 10]), pd.Series([9, 13]))
    6.0
    """

    _tags = {  # noqa: RUF012
        "object_type": "metric",
        "scitype:y_pred": "pred",
        "requires-y-train": False,
        "lower_is_better": True,
    }
    name = "NewsvendorCost"

    def __init__(self, underage_cost: Any = 9, overage_cost: Any = 1) -> None:
        self.underage_cost = underage_cost
        self.overage_cost = overage_cost
        super().__init__()

    def evaluate(self, y_true: pd.DataFrame | pd.Series, y_pred: pd.DataFrame | pd.Series, **_: Any) -> float:
        """Return the mean of `by_row`."""
        return float(self.by_row(y_true, y_pred).mean())

    def by_row(self, y_true: pd.DataFrame | pd.Series, y_pred: pd.DataFrame | pd.Series) -> pd.Series:
        """The cost of each order.

        Parameters
        ----------
        y_true, y_pred : pandas.DataFrame or pandas.Series
            Demand and orders: one column each, indexed by keys and then time.

        Returns
        -------
        pandas.Series
            Indexed like `y_pred`.
        """
        true, pred = pd.DataFrame(y_true), pd.DataFrame(y_pred)
        if (true.shape[1], pred.shape[1]) != (1, 1):
            raise ValueError("y_true and y_pred must have one column each: the demand, and the orders.")
        rows = read_rows(pred.index, "y_pred")
        seen = read_rows(true.index, "y_true", like=rows.calendar)
        if set(seen.keys) != set(rows.keys):
            raise ValueError(f"y_pred has the keys {list(rows.keys)}, but y_true has {list(seen.keys)}.")
        found = match_keys(rows.keys, seen.keys)
        if (found < 0).all() or not rows.calendar.isin(seen.calendar).any():
            first = series_label(rows.keys, 0, rows.calendar[0])
            raise ValueError(f"y_true has none of the rows of y_pred, such as {first}.")
        values = seen.numbers(true.iloc[:, 0])
        table = seen.panel(values).on(rows.calendar, 0.0).values
        lacking = np.where(bottom_mask(rows.keys), 0, np.nan)
        table = np.where(found[:, None] >= 0, table[found], lacking[:, None])
        table[:, still_to_come(rows.calendar, (seen, values))] = np.nan
        short = table[rows.series, rows.period].clip(min=0) - rows.numbers(pred.iloc[:, 0])
        underage = per_series("underage_cost", self.underage_cost, rows.keys)[rows.series]
        overage = per_series("overage_cost", self.overage_cost, rows.keys)[rows.series]
        return pd.Series(np.maximum(underage * short, -overage * short), pred.index, name="cost")
