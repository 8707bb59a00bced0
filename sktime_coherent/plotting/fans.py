"""Fan charts of quantile forecasts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from sktime_coherent._core.parameters import check_count
from sktime_coherent._core.typing import Array
from sktime_coherent._frames.keys import match_keys, series_label, total_mask
from sktime_coherent._frames.observed import Observed
from sktime_coherent._frames.window_sums import holds_totals, numbered, sum_like
from sktime_coherent.plotting._select import find_node, node_rows, node_title, read_quantiles, variable
from sktime_coherent.plotting._style import (
    INK,
    add_legend,
    add_title,
    band_label,
    drawable,
    label_times,
    new_axes,
    plain,
)


def plot_fan(
    quantiles: pd.DataFrame,
    y: pd.DataFrame | pd.Series | None = None,
    *,
    node: Any = None,
    history: int | None = None,
    weights: pd.Series | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw one node's forecast as nested bands, after its history.

    Parameters
    ----------
    quantiles : pandas.DataFrame
        From `predict_quantiles`, or from `predict_totals`: then `y` is summed alike. Bands pair the quantiles
        from the outside in. If their number is odd, the middle one is a line.
    y : pandas.DataFrame or pandas.Series, optional
        The observations. Aggregates are summed from it, and absent rows are zeros. Those at the times of
        the forecast show as dots.
    node : key, tuple or dict, optional
        The first keys in index order, or any keys by name. The others are ``"__total"``. By default the
        total, or the only series.
    history : int, optional
        How many periods to show before the forecast. By default twice the horizon, and at least 14.
    weights : pandas.Series, optional
        For weighted totals, those given to `predict_totals`.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    return plot_fans(
        quantiles, y, nodes=[node], history=history, weights=weights, axes=None if ax is None else [ax]
    )[0]


def plot_fans(
    quantiles: pd.DataFrame,
    y: pd.DataFrame | pd.Series | None = None,
    *,
    nodes: Sequence[Any],
    history: int | None = None,
    weights: pd.Series | None = None,
    axes: Any = None,
) -> list[Axes]:
    """Draw a `plot_fan` for each of several nodes, with one legend.

    Parameters
    ----------
    quantiles, y, history, weights
        As for `plot_fan`.
    nodes : list
        Each as `node` of `plot_fan`.
    axes : list or array of matplotlib.axes.Axes, optional
        One for each node. By default they are stacked in a new figure.

    Returns
    -------
    list of matplotlib.axes.Axes
    """
    if isinstance(nodes, str) or len(nodes) == 0:
        raise ValueError(f"nodes must be a list of at least one node, not {nodes!r}.")
    if axes is not None and np.size(axes) != len(nodes):
        raise ValueError(f"{len(nodes)} nodes need as many axes, not {np.size(axes)}.")
    if history is not None:
        check_count("history", history, minimum=0)
    quantiles, alpha = read_quantiles(quantiles, "quantiles")
    found = [find_node(quantiles.index, node, "quantiles") for node in nodes]
    observed = None if y is None else Observed(y, "y")
    names: dict[int, Any] = {}
    if holds_totals(quantiles) and observed is not None:
        quantiles, past, outcome, names = sum_like(quantiles, [observed.bottom], weights, "weights")
        observed = Observed(pd.concat([past, outcome]) if len(past) else outcome, "y")
    elif holds_totals(quantiles) and not isinstance(quantiles.index.unique(-1), pd.PeriodIndex):
        quantiles, names = numbered(quantiles, 0)
    axes = new_axes(len(nodes), size=(8, 1.4 + 1.6 * len(nodes))) if axes is None else list(np.ravel(axes))
    for ax, node in zip(axes, found, strict=True):
        forecast = node_rows(quantiles, node, "quantiles")
        if observed is not None:
            _draw_observed(ax, _node_values(observed, node), forecast.index, history)
        _draw_bands(ax, forecast, alpha, is_apart=bool(names))
        label_times(ax, forecast.index)
        if names:
            ax.set_xticks(list(names), [plain(str(name)) for name in names.values()])
        add_title(ax, node_title(node))
        ax.set_ylabel(plain(variable(quantiles)))
    add_legend(axes[0])
    return axes


def _node_values(observed: Observed, node: pd.DataFrame) -> pd.Series:
    keys = observed.rows.keys
    if set(keys) != set(node):
        raise ValueError(f"y has the keys {list(keys)}, but quantiles has {list(node)}.")
    level = tuple(np.flatnonzero(~total_mask(node)[0]).tolist())
    if match_keys(keys, node.iloc[:, list(level)]).max() < 0:
        raise ValueError(f"y has no rows for {series_label(node, 0)}.")
    panel = observed.at(node, level)
    return pd.Series(panel.values[0], drawable(panel.calendar))


def _draw_observed(ax: Axes, values: pd.Series, times: pd.Index, history: int | None) -> None:
    first, last = drawable(times)[[0, -1]]
    past = values[values.index < first].tail(max(2 * len(times), 14) if history is None else history)
    outcome = values[(values.index >= first) & (values.index <= last)]
    if len(past):
        ax.plot(past.index, past.to_numpy(), color=INK, linewidth=1, label="history")
    if len(outcome):
        ax.plot(outcome.index, outcome.to_numpy(), ".", color=INK, markersize=5, zorder=3, label="outcome")


def _draw_bands(ax: Axes, forecast: pd.DataFrame, alpha: Array, is_apart: bool) -> None:
    times, values, n_bands = drawable(forecast.index), forecast.to_numpy(), len(alpha) // 2
    is_point = is_apart or len(times) == 1
    if len(alpha) % 2:
        label = "median" if alpha[n_bands] == 0.5 else f"{100 * alpha[n_bands]:g}% quantile"
        ax.plot(times, values[:, n_bands], "s" if is_point else "-", color="C0", label=label)
    for band in reversed(range(n_bands)):
        lower, upper = values[:, band], values[:, -1 - band]
        label = band_label(alpha[band], alpha[-1 - band])
        opacity = 0.15 + 0.2 * (band + 1) / n_bands
        if is_point:
            ax.vlines(times, lower, upper, color="C0", alpha=opacity, linewidth=8, label=label)
        else:
            ax.fill_between(times, lower, upper, color="C0", alpha=opacity, linewidth=0, label=label)
