"""Where work is done: on this machine's threads, or elsewhere."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from sktime_coherent._core.parallel import run_tasks


class Lazy(partial):
    """An argument that is worked out only when it is needed, so that not all are held at once."""


class Workers(Protocol):
    """Runs functions on values, and on handles to the results of earlier ones."""

    @property
    def count(self) -> int:
        """How many tasks it is worth cutting a small job into."""

    def each(
        self, work: Callable[..., Any], arguments: Sequence[tuple[Any, ...]], label: str, n_results: int = 0
    ) -> list[Any]:
        """A handle to ``work(*own)`` for each tuple; or to each of its `n_results`, if it returns a tuple."""

    def share(self, value: Any) -> Any:
        """A handle to a value that several tasks need."""

    def keep(self, handles: Sequence[Any]) -> list[Any]:
        """The same results, kept where they are, so that they are worked out only once."""

    def fetch(self, handles: Sequence[Any]) -> list[Any]:
        """The results themselves."""


@dataclass(frozen=True)
class Threads:
    """`Workers` that do everything at once. A handle is the result."""

    count: int

    def each(
        self, work: Callable[..., Any], arguments: Sequence[tuple[Any, ...]], label: str, n_results: int = 0
    ) -> list[Any]:
        """See `Workers`."""
        return run_tasks(
            lambda own: work(*(a() if isinstance(a, Lazy) else a for a in own)), arguments, self.count, label
        )

    def share(self, value: Any) -> Any:
        """See `Workers`."""
        return value

    def keep(self, handles: Sequence[Any]) -> list[Any]:
        """See `Workers`."""
        return list(handles)

    def fetch(self, handles: Sequence[Any]) -> list[Any]:
        """See `Workers`."""
        return list(handles)
