"""The error that users are meant to see."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path


class InputError(ValueError):
    """Bad input. The message names the file, the cause and the fix; commands print it and exit 2."""


class DiskFullError(OSError):
    """No room for the file `filename`."""

    def __str__(self) -> str:
        return f"{self.filename}: the disk is full ({self.strerror}). Free some space, and run the same command again."


def check_version(path: Path, found: int, ours: int) -> None:
    """Refuse a file in a later format than this gateseg's."""
    if found > ours:
        raise InputError(f"{path}: written by a newer gateseg (format {found}). Upgrade gateseg.")


def sentence(cause: str) -> str:
    """End a cause with a full stop, unless it is a question."""
    return cause if cause.endswith("?") else f"{cause.rstrip('.')}."


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that offers the nearest choice, or all of them."""
    choices = sorted(choices)
    close = get_close_matches(word, choices, n=1)
    return f"Did you mean '{close[0]}'?" if close else f"Choose from: {', '.join(choices)}."


@contextmanager
def ignoring_warnings() -> Iterator[None]:
    """Keep a library's warnings from the user."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield
