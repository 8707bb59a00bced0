"""What our forecasters and transformers share: threads, saving, and scikit-learn's searches."""

from typing import Any, ClassVar, Self

from sktime.base import BaseEstimator

from sktime_coherent._core.parallel import count_workers
from sktime_coherent._sktime import storage

_SEARCH_CONTEXT = "_parent_callback_ctx"


class Estimator(BaseEstimator):
    """Comes before sktime's forecaster or transformer among the bases."""

    _stored_types: ClassVar[dict[str, type]] = {}
    """Inner classes in the fitted state, by the names they are saved under."""
    _derived: ClassVar[tuple[str, ...]] = ()
    """Attributes that are not saved, because `_derive` rebuilds them."""

    def reset(self) -> Self:
        """Forget the fit. scikit-learn's searches leave a note here, which they expect back after `fit`."""
        kept = {name: value for name, value in vars(self).items() if name == _SEARCH_CONTEXT}
        super().reset()
        self.__dict__.update(kept)
        return self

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

    def _derive(self) -> None:
        """Rebuild the attributes in `_derived`."""

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in self.__dict__.items() if name not in self._derived}
        return storage.pack(state, self._stored_types)

    def __setstate__(self, packed: dict[str, Any]) -> None:
        self.__dict__.update(storage.unpack(packed, self._stored_types))
        if self._derived and self.is_fitted and not self._is_vectorized:
            self._derive()
