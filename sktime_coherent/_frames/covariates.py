"""Regressors that differ between bottom series, such as prices, laid out for the shares."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from sktime_coherent._core.items.data import Covariates
from sktime_coherent._core.typing import Array
from sktime_coherent._frames.keys import match_keys
from sktime_coherent._frames.regressors import Regressors, encode

CovariateSpec = tuple[Hashable, str | int | None]
"""A column of X, and what is taken of it: "log", None for its value, or the code of a category."""


def choose_covariates(regressors: Regressors | None, calendar: pd.Index) -> list[CovariateSpec]:
    """The columns that differ between series. Positive ones, such as prices, act by their logarithm."""
    specs: list[CovariateSpec] = []
    if regressors is None:
        return specs
    for name in regressors.columns:
        values = regressors.by_series(name, calendar)
        if len(values) == 1:
            continue
        if name in regressors.categories:
            specs += regressors.terms(name)
        else:
            specs.append((name, None if (values <= 0).any() else "log"))
    return specs


def gather_covariates(
    regressors: Regressors | None,
    specs: Sequence[CovariateSpec],
    series: pd.DataFrame,
    branch_of: Array,
    calendar: pd.Index,
    past: int,
) -> Covariates:
    """The covariates over `calendar`, whose first `past` periods give each series' mean. Unknown is usual."""
    n_branches = int(branch_of.max()) + 1
    if regressors is None or not specs:
        nothing = np.zeros((0, n_branches, len(calendar)), np.float32)
        return Covariates(nothing, np.zeros(len(series), np.int32), nothing)
    values = np.zeros((len(specs), len(regressors.keys) + 1, len(calendar)), np.float32)
    for out, (name, form) in zip(values, specs, strict=True):
        column = regressors.columns[name].on(calendar, np.nan).values
        known = ~np.isnan(column)
        column = np.log(np.maximum(column, 1e-30)) if isinstance(form, str) else encode(column, form)
        column = np.where(known, column, 0.0)
        seen = known[:, :past].sum(axis=1, keepdims=True)
        usual = column[:, :past].sum(axis=1, keepdims=True, dtype=float) / np.maximum(seen, 1)
        out[:-1] = np.where(known & (seen > 0), column - usual, 0.0)
    row_of = match_keys(series, regressors.keys) % values.shape[1]
    weights = (1 / np.bincount(branch_of)[branch_of]).astype(np.float32)
    average = sparse.csr_array((weights, (branch_of, row_of)), (n_branches, values.shape[1]))
    return Covariates(values, row_of, np.array([average @ part for part in values]))
