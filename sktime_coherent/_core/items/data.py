"""What the item model is given: some bottom series, and the calendar that they share."""

from typing import NamedTuple, Self

import numpy as np

from sktime_coherent._core.typing import Array

YEAR = 365.25
LOOK_AHEAD = 5
"""Periods after the horizon whose availability is read, since sales rise before a closure."""


def mean_step_days(dates: Array | None) -> float:
    """The mean length of a period in days; 1 if there are no dates."""
    if dates is None or len(dates) < 2:
        return 1.0
    return float((dates[-1] - dates[0]) / np.timedelta64(1, "D") / (len(dates) - 1))


class Timeline(NamedTuple):
    """The periods of the past and of any future."""

    past: int
    dates: Array | None
    """On the wall clock, or None if the periods are integers."""
    period: int
    phase: Array
    """Each period's place in the season."""
    week_phase: Array | None
    """For parts of a day, their place in the week."""

    @property
    def step_days(self) -> float:
        """As `mean_step_days`, of the past."""
        return mean_step_days(None if self.dates is None else self.dates[: max(self.past, 2)])

    @property
    def goes_by_clock(self) -> bool:
        """Whether positions do not tell the seasons, as for hours, or working days with holidays."""
        return self.week_phase is not None or bool(
            ((np.diff(self.phase[: self.past]) - 1) % self.period).any()
        )

    @property
    def season_is_year(self) -> bool:
        """Whether the season is the year, as that of weeks and months is."""
        return self.dates is not None and abs(self.period * self.step_days / YEAR - 1) < 0.05


class Groups(NamedTuple):
    """The groups that series learn from, numbered from 0. Each is an array with an entry for each series."""

    above: Array
    """The group of peer groups, such as the department."""
    across: Array
    """The finest group that cuts across peer groups, such as the department of one store."""
    peers: Array
    """Such as one item in all stores."""

    def take(self, rows: Array | slice) -> Self:
        """The groups of some of the series, numbered anew."""
        return type(self)(*(np.unique(group[rows], return_inverse=True)[1] for group in self))


class Items(NamedTuple):
    """Some bottom series, a row each. NaN is unknown."""

    sales: Array
    """(series, past)."""
    available: Array | None
    """(series, past + future) booleans, if a column of `X` says when a series can sell."""
    covariates: list[Array]
    """Each (series or 1, past + future)."""
    groups: Groups
    branch: Array
    """The branch of each series."""
    across_label: Array
    """`groups.across` as numbered among all series."""
    like_level: Array
    """The level, without any effects, of the like-item that a series was given; NaN for none."""

    def take(self, rows: Array | slice) -> Self:
        """Some of the series."""
        return type(self)(
            self.sales[rows],
            None if self.available is None else self.available[rows],
            [values if len(values) == 1 else values[rows] for values in self.covariates],
            self.groups.take(rows),
            self.branch[rows],
            self.across_label[rows],
            self.like_level[rows],
        )
