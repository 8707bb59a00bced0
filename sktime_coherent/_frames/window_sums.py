"""Observed values summed as `predict_totals` sums forecasts, so that the two can be compared."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sktime_coherent._core.typing import Array
from sktime_coherent._frames.calendar import following, locate, preceding, span
from sktime_coherent._frames.keys import unite_keys
from sktime_coherent._frames.long import long_index
from sktime_coherent._frames.panel import Panel
from sktime_coherent._frames.prices import held_prices
from sktime_coherent._frames.windows import WINDOW, as_periods


class Summed(NamedTuple):
    """Long frames whose times are windows: calendar periods, or else numbers."""

    forecast: pd.DataFrame
    past: pd.Series
    """Of the bottom series, over like windows before the first."""
    outcome: pd.Series
    """NaN where not all of a window has been observed."""
    names: dict[int, Any]
    """What the numbers stand for, if windows are named."""


def holds_totals(forecast: pd.DataFrame) -> bool:
    """Whether this is a result of `predict_totals`."""
    return bool(forecast.index.names[-1] == WINDOW)


def numbered(forecast: pd.DataFrame, first: int) -> tuple[pd.DataFrame, dict[int, Any]]:
    """With its windows numbered from `first`, and their names by number."""
    codes, labels = pd.factorize(forecast.index.get_level_values(-1))
    forecast = forecast.set_index(pd.Index(first + codes), append=True).droplevel(-2)
    return forecast.rename_axis([*forecast.index.names[:-1], WINDOW]), dict(enumerate(labels, first))


def sum_like(forecast: pd.DataFrame, observed: Sequence[Panel], weights: Any, argument: str) -> Summed:
    """Sum stretches of the bottom series, of which later ones prevail. `argument` names the `weights`."""
    note, labels = forecast.attrs.get(WINDOW, {}), forecast.index.unique(-1)
    keys, calendar, values = _joined(observed)
    if note.get("weighted"):
        if weights is None:
            raise ValueError(f"These totals are weighted. Pass the same weights as {argument}=.")
        values = np.where(values == 0, 0, values * held_prices(weights, keys, calendar, argument))
    names: dict[int, Any] = {}
    add = np.mean if note.get("averages") else np.sum
    if isinstance(labels, pd.PeriodIndex) and "steps" not in note:
        around = as_periods(span(calendar, preceding(calendar, 1)[0], following(calendar, 1)[0]), labels.freq)
        times = pd.period_range(min(around[1], labels.min()), labels.max())
        members = [np.flatnonzero(around == label) - 1 for label in times]
        n_past = times.get_loc(labels.min())
    else:
        members, n_past = _named(note, labels, calendar)
        times, (forecast, names) = pd.RangeIndex(len(members)), numbered(forecast, n_past)
    sums = np.full((len(keys), len(times)), np.nan)
    for column, at in zip(sums.T, members, strict=True):
        if len(at) and at.min() >= 0 and at.max() < len(calendar):
            column[:] = add(values[:, at], axis=1)

    def frame(part: slice) -> pd.Series:
        return pd.Series(sums[:, part].ravel(), long_index(keys, times[part], [*keys, WINDOW]))

    return Summed(forecast, frame(slice(n_past)), frame(slice(n_past, None)), names)


def _joined(parts: Sequence[Panel]) -> tuple[pd.DataFrame, pd.Index, Array]:
    keys, first = parts[0].keys, parts[0].calendar
    calendar = span(first, min(part.calendar[0] for part in parts), max(part.calendar[-1] for part in parts))
    for part in parts[1:]:
        keys = unite_keys(keys, part.keys, "y")[0]
    values = np.full((len(keys), len(calendar)), np.nan)
    for part in parts:
        periods = locate(calendar, part.calendar)
        values[:, periods] = 0
        values[np.ix_(unite_keys(keys, part.keys, "y")[2], periods)] = part.values
    return keys, calendar, values


def _named(note: dict[str, Any], labels: pd.Index, calendar: pd.Index) -> tuple[list[Array], int]:
    """The periods of earlier windows of the usual length, and then of those with these `labels`."""
    if not all(str(label) in note.get("steps", ()) for label in labels):
        raise ValueError(
            "The periods of these named windows are not known. Pass the table as predict_totals returned it: "
            "it holds them in its attrs."
        )
    cutoff = np.flatnonzero([str(time) == note["cutoff"] for time in calendar])
    if len(cutoff) == 0:
        raise ValueError(f"The observed values must reach the cutoff of the forecast, {note['cutoff']}.")
    members = [cutoff[0] + np.array(note["steps"][str(label)]) for label in labels]
    length, start = int(np.median(list(map(len, members)))), min(cutoff[0] + 1, *(at.min() for at in members))
    earlier = list(np.arange(start % length, start).reshape(-1, length))
    return earlier + members, len(earlier)
