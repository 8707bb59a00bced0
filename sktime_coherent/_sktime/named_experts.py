"""The ``forecasters`` parameter: its forms, and nested parameters by the experts' names."""

from collections.abc import Collection, Mapping
from typing import Any, Self

from sktime.forecasting.base import BaseForecaster

from sktime_coherent._core.experts.built_in import BUILT_IN
from sktime_coherent._core.experts.smoothing.model import METHODS

NAMES = (*BUILT_IN, *METHODS)


def read_experts(forecasters: Any, reserved: Collection[str]) -> dict[str, Any]:
    """By name: the name of a built-in expert, an sktime forecaster, or a dict of them by block length."""
    experts: dict[str, Any] = {}
    for entry in forecasters if isinstance(forecasters, list) and forecasters else [forecasters]:
        name, expert = entry if _is_pair(entry) else (_own_name(entry), entry)
        parts = list(expert.values()) if isinstance(expert, Mapping) and expert else [expert]
        built_in = isinstance(expert, str) and expert in NAMES
        if not built_in and not all(isinstance(part, BaseForecaster) for part in parts):
            raise ValueError(
                f"forecasters must be None or a list of experts, not {expert!r}. An expert is one of "
                f"{', '.join(map(repr, NAMES))}, a pair (name, sktime forecaster), or a pair "
                "(name, {block length: sktime forecaster})."
            )
        if name in experts or name in reserved or "__" in name:
            raise ValueError(
                f"An expert cannot be called {name!r}. Names must be distinct, hold no '__', and not be "
                f"one of {', '.join(map(repr, reserved))}."
            )
        experts[name] = expert
    return experts


class NamedExperts:
    """Gives ``name`` and ``name__parameter`` for each pair in ``forecasters``, as sktime's ensembles do."""

    forecasters: Any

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
        self.forecasters = params.get("forecasters", self.forecasters)
        replaced = {name: params.pop(name) for name in self._pairs() if name in params}
        if replaced:
            params["forecasters"] = self.forecasters = [
                (entry[0], replaced.get(*entry)) if _is_pair(entry) else entry for entry in self.forecasters
            ]
        return super().set_params(**params)  # type: ignore[misc]

    def _pairs(self) -> dict[str, Any]:
        return dict(filter(_is_pair, self.forecasters)) if isinstance(self.forecasters, list) else {}


def _is_pair(entry: Any) -> bool:
    return isinstance(entry, tuple) and len(entry) == 2 and isinstance(entry[0], str)


def _own_name(expert: Any) -> str:
    return expert if isinstance(expert, str) else type(expert).__name__
