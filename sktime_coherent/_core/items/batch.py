"""One batch of series, fitted to its history: its effects, its rates, and from those its law."""

import numpy as np

from sktime_coherent._core.draws.seeds import mix
from sktime_coherent._core.hierarchy.structure import group_sums
from sktime_coherent._core.items import rates as feature
from sktime_coherent._core.items.blend import (
    Blend,
    Exposure,
    backtest_origins,
    in_outage,
    learn_blend,
    stages,
)
from sktime_coherent._core.items.data import LOOK_AHEAD, Items, Timeline
from sktime_coherent._core.items.dependence import find_dependence
from sktime_coherent._core.items.effects import EffectModel, Effects, learn_effects
from sktime_coherent._core.items.rates import Rates, find_rates
from sktime_coherent._core.items.scaled import Scaled
from sktime_coherent._core.items.settings import ItemSettings
from sktime_coherent._core.items.shapes import uplift
from sktime_coherent._core.items.terms import Term
from sktime_coherent._core.series.units import series_units, tally
from sktime_coherent._core.split.joint import JointLaw
from sktime_coherent._core.split.marginal_draws import SPREADS
from sktime_coherent._core.stats.recency import recency
from sktime_coherent._core.typing import Array

_LASTING_AT_LAUNCH = 0.7
_LIKE_HALF_LIFE = 28


