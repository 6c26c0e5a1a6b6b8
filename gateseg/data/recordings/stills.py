"""Frames that are stored one by one: image files, and datasets imported earlier."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from gateseg.core.config import validate
from gateseg.core.errors import InputError
from gateseg.data.recordings.base import Entry, Recording
from gateseg.data.sample import Sample
from gateseg.data.store import MANIFEST, Dataset, Manifest
from gateseg.geometry.camera import Camera
from gateseg.io.images import find_pictures, folder_bits, load_image
from gateseg.io.pose_log import epoch_unit
from gateseg.io.video.files import frame_names


def _time_in_name(stem: str) -> float | None:
    """Read the time stamp that ends a name, as in EuRoC's 1403636579763555584 and TUM's 1305031102.175304."""
    match = re.search(r"\d+(\.\d+)?$", stem)
    if not match:
        return None
    unit = epoch_unit(float(match[0])) or (1 if match[1] else None)
    return float(match[0]) * unit if unit else None


@dataclass(frozen=True)
class Images(Recording):
    """An image file, or a folder tree of them in which each folder is a sequence."""

    def entries(self, skipped: list[str]) -> list[Entry]:
        paths, unread = find_pictures(self.path) if self.path.is_dir() else ([self.path], [])
        skipped += unread
        bits, above = folder_bits(paths), self.path.parent
        return [
            Entry(
                name, path, path.parent.relative_to(above).as_posix(), bits.get(path.parent), _time_in_name(path.stem)
            )
            for name, path in zip(frame_names(paths, self.path), paths, strict=True)
        ]

    def read(self, entries: Sequence[Entry], skipped: list[str]) -> Iterator[tuple[Entry, Sample]]:
        for entry in entries:
            try:
                yield entry, Sample(load_image(entry.path, bits=entry.key), None)
            except InputError as error:
                skipped.append(str(error))

    def files(self, entries: Sequence[Entry]) -> list[Path]:
        return [entry.path for entry in entries if entry.path.exists()]  # a broken link is skipped when it is read


class _Lens(BaseModel):
    camera: Camera | None = None


@dataclass(frozen=True)
class Imported(Recording):
    """The real frames of a dataset, with their labels."""

    def entries(self, skipped: list[str]) -> list[Entry]:
        dataset = Dataset(self.path)
        dataset.verify()
        real = {name for name, source in dataset.manifest.sources.items() if source.real}
        if not real:
            raise InputError(f"{self.path}: this dataset holds only generated pictures. Give one of real frames.")
        rows = zip(*map(dataset.column, ("source", "name", "sequence", "labelled")), strict=True)
        return [
            Entry(name, self.path / name, f"{self.path.name}/{sequence}", index, labelled=labelled)
            for index, (source, name, sequence, labelled) in enumerate(rows)
            if source in real
        ]

    def read(self, entries: Sequence[Entry], skipped: list[str]) -> Iterator[tuple[Entry, Sample]]:
        dataset = Dataset(self.path)
        return ((entry, dataset[entry.key]) for entry in entries)

    def camera(self) -> Camera | None:
        return validate(_Lens, Manifest.load(self.path).recipe, self.path / MANIFEST).camera

    def files(self, entries: Sequence[Entry]) -> list[Path]:
        return [self.path / MANIFEST]  # it holds each shard's checksum
