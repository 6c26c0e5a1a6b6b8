"""The frames and the calibration of one image topic in a bag, the RealSense SDK's included."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import cv2
import numpy as np

from gateseg.core.errors import InputError
from gateseg.core.images import decode_image
from gateseg.core.progress import log, track
from gateseg.data.recordings.base import Entry, Recording
from gateseg.data.recordings.containers import Container, bag_files, open_container, stamp
from gateseg.data.sample import Sample
from gateseg.geometry.calibration import model_for_distortion
from gateseg.geometry.camera import Camera
from gateseg.runtime.video import numbered

IMAGE_KINDS = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
CAMERA_INFO, TEXT = "sensor_msgs/msg/CameraInfo", "std_msgs/msg/String"
LONGEST_SKIP = 16  # frames that are read past, before seeking is quicker

# A ROS or librealsense encoding, less its bit depth -> channels, and the conversion to RGB
_ENCODINGS = {
    "rgb": (3, None),
    **dict.fromkeys(["bgr", "8uc3"], (3, cv2.COLOR_BGR2RGB)),
    "rgba": (4, cv2.COLOR_RGBA2RGB),
    **dict.fromkeys(["bgra", "8uc4"], (4, cv2.COLOR_BGRA2RGB)),
    **dict.fromkeys(["mono", "8uc1", "y"], (1, cv2.COLOR_GRAY2RGB)),
    **dict.fromkeys(["yuv422", "uyvy"], (2, cv2.COLOR_YUV2RGB_UYVY)),
    **dict.fromkeys(["yuv422_yuy2", "yuyv"], (2, cv2.COLOR_YUV2RGB_YUY2)),
    "bayer_rggb": (1, cv2.COLOR_BayerRGGB2RGB),
    "bayer_bggr": (1, cv2.COLOR_BayerBGGR2RGB),
    "bayer_gbrg": (1, cv2.COLOR_BayerGBRG2RGB),
    "bayer_grbg": (1, cv2.COLOR_BayerGRBG2RGB),
}


class _Place(NamedTuple):
    number: int
    recorded: int
    repeat: int
    """How many frames before it were recorded at the very same time."""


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
        images = [name for name, found in bag.topics.items() if found.kind in IMAGE_KINDS]
        if not images:
            others = f"Its topics are {', '.join(list(bag.topics)[:10])}" if bag.topics else "It has no messages"
            raise InputError(f"{path}: no images in it. {others}. Give a recording with a ROS image topic.")
        pictures = [name for name in images if "depth" not in name.lower()]
        pictures = [name for name in pictures if "color" in name.lower()] or pictures
        if len(pictures) != 1:
            raise InputError(f"{path}: choose an image topic (--topic, or 'topic' in a recipe): {', '.join(images)}.")
        if len(images) > 1:
            log.info("%s has several image topics; using %s.", path, pictures[0])
        return cls(path, pictures[0])

    def entries(self, skipped: list[str]) -> list[Entry]:
        entries, repeats = [], Counter[int]()
        bag = open_container(self.path)
        messages = track(bag.messages(self.topic), f"listing {self.path.name}", bag.topics[self.topic].messages)
        for number, (recorded, message) in enumerate(messages):
            name, place = numbered(self.path, number), _Place(number, recorded, repeats[recorded])
            entries.append(Entry(name, self.path.with_name(name), self.path.name, place, stamp(message, recorded)))
            repeats[recorded] += 1
        return entries

    def read(self, entries: Sequence[Entry], skipped: list[str]) -> Iterator[tuple[Entry, Sample]]:
        runs: list[list[Entry]] = []
        for entry in entries:
            if not runs or entry.key.number - runs[-1][-1].key.number > LONGEST_SKIP:
                runs.append([])
            runs[-1].append(entry)
        bag = open_container(self.path)
        for run in runs:
            wanted, repeats = {entry.key[1:]: entry for entry in run}, Counter[int]()
            times = [entry.key.recorded for entry in run]
            for recorded, message in bag.messages(self.topic, min(times), max(times) + 1):
                if found := wanted.get((recorded, repeats[recorded])):
                    try:
                        yield found, Sample(to_rgb(message), None)
                    except (ValueError, cv2.error) as error:
                        skipped.append(f"{self.path}: the frame {found.name} cannot be read: {error}.")
                repeats[recorded] += 1

    def camera(self) -> Camera | None:
        bag = open_container(self.path)
        topic = self._calibration_topic(bag)
        message = next(bag.messages(topic))[1] if topic else None
        try:
            if message is None:
                return None
            if hasattr(message, "data"):
                return _from_text(message.data)
            return _from_camera_info(message, rectified="_rect" in self.topic)
        except (ValueError, KeyError) as error:
            raise InputError(
                f"{self.path}: the calibration in {topic} cannot be used: {str(error).rstrip('.')}. "
                "Give a calibration file (--camera, or 'camera' in a recipe)."
            ) from None

    def _calibration_topic(self, bag: Container) -> str | None:
        """Look beside the image topic, then further up.

        The RealSense SDK's own text comes first: the CameraInfo that it also writes calls every distortion plumb_bob.
        """
        folders = [PurePosixPath(self.topic), *list(PurePosixPath(self.topic).parents)[:3]]
        if self.topic.count("/") > 1 and not self.topic.endswith("/compressed"):
            folders = [folder for folder in folders if folder.name]  # /camera_info is some other camera's
        names = [str(folder / tail) for folder in folders for tail in ("camera_info", "info/camera_info")]
        for kind in TEXT, CAMERA_INFO:
            for name in names:
                if name in bag.topics and bag.topics[name].kind == kind:
                    return name
        return None

    def files(self, entries: Sequence[Entry]) -> list[Path]:
        return bag_files(self.path)


def _pinhole(size: tuple[int, int], intrinsics: Sequence[float], distortion: str, values: Sequence[float]) -> Camera:
    fx, fy, cx, cy = map(float, intrinsics)
    # librealsense keeps coefficients that it does not apply
    coefficients = () if distortion.lower() == "none" else tuple(map(float, values))
    return Camera(model_for_distortion(distortion or "plumb_bob"), *size, fx, fy, cx, cy, distortion=coefficients)


def _from_text(text: str) -> Camera:
    fields = dict(pair.split("=", 1) for pair in text.split(";") if pair)
    size, intrinsics = (int(fields["width"]), int(fields["height"])), [fields[k] for k in ("fx", "fy", "ppx", "ppy")]
    return _pinhole(
        size, np.array(intrinsics, float).tolist(), fields["model"], [*map(float, fields["coeffs"].split(","))]
    )


def _from_camera_info(info: Any, rectified: bool) -> Camera | None:
    k, d, p = (getattr(info, name if hasattr(info, name) else name.upper()) for name in "kdp")
    if not k[0]:  # how a driver says that it is not calibrated
        return None
    size, (left, top) = (info.width, info.height), (0, 0)
    if info.roi.width and info.roi.height:
        size, (left, top) = (info.roi.width, info.roi.height), (info.roi.x_offset, info.roi.y_offset)
    if rectified and p[0]:
        return _pinhole(size, (p[0], p[5], p[2] - left, p[6] - top), "none", ())
    return _pinhole(size, (k[0], k[4], k[2] - left, k[5] - top), info.distortion_model, d)


def to_rgb(message: Any) -> np.ndarray:
    """Decode an Image or a CompressedImage."""
    if hasattr(message, "format"):
        pixels, encoding = decode_image(message.data.tobytes()), message.format.partition(";")[0].lower()
        mosaic = pixels.ndim == 2 and _ENCODINGS.get(encoding.removesuffix("8").removesuffix("16"))
        conversion = None if pixels.ndim == 3 else mosaic[1] if mosaic and mosaic[0] == 1 else cv2.COLOR_GRAY2RGB
    else:
        encoding = message.encoding.lower()
        family = encoding.removesuffix("8").removesuffix("16")
        if family not in _ENCODINGS:
            raise InputError(f"its encoding, {message.encoding}, is not that of a colour or grey picture")
        channels, conversion = _ENCODINGS[family]
        dtype = np.dtype((">u2" if message.is_bigendian else "<u2") if encoding.endswith("16") else "u1")
        rows = message.data.reshape(message.height, -1)[:, : message.width * channels * dtype.itemsize]
        pixels = rows.copy().view(dtype).reshape(message.height, message.width, channels)
    if pixels.dtype.itemsize > 1:
        pixels = (pixels >> 8).astype(np.uint8)
    return pixels if conversion is None else cv2.cvtColor(pixels, conversion)
