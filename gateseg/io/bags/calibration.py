"""The calibration that a bag holds for an image topic: ROS's, Foxglove's, or the RealSense SDK's."""

from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from gateseg.core.errors import InputError
from gateseg.geometry.calibration_files.formats import model_for_distortion
from gateseg.geometry.camera import Camera
from gateseg.io.bags.containers import Container
from gateseg.io.bags.messages import FOXGLOVE, field, frame_id

CAMERA_INFO, TEXT, CALIBRATION = "sensor_msgs/msg/CameraInfo", "std_msgs/msg/String", f"{FOXGLOVE}CameraCalibration"
_TRANSPORTS = "/compressed", "/ffmpeg", "/foxglove"  # what image_transport adds to a topic's name


def recorded_camera(bag: Container, images: str, only_camera: bool) -> Camera | None:
    """Return the calibration of an image topic, which may be the bag's only one."""
    topic = _by_name(bag, images) or _foxglove_topic(bag, images, only_camera)
    if topic is None:
        return None
    message = bag.first(topic)
    try:
        as_text = bag.topics[topic].kind == TEXT
        camera = _from_text(message.data) if as_text else _from_camera_info(message, rectified="_rect" in images)
    except (ValueError, LookupError, AttributeError, TypeError) as error:
        raise InputError(
            f"{bag.path}: the calibration in {topic} cannot be used: {str(error).rstrip('.')}. "
            "Give a calibration file (--camera, or 'camera' in a recipe)."
        ) from None
    if camera:
        camera.report_missing_rays(bag.path)
    return camera


def _by_name(bag: Container, images: str) -> str | None:
    """Find a camera_info topic beside the image topic, or in its parent namespaces.

    The RealSense SDK's own text comes first: the CameraInfo that it also writes calls every distortion plumb_bob.
    """
    folders = [PurePosixPath(images), *list(PurePosixPath(images).parents)[:3]]
    if images.count("/") > 1 and not images.endswith(_TRANSPORTS):
        folders = [folder for folder in folders if folder.name]  # /camera_info is some other camera's
    names = [str(folder / tail) for folder in folders for tail in ("camera_info", "info/camera_info")]
    for kind in TEXT, CAMERA_INFO, CALIBRATION:
        for name in names:
            if name in bag.topics and bag.topics[name].kind == kind:
                return name
    return None


def _foxglove_topic(bag: Container, images: str, only_camera: bool) -> str | None:
    """Foxglove prescribes no name. Of those not in another coordinate frame, take the one that clearly belongs."""
    frames = {name: frame_id(bag.first(name)) for name, topic in bag.topics.items() if topic.kind == CALIBRATION}
    own, path = frames and frame_id(bag.first(images)), PurePosixPath(images)
    possible = [name for name, frame in frames.items() if frame == own or not (frame and own)]
    same_frame = [name for name in possible if own and frames[name]]
    beside = [
        name for name in same_frame or possible if (up := PurePosixPath(name).parent).name and up in (path, path.parent)
    ]
    return next((names[0] for names in (same_frame, beside, list(frames) * only_camera) if len(names) == 1), None)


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
    k, d, p = (field(info, name, name.upper(), default=()) for name in "kdp")
    if not any(k[:1]):  # how a driver says that it is not calibrated
        return None
    size, (left, top) = (info.width, info.height), (0, 0)
    if (roi := field(info, "roi")) and roi.width and roi.height:
        size, (left, top) = (roi.width, roi.height), (roi.x_offset, roi.y_offset)
    if rectified and any(p[:1]):
        return _pinhole(size, (p[0], p[5], p[2] - left, p[6] - top), "none", ())
    return _pinhole(size, (k[0], k[4], k[2] - left, k[5] - top), field(info, "distortion_model", default=""), d)
