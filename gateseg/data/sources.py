"""What every source of samples in a recipe has in common."""

import hashlib
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Annotated, ClassVar

from pydantic import AfterValidator, Field

from gateseg.core.config import Settings, Span
from gateseg.core.files import checksum
from gateseg.core.images import Size
from gateseg.data.sample import Sample
from gateseg.data.store import SHARD_SAMPLES
from gateseg.geometry.camera import Camera
from gateseg.geometry.gates import Gate

MAX_COUNT = 100_000_000
MAX_SHUTTER_SECONDS = 0.05


def _in_seconds(span: tuple[float, float]) -> tuple[float, float]:
    if span[1] > MAX_SHUTTER_SECONDS:
        raise ValueError(f"at most {MAX_SHUTTER_SECONDS}. It is in seconds, so 10 ms is 0.01")
    return span


Shutter = Annotated[Span, AfterValidator(_in_seconds)]
"""A range of exposure or readout times."""


@dataclass(frozen=True)
class Context:
    """What a source needs from the rest of its recipe."""

    name: str
    gates: Sequence[Gate]
    camera: Camera | None
    size: Size
    seed: int
    random_gates: bool = False

    def rng(self, *purpose: object) -> Random:
        """Return a generator that depends on the seed, the source and the purpose, and on nothing else."""
        return Random("/".join(map(str, (self.seed, self.name, *purpose))))


@dataclass(frozen=True)
class Job:
    """How to make one shard, in any process on any machine."""

    count: int
    make: Callable[[list[str]], Iterable[Sample]]
    """Picklable. It adds a message to its argument for each input that it had to skip."""


class SourceSettings(Settings):
    """A source's section of a recipe."""

    real: ClassVar[bool] = False

    kind: str
    """Its name among its task's `sources`."""
    count: Annotated[int, Field(ge=0, le=MAX_COUNT)]
    weight: Annotated[float, Field(gt=0)] = 1.0
    """The sampling weight of each of its samples in training."""
    needs: dict[str, str] = Field(default_factory=dict, exclude=True)
    """Keys of this section that the recipe's user must fill in, each with a few words on what it takes."""

    @abstractmethod
    def plan(self, context: Context) -> tuple[dict[str, str], list[Job]]:
        """Check the inputs, and return their fingerprints and a job for each shard."""


def shard_counts(count: int, most: int = SHARD_SAMPLES) -> Iterator[int]:
    """Split a count of samples into shard sizes."""
    return (min(most, count - start) for start in range(0, count, most))


def fingerprint(files: Sequence[Path]) -> str:
    """Return a digest that changes when any of these files does.

    The first 64 MB of files are hashed by content, and the rest by size and time, so that ImageNet is not read whole.
    """
    digest, budget = hashlib.sha256(), 64 * 2**20
    for path in files:
        status = path.stat()
        budget -= status.st_size
        mark = checksum(path) if budget >= 0 else f"{status.st_size} {status.st_mtime_ns}"
        digest.update(f"{path.name} {mark}\n".encode(errors="replace"))
    return digest.hexdigest()
