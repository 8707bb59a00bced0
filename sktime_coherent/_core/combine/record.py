"""The experts' track record on one series: how it grows, and the forecast that follows from it."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from sktime_coherent._core.combine import paths
from sktime_coherent._core.combine.weights import Method, combine, weights_with_gaps
from sktime_coherent._core.experts.history import CycleHistory
from sktime_coherent._core.experts.protocol import Expert
from sktime_coherent._core.hierarchy.blocks import Layout
from sktime_coherent._core.typing import Array

_REWEIGH_EVERY = 8  # cycles, for the combination's own past errors


class Setup(NamedTuple):
    """All that is the same for every series."""

    experts: list[Expert]
    blocks: Layout
    """Of one expert."""
    columns: Layout
    """Of all experts."""
    method: Method
    window: int


@dataclass(frozen=True, eq=False)
class TrackRecord:
    """Out-of-sample forecasts of the latest cycles, and what makes the next ones."""

    first: int
    values: Array
    """As in the `CycleHistory` that was last seen."""
    base: Array
    """(cycles, leads, columns): forecasts of each cycle, made `lead` cycles before it began, or NaN."""
    combined: Array
    """(cycles, leads, period): their combination, with weights that were known when they were made."""
    models: list[dict[int, Any]]
    """For each expert, the models that are still needed, by the origin that they were fitted at."""
    weights: Array
    """(leads, period, columns) for the next forecast."""

    @property
    def leads(self) -> int:
        """How many cycles ahead the record goes."""
        return self.base.shape[1]


def start(setup: Setup, history: CycleHistory, leads: int, n_cycles: int) -> TrackRecord:
    """Backtest the experts on the last `n_cycles`, as far as there are that many."""
    period, n_columns = setup.blocks.period, len(setup.columns.expert)
    empty = TrackRecord(
        history.first,
        history.values[: max(len(history.values) - n_cycles, 1)],
        np.zeros((0, leads, n_columns)),
        np.zeros((0, leads, period)),
        [{} for _ in setup.experts],
        np.zeros((leads, period, n_columns)),
    )
    return advance(empty, setup, history, refit=True)


def advance(record: TrackRecord, setup: Setup, history: CycleHistory, refit: bool) -> TrackRecord:
    """Add the cycles of `history` that are new, and drop those that leave the window.

    Without `refit`, the built-in experts and the weights stay as they are.
    """
    n, leads, seen = len(history.values), record.leads, len(record.values)
    corrected = np.flatnonzero((history.values[:seen] != record.values).any(axis=1))
    targets = np.arange(max(seen, n - setup.window), n)
    origins = np.arange(max(n - len(targets) - leads + 1, 1), n if len(targets) else 0)
    new, models = [], []
    for expert, known in zip(setup.experts, record.models, strict=True):
        frozen = not refit and expert.keeps_up
        valid = {at: model for at, model in known.items() if frozen or not (corrected < at).any()}
        forecasts, valid = _backtest(expert, valid, frozen, history, setup.blocks, origins, leads)
        new.append(forecasts)
        models.append(valid)
    by_origin = np.concatenate(new, axis=2) * _block_scale(setup)
    by_target = np.full((len(targets), *record.base.shape[1:]), np.nan)
    for lead in range(leads):
        made = targets - lead >= 1
        by_target[made, lead] = by_origin[np.searchsorted(origins, targets[made] - lead), lead]

    earlier = slice(None) if len(targets) == n - seen else slice(0)
    base = np.concatenate([record.base[earlier], by_target])
    errors = _actual(history, len(base))[:, None] @ setup.columns.summing(setup.method.aggregation).T - base
    weights, combined = record.weights, _apply(record.weights, by_target)
    if refit:
        # After a single cycle, the weights that were in use give the errors that were really made.
        if len(targets) > 1 or leads > 1 or not weights.any() or np.isnan(combined).any():
            combined = _combine_in_turn(setup, by_target, errors, targets)
        weights = np.array([_weights(setup, errors[-setup.window :, lead]) for lead in range(leads)])
    combined = np.concatenate([record.combined[earlier], combined])
    kept = slice(-setup.window, None)
    return TrackRecord(
        history.first, history.values, base[kept].copy(), combined[kept].copy(), models, weights
    )


def lengthen(record: TrackRecord, setup: Setup, history: CycleHistory, leads: int) -> TrackRecord:
    """The record for more `leads`, which takes a new backtest. The earlier leads stay as they are."""
    if leads <= record.leads:
        return record
    longer, old = start(setup, history, leads, len(record.base)), record.leads
    return replace(
        longer,
        base=np.concatenate([record.base, longer.base[:, old:]], axis=1),
        combined=np.concatenate([record.combined, longer.combined[:, old:]], axis=1),
        models=[
            {at: model for at, model in new.items() if at < max(kept)} | kept if expert.keeps_up else new
            for expert, kept, new in zip(setup.experts, record.models, longer.models, strict=True)
        ],
        weights=np.concatenate([record.weights, longer.weights[old:]]),
    )


def base_forecasts(record: TrackRecord, setup: Setup, history: CycleHistory) -> Array:
    """(leads, columns) forecasts of the coming cycles."""
    origin = np.array([len(history.values)])
    forecasts = [
        expert.predict(models[max(models)], history, setup.blocks, origin, record.leads)[0]
        for expert, models in zip(setup.experts, record.models, strict=True)
    ]
    return np.hstack(forecasts) * _block_scale(setup)


def forecast(
    record: TrackRecord, setup: Setup, history: CycleHistory, cells: Array, n_samples: int, seed: int
) -> Array:
    """(cells, n_samples) draws of periods, counted from the start of the cycle in progress.

    They agree with what has been seen of that cycle. A single draw is the mean.
    """
    base, actual = base_forecasts(record, setup, history), _actual(history, len(record.base))
    mean = _apply(record.weights, base[None])[0]
    for lead in np.flatnonzero(np.isnan(mean).any(axis=1)):
        errors = actual @ setup.columns.summing(setup.method.aggregation).T - record.base[:, lead]
        mean[lead] = combine(base[lead, None], errors, setup.columns, setup.method)[0]
    if np.isnan(mean).any():
        raise ValueError("No expert has a forecast of the single periods. Add a built-in one, such as 'arx'.")
    seen = np.flatnonzero(~np.isnan(history.current))
    if n_samples == 1 and not len(seen):
        return mean.ravel()[cells, None]

    past = np.vstack([record.base[:, 0], base[0]]), np.vstack([record.combined[:, 0], mean[0]])
    spread = history.values.std() or np.abs(history.values).max()
    pool = paths.scenarios(actual[:, None] - record.combined, _disagreement(setup, *past), spread)
    needed = np.concatenate([cells, seen])
    stream = [seed, (history.first + len(history.values)) % 2**32]
    draws = mean.ravel()[needed, None] + paths.draw(pool, needed, n_samples, setup.window, stream)
    if len(seen):
        surprise = history.current[seen, None] - draws[len(cells) :]
        draws += paths.gain(pool, needed, seen, setup.blocks.period) @ surprise
    return draws[: len(cells)]


def _backtest(
    expert: Expert,
    models: dict[int, Any],
    frozen: bool,
    history: CycleHistory,
    blocks: Layout,
    origins: Array,
    leads: int,
) -> tuple[Array, dict[int, Any]]:
    """(origins, leads, blocks) forecasts, and the models that the present and later ones need."""
    n = len(history.values)

    def fitted_at(origin: int) -> int:
        due = expert.fitted_at(origin)
        return max((at for at in models if at <= origin), default=due) if frozen else due

    # The regressors of a later lead arrive after its origin, so a model is kept until they have.
    pending = sorted({fitted_at(origin) for origin in range(max(n - leads + 1, 1), n + 1)})
    schedule = np.array([fitted_at(origin) for origin in origins.tolist()], int)
    forecasts, kept = np.empty((len(origins), leads, len(blocks.length))), {}
    for at in sorted({*schedule.tolist(), *pending}, reverse=True):  # an unusable expert fails at once
        model = models[at] if at in models else expert.fit(history, blocks, at, leads)
        if at in pending:
            kept[at] = model
        if at in schedule:
            forecasts[schedule == at] = expert.predict(model, history, blocks, origins[schedule == at], leads)
    return forecasts, kept


def _combine_in_turn(setup: Setup, base: Array, errors: Array, targets: Array) -> Array:
    """Combine the forecasts of the `targets`, the last cycles of `errors`, with earlier errors alone."""
    combined = np.empty((*base.shape[:2], setup.blocks.period))
    for lead in range(base.shape[1] if len(targets) else 0):
        origins = targets - lead
        ends = origins - origins % _REWEIGH_EVERY - (targets[-1] + 1 - len(errors))
        for end in np.unique(ends):
            known = errors[max(end - setup.window, 0) : max(end, 0), lead]
            combined[ends == end, lead] = combine(base[ends == end, lead], known, setup.columns, setup.method)
    return combined


def _weights(setup: Setup, errors: Array) -> Array:
    weights = weights_with_gaps(errors, setup.columns, setup.method)
    assert weights is not None  # every expert has columns for the single periods
    return weights


def _apply(weights: Array, base: Array) -> Array:
    """(cycles, leads, period) from (cycles, leads, columns); NaN where a weighted forecast is missing."""
    return np.einsum("lpc,nlc->nlp", weights, np.where(weights.any(axis=1), base, 0))


def _actual(history: CycleHistory, n_cycles: int) -> Array:
    """The last cycles, NaN where they were not observed."""
    last = slice(len(history.values) - n_cycles, None)
    return np.where(history.known[last, None], history.values[last], np.nan)


def _block_scale(setup: Setup) -> Array | int:
    """From the means that experts forecast to the blocks' own values."""
    return setup.columns.length if setup.method.aggregation == "sum" else 1


def _disagreement(setup: Setup, base: Array, combined: Array) -> Array:
    """(cycles, period) mean distance of the experts' forecasts of single periods from the combination."""
    single = base[:, setup.columns.length == 1].reshape(len(base), len(setup.experts), -1)
    distance = np.abs(single - combined[:, None])
    return np.nansum(distance, axis=1) / np.maximum((~np.isnan(distance)).sum(axis=1), 1)
