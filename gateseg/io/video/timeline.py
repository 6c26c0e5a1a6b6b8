"""A video file's packets, and the number and time of each frame, which every command takes from here."""

import heapq
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av

MAX_MISSING_FRAMES = 3  # by which a whole video may miss the length that its header states
JOINABLE_FORMATS = "mpegts", "mpeg"  # whose files are joined end to end, each part with its own clock
MAX_GAP_SECONDS = 3600  # FFmpeg takes a clock that restarts much earlier to have wrapped, and adds 26 hours.
_TS_SYNC = 0x47


def frame_rate(stream: av.VideoStream) -> Fraction:
    """Return a stream's frames a second."""
    return stream.average_rate or stream.guessed_rate or Fraction(30)


def _stated_seconds(stream: av.VideoStream) -> float:
    """Return how long a file's header says that its video is, or 0. FFmpeg's own figure may be an estimate."""
    kinds = stream.container.format.name.split(",")
    if "matroska" in kinds:  # the file's duration is that of its longest stream, which may be the sound
        clock = re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", ""))
        return 3600 * int(clock[1]) + 60 * int(clock[2]) + float(clock[3]) if clock else 0
    ticks = stream.frames if "avi" in kinds else stream.duration if "mp4" in kinds else 0
    return float((ticks or 0) * (stream.time_base or 0))


def _ends_within_a_packet(path: Path) -> bool:
    """An MPEG-TS states no length, but is made of 188-byte packets, with 4 bytes before or 16 after in some files."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 2 * 204))
        tail = file.read().rjust(2 * 204)
    return not any(tail[-last] == tail[-last - step] == _TS_SYNC for last, step in ((188, 188), (188, 192), (204, 204)))


def packets(container: av.container.InputContainer, skipped: list[str]) -> Iterator[av.Packet]:
    """Yield the video's packets. A file that is cut off gives what came before, and a message in `skipped`."""
    stream, count, end = container.streams.video[0], 0, 0
    with suppress(av.FFmpegError):
        for packet in container.demux(stream):
            if packet.size:
                count, end = count + 1, max(end, (packet.pts or packet.dts or 0) + (packet.duration or 0))
                yield packet
        short = _stated_seconds(stream) - end * (stream.time_base or 0) > MAX_MISSING_FRAMES / frame_rate(stream)
        if not short and not (container.format.name == "mpegts" and _ends_within_a_packet(Path(container.name))):
            return
    skipped.append(f"{container.name}: cut off after {count:,} frames.")


def decode(decoder: av.VideoStream | av.VideoCodecContext, source: Iterable[av.Packet]) -> Iterator[av.VideoFrame]:
    """Yield the frames that can be decoded, in presentation order."""
    for packet in chain(source, [None]):  # None empties the decoder
        with suppress(av.FFmpegError):
            yield from decoder.decode(packet)


class Timeline:
    """One pass through a file. Frames are numbered by their packets, so that a damaged one shifts no labels."""

    def __init__(self, container: av.container.InputContainer) -> None:
        self.container, self.stream = container, container.streams.video[0]
        self.stamped = container.format.name != "avi" or not self.stream.codec_context.has_b_frames
        """Whether timestamps give the presentation order. AVI has none, and FFmpeg's guesses miss reordered frames."""
        self.seekable = container.format.name != "mpeg"
        """Whether seeking by timestamp works: not after a clock restart, nor in MPEG-PS, where few frames have one."""
        self.count = 0
        """The number of frames whose packets have been read."""
        self.end = 0
        """The timestamp at which the last of them ends."""
        self._tick, self._period = self.stream.time_base or Fraction(1), 1 / frame_rate(self.stream)
        self._awaited: list[int] = []
        self._passed: dict[int, int] = {}
        self._next, self._start = 0, 0

    def packets(self, skipped: list[str]) -> Iterator[av.Packet]:
        """Yield the packets, with timestamps made continuous where the file's clock restarts."""
        joinable, longest = self.container.format.name in JOINABLE_FORMATS, int(MAX_GAP_SECONDS / self._tick)
        step, shift, last = max(1, round(self._period / self._tick)), 0, None
        for packet in packets(self.container, skipped):
            if joinable and packet.dts is not None:
                if last is not None and not 0 <= packet.dts - last <= longest:
                    shift, self.seekable = self.end - packet.dts, False  # no frame is shown before its dts
                last, packet.dts = packet.dts, packet.dts + shift
            if packet.pts is not None:
                packet.pts += shift
                self.end = max(self.end, packet.pts + step)
                if self.stamped and not packet.is_discard:
                    heapq.heappush(self._awaited, packet.pts)
            self.count += not packet.is_discard
            yield packet

    def place(self, stamp: int | None) -> tuple[int, float]:
        """Return the number of the frame that is shown next, and its seconds from the first."""
        if not self._next and self._awaited:
            self._start = self._awaited[0]
        while stamp is not None and self._awaited and self._awaited[0] <= stamp and stamp not in self._passed:
            self._passed[heapq.heappop(self._awaited)] = self._next
            self._next += 1
        if stamp is not None and stamp in self._passed:
            return self._passed.pop(stamp), float((stamp - self._start) * self._tick)
        self._next += 1
        return self._next - 1, float((self._next - 1) * self._period)

    def pictures(self, skipped: list[str]) -> Iterator[tuple[int, float, av.VideoFrame]]:
        """Yield (number, seconds, frame) for each frame that can be decoded."""
        shown = 0
        for picture in decode(self.stream, self.packets(skipped)):
            shown += 1
            yield *self.place(picture.pts), picture
        if shown < self.count:
            skipped.append(f"{self.container.name}: {self.count - shown:,} of its frames are damaged.")
