"""The tuned constants of the filter bank. A demand model keeps those that its head was trained on."""

from typing import Any, NamedTuple, Self


class Memory(NamedTuple):
    """How fast the bank's running summaries forget."""

    rates: tuple[float, ...]
    """Of the means of the residuals: from the last day to about a year, for the head to choose among."""
    slot_rates: tuple[float, ...]
    """The same for each day of the season, which comes round less often."""
    evidence: float
    """What a filter's log evidence keeps each day. It fades slowly, since the shape of the noise lasts."""
    recent_evidence: float
    """The same over about three weeks, so that a change of regime moves the weight soon."""
    least_evidence: float
    """No filter falls further behind the best, so that each can come back."""
    typical: float
    """The rate of the typical sale, which sets the scale of zero."""
    peak: float
    """The rate at which the highest sale sinks back. It caps what a filter may forecast."""
    log_zero: float
    """Demand this far below the typical sale, in logs, is recorded as none."""


class BankSettings(NamedTuple):
    """Chosen on simulated episodes."""

    filters: tuple[tuple[float, ...], ...]
    """A row for each filter, with the columns that `filter` names. The first four differ in the shape of the
    noise, the next three in drift, and the rest have seasons of differing strength and drift."""
    max_harmonics: int
    """Of the season. A filter's cost grows with their square."""
    memory: Memory

    @classmethod
    def from_json(cls, plain: list[Any]) -> Self:
        """From the nested lists that JSON makes of it."""
        filters, max_harmonics, (rates, slot_rates, *rest) = plain
        return cls(tuple(map(tuple, filters)), max_harmonics, Memory(tuple(rates), tuple(slot_rates), *rest))


FORMAT_1 = BankSettings(
    filters=(  # power, drift, disturbance, season, season's drift, noise's drift, outliers
        (0.0, 0.001, 0.0, 0.0, 0.0, 0.001, 1e-4),
        (0.3, 0.001, 0.0, 0.0, 0.0, 0.001, 1e-4),
        (0.55, 0.001, 0.0, 0.0, 0.0, 0.001, 1e-4),
        (1.0, 0.001, 0.0, 0.0, 0.0, 0.001, 1e-4),
        (0.4, 0.04, 0.0, 0.0, 0.0, 0.01, 3e-3),
        (0.4, 0.15, 0.0, 0.0, 0.0, 0.02, 1e-2),
        (0.2, 0.6, 0.0, 0.0, 0.0, 0.04, 1e-3),
        (0.4, 0.01, 0.0, 0.12, 0.0, 0.005, 3e-3),
        (0.4, 0.003, 0.0, 0.4, 0.002, 0.005, 3e-3),
        (0.5, 0.05, 0.0, 0.35, 0.012, 0.015, 2e-2),
        (0.5, 0.14, 0.0, 0.35, 0.04, 0.02, 2e-2),
        (0.3, 0.4, 0.0, 0.5, 0.08, 0.03, 1e-2),
        (0.5, 0.06, 0.6, 0.35, 0.02, 0.015, 2e-2),
        (0.0, 0.07, 0.0, 0.35, 0.02, 0.015, 2e-2),
    ),
    max_harmonics=6,
    memory=Memory((1.0, 0.3, 0.1, 0.025, 0.003), (0.5, 0.1), 0.998, 0.95, -30.0, 0.05, 0.005, 3.5),
)
"""Those of demand models of format 1, which did not store them. They must never change."""


class ReadingSettings(NamedTuple):
    """How a history is put to the filters, whatever the head. Chosen on simulated shops."""

    cycles: int = 8
    """That the sharp part of a season is taken from. Opening hours change, so older ones would mislead."""
    fading: float = 0.8
    """The weight of a cycle beside the one after it."""
    significant: float = 6.0
    """The squared t-value from which a factor counts. A week has 168 hours, so many reach 4 by chance."""
    opening: int = 3
    """The first cycles of a series, by whose end its pattern is known."""
    own_share: float = 0.35
    """Of the filters' prior spread of a covariate's effect, which is left once the panel's is taken out."""
    least_time: float = 0.15
    """Sales in less of the selling time say little of the rest, and count as a plain stock-out."""
    traffic: float = 0.4
    """The relative error of the sales lost in the hours without stock, since customers do not come evenly."""
    bend: tuple[float, float, float] = (1.5, 0.25, 4.0)
    """Demand above this multiple of the highest sale is raised to a power: the second number, plus the third
    times the share of recent periods whose demand was seen, up to 1. So a line that always sells out about
    doubles in a step."""
    revival: float = 5.0
    """A series that has gone without a sale for k times its longest earlier gap sells again with a chance of
    at most 1 / k squared, and that much more with each of so many periods."""
