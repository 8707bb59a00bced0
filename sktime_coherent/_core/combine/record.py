"""The experts' track record on one series, and how it grows."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from sktime_coherent._core.combine.settings import PathSettings
from sktime_coherent._core.combine.weights import Method, combine_in_turn, weights_with_gaps
from sktime_coherent._core.experts.history import CycleHistory
from sktime_coherent._core.experts.protocol import Expert
from sktime_coherent._core.hierarchy.blocks import Layout
from sktime_coherent._core.typing import Array


class Setup(NamedTuple):
    """All that is the same for every series."""

    experts: list[Expert]
    blocks: Layout
    """Of one expert."""
    columns: Layout
    """Of all experts."""
    method: Method
    window: int
    paths: PathSettings


@dataclass(frozen=True, eq=False)
class TrackRecord:
    """Out-of-sample forecasts of the latest cycles, and what makes the next ones."""

    first: int
    values: Array
    """As in the `CycleHistory` that was last seen."""
    fingerprints: Array
    """Of its regressors, for each cycle."""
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
        np.zeros(0),
        np.zeros((0, leads, n_columns)),
        np.zeros((0, leads, period)),
        [{} for _ in setup.experts],
        np.zeros((leads, period, n_columns)),
    )
    return advance(empty, setup, history, refit=True)


def advance(record: TrackRecord, setup: Setup, history: CycleHistory, refit: bool) -> TrackRecord:
    """Add the cycles of `history` that are new, and drop those that leave the window.

    From a corrected cycle on, the record is backtested anew. Without `refit`, the built-in experts and the
    weights stay as they are.
    """
    n, leads, corrected = len(history.values), record.leads, _first_corrected(record, history)
    oldest = len(record.values) - len(record.base)
    seen = max(corrected, oldest)
    targets = np.arange(max(seen, n - setup.window), n)
    origins = np.arange(max(n - len(targets) - leads + 1, 1), n if len(targets) else 0)
    new, models = [], []
    for expert, known in zip(setup.experts, record.models, strict=True):
        frozen = not refit and expert.keeps_up
        valid = {at: model for at, model in known.items() if frozen or at <= corrected}
        forecasts, valid = _backtest(expert, valid, frozen, history, setup.blocks, origins, leads)
        new.append(forecasts)
        models.append(valid)
    by_origin = np.concatenate(new, axis=2) * block_scale(setup.columns, setup.method)
    by_target = np.full((len(targets), *record.base.shape[1:]), np.nan)
    for lead in range(leads):
        made = targets - lead >= 1
        by_target[made, lead] = by_origin[np.searchsorted(origins, targets[made] - lead), lead]

    earlier = slice(seen - oldest if len(targets) == n - seen else 0)
    base = np.concatenate([record.base[earlier], by_target])
    errors = base_errors(setup, history, base)
    weights, combined = record.weights, apply_weights(record.weights, by_target)
    if refit:
        # After a single cycle, the weights that were in use give the errors that were really made.
        is_next = len(targets) == leads == 1 and corrected == len(record.values)
        if not is_next or not weights.any() or np.isnan(combined).any():
            combined = _combine_in_turn(setup, by_target, errors, n)
        weights = _weights(setup, errors)
    combined = np.concatenate([record.combined[earlier], combined])
    kept = slice(-setup.window, None)
    return TrackRecord(
        history.first,
        history.values,
        _fingerprints(history),
        base[kept].copy(),
        combined[kept].copy(),
        models,
        weights,
    )


def lengthen(record: TrackRecord, longer: TrackRecord, setup: Setup, history: CycleHistory) -> TrackRecord:
    """`record` with the further leads of `longer`, a record of the same history and at least as many cycles.

    Only the experts' forecasts are taken from it, so it does not matter when its backtest began.
    """
    base = longer.base[len(longer.base) - len(record.base) :, record.leads :]
    errors = base_errors(setup, history, base)
    return replace(
        record,
        base=np.concatenate([record.base, base], axis=1),
        combined=np.concatenate(
            [record.combined, _combine_in_turn(setup, base, errors, len(history.values), record.leads)],
            axis=1,
        ),
        models=[
            kept if expert.keeps_up else new
            for expert, kept, new in zip(setup.experts, record.models, longer.models, strict=True)
        ],
        weights=np.concatenate([record.weights, _weights(setup, errors)]),
    )


def base_forecasts(record: TrackRecord, setup: Setup, history: CycleHistory) -> Array:
    """(leads, columns) forecasts of the coming cycles."""
    origin = np.array([len(history.values)])
    forecasts = [
        expert.predict(models[max(models)], history, setup.blocks, origin, record.leads)[0]
        for expert, models in zip(setup.experts, record.models, strict=True)
    ]
    return np.hstack(forecasts) * block_scale(setup.columns, setup.method)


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


def _combine_in_turn(setup: Setup, base: Array, errors: Array, n: int, first_lead: int = 0) -> Array:
    """Combine the forecasts of the last of `n` cycles, where `errors` end too, with earlier errors alone."""
    combined = np.empty((*base.shape[:2], setup.blocks.period))
    for lead in range(base.shape[1]):
        origins = np.arange(n - len(base), n) - lead - first_lead
        known = origins - origins % setup.paths.reweigh_every - (n - len(errors))
        combined[:, lead] = combine_in_turn(
            base[:, lead], errors[:, lead], known, setup.columns, setup.method, setup.window
        )
    return combined


def _weights(setup: Setup, errors: Array) -> Array:
    """(leads, period, columns). Every expert has columns for the single periods, so there are weights."""
    by_lead = errors[-setup.window :].swapaxes(0, 1)
    return np.array([weights_with_gaps(part, setup.columns, setup.method) for part in by_lead])


def _fingerprints(history: CycleHistory) -> Array:
    """A number for each cycle that is over, which changes if its regressors do."""
    X = history.X[:, : len(history.values)]
    return (X * np.sqrt(np.arange(2, 2 + len(X) * X.shape[2])).reshape(len(X), 1, X.shape[2])).sum(
        axis=(0, 2)
    )


def _first_corrected(record: TrackRecord, history: CycleHistory) -> int:
    """The first cycle that is not as the record saw it. That is the first new one if there is no other."""
    changed = np.append((history.values[: len(record.values)] != record.values).any(axis=1), True)
    n = len(record.fingerprints)
    changed[:n] |= ~np.isclose(_fingerprints(history)[:n], record.fingerprints, 1e-12, 0)
    return int(changed.argmax())


def base_errors(setup: Setup, history: CycleHistory, base: Array) -> Array:
    """The errors of (cycles, leads, columns) forecasts of the last cycles."""
    return actual(history, len(base))[:, None] @ setup.columns.summing(setup.method.aggregation).T - base


def apply_weights(weights: Array, base: Array) -> Array:
    """(cycles, leads, period) from (cycles, leads, columns); NaN where a weighted forecast is missing."""
    return np.einsum("lpc,nlc->nlp", weights, np.where(weights.any(axis=1), base, 0))


def actual(history: CycleHistory, n_cycles: int) -> Array:
    """The last cycles, NaN where they were not observed."""
    last = slice(len(history.values) - n_cycles, None)
    return np.where(history.known[last, None], history.values[last], np.nan)


def block_scale(columns: Layout, method: Method) -> Array | int:
    """From the means that experts forecast to the blocks' own values."""
    return columns.length if method.aggregation == "sum" else 1
