"""Reading users' files with clear errors, and writing results atomically."""

import errno
import hashlib
import json
import os
import re
import shutil
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from gateseg.core.errors import DiskFullError, InputError

MAX_TEXT_BYTES = 256 * 2**20
MAX_DEPTH = 100  # of lists and mappings in JSON and YAML

write_hooks: list[Callable[[Path, Path], None]] = []
"""`atomic` calls each with a file's path and the path of its new content, just before the rename."""


def require_file(path: Path) -> Path:
    """Return the path if it names a file."""
    if not path.is_file():
        cause = "is a folder, but a file is needed" if path.is_dir() else "no such file"
        raise InputError(f"{path}: {cause}. Check the path.")
    return path


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    """Read a UTF-8 file of at most `limit` bytes."""
    if require_file(path).stat().st_size > limit:
        raise InputError(f"{path}: larger than the limit of {limit // 2**20} MB for this kind of file.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text. Check that it is the right file, and save it as UTF-8.") from None


def too_deep(path: Path) -> InputError:
    """Return the error for a file that passes the limit on nesting."""
    return InputError(f"{path}: nested too deeply. The limit is {MAX_DEPTH} levels.")


def _mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Refuse a repeated key, which JSON would let override the first in silence."""
    if len(mapping := dict(pairs)) < len(pairs):
        raise ValueError(f"'{Counter(key for key, _ in pairs).most_common(1)[0][0]}' is given twice")
    return mapping


def read_json(path: Path) -> Any:
    """Read a JSON file."""
    text = read_text(path)
    try:
        tree = json.loads(text, object_pairs_hook=_mapping)
    except RecursionError:
        raise too_deep(path) from None
    except ValueError as error:
        raise InputError(f"{path}: not valid JSON ({error if text.strip() else 'it is empty'}).") from None
    level: list[Any] = [[tree]]
    for _ in range(MAX_DEPTH + 1):
        children = (node.values() if isinstance(node, dict) else node for node in level)
        level = [child for family in children for child in family if isinstance(child, (dict, list))]
    if level:
        raise too_deep(path)
    return tree


def find_files(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """List a tree's files with these suffixes, in any letter case, in natural order (2 before 10).

    Hidden files and folders are left out: macOS leaves a `._x.jpg`, which is no image, beside each `x.jpg`.
    """
    found: list[str] = []
    seen: set[str] = set()
    for root, folders, names in os.walk(folder, followlinks=True):
        real = os.path.realpath(root)
        if real in seen:  # a link back into the tree
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        found += [f"{root}/{n}" for n in names if not n.startswith(".") and n[n.rfind(".") :].lower() in suffixes]
    found.sort(key=lambda name: (re.sub(r"\d+", lambda digits: digits[0].zfill(24), name), name))
    return [Path(name) for name in found]


def checksum(path: Path) -> str:
    """Return a file's SHA-256."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(2**18):
            digest.update(block)
    return digest.hexdigest()


def crc32(path: Path) -> int:
    """Return a file's CRC-32, which is quicker than SHA-256 and enough to detect accidental changes."""
    value = 0
    with path.open("rb", buffering=0) as file:
        while block := file.read(2**18):
            value = zlib.crc32(block, value)
    return value


@contextmanager
def atomic(path: Path, durable: bool = True) -> Iterator[Path]:
    """Yield a hidden temporary path to write to, which is renamed to `path` on success.

    `durable` also calls fsync, so that the file survives a power cut, and deletes its temporary files of killed runs.
    """
    partial = path.with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if durable:
            left = re.compile(rf"(\.partial-\d+-)+{re.escape(path.name)}")
            remove([file for file in path.parent.glob(".partial-*") if left.fullmatch(file.name)])
        yield partial
        if durable:
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
        for hook in write_hooks:
            hook(path, partial)
        partial.replace(path)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT) and not isinstance(error, DiskFullError):
            raise DiskFullError(error.errno, error.strerror, re.sub(r"\.partial-\d+-", "", str(path))) from None
        raise
    finally:
        with suppress(OSError):  # do not hide the original error
            partial.unlink()


def partial_files(folder: Path) -> list[Path]:
    """List the temporary files that killed runs left in a folder."""
    return [path for path in folder.glob(".partial-*") if re.match(r"\.partial-\d+-", path.name)]


def write_text(path: Path, text: str) -> None:
    """Write a UTF-8 file atomically. A file name in the text that is not valid Unicode is escaped."""
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace")


def keep_inputs(inputs: Iterable[str | Path | None], results: Iterable[Path]) -> None:
    """Refuse to go on if replacing these results would destroy one of the inputs."""
    existing = [result.resolve() for result in results if result.exists()]
    for path in filter(None, inputs if existing else ()):
        if any(Path(path).resolve().is_relative_to(result) for result in existing):
            raise InputError(f"{path} is an input, and a result would replace it. Choose another output folder.")


def remove(results: Iterable[Path]) -> None:
    """Delete files and folders that are known to be gateseg's own."""
    for path in results:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
