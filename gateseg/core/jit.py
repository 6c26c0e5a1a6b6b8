"""The numba settings that every kernel shares, and their cache on disk."""

import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache, IndexDataCacheFile

Compiled = Callable[..., Any]

# Division by zero gives infinity instead of a branch, so loops vectorise. NaN keeps its meaning.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract", "nsz", "arcp"}}
_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^from (gateseg[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


@cache
def _read_module(file: Path) -> tuple[int, list[Path]]:
    """Return a source file's checksum, and the files of the gateseg modules that it imports."""
    source, imported = file.read_bytes(), []
    for module, names in _IMPORT.findall(source):
        path = _ROOT.joinpath(*module.decode().split("."))
        candidates = [path / name.decode() for name in re.findall(rb"\w+", names)] if path.is_dir() else [path]
        imported += [candidate.with_suffix(".py") for candidate in candidates]
    return zlib.crc32(source), [path for path in imported if path.is_file()]


@cache
def _source_digest(file: Path) -> str:
    """Identify a module's source together with that of all it imports, since helpers and constants are compiled in."""
    files = [file]
    for found in files:
        files += [imported for imported in dict.fromkeys(_read_module(found)[1]) if imported not in files]
    return f"{zlib.crc32(str([_read_module(found)[0] for found in files]).encode()):08x}"


class _Cache(FunctionCache):
    """A cache keyed on the source of every imported module too.

    numba's own watches only the kernel's file, and serves stale code once a helper in another changes.
    """

    def __init__(self, function: Compiled) -> None:
        super().__init__(function)
        self.name = self._impl.filename_base.rpartition("-")[0]
        self.digest = _source_digest(Path(function.__code__.co_filename))
        self._cache_file = IndexDataCacheFile(self.cache_path, f"{self._impl.filename_base}.{self.digest}", self.digest)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # a full disk costs only the next start's time
            for file in Path(self.cache_path).glob(f"{self.name}-*.nb[ic]"):
                if self.digest not in file.name:
                    file.unlink(missing_ok=True)
            super().save_overload(sig, data)


def kernel(function: Compiled) -> Compiled:
    """Compile a function, and keep the result on disk if any folder for that is writable. It releases the GIL."""
    dispatcher: Any = njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # numba found no writable cache folder
        dispatcher._cache = _Cache(function)
    return dispatcher


def inlined(function: Compiled) -> Compiled:
    """Compile a small helper that is inlined into each kernel that calls it."""
    return njit(forceinline=True, **_OPTIONS)(function)
