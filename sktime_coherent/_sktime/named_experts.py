"""The ``forecasters`` parameter: its forms, and nested parameters by the experts' names."""

from collections.abc import Collection, Mapping
from typing import Any, ClassVar, Self

from sktime.forecasting.base import BaseForecaster

from sktime_coherent._core.experts.built_in import BUILT_IN
from sktime_coherent._core.experts.smoothing.model import METHODS

NAMES = (*BUILT_IN, *METHODS)


def read_experts(forecasters: Any, reserved: Collection[str]) -> dict[str, Any]:
    """By name: the name of a built-in expert, an sktime forecaster, or a dict of them by block length."""
    experts: dict[str, Any] = {}
    for entry in forecasters if isinstance(forecasters, list) and forecasters else [forecasters]:
        name, expert = entry if is_pair(entry) else (own_name(entry), entry)
        parts = list(expert.values()) if isinstance(expert, Mapping) and expert else [expert]
        built_in = isinstance(expert, str) and expert in NAMES
        if not built_in and not all(isinstance(part, BaseForecaster) for part in parts):
            raise ValueError(
                f"forecasters must be None or a list of experts, not {expert!r}. An expert is one of "
                f"{', '.join(map(repr, NAMES))}, a pair (name, sktime forecaster), or a pair "
                "(name, {block length: sktime forecaster})."
            )
        check_names([*experts, name], reserved, "An expert")
        experts[name] = expert
    return experts


def check_names(names: list[str], reserved: Collection[str], what: str) -> None:
    """Refuse names by which parameters could not be set."""
    for name in names:
        if names.count(name) > 1 or name in reserved or "__" in name:
            raise ValueError(
                f"{what} cannot be called {name!r}. Names must be distinct, hold no '__', and not be "
                f"one of {', '.join(map(repr, reserved))}."
            )


class NamedExperts:
    """Gives ``name`` and ``name__parameter`` for each pair in ``forecasters``, as sktime's ensembles do."""

    _named_in: ClassVar[str] = "forecasters"
    """The parameter that holds the pairs."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters, and with `deep` those of the experts."""
        params = super().get_params(deep=deep)  # type: ignore[misc]
        for name, expert in self._pairs().items() if deep else ():
            params.setdefault(name, expert)
            if isinstance(expert, BaseForecaster):
                params |= {f"{name}__{key}": value for key, value in expert.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters, replace experts by name, or set theirs."""
        entries = params.get(self._named_in, getattr(self, self._named_in))
        setattr(self, self._named_in, entries)
        replaced = {name: params.pop(name) for name in self._pairs() if name in params}
        if replaced:
            params[self._named_in] = [(e[0], replaced.get(*e)) if is_pair(e) else e for e in entries]
            setattr(self, self._named_in, params[self._named_in])
        return super().set_params(**params)  # type: ignore[misc]

    def _pairs(self) -> dict[str, Any]:
        entries = getattr(self, self._named_in)
        return dict(filter(is_pair, entries)) if isinstance(entries, list | tuple) else {}


def is_pair(entry: Any) -> bool:
    """Whether an entry of the list is (name, model)."""
    return isinstance(entry, tuple) and len(entry) == 2 and isinstance(entry[0], str)


def own_name(expert: Any) -> str:
    """The name of an entry that was given none."""
    return expert if isinstance(expert, str) else type(expert).__name__
