"""The run of a plan under users' forecasts and overrides."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sktime_coherent._core.draws.paths import PathMap, SomeSteps
from sktime_coherent._core.draws.summaries import Summary
from sktime_coherent._core.items.protocol import ItemForecast
from sktime_coherent._core.memory import require_memory
from sktime_coherent._core.split.steering import Steering, joined
from sktime_coherent._core.split.tasks import Split, as_totals
from sktime_coherent._core.typing import Array
from sktime_coherent._frames.given import as_evidence
from sktime_coherent.topdown.record import Options, RetailRecord, Series

_COPIES = 10
"""Of the groups' draws, that are held while they are steered."""


def run_with_given(
    options: Options,
    record: RetailRecord,
    series: Series,
    items: ItemForecast,
    draws: Array,
    steps: Array,
    summary: Summary,
    over: PathMap | None,
) -> Iterator[tuple[Array, Any]]:
    """As `Split.run` at the `steps`, from our own `draws` of the branches at the steps 1, 2 and so on."""
    bottom, (nodes, store, _), level = record.sales.bottom, series, record.levels[-1]
    horizon, every = draws.shape[1], np.arange(1, draws.shape[1] + 1)
    exact = None if record.planned is None else record.planned.as_exact(bottom, horizon)
    if exact is not None:  # sales since may have overtaken an override
        exact = exact._replace(values=np.maximum(exact.values, 0))
    own = joined(items.laws, items.parts, nodes.structure.groups[level])
    steering = Steering(own, draws, as_evidence(record.forecasts, bottom, horizon), exact)
    require_memory(
        8 * _COPIES * len(steering.branch) * draws[0].size,
        options.max_gb,
        f"Overrides that cut the hierarchy into {len(steering.branch):,} groups",
        "Use fewer samples, or give so many forecasts without exact=True",
    )
    laws, wanted = [steering.law.take(part) for part in items.parts], nodes.output(options.return_totals)[0]
    split = Split(nodes.structure, level, wanted, items.parts, laws, store.workers, steering.law.branch)
    totals = as_totals(steering.draws, steering.expected, every, record.seed).take(steering.branch)
    over = over if len(steps) == horizon else SomeSteps(steps - 1, over)
    results = split.run(
        totals._replace(scale=np.ones(totals.scale.shape)),
        split.expected(every).unit,
        summary,
        over,
        steering,
    )
    return ((np.arange(len(steps)), cells) for _, cells in results)
