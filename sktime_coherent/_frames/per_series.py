"""Parameters that may differ between the series of a panel."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from sktime_coherent._core.typing import Array
from sktime_coherent._frames.keys import match_keys, series_label


def per_series(name: str, value: Any, keys: pd.DataFrame, allow_limits: bool = False) -> Array:
    """A positive number for each series, from one number, or from a Series or dict by some of the keys.

    With `allow_limits`, zero and infinity are allowed too.
    """
    if isinstance(value, Mapping):
        value = pd.Series(dict(value))
    if isinstance(value, pd.Series) and value.dtype.kind in "iuf" and keys.shape[1]:
        labels = value.index.to_frame(index=False)
        if all(level is None for level in value.index.names) and labels.shape[1] == keys.shape[1]:
            labels.columns = keys.columns
        if not set(labels) <= set(keys) or not value.index.is_unique:
            raise ValueError(
                f"{name} must have one value for each key, indexed by all of {list(keys)} or by some of "
                f"them by name, but its index is {list(value.index.names)}."
            )
        found = match_keys(keys, labels.astype(object))
        if (found < 0).any():
            raise ValueError(f"{name} has no value for {series_label(keys, int(found.argmin()))}.")
        values = value.to_numpy(float, na_value=np.nan)[found]
    elif isinstance(value, Real):
        values = np.full(len(keys), float(value))
    else:
        raise ValueError(
            f"{name} must be a number or, for a panel, a Series or dict of them by key, not {value!r}."
        )
    valid = values >= 0 if allow_limits else (values > 0) & np.isfinite(values)
    if not valid.all():
        row = int(valid.argmin())
        allowed = "at least 0" if allow_limits else "positive and finite"
        raise ValueError(f"{name} must be {allowed}, but is {values[row]:g} for {series_label(keys, row)}.")
    return values
