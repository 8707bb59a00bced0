"""The yearly pattern, as columns of a regression: what the same time of the other years showed.

A period's own year is always left out. So the regression measures how much of such a pattern recurs, and a
backtest does not flatter it.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.ndimage import uniform_filter1d

from sktime_coherent._core.hierarchy.structure import group_sums
from sktime_coherent._core.items.data import YEAR, Timeline
from sktime_coherent._core.items.design import Design
from sktime_coherent._core.items.scaled import TINY
from sktime_coherent._core.items.settings import ItemSettings
from sktime_coherent._core.items.terms import Term
from sktime_coherent._core.typing import Array

BANDS = "smooth", "detail", "peaks"
_BY_CHANCE, _STEEPEST = 16.0, 1.3


def yearly_terms(tiers: Sequence[Array | None], timeline: Timeline, settings: ItemSettings) -> list[Term]:
    """A term for each band of each tier, and of the series itself, once there is a year to go by."""
    if not settings.uses_year or timeline.dates is None or timeline.past * timeline.step_days < 1.02 * YEAR:
        return []
    present = [tier for tier, group in enumerate(tiers) if group is not None]
    return [Term(band, detail=tier) for tier in [*present, len(tiers)] for band in BANDS]


def yearly_design(
    terms: Sequence[Term],
    error: Array,
    weight: Array,
    tiers: Sequence[Array | None],
    timeline: Timeline,
    settings: ItemSettings,
) -> Design:
    """The columns from (series, past) errors about a slow level. A tier has what the coarser ones leave."""
    others = _other_years(timeline, settings.year_discount)
    width = (
        2 * int(settings.year_width_days / timeline.step_days / 2 + 0.51) + 1 + 2 * (timeline.step_days > 20)
    )
    own = np.zeros((len(terms), len(error), len(timeline.phase)), np.float32)
    product = error * weight
    for tier, group in enumerate([*tiers, np.arange(len(error))][: max(term.detail for term in terms) + 1]):
        if group is None:
            continue
        sums, weights = product, weight
        if tier < len(tiers):
            summing = group_sums(group, dtype=np.float32)
            sums, weights = summing @ product, summing @ weight
            product = product - weight * (sums / (weights + TINY))[group]
        wanted = {term.kind: column for column, term in enumerate(terms) if term.detail == tier}
        if wanted:
            bands = _bands(sums, weights, others, width, settings)
            for band, column in wanted.items():
                own[column] = bands[band][group]
    return Design(np.ones((len(terms), own.shape[2]), np.float32), own, np.arange(len(terms)))


def own_recurrence(
    slopes: Array, gram: Array, moment: Array, count: Array, settings: ItemSettings
) -> tuple[Array, Array]:
    """The pooled `slopes`, but one of its own for all bands of a series whose year plainly recurs more.

    A normal prior would give a Christmas item among thousands of others next to no season. `gram` and
    `moment` are the normal equations of what the slopes leave, in units of each series' variance. Also return
    how far each series goes by its own, from 0 to 1.
    """
    information, score = gram.sum(axis=(1, 2)) + 1e-9, np.maximum(moment.sum(axis=1), 0)
    own = np.minimum((np.einsum("nij,nj->n", gram, slopes) + score) / information, _STEEPEST)
    least, enough = settings.own_year
    explained = (score**2 / information - _BY_CHANCE) / np.maximum(count, 1)
    trust = np.clip((explained - least) / (enough - least), 0, 1)[:, None]
    return slopes + trust * (own[:, None] - slopes), trust.astype(np.float32)


def _bands(
    sums: Array, weights: Array, others: sparse.csr_array, width: int, settings: ItemSettings
) -> dict[str, Array]:
    """Other years' pattern: where it stands out, and elsewhere its smooth part and its detail."""
    count = np.count_nonzero(weights, axis=1)[:, None].astype(np.float32) + TINY
    floor = settings.year_shrinkage * weights.sum(axis=1, keepdims=True) / count + TINY
    typical = (1.25 * (np.abs(sums) / (weights + floor)).sum(axis=1, keepdims=True) / count) ** 2
    smooth_sums, smooth_weights = (_smoothed(_smoothed(part, width), width) for part in (sums, weights))
    sums = (sums - weights * smooth_sums / (smooth_weights + 1e-3 * floor)) @ others
    smooth, weights = (smooth_sums @ others) / (smooth_weights @ others + floor), weights @ others
    # A date that was a Sunday in the other years goes by the days around it.
    detail = (sums + floor * _smoothed(sums, 3) / (_smoothed(weights, 3) + floor)) / (weights + floor)
    squares = (smooth + detail) ** 2
    stands_out = squares / (squares + settings.peak * typical + TINY)
    return {
        "smooth": smooth * (1 - stands_out),
        "detail": detail * (1 - stands_out),
        "peaks": (smooth + detail) * stands_out,
    }


def _smoothed(values: Array, width: int) -> Array:
    return np.asarray(uniform_filter1d(values, width, mode="constant"))


def _other_years(timeline: Timeline, discount: float) -> sparse.csr_array:
    """(past, past + future) weights from each past period to those at the same time of other years."""
    dates, past = np.asarray(timeline.dates).astype("M8[s]"), timeline.past
    month = dates.astype("M8[M]")
    reach = np.timedelta64(int(timeline.step_days * 43_200), "s")
    n_years = int(len(dates) * timeline.step_days / YEAR) + 1
    entries = []
    for years in range(-n_years, n_years + 1):
        then = (month - 12 * years).astype("M8[s]") + (dates - month)
        found = np.searchsorted(dates[:past], then - reach).clip(max=past - 1)
        wanted = np.flatnonzero((np.abs(dates[found] - then) <= reach) & (years != 0))
        entries.append(
            (np.full(len(wanted), discount ** (abs(years) - 1), np.float32), found[wanted], wanted)
        )
    weights, rows, columns = map(np.concatenate, zip(*entries, strict=True))
    return sparse.csr_array((weights, (rows, columns)), (past, len(dates)))
