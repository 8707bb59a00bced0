"""A calendar as the item model takes it."""

import pandas as pd

from sktime_coherent._core.items.data import Timeline
from sktime_coherent._frames.calendar import as_datetimes, season_phases, seasonal_period, weekly_period


def timeline(calendar: pd.Index, past: int, period: int) -> Timeline:
    """Of a `calendar` whose first `past` periods are over. A season of one day brings the week with it."""
    week = weekly_period(calendar) or 0
    is_a_day = week > period == seasonal_period(calendar)
    phases = season_phases(calendar, period), season_phases(calendar, week) if is_a_day else None
    return Timeline(past, as_datetimes(calendar), period, *phases)
