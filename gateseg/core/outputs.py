"""Output folders. One command writes to a folder at a time, and it replaces only files that gateseg wrote there.

A hidden record in the folder lists each such file with its checksum. A result that no longer matches has been edited
by the user, and is never replaced.
"""

import json
import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from gateseg.core.errors import InputError
from gateseg.core.files import atomic, crc32, keep_inputs, write_hooks

RECORD, LOCK = ".gateseg-results", ".gateseg-lock"
_open: dict[Path, "OutputFolder"] = {}


class _Entry(NamedTuple):
    """A line of the record."""

    file: str
    crc32: int
    job: int | None = None
    """Identifies the command that wrote it, until that command has finished."""


class OutputFolder:
    """A locked folder. What `atomic` writes under a claimed name is recorded as gateseg's."""

    def __init__(self, path: Path, job: int) -> None:
        self.path, self._job = path, job
        self._prefix = os.path.join(path.absolute(), "")  # noqa: PTH118
        self._claimed: set[str] = set()
        self._entries: dict[str, list[_Entry]] = {}
        with suppress(FileNotFoundError):
            for line in (path / RECORD).read_bytes().splitlines():
                with suppress(ValueError, TypeError):  # a full disk cut it short, before its file was in place
                    entry = _Entry(*json.loads(line))
                    self._entries.setdefault(entry.file, []).append(entry)

    def claim(self, names: Iterable[str], overwrite: bool, inputs: Iterable[str | Path | None] = ()) -> None:
        """Reserve these files and subfolders for results. Refuse if one holds an input, or a file of the user's.

        Earlier results need `overwrite`, unless they are what an unfinished run of this same command left.
        """
        names = list(names)
        keep_inputs(inputs, [self.path / name for name in names])
        finished = None
        for name in names:
            for file in self._files(name):
                entry = self._entry(file)
                if entry is None:
                    cause = "it has changed since gateseg wrote it" if file in self._entries else None
                    raise not_ours(self.path / file, cause)
                if entry.job != self._job:
                    finished = finished or name
        if finished and not overwrite:
            raise already_exists(self.path / finished)
        self._claimed.update(names)

    def adopt(self, name: str, verified: bool = True) -> None:
        """Claim a file of a run that is being resumed, which may have been copied here without its record.

        Unless the caller has `verified` its content, one that has changed since it was recorded is refused.
        """
        if not verified and name in self._entries:
            self.claim([name], overwrite=True)
        self._claimed.add(name)
        if (self.path / name).exists() and self._entry(name) is None:
            self._record(self.path / name, self.path / name)

    def recorded(self) -> set[Path]:
        """Return the resolved paths of the files that gateseg has written here."""
        return {self.path.resolve() / file for file in self._entries}

    def clear(self, names: Iterable[str]) -> None:
        """Delete the files that gateseg wrote under these names, and the subfolders that this leaves empty."""
        for name in names:
            own = [Path(file) for file in self._files(name) if self._entry(file)]
            for file in own:
                (self.path / file).unlink()
            for folder in sorted({folder for file in own for folder in file.parents[:-1]}, reverse=True):
                with suppress(OSError):
                    (self.path / folder).rmdir()

    def _files(self, name: str) -> list[str]:
        """List the file of this name, or those in the subfolder, without the hidden ones that file managers add."""
        path = self.path / name
        if not path.is_dir():
            return [name] if os.path.lexists(path) else []
        found = []
        for root, folders, files in os.walk(path):
            folders[:] = [folder for folder in folders if not folder.startswith(".")]
            links = [folder for folder in folders if Path(root, folder).is_symlink()]
            inside = Path(root).relative_to(self.path).as_posix()
            found += [f"{inside}/{file}" for file in sorted(files + links) if not file.startswith(".")]
        return found

    def _entry(self, file: str) -> _Entry | None:
        """Return a file's entry, if it is as gateseg wrote it."""
        path = self.path / file
        if file not in self._entries or path.is_symlink() or not path.is_file():
            return None
        checksum = crc32(path)
        return next((entry for entry in reversed(self._entries[file]) if entry.crc32 == checksum), None)

    def _record(self, path: Path, content: Path) -> None:
        """Record a file before it is renamed into place, so that a killed run leaves none unrecorded."""
        file = str(path.absolute()).removeprefix(self._prefix).replace(os.sep, "/")
        if file.partition("/")[0] in self._claimed:
            entry = _Entry(file, crc32(content), self._job)
            with (self.path / RECORD).open("a") as record:
                record.write(f"\n{json.dumps(entry)}")
            self._entries.setdefault(file, []).append(entry)

    def _finish(self) -> None:
        """Mark this command's files as finished, and forget those that are gone."""
        lines: list[str] = []
        for file, entries in self._entries.items():
            if (self.path / file).exists():
                kept = [entries[-1]._replace(job=None)] if entries[-1].job == self._job else entries
                lines += map(json.dumps, kept)
        if lines:
            with atomic(self.path / RECORD) as partial:
                partial.write_text("\n".join(lines))
        elif self._entries:
            (self.path / RECORD).unlink()


def already_exists(path: Path) -> InputError:
    """Return the error for an earlier result."""
    return InputError(f"{path} already exists. Choose another output folder, or add --overwrite.")


def not_ours(path: Path, cause: str | None = None) -> InputError:
    """Return the error for a file that stands where a result would go."""
    return InputError(
        f"{path} is in the way, and {cause or 'gateseg has no record of writing it'}. --overwrite replaces only "
        "gateseg's own results: choose another output folder, or move that file away."
    )


def claim_file(path: Path, overwrite: bool, is_own: Callable[[bytes], bool]) -> None:
    """Refuse unless a result that is one file may be written. `is_own` tells gateseg's by their first 4 kB."""
    if not os.path.lexists(path):
        return
    if not path.is_file():
        raise not_ours(path)
    with path.open("rb") as file:
        if not is_own(file.read(4096)):
            raise not_ours(path)
    if not overwrite:
        raise InputError(f"{path} already exists. Choose another name, or add --overwrite.")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other commands out of a folder. If it is made for this and stays empty, it is removed again."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, but the results need a folder. Choose another output folder.")
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / LOCK, timeout=0).acquire()
    except Timeout:
        raise InputError(f"{folder} is in use by another gateseg command. Wait, or choose another folder.") from None
    try:
        yield
    finally:
        with lock, suppress(OSError):
            (folder / LOCK).unlink()
        with suppress(OSError):
            for path in made:
                path.rmdir()


@contextmanager
def output_folder(path: Path, *job: object) -> Iterator[OutputFolder]:
    """Lock a folder for a command's results. `job` names the command, and its input if that tells two runs apart."""
    if (key := path.resolve()) in _open:  # a nested call, in a command that holds the lock already
        yield _open[key]
        return
    with locked(path):
        folder = _open[key] = OutputFolder(path, zlib.crc32(ascii([str(part) for part in job]).encode()))
        write_hooks.append(folder._record)
        try:
            yield folder
            folder._finish()
        finally:
            write_hooks.remove(folder._record)
            del _open[key]
