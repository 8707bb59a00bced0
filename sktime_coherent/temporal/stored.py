"""What the temporal estimators keep of their fit, and how it is saved."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import pandas as pd

from sktime_coherent._core.combine.record import TrackRecord
from sktime_coherent._core.combine.weights import Method
from sktime_coherent._core.experts.settings import ExpertSettings, FeatureSettings
from sktime_coherent._core.hierarchy.blocks import Layout
from sktime_coherent._core.typing import Array
from sktime_coherent._frames.cycles import Cycles
from sktime_coherent._frames.panel import Panel
from sktime_coherent._frames.regressors import Regressors, Term
from sktime_coherent._sktime.storage import Format, typed


class SeriesState(NamedTuple):
    """What is kept of one series, beside its data."""

    columns: list[Term]
    record: TrackRecord


class CombinerRecord(NamedTuple):
    """All that the combiner keeps of its fit."""

    seed: int
    cycles: Cycles
    levels: list[int]
    settings: dict[str, ExpertSettings]
    """Of the built-in experts."""
    panel: Panel
    regressors: Regressors | None
    series: list[SeriesState]


class RegressorRecord(NamedTuple):
    """All that the regressor keeps of its fit."""

    method: Method
    layout: Layout
    experts: list[Hashable]
    errors: Array
    weights: Array
    labels: pd.MultiIndex | None
    """The columns of `X`, if they were labelled."""
    columns: Array
    """Where each column of the layout is among them."""
    periods: pd.Index | None
    """The columns of `y`, if it had any."""
    flat: bool
    """Whether `y` had one dimension."""


_FEATURE_SETTINGS_1 = {
    "lookback": 14, "week": 7, "lags": (1, 2, 3, 7, 14), "scale_half_life": 5, "farthest": 30,
    "parts": (12, 6, 4), "similarity": (1.0, 0.7, 0.7, 0.7, 2.0, 0.5, 0.5), "weekday_weight": 1.5,
    "regressor_weight": 0.7,
}  # fmt: skip
_EXPERT_SETTINGS_1 = {
    "arx": (4, 60, 240, 8), "boosting": (2, 365, 1000, 32), "kernel": (2, 730, 1000, 8),
    "network": (2, 365, 1000, 32),
}  # fmt: skip
"""The constants that format 1 did not store."""


def _combiner_from_format_1(old: dict[str, Any]) -> dict[str, Any]:
    features, names = (
        typed("feature-settings", _FEATURE_SETTINGS_1),
        ("bend", "half_life", "memory", "refit_every"),
    )
    settings = {
        expert: typed("expert-settings", dict(zip(names, values, strict=True)), features=features)
        for expert, values in _EXPERT_SETTINGS_1.items()
    }
    kept = {name: old[f"_{name}"] for name in ("seed", "cycles", "panel", "regressors", "series")}
    return typed("combiner", kept, levels=old["levels_"], settings=settings)


def _regressor_from_format_1(old: dict[str, Any]) -> dict[str, Any]:
    names = "method", "layout", "experts", "errors", "weights", "labels", "columns", "periods", "flat"
    return typed("regressor", {name: old[f"_{name}"] for name in names})


COMBINER = Format(
    {
        "combiner": CombinerRecord,
        "panel": Panel,
        "regressors": Regressors,
        "cycles": Cycles,
        "record": TrackRecord,
        "series-state": SeriesState,
        "expert-settings": ExpertSettings,
        "feature-settings": FeatureSettings,
    },
    _combiner_from_format_1,
)
REGRESSOR = Format(
    {"regressor": RegressorRecord, "layout": Layout, "method": Method}, _regressor_from_format_1
)
