"""Histories of aggregates, from children that start late or have unknown values."""

import numpy as np
from scipy import sparse

from sktime_coherent._core.compiled import compiled
from sktime_coherent._core.series.availability import first_sale
from sktime_coherent._core.typing import Array

_CHUNK = 1 << 18
_NEW = 56


def sum_known(summing: sparse.csr_array, values: Array) -> Array:
    """``summing @ values``, where a child that is unknown is taken to have had its usual share.

    The sum is NaN where less than half of the usual volume is known.
    """
    return complete_sums(partial_sums(summing, values))


def partial_sums(summing: sparse.csr_array, values: Array) -> Array:
    """(3, nodes, periods) sums of the known values, and of the usual values of the known and the unknown.

    They add up over sets of children.
    """
    columns, sums = summing.tocsc(), np.zeros((3, summing.shape[0], values.shape[1]))
    starts, parents = columns.indptr.astype(np.int64), columns.indices.astype(np.int64)
    step = max(1, _CHUNK // values.shape[1])
    for start in range(0, len(values), step):
        part = np.array(values[start : start + step], float, order="C")
        _add_children(starts[start:], parents, part, first_sale(part), sums)
    return sums


def complete_sums(sums: Array) -> Array:
    """The result of `sum_known`, from the `partial_sums` of all children."""
    known, usual_known, usual_unknown = sums
    total = known * (1 + usual_unknown / np.where(usual_known > 0, usual_known, 1.0))
    return np.where(usual_unknown > usual_known, np.nan, total)


@compiled(fastmath={"reassoc"})
def _add_children(starts: Array, parents: Array, values: Array, firsts: Array, sums: Array) -> None:
    for child, first in enumerate(firsts):
        sold, volume, count = values[child, first:], 0.0, 0.0
        for t in range(len(sold)):
            volume += sold[t] if sold[t] >= 0 else 0.0
            count += 1.0 if sold[t] >= 0 else 0.0
        usual = volume / max(count, 1.0)
        for parent in parents[starts[child] : starts[child + 1]]:
            known, usual_known, usual_unknown = (
                sums[0, parent, first:],
                sums[1, parent, first:],
                sums[2, parent, first:],
            )
            for t in range(len(sold)):
                known[t] += sold[t] if sold[t] >= 0 else 0.0
                usual_known[t] += usual if sold[t] >= 0 else 0.0
                usual_unknown[t] += 0.0 if sold[t] >= 0 else usual


def launches(values: Array) -> Array:
    """(series, 2) the age of each series that went on sale lately, and its mean since; else zeros.

    The first sale is left out of the mean, because it is positive by selection.
    """
    age = values.shape[1] - first_sale(values)
    new = np.flatnonzero((age >= 3) & (age <= min(_NEW, values.shape[1] - 2)))
    recent = values[new, -_NEW:].astype(float)
    later = (np.arange(recent.shape[1])[::-1] < age[new, None] - 1) & ~np.isnan(recent)
    found = np.zeros((len(values), 2))
    found[new, 0], found[new, 1] = (
        age[new],
        recent.sum(axis=1, where=later) / np.maximum(later.sum(axis=1), 1),
    )
    return found


def like_for_like(history: Array, summing: sparse.csr_array, launched: Array) -> Array:
    """Scale up each node's history from before a large new child went on sale.

    A model of the total would take weeks to believe the step, and until then the split would share out too
    little. The child counts in full, unless the total shows that it took its sales from others.
    """
    new = np.flatnonzero(launched[:, 0])
    age, rate = launched[new, 0].astype(int), launched[new, 1]
    by_age = sparse.csr_array((rate, (np.arange(len(new)), age)), (len(new), age.max(initial=0) + 1))
    added = (summing[:, new] @ by_age).toarray()
    history = history.copy()
    for node, periods in np.argwhere(
        added[:, ::-1] > 0.1 * np.fmin.reduce(history[:, -_NEW:], axis=1)[:, None]
    ):
        periods = added.shape[1] - 1 - periods
        before, after = history[node, :-periods][-_NEW:], history[node, -periods:]
        before, after = before[~np.isnan(before)], after[~np.isnan(after)]
        if len(before) < 2 or len(after) == 0 or not before.any():
            continue
        step, error = added[node, periods], before.std() * np.sqrt(1 / len(before) + 1 / len(after))
        if step > max(0.1 * before.mean(), 2 * error):
            seen = after.mean() - before.mean()
            history[node, :-periods] *= (
                1 + (step if seen > step - 2 * error else max(seen, 0)) / before.mean()
            )
    return history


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
