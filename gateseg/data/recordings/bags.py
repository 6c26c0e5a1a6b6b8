"""The frames of one image or video topic in a bag, the RealSense SDK's included."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from gateseg.core.errors import InputError
from gateseg.core.progress import log, track
from gateseg.data.recordings.base import Entry, Recording
from gateseg.data.sample import Sample
from gateseg.geometry.camera import Camera
from gateseg.io.bags.calibration import recorded_camera
from gateseg.io.bags.containers import Container, bag_files, open_container
from gateseg.io.bags.images import UNREADABLE, encoding_of, message_bits, to_rgb
from gateseg.io.bags.messages import FFMPEG_PACKET, FOXGLOVE, stamp
from gateseg.io.bags.video import pictures, video_codec, video_decoder
from gateseg.io.bit_depth import FULL_BITS
from gateseg.io.video.display import displayed
from gateseg.io.video.files import numbered

IMAGE_KINDS = (
    "sensor_msgs/msg/Image",
    "sensor_msgs/msg/CompressedImage",
    *(FOXGLOVE + name for name in ("RawImage", "CompressedImage", "CompressedVideo")),
    FFMPEG_PACKET,
)
MAX_SKIP_FRAMES = 16  # over a longer gap, seeking is quicker than reading on


class _Message(NamedTuple):
    number: int
    recorded: int
    repeat: int
    """How many messages before it were recorded at the very same time."""
    time: float


class _Still(NamedTuple):
    message: _Message
    bits: int


class _VideoFrame(NamedTuple):
    message: _Message
    key_frame: _Message
    codec: str


def _image_topics(bag: Container) -> list[str]:
    return [name for name, topic in bag.topics.items() if topic.kind in IMAGE_KINDS]


@dataclass(frozen=True)
class Bag(Recording):
    """One image topic. Its clock is that of the messages' headers."""

    topic: str

    @classmethod
    def open(cls, path: Path, topic: str | None = None) -> "Bag":
        """Take the topic that is named, or else the only colour or grey one."""
        bag = open_container(path)
        if topic:
            return cls(path, bag.choose(topic, IMAGE_KINDS, "image"))
        images = _image_topics(bag)
        if not images:
            listed = ", ".join(f"{name} ({found.kind})" for name, found in islice(bag.topics.items(), 10))
            others = f"Its topics are {listed}" if listed else "It has no messages"
            raise InputError(f"{path}: no images in it. {others}. Give a recording with a ROS or Foxglove image topic.")
        choices = [name for name in images if "depth" not in name.lower()]
        choices = [name for name in choices if "color" in name.lower()] or choices
        if len(choices) != 1:
            raise InputError(f"{path}: choose an image topic (--topic, or 'topic' in a recipe): {', '.join(images)}.")
        if len(images) > 1:
            log.info("%s has several image topics; using %s.", path, choices[0])
        return cls(path, choices[0])

    def entries(self, skipped: list[str]) -> list[Entry]:
        bag = open_container(self.path)
        first, listed = bag.first(self.topic), list[_Message]()
        if "depth" in self.topic.lower() and encoding_of(first).startswith(("16uc1", "32fc1")):
            raise InputError(f"{self.path}: {self.topic} holds depth. Choose a colour or grey topic with --topic.")

        def listing() -> Iterator[tuple[int, Any]]:
            repeats, count = Counter[int](), bag.topics[self.topic].messages
            for recorded, message in track(bag.messages(self.topic), f"listing {self.path.name}", count):
                listed.append(_Message(len(listed), recorded, repeats[recorded], stamp(message, recorded)))
                repeats[recorded] += 1
                yield len(listed) - 1, message

        try:
            if codec := video_codec(first):
                shown = [(p.pts, p.key_frame) for p in pictures(video_decoder(codec), listing()) if p.pts is not None]
                return self._video_entries(listed, shown, codec, skipped)
            bits = 0
            for _, message in listing():
                bits = bits if bits == FULL_BITS else max(bits, message_bits(message))
        except InputError:
            raise
        except UNREADABLE as error:
            raise bag.malformed(self.topic, error) from None
        return [self._entry(message.number, _Still(message, bits), message.time) for message in listed]

    def _entry(self, number: int, key: _Still | _VideoFrame, time: float) -> Entry:
        name = numbered(self.path, number)
        return Entry(name, self.path.with_name(name), self.path.name, key, time)

    def _video_entries(
        self, listed: list[_Message], shown: list[tuple[int, bool]], codec: str, skipped: list[str]
    ) -> list[Entry]:
        """List the frames that were decoded, since only the decoder knows their order and the key frames."""
        if len(shown) < len(listed):
            skipped.append(
                f"{self.path}: {len(listed) - len(shown):,} of the {len(listed):,} messages of {self.topic} give no "
                "frame. They come before a key frame, are damaged, or hold only the codec's parameters."
            )
        times = [listed[number].time for number, _ in shown]
        if shown != sorted(shown):  # B-frames, which some recorders stamp in the order of sending
            times.sort()
        entries, key_frame = list[Entry](), listed[0]
        for (number, is_key), time in zip(shown, times, strict=True):
            key_frame = listed[number] if is_key and entries else key_frame
            entries.append(self._entry(len(entries), _VideoFrame(listed[number], key_frame, codec), time))
        return entries

    def read(self, entries: Sequence[Entry], skipped: list[str]) -> Iterator[tuple[Entry, Sample]]:
        is_video = entries and isinstance(entries[0].key, _VideoFrame)
        return (self._read_video if is_video else self._read_stills)(open_container(self.path), entries, skipped)

    def _from(self, bag: Container, start: _Message) -> Iterator[tuple[int, Any]]:
        """Yield the messages from this one on, as (number, message)."""
        messages = islice(bag.messages(self.topic, start.recorded), start.repeat, None)
        return enumerate((message for _, message in messages), start.number)

    def _read_stills(
        self, bag: Container, entries: Sequence[Entry], skipped: list[str]
    ) -> Iterator[tuple[Entry, Sample]]:
        runs: list[list[Entry]] = []
        for entry in entries:
            if not runs or entry.key.message.number - runs[-1][-1].key.message.number > MAX_SKIP_FRAMES:
                runs.append([])
            runs[-1].append(entry)
        for run in runs:
            wanted, repeats = {entry.key.message[1:3]: entry for entry in run}, Counter[int]()
            times = [entry.key.message.recorded for entry in run]
            for recorded, message in bag.messages(self.topic, min(times), max(times) + 1):
                if found := wanted.get((recorded, repeats[recorded])):
                    try:
                        rgb = to_rgb(message, found.key.bits)
                    except UNREADABLE as error:
                        skipped.append(f"{self.path}: the frame {found.name} cannot be read: {error}.")
                    else:
                        yield found, Sample(rgb, None)
                repeats[recorded] += 1

    def _read_video(
        self, bag: Container, entries: Sequence[Entry], skipped: list[str]
    ) -> Iterator[tuple[Entry, Sample]]:
        decoder, at = video_decoder(entries[0].key.codec), None
        # Some encoders send the codec's parameters only once.
        frames = pictures(decoder, enumerate(message for _, message in bag.messages(self.topic)))
        next(frames, None)
        for entry in entries:
            message, key_frame, _ = entry.key
            if at is None or key_frame.number > at + MAX_SKIP_FRAMES:
                frames = pictures(decoder, self._from(bag, key_frame))
            picture = next((picture for picture in frames if picture.pts == message.number), None)
            at = None if picture is None else message.number
            if picture is None or picture.is_corrupt:
                skipped.append(f"{self.path}: the frame {entry.name} is damaged.")
            else:
                yield entry, Sample(displayed(picture), None)

    def camera(self) -> Camera | None:
        bag = open_container(self.path)
        return recorded_camera(bag, self.topic, only_camera=len(_image_topics(bag)) == 1)

    def files(self, entries: Sequence[Entry]) -> list[Path]:
        return bag_files(self.path)
