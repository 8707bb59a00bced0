"""Labels for base forecasts and weights, and the parameter checks that the two estimators share."""

from collections.abc import Hashable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from sktime_coherent._core.combine.limits import Limits
from sktime_coherent._core.combine.settings import WeightSettings
from sktime_coherent._core.combine.weights import CHOICES, Method
from sktime_coherent._core.hierarchy.blocks import Layout, resolve_levels
from sktime_coherent._core.parameters import check_choice
from sktime_coherent._core.typing import Array
from sktime_coherent._frames.per_series import per_series

COLUMN_LEVELS = ["expert", "k", "position"]


def read_method(estimator: Any, settings: WeightSettings | None = None) -> Method:
    """The estimator's checked parameters."""
    for name, allowed in CHOICES.items():
        check_choice(name, getattr(estimator, name), allowed)
    return Method(
        **{name: getattr(estimator, name) for name in CHOICES}, settings=settings or WeightSettings()
    )


def read_limits(estimator: Any, keys: pd.DataFrame) -> Limits:
    """The estimator's `floor` and `cap` for each series, with NaN where the history is to decide."""

    def read(name: str, none: float) -> Array:
        value = getattr(estimator, name)
        if isinstance(value, Mapping | pd.Series):
            return per_series(name, value, keys, allow_limits=True)
        if value is None or (isinstance(value, str) and value == "auto"):
            return np.full(len(keys), none if value is None else np.nan)
        if not isinstance(value, Real) or isinstance(value, bool) or np.isnan(float(value)):
            raise ValueError(
                f"{name} must be 'auto', None, a number, or a Series or dict by key, not {value!r}."
            )
        return np.full(len(keys), float(value))

    floor, cap = read("floor", -np.inf), read("cap", np.inf)
    if (wrong := (floor > cap) | (floor == np.inf) | (cap == -np.inf)).any():
        raise ValueError(
            f"floor must not exceed cap, but they are {floor[wrong][0]:g} and {cap[wrong][0]:g}."
        )
    return Limits(floor, cap)


def column_labels(layout: Layout, experts: Sequence[Hashable]) -> pd.MultiIndex:
    """``(expert, k, position)`` for each column, with positions from 1."""
    names = pd.Index(experts, tupleize_cols=False)[layout.expert]
    return pd.MultiIndex.from_arrays([names, layout.length, layout.position + 1], names=COLUMN_LEVELS)


def weights_table(weights: Array, layout: Layout, experts: Sequence[Hashable]) -> pd.DataFrame:
    """A row for each period, from 1, and a column for each base forecast."""
    periods = pd.RangeIndex(1, layout.period + 1, name="period")
    return pd.DataFrame(weights, periods, column_labels(layout, experts))


def expert_weights_table(
    weights: Array, layout: Layout, experts: Sequence[Hashable], aggregation: str
) -> pd.DataFrame:
    """How much each block moves when one expert raises all its forecasts by 1 a period. Rows sum to 1."""
    blocks = Layout.of(layout.period, resolve_levels(layout.period, layout.length.tolist()))
    rise = layout.summing(aggregation).sum(axis=1, keepdims=True)
    shares = blocks.summing() @ weights @ (rise * (layout.expert[:, None] == np.arange(len(experts))))
    columns = pd.Index(experts, name="expert", tupleize_cols=False)
    return pd.DataFrame(shares, column_labels(blocks, [None]).droplevel(0), columns)
