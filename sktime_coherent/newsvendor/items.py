"""The planner's default forecaster where no stock-outs are recorded."""

import numpy as np
import pandas as pd

from sktime_coherent._core.draws.paths import PathMap
from sktime_coherent._core.draws.summaries import Summary
from sktime_coherent._core.split.joint import JointLaw
from sktime_coherent._core.typing import Array
from sktime_coherent.topdown.forecaster import E2ETDForecaster
from sktime_coherent.topdown.plan import Plan


class ItemDemand(E2ETDForecaster):
    """`E2ETDForecaster`, but the bottom series keep the item model's own draws while no total is involved.

    Orders need no coherence, and meeting a total adds its error to each series.
    """

    def _summarise(
        self, steps: Array, X: pd.DataFrame | None, summary: Summary, over: PathMap | None = None
    ) -> Array:
        if not stands_alone(self._plan):
            return super()._summarise(steps, X, summary, over)
        return summarise_items(self._plan.with_future(X, steps), steps, summary, over)


def stands_alone(plan: Plan) -> bool:
    """Whether only bottom series are returned, and no forecasts were given."""
    record = plan.record
    return not (
        plan.options.return_totals or record.sales.totals is not None or record.forecasts or record.planned
    )


def summarise_items(plan: Plan, steps: Array, summary: Summary, over: PathMap | None) -> Array:
    """(bottom series, steps or cells, summary.width), worked out wherever the plan's series are."""
    items, workers = plan.forecast_items(int(steps[-1])), plan.series.store.workers
    shared = workers.share((steps, plan.options.n_samples, plan.record.seed, summary, over))
    arguments = [
        (law, workers.share(series), shared) for law, series in zip(items.laws, items.parts, strict=True)
    ]
    values = np.concatenate(workers.fetch(workers.each(_summarise_part, arguments, "Forecasting")))
    return values[np.argsort(np.concatenate(items.parts))]


def _summarise_part(
    law: JointLaw, series: Array, shared: tuple[Array, int, int, Summary, PathMap | None]
) -> Array:
    steps, n_samples, seed, summary, over = shared
    parts = [
        summary.reduce(draws if over is None else over(series[rows], draws)).astype(float)
        for rows, draws in law.free_draws(steps, n_samples, seed)
    ]
    return np.concatenate(parts)
