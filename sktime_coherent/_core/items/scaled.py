"""Sales on the scale of the item model, and their errors about a fit.

A series is divided by its mean. Its variance is taken to be proportional to m (m + k) at a mean of m, as a
negative binomial's is, so log(sales + k) has an even spread. k is small for smooth series, whose errors are
thus in logs, and large for slow movers, whose errors are those of a Poisson regression.
"""

import numpy as np

from sktime_coherent._core.items.data import YEAR, Items, Timeline
from sktime_coherent._core.items.settings import ItemSettings
from sktime_coherent._core.series.availability import on_sale
from sktime_coherent._core.stats.recency import recency
from sktime_coherent._core.typing import Array

TINY = np.float32(1e-9)
FEWEST_BLOCKS = 6
"""In fewer, it cannot be told whether an effect recurs."""
_FREAK = 30.0
_FREAK_RATIO, _ENOUGH_TO_JUDGE = 6.0, 14


class Blocks:
    """The `past` periods in blocks of one `length`, of which the first may be shorter."""

    def __init__(self, past: int, length: int) -> None:
        self.length, self.starts = length, np.append(0, np.arange(past, 0, -length)[::-1])
        self.members = np.repeat(np.eye(len(self.starts) - 1, dtype=np.float32), np.diff(self.starts), axis=0)

    def merged(self, count: int) -> "Blocks":
        """Blocks that are `count` times as long."""
        return Blocks(len(self.members), count * self.length)

    def centred(self, values: Array, weight: Array) -> Array:
        """(series, past) `values` less their weighted mean in each block."""
        return values - ((values * weight) @ self.members / (weight @ self.members + TINY)) @ self.members.T


class Scaled:
    """Some series, over the periods in which they could sell.

    Attributes
    ----------
    sales, known : (series, past) float32 arrays
        `known` is 1 where a period tells something, and both are 0 elsewhere.
    selling : (series, past) float32 array
        `known`, but 0 after the last sale of a series that has plainly stopped selling.
    mean, shift : (series, 1) arrays
        What the sales were divided by, and k.
    open : (series, past + future) boolean array or None
        Where a series can sell, if it cannot somewhere.
    """

    def __init__(self, items: Items, timeline: Timeline, settings: ItemSettings) -> None:
        past, self.settings = timeline.past, settings
        sold = items.sales > 0
        known = on_sale(items.sales) & (items.sales >= 0)
        self.open = items.available
        if self.open is not None:
            known &= self.open[:, :past]
        if (opening := _opening_times(sold, known, timeline, settings.closed_sales)) is not None:
            known &= opening[:, :past]
            self.open = opening if self.open is None else opening & self.open
        self.known, self.count = known.astype(np.float32), np.count_nonzero(known, axis=1)[:, None]
        count, n_sold = np.maximum(self.count, 1), np.count_nonzero(sold & known, axis=1)[:, None]
        sales = np.fmax(items.sales, 0) * self.known
        _cap_freaks(sales, n_sold[:, 0])
        self.mean = sales.sum(axis=1, keepdims=True, dtype=float) / count
        self.sales = (sales / np.where(self.mean > 0, self.mean, 1).astype(sales.dtype)).astype(
            np.float32, copy=False
        )
        self.shift = (settings.log_shift[0] + settings.log_shift[1] * (1 - n_sold / count)).astype(np.float32)

        self.selling = _until_ended(self.known, sold, self.count, n_sold[:, 0], settings.surprising)
        self._timeline, self.year = timeline, YEAR / timeline.step_days
        self.blocks = self.blocks_of(
            float(np.clip(past * timeline.step_days / FEWEST_BLOCKS, *settings.block_days))
        )
        self._recency = recency(past, settings.memory_years * self.year).astype(np.float32)

    def blocks_of(self, days: float, periods: int | None = None) -> Blocks:
        """Blocks of whole seasons, of about so many `days`, over the past or so many `periods` of it."""
        timeline = self._timeline
        season = 1 if timeline.season_is_year else timeline.period
        length = round(days / timeline.step_days / season) * season
        return Blocks(periods or timeline.past, max(length, self.settings.block_periods))

    def errors(self, effect: Array, half_life: float | None = None) -> tuple[Array, Array]:
        """Errors in logs about exp(`effect`) times a level, and their weights.

        The level is that of each block or, given a `half_life` in periods, one that moves that slowly.
        Only then do the zeros count with which a series ends, since its season may be over.
        """
        mean = np.exp(effect[:, : self.known.shape[1]]) * (self.known if half_life else self.selling)
        share = 1 / (mean + self.shift)
        sums = [(part * share) @ self.blocks.members for part in (self.sales, mean)]
        if half_life is not None:
            middles = (self.blocks.starts[1:] + self.blocks.starts[:-1]) / 2
            sums = [
                part @ (0.5 ** (np.abs(middles - middles[:, None]) / half_life)).astype(np.float32)
                for part in sums
            ]
        mean *= ((sums[0] + TINY) / (sums[1] + TINY)) @ self.blocks.members.T
        shifted = mean + self.shift
        weight = mean / shifted
        error = np.log((self.sales + self.shift) / shifted)
        error /= weight + np.float32(1e-6)
        return np.minimum(error, np.float32(_FREAK), out=error), weight

    def weighted(self, error: Array, weight: Array, blocks: Blocks) -> tuple[Array, Array]:
        """The errors about a level in each of the `blocks`, and their `precision`."""
        error = blocks.centred(error, weight)
        weight = self.precision(error, weight)
        return blocks.centred(error, weight), weight

    def precision(self, error: Array, weight: Array, robust: bool = True) -> Array:
        """The weights over each series' variance, with less on old periods and, if `robust`, on outliers."""
        size = np.sqrt(weight) * np.abs(error)
        absolute = size.sum(axis=1, keepdims=True)
        squares = np.einsum("ij,ij->i", size, size)[:, None]
        # A slow mover's errors are skewed by nature, so its spread is their root mean square and none is an
        # outlier.
        smooth, count = 1 / (1 + self.shift), np.maximum(self.count, 1).astype(np.float32)
        spread = smooth * 1.25 * absolute / count + (1 - smooth) * np.sqrt(squares / count)
        spread = np.sqrt(spread**2 + 1e-4 + 0.3 / count**2)
        weight = weight * self._recency / spread**2
        if robust:
            limit = spread * self.settings.huber * (1 + 0.5 * self.shift)
            weight *= limit / np.maximum(size, limit, out=size)
        return weight


