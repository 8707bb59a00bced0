"""From a track record to the draws of the coming cycles."""

import numpy as np

from sktime_coherent._core.combine import paths
from sktime_coherent._core.combine.limits import Limits, confine, inside
from sktime_coherent._core.combine.record import (
    Setup,
    TrackRecord,
    actual,
    apply_weights,
    base_errors,
    base_forecasts,
)
from sktime_coherent._core.combine.weights import combine
from sktime_coherent._core.experts.history import CycleHistory, fill_gaps
from sktime_coherent._core.typing import Array


def forecast(
    record: TrackRecord,
    setup: Setup,
    history: CycleHistory,
    limits: Limits,
    cells: Array,
    n_samples: int,
    seed: int,
) -> Array:
    """(cells, n_samples) draws of periods, counted from the start of the cycle in progress.

    They agree with what has been seen of that cycle, and keep to the `limits` of each period. A single draw
    is the point forecast.
    """
    base = base_forecasts(record, setup, history)
    mean, seen = _combined(record, setup, history, base), np.flatnonzero(~np.isnan(history.current))
    if n_samples == 1 and not len(seen) and np.isinf(limits).all():
        return mean.ravel()[cells, None]

    pool, needed = _pool(record, setup, history, base, mean), np.concatenate([cells, seen])
    stream = [seed, (history.first + len(history.values)) % 2**32]
    errors = paths.draw(pool, needed, n_samples, setup.window, stream, setup.paths)
    if n_samples > 1 and (others := _other_fillings(history, needed, setup.paths.gap_scenarios)):
        turn = np.random.default_rng([*stream, 1]).permutation(n_samples) % len(others)
        for number, other in enumerate(others):
            # Another forecast has its own volatility too.
            other_base = base_forecasts(record, setup, other)
            other_mean = _combined(record, setup, other, other_base)
            ratios = _pool(record, setup, history, other_base, other_mean).scales / np.where(
                pool.scales, pool.scales, 1
            )
            own = errors[:, turn == number]
            errors[:, turn == number] = (
                own * np.where(own > 0, *ratios[:, needed, None]) + other_mean.ravel()[needed, None]
            )
        errors -= errors.mean(axis=1, keepdims=True)
    draws = mean.ravel()[needed, None] + errors
    if len(seen):
        surprise = history.current[seen, None] - draws[len(cells) :]
        draws += paths.gain(pool, needed, seen, setup.blocks.period) @ surprise
    draws, ahead = draws[: len(cells)], ~np.isin(cells, seen)
    centre, limits = draws[ahead].mean(axis=1), limits.at(cells[ahead])
    point = inside(centre, np.minimum(pool.margins[:, cells[ahead]], _spread(history) / 2), limits)
    draws[ahead] = confine(point, draws[ahead] - centre[:, None], limits)
    return draws


def _pool(
    record: TrackRecord, setup: Setup, history: CycleHistory, base: Array, mean: Array
) -> paths.Scenarios:
    """The past errors, as they would be around the `mean` of these `base` forecasts."""
    made, n = np.concatenate([record.combined, mean[None]]), len(history.values)
    apart = paths.disagreement(np.vstack([record.base[:, 0], base[0]]), made[:, 0], setup.columns)
    past = actual(history, len(record.base))[:, None] - record.combined
    past[: max(min(int(setup.paths.warm_up * n), setup.paths.longest_warm_up) - n + len(past), 0)] = np.nan
    return paths.scenarios(past, made, apart, _spread(history), setup.paths)


def _spread(history: CycleHistory) -> float:
    return float(history.values.std() or np.abs(history.values).max())


def _combined(record: TrackRecord, setup: Setup, history: CycleHistory, base: Array) -> Array:
    """(leads, period) from (leads, columns) forecasts. Where one is missing, the others are weighted anew."""
    mean = apply_weights(record.weights, base[None])[0]
    for lead in np.flatnonzero(np.isnan(mean).any(axis=1)):
        errors = base_errors(setup, history, record.base)[:, lead]
        mean[lead] = combine(base[lead, None], errors, setup.columns, setup.method)[0]
    if np.isnan(mean).any():
        raise ValueError("No expert has a forecast of the single periods. Add a built-in one, such as 'arx'.")
    return mean


def _other_fillings(history: CycleHistory, cells: Array, most: int) -> list[CycleHistory]:
    """What the history might be, if regressors are missing in the `cells`, or the last cycles are.

    The same gaps are cut into past cycles and filled. What that misses is added to today's filled values.
    """
    n, period = history.values.shape
    leads, lost = int(cells.max()) // period + 1, min(int(history.known[::-1].argmax()), n // 3)
    missing = ~history.given[:, n : n + leads]
    needed = missing.reshape(len(missing), leads * period)[:, cells].any(axis=1)
    late = np.flatnonzero(needed & history.given[:, :n].any(axis=(1, 2)))
    origins = np.arange(lost + 1, n - lost - leads + 1)[-most:]
    if not (len(late) or lost) or len(origins) < 2:
        return []
    others = []
    for origin in origins:
        X, values = history.X.copy(), history.values.copy()
        for column in late:
            _disturb(X[column], n, origin, missing[column])
        if lost:
            _disturb(values, n - lost, origin - lost, np.isnan(history.observed[n - lost : n]))
        others.append(history._replace(X=X, values=values))
    return others


def _disturb(values: Array, now: int, then: int, gaps: Array) -> None:
    """Add to the cycles from `now` what filling the same `gaps` would have missed in those from `then`."""
    true, filled = values[then : then + len(gaps)], values[now : now + len(gaps)]
    missed = true - fill_gaps(np.vstack([values[then - 1], np.where(gaps, np.nan, true)]))[1:]
    filled[:] = np.clip(filled + missed, values.min(), values.max())
