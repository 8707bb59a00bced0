"""The default item model: pooled effects, a level and a spread from a backtest, and dependence.

`fit` learns what is common to all series from a sample. A forecast then fits each batch of series to its own
history, so an update needs no more than the new sales.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from sktime_coherent._core.items import availability
from sktime_coherent._core.items.availability import Switch
from sktime_coherent._core.items.batch import Batch
from sktime_coherent._core.items.data import YEAR, Groups, Items, Timeline
from sktime_coherent._core.items.effects import EffectModel
from sktime_coherent._core.items.groups import choose_sample, cut_into_parts, pooling_groups, runs
from sktime_coherent._core.items.protocol import ItemData, ItemForecast
from sktime_coherent._core.items.settings import ItemSettings
from sktime_coherent._core.items.terms import Term
from sktime_coherent._core.split.joint import JointLaw
from sktime_coherent._core.typing import Array
from sktime_coherent._core.workers import Lazy

_MOVES_THE_TOTAL, _RARE_CLOSURE = 0.05, 0.01
_SLOW = 0.4
"""The share of zeros from which a panel is one of slow movers."""
_SEASONS = "season", "weekday", "week"


class ItemState(NamedTuple):
    """What is common to all series."""

    settings: ItemSettings
    switches: list[Switch]
    effects: EffectModel
    own: list[int]
    """The terms of `X` that differ between series, or close them often."""
    offset_terms: list[Term]
    """What the upper model cannot know: those terms' effects, and seasons that go by the clock."""
    goes_by_clock: bool
    offsets: str | None
    """As `ItemModel.offsets`."""
    blend: Any
    """A `Blend`; None in the outline that `begin` gives."""
    trust: float
    """As in `ItemForecast`."""


class Labels(NamedTuple):
    """What some series have besides their sales and covariates."""

    series: Array
    groups: Groups
    branch: Array
    across_label: Array
    like_level: Array

    def items(
        self, sales: Array, covariates: list[Array], switches: list[Switch], timeline: Timeline
    ) -> Items:
        """Those series, with their whole history of `sales`."""
        available = availability.availability(covariates, switches, len(sales))
        return Items(sales[:, -timeline.past :], available, covariates, *self[1:])


