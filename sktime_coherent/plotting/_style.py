"""What all plots share: their axes, labels, legends and time axis."""

from typing import Any

import matplotlib as mpl
import pandas as pd
from matplotlib import dates, pyplot
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

INK, FAINT = "0.15", "0.6"
_ZERO_WIDTH_SPACE = "\u200b"


def new_axes(rows: int = 1, columns: int = 1, size: tuple[float, float] = (8, 3.6)) -> list[Axes]:
    """The axes of a new figure, row by row."""
    axes = list(pyplot.subplots(rows, columns, figsize=size, layout="constrained", squeeze=False)[1].flat)
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
    return axes


def plain(label: object) -> str:
    """A label that shows as it is: matplotlib takes ``$`` for maths, and hides legend entries like ``_x``."""
    text = str(label).replace("$", r"\$") if mpl.rcParams["text.parse_math"] else str(label)
    return _ZERO_WIDTH_SPACE + text if text.startswith("_") else text


def add_legend(ax: Axes, title: str | None = None) -> None:
    """A legend beside the axes, where it hides no data."""
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, title=title, alignment="left")


def add_title(ax: Axes, title: str) -> None:
    """The user's words above the axes."""
    ax.set_title(plain(title), loc="left", fontsize="medium", fontweight="bold")


def band_label(lower: float, upper: float) -> str:
    """The legend entry of a band between two quantiles."""
    return f"{100 * lower:g}% to {100 * upper:g}%"


def drawable(times: pd.Index) -> Any:
    """Times that matplotlib can place."""
    return times.to_timestamp() if isinstance(times, pd.PeriodIndex) else times


def label_times(ax: Axes, times: pd.Index) -> None:
    """Short labels on the horizontal axis, in the time zone of `times`."""
    if isinstance(times, pd.DatetimeIndex | pd.PeriodIndex):
        zone = getattr(times, "tz", None)
        locator = dates.AutoDateLocator(zone, minticks=3, maxticks=9)
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, zone, show_offset=False))
    else:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.margins(x=0.01)
