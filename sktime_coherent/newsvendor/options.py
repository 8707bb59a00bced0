"""The parameters that the newsvendor, the imputer and meta-training share."""

from collections.abc import Hashable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from sktime_coherent._core.demand.bank import Bank
from sktime_coherent._core.demand.settings import BankSettings
from sktime_coherent._core.demand.state import SalesRules
from sktime_coherent._core.parameters import check_choice, check_count
from sktime_coherent._frames.calendar import as_dates, period_length, seasonal_period, weekly_period
from sktime_coherent._frames.ledger import ColumnRoles
from sktime_coherent.newsvendor.model import DemandFlow

_AFTERWARDS = "stockout", "stock", "hours_out"


def read_columns(parameters: Mapping[str, Any]) -> ColumnRoles:
    """Check the parameters that name columns of `X`."""
    afterwards, covariates = known_afterwards(parameters), parameters["covariates"]
    stockout, stock, hours, opening = (parameters.get(name) for name in (*_AFTERWARDS, "opening_hours"))
    if hours is not None and not (isinstance(opening, Real) and 0 < float(opening) < np.inf):
        raise ValueError(
            f"opening_hours must be the selling hours of a period, or 1 if hours_out holds shares, "
            f"not {opening!r}."
        )
    is_automatic = isinstance(covariates, str) and covariates == "auto"
    if not (is_automatic or covariates is None or isinstance(covariates, list | tuple)):
        raise ValueError(f"covariates must be 'auto', None or a list of columns of X, not {covariates!r}.")
    named = None if is_automatic else list(covariates or ())
    for name in afterwards:
        if name in (named or ()):
            raise ValueError(f"covariates must be known in advance, and the column {name!r} is not.")
    flag = stockout if stock is None else stock
    return ColumnRoles(flag, stock is not None, named, afterwards, hours, float(opening or 1))


def read_flow(model: Any, calendar: pd.Index) -> DemandFlow:
    """The demand model. The light one has a head of its own for weeks and longer periods."""
    is_coarse = (period_length(calendar) or pd.Timedelta(0)) >= pd.Timedelta(days=6)
    return DemandFlow.load("coarse" if is_coarse and isinstance(model, str) and model == "light" else model)


def read_rules(calendar: pd.Index, sp: Any, strict: Any, unit: Any, settings: BankSettings) -> SalesRules:
    """Check the parameters that say how a history is read."""
    check_choice("strict", strict, [False, True])
    if sp is not None:
        check_count("sp", sp)
    automatic = isinstance(unit, str) and unit == "auto"
    if not automatic and not (isinstance(unit, Real) and 0 <= float(unit) < np.inf):
        raise ValueError(f"unit must be 'auto', a positive number, or 0 for any fraction, not {unit!r}.")
    bank, week = Bank(int(sp or seasonal_period(calendar)), settings), weekly_period(calendar) or 1
    n_days = week // bank.sp if week > bank.sp > 1 and bank.sp == seasonal_period(calendar) else 0
    if (
        not n_days
        and bank.sp > 2 * settings.max_harmonics + 1
        and (week > 7 or as_dates(calendar[:1]) is None)
    ):
        n_days = 1  # a long season that comes round often
    return SalesRules(bank, bool(strict), None if automatic else float(unit), n_days)


def known_afterwards(parameters: Mapping[str, Any]) -> tuple[Hashable, ...]:
    """The columns of `X` that the parameters name as records of stock-outs."""
    for name in _AFTERWARDS:
        if not isinstance(value := parameters.get(name), Hashable) or isinstance(value, bool):
            raise ValueError(f"{name} must be the name of a column of X, or None, not {value!r}.")
    return tuple(parameters[name] for name in _AFTERWARDS if parameters.get(name) is not None)
