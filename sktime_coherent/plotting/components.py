"""The parts of a forecast."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from sktime_coherent.plotting._select import find_node, node_rows, node_title
from sktime_coherent.plotting._style import (
    FAINT,
    INK,
    add_legend,
    add_title,
    drawable,
    label_times,
    new_axes,
    plain,
)

_COLOURS = "C0", "C1", "C2", "C3", "C4", "C5", "C6", "C8", "C9"
"""matplotlib's own, without the grey that the level has."""


def plot_components(components: pd.DataFrame, *, node: Any = None, ax: Axes | None = None) -> Axes:
    """Draw one node's forecast, with bars for what each part adds to its level or takes from it.

    Parameters
    ----------
    components : pandas.DataFrame
        From `predict_components`. Parts that are zero throughout are left out. Of more than nine others, the
        smallest are drawn as one.
    node : key, tuple or dict, optional
        As for `plot_fan`.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    if components.ndim != 2 or components.columns.nlevels > 1 or "level" not in components:
        raise ValueError(
            "components must hold the parts of one variable, as predict_components returns them."
        )
    keys = find_node(components.index, node, "components")
    rows = node_rows(components, keys, "components")
    level, parts = rows["level"].to_numpy(), rows.drop(columns="level")
    sizes = parts.abs().sum().to_numpy()
    shown = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    own = shown if len(shown) <= len(_COLOURS) else shown[: len(_COLOURS) - 1]
    bars = [(parts.columns[column], parts.iloc[:, column].to_numpy()) for column in np.sort(own)]
    if len(rest := shown[len(own) :]):
        bars.append((f"{len(rest)} others", parts.iloc[:, rest].sum(axis=1).to_numpy()))

    ax, times = ax or new_axes()[0], drawable(rows.index)
    ax.plot(times, rows.sum(axis=1).to_numpy(), "o", color=INK, markersize=4, zorder=3, label="forecast")
    ax.plot(times, level, color=FAINT, marker="_", label="level")
    places = np.asarray(ax.convert_xunits(times), float)
    width = 0.8 * (np.diff(places).min() if len(places) > 1 else 1)
    above = below = level
    for (name, values), colour in zip(bars, _COLOURS, strict=False):
        start = np.where(values < 0, below, above)
        for bar in ax.bar(places, values, width, start, color=colour, alpha=0.8, label=plain(name)):
            bar.sticky_edges.y.clear()
        above, below = above + values.clip(min=0), below + values.clip(max=0)
    label_times(ax, rows.index)
    add_title(ax, node_title(keys))
    add_legend(ax)
    return ax