@dataclass(frozen=True)
class PooledItems:
    """An `ItemModel`. Without `dependent`, series are drawn independently before they meet their total."""

    settings: ItemSettings = field(default_factory=ItemSettings)
    dependent: bool = True

    def periods_read(self, step_days: float) -> float:
        """See `ItemModel`."""
        settings = self.settings
        return float(
            np.clip(settings.years * YEAR / step_days, settings.fewest_periods, settings.most_periods)
        )

    def fit(self, data: ItemData) -> ItemState:
        """See `ItemModel`."""
        return self.begin(data)[1]()

    def begin(self, data: ItemData) -> tuple[ItemState, Callable[[], ItemState]]:
        """See `ItemModel`."""
        settings, timeline, groups = self.settings, data.timeline, pooling_groups(data.store.hierarchy)
        sample, n_series = choose_sample(groups, settings.sample), len(groups.peers)
        if n_series <= settings.sample:  # no time is worth saving
            settings = settings._replace(least_own_gain=0.0)
        sales, covariates = data.store.take(sample), data.covariates(sample)
        switches = _switches(data, groups, sales, covariates)
        items = _labels(data, groups, sample, np.full(n_series, np.nan)).items(
            sales, covariates, switches, timeline
        )
        # While a series is open, an amount such as the hours still has an effect. A 0/1 column has none.
        others = list(covariates)
        for term, off in switches:
            others[term] = np.where(covariates[term] == off, np.nan, covariates[term])
        batch, effects = _fit_sample(items._replace(covariates=others), timeline, settings)
        firmer = 1 + settings.firmer_if_driven * effects.driven**2
        settings = settings._replace(strengths=(firmer * settings.strengths[0], settings.strengths[1]))
        if np.mean(items.sales == 0) > _SLOW:
            settings = settings._replace(whole_weight=settings.whole_weight_if_slow)
        trust = float(np.average(1 / (1 + batch.scaled.shift), weights=batch.scaled.mean + 1e-300))
        own, terms, offsets = _for_the_upper_model(data, covariates, switches, batch, effects)
        outline = ItemState(
            settings, switches, effects, own, terms, timeline.goes_by_clock, offsets, None, trust
        )
        return outline, lambda: outline._replace(blend=batch.backtest(settings))

    def update(self, state: ItemState, data: ItemData) -> ItemState:
        """See `ItemModel`."""
        return state

    def terms_read(self, state: ItemState) -> list[int]:
        """See `ItemModel`."""
        terms = state.effects.together.terms + state.effects.apart.terms
        return sorted({*dict(state.switches), *(term.covariate for term in terms)} - {-1})

    def explained(self, state: ItemState) -> list[int]:
        """See `ItemModel`."""
        return state.own

    def offsets(self, state: ItemState) -> str | None:
        """See `ItemModel`."""
        return state.offsets

    def driven(self, state: ItemState) -> float:
        """See `ItemModel`."""
        return 1.0 if state.goes_by_clock else state.effects.driven

    def part_arguments(self, state: ItemState, data: ItemData) -> tuple[list[Array], list[tuple]]:
        """The series in parts, and for each the arguments of a task such as `_forecast_part`."""
        store, workers, groups = data.store, data.store.workers, pooling_groups(data.store.hierarchy)
        parts, shared = (
            cut_into_parts(groups.peers, groups.above),
            workers.share((self, state, data.timeline)),
        )
        like_level = _like_levels(state, data, groups)
        arguments = [
            (
                shared,
                workers.share(_labels(data, groups, series, like_level)),
                store.rows(series),
                workers.share(Lazy(data.covariates, series)),
            )
            for series in parts
        ]
        return parts, arguments

    def forecast(self, state: ItemState, data: ItemData) -> ItemForecast:
        """See `ItemModel`."""
        if state.switches and not state.offsets:  # what has only ever closed all series may now close some
            covariates = data.covariates(np.zeros(2, np.int64))
            state = state._replace(
                offsets="small" if any(len(covariates[term]) > 1 for term, _ in state.switches) else None
            )
        (parts, arguments), store, workers = self.part_arguments(state, data), data.store, data.store.workers
        results = workers.each(_forecast_part, arguments, "Fitting items", 2)
        kept = workers.keep([handle for pair in results for handle in pair])
        branch_of = store.hierarchy.groups[data.level]
        volumes, offsets = (
            np.zeros(len(branch_of)),
            np.zeros((2, branch_of.max() + 1, len(data.timeline.phase))),
        )
        for series, (volumes[series], sums) in zip(parts, workers.fetch(kept[1::2]), strict=True):
            offsets[:, np.unique(branch_of[series])] += sums
        return ItemForecast(parts, kept[::2], volumes, offsets if self.offsets(state) else None, state.trust)

    def batches(self, state: ItemState, items: Items, timeline: Timeline) -> Iterator[tuple[slice, Batch]]:
        """The rows of each batch of a part, with its fit."""
        for rows in runs(items.groups.peers, max(round(len(items.sales) / state.settings.batch), 1)):
            yield rows, Batch(items.take(rows), timeline, state.settings, state.effects)


