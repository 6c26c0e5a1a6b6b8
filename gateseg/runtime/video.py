"""Frames in, from an image, a folder or a video, and video out."""

import heapq
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

from gateseg.core.errors import InputError
from gateseg.core.files import atomic, require_file
from gateseg.core.images import IMAGE_SUFFIXES, MAX_PIXELS, find_images, load_image
from gateseg.core.progress import log

SHORTFALL_FRAMES = 3  # by which a whole video may miss the length that its header states


class Frame(NamedTuple):
    """One picture of a source."""

    name: str
    """Unique in its source, and safe as a relative path."""
    rgb: np.ndarray
    time: float | None = None
    """Seconds into the video."""


def frame_names(paths: list[Path], root: Path) -> list[str]:
    """Name each image by its stem or, where stems clash, by its path from the root."""
    stems = Counter(path.stem.casefold() for path in paths)
    return [path.stem if stems[path.stem.casefold()] == 1 else path.relative_to(root).as_posix() for path in paths]


def numbered(recording: Path, index: int) -> str:
    """Name a recording's frame, counting from 0."""
    return f"{recording.stem}_{index:06d}"


def open_video(path: Path) -> av.container.InputContainer:
    """Open a file that has a video stream."""
    try:
        # A playlist could otherwise send the decoder to the network.
        container = av.open(str(path.resolve()), options={"protocol_whitelist": "file"}, metadata_errors="replace")
    except av.FFmpegError:
        raise InputError(f"{path}: cannot be read as an image or a video. Check that it plays.") from None
    videos = container.streams.video
    if not videos or container.format.name == "tty" or not videos[0].codec_context:
        cause = "holds no video in a known codec. Check that it plays"
    elif videos[0].width * videos[0].height > MAX_PIXELS:
        cause = f"larger than the limit of {MAX_PIXELS // 10**6} megapixels a frame. Shrink it"
    else:
        return container
    container.close()
    raise InputError(f"{path}: {cause}.")


def _stated_seconds(stream: av.VideoStream) -> float:
    """Return how long a file's header says that its video is, or 0. FFmpeg's own figure may be an estimate."""
    kinds = stream.container.format.name.split(",")
    if "matroska" in kinds:  # the file's duration is that of its longest stream, which may be the sound
        clock = re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", ""))
        return 3600 * int(clock[1]) + 60 * int(clock[2]) + float(clock[3]) if clock else 0
    ticks = stream.frames if "avi" in kinds else stream.duration if "mp4" in kinds else 0
    return float((ticks or 0) * (stream.time_base or 0))


def packets(container: av.container.InputContainer, skipped: list[str]) -> Iterator[av.Packet]:
    """Yield the video's packets. A file that is cut off gives what came before, and a message in `skipped`."""
    stream, count, end = container.streams.video[0], 0, 0
    try:
        for packet in container.demux(stream):
            if packet.size:
                count, end = count + 1, max(end, (packet.pts or packet.dts or 0) + (packet.duration or 0))
                yield packet
        if _stated_seconds(stream) - end * (stream.time_base or 0) <= SHORTFALL_FRAMES / frame_rate(stream):
            return
    except av.FFmpegError:
        pass
    skipped.append(f"{container.name}: cut off after {count:,} frames.")


def decode(stream: av.VideoStream, source: Iterable[av.Packet]) -> Iterator[av.VideoFrame]:
    """Yield the frames that can be decoded, in the order of showing."""
    for packet in chain(source, [None]):  # None empties the decoder
        with suppress(av.FFmpegError):
            yield from stream.decode(packet)


def is_stamped(stream: av.VideoStream) -> bool:
    """Tell whether stamps give the order of showing. AVI has none, and FFmpeg's guesses miss reordered frames."""
    return stream.container.format.name != "avi" or not stream.codec_context.has_b_frames


def frame_rate(stream: av.VideoStream) -> Fraction:
    """Return a stream's frames a second."""
    return stream.average_rate or stream.guessed_rate or Fraction(30)


def upright(picture: av.VideoFrame) -> np.ndarray:
    """Return a decoded frame as RGB, turned as a player would show it."""
    return np.ascontiguousarray(np.rot90(picture.to_ndarray(format="rgb24"), round(picture.rotation / 90)))


class Frames:
    """The frames of an image file, a folder tree of them, or a video file."""

    def __init__(self, source: Path) -> None:
        self.source = source
        self.skipped: list[str] = []
        """A message for each part that could not be read."""
        self.paths: list[Path] = []
        self.rate: Fraction | None = None
        """Frames a second, for a video."""
        if source.is_dir():
            self.paths = find_images(source)
        elif require_file(source).suffix.lower() in IMAGE_SUFFIXES:
            self.paths = [source]
        self.names = frame_names(self.paths, source)
        self.count = len(self.paths)
        """How many frames to expect; 0 if a video does not say."""
        if not self.paths:
            with open_video(self.source) as container:
                stream = container.streams.video[0]
                self.rate = frame_rate(stream)
                self.count = stream.frames or round((container.duration or 0) / av.time_base * self.rate)

    def __iter__(self) -> Iterator[Frame]:
        self.skipped, found = [], False
        for frame in self._images() if self.paths else self._video():
            found = True
            yield frame
        if not found:
            raise InputError(self.skipped[0] if self.skipped else f"{self.source}: it has no frames.")
        if self.skipped:
            log.warning("Skipped %d that could not be read:\n%s", len(self.skipped), "\n".join(self.skipped[:20]))

    def _images(self) -> Iterator[Frame]:
        for name, path in zip(self.names, self.paths, strict=True):
            try:
                yield Frame(name, load_image(path))
            except InputError as error:
                self.skipped.append(str(error))

    def _video(self) -> Iterator[Frame]:
        """Number frames by their packets, as an import does, so that a damaged one does not shift the labels."""
        with open_video(self.source) as container:
            stream = container.streams.video[0]
            stream.thread_type = "AUTO"
            start, tick, stamped = stream.start_time or 0, stream.time_base or 0, is_stamped(stream)
            awaited: list[int] = []
            index = lost = 0

            def noted() -> Iterator[av.Packet]:
                nonlocal lost
                for packet in packets(container, self.skipped):
                    lost += not packet.is_discard
                    if stamped and packet.pts is not None and not packet.is_discard:
                        heapq.heappush(awaited, packet.pts)
                    yield packet

            for picture in decode(stream, noted()):
                while awaited and picture.pts is not None and awaited[0] <= picture.pts:
                    index += heapq.heappop(awaited) < picture.pts
                time = index / (self.rate or 1) if picture.pts is None else (picture.pts - start) * tick
                yield Frame(numbered(self.source, index), upright(picture), float(time))
                index, lost = index + 1, lost - 1
            if lost > 0:
                self.skipped.append(f"{self.source}: {lost:,} of its frames are damaged.")


@contextmanager
def video_writer(path: Path, rate: Fraction | int) -> Iterator[Callable[[np.ndarray], None]]:
    """Yield a function that adds an RGB frame to an H.264 file. Frames take the first one's size."""
    with atomic(path) as partial, av.open(str(partial.resolve()), "w") as container:
        stream = container.add_stream("libx264", Fraction(rate).limit_denominator(1001), {"preset": "ultrafast"})

        def write(rgb: np.ndarray) -> None:
            if not stream.codec_context.is_open:
                stream.height, stream.width = (side + side % 2 for side in rgb.shape[:2])  # H.264 needs even sides
            container.mux(stream.encode(av.VideoFrame.from_numpy_buffer(np.ascontiguousarray(rgb), "rgb24")))

        yield write
        container.mux(stream.encode())
