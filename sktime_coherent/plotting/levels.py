"""Score and calibration at each level of a hierarchy."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from sktime_coherent._core.hierarchy.formula import level_name, parse_level
from sktime_coherent._core.parameters import check_choice
from sktime_coherent._core.typing import Array
from sktime_coherent._frames.keys import is_at, levels_in
from sktime_coherent._frames.observed import Observed
from sktime_coherent._frames.panel import read_rows
from sktime_coherent.plotting._select import read_quantiles
from sktime_coherent.plotting._style import INK, add_legend, new_axes, plain


def plot_scores(
    scores: pd.Series | pd.DataFrame | Mapping[Hashable, pd.Series], *, ax: Axes | None = None
) -> Axes:
    """Draw each level's score as a bar, for one model or several.

    Parameters
    ----------
    scores : pandas.Series, pandas.DataFrame or dict
        The result of `WeightedScaledPinballLoss.by_level`, or one of those for each model's name.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    table = (
        pd.DataFrame(scores) if isinstance(scores, pd.Series | pd.DataFrame) else pd.concat(scores, axis=1)
    )
    n_levels, n_models = table.shape
    ax = ax or new_axes(size=(8, 1 + n_levels * (0.14 + 0.11 * n_models)))[0]
    for number, (model, column) in enumerate(table.items()):
        positions = np.arange(n_levels) + (number - (n_models - 1) / 2) * 0.8 / n_models
        ax.barh(positions, column.to_numpy(float), 0.8 / n_models, label=plain(model))
    ax.set_yticks(range(n_levels), [plain(level) for level in table.index])
    ax.set(ylim=(n_levels - 0.5, -0.5), xlabel="score (lower is better)", axisbelow=True)
    ax.locator_params(axis="x", nbins=5)
    ax.grid(axis="x", alpha=0.3)
    if not isinstance(scores, pd.Series):
        add_legend(ax)
    return ax


def plot_calibration(
    y_true: pd.DataFrame | pd.Series,
    y_pred: pd.DataFrame,
    *,
    levels: Sequence[Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw how often the outcome fell below each quantile, with a line for each level.

    Counts often equal a quantile. So a bar runs from the share of outcomes below the quantile to the share
    at or below it, and the line passes through the point of the bar that is nearest the diagonal.

    Parameters
    ----------
    y_true : pandas.DataFrame or pandas.Series
        What happened. Aggregates are summed from it, absent rows are zeros, and NaN is skipped, as are
        forecasts for times outside it.
    y_pred : pandas.DataFrame
        From `predict_quantiles`. Several forecasts for different times may be concatenated.
    levels : list, optional
        The levels to show, each ``"total"``, a key or a tuple of keys. By default all in `y_pred`.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    y_pred, alpha = read_quantiles(y_pred, "y_pred")
    shares = _shares_below(y_true, y_pred, levels)
    ax = ax or new_axes(size=(8, 4.2))[0]
    ax.plot([0, 1], [0, 1], color=INK, linestyle="--", linewidth=1, zorder=3, label="calibrated")
    colours = colormaps["viridis"](np.linspace(0, 0.85, len(shares)))
    for colour, (name, (below, at_or_below)) in zip(colours, shares.items(), strict=True):
        ax.vlines(alpha, below, at_or_below, color=colour, alpha=0.25, linewidth=4)
        ax.plot(alpha, alpha.clip(below, at_or_below), ".-", color=colour, label=plain(name))
    ax.set(xlabel="quantile", ylabel="outcomes below it", xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    add_legend(ax)
    return ax


def _shares_below(
    y_true: pd.DataFrame | pd.Series, y_pred: pd.DataFrame, levels: Sequence[Any] | None
) -> dict[str, tuple[Array, Array]]:
    """For each level, the share of outcomes below each quantile, and the share at or below it."""
    rows = read_rows(y_pred.index, "y_pred")
    true, names = Observed(y_true, "y_true"), list(rows.keys)
    if set(true.rows.keys) != set(names):
        raise ValueError(f"y_pred has the keys {names}, but y_true has {list(true.rows.keys)}.")
    quantiles = np.column_stack([rows.numbers(column) for _, column in y_pred.items()])
    available, shares = levels_in(rows.keys), {}
    for level in available if levels is None else [parse_level(level, names) for level in levels]:
        name = level_name(level, names)
        check_choice("A level", name, [level_name(other, names) for other in available])
        nodes, mask = rows.select(is_at(rows.keys, level))
        actual = true.at(nodes.keys, level).on(nodes.calendar, np.nan).values[nodes.series, nodes.period]
        known = ~np.isnan(actual)
        if not known.any():
            raise ValueError(f"y_true has no value at the times of y_pred, from {rows.calendar[0]}.")
        outcome, forecast = actual[known, None], quantiles[mask][known]
        tied = np.isclose(outcome, forecast, rtol=1e-6, atol=0)
        below = (outcome < forecast) & ~tied
        shares[name] = below.mean(axis=0), (below | tied).mean(axis=0)
    return shares
