"""Frames in, from an image, a folder or a video, and video out."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

from gateseg.core.errors import InputError
from gateseg.core.files import atomic, require_file
from gateseg.core.images import MAX_PIXELS, Image
from gateseg.io.images import (
    IMAGE_SUFFIXES,
    UNREAD_SUFFIXES,
    find_images,
    folder_bits,
    load_image,
    unread_kind,
    warn_skipped,
)
from gateseg.io.video.display import displayed_lazily
from gateseg.io.video.timeline import Timeline, frame_rate

BAG_SUFFIXES = frozenset({".bag", ".mcap", ".db3"})
_STILL_BRANDS = "heic", "heix", "mif1", "avif"  # FFmpeg would give one tile of such a picture


class Frame(NamedTuple):
    """One picture of a source."""

    name: str
    """Unique in its source, and safe as a relative path."""
    image: Image
    time: float | None = None
    """Seconds into the video."""

    @property
    def rgb(self) -> np.ndarray:
        """The whole picture as an array."""
        return np.asarray(self.image)


def frame_names(paths: list[Path], root: Path) -> list[str]:
    """Name each image by its stem or, where stems clash, by its path from the root."""
    stems = Counter(path.stem.casefold() for path in paths)
    return [path.stem if stems[path.stem.casefold()] == 1 else path.relative_to(root).as_posix() for path in paths]


def numbered(recording: Path, index: int) -> str:
    """Name a recording's frame, counting from 0."""
    return f"{recording.stem}_{index:06d}"


def open_video(path: Path) -> av.container.InputContainer:
    """Open a file that has a video stream."""
    if path.suffix.lower() in UNREAD_SUFFIXES:
        raise InputError(unread_kind(path))
    if path.suffix.lower() in BAG_SUFFIXES:
        raise InputError(f"{path}: a bag, but this takes pictures or a video. `gateseg data import` reads bags.")
    try:
        # A playlist could otherwise send the decoder to the network.
        container = av.open(str(path.resolve()), options={"protocol_whitelist": "file"}, metadata_errors="replace")
    except av.FFmpegError:
        raise InputError(f"{path}: cannot be read as an image or a video. Check that it plays.") from None
    videos = container.streams.video
    if not videos or container.format.name == "tty" or not videos[0].codec_context:
        cause = "holds no video in a known codec. Check that it plays"
    elif container.metadata.get("major_brand") in _STILL_BRANDS:
        cause = "a HEIF picture, and no video. End its name with .heic or .avif"
    elif videos[0].width * videos[0].height > MAX_PIXELS:
        cause = f"larger than the limit of {MAX_PIXELS // 10**6} megapixels a frame. Shrink it"
    else:
        return container
    container.close()
    raise InputError(f"{path}: {cause}.")


class Frames:
    """The frames of an image file, a folder tree of them, or a video file."""

    def __init__(self, source: Path) -> None:
        self.source = source
        self.skipped: list[str] = []
        """A message for each part that could not be read."""
        self.paths: list[Path] = []
        self.rate: Fraction | None = None
        """Frames a second, for a video."""
        self._unread: list[str] = []
        if source.is_dir():
            self.paths = find_images(source, self._unread)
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

    def leave_out(self, files: set[Path]) -> None:
        """Drop these resolved paths from a folder's images, unless none would be left."""
        self.paths = [path for path in self.paths if path.resolve() not in files] or self.paths
        self.names, self.count = frame_names(self.paths, self.source), len(self.paths)

    def __iter__(self) -> Iterator[Frame]:
        self.skipped, found = self._unread.copy(), False
        for frame in self._images() if self.paths else self._video():
            found = True
            yield frame
        if not found:
            raise InputError(self.skipped[0] if self.skipped else f"{self.source}: it has no frames.")
        warn_skipped(self.skipped)

    def _images(self) -> Iterator[Frame]:
        bits = folder_bits(self.paths)
        for name, path in zip(self.names, self.paths, strict=True):
            try:
                yield Frame(name, load_image(path, bits=bits.get(path.parent)))
            except InputError as error:
                self.skipped.append(str(error))

    def _video(self) -> Iterator[Frame]:
        with open_video(self.source) as container:
            stream = container.streams.video[0]
            stream.thread_type, aspect = "AUTO", stream.sample_aspect_ratio
            for number, time, picture in Timeline(container).pictures(self.skipped):
                yield Frame(numbered(self.source, number), displayed_lazily(picture, aspect), time)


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
