"""Video files, read from the key frame before each frame that is wanted."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import av

from gateseg.core.errors import InputError
from gateseg.data.recordings.base import Entry, Recording
from gateseg.data.sample import Sample
from gateseg.runtime.video import decode, frame_rate, is_stamped, numbered, open_video, packets, upright

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".ts", ".mts", ".mpg", ".mpeg", ".wmv", ".flv", ".h264"}
)
Stamped = Iterator[tuple[int, av.VideoFrame]]


class _Place(NamedTuple):
    stamp: int
    key_frame: int | None
    """The stamp of the key frame before it. None in a stream without stamps, whose frames are counted instead."""


@dataclass(frozen=True)
class Video(Recording):
    """A video file. Its clock starts at its first frame."""

    def entries(self, skipped: list[str]) -> list[Entry]:
        try:
            container = open_video(self.path)
        except InputError as error:
            skipped.append(str(error))
            return []
        with container:
            stream = container.streams.video[0]
            tick, period = float(stream.time_base or 0), 1 / float(frame_rate(stream))
            stamped = is_stamped(stream)
            marks = [(p.pts, p.is_keyframe, p.is_discard) for p in packets(container, skipped)]
        stamps = sorted({pts for pts, _, discarded in marks if pts is not None and not discarded})
        count = sum(not discarded for _, _, discarded in marks)
        if stamped and len(stamps) == count:
            keys = sorted({pts for pts, is_key, _ in marks if is_key and pts is not None} | set(stamps[:1]))
            places = [(_Place(pts, keys[bisect_right(keys, pts) - 1]), (pts - stamps[0]) * tick) for pts in stamps]
        else:
            places = [(_Place(index, None), index * period) for index in range(count)]
        names = (numbered(self.path, index) for index in range(count))
        return [
            Entry(name, self.path.with_name(name), self.path.name, *place)
            for name, place in zip(names, places, strict=True)
        ]

    def read(self, entries: Sequence[Entry], skipped: list[str]) -> Iterator[tuple[Entry, Sample]]:
        with open_video(self.path) as container:
            frames: Stamped | None = None
            at: float = float("-inf")
            picture = None
            for entry in entries:
                place = entry.key
                if place.key_frame is None:
                    frames = frames or enumerate(_decode(container))
                elif frames is None or place.key_frame > at:
                    frames = self._seek(container, place)
                while at < place.stamp:
                    at, picture = next(frames, (float("inf"), None))
                if at == place.stamp and picture is not None and not picture.is_corrupt:
                    yield entry, Sample(upright(picture), None)
                else:
                    skipped.append(f"{self.path}: the frame {entry.name} is damaged.")

    def _seek(self, container: av.container.InputContainer, place: _Place) -> Stamped:
        """Return the frames from one at or before a place. Some containers seek late, and are asked for earlier."""
        stream = container.streams.video[0]
        assert place.key_frame is not None and stream.time_base
        for seconds in 0, 1, 10:
            with suppress(av.FFmpegError):
                container.seek(place.key_frame - int(seconds / stream.time_base), stream=stream)
                frames = _with_stamps(_decode(container))
                first = next(frames, None)
                if first and first[0] <= place.key_frame:
                    return chain([first], frames)
        return self._from_start()

    def _from_start(self) -> Stamped:
        with open_video(self.path) as container:
            yield from _with_stamps(_decode(container))


def _with_stamps(pictures: Iterator[av.VideoFrame]) -> Stamped:
    return ((picture.pts, picture) for picture in pictures if picture.pts is not None)


def _decode(container: av.container.InputContainer) -> Iterator[av.VideoFrame]:
    """Yield the frames that can be decoded. One thread decodes, so that damage always gives the same pixels."""
    stream = container.streams.video[0]
    if not stream.codec_context.is_open:
        stream.codec_context.thread_count = 1
    return decode(stream, packets(container, []))
