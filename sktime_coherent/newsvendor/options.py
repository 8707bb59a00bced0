"""The parameters that the newsvendor, the imputer and meta-training share."""

from collections.abc import Hashable
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from sktime_coherent._core.demand.bank import Days
from sktime_coherent._core.demand.state import Context, History, Reading
from sktime_coherent._core.parameters import check_choice, check_count
from sktime_coherent._frames.calendar import seasonal_period
from sktime_coherent._frames.ledger import Columns, Ledger
from sktime_coherent._frames.panel import Panel
from sktime_coherent._frames.regressors import Regressors
from sktime_coherent.newsvendor.model import DemandFlow

STORED_TYPES: dict[str, type] = {
    "panel": Panel,
    "regressors": Regressors,
    "columns": Columns,
    "ledger": Ledger,
    "days": Days,
    "history": History,
    "reading": Reading,
    "context": Context,
    "demand-flow": DemandFlow,
}


def read_columns(stockout: Any, stock: Any, covariates: Any) -> Columns:
    """Check the parameters that name columns of `X`."""
    for name, value in (("stockout", stockout), ("stock", stock)):
        if not isinstance(value, Hashable) or isinstance(value, bool):
            raise ValueError(f"{name} must be the name of a column of X, or None, not {value!r}.")
    flag = stockout if stock is None else stock
    if isinstance(covariates, str) and covariates == "auto":
        return Columns(flag, stock is not None, None)
    if not (covariates is None or isinstance(covariates, list | tuple)):
        raise ValueError(f"covariates must be 'auto', None or a list of columns of X, not {covariates!r}.")
    if flag is not None and flag in (covariates or ()):
        raise ValueError(f"covariates must be known in advance, and the column {flag!r} is not.")
    return Columns(flag, stock is not None, list(covariates or ()))


def read_reading(calendar: pd.Index, sp: Any, strict: Any, unit: Any) -> Reading:
    """Check the parameters that say how a history is read."""
    check_choice("strict", strict, [False, True])
    if sp is not None:
        check_count("sp", sp)
    automatic = isinstance(unit, str) and unit == "auto"
    if not automatic and not (isinstance(unit, Real) and 0 <= float(unit) < np.inf):
        raise ValueError(f"unit must be 'auto', a positive number, or 0 for any fraction, not {unit!r}.")
    return Reading(int(sp or seasonal_period(calendar)), bool(strict), None if automatic else float(unit))
