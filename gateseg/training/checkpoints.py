"""Checkpoints: written whole or not at all, and read without running any code from them."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.plugins import TorchCheckpointIO

from gateseg.core.errors import InputError, check_version
from gateseg.core.files import atomic, require_file

FORMAT_VERSION = 2  # a detector of version 1 has no gate head


def read_checkpoint(path: Path) -> dict[str, Any]:
    """Read a gateseg checkpoint."""
    require_file(path)
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip():  # torch would load damaged weights without a word
                raise zipfile.BadZipFile
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        version = int(checkpoint["gateseg"]["format_version"])
    except Exception:  # a foreign or cut-off file can fail in the unpickler in any way at all
        raise InputError(
            f"{path}: not a gateseg checkpoint, or a damaged one. Give a .ckpt that training wrote."
        ) from None
    check_version(path, version, FORMAT_VERSION)
    return checkpoint


def check_same_run(path: Path, comparisons: Mapping[str, tuple[Any, Any]]) -> None:
    """Refuse to resume from another run's checkpoint.

    `comparisons` maps the words for a difference, such as "other settings", to the saved value and this run's.
    """
    for difference, (saved, wanted) in comparisons.items():
        if saved != wanted:
            raise InputError(f"{path} is a run with {difference}. Choose another output folder, or add --overwrite.")


def without_folders(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return settings with each absolute path cut to its name, since checkpoints get passed around."""
    paths = {key: Path(value) for key, value in settings.items() if isinstance(value, str)}
    return dict(settings) | {key: path.name for key, path in paths.items() if path.is_absolute()}


class CheckpointFiles(TorchCheckpointIO):
    """Writes atomically. Lightning's own class goes through the temporary folder, which is not atomic across disks."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        with atomic(Path(path)) as partial, partial.open("wb") as file:
            try:
                torch.save(checkpoint, file)
            except RuntimeError as error:  # torch hides a full disk behind an error of its own
                raise error.__context__ or error from None

    def load_checkpoint(self, path: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return read_checkpoint(Path(path))
