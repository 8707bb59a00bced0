"""What the pooled item model has learnt, in the terms of its users: sizes of effects, and parts of a mean.

A column of `X` is measured against its rest: 0 for a 0/1 column, the most frequent category, and otherwise
each series' own past mean. Seasons are measured against their average over the past.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import exprel

from sktime_coherent._core.hierarchy.structure import Hierarchy
from sktime_coherent._core.items.batch import Batch
from sktime_coherent._core.items.data import Timeline
from sktime_coherent._core.items.design import Design
from sktime_coherent._core.items.groups import pooling_groups
from sktime_coherent._core.items.model import ItemState, Labels, PooledItems
from sktime_coherent._core.items.protocol import ItemData
from sktime_coherent._core.items.terms import Scale, Term, build_design
from sktime_coherent._core.series.seasons import shifted
from sktime_coherent._core.typing import Array

SEASON, MONTH, YEAR = SEASONS = "season", "time of month", "time of year"
NEAR_CLOSURES = "near closures"
_PART_OF = {"month": MONTH, "payday": MONTH, "easter": YEAR, "closure": NEAR_CLOSURES}
"""The other terms without a covariate belong to the season."""

Cycle = tuple[str, Array]
"""One of `SEASONS`, and a number for each past period, by which to average it."""
Size = tuple[int, str, int]
"""A covariate, a kind of effect, and a phase of the season or -1."""


class Column(NamedTuple):
    """A column of `X`."""

    covariates: list[int]
    """One, or an indicator for each of its categories."""
    at_rest: int = -1
    """The indicator that is 1 at rest, if any is."""


class _Fit:
    """The terms of one column in a batch, and how far they are from their rest."""

    def __init__(self, batch: Batch, column: Column) -> None:
        effects, items, self.column = batch.effects, batch.items, column
        terms = [term for name in effects.coefficients for term in getattr(effects.model, name).terms]
        own = np.isin([term.covariate for term in terms], column.covariates)
        self.terms = [term for term, is_own in zip(terms, own, strict=True) if is_own]
        self.coefficients = np.hstack(list(effects.coefficients.values()))[:, own]
        states = [(1, items)]
        if column.at_rest >= 0:
            resting = [
                np.broadcast_to(np.float32(number == column.at_rest), values.shape)
                for number, values in enumerate(items.covariates)
            ]
            states.append((-1, items._replace(covariates=resting)))
        self._designs = [
            (sign, build_design(self.terms, effects.model.scales, state, batch.scaled, batch.timeline))
            for sign, state in states
        ]

    def effect(self, periods: Array) -> Array:
        """(series, periods) in logs."""
        return np.sum(
            [sign * design.effect(self.coefficients)[:, periods] for sign, design in self._designs], axis=0
        )

    def lift(self, cells: Array) -> Array:
        """Each series' own relative change, in the circumstances of the batch's (series, past) `cells`."""
        if not cells.any():
            return np.full(len(cells), np.nan)
        means = sum(sign * _means(design, cells) for sign, design in self._designs)
        return np.expm1(self.coefficients @ (means * [term.kind != "neighbours" for term in self.terms]))

    def slope(self, covariate: int, *kinds: str, detail: int | None = None) -> Array:
        """The sum of some coefficients, less those of the rest."""
        return self.coefficients @ [
            (int(term.covariate == covariate) - (term.covariate == self.column.at_rest))
            * (term.kind in kinds and detail in (None, term.detail))
            for term in self.terms
        ]

    def on_neighbours(self, covariate: int, names: list[str]) -> dict[str, Array]:
        """The slopes of the mean over the others of a group, by the `names` of the `Groups`."""
        slopes: dict[str, Array] = {}
        for group in sorted({term.detail for term in self.terms if term.kind == "neighbours"}):
            slope = 2 * self.slope(covariate, "neighbours", detail=group)  # the column is twice that mean
            slopes[names[group]] = slopes.get(names[group], 0) + slope
        return slopes


def mean_parts(
    model: PooledItems, state: ItemState, data: ItemData, columns: Sequence[Column], steps: Array
) -> tuple[list[str], Array]:
    """Parts that add up to the mean of each bottom series at the `steps`.

    Returns the names of the calendar's parts, and a (series, steps, parts) array: the level, those parts, the
    `columns`, and what is lost while a series is unavailable.
    """
    found = _by_series(model, state, data, partial(_batch_parts, state, columns, steps))
    names = [name for name in (*SEASONS, NEAR_CLOSURES) if name in found]
    return names, np.stack([found[key] for key in ("level", *names, *range(len(columns)), "lost")], axis=-1)


def effect_sizes(
    model: PooledItems, state: ItemState, data: ItemData, columns: Sequence[Column], cycles: Sequence[Cycle]
) -> dict[Size, Array]:
    """The size of each effect for each bottom series.

    Those of the cycles have the covariate -1 less the cycle's position, and their number for a phase.
    """
    hierarchy = data.store.hierarchy
    others = [_neighbours(hierarchy, group) for group in pooling_groups(hierarchy)]
    return _by_series(model, state, data, partial(_batch_sizes, columns, cycles, others))


def _neighbours(hierarchy: Hierarchy, group: Array) -> str:
    """The name of the effect on a `group`, by the fewest keys that its members have in common."""
    member = np.unique(group, return_index=True)[1][group]
    level = tuple(np.flatnonzero((hierarchy.codes[member] == hierarchy.codes).all(axis=0)).tolist())
    for key in level:
        fewer = tuple(other for other in level if other != key)
        level = fewer if hierarchy.group_by(fewer).max() == hierarchy.group_by(level).max() else level
    shared = " and ".join(str(hierarchy.names[key]) for key in level)
    return f"neighbours, same {shared}" if level else "neighbours"


def _by_series(model: PooledItems, state: ItemState, data: ItemData, work: Callable[..., dict]) -> dict:
    """The arrays that ``work(batch, series)`` gives for each batch, joined in the order of the series."""
    (parts, arguments), workers = model.part_arguments(state, data), data.store.workers
    results = workers.fetch(workers.each(partial(_each_batch, work), arguments, "Explaining"))
    batches, order = [found for part in results for found in part], np.argsort(np.concatenate(parts))
    return {key: np.concatenate([found[key] for found in batches])[order] for key in batches[0]}


def _each_batch(
    work: Callable[..., dict],
    shared: tuple[PooledItems, ItemState, Timeline],
    labels: Labels,
    sales: Array,
    covariates: list[Array],
) -> list[dict]:
    model, state, timeline = shared
    items = labels.items(sales, covariates, state.switches, timeline)
    return [work(batch, labels.series[rows]) for rows, batch in model.batches(state, items, timeline)]


def _batch_parts(
    state: ItemState, columns: Sequence[Column], steps: Array, batch: Batch, series: Array
) -> dict[str | int, Array]:
    periods, closed = batch.timeline.past + steps - 1, _closed(batch)
    batch.scaled.open = None  # so that the law is that of series that can always sell
    mean = batch.law(state.blend, series, dependent=False)[0].mean[:, steps - 1].astype(float)
    logs: dict[str | int, Array] = {name: effect[:, periods] for name, effect in _calendar(batch).items()}
    logs |= {number: _Fit(batch, column).effect(periods) for number, column in enumerate(columns)}
    so_far = mean * np.exp(-sum(logs.values(), np.zeros(mean.shape)))
    parts: dict[str | int, Array] = {"level": so_far, "lost": -so_far * closed[:, periods]}
    so_far = so_far + parts["lost"]
    # The seasons act on the level, and the rest on both. Those that act together share by their logarithms.
    for keys in ([key for key in logs if key in SEASONS], [key for key in logs if key not in SEASONS]):
        together = sum((logs[key] for key in keys), np.zeros(mean.shape))
        parts |= {key: so_far * exprel(together) * logs[key] for key in keys}
        so_far = so_far * np.exp(together)
    return parts


def _closed(batch: Batch) -> Array:
    return np.zeros(batch.factor.shape, bool) if batch.scaled.open is None else ~batch.scaled.open


def _calendar(batch: Batch) -> dict[str, Array]:
    """(series, periods) effects that need no covariate, in logs."""
    effects, terms = batch.effects, dict[str, list[Term]]()
    for term in effects.model.together.terms + effects.model.apart.terms:
        if term.covariate < 0:
            terms.setdefault(_PART_OF.get(term.kind, SEASON), []).append(term)
    logs = {name: effects.of_terms(chosen) for name, chosen in terms.items()}
    if "yearly" in effects.parts:
        logs[YEAR] = effects.of_year()
    weights = batch.scaled.known + (batch.scaled.count == 0)
    for name in logs.keys() & SEASONS:
        past = np.exp(logs[name][:, : batch.timeline.past])
        logs[name] = logs[name] - np.log(np.average(past, axis=1, weights=weights, keepdims=True))
    return logs


def _batch_sizes(
    columns: Sequence[Column], cycles: Sequence[Cycle], others: list[str], batch: Batch, series: Array
) -> dict[Size, Array]:
    sizes: dict[Size, Array] = {}
    for column in columns:
        fit = _Fit(batch, column)
        for covariate in column.covariates:
            if covariate != column.at_rest:
                scale = batch.effects.model.scales[covariate]
                is_indicator = not scale.logged and scale.size in (0, 1)
                found = (_indicator_sizes if is_indicator else _number_sizes)(batch, fit, covariate)
                sizes |= {(covariate, kind, phase): values for kind, phase, values in found}
                for name, slope in fit.on_neighbours(covariate, others).items():
                    sizes[covariate, name, -1] = _size(slope, scale)
    calendar, is_open = _calendar(batch), ~_closed(batch)[:, : batch.timeline.past]
    for position, (name, numbers) in enumerate(cycles):
        if name in calendar:
            members, factor = np.eye(numbers.max() + 1)[numbers], np.exp(calendar[name][:, : len(numbers)])
            count = is_open @ members
            means = (factor * is_open) @ members / np.where(count > 0, count, np.nan)
            sizes |= {(-1 - position, name, phase): mean - 1 for phase, mean in enumerate(means.T)}
    return sizes


def _indicator_sizes(batch: Batch, fit: _Fit, covariate: int) -> Iterator[tuple[str, int, Array]]:
    """Relative changes. The terms of a 0/1 column overlap, so each is a mean over periods of its kind."""
    past, known = batch.timeline.past, batch.scaled.known > 0
    is_on = {number: batch.items.covariates[number][:, :past] == 1 for number in fit.column.covariates}
    on, kinds = is_on[covariate], {(term.kind, term.detail) for term in fit.terms}
    yield "lift", -1, fit.lift(on & known & bool(batch.effects.model.scales[covariate].size))
    for phase in sorted(detail for kind, detail in kinds if kind == "by day"):
        yield "lift", phase, fit.lift(on & known & (batch.timeline.phase[:past] == phase))
    for reach in sorted(detail for kind, detail in kinds if kind == "after"):
        rests = is_on[fit.column.at_rest] if fit.column.at_rest >= 0 else ~np.any([*is_on.values()], axis=0)
        ended = np.any([shifted(on.astype(np.float32), lag + 1) for lag in range(reach)], axis=0)
        yield "period after" if reach == 1 else "season after", -1, fit.lift(ended & rests & known)


def _number_sizes(batch: Batch, fit: _Fit, covariate: int) -> Iterator[tuple[str, int, Array]]:
    """At once, a period later, and once customers are used to the change."""
    scale, kinds = batch.effects.model.scales[covariate], {term.kind for term in fit.terms}
    yield "elasticity" if scale.logged else "per unit", -1, _size(fit.slope(covariate, "value"), scale)
    if "after" in kinds:
        yield "period after", -1, _size(fit.slope(covariate, "after"), scale)
    if "usual" in kinds:
        yield "long run", -1, _size(fit.slope(covariate, "value", "after", "usual"), scale)


def _size(slope: Array, scale: Scale) -> Array:
    """An elasticity if the covariate acts by its logarithm, and else the lift for one unit more."""
    return slope / scale.size if scale.logged else np.expm1(slope / (scale.size or 1))


def _means(design: Design, cells: Array) -> Array:
    """(k,) the mean of each column over some (series, past) `cells`."""
    design = design.during(slice(cells.shape[1]))
    sums = np.array([*((values * cells).sum(axis=0) for values in design.own), cells.sum(axis=0)])
    return (design.shared * sums[design.own_of]).sum(axis=1) / cells.sum()
