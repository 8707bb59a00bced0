"""The frozen Chronos-2 backbone: its quantiles of a sales history, as further features for the head."""

from typing import Any

import numpy as np

from sktime_coherent._core.chronos import load_chronos
from sktime_coherent._core.demand.bank import SCALE, SPREAD
from sktime_coherent._core.parallel import progress
from sktime_coherent._core.series.availability import on_sale
from sktime_coherent._core.typing import Array

CHECKPOINT = "amazon/chronos-2"
CONTEXT = 128
"""The periods of history that Chronos-2 reads. The filters still read them all."""
LEVELS = (0.5, 0.05, 0.25, 0.75, 0.9, 0.99)
N_EXTRA = len(LEVELS) + 1
PATCH = 16
"""The periods that Chronos-2 forecasts for the cost of one."""
_BATCH = 64


def quantiles(sales: Array, horizon: int, device: str = "cpu") -> Array:
    """(series, horizon, LEVELS) quantiles of the sales that follow (series, periods) `sales`.

    `device` may end in ``":bfloat16"``, which is faster on most hardware and changes the third digit.
    """
    import torch

    context = np.full((len(sales), CONTEXT), np.nan)
    context[:, CONTEXT - min(sales.shape[1], CONTEXT) :] = sales[:, -CONTEXT:]
    started = on_sale(context)
    lengths = started.sum(axis=1)
    rows = np.argsort(-lengths)[: np.count_nonzero(lengths)]  # Chronos-2 cannot read an empty history
    context = np.where(started, context, np.nan)[rows]
    scale = np.nanmax(context, axis=1, initial=0)[:, None, None]
    inputs = torch.tensor(context[:, None] / scale, dtype=torch.float32)
    pipeline = _pipeline(device)
    columns = [pipeline.quantiles.index(level) for level in LEVELS]
    length = -(-horizon // PATCH) * PATCH

    def forecast(start: int) -> Array:
        needed = inputs[start : start + _BATCH, :, -lengths[rows[start]] :]
        batch = torch.cat(pipeline.predict(needed, length, batch_size=_BATCH))
        return batch[:, columns, :horizon].transpose(1, 2).float().numpy()

    result = np.zeros((len(sales), horizon, len(LEVELS)))
    if len(rows):
        starts = range(0, len(rows), _BATCH)
        result[rows] = np.concatenate(progress(map(forecast, starts), len(starts), "Chronos-2")) * scale
    return result


def at_origins(sales: Array, series: Array, origin: Array, step: Array, device: str) -> Array:
    """(rows, LEVELS) quantiles `step` periods after the first `origin` of `series`: one call per origin."""
    stride = sales.shape[1] + 1
    calls, call = np.unique(series * stride + origin, return_inverse=True)
    window = calls[:, None] % stride + np.arange(-CONTEXT, 0)
    context = np.where(window >= 0, sales[calls[:, None] // stride, window.clip(0)], np.nan)
    return quantiles(context, int(step.max(initial=1)), device)[call, step - 1]


def with_quantiles(features: Array, anchors: Array, forecast: Array) -> Array:
    """`features`, followed by (rows, LEVELS) quantiles in the anchors' terms, and their width."""
    ratio = np.maximum(forecast, 0) / np.maximum(anchors[:, SCALE, None], 1e-300)
    standard = np.clip(4 * (ratio**0.25 - 1) / np.maximum(anchors[:, SPREAD, None], 1e-6), -4, 6)
    width = np.log(np.maximum(standard[:, 3:4] - standard[:, 2:3], 0.1))
    return np.concatenate([features, standard, width], axis=1, dtype=np.float32)


def _pipeline(device: str) -> Any:
    place = device.removesuffix(":bfloat16")
    return load_chronos(CHECKPOINT, place, "float32" if place == device else "bfloat16")
