"""Loading Chronos-2, for the upper series and for the demand model."""

import functools
import os
import warnings
from typing import Any

from sktime_coherent._core.optional import require

CHRONOS_2 = "amazon/chronos-2"
REVISION = "915ec4364a8c2ad819c5cbfaf17fb092943969b0"
"""The weights that the demand model's head was trained with."""
FOLDER_VARIABLE = "SKTIME_COHERENT_CHRONOS"


def load_chronos(source: str, device: Any, precision: Any) -> Any:
    """The frozen pipeline of a name on the model hub or a folder, on a torch `device`. It is shared.

    `precision` is a torch dtype or its name. A folder in the environment variable stands for `CHRONOS_2`.
    """
    if source == CHRONOS_2 and os.environ.get(FOLDER_VARIABLE):
        source = os.environ[FOLDER_VARIABLE]
        if not os.path.isfile(os.path.join(source, "config.json")):
            raise ValueError(f"{FOLDER_VARIABLE} is {source!r}, which is no folder with a config.json.")
    return _load(source, device, precision)


@functools.lru_cache(maxsize=2)
def _load(source: str, device: Any, precision: Any) -> Any:
    require("chronos")
    import torch
    from chronos import Chronos2Pipeline

    try:
        torch.empty(0, device=None if device == "auto" else device)
    except (RuntimeError, AssertionError) as error:
        raise ValueError(
            f"device must be a torch device that this machine has, such as 'cpu', 'cuda' or 'mps', "
            f"optionally followed by ':bfloat16', not {device!r}."
        ) from error
    load = functools.partial(Chronos2Pipeline.from_pretrained, source, device_map=device, dtype=precision)
    if source != CHRONOS_2:
        return load()
    try:
        return load(revision=REVISION)
    except OSError:  # a mirror, or the cache of a machine that is offline, may hold only the latest
        pipeline = load()
    warnings.warn(
        f"The revision {REVISION[:7]} of {CHRONOS_2} cannot be had, so its latest is used. To fix the "
        f"weights, put them in a folder and name it in {FOLDER_VARIABLE}.",
        stacklevel=2,
    )
    return pipeline
