"""The planner's parameters, checked, for each series."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from sktime_coherent._core.inventory.budget import Limit
from sktime_coherent._core.inventory.terms import TERMS, whole_lots
from sktime_coherent._core.typing import Array
from sktime_coherent._frames.keys import series_label
from sktime_coherent._frames.per_series import per_series
from sktime_coherent._frames.stock import read_limit

MAX_PERIODS = 1000
"""Of a lead time and a review period together."""
_NONE = {"shelf_life": np.inf, "max_order": np.inf, "fill_rate": 0, "pack_size": 0, "min_order": 0}
"""What None stands for, and NaN among the values by series."""


def read_terms(parameters: Mapping[str, Any], keys: pd.DataFrame, unit: Array) -> Array:
    """A record of `TERMS` for each series, whose sales have this `unit`."""
    names = [name for name in TERMS.fields or () if name != "unit"]
    given = {name: read_numbers(name, parameters[name], keys) for name in names}
    lead, cycle, life = given["lead_time"], given["review_period"], given["shelf_life"]
    lot = np.where(given["pack_size"] > 0, given["pack_size"], unit)
    least = np.maximum(whole_lots(given["min_order"], lot, up=True), lot)
    has_excess_cost = (given["holding_cost"] > 0) | ((given["waste_cost"] > 0) & (life < np.inf))
    rules = [
        *((name, given[name] < np.inf, "finite") for name in names if _NONE.get(name) != np.inf),
        ("lead_time", lead == np.floor(lead), "a whole number of periods"),
        *(
            (
                name,
                (given[name] == np.floor(given[name])) & (given[name] > 0),
                "a whole number of periods, at least 1",
            )
            for name in ("review_period", "shelf_life")
        ),
        ("review_period", cycle <= MAX_PERIODS, f"at most {MAX_PERIODS:,}"),
        ("lead_time", lead + cycle <= MAX_PERIODS, f"at most {MAX_PERIODS:,}, less the review_period"),
        ("backorders", np.isin(given["backorders"], [0, 1]), "True or False"),
        ("fill_rate", given["fill_rate"] < 1, "a share below 1, such as 0.95"),
        ("shortage_cost", given["shortage_cost"] > 0, "positive"),
        ("holding_cost", has_excess_cost | (given["fill_rate"] > 0), "positive, unless waste has a cost"),
        (
            "max_order",
            (given["max_order"] >= least) | (given["max_order"] == 0),
            "0, or at least the smallest order that pack_size and min_order allow",
        ),
    ]
    for name, valid, allowed in rules:
        if not valid.all():
            row = int(valid.argmin())
            raise ValueError(
                f"{name} must be {allowed}, but is {given[name][row]:g} for {series_label(keys, row)}."
            )
    terms = np.zeros(len(keys), TERMS)
    for name, values in {**given, "unit": unit}.items():
        terms[name] = values
    return terms


def read_limits(parameters: Mapping[str, Any], keys: pd.DataFrame) -> list[Limit | None]:
    """The budget and the capacity."""
    return [
        None
        if parameters[name] is None
        else read_limit(name, parameters[name], per_series(use, parameters[use], keys), keys)
        for name, use in (("budget", "unit_cost"), ("capacity", "unit_volume"))
    ]


def read_numbers(name: str, value: Any, keys: pd.DataFrame) -> Array:
    """A number from 0 for each series. Booleans count as 0 and 1."""
    value = pd.Series(dict(value)) if isinstance(value, Mapping) else value
    if isinstance(value, np.bool_) or (isinstance(value, pd.Series) and value.dtype.kind == "b"):
        value = value.astype(float)
    if name in _NONE and (value is None or isinstance(value, pd.Series)):
        value = _NONE[name] if value is None else pd.to_numeric(value).astype(float).fillna(_NONE[name])
    return per_series(name, value, keys, allow_limits=True)
