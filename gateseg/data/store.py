"""The dataset store: a folder of Arrow IPC shards and a manifest."""

import hashlib
import json
import re
import zlib
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field

from gateseg.core.config import validate
from gateseg.core.errors import InputError, check_version
from gateseg.core.files import atomic, checksum, read_json, write_text
from gateseg.data.sample import Sample
from gateseg.geometry.edges import Labels
from gateseg.io.images import decode_image, encode_image
from gateseg.tasks import DEFAULT_TASK

FORMAT_VERSION = 2  # version 1 has no `shapes`
MANIFEST = "manifest.json"
SHARD_SAMPLES = 500
MAX_SHARD_BYTES = 2**31 - 2  # of pictures: Arrow's limit for one column
VALIDATION_SHARE = 0.05

_FLOATS = pa.list_(pa.float32())
SCHEMA = pa.schema(
    {
        "image": pa.binary(),
        "source": pa.string(),
        "sequence": pa.string(),
        "name": pa.string(),
        "labelled": pa.bool_(),
        "edges": _FLOATS,
        "corners": _FLOATS,
        "visible": pa.list_(pa.bool_()),
        "poses": _FLOATS,
        "valid": pa.binary(),
        "target": pa.binary(),
        "shapes": pa.list_(pa.string()),
    }
)
_LABEL_SHAPES = {"edges": (-1, 2), "corners": (-1, 4, 2), "visible": (-1, 4), "poses": (-1, 3, 4), "shapes": (-1,)}


class Shard(BaseModel):
    """A shard's entry in the manifest."""

    file: Annotated[str, Field(pattern=r"^[^/\\]+\.arrow$")]
    source: str
    count: int
    sha256: str
    skipped: list[str] = []
    """A message for each input that could not be read while making it."""


class Source(BaseModel):
    """A source's entry in the manifest."""

    real: bool
    """Whether a camera took its pictures."""
    weight: float = 1.0
    """The sampling weight of each of its samples in training."""


class Manifest(BaseModel):
    """What a dataset holds and what it was made from."""

    format_version: int = FORMAT_VERSION
    task: str = DEFAULT_TASK
    recipe: dict[str, Any] = {}
    inputs: dict[str, str] = {}
    """A fingerprint of each input file or folder."""
    sources: dict[Annotated[str, Field(pattern=r"^[^/\\]+$")], Source]
    complete: bool = False
    shards: list[Shard] = []

    @classmethod
    def load(cls, folder: Path) -> "Manifest":
        """Read a dataset's manifest."""
        path = folder / MANIFEST
        if not path.is_file():
            raise InputError(f"{folder}: not a dataset, since it has no {MANIFEST}. Make one with `gateseg data`.")
        tree = read_json(path)
        version = tree.get("format_version") if isinstance(tree, dict) else None
        if not isinstance(version, int):
            raise InputError(f"{path}: not a gateseg manifest. Choose another folder.")
        check_version(path, version, FORMAT_VERSION)
        return validate(cls, tree, path)

    def save(self, folder: Path) -> None:
        """Write the manifest into a dataset's folder."""
        write_text(folder / MANIFEST, self.model_dump_json(indent=1))

    @property
    def skipped(self) -> list[str]:
        """A message for each input that could not be read."""
        return sorted({message for shard in self.shards for message in shard.skipped})

    @property
    def digest(self) -> str:
        """A hash of every shard, which identifies the dataset."""
        return hashlib.sha256("".join(shard.sha256 for shard in self.shards).encode()).hexdigest()

    @property
    def counts(self) -> dict[str, int]:
        """Samples by source."""
        return {name: sum(shard.count for shard in self.shards if shard.source == name) for name in self.sources}


def shard_name(source: str, index: int) -> str:
    """Return the file name of a source's shard."""
    return f"{source}-{index:05d}.arrow"


def _text(name: str) -> str:
    """Make a file name storable: one from another system may not be valid Unicode."""
    return name.encode(errors="backslashreplace").decode()


def write_shard(path: Path, source: str, samples: Iterable[Sample], skipped: list[str] | None = None) -> Shard:
    """Write a shard atomically. `skipped` is read after `samples` is exhausted, so their generator can fill it."""
    rows, size = [], 0
    for sample in samples:
        labels = sample.labels or Labels()
        row: dict[str, Any] = {name: getattr(labels, name).ravel() for name in _LABEL_SHAPES}
        row |= {"source": source, "sequence": _text(sample.sequence), "name": _text(sample.name)}
        row |= {"image": sample.jpeg or encode_image(sample.image), "labelled": sample.labels is not None}
        for name, raster in ("valid", sample.valid), ("target", sample.target):
            row[name] = None if raster is None else encode_image(raster.astype(np.uint8), ".png")
        rows.append(row)
        if (size := size + len(row["image"])) > MAX_SHARD_BYTES:
            raise InputError(f"{path}: its pictures pass the limit of 2 GB a shard. Store them at a smaller size.")
    messages = json.dumps([_text(message) for message in skipped or []])
    schema = SCHEMA.with_metadata({"format_version": str(FORMAT_VERSION), "skipped": messages})
    with atomic(path) as partial, partial.open("wb") as file, pa.ipc.new_file(file, schema) as writer:
        writer.write_batch(pa.RecordBatch.from_pylist(rows, schema))
    return describe_shard(path, source)


