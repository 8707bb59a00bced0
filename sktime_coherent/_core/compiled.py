"""How every kernel is compiled."""

from collections.abc import Callable
from typing import Any

from numba import njit


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """numba's `njit`, cached on disk, without the GIL, and dividing by zero as numpy does."""
    return njit(cache=True, nogil=True, error_model="numpy", **options)
