"""A bag's messages, decoded from ROS 1, CDR, protobuf or JSON into objects with a field for each attribute."""

import json
import re
from base64 import b64decode
from collections.abc import Callable
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np

from gateseg.core.extras import require

FOXGLOVE = "foxglove_msgs/msg/"
FFMPEG_PACKET = "ffmpeg_image_transport_msgs/msg/FFMPEGPacket"
ENCODINGS = "ros1", "cdr", "protobuf", "json"

_TIME = "builtin_interfaces/Time timestamp"
_FOXGLOVE_FIELDS = {
    "CompressedImage": f"{_TIME}, string frame_id, uint8[] data, string format",
    "CompressedVideo": f"{_TIME}, string frame_id, uint8[] data, string format",
    "RawImage": f"{_TIME}, string frame_id, uint32 width, uint32 height, string encoding, uint32 step, uint8[] data",
    "CameraCalibration": f"{_TIME}, string frame_id, uint32 width, uint32 height, string distortion_model, "
    "float64[] d, float64[9] k, float64[9] r, float64[12] p",
    "PoseInFrame": f"{_TIME}, string frame_id, geometry_msgs/Pose pose",
    "FrameTransform": f"{_TIME}, string parent_frame_id, string child_frame_id, "
    "geometry_msgs/Vector3 translation, geometry_msgs/Quaternion rotation",
    "FrameTransforms": "foxglove_msgs/FrameTransform[] transforms",
    "KeyValuePair": "string key, string value",
    "Odometry": f"{_TIME}, string frame_id, string body_frame_id, geometry_msgs/Pose pose, "
    "geometry_msgs/Vector3 linear_velocity, geometry_msgs/Vector3 angular_velocity, "
    "float64[36] pose_covariance, float64[36] velocity_covariance, foxglove_msgs/KeyValuePair[] metadata",
}
_ROS1_PACKET = "std_msgs/Header header, uint8[] data, int32 img_width, int32 img_height, string encoding"
_ROS2_PACKET = (
    "std_msgs/Header header, int32 width, int32 height, string encoding, uint64 pts, uint8 flags, "
    "bool is_bigendian, uint8[] data"
)


def kind_of(schema: str) -> str:
    """Return a message type's name as ROS 2 spells it."""
    package, _, rest = re.sub(r"^foxglove(\.|::)", FOXGLOVE, schema).partition("/")
    return f"{package}/msg/{rest.removeprefix('msg/')}" if rest else package


@cache
def _types(ros1: bool) -> Any:
    """Return the ROS types that we read. A bag's own definitions are not used, since they are compiled to code."""
    typesys = require("rosbags.typesys", "bags")
    store = typesys.get_typestore(typesys.Stores.ROS1_NOETIC if ros1 else typesys.Stores.LATEST)
    extra = {FOXGLOVE + name: fields for name, fields in _FOXGLOVE_FIELDS.items()}
    extra[FFMPEG_PACKET] = _ROS1_PACKET if ros1 else _ROS2_PACKET
    extra["tf2_msgs/msg/TFMessage"] = "geometry_msgs/TransformStamped[] transforms"
    for kind, fields in extra.items():
        if kind not in store.types:
            store.register(typesys.get_types_from_msg(fields.replace(", ", "\n"), kind))
    return store


def decoder(kind: str, encoding: str, schema: Any) -> Callable[[bytes], Any]:
    """Return the function that decodes a topic's messages, in one of `ENCODINGS`. Protobuf needs the MCAP schema."""
    if encoding == "json":
        return lambda raw: json.loads(raw, object_hook=lambda fields: SimpleNamespace(**fields))
    if encoding == "protobuf":
        return require("mcap_protobuf.decoder", "bags").DecoderFactory().decoder_for(encoding, schema)
    types = _types(encoding == "ros1")
    if encoding == "cdr":
        return lambda raw: types.deserialize_cdr(raw, kind)
    # Not the store's `deserialize_ros1`, which refuses the extra field that librealsense adds to an image
    definition = types.get_msgdef(kind)
    return lambda raw: definition.deserialize_ros1(raw, 0, definition.cls, types)[0]


def field(message: Any, *names: str, default: Any = None) -> Any:
    """Return the first of these fields that a message has."""
    return next((getattr(message, name) for name in names if hasattr(message, name)), default)


def payload(message: Any) -> np.ndarray:
    """Return a message's `data` as bytes in an array. JSON has them in base64, or as a list."""
    data = b64decode(message.data) if isinstance(message.data, str) else message.data
    return np.frombuffer(data, np.uint8) if isinstance(data, bytes) else np.asarray(data, np.uint8)


def stamp(message: Any, recorded: int) -> float:
    """Return when a message was measured, in seconds, or else when it was recorded."""
    time = field(field(message, "header", default=message), "stamp", "timestamp")
    seconds, nanoseconds = field(time, "sec", "seconds", default=0), field(time, "nanosec", "nsec", "nanos", default=0)
    return seconds + nanoseconds * 1e-9 or recorded * 1e-9


def frame_id(message: Any) -> str:
    """Return the coordinate frame that a message names."""
    return field(field(message, "header", default=message), "frame_id", default="")