def _fit_sample(items: Items, timeline: Timeline, settings: ItemSettings) -> tuple[Batch, EffectModel]:
    """The sample's fit, and what it shows of all series' effects."""
    is_plain = all(len(values) == 1 for values in items.covariates) and np.mean(items.sales == 0) > _SLOW
    if not (is_plain and settings.least_own_gain):
        batch = Batch(items, timeline, settings)
        return batch, batch.effects.learnt
    # The seasons of slow movers are mostly common, so a few of them show those.
    few = items.take(choose_sample(items.groups, settings.sample // 6))
    effects = Batch(few, timeline, settings).effects.learnt
    return Batch(items, timeline, settings, effects), effects


def _for_the_upper_model(
    data: ItemData, covariates: list[Array], switches: list[Switch], batch: Batch, effects: EffectModel
) -> tuple[list[int], list[Term], str | None]:
    """The fields `own`, `offset_terms` and `offsets` of the state, from the sample."""
    by_clock, past = data.timeline.goes_by_clock, data.timeline.past
    by_series = {term for term, values in enumerate(covariates) if len(values) > 1}
    # A rare closure of all series, such as Christmas, is an event like any other to the upper model.
    closures = {
        term
        for term, off in switches
        if data.available or term in by_series or np.mean(covariates[term][:, :past] == off) > _RARE_CLOSURE
    }
    own, kinds = by_series | closures, _SEASONS * by_clock + ("closure",) * bool(closures)
    terms = [
        term
        for term in effects.together.terms + effects.apart.terms
        if term.covariate in own or term.kind in kinds
    ]
    expected = batch.scaled.mean * batch.factor
    own_years = (expected * np.expm1(-batch.effects.own_year())).sum(axis=0) / (expected.sum(axis=0) + 1e-300)
    moved = max(np.ptp(own_years) * bool(effects.yearly.terms), effects.driven * bool(terms))
    is_large = closures or len(data.like) or by_clock or moved > _MOVES_THE_TOTAL
    return sorted(own), terms, "large" if is_large else "small" if terms else None


def _labels(data: ItemData, groups: Groups, series: Array, like_level: Array) -> Labels:
    branch = np.unique(data.store.hierarchy.groups[data.level][series], return_inverse=True)[1]
    return Labels(series, groups.take(series), branch, groups.across[series], like_level[series])


def _like_levels(state: ItemState, data: ItemData, groups: Groups) -> Array:
    """For each series, `Batch.bare_levels` of its like-item; NaN for none."""
    levels = np.full(len(groups.peers), np.nan)
    if len(data.like):
        known, place = np.unique(data.like[:, 1], return_inverse=True)
        items = _labels(data, groups, known, levels).items(
            data.store.take(known), data.covariates(known), state.switches, data.timeline
        )
        levels[data.like[:, 0]] = Batch(items, data.timeline, state.settings, state.effects).bare_levels()[
            place
        ]
    return levels


def _switches(data: ItemData, groups: Groups, sales: Array, covariates: list[Array]) -> list[Switch]:
    """The columns of availability. What differs by series and may be one is tested on all series."""
    if data.available is not None:
        return [(term, 0) for term in data.available]
    store, past, terms = data.store, data.timeline.past, list(range(len(covariates)))
    found = _evidence(sales, covariates, terms, past)
    unsure = sorted(
        {term for term, _ in availability.switches(found, terms, certain=False) if len(covariates[term]) > 1}
    )
    if unsure and len(sales) < len(groups.peers):
        arguments = [
            (store.rows(series), store.workers.share(Lazy(data.covariates, series)), unsure, past)
            for series in cut_into_parts(groups.peers, groups.above)
        ]
        found[unsure] = np.sum(
            store.workers.fetch(store.workers.each(_evidence, arguments, "Reading X")), axis=0
        )
    return availability.switches(found, terms)


def _evidence(sales: Array, covariates: list[Array], terms: list[int], past: int) -> Array:
    return availability.evidence(sales[:, -past:], covariates, terms)


def _forecast_part(
    shared: tuple[PooledItems, ItemState, Timeline], labels: Labels, sales: Array, covariates: list[Array]
) -> tuple[JointLaw, tuple[Array, Array]]:
    """The law of a part, its series' usual sales, and its sums for the offsets."""
    model, state, timeline = shared
    items = labels.items(sales, covariates, state.switches, timeline)
    laws, volumes, offsets = [], [], np.zeros((2, labels.branch.max() + 1, len(timeline.phase)))
    for rows, batch in model.batches(state, items, timeline):
        law, volume = batch.law(state.blend, labels.series[rows], model.dependent)
        laws.append(law)
        volumes.append(volume)
        if model.offsets(state):
            offsets += batch.offsets(volume, state.offset_terms, state.goes_by_clock, offsets.shape[1])
    return JointLaw.joined(laws), (np.concatenate(volumes), offsets)
