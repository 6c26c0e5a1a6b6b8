"""What every kind of recording has in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from gateseg.data.sample import Sample
from gateseg.geometry.camera import Camera


class Entry(NamedTuple):
    """One frame of a recording, unread."""

    name: str
    path: Path
    """Its image file or, in a video or a bag, a made-up path beside the recording. Labels are matched to this."""
    sequence: str
    key: Any = None
    """What its recording needs to read it, such as an index or a timestamp."""
    time: float | None = None
    """Seconds on the recording's clock."""
    labelled: bool = False
    """Whether it comes with labels."""


@dataclass(frozen=True)
class Recording(ABC):
    """A video, bag, folder or dataset. It holds no open file and no frame list, so it is cheap to send to a worker."""

    path: Path

    @abstractmethod
    def entries(self, skipped: list[str]) -> list[Entry]:
        """List the frames in order, decoding as little as possible. Add a message to `skipped` if some are lost."""

    @abstractmethod
    def read(self, entries: Sequence[Entry], skipped: list[str]) -> Iterator[tuple[Entry, Sample]]:
        """Yield these frames, which are in order. Add a message to `skipped` for each that cannot be read."""

    def camera(self) -> Camera | None:
        """Return the calibration that was recorded with the frames."""
        return None

    def files(self, entries: Sequence[Entry]) -> list[Path]:
        """Return the files that hold these frames."""
        return [self.path]
