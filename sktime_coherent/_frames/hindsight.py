"""Columns of `X` that give the stock-outs away, and so cannot have been known in advance."""

import numpy as np

from sktime_coherent._core.typing import Array

_CHANCE = 1e-4
_PURE, _MOST = 0.95, 0.75
"""A column of hours is 0 nearly whenever there was stock, and above it in most other periods."""


def betrays_stockouts(values: Array, sales: Array, sold_out: Array) -> bool:
    """Whether (series, periods) `values` look like flags, hours without stock, or the stock itself."""
    known = ~np.isnan(values) & ~np.isnan(sales)
    values, sales, out = values[known], sales[known], sold_out[known]
    fewer = min(np.count_nonzero(out), np.count_nonzero(~out))
    if fewer == 0 or (fewer / len(out)) ** fewer > _CHANCE:
        return False
    if len(np.unique(values)) <= 2:  # a promotion may well sell out each time, so only a copy counts
        return bool(np.ptp(values[out]) == np.ptp(values[~out]) == 0 and np.ptp(values) > 0)
    for column in (values, values - sales):  # the stock on offer, less the sales, is the closing stock
        for side in (out, ~out):
            is_usual = column == np.median(column[side])
            if is_usual[side].mean() >= _PURE and 1 - is_usual[~side].mean() >= _MOST:
                return True
    return False
