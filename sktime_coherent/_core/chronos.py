"""Loading Chronos-2, for the upper series and for the demand model."""

import functools
from typing import Any

from sktime_coherent._core.optional import require


@functools.lru_cache(maxsize=2)
def load_chronos(source: str, device: Any, precision: Any) -> Any:
    """The frozen pipeline of a name on the model hub or a folder, on a torch `device`. It is shared.

    `precision` is a torch dtype or its name.
    """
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
    return Chronos2Pipeline.from_pretrained(source, device_map=device, dtype=precision)
