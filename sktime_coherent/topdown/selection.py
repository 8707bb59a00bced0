"""Step 1: which levels are forecast directly."""

from collections.abc import Callable, Sequence

import numpy as np

from sktime_coherent._typing import Array
from sktime_coherent.hierarchy.formula import Level, sort_levels
from sktime_coherent.hierarchy.structure import Hierarchy
from sktime_coherent.topdown.history import since_first_sale

MAX_AUTOMATIC = 300
MAX_UPPER = 5000


def choose_levels(hierarchy: Hierarchy, history_of: Callable[[Level], Array]) -> list[Level]:
    """The finest smooth level that is affordable, with all levels above it."""
    for lowest in sorted(hierarchy.levels, key=lambda level: -len(hierarchy.nodes[level])):
        levels = [level for level in hierarchy.levels if hierarchy.refines(lowest, level)]
        if sum(len(hierarchy.nodes[level]) for level in distinct(hierarchy, levels)) > MAX_AUTOMATIC:
            continue
        recent = since_first_sale(history_of(lowest))[:, -100:]
        smooth = (recent == 0).sum(axis=1) <= 0.1 * (recent >= 0).sum(axis=1)
        volume = np.nansum(recent, axis=1)
        if volume[smooth].sum() >= 0.95 * volume.sum() or len(volume) == 1:
            break
    return [level for level in levels if level != lowest] + [lowest]


def with_lowest(levels: Sequence[Level]) -> list[Level]:
    """`levels`, ending in one that refines them all; their crossing is added if need be."""
    return sort_levels([*levels, tuple(sorted(set().union(*levels)))])


def distinct(hierarchy: Hierarchy, levels: Sequence[Level]) -> list[Level]:
    """`levels` without those that hold the same series as a later one."""
    return [
        level
        for position, level in enumerate(levels)
        if not any(
            len(hierarchy.nodes[later]) == len(hierarchy.nodes[level]) and hierarchy.refines(later, level)
            for later in levels[position + 1 :]
        )
    ]
