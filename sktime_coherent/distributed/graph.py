"""Pieces of task graphs, and values as few bytes."""

import pickle
from collections.abc import Callable, Sequence
from typing import Any

import cloudpickle
import dask
import pyarrow as pa
from dask.delayed import Delayed

_FAN_IN = 4
_HEADER = 8


def compressed(value: Any) -> bytes:
    """`value` as bytes. Sales and the codes of keys shrink to a small part of their size."""
    pickled = cloudpickle.dumps(value)
    return len(pickled).to_bytes(_HEADER) + bytes(pa.compress(pickled, "zstd"))


def restored(data: bytes) -> Any:
    """The inverse of `compressed`."""
    return pickle.loads(pa.decompress(memoryview(data)[_HEADER:], int.from_bytes(data[:_HEADER]), "zstd"))


def constant(value: Any) -> Delayed:
    """`value` as one node of the graph, which the scheduler keeps and so can restore to a lost worker."""
    return dask.delayed(restored)(compressed(value))


def gather(join: Callable[[list[Any]], Any], parts: Sequence[Delayed]) -> Delayed:
    """``join(parts)``, delayed. Dask lets go of the persisted data behind a list, so they go one by one."""
    return dask.delayed(lambda *values: join(list(values)))(*parts)


def reduce_tree(join: Callable[[list[Any]], Any], parts: Sequence[Delayed]) -> Delayed:
    """Join `parts` a few at a time, in order."""
    while len(parts) > 1:
        parts = [gather(join, parts[i : i + _FAN_IN]) for i in range(0, len(parts), _FAN_IN)]
    return parts[0]
