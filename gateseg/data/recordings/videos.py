"""Video files, read from the key frame before each frame that is wanted."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, dropwhile
from typing import NamedTuple

import av

from gateseg.core.errors import InputError
from gateseg.data.recordings.base import Entry, Recording
from gateseg.data.sample import Sample
from gateseg.io.video.display import displayed
from gateseg.io.video.files import numbered, open_video
from gateseg.io.video.timeline import Timeline, decode, packets

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".wmv", ".flv", ".3gp", ".mxf", ".dv", ".mjpeg", ".mjpg"}
    | {".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".vob", ".h264", ".264", ".h265", ".265", ".hevc"}
)
Stamped = Iterator[tuple[int, av.VideoFrame]]


class _Position(NamedTuple):
    stamp: int
    """The frame's presentation timestamp (PTS)."""
    key_frame: int | None
    """The PTS of the key frame before it. None in a stream without timestamps, where `stamp` is the frame's number."""
    seekable: bool = False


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
            timeline = Timeline(container)
            marks = [(p.pts, p.is_keyframe, p.is_discard) for p in timeline.packets(skipped)]
        stamps = sorted({pts for pts, _, discarded in marks if pts is not None and not discarded})
        keys = sorted({pts for pts, is_key, _ in marks if is_key and pts is not None} | set(stamps[:1]))
        entries = []
        for stamp in stamps if timeline.stamped and len(stamps) == timeline.count else [None] * timeline.count:
            number, time = timeline.place(stamp)
            if stamp is None:
                position = _Position(number, None)
            else:
                position = _Position(stamp, keys[bisect_right(keys, stamp) - 1], timeline.seekable)
            name = numbered(self.path, number)
            entries.append(Entry(name, self.path.with_name(name), self.path.name, position, time))
        return entries

    def read(self, entries: Sequence[Entry], skipped: list[str]) -> Iterator[tuple[Entry, Sample]]:
        with open_video(self.path) as container:
            stream, timeline = _on_one_thread(container), Timeline(container)
            in_order, aspect = timeline.packets([]), stream.sample_aspect_ratio
            frames: Stamped | None = None
            at: float = float("-inf")
            picture = None
            for entry in entries:
                position = entry.key
                if position.key_frame is None:
                    frames = frames or ((number, picture) for number, _, picture in timeline.pictures([]))
                elif position.seekable and (frames is None or position.key_frame > at):
                    frames = self._seek(container, position)
                elif frames is None or (not position.seekable and position.key_frame > timeline.end):
                    frames = _skip(stream, in_order, position.key_frame)
                while at < position.stamp:
                    at, picture = next(frames, (float("inf"), None))
                if at == position.stamp and picture is not None and not picture.is_corrupt:
                    yield entry, Sample(displayed(picture, aspect), None)
                else:
                    skipped.append(f"{self.path}: the frame {entry.name} is damaged.")

    def _seek(self, container: av.container.InputContainer, position: _Position) -> Stamped:
        """Seek to a position's key frame, and return the frames from there. If that overshoots, seek further back."""
        stream = container.streams.video[0]
        assert position.key_frame is not None and stream.time_base
        for seconds in 0, 1, 10:
            with suppress(av.FFmpegError):
                container.seek(position.key_frame - int(seconds / stream.time_base), stream=stream)
                frames = _with_stamps(_decode(container))
                first = next(frames, None)
                if first and first[0] <= position.key_frame:
                    return chain([first], frames)
        return self._from_start()

    def _from_start(self) -> Stamped:
        with open_video(self.path) as container:
            yield from _with_stamps(_decode(container))


def _with_stamps(pictures: Iterator[av.VideoFrame]) -> Stamped:
    return ((picture.pts, picture) for picture in pictures if picture.pts is not None)


def _skip(stream: av.VideoStream, source: Iterator[av.Packet], key_frame: int) -> Stamped:
    """Return the frames from a key frame on, reading the packets before it but not decoding them."""
    stream.codec_context.flush_buffers()
    return _with_stamps(decode(stream, dropwhile(lambda packet: packet.pts != key_frame, source)))


def _on_one_thread(container: av.container.InputContainer) -> av.VideoStream:
    """Return the video stream. One thread decodes it, so that damage always gives the same pixels."""
    stream = container.streams.video[0]
    if not stream.codec_context.is_open:
        stream.codec_context.thread_count = 1
    return stream


def _decode(container: av.container.InputContainer) -> Iterator[av.VideoFrame]:
    return decode(_on_one_thread(container), packets(container, []))
