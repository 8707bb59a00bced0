"""The parameters that the newsvendor, the imputer and meta-training share."""

from collections.abc import Hashable
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from sktime_coherent._core.demand.bank import Bank
from sktime_coherent._core.demand.settings import BankSettings
from sktime_coherent._core.demand.state import SalesRules
from sktime_coherent._core.parameters import check_choice, check_count
from sktime_coherent._frames.calendar import seasonal_period
from sktime_coherent._frames.ledger import ColumnRoles


def read_columns(stockout: Any, stock: Any, covariates: Any) -> ColumnRoles:
    """Check the parameters that name columns of `X`."""
    for name, value in (("stockout", stockout), ("stock", stock)):
        if not isinstance(value, Hashable) or isinstance(value, bool):
            raise ValueError(f"{name} must be the name of a column of X, or None, not {value!r}.")
    flag = stockout if stock is None else stock
    if isinstance(covariates, str) and covariates == "auto":
        return ColumnRoles(flag, stock is not None, None)
    if not (covariates is None or isinstance(covariates, list | tuple)):
        raise ValueError(f"covariates must be 'auto', None or a list of columns of X, not {covariates!r}.")
    if flag is not None and flag in (covariates or ()):
        raise ValueError(f"covariates must be known in advance, and the column {flag!r} is not.")
    return ColumnRoles(flag, stock is not None, list(covariates or ()))


def read_rules(calendar: pd.Index, sp: Any, strict: Any, unit: Any, settings: BankSettings) -> SalesRules:
    """Check the parameters that say how a history is read."""
    check_choice("strict", strict, [False, True])
    if sp is not None:
        check_count("sp", sp)
    automatic = isinstance(unit, str) and unit == "auto"
    if not automatic and not (isinstance(unit, Real) and 0 <= float(unit) < np.inf):
        raise ValueError(f"unit must be 'auto', a positive number, or 0 for any fraction, not {unit!r}.")
    bank = Bank(int(sp or seasonal_period(calendar)), settings)
    return SalesRules(bank, bool(strict), None if automatic else float(unit))


def known_afterwards(stockout: Any, stock: Any) -> tuple[Hashable, ...]:
    """The columns of `X` that these parameters name."""
    return tuple(name for name in (stockout, stock) if name is not None)
