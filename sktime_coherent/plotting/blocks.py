"""Temporal hierarchies: a day's blocks, and the experts' weights in each."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from sktime_coherent._core.parameters import check_choice
from sktime_coherent._frames.calendar import extend, infer_calendar
from sktime_coherent._frames.keys import match_keys, read_keys
from sktime_coherent.plotting._select import find_node, node_series, node_title, read_quantiles, variable
from sktime_coherent.plotting._style import (
    FAINT,
    INK,
    add_legend,
    add_title,
    band_label,
    drawable,
    label_times,
    new_axes,
    plain,
)

_MIN_BLOCKS_WIDE = 3


def plot_blocks(
    blocks: pd.DataFrame | pd.Series,
    y: pd.DataFrame | pd.Series | None = None,
    *,
    levels: Sequence[int] | None = None,
    node: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a day's forecasts as steps, from single periods to the whole day.

    Parameters
    ----------
    blocks : pandas.DataFrame or pandas.Series
        From `predict_levels`. With quantiles, the steps are the one nearest the median, and a band spans the
        outermost of the shortest blocks shown.
    y : pandas.DataFrame or pandas.Series, optional
        The observations. Those of the days that were forecast show as dots.
    levels : list of int, optional
        The block lengths to show. By default the shortest, a middle one and the longest.
    node : key, tuple or dict, optional
        The series of a panel.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    if blocks.index.names[-2:-1] != ["k"]:
        raise ValueError("blocks must be indexed by 'k' and then time, as predict_levels returns them.")
    label, alpha = variable(blocks), np.array([0.5])
    if blocks.ndim == 2 and blocks.shape[1] > 1:
        blocks, alpha = read_quantiles(blocks, "blocks")
    table, keys = _of_node(pd.DataFrame(blocks), node, "blocks")
    available = table.index.unique("k").tolist()
    levels = sorted(
        {available[0], available[len(available) // 2], available[-1]} if levels is None else levels
    )
    for k in levels:
        check_choice("A level", k, available)
    periods = table.loc[available[0]].index
    edges = drawable(extend(infer_calendar(periods), 1))
    is_forecast = edges.isin(drawable(periods))

    ax = ax or new_axes()[0]
    for number, k in enumerate(levels):
        steps = table.loc[k].set_axis(drawable(table.loc[k].index)).reindex(edges, method="ffill")
        # A step is held up to the next edge, so only the second edge of a gap between days is blank.
        steps.loc[~(is_forecast | np.roll(is_forecast, 1))] = np.nan
        values, colour = steps.to_numpy(float), f"C{number}"
        middle, name = values[:, np.abs(alpha - 0.5).argmin()], f"blocks of {k}" if k > 1 else "periods"
        ax.step(edges, middle, where="post", color=colour, label=name)
        if number == 0 and len(alpha) > 1:
            band: dict[str, Any] = {"color": colour, "alpha": 0.2, "label": band_label(alpha[0], alpha[-1])}
            ax.fill_between(edges, values[:, 0], values[:, -1], step="post", linewidth=0, **band)
    if y is not None:
        outcome = node_series(y, keys, "y").reindex(infer_calendar(periods)).where(is_forecast[:-1])
        if outcome.notna().any():
            ax.plot(
                edges[:-1] + (edges[1:] - edges[:-1]) / 2, outcome.to_numpy(), ".", color=INK, label="outcome"
            )
    label_times(ax, edges)
    add_title(ax, node_title(keys))
    ax.set_ylabel(plain(label))
    add_legend(ax)
    return ax


def plot_weights(weights: pd.DataFrame, *, node: Any = None, ax: Axes | None = None) -> Axes:
    """Draw each expert's share in each block, as stacked bars grouped by block length.

    Parameters
    ----------
    weights : pandas.DataFrame
        The `expert_weights_` of a fitted combiner or regressor. Negative shares are stacked below zero.
    node : key, tuple or dict, optional
        The series of a panel.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    if weights.index.names[-2:] != ["k", "position"]:
        raise ValueError("weights must be indexed by 'k' and 'position', as expert_weights_ is.")
    table, keys = _of_node(weights, node, "weights")
    lengths, group, sizes = np.unique(
        table.index.get_level_values("k"), return_inverse=True, return_counts=True
    )
    spans = np.maximum(sizes, max(_MIN_BLOCKS_WIDE, sizes.max() / 8))
    starts = np.cumsum(spans + sizes.max() / 24) - spans
    width = (spans / sizes)[group]
    left = starts[group] + width * table.groupby("k").cumcount().to_numpy()

    ax = ax or new_axes()[0]
    above, below = np.zeros(len(table)), np.zeros(len(table))
    style: dict[str, Any] = {"alpha": 0.8, "edgecolor": "white", "linewidth": 0.4}
    for expert, column in table.items():
        share = column.to_numpy(float)
        bottom = np.where(share < 0, below, above)
        ax.bar(left, share, width, bottom, align="edge", label=plain(expert), **style)
        above, below = above + share.clip(min=0), below + share.clip(max=0)
    ax.axhline(0, color=FAINT, linewidth=0.8)
    ax.set_xticks(starts + spans / 2, [str(k) for k in lengths])
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.margins(x=0.01)
    ax.set(xlabel="block length, with its blocks in time order", ylabel="share of the weight")
    add_title(ax, node_title(keys))
    add_legend(ax, "expert")
    return ax


def _of_node(frame: pd.DataFrame, node: Any, name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """One series' rows, sorted by the last two index levels, and its keys."""
    wanted = find_node(frame.index, node, name, inner=2)
    keys, series = read_keys(frame.index.droplevel(-2), name)
    chosen = frame[series == match_keys(wanted, keys)[0]]
    return chosen.droplevel(list(range(keys.shape[1]))).sort_index(), wanted
