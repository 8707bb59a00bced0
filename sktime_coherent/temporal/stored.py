"""What the temporal estimators keep of their fit, and how it is saved."""

import math
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sktime_coherent._core.combine.given import Past
from sktime_coherent._core.combine.limits import Limits
from sktime_coherent._core.combine.record import TrackRecord
from sktime_coherent._core.combine.settings import LimitSettings, PathSettings, WeightSettings
from sktime_coherent._core.combine.weights import Method
from sktime_coherent._core.experts.settings import (
    SETTINGS,
    ArxSettings,
    BoostingSettings,
    CurveSettings,
    ExpertSettings,
    FeatureSettings,
    HistorySettings,
    KernelSettings,
    NetworkSettings,
)
from sktime_coherent._core.experts.smoothing.model import Smoothed
from sktime_coherent._core.experts.smoothing.settings import SmoothingSettings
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


class Settings(NamedTuple):
    """Every tuned constant that a fit depends on."""

    experts: dict[str, ExpertSettings] = SETTINGS
    history: HistorySettings = HistorySettings()
    smoothing: SmoothingSettings = SmoothingSettings()
    weights: WeightSettings = WeightSettings()
    paths: PathSettings = PathSettings()
    limits: LimitSettings = LimitSettings()


class CombinerRecord(NamedTuple):
    """All that the combiner keeps of its fit."""

    seed: int
    cycles: Cycles
    levels: list[int]
    default_experts: list[str]
    """Those that ``forecasters=None`` stands for."""
    settings: Settings
    panel: Panel
    regressors: Regressors | None
    series: list[SeriesState]
    """If the experts have track records."""
    smoothed: Smoothed | None
    """If not."""


class RegressorRecord(NamedTuple):
    """All that the regressor keeps of its fit."""

    past: Past
    experts: list[Hashable]
    weights: Array
    limits: Limits
    seed: int
    labels: pd.Index | None
    """The columns of `X`, if it had any."""
    columns: Array
    """Where each column of the layout is among them."""
    periods: pd.Index | None
    """The columns of `y`, if it had any."""
    order: Array
    """Where each period is among them."""
    flat: bool
    """Whether `y` had one dimension."""
    cycles: Cycles | None
    """If `y` was a Series by time."""


# The constants that format 1 did not store. With them, its experts and its paths are what they were.
_FEATURES_1 = {
    "lookback": 14, "week": 7, "lags": (1, 2, 3, 7, 14), "scale_half_life": 5, "farthest": 30,
    "parts": (12, 6, 4), "similarity": (1.0, 0.7, 0.7, 0.7, 2.0, 0.5, 0.5), "weekday_weight": 1.5,
    "regressor_weight": 0.7, "curves": (), "calendar": False, "spike": math.inf, "largest_regressor": 6,
    "largest_target": 10,
}  # fmt: skip
_EXPERTS_1: dict[str, tuple[tuple[int, ...], dict[str, Any]]] = {
    "arx": ((4, 60, 240, 8), {"common_penalty": 1.0, "own_penalty": 8.0}),
    "boosting": ((2, 365, 1000, 32), {
        "trees": 200, "depth": 6, "rate": 0.08, "bins": 32, "rows_per_tree": 5000, "features_per_split": 12,
        "leaf_penalty": 20.0,
    }),
    "kernel": ((2, 730, 1000, 8), {"noise": 0.4, "linear": 0.5, "kept": 0.5, "kept_curve": 0, "by_fit": 0.7}),
    "network": ((2, 365, 1000, 32), {
        "steps": 600, "batch": 256, "rate": 0.008, "decay": 0.8, "widths": (64, 32), "noise": 0.15,
        "huber": 0.2, "kept": 0.5,
    }),
}  # fmt: skip
_PATHS_1 = {
    "fast": 2, "slow": 8, "disagreement": 0.25, "slopes": ((0, 0, 0, 0), (0, 0, 0, 0)),
    "slope_doubt": math.inf, "skew_doubt": math.inf, "warm_up": 0,
}  # fmt: skip


def _combiner_from_format_1(old: dict[str, Any]) -> dict[str, Any]:
    names = "bend", "half_life", "memory", "refit_every"
    experts = {
        expert: typed(
            "expert-settings",
            dict(zip(names, values, strict=True)),
            learner=typed(f"{expert}-settings", learner),
            features=typed("feature-settings", _FEATURES_1),
            young=typed("feature-settings", _FEATURES_1),
        )
        for expert, (values, learner) in _EXPERTS_1.items()
    }
    settings = typed(
        "settings",
        experts=experts,
        paths=typed("path-settings", _PATHS_1),
        limits=typed("limit-settings", fewest_values=math.inf),
    )
    series = [
        {**state, "record": {**state["record"], "fingerprints": np.zeros(0)}} for state in old["_series"]
    ]
    kept = {name: old[f"_{name}"] for name in ("seed", "cycles", "panel", "regressors")}
    return typed(
        "combiner",
        kept,
        levels=old["levels_"],
        default_experts=list(_EXPERTS_1),
        settings=settings,
        series=series,
        smoothed=None,
    )


def _regressor_from_format_1(old: dict[str, Any]) -> dict[str, Any]:
    period = len(old["_weights"])
    # The actual values were not kept, so the draws cannot depend on the level.
    past = typed(
        "past",
        {name: old[f"_{name}"] for name in ("errors", "layout", "method")},
        actual=np.zeros((len(old["_errors"]), period)),
        settings=typed("path-settings", {name: _PATHS_1[name] for name in ("slopes", "slope_doubt")}),
    )
    kept = {name: old[f"_{name}"] for name in ("experts", "weights", "labels", "columns", "periods", "flat")}
    limits = typed("limits", floor=np.full(period, -np.inf), cap=np.full(period, np.inf))
    return typed("regressor", kept, past=past, limits=limits, seed=0, order=np.arange(period), cycles=None)


_SHARED: dict[str, type] = {
    "cycles": Cycles,
    "weight-settings": WeightSettings,
    "path-settings": PathSettings,
    "limit-settings": LimitSettings,
}
COMBINER = Format(
    {
        "combiner": CombinerRecord,
        "panel": Panel,
        "regressors": Regressors,
        "record": TrackRecord,
        "series-state": SeriesState,
        "smoothed": Smoothed,
        "settings": Settings,
        "expert-settings": ExpertSettings,
        "feature-settings": FeatureSettings,
        "curve-settings": CurveSettings,
        "history-settings": HistorySettings,
        "arx-settings": ArxSettings,
        "boosting-settings": BoostingSettings,
        "kernel-settings": KernelSettings,
        "network-settings": NetworkSettings,
        "smoothing-settings": SmoothingSettings,
        **_SHARED,
    },
    _combiner_from_format_1,
)
REGRESSOR = Format(
    {
        "regressor": RegressorRecord,
        "layout": Layout,
        "method": Method,
        "past": Past,
        "limits": Limits,
        **_SHARED,
    },
    _regressor_from_format_1,
)
