"""What our forecasters and transformers share: threads, saving, and scikit-learn's searches."""

import importlib
import os
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
from sktime.base import BaseEstimator

from sktime_coherent._core.files import replacing
from sktime_coherent._core.memory import require_memory
from sktime_coherent._core.parallel import count_workers
from sktime_coherent._core.parameters import check_choice
from sktime_coherent._sktime import storage

_SEARCH_CONTEXT = "_parent_callback_ctx"


class DataTags(NamedTuple):
    """How an estimator reads a table. Pipelines inherit these from their steps."""

    independent_series: bool = False
    """Whether a series' result is the same without the others."""
    known_afterwards: tuple[Hashable, ...] = ()
    """Columns of `X` that are known only once a period is over. They are never covariates."""
    absent: float = 0.0
    """What a row that is absent from `y` stands for."""
    blocks: Callable[[Any], Any] | None = None
    """If series are independent only block by block: from a frame of their keys to each one's block."""


def data_tags(estimator: Any) -> DataTags:
    """The tags of any estimator. Of one from another package, nothing is assumed."""
    return estimator.data_tags() if isinstance(estimator, Estimator) else DataTags(absent=np.nan)


class Estimator(BaseEstimator):
    """Comes before sktime's forecaster or transformer among the bases.

    All that `fit` and `update` learn is in `_record`, which is replaced and never changed. It is saved with
    the parameters, as `_format` declares.
    """

    _format: ClassVar[storage.Format]
    _record: Any

    def data_tags(self) -> DataTags:
        """How this estimator reads a table."""
        return DataTags()

    def reset(self) -> Self:
        """Forget the fit. scikit-learn's searches leave a note here, which they expect back after `fit`."""
        kept = {name: value for name, value in vars(self).items() if name == _SEARCH_CONTEXT}
        super().reset()
        self.__dict__.update(kept)
        return self

    def save(self, path: str | os.PathLike[str] | None = None, serialization_format: str = "pickle") -> Any:
        """Save for ``sktime.base.load``. If that fails, an earlier file stays as it was.

        Parameters
        ----------
        path : str or pathlib.Path, optional
            The file's name, to which ``.zip`` is added, unless it is a Path that ends so.
        serialization_format : {"pickle", "cloudpickle"}

        Returns
        -------
        zipfile.ZipFile, or without `path` the saved estimator in memory
        """
        if not isinstance(path, str | os.PathLike):
            return super().save(path, serialization_format)
        check_choice("serialization_format", serialization_format, ["pickle", "cloudpickle"])
        pickler = importlib.import_module(serialization_format)
        target = Path(os.fspath(path) + ".zip" * (isinstance(path, str) or Path(path).suffix != ".zip"))
        with replacing(target) as file, ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as archive:
            for name, content in (("_metadata", type(self)), ("_obj", self)):
                with archive.open(name, "w", force_zip64=True) as member:
                    member.write(pickler.dumps(content))
        return ZipFile(target)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type=None, target_tags=TargetTags(required=False))

    def _workers(self) -> int:
        """Threads to use: ``n_jobs``, else sktime's setting, else joblib's."""
        config, n_jobs = self.get_config(), getattr(self, "n_jobs", None)
        if n_jobs is not None and (not isinstance(n_jobs, int) or n_jobs == 0):
            raise ValueError(f"n_jobs must be None, a positive number, or -1 for all cores, not {n_jobs!r}.")
        if n_jobs is None and config["backend:parallel"] == "None":
            return 1
        return count_workers(n_jobs or (config["backend:parallel:params"] or {}).get("n_jobs"))

    def _require_memory(self, n_bytes: float, request: str, advice: str) -> None:
        require_memory(n_bytes, self.get_config()["max_gb"], request, advice)

    def _restore(self, record: Any) -> None:
        """Take up a saved record."""
        self._record = record

    def _labels(self, attributes: dict[str, Any]) -> dict[str, Any] | None:
        """What sktime noted of the data in fit, from its private `attributes`; None before a fit."""
        raise NotImplementedError

    def _restore_labels(self, labels: dict[str, Any]) -> None:
        """The reverse of `_labels`."""
        raise NotImplementedError

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update({name: _unshared(value) for name, value in vars(self).items()})
        return twin

    def __getstate__(self) -> dict[str, Any]:
        return storage.pack(self._declared(self.__dict__, vars(self).get("_record")), self._format)

    def __setstate__(self, packed: dict[str, Any]) -> None:
        state = storage.unpack(packed, self._format, self._from_format_1)
        self.__init__(**state["parameters"])  # type: ignore[misc]
        self.set_config(**state["config"]).set_tags(**state["tags"])
        self.__dict__.update(state["attributes"])
        if state["labels"] is not None:
            self._restore_labels(state["labels"])
        if state["record"] is not None:
            self._restore(state["record"])

    def _declared(self, attributes: dict[str, Any], record: Any) -> dict[str, Any]:
        parameters = {name: attributes[name] for name in self.get_param_names() if name in attributes}
        return {
            "parameters": parameters,
            "config": attributes["_config_dynamic"],
            "tags": attributes["_tags_dynamic"],
            "attributes": storage.own_attributes(attributes, parameters),
            "labels": self._labels(attributes),
            "record": record,
        }

    def _from_format_1(self, old: dict[str, Any]) -> dict[str, Any]:
        """Format 1 was ``vars(self)``. What is now derived from the record is left behind."""
        has_record = self._labels(old) is not None and not old["_is_vectorized"]
        record = self._format.from_format_1(old) if has_record else None
        return self._declared({name: old[name] for name in old if not hasattr(type(self), name)}, record)


def _unshared(value: Any) -> Any:
    return dict(value) if type(value) is dict else value
