"""Meta-training: fit the flow head to episodes by the censoring-aware likelihood."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from tqdm import tqdm

from sktime_coherent._core.demand import bank, chronos
from sktime_coherent._core.demand.covariates import covariate_scales, is_closed
from sktime_coherent._core.demand.days import Days
from sktime_coherent._core.demand.episodes import Episodes
from sktime_coherent._core.demand.flow import Head, build_head
from sktime_coherent._core.demand.settings import BankSettings, ReadingSettings
from sktime_coherent._core.demand.state import SalesRules
from sktime_coherent._core.series import units
from sktime_coherent._core.typing import Array

Source = Episodes | Callable[[np.random.Generator], Episodes]

_BATCH, _LEAST_BATCH, _LEAST_STEPS = 1024, 32, 200
"""Few examples make small batches. A handful of steps would all fall in the warm-up, and teach nothing."""
_HELD_OUT = 0.15
_CAUSAL = ReadingSettings(opening=0)
"""No example may be read with the offsets of later days."""
_DAYS_PER_EPISODE, _LONGEST_STEP = 120, 42


class Backbone(NamedTuple):
    """What turns a history into the head's features."""

    name: str
    settings: BankSettings
    device: str = "cpu"


class Examples(NamedTuple):
    """Days to predict, a row each: what the head reads, then what happened."""

    features: Array
    anchors: Array
    units: Array
    sales: Array
    sold_out: Array


def train(
    source: Source,
    start: dict[str, Array],
    reader: Backbone,
    *,
    scale_free: bool,
    rounds: int,
    round_size: int,
    learning_rate: float,
    seed: int,
    progress: bool,
) -> tuple[list[float], dict[str, Array]]:
    """Train a head from any weights `start`. Return the validation losses, and the weights at the lowest.

    Each round draws new examples, except for Chronos-2, whose features cost too much.
    When Chronos-2 is added to a light head, only the new branch is trained.
    """
    rng, backbone = np.random.default_rng(seed), reader.name
    head = build_head(backbone, scale_free, start, seed)
    if start and set(start) != set(head.state_dict()):
        head.body.requires_grad_(False)
        head.last.requires_grad_(False)
    validation = collect(source, int(round_size * _HELD_OUT) + 1, reader, rng, held_out=True)
    examples = collect(source, round_size, reader, rng)

    optimiser = torch.optim.AdamW(head.parameters(), learning_rate, betas=(0.9, 0.99), weight_decay=0.01)
    count = len(examples.sales)
    n_batches = math.ceil(max(count / _BATCH, min(_LEAST_STEPS / rounds, count / _LEAST_BATCH)))
    total, done = rounds * n_batches, 0
    losses, best = [mean_loss(head, validation)], _weights(head)
    with tqdm(total=total, desc="Training", unit="batch", disable=not progress) as bar:
        for number in range(rounds):
            if number and backbone == "light":
                examples = collect(source, round_size, reader, rng)
            for rows in np.array_split(rng.permutation(len(examples.sales)), n_batches):
                done += 1
                warm = min(done / (0.02 * total + 5), 1)
                optimiser.param_groups[0]["lr"] = learning_rate * warm * (1 - (done - 1) / total)
                optimiser.zero_grad()
                _losses(head, examples, rows).mean().backward()
                torch.nn.utils.clip_grad_norm_(head.parameters(), 1.0)
                optimiser.step()
                bar.update()
            losses.append(mean_loss(head, validation))
            bar.set_postfix(validation_loss=f"{losses[-1]:.4f}")
            if losses[-1] < min(losses[:-1]):
                best = _weights(head)
    return [round(loss, 5) for loss in losses], best


def mean_loss(head: Head, examples: Examples) -> float:
    """The mean censoring-aware negative log-likelihood."""
    count = len(examples.sales)
    with torch.no_grad():
        batches = np.array_split(np.arange(count), math.ceil(count / (8 * _BATCH)))
        return sum(float(_losses(head, examples, rows).sum()) for rows in batches) / count


