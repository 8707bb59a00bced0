"""Observed values at any node of a hierarchy, matched to forecasts by label."""

from dataclasses import replace
from typing import TypeAlias

import numpy as np
import pandas as pd

from sktime_coherent._core.hierarchy.formula import Level, level_name
from sktime_coherent._core.typing import Array
from sktime_coherent._frames.calendar import locate, span
from sktime_coherent._frames.feed import unknown_periods
from sktime_coherent._frames.keys import bottom_mask, is_at, levels_in, match_keys, membership, series_label
from sktime_coherent._frames.panel import Panel, Rows, bottom_rows, read_rows

Frame: TypeAlias = pd.DataFrame | pd.Series


def at_forecasts(
    actual: pd.DataFrame, forecast: pd.DataFrame, calendar: pd.Index, absent: float
) -> list[tuple[Array, Array]]:
    """For each column, the known actual values and their forecasts. Rows that `actual` lacks are `absent`."""
    given, wanted = (
        read_rows(actual.index, "y", calendar),
        read_rows(forecast.index, "The forecast", calendar),
    )
    if set(given.keys) != set(wanted.keys):
        raise ValueError(f"y has the keys {list(given.keys)}, but had {list(wanted.keys)} in fit.")
    unknown = (match_keys(given.keys, wanted.keys) < 0) & bottom_mask(given.keys)
    if unknown.any():
        raise ValueError(f"y holds {series_label(given.keys, int(unknown.argmax()))}, which has no forecast.")
    series, pairs = match_keys(wanted.keys, given.keys), []
    for column in range(actual.shape[1]):
        values = given.panel(given.numbers(actual.iloc[:, column]), absent).on(wanted.calendar, np.nan).values
        lacking = np.where(
            bottom_mask(wanted.keys)[:, None] & (locate(given.calendar, wanted.calendar) >= 0), absent, np.nan
        )
        true = np.where(series[:, None] < 0, lacking, values[series])[wanted.series, wanted.period]
        if np.isnan(true).all():
            raise ValueError(
                f"y has no value from {wanted.calendar[0]} to {wanted.calendar[-1]}, the times forecast."
            )
        pairs.append((true[~np.isnan(true)], forecast.iloc[:, column].to_numpy(float)[~np.isnan(true)]))
    return pairs


def still_to_come(times: pd.Index, *parts: tuple[Rows, Array]) -> Array:
    """Which `times` lie after the last of some rows and their values, unless they may have had no sale."""
    (rows, values), own = parts[-1], parts[-1][0].calendar
    if times[-1] <= own[-1]:
        return np.zeros(len(times), bool)
    longer = replace(rows, calendar=span(own, own[0], times[-1]))
    return np.asarray((times > own[-1]) & unknown_periods(*parts[:-1], (longer, values))[len(own) :].any())


class Observed:
    """Observed values, from which those of any node can be had. They may come `after` earlier ones.

    Absent rows are zeros, and missed periods are unknown, as for the forecasters.
    """

    rows: Rows
    given: tuple[Rows, Array]

    def __init__(self, frame: Frame, name: str, after: "Observed | None" = None) -> None:
        if not isinstance(frame, pd.DataFrame | pd.Series) or (frame.ndim == 2 and frame.shape[1] != 1):
            raise ValueError(f"{name} must be a pandas Series, or a DataFrame with one column.")
        self.rows = read_rows(frame.index, name, after.rows.calendar if after else None)
        self.values = self.rows.numbers(frame if frame.ndim == 1 else frame.iloc[:, 0])
        bottom, mask = bottom_rows(self.rows)
        self.bottom = bottom.panel(self.values[mask])
        self.given = bottom, self.values[mask]
        self.bottom.values[:, unknown_periods(*([after.given] if after else []), self.given)] = np.nan
        self.is_bottom = is_at(self.rows.keys, tuple(range(self.rows.keys.shape[1])))
        self.totals, self.total_values = None, self.values[:0]
        if bottom is not self.rows:
            self.totals, mask = self.rows.select(~self.is_bottom)
            self.total_values = self.values[mask]

    def at(self, nodes: pd.DataFrame, level: Level) -> Panel:
        """The values of the `nodes` of one level: their own rows where given, else sums of the bottom."""
        sums = Panel(nodes, self.bottom.calendar, membership(self.bottom.keys, nodes) @ self.bottom.values)
        if self.totals is None:
            return sums
        earlier = self._before_bottom(self.totals, nodes, level)
        node = match_keys(self.totals.keys, nodes)[self.totals.series]
        given = node >= 0
        if earlier is not None or given.any():
            sums = sums.on(self.rows.calendar, 0.0)
            if earlier is not None:
                sums.values[:, : earlier.shape[1]] = earlier
            period = self.totals.period + self.rows.calendar.get_loc(self.totals.calendar[0])
            sums.values[node[given], period[given]] = self.total_values[given]
        return sums

    def _before_bottom(self, totals: Rows, nodes: pd.DataFrame, level: Level) -> Array | None:
        """The nodes' values before the bottom series begin, from the longest complete level below them."""
        past = self.rows.calendar[: self.rows.calendar.get_loc(self.bottom.calendar[0])]
        kept, candidates = set(nodes.columns[list(level)]), []
        for finer in levels_in(totals.keys):
            rows, mask = totals.select(is_at(totals.keys, finer))
            keys = rows.keys.iloc[:, list(finer)]
            if (
                rows.calendar[0] in past
                and kept <= set(keys)
                and match_keys(self.bottom.keys, keys).min() >= 0
            ):
                candidates.append(rows.panel(self.total_values[mask]))
        if not candidates:
            return None
        longest = min(candidates, key=lambda panel: panel.calendar[0])
        return membership(longest.keys, nodes) @ longest.on(past, 0.0).values

    def require_forecasts(self, is_forecast: Panel, levels: list[Level], totals: bool) -> None:
        """Refuse a known value that lacks a forecast, for itself or for an aggregate above it."""
        rows, available = self.rows, is_forecast.on(self.rows.calendar, False).values
        known = ~np.isnan(self.values)
        # Each entry: what to say, the forecast series that each series needs, and which series need one.
        needs = [("", match_keys(rows.keys, is_forecast.keys), self.is_bottom | totals)]
        for level in levels[:-1]:
            nodes = np.flatnonzero(is_at(is_forecast.keys, level))
            parent = match_keys(rows.keys, is_forecast.keys.iloc[nodes, list(level)])
            above = f"the {level_name(level, list(is_forecast.keys))!r} aggregate of "
            needs.append((above, np.append(nodes, -1)[parent], self.is_bottom))
        for above, series, applies in needs:
            node = series[rows.series]
            missing = known & applies[rows.series] & ~((node >= 0) & available[node, rows.period])
            if missing.any():
                raise ValueError(f"y_pred has no forecast for {above}{rows.label(int(missing.argmax()))}.")
