"""A source of frames or poses, read in a thread of its own so that only the newest is ever waiting."""

import math
from collections.abc import Callable, Iterator
from threading import Condition, Event, Thread
from typing import Any, NamedTuple

import cv2
import numpy as np

from gateseg.core.images import Image, resize

OPEN_SECONDS, READ_SECONDS = 3.0, 1.0  # the longest that a source may block
# A frame is frozen if under this share of its pixels change by more than these grey levels.
# A pan of one pixel in 1280 changes about a tenth of them, in a typical hall.
_STILL_LEVELS, _STILL_SHARE = 4, 0.005

LiveSource = Callable[[Event], Iterator[tuple[Any, float]]]
"""Yields values and their times on `time.monotonic`, until the event is set."""


class Reading(NamedTuple):
    """A frame or a pose."""

    value: Any
    time: float
    changed: float
    """The time of the last one that differed from those before it."""


class FreezeDetector:
    """Detects frozen video by frame differencing. It tolerates codec noise, and a receiver's on-screen clock."""

    def __init__(self) -> None:
        self._last: np.ndarray | None = None

    def __call__(self, rgb: Image) -> bool:
        small = cv2.cvtColor(cv2.resize(resize(rgb, (160, 96), cv2.resize), (80, 48)), cv2.COLOR_RGB2GRAY)
        if self._last is not None and (cv2.absdiff(small, self._last) > _STILL_LEVELS).mean() < _STILL_SHARE:
            return True
        self._last = small
        return False


class Feed:
    """Reads a source without pause, and keeps its newest reading."""

    def __init__(self, source: LiveSource, is_still: Callable[[Any], bool] = lambda value: False) -> None:
        self.newest: Reading | None = None
        self.ended = False
        self.error: Exception | None = None
        """What ended it, if not the end of a file."""
        self._stop, self._updated = Event(), Condition()
        self._thread = Thread(target=self._read, args=(source, is_still), daemon=True)
        self._thread.start()

    def _read(self, source: LiveSource, is_still: Callable[[Any], bool]) -> None:
        changed = -math.inf
        try:
            for value, taken in source(self._stop):
                changed = changed if is_still(value) else taken
                with self._updated:
                    self.newest = Reading(value, taken, changed)
                    self._updated.notify_all()
        except Exception as error:
            self.error = error
        finally:
            self.ended = True

    def after(self, reading: Reading | None, timeout: float = 0.05) -> Reading | None:
        """Return the newest reading once it is not this one, or `None` if that takes too long."""
        with self._updated:
            return self.newest if self._updated.wait_for(lambda: self.newest is not reading, timeout) else None

    def close(self) -> None:
        """Stop reading."""
        self._stop.set()
        self._thread.join(OPEN_SECONDS + READ_SECONDS)
