"""A trained flow head as plain data, and its folder on disk. Importing this does not import torch."""

import functools
import json
import tempfile
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from sktime_coherent._core.demand.forecast import Engine
from sktime_coherent._core.demand.settings import FORMAT_1, BankSettings
from sktime_coherent._core.optional import require
from sktime_coherent._core.typing import Array

if TYPE_CHECKING:
    from sktime_coherent._core.demand.flow import Head

FORMAT_VERSION = 2
"""Changes with the folder's layout, the head's layers or the meaning of the features.
Format 1 lacked the settings."""
BACKBONES = ("light", "chronos")
_HEADS = (*BACKBONES, "coarse")
_SHIPPED = Path(__file__).parent / "heads"
_CONFIG, _WEIGHTS = "config.json", "head.safetensors"


@dataclass(frozen=True, eq=False)
class DemandFlow:
    """The generative model of demand: a backbone's name and the weights of the flow head on it.

    Get one from `load` or from `meta_train`, and pass it to an estimator as `model`.

    Attributes
    ----------
    backbone : {"light", "chronos"}
        "chronos" is ChronosFlow: the head also reads quantiles from the frozen Chronos-2.
    scale_free : bool
        Whether the head is blind to the unit of demand.
    validation_loss : list of float
        The censoring-aware negative log-likelihood of held-out days, before training and after each round.
    weights : dict of arrays
    settings : named tuple
        The constants of the filters that the head was trained on.
    """

    backbone: str
    scale_free: bool
    validation_loss: list[float] = field(repr=False)
    weights: dict[str, Array] = field(repr=False)
    format_version: int = field(default=FORMAT_VERSION, repr=False)
    settings: BankSettings = field(default=FORMAT_1, repr=False)

    @classmethod
    def load(cls, model: "str | PathLike[str] | DemandFlow") -> Self:
        """Read a folder that `save` wrote, or a shipped head: ``"light"``, ``"coarse"`` or ``"chronos"``."""
        require("torch", "nflows", "safetensors")
        from safetensors import safe_open

        if isinstance(model, cls):
            return model
        folder = None
        if isinstance(model, str | PathLike):
            folder = _SHIPPED / model if model in _HEADS else Path(model)
        if folder is None or not (folder / _CONFIG).is_file():
            raise ValueError(
                f"model must be 'light', 'chronos', a DemandFlow or a folder with a saved one, not {model!r}."
            )
        config = json.loads((folder / _CONFIG).read_text())
        _check_version(config.get("format_version"))
        with safe_open(folder / _WEIGHTS, "numpy") as file:
            weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            config = json.loads((file.metadata() or {}).get(_CONFIG, "null")) or config
        if "settings" in config:
            config["settings"] = BankSettings.from_json(config["settings"])
        return cls(**config, weights=weights)

    def save(self, folder: str | PathLike[str]) -> None:
        """Write ``config.json`` and ``head.safetensors`` to `folder`, which is made if need be.

        A save that fails leaves an earlier model whole: the weights are replaced in one step, and carry the
        copy of the config that `load` goes by.
        """
        require("safetensors")
        from safetensors.numpy import save

        fields = {
            name: getattr(self, name) for name in ("backbone", "scale_free", "validation_loss", "settings")
        }
        config, path = json.dumps(fields | {"format_version": FORMAT_VERSION}, indent=2) + "\n", Path(folder)
        path.mkdir(parents=True, exist_ok=True)
        contents = {_WEIGHTS: save(self.weights, {_CONFIG: config}), _CONFIG: config.encode()}
        with tempfile.TemporaryDirectory(dir=path) as spare:
            for name, content in contents.items():
                Path(spare, name).write_bytes(content)
            for name in contents:
                Path(spare, name).replace(path / name)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "settings": json.loads(json.dumps(self.settings))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        plain = state.get("settings")
        vars(self).update(state, settings=BankSettings.from_json(plain) if plain else FORMAT_1)

    def engine(self, device: str, workers: int) -> Engine:
        """The model, ready to run on so many threads, and with any Chronos-2 on this `device`."""
        return Engine(self.head(), self.backbone, device, workers)

    def head(self) -> "Head":
        """The network, frozen and in float64, where its splines invert accurately. It is shared."""
        return _frozen_head(self)


@functools.lru_cache(maxsize=8)
def _frozen_head(model: DemandFlow) -> "Head":
    require("torch", "nflows")
    _check_version(model.format_version)
    from sktime_coherent._core.demand.flow import build_head

    head = build_head(model.backbone, model.scale_free, model.weights)
    if set(head.state_dict()) != set(model.weights):
        raise ValueError(f"The model's weights are not those of a head on the backbone {model.backbone!r}.")
    return head.double().requires_grad_(False)


def _check_version(version: object) -> None:
    if version not in range(1, FORMAT_VERSION + 1):
        raise ValueError(
            f"This model was saved in format {version}, and this release of sktime_coherent reads formats "
            f"up to {FORMAT_VERSION}. Use the release that saved it, or train it again."
        )
