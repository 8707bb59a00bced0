"""Dask as the `Workers` of a hierarchy."""

from collections.abc import Callable, Sequence
from typing import Any

import dask
from dask.delayed import Delayed

from sktime_coherent._core.workers import Lazy
from sktime_coherent.distributed.graph import constant


class DaskWorkers:
    """`Workers` whose handles are delayed results."""

    count = 1
    """The parts alone keep a cluster busy."""

    def each(
        self, work: Callable[..., Any], arguments: Sequence[tuple[Any, ...]], label: str, n_results: int = 0
    ) -> list[Any]:
        """See `Workers`."""
        call = dask.delayed(work, nout=n_results or None)
        results = [call(*(a if isinstance(a, Delayed) else constant(a) for a in own)) for own in arguments]
        return [tuple(result) for result in results] if n_results else results

    def share(self, value: Any) -> Delayed:
        """See `Workers`."""
        return constant(value() if isinstance(value, Lazy) else value)

    def keep(self, handles: Sequence[Delayed]) -> list[Delayed]:
        """See `Workers`."""
        return list(dask.persist(*handles))

    def fetch(self, handles: Sequence[Delayed]) -> list[Any]:
        """See `Workers`."""
        return list(dask.compute(*handles))
