"""How every kernel is compiled, and when its machine code on disk may be used again."""

import functools
import hashlib
import logging
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache, NullCache

_ROOT = Path(__file__).parents[1]
_IMPORT = re.compile(rb"^from sktime_coherent\.([\w.]+) import (\([^)]*|.*)", re.MULTILINE)


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """numba's `njit`, without the GIL, dividing by zero as numpy does, and cached on disk if it can be."""

    def decorate(function: Callable[..., Any]) -> Any:
        kernel = njit(nogil=True, error_model="numpy", **options)(function)
        try:
            cache: Any = _DiskCache(function)
        except RuntimeError:  # no folder can be written to
            cache = _NoCache()
        kernel._cache = cache  # noqa: SLF001
        return kernel

    return decorate


class _DiskCache(FunctionCache):
    """numba's own looks only at a kernel's file, though callees and constants of others are compiled in."""

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        return super()._index_key(sig, codegen), self._sources

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._sources = _digest(Path(function.__code__.co_filename))

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with suppress(OSError):
            if (found := super().load_overload(sig, target_context)) is not None:
                return found
        _say("That takes some seconds, and only once.")
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # such as a full disk
            super().save_overload(sig, data)


class _NoCache(NullCache):
    def load_overload(self, sig: Any, target_context: Any) -> None:
        _say("That takes some seconds. To keep the result, set NUMBA_CACHE_DIR to a folder that is writable.")


@functools.cache
def _say(advice: str) -> None:
    logging.getLogger("sktime_coherent").warning("sktime_coherent is compiling for this machine. %s", advice)


@functools.cache
def _digest(file: Path) -> str:
    """Of a module's source, and that of all our modules which it imports, directly or not."""
    files = [file]
    for one in files:
        files += [other for other in _read(one)[1] if other not in files]
    return hashlib.sha256(b"".join(_read(one)[0] for one in files)).hexdigest()


@functools.cache
def _read(file: Path) -> tuple[bytes, list[Path]]:
    source, imported = file.read_bytes() if file.is_file() else b"", []
    for module, names in _IMPORT.findall(source):
        place = _ROOT.joinpath(*module.decode().split("."))
        imported += (
            [place / name for name in re.findall(r"\w+", names.decode())] if place.is_dir() else [place]
        )
    return source, sorted({place.with_suffix(".py") for place in imported})
