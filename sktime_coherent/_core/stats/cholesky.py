"""LAPACK's Cholesky routines, called so that other threads go on. scipy's own wrappers hold the GIL."""

import ctypes
import functools
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address

from sktime_coherent._core.typing import Array


def factorise(matrix: Array) -> Array:
    """The lower Cholesky factor of a symmetric, C-contiguous `matrix`, in its place.

    What lies above the diagonal is left as it was.
    """
    size, info = ctypes.byref(ctypes.c_int(len(matrix))), ctypes.byref(ctypes.c_int())
    _routine("dpotrf", 5)(b"L", size, matrix.ctypes.data, size, info)
    return matrix.T


def invert(factor: Array) -> Array:
    """The inverse of a result of `factorise`, in its place."""
    size, info = ctypes.byref(ctypes.c_int(len(factor))), ctypes.byref(ctypes.c_int())
    _routine("dtrtri", 6)(b"L", b"N", size, factor.ctypes.data, size, info)
    factor *= _upper(len(factor)).T
    return factor


@functools.cache
def _routine(name: str, n_arguments: int) -> Any:
    address = get_cython_function_address("scipy.linalg.cython_lapack", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * n_arguments)(address)


@functools.lru_cache(maxsize=2)
def _upper(size: int) -> Array:
    return np.triu(np.ones((size, size)))
