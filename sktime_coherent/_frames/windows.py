"""Windows of time to sum forecasts over: calendar periods, or named steps and times."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sktime_coherent._core.draws.paths import Totals
from sktime_coherent._core.typing import Array
from sktime_coherent._frames.calendar import as_dates, as_stamps, covering, extend, span
from sktime_coherent._frames.keys import series_label
from sktime_coherent._frames.prices import held_prices

WINDOW = "window"
"""The name of the index level."""


class Windows(NamedTuple):
    """Which periods belong to which window."""

    labels: pd.Index
    times: pd.Index
    """A stretch of the calendar: the last `n_past` periods of the history, and then steps 1, 2 and so on."""
    n_past: int
    members: Array
    """(windows, times) booleans."""

    @property
    def steps(self) -> Array:
        """The steps that some window holds."""
        return np.flatnonzero(self.members[:, self.n_past :].any(axis=0)) + 1

    def note(self, windows: Any, weights: Any, averages: bool, cutoff: Any) -> dict[str, Any]:
        """For a result's ``attrs``: what observed values need to be summed alike, as plain data."""
        note = {"weighted": weights is not None, "averages": averages}
        if isinstance(windows, str):
            return {WINDOW: note}
        steps = [(np.flatnonzero(row) + 1 - self.n_past).tolist() for row in self.members]
        return {
            WINDOW: note
            | {"cutoff": str(cutoff), "steps": dict(zip(map(str, self.labels), steps, strict=True))}
        }

    def totals(self, keys: pd.DataFrame, actuals: Array, weights: Any, averages: bool) -> Totals:
        """The map of paths over `steps`, for the series `keys` with these (series, `n_past`) `actuals`."""
        counts = self.members / (self.members.sum(axis=1, keepdims=True) if averages else 1.0)
        past, ahead, future_prices = slice(self.n_past), self.n_past + self.steps - 1, None
        if weights is not None:
            prices = held_prices(weights, keys, self.times, "weights")
            every = np.broadcast_to(prices, (len(keys), len(self.times)))
            needed = np.tile(self.members.any(axis=0), (len(keys), 1))
            needed[:, past] &= actuals != 0
            if (lacking := needed & ~np.isfinite(every)).any():
                series, time = np.argwhere(lacking)[0]
                raise ValueError(f"weights has no value for {series_label(keys, series, self.times[time])}.")
            actuals = np.where(needed[:, past], actuals * every[:, past], 0)
            future_prices = prices if prices.shape[1] == 1 else prices[:, ahead]
        return Totals(counts[:, ahead], future_prices, actuals @ counts[:, past].T if self.n_past else None)


def read_windows(windows: Any, history: pd.Index, horizon: int | None) -> Windows:
    """Read the argument of `predict_totals`, after the calendar `history`."""
    if isinstance(windows, Mapping) and windows:
        steps = [window_steps(name, window, history) for name, window in windows.items()]
        return from_steps(pd.Index(list(windows), tupleize_cols=False), steps, history)
    if not isinstance(windows, str):
        raise ValueError(
            "windows must be a period such as 'W', 'M' or 'Q', or a dict from names to steps or times, such "
            f"as {{'lead time': range(1, 8)}}, not {windows!r}."
        )
    if horizon is None:
        raise ValueError(f"Totals by {windows!r} need a horizon: pass fh here or to fit.")
    periods = as_periods(extend(history, horizon + 1), windows)
    ahead = periods[len(history) : -1]
    labels = ahead[ahead != periods[-1]].unique()
    if len(labels) == 0:
        raise ValueError(
            f"No period {windows!r} ends within the {horizon} steps of the horizon: {periods[-1]} goes on. "
            "Pass a longer fh."
        )
    return from_steps(
        labels, [np.flatnonzero(periods == label) - len(history) + 1 for label in labels], history
    )


def from_steps(labels: pd.Index, steps: list[Array], history: pd.Index) -> Windows:
    """Windows of these `steps`. Step 0 is the last period of `history`."""
    first, last = min(1, *(part.min() for part in steps)), max(part.max() for part in steps)
    members = np.zeros((len(steps), last - first + 1), bool)
    for row, part in zip(members, steps, strict=True):
        row[part - first] = True
    times = extend(history[len(history) + min(first, 0) - 1 :], int(last))[int(first > 0) :]
    return Windows(labels.rename(WINDOW), times, int(1 - first), members)


def as_periods(calendar: pd.Index, alias: Any) -> pd.PeriodIndex:
    """The period, such as the month, in which each stamp of `calendar` lies on the wall clock."""
    dates = as_dates(calendar)
    if dates is None:
        raise ValueError(
            f"The times are integers, so they have no periods {alias!r}. Name the steps instead."
        )
    try:
        periods = dates.to_period(alias)
    except (ValueError, TypeError, AttributeError):
        raise ValueError(
            f"{alias!r} is not one of pandas' periods, such as 'D', 'W', 'W-SAT', 'M' or 'Q'."
        ) from None
    if periods.freq.n != 1:
        raise ValueError(f"{alias!r} does not say where such periods begin. Name the steps of each instead.")
    if len(periods) > 1 and np.diff(periods.asi8).min() > 1:
        raise ValueError(f"The periods {alias!r} are shorter than the steps of the history.")
    return periods


def window_steps(name: Any, window: Any, history: pd.Index) -> Array:
    """The steps of one named window: given as such, as times, or as longer periods."""
    what = f"The window {name!r}"
    given = pd.Index(window if pd.api.types.is_list_like(window) else [window])
    if len(given) == 0:
        raise ValueError(f"{what} is empty.")
    if all(isinstance(step, Integral) for step in given):
        if given.min() < 1:
            raise ValueError(f"{what} holds the step {given.min()}. Steps count from 1.")
        return np.asarray(given, np.int64)
    given = as_stamps(given)
    if isinstance(given, pd.PeriodIndex) and given.dtype != history.dtype and as_dates(history) is not None:
        reach = 1
        while as_dates(extend(history[-1:], reach))[-1] <= given.max().end_time:  # type: ignore[index]
            reach *= 2
        steps = np.flatnonzero(as_periods(extend(history, reach), given.freq).isin(given)) - len(history) + 1
    else:
        stretch, positions = covering(history, given, what)
        if stretch[0] < history[0]:
            raise ValueError(f"{what} begins at {stretch[0]}, before the history does.")
        steps = positions + len(span(history, history[0], stretch[0])) - len(history)
    if steps.max(initial=0) < 1:
        raise ValueError(f"{what} is over: the history ends at {history[-1]}.")
    return steps
