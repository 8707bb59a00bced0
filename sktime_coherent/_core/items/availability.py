"""Columns of `X` that say when a series can sell."""

from collections.abc import Sequence

import numpy as np

from sktime_coherent._core.typing import Array

_BEYOND_CHANCE = 12.0
"""So many periods with sales must have been due under a value, and none seen."""
_STRAY = 0.003
"""The share of those that may be seen all the same, such as sales that were booked a day late."""

Switch = tuple[int, int]
"""A term, and its value under which nothing sells."""


def evidence(sales: Array, covariates: Sequence[Array], terms: Sequence[int]) -> Array:
    """(terms, 2, 3): for the values 0 and 1, the periods with a sale, those that were due, and odd values.

    These add up over series. An amount, such as the hours open, can close a series at 0, unless it can be
    negative.
    """
    sold, known, found = (
        (sales > 0).astype(np.float32),
        (sales >= 0).astype(np.float32),
        np.zeros((len(terms), 2, 3)),
    )
    shared = [len(covariates[term]) == 1 for term in terms]
    # Terms that all series share are tested in one product, and the others one by one.
    for rows in [np.flatnonzero(shared)] * any(shared) + list(
        np.flatnonzero(np.logical_not(shared))[:, None]
    ):
        values = np.stack([covariates[terms[row]][:, : sales.shape[1]] for row in rows.tolist()], axis=-1)
        odd = values < 0, (values != 0) & (values != 1) & ~np.isnan(values)
        found[rows, :, 2] = np.count_nonzero(odd, axis=(1, 2)).T
        if not (values == 0).any():
            continue
        at = np.concatenate([values == 0, values > 0], axis=-1).astype(np.float32)
        n_sold, n_known = (
            (part @ at[0] if len(at) == 1 else part[:, None] @ at).reshape(len(part), 2, -1)
            for part in (sold, known)
        )
        found[rows, :, 0] = n_sold.sum(axis=0, dtype=float).T
        found[rows, :, 1] = (n_known * (n_sold / np.maximum(n_known, 1))[:, ::-1]).sum(axis=0, dtype=float).T
    return found


def switches(found: Array, terms: Sequence[int], certain: bool = True) -> list[Switch]:
    """Those that the `evidence` shows beyond chance or, unless `certain`, does not rule out."""
    sold, due, other = found.transpose(2, 0, 1)
    off = (other == 0) & (sold <= _STRAY * due + (not certain)) & (due >= _BEYOND_CHANCE * certain)
    return [(terms[row], int(value)) for row, value in np.argwhere(off)]


def availability(covariates: Sequence[Array], found: Sequence[Switch], n_series: int) -> Array | None:
    """(series, periods): where all switches are on.

    An unknown value is on, once a series has had a known one.
    """
    available = None
    for term, off in found:
        values = covariates[term]
        on = values != off
        if (unknown := np.isnan(values)).any():
            on &= ~np.logical_and.accumulate(unknown, axis=1) | unknown.all(axis=1, keepdims=True)
        available = on if available is None else available & on
    return None if available is None else np.broadcast_to(available, (n_series, available.shape[1]))
