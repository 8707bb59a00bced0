"""Histories of aggregates, from children that start late or have unknown values."""

import numpy as np
from scipy import sparse

from sktime_coherent._typing import Array

_CHUNK = 1 << 21


def first_sale(values: Array) -> Array:
    """The period of each series' first positive value, or the number of periods if it has none."""
    sold = values > 0
    return np.where(sold.any(axis=1), sold.argmax(axis=1), values.shape[1])


def since_first_sale(values: Array) -> Array:
    """`values` with NaN before each series went on sale."""
    return np.where(np.arange(values.shape[1]) < first_sale(values)[:, None], np.nan, values)


def sum_known(summing: sparse.csr_array, values: Array) -> Array:
    """``summing @ values``, where a child that is unknown is taken to have had its usual share.

    The sum is NaN where less than half of the usual volume is known.
    """
    columns = summing.tocsc()
    has_unknown = bool(np.isnan(values.max()))
    known, usual_known, usual_unknown = np.zeros((3, summing.shape[0], values.shape[1]))
    step = max(1, _CHUNK // values.shape[1])
    for start in range(0, len(values), step):
        matrix, part = columns[:, start : start + step], values[start : start + step].astype(float)
        if has_unknown:
            unknown = np.isnan(part)
            on_sale = np.arange(values.shape[1]) >= first_sale(part)[:, None]
            part[unknown] = 0.0
            seen = on_sale & ~unknown
            usual = matrix.multiply(part.sum(axis=1) / np.maximum(seen.sum(axis=1), 1)).tocsr()
            usual_known += usual @ seen
            usual_unknown += usual @ (on_sale & unknown)
        known += matrix @ part
    total = known * (1 + usual_unknown / np.where(usual_known > 0, usual_known, 1.0))
    return np.where(usual_unknown > usual_known, np.nan, total)


def lengthen(history: Array, summing: sparse.csr_array, given: Array, summed: Array) -> Array:
    """Use given totals where they reach further back than their children.

    Parameters
    ----------
    history : (nodes, periods) array
        Sums of the children, zero before any had sales.
    summing : (nodes, totals) sparse array
        The given totals that make up each node; an empty row where they do not make it up in full.
    given, summed : (totals, periods) array
        The totals as given, NaN where absent, and as summed from their children.
    """
    periods = np.arange(history.shape[1])
    # Totals that agree with their children in the end are trusted wherever the children fall short.
    short = given > summed * (1 + 1e-6)
    last_known = np.where(np.isnan(given + summed), -1, periods).max(axis=1)
    agree = ~short[np.arange(len(given)), last_known] & (last_known >= first_sale(summed))
    trusted = (periods < first_sale(summed)[:, None]) | (agree[:, None] & short)
    missing = np.where(trusted & (periods >= first_sale(given)[:, None]), given - np.nan_to_num(summed), 0.0)
    extra = summing @ missing

    starts = np.minimum(first_sale(given), first_sale(summed))
    starts[starts == len(periods)] = 0
    complete = summing.multiply(starts).max(axis=1).toarray().ravel()
    use = (periods >= complete[:, None]) & (extra != 0)
    return np.where(use, np.nan_to_num(history) + extra, history)