class Batch:
    """Series that are pooled with each other.

    Without a `model`, they are the sample that one is learnt from.
    """

    def __init__(
        self, items: Items, timeline: Timeline, settings: ItemSettings, model: EffectModel | None = None
    ) -> None:
        self.items, self.timeline, self.settings = items, timeline, settings
        self.scaled = scaled = Scaled(items, timeline, settings)
        self.effects = (
            learn_effects(items, scaled, timeline)
            if model is None
            else Effects(model, items, scaled, timeline)
        )
        self.unit, self._total = series_units(tally(items.sales)), self.effects.total()
        self.factor = np.exp(self._total)
        past = self.factor[:, : timeline.past]
        seen = np.einsum("ij,ij->i", past, scaled.known)[:, None] + past.mean(
            axis=1, keepdims=True
        ) * np.float32(1e-3)
        self.usual = (seen / (scaled.count + 1e-3)).astype(np.float32)
        self.factor /= self.usual

    def exposure(self, periods: slice) -> Exposure:
        """What the effects make of some periods."""
        effects = self.effects
        terms = [
            term
            for term in effects.model.together.terms + effects.model.apart.terms
            if term.covariate >= 0 or term.kind == "closure"
        ]
        moved = effects.of_terms(terms, periods)
        year = effects.parts["yearly"][:, periods] if "yearly" in effects.parts else np.zeros_like(moved)
        return Exposure(self.factor[:, periods], (np.minimum(moved**2, 4), np.minimum(year**2, 1)))

    def _ahead(self, future: slice) -> Exposure:
        """The `exposure` of the future, with growth, which fades over the years."""
        (factor, doubts), scaled, settings = self.exposure(future), self.scaled, self.settings
        years = np.arange(1, factor.shape[1] + 1) / scaled.year
        # A slow mover's change over a year is mostly one of its range and its stock, and does not go on.
        growth = settings.growth_kept * self.effects.growth / (1 + scaled.shift)
        factor = factor * np.exp(growth * np.log1p(years).astype(np.float32))
        return Exposure(factor, doubts)

    def _untried_variance(self, year: Array) -> Array:
        """Over the squared mean, for the squares of `year` effects. No backtest has tried one seen once."""
        scaled = self.scaled
        is_untried = self.timeline.past / scaled.year + np.arange(1, year.shape[1] + 1) / scaled.year % 1 < 2
        share, saturation = self.settings.new_year_doubt
        return share * is_untried.astype(np.float32) * year / (1 + year / saturation) / (1 + scaled.shift)

    def rates(self, origins: Array) -> Rates:
        """The series' rates as of some origins."""
        return find_rates(self.scaled, self.factor, self.unit, self.items.groups, origins)

    def backtest(self, settings: ItemSettings) -> Blend:
        """What forecasts from earlier origins show of all series' levels and errors."""
        scaled, past = self.scaled, self.timeline.past
        origins, exposure = backtest_origins(len(scaled.sales), past, settings), self.exposure(slice(past))
        exposure = exposure._replace(factor=exposure.factor * scaled.known)
        return learn_blend(self.rates(origins), origins, scaled.sales, exposure, self.items.groups, settings)

    def law(self, blend: Blend, series: Array, dependent: bool) -> tuple[JointLaw, Array]:
        """The law of the future of these `series`, and their usual sales."""
        items, scaled, settings, future = (
            self.items,
            self.scaled,
            self.settings,
            slice(self.timeline.past, -LOOK_AHEAD),
        )
        rates, exposure = self.rates(np.array([self.timeline.past])).at(slice(None), 0), self._ahead(future)
        mean, variance, lasting = blend.moments(rates, exposure, settings)
        variance += mean**2 * self._untried_variance(exposure.doubts[1])
        mean, sd = mean * scaled.mean, np.sqrt(variance) * scaled.mean
        factor = uplift(mean, sd, self.unit[:, None], in_outage(rates, settings), blend.shapes, settings)
        factor = 1 + (factor - 1) / (1 + scaled.shift)  # as far as its rates are geometric means
        mean, sd = mean * factor, sd * factor
        volume = rates.own[:, feature.LONG] * scaled.mean[:, 0]
        if (
            new := (scaled.mean[:, 0] == 0) & (~np.isnan(items.like_level) | (items.available is not None))
        ).any():
            volume[new] = self._launch_levels(volume)[new]
            mean[new], lasting[new] = volume[new, None] * exposure.factor[new], _LASTING_AT_LAUNCH
            sd[new] = np.sqrt(mean[new] * (self.unit[new, None] + settings.launch_spread**2 * mean[new]))
        available = np.ones(mean.shape, bool) if scaled.open is None else scaled.open[:, future]

        groups = items.branch, items.groups.across, items.groups.peers
        loadings, cluster = np.zeros((len(series), len(groups) + 1)), np.arange(len(series))
        if dependent and mean.size:
            loadings, cluster = find_dependence(scaled, self._total, groups)
        # A group goes by one of its series. Those that cut across peers reach into other batches, so they
        # have labels.
        one_peer = np.unique(items.groups.peers, return_index=True)[1][items.groups.peers]
        labels = np.column_stack([series, items.across_label, series[one_peer], series[cluster]])
        steps = np.arange(1, mean.shape[1] + 1)
        law = JointLaw(
            (mean * available).astype(np.float32),
            (sd * available).astype(np.float32),
            self.unit,
            np.repeat(
                (-1 - len(SPREADS) * in_outage(rates, settings)).astype(np.int32)[:, None], len(steps), axis=1
            ),
            blend.shapes.reshape(-1, blend.shapes.shape[-1]),
            settings.counted,
            loadings,
            lasting,
            blend.common[stages(steps, settings)] * dependent,
            mix((labels * labels.shape[1] + np.arange(labels.shape[1])).astype(np.uint32)),
            items.branch,
            available,
        )
        return law, volume

    def offsets(self, volume: Array, terms: list[Term], by_clock: bool, n_branches: int) -> Array:
        """(2, branches, periods) expected sales at these levels: as they are, and open without `terms`.

        Seasons that only some series have are left out too. Times of the week at which a series never sells
        count as closures only where seasons go `by_clock`.
        """
        summing = group_sums(self.items.branch, n_branches).multiply(volume).tocsr()
        expected, plain = (
            self.factor,
            self.factor * np.exp(-(self.effects.of_terms(terms) + self.effects.own_year()).clip(-6, 6)),
        )
        if (is_open := self.scaled.open if by_clock else self.items.available) is not None:
            expected = expected * is_open
        if (new := self.scaled.mean[:, 0] == 0).any():
            expected = expected * ~(new[:, None] & (np.arange(expected.shape[1]) < self.timeline.past))
        return np.array([summing @ expected, summing @ plain])

    def bare_levels(self) -> Array:
        """What each series sold of late without its effects. One that has ended goes by its last sales."""
        scaled, past = self.scaled, self.timeline.past
        expected = self.factor[:, :past] * self.usual
        weights = scaled.selling * recency(past, _LIKE_HALF_LIFE)
        return (scaled.sales * scaled.mean * weights).sum(axis=1) / (
            (expected * weights).sum(axis=1) + 1e-300
        )

    def _launch_levels(self, volume: Array) -> Array:
        """A like-item's usual sales; or else those around a series, times how its peers do where they are."""
        items, sold = self.items, volume > 0
        around = np.full(len(volume), volume[sold].mean() if sold.any() else 0.0)
        for group in (items.groups.above, items.groups.across, items.groups.peers):
            seen, due = (np.bincount(group, part * sold)[group] for part in (volume, around))
            around = around * np.divide(seen, due, out=np.ones(len(due)), where=due > 0)
        level = np.where(np.isnan(items.like_level), around, items.like_level * self.usual[:, 0])
        if items.available is None:
            return level
        # Periods on offer without a sale count against it, as they would against a gamma prior.
        unsold = np.count_nonzero(items.available[:, : self.timeline.past] & (items.sales == 0), axis=1)
        return level / (
            1
            + unsold
            * self.settings.launch_spread**2
            * level
            / np.where(self.unit > 0, self.unit, level + 1e-300)
        )
