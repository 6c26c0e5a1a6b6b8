"""A recording's frames with their times, for `predict --track`: from a video, a bag, or pictures."""

import math
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import numpy as np

from gateseg.core.errors import InputError
from gateseg.data.recordings.bags import Bag
from gateseg.data.recordings.stills import Images
from gateseg.geometry.camera import Camera
from gateseg.io.bags.containers import is_bag
from gateseg.io.images import warn_skipped
from gateseg.io.video.files import Frame, Frames

MAX_VIDEO_RATE = 1000  # frames a second, of a bag's overlay


class TimedFrames(Frames):
    """Frames that each have a time: a video's own, a bag's header's, the stamp in a picture's name, or by `fps`."""

    def __init__(self, source: Path, topic: str | None = None, fps: float | None = None) -> None:
        if fps is not None and not 0 < fps < math.inf:
            raise InputError(f"--fps must be above 0, not {fps}.")
        self.fps, self.bag = fps, Bag.open(source, topic) if source.exists() and is_bag(source) else None
        if self.bag:
            self.source, self.paths, self.skipped, self._unread = source, [], [], []
            self._entries = self.bag.entries(self._unread)
            self.count, times = len(self._entries), [entry.time or 0.0 for entry in self._entries]
            period = float(np.median(np.diff(times))) if self.count > 1 else 1.0
            self.rate = Fraction(fps or 1 / max(period, 1 / MAX_VIDEO_RATE)).limit_denominator(1001)
            return
        if topic:
            raise InputError(f"{source}: not a bag, so it has no topic {topic}. Leave out --topic.")
        super().__init__(source)
        self._entries = Images(source).entries([]) if self.paths else []

    def camera(self) -> Camera | None:
        """Return the calibration that was recorded with the frames."""
        return self.bag.camera() if self.bag else None

    def span(self) -> tuple[float, float]:
        """Return the times of the first frame and the last. A video that states no length has no end."""
        if self.fps or not self._entries:
            return 0.0, (self.count - 1) / (self.fps or float(self.rate or 1)) if self.count else math.inf
        times = list(self._times().values())
        return min(times), max(times)

    def _times(self) -> dict[Path, float]:
        wanted = {*self.paths}
        entries = [entry for entry in self._entries if self.bag or entry.path in wanted]
        if untimed := [entry.path for entry in entries if entry.time is None]:
            raise InputError(
                f"{untimed[0]}: --track needs each frame's time, and this name ends in no time stamp. Give --fps."
            )
        return {entry.path: entry.time or 0.0 for entry in entries}

    def __iter__(self) -> Iterator[Frame]:
        if self.bag:
            self.skipped = self._unread.copy()
            numbers = {entry.name: number for number, entry in enumerate(self._entries)}
            for entry, sample in self.bag.read(self._entries, self.skipped):
                yield Frame(entry.name, sample.image, numbers[entry.name] / self.fps if self.fps else entry.time)
            warn_skipped(self.skipped)
        elif self.paths:  # an unreadable picture keeps its place
            stamps = {} if self.fps else self._times()
            named = enumerate(zip(self.names, self.paths, strict=True))
            times = {name: number / self.fps if self.fps else stamps[path] for number, (name, path) in named}
            yield from (frame._replace(time=times[frame.name]) for frame in super().__iter__())
        else:
            stretch = float(self.rate or 1) / self.fps if self.fps else 1.0
            yield from (frame._replace(time=(frame.time or 0.0) * stretch) for frame in super().__iter__())