def _until_ended(known: Array, sold: Array, count: Array, n_sold: Array, surprising: float) -> Array:
    """`known`, without a last run of zeros in which more than `surprising` periods with sales were due."""
    past, gap, count = known.shape[1], sold[:, ::-1].argmax(axis=1), count[:, 0]
    rows = np.flatnonzero(gap * n_sold > surprising * (count - gap))  # as if all of the gap were known
    after = known[rows] * (np.arange(past) >= past - gap[rows, None])
    since = after.sum(axis=1)
    ended = since * n_sold[rows] > surprising * (count[rows] - since)
    if ended.any():
        known = known.copy()
        known[rows[ended]] -= after[ended]
    return known


def _cap_freaks(sales: Array, n_sold: Array) -> None:
    """Cap each series' two largest sales at a multiple of the third, where it has enough to judge by."""
    suspect = np.flatnonzero(
        (sales.max(axis=1) * n_sold > _FREAK_RATIO * sales.sum(axis=1)) & (n_sold >= _ENOUGH_TO_JUDGE)
    )
    if len(suspect):
        sales[suspect] = np.minimum(
            sales[suspect], _FREAK_RATIO * np.partition(sales[suspect], -3, axis=1)[:, -3:-2]
        )


def _opening_times(sold: Array, known: Array, timeline: Timeline, expected: float) -> Array | None:
    """False at the times of the week or the day at which a series never sells, beyond chance."""
    if timeline.season_is_year or timeline.period == 1:
        return None
    opening = None
    for phase in (timeline.phase, timeline.week_phase):
        if phase is None:
            continue
        at_phase = (phase[: timeline.past, None] == np.arange(phase.max() + 1)).astype(np.float32)
        sales, periods = (part.astype(np.float32) @ at_phase for part in (sold & known, known))
        some = sales > 0
        chance = (sales.sum(axis=1, keepdims=True) + 0.01) / ((periods * some).sum(axis=1, keepdims=True) + 1)
        closed = ~some & (-periods * np.log1p(-chance) > expected) & (periods >= 3)
        if closed.any():
            opening = ~closed[:, phase] if opening is None else opening & ~closed[:, phase]
    return opening
