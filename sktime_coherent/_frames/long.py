"""Arrays back to long frames."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from sktime_coherent._core.typing import Array
from sktime_coherent._frames.keys import code_keys


def long_index(
    keys: pd.DataFrame, times: pd.Index, names: Sequence[Hashable], n_samples: int | None = None
) -> pd.Index:
    """Every row of `keys` at every time, with the level `names`; optionally once for each sample."""
    if keys.shape[1] == 0 and n_samples is None:
        return times.rename(names[-1])

    def narrow(code: Array) -> Array:
        return code.astype(np.min_scalar_type(-int(code.max()) - 3))

    key_codes, key_levels = code_keys(keys)
    levels = [*key_levels, times]
    codes = [np.repeat(narrow(code), len(times)) for code in key_codes.T]
    codes.append(np.tile(narrow(np.arange(len(times))), len(keys)))
    if n_samples is not None:
        sample = np.repeat(narrow(np.arange(n_samples)), len(codes[0]))
        codes = [sample, *(np.tile(code, n_samples) for code in codes)]
        levels, names = [pd.RangeIndex(n_samples), *levels], ["sample", *names]
    return pd.MultiIndex(levels=levels, codes=codes, names=names, verify_integrity=False)
