"""Evenly spaced frames from footage of any length, in bounded memory."""

import heapq
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import av
import numpy as np

from gateseg.data.store import spread
from gateseg.gates.scoring.cases import shrunk
from gateseg.io.images import encode_image, warn_skipped
from gateseg.io.video.display import displayed_lazily
from gateseg.io.video.files import Frame, Frames, numbered, open_video
from gateseg.io.video.timeline import Timeline, decode

MAX_DECODED_FRAMES = 3000  # of a longer video, only the key frames are decoded,
MIN_KEY_FRAME_SHARE = 0.2  # unless they give less than this share of the frames wanted
MAX_REORDERED = 32  # frames that a codec may store before one that is shown earlier


class StoredFrame(NamedTuple):
    """A frame, shrunk and compressed."""

    name: str
    time: float | None
    jpeg: bytes


def sample_frames(frames: Frames, most: int) -> list[StoredFrame]:
    """Read at most this many of the frames, from the start to the end."""
    if frames.paths:
        chosen = spread(np.arange(frames.count), most)
        frames.paths, frames.names = [frames.paths[n] for n in chosen], [frames.names[n] for n in chosen]
        return [_stored(frame) for frame in frames]
    step = max(1, frames.count / most)
    if frames.count > MAX_DECODED_FRAMES:
        keys = _evenly(_key_frames(frames, step), step, most)
        if len(keys) >= MIN_KEY_FRAME_SHARE * most:
            warn_skipped(frames.skipped)
            return keys
    return _evenly(enumerate(frames), step, most)


def _stored(frame: Frame) -> StoredFrame:
    return StoredFrame(frame.name, frame.time, encode_image(shrunk(frame.rgb)))


def _evenly(frames: Iterable[tuple[int, Frame]], step: float, most: int) -> list[StoredFrame]:
    """Keep the first of each `step` frames, by their numbers. If that gives too many, the step is doubled."""
    kept: dict[int, StoredFrame] = {}
    for number, frame in frames:
        while len(kept) >= 2 * most:  # the video is longer than it said, or did not say
            kept, step = {slot // 2: kept[slot] for slot in sorted(kept, reverse=True)}, 2 * step
        if (slot := int(number / step)) not in kept:
            kept[slot] = _stored(frame)
    return [kept[slot] for slot in spread(np.array(sorted(kept), int), most)]


def _key_frames(frames: Frames, step: float) -> Iterator[tuple[int, Frame]]:
    """Yield the first key frame of each `step` frames, numbered and timed as if all were decoded."""
    with open_video(frames.source) as container:
        timeline, slot = Timeline(container), -1
        stream, aspect = timeline.stream, timeline.stream.sample_aspect_ratio
        for packet in _in_shown_order(timeline.packets(frames.skipped)) if timeline.stamped else ():
            number, time = timeline.place(packet.pts)
            if packet.is_keyframe and number // step > slot:
                slot = int(number // step)
                for picture in decode(stream, [packet]):
                    yield number, Frame(numbered(frames.source, number), displayed_lazily(picture, aspect), time)
                stream.codec_context.flush_buffers()


def _in_shown_order(packets: Iterable[av.Packet]) -> Iterator[av.Packet]:
    """Sort a stream's packets by their timestamps, leaving out those that have none."""
    waiting: list[tuple[int, int, av.Packet]] = []
    for number, packet in enumerate(packets):
        if packet.pts is not None and not packet.is_discard:
            heapq.heappush(waiting, (packet.pts, number, packet))
        if len(waiting) > MAX_REORDERED:
            yield heapq.heappop(waiting)[2]
    yield from (packet for _, _, packet in sorted(waiting))
