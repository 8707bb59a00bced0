"""Like-items: the established series that new ones start from."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from sktime_coherent._core.typing import Array
from sktime_coherent._frames.keys import match_keys


def like_items(like: Mapping[Any, Any], keys: pd.DataFrame) -> Array:
    """(pairs, 2) rows of `keys`: a new series, and the one that it is like.

    An entry of `like` pairs two whole keys, or two values of one key, such as two items. Then each series of
    the new item goes by the other item in the same store, or by whatever else tells its series apart.
    """
    pairs = [np.zeros((0, 2), np.int64)]
    for new, old in like.items():
        if isinstance(new, tuple) and isinstance(old, tuple) and len(new) == len(old) == keys.shape[1]:
            found = match_keys(pd.DataFrame([new, old], columns=keys.columns), keys)[None]
        else:
            found = _by_one_key(new, old, keys)
        if not (found >= 0).all(axis=1).any():
            raise ValueError(
                f"like pairs {new!r} with {old!r}, but y has no two such series. Give two values of one key, "
                "or two whole keys. A series that has never sold needs a row in y, with 0 or NaN."
            )
        pairs.append(found[(found >= 0).all(axis=1)])
    return np.concatenate(pairs)


def _by_one_key(new: Any, old: Any, keys: pd.DataFrame) -> Array:
    for name in reversed(keys.columns):
        ours, theirs = (np.flatnonzero(keys[name].isin([value])) for value in (new, old))
        if len(ours) and len(theirs):
            apart = [other for other in keys if keys[other].iloc[theirs].nunique() > 1]
            found = np.zeros(len(ours), np.int64)
            if apart:
                found = match_keys(keys.iloc[ours][apart], keys.iloc[theirs][apart])
            return np.column_stack([ours, np.append(theirs, -1)[found]])
    return np.zeros((0, 2), np.int64)