def _read_shard(path: Path) -> pa.RecordBatch:
    """Map a shard into memory. It is mapped anew for each read, which keeps memory flat over any number of them."""
    try:
        with pa.memory_map(str(path)) as file:
            batch = pa.ipc.open_file(file).get_batch(0)
        batch.validate()
        if "shapes" not in batch.schema.names:
            batch = batch.append_column("shapes", pa.repeat(pa.scalar([], SCHEMA.field("shapes").type), len(batch)))
        if batch.schema.equals(SCHEMA):
            return batch
    except (OSError, ValueError, pa.ArrowException):
        pass
    raise _damaged(path)


def _checked(data: Any, path: Path) -> Any:
    """Check the offsets in some rows or a column, since Arrow would follow a damaged one out of the file."""
    try:
        data.validate(full=True)
    except pa.ArrowException:
        raise _damaged(path) from None
    return data


def _damaged(path: Path, *others: Path) -> InputError:
    more = f", as are {len(others)} more ({', '.join(other.name for other in others[:20])})" if others else ""
    return InputError(f"{path}: this shard is missing or damaged{more}. Run the command that made the dataset again.")


def describe_shard(path: Path, source: str) -> Shard:
    """Return the manifest entry of a shard on disk."""
    batch = _checked(_read_shard(path), path)
    try:
        skipped = json.loads(batch.schema.metadata[b"skipped"])
    except (TypeError, KeyError, ValueError):
        raise _damaged(path) from None
    return Shard(file=path.name, source=source, count=len(batch), sha256=checksum(path), skipped=skipped)


def dataset_files(folder: Path) -> list[Path]:
    """List the files of a dataset, finished or not, and no other: its shards, and then its manifest."""
    try:
        manifest = Manifest.load(folder)
    except InputError:
        return []
    names = {shard.file for shard in manifest.shards}
    if not manifest.complete:  # a shard may have been finished too late to be recorded
        unlisted = re.compile(rf"({'|'.join(map(re.escape, manifest.sources))})-\d{{5,}}\.arrow")
        names |= {path.name for path in folder.iterdir() if unlisted.fullmatch(path.name)}
    return [*(folder / name for name in sorted(names) if (folder / name).exists()), folder / MANIFEST]


class Dataset:
    """A finished dataset, read a sample at a time."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self.manifest = Manifest.load(self.folder)
        if not self.manifest.complete:
            raise InputError(f"{folder}: this dataset is unfinished. Run the command that began it again.")
        self._starts = [0, *accumulate(shard.count for shard in self.manifest.shards)]

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: int) -> Sample:
        if not 0 <= index < len(self):
            raise IndexError(index)
        number = bisect_right(self._starts, index) - 1
        path, row = self.folder / self.manifest.shards[number].file, index - self._starts[number]
        batch = _checked(_read_shard(path).slice(row, 1), path)
        try:
            arrays = {
                name: batch[name][0].values.to_numpy(zero_copy_only=False, writable=True).reshape(shape)
                for name, shape in _LABEL_SHAPES.items()
            }
            image, valid, target = (batch[name][0].as_py() for name in ("image", "valid", "target"))
            return Sample(
                image=decode_image(image),
                labels=Labels(**arrays) if batch["labelled"][0].as_py() else None,
                sequence=batch["sequence"][0].as_py(),
                name=batch["name"][0].as_py(),
                valid=decode_image(valid) > 0 if valid else None,
                target=decode_image(target) if target else None,
            )
        except (ValueError, LookupError, pa.ArrowException):
            raise _damaged(path) from None

    def __iter__(self) -> Iterator[Sample]:
        return (self[index] for index in range(len(self)))

    def verify(self) -> None:
        """Check every shard against its checksum, and name those that fail."""
        shards = ((self.folder / shard.file, shard.sha256) for shard in self.manifest.shards)
        if bad := [path for path, expected in shards if not path.is_file() or checksum(path) != expected]:
            raise _damaged(*bad)

    def indices(self, source: str) -> np.ndarray:
        """Return the indices of a source's samples."""
        sources = np.repeat([shard.source == source for shard in self.manifest.shards], np.diff(self._starts))
        return np.flatnonzero(sources)

    def batches(self, source: str) -> Iterator[pa.RecordBatch]:
        """Yield each of a source's shards as it is stored."""
        paths = (self.folder / shard.file for shard in self.manifest.shards if shard.source == source)
        return (_checked(_read_shard(path), path) for path in paths)

    def column(self, name: str) -> list[Any]:
        """Return one column of every sample, without decoding any picture."""
        paths = (self.folder / shard.file for shard in self.manifest.shards)
        return [value for path in paths for value in _checked(_read_shard(path)[name], path).to_pylist()]

    def split(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Return each source's labelled samples as training and validation indices, split by whole sequences.

        A source that is one sequence has no validation samples.
        """
        sequences, labelled = np.array(self.column("sequence"), object), np.array(self.column("labelled"), bool)
        split = {}
        for source in self.manifest.sources:
            indices = self.indices(source)
            indices = indices[labelled[indices]]
            sizes = Counter(sequences[indices])
            held, room = set(), VALIDATION_SHARE * len(indices)
            for sequence in sorted(sizes, key=lambda name: zlib.crc32(name.encode())):
                if sizes[sequence] <= room:
                    held.add(sequence)
                    room -= sizes[sequence]
            if not held and len(sizes) > 1:
                held.add(min(sizes, key=sizes.__getitem__))
            is_held = np.array([sequence in held for sequence in sequences[indices]], bool)
            split[source] = indices[~is_held], indices[is_held]
        return split


def spread(indices: np.ndarray, most: int) -> list[int]:
    """Return at most this many of the indices, evenly spaced."""
    return indices[np.linspace(0, len(indices) - 1, min(most, len(indices))).astype(int)].tolist()
