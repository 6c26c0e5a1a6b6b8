"""Live video: a camera, a stream, or a file played at its own speed."""

import math
import re
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from fractions import Fraction
from functools import partial
from pathlib import Path
from threading import Event
from urllib.parse import parse_qsl

import av

from gateseg.core.errors import InputError
from gateseg.core.files import read_text
from gateseg.core.images import Image
from gateseg.io.video.display import displayed_lazily
from gateseg.io.video.feed import OPEN_SECONDS, READ_SECONDS, Feed, LiveSource
from gateseg.io.video.files import Frame, Frames, numbered
from gateseg.io.video.timeline import frame_rate

RETRY_SECONDS = 0.1
_BLOCKED_SECONDS = 0.002  # a read that took longer found nothing queued
_STREAM_OPTIONS = {"analyzeduration": "100000", "fpsprobesize": "0", "overrun_nonfatal": "1", "max_delay": "20000"}


def is_live(source: str) -> bool:
    """Say whether a source is a camera or a stream."""
    camera = source.startswith(("/dev/video", "/dev/v4l/")) or (source.isdecimal() and not Path(source).exists())
    return camera or "://" in source or source.lower().endswith(".sdp")


def public_name(source: str) -> str:
    """Return a source without any password in it, for messages and logs."""
    return re.sub(r"://[^/]*@", "://", source).partition("?")[0]


class LiveVideo:
    """A camera or a stream. One that stops is opened again until it returns."""

    def __init__(self, source: str) -> None:
        self.name, self.url, self.format = public_name(source), source, None
        self.rate = Fraction(30)
        self.last_error = ""
        """Why it last failed."""
        self.options = _STREAM_OPTIONS | {"protocol_whitelist": "udp,rtp,tcp"}
        if source.startswith(("udp://", "rtsp://")):
            self._bind_to_loopback(self.name, r"://(127[.\d]+|localhost)\b")
            return
        if "://" in source:
            raise InputError(f"{self.name}: a stream must be udp://, rtsp://, or an .sdp file that describes RTP.")
        self.url, _, query = (f"/dev/video{source}" if source.isdecimal() else source).partition("?")
        if not Path(self.url).exists():
            raise InputError(f"{self.url}: no such file or camera. Check the path, and the cable.")
        if self.url.lower().endswith(".sdp"):
            self.format, self.options = "sdp", _STREAM_OPTIONS | {"protocol_whitelist": "file,udp,rtp"}
            self._bind_to_loopback(read_text(Path(self.url)), r"c=IN IP4 (127[.\d]+)")
        else:
            self.format, self.options = "v4l2", dict(parse_qsl(query))

    def _bind_to_loopback(self, text: str, pattern: str) -> None:
        """FFmpeg would take packets from any network, even for a loopback address."""
        if loopback := re.search(pattern, text):
            self.options["localaddr"] = loopback[1]

    def __call__(self, stop: Event) -> Iterator[tuple[Image, float]]:
        while not stop.is_set():
            try:
                with av.open(self.url, "r", self.format, self.options, timeout=(OPEN_SECONDS, READ_SECONDS)) as opened:
                    for stream in opened.streams.video[:1]:
                        self.rate = min(frame_rate(stream), Fraction(240))  # a short probe may give 90 kHz
                        yield from _decode(opened.demux(stream), stop, partial(_displayed, stream))
            except av.FFmpegError as error:
                self.last_error = "it timed out" if isinstance(error, av.ExitError) else str(error.strerror)
            stop.wait(RETRY_SECONDS)


def _displayed(stream: av.VideoStream, picture: av.VideoFrame) -> Image:
    """After a short probe, only the decoder may know the pixels' shape."""
    return displayed_lazily(picture, stream.codec_context.sample_aspect_ratio or stream.sample_aspect_ratio)


def _decode(
    packets: Iterator[av.Packet], stop: Event, show: Callable[[av.VideoFrame], Image] = displayed_lazily
) -> Iterator[tuple[Image, float]]:
    """Yield frames with their arrival times. A queued frame is timed by its DTS, so that a backlog shows as age."""
    offset, last, asked = math.inf, -math.inf, time.monotonic()
    for packet in packets:
        arrived = time.monotonic()
        # At the end, or when a read times out, FFmpeg gives up the frames that it was holding. They are old.
        if stop.is_set() or not packet.size or arrived - asked >= READ_SECONDS:
            return
        stamp = arrived if packet.dts is None else float(packet.dts * packet.time_base)
        offset = min(math.inf if arrived - asked > _BLOCKED_SECONDS or stamp < last else offset, arrived - stamp)
        try:
            pictures = packet.decode()
        except av.InvalidDataError:  # until the first key frame, or after a lost packet
            pictures = []
        for picture in pictures:
            yield show(picture), stamp + offset
        last, asked = stamp, time.monotonic()


def open_source(source: str) -> LiveSource:
    """Return a camera, a stream, or a video file played at its own speed."""
    if is_live(source):
        return LiveVideo(source)
    frames = Frames(Path(source))
    if not frames.rate:
        raise InputError(f"{source}: pictures have no frame rate. Give a video, a camera or a stream.")

    def play(stop: Event) -> Iterator[tuple[Image, float]]:
        start = None
        for frame in frames:
            start = start or time.monotonic() - (frame.time or 0)
            due = start + (frame.time or 0)
            if stop.wait(due - time.monotonic()):
                return
            yield frame.image, due

    return play


class LiveFrames:
    """A camera's or a stream's frames, as `Frames` gives a file's. Those that come too fast to use are dropped."""

    def __init__(self, source: str, stop: Event, patience: float) -> None:
        """They end when `stop` is set, or when none has come for `patience` seconds."""
        self.video, self.stop, self.patience = LiveVideo(source), stop, patience
        self.source = self.video.name
        self.paths: list[Path] = []
        self.skipped: list[str] = []
        self.count = 0

    @property
    def rate(self) -> Fraction:
        """Frames a second, known once one has come."""
        return self.video.rate

    def __iter__(self) -> Iterator[Frame]:
        reading, index, start, heard = None, 0, 0.0, time.monotonic()
        with closing(Feed(self.video)) as feed:
            while not self.stop.is_set() and time.monotonic() - heard < self.patience:
                if newer := feed.after(reading):
                    reading, start = newer, start or newer.time
                    yield Frame(numbered(Path("live"), index), reading.value, reading.time - start)
                    index, heard = index + 1, time.monotonic()
                elif feed.error:
                    raise feed.error
        if not index:
            cause = self.video.last_error or "it sent none"
            raise InputError(f"{self.source}: no frame came ({cause}). Check that it is sending, and plays.")
