"""The columns of `X` as the item model takes them: numeric terms of some bottom series."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from sktime_coherent._core.typing import Array
from sktime_coherent._frames.keys import match_keys
from sktime_coherent._frames.regressors import Regressors, Term, encode


def all_terms(regressors: Regressors | None) -> list[Term]:
    """The numeric terms of every column."""
    return (
        [] if regressors is None else [term for name in regressors.columns for term in regressors.terms(name)]
    )


def switch_terms(names: Sequence[Hashable], regressors: Regressors | None) -> list[int]:
    """The numbers, among `all_terms`, of the columns that are named as saying when a series can sell."""
    for name in names:
        if regressors is None or name not in regressors.columns:
            raise ValueError(f"available names the column {name!r}, but no X with that column is in use.")
        values = regressors.columns[name].values
        if name in regressors.categories or (values * (1 - values) != 0).sum() > np.isnan(values).sum():
            raise ValueError(
                f"The column {name!r} says when a series can sell, so it must hold 0 and 1 alone."
            )
    return [all_terms(regressors).index((name, None)) for name in names]


class ItemLabels(NamedTuple):
    """What the bottom series are called, with their whole past."""

    keys: pd.DataFrame
    calendar: pd.Index
    regressors: Regressors | None
    terms: Sequence[Term]
    usual_horizon: int


class Covariates:
    """The `terms` over a stretch of the `calendar`, for the bottom series with these `keys`."""

    def __init__(
        self, regressors: Regressors | None, terms: Sequence[Term], keys: pd.DataFrame, calendar: pd.Index
    ) -> None:
        self._terms, self._columns = terms, {}
        if regressors is not None and terms:
            self._rows = match_keys(keys, regressors.keys)
            self._columns = {name: regressors.by_series(name, calendar) for name in dict(terms)}

    def __call__(self, series: Array) -> list[Array]:
        """Each term as a (series or 1, periods) array. NaN is unknown."""
        columns = {name: self._take(values, series) for name, values in self._columns.items()}
        return [encode(columns[name], code) for name, code in self._terms]

    def _take(self, values: Array, series: Array) -> Array:
        if len(values) == 1:
            return values
        taken = values[self._rows[series]]
        taken[self._rows[series] < 0] = np.nan
        return taken
