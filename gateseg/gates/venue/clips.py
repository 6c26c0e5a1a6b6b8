"""Short clips from all over the footage, in which a gate can be followed from frame to frame."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gateseg.core.errors import InputError
from gateseg.data.recordings.base import Entry, Recording
from gateseg.data.recordings.finding import find_recordings
from gateseg.data.sources import fingerprint
from gateseg.io.labels.masks import is_mask

CLIP_FRAMES = 6
STEP_SECONDS = 0.1  # long enough that a false gate may go away, and short enough for optical flow


class Clip(NamedTuple):
    """A few frames of one recording, unread and in order."""

    recording: Recording
    entries: tuple[Entry, ...]

    def read(self, skipped: list[str]) -> list[np.ndarray]:
        """Return the frames that can be read, without any labels that they have."""
        return [sample.image for _, sample in self.recording.read(self.entries, skipped)]


def find_clips(path: Path, topic: str | None, skipped: list[str]) -> tuple[list[Clip], str]:
    """Cut a video, a bag or a folder into clips. Return its fingerprint too."""
    clips, files = [], []
    for recording in find_recordings(path, topic):
        entries = [entry for entry in recording.entries(skipped) if not (path.is_dir() and is_mask(entry.path, path))]
        files += recording.files(entries)
        for _, sequence in groupby(entries, lambda entry: entry.sequence):
            frames = _thinned(list(sequence))
            clips += [Clip(recording, tuple(frames[n : n + CLIP_FRAMES])) for n in range(0, len(frames), CLIP_FRAMES)]
    if not any(clip.read(skipped) for clip in clips[:CLIP_FRAMES]):
        raise InputError(skipped[0] if skipped else f"{path}: it has no frames.")
    return clips, fingerprint(files)


def _thinned(entries: Sequence[Entry]) -> Sequence[Entry]:
    times = [entry.time for entry in entries if entry.time is not None]
    period = float(np.median(np.diff(times))) if len(times) > 1 else 0
    return entries[:: max(1, round(STEP_SECONDS / period))] if period > 0 else entries