def collect(
    source: Source, size: int, reader: Backbone, rng: np.random.Generator, held_out: bool = False
) -> Examples:
    """Up to `size` examples. Of given episodes, the last days are held out; a simulator makes new ones."""
    if not callable(source):
        days = np.arange(1, source.sales.shape[1])
        late = days >= len(days) * (1 - _HELD_OUT)
        return _examples(source, days[late == held_out], size, reader, rng)
    parts, count = [], 0
    while count < size:
        episodes = source(rng)
        if not isinstance(episodes, Episodes):
            raise ValueError(f"The simulator must return Episodes, not {type(episodes).__name__}.")
        each = chronos.PATCH if reader.name == "chronos" else _DAYS_PER_EPISODE
        days, wanted = np.arange(1, episodes.sales.shape[1]), min(size, each * len(episodes.sales))
        parts.append(_examples(episodes, days, wanted, reader, rng))
        count += len(parts[-1].sales)
    return Examples(*(np.concatenate(field)[:size] for field in zip(*parts, strict=True)))


def _losses(head: Head, examples: Examples, rows: Array) -> torch.Tensor:
    features, anchors, unit, sales, sold_out = (field[rows] for field in examples)
    law = head(features, anchors, unit)
    return -law.log_likelihood(torch.tensor(sales[:, None]).to(law.scale), torch.tensor(sold_out[:, None]))


def _weights(head: Head) -> dict[str, Array]:
    return {name: values.numpy().copy() for name, values in head.state_dict().items()}


def _examples(
    episodes: Episodes, scored: Array, size: int, reader: Backbone, rng: np.random.Generator
) -> Examples:
    sales, sold_out = np.asarray(episodes.sales, float), np.asarray(episodes.sold_out, bool)
    n_series, n_days = sales.shape
    series, origin, step = _choose_days(n_series, scored, size, reader.name, rng)
    day = origin + step - 1

    rules = SalesRules(bank.Bank(episodes.sp, reader.settings), False, None, episodes.n_days, _CAUSAL)
    phase = np.arange(n_days) % rules.cycle if episodes.phase is None else np.asarray(episodes.phase)
    unit = (
        rules.units(units.tally(sales, sold_out))
        if episodes.units is None
        else np.asarray(episodes.units, float)
    )
    used, row = np.unique(series, return_inverse=True)
    days = Days.of(sales, sold_out, phase, episodes.covariates).take(used)
    scales = covariate_scales(days)
    readings = rules.read(days, unit[used], scales)
    # The offset of the same place in the first cycle after the origin, which has not seen the days between.
    offset = readings.offset[row, origin + (step - 1) % rules.cycle]
    queries = bank.Queries(row, origin, step, readings.covariates[row, day], phase[day], offset)
    state = bank.new_state(len(used), rules.bank, days.covariates.shape[2])
    features, anchors = bank.run(state, readings, unit[used], rules.bank, queries)
    if reader.name == "chronos":
        forecast = chronos.at_origins(sales, series, origin, step, reader.device)
        features = chronos.with_quantiles(features, anchors, forecast)

    target, censored = sales[series, day], sold_out[series, day]
    if episodes.demand is not None:
        target, censored = episodes.demand[series, day], np.zeros_like(censored)
    kept = (
        (anchors[:, bank.SCALE] > 0)
        & ~np.isnan(target)
        & ~is_closed(days.covariates, scales, days.effect)[row, day]
    )
    if not kept.any():
        raise ValueError("There is too little to train on: no series has known days after its first sale.")
    return Examples(*(field[kept] for field in (features, anchors, unit[series], target, censored)))


def _choose_days(
    n_series: int, scored: Array, size: int, backbone: str, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """The series, origin and step of up to `size` examples whose day is among the `scored` ones."""
    each = chronos.PATCH if backbone == "chronos" else 1
    count = n_series * len(scored)
    cells = rng.choice(count, min(math.ceil(size / each), math.ceil(count / min(each, 4))), replace=False)
    series, day = cells // max(len(scored), 1), scored[cells % max(len(scored), 1)]
    if backbone == "chronos":
        series, origin = np.repeat(series, each), np.repeat(day, each)
        step = np.tile(np.arange(1, each + 1), len(day))
    else:
        far = np.exp(rng.uniform(0.7, math.log(_LONGEST_STEP), len(day))).astype(int)
        step = np.where((rng.random(len(day)) < 0.2) & (far <= day), far, 1)
        origin = day - step + 1
    order = np.lexsort([origin, series])
    order = order[np.isin(origin + step - 1, scored)[order]]
    return series[order], origin[order], step[order]
