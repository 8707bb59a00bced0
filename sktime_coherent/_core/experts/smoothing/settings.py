"""The tuned constants of the smoothing experts.

They were chosen on M3 series and on tourism, labour, drug, car part and supermarket data.
"""

from typing import NamedTuple


class SmoothingSettings(NamedTuple):
    """A fitted combiner keeps those that it was fitted with."""

    memory: int = 40
    """The most cycles to learn from, or ten times as many periods if that is more. Older ones add nothing."""
    launch_chance: float = 0.001
    """Leading zeros that are less likely than this came before a launch. A closed season is likelier."""
    spike: float = 5
    """A lone value is dropped if it lies this many times farther out than all but the worst 5% do."""
    least_spike: float = 0.9
    """It must also be off by this share of its neighbours. A smaller step may well be a new level."""

    season_half_lives: tuple[float, ...] = (8, 4, 2, 1)
    """In cycles. The season is their average, each weighted by how well it foretold the next cycle."""
    season_temper: float = 0.3
    """Power of that likelihood. Neighbouring errors are not independent, so it overstates the evidence."""
    season_shrinkage: float = 1.2
    """The season is multiplied by 1 - this / F, with F its ratio of signal to noise. James-Stein has 1."""
    season_clip: float = 3
    """Standard deviations beyond which a value counts no more in the season."""
    additive_doubt: float = 1.5
    """Tempered log-likelihood that an additive season must gain, since most seasons grow with the level."""
    linear_doubt: float = 6
    """Log-likelihood that the values must gain over their square roots, which suit most positive series."""

    alphas: tuple[float, ...] = (0.02, 0.05, 0.1, 0.15, 0.22, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)
    """Theta's smoothing rates. It averages them by their likelihood, which beats the best one."""
    least_drift: float = 0.6
    """The share of the long-run slope that Theta always keeps. The classic method keeps a half."""
    clear_drift: float = 3
    """The slope's t-statistic at which Theta keeps half of the rest."""
    sure_drift: float = 30
    """The same for the share that ETS does not damp. Only a nearly straight line comes this high."""
    fades: tuple[float, ...] = (0.25, 0.45, 0.65, 0.8)
    """What may be left of a passing departure after a period."""
    fade_doubt: float = 8
    """Log-likelihood that such a departure must gain over plain smoothing. Less hurts short series."""
    fewest_blocks: int = 6
    """A level with fewer blocks takes the forecast of the single periods."""
    level_power: float = -2
    """A block's weight is its length to this power. Long blocks give few values to learn from."""

    noise_half_life: float = 20
    """In periods, of a one-step error's weight in the spread."""
    noise: float = 1.0
    """Factor on those errors, which are in sample and so too small."""
    persistence: float = 0.1
    """The least share of an error that lasts. Any level moves in the end."""
    drift_doubt: float = 1.0
    """Standard errors of the slope that a path's slope is off by."""
    drift_change: float = 0.5
    """The share of the slope that it is off by besides, since trends break."""
    turn: float = 2
    """The same for how far the recent slope departs from it. A trend that has begun to bend may go on so."""
    turn_half_life: float = 3
    """In cycles of at least four periods, of that recent slope. A shorter one takes noise for a bend."""
    disagreement: float = 1.0
    """Standard deviations that are added for each unit by which the experts differ from their combination."""
    margin: float = 0.05
    """In one-step errors: how near a limit the forecast may come, so that a fading series keeps a band."""
    tail: float = 8
    """Degrees of freedom of a path's own size, at most: the next years may be calmer or wilder."""
