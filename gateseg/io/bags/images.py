"""The pixels of a raw or compressed image message."""

import math
import re
from typing import Any

import av
import cv2
import numpy as np

from gateseg.core.errors import InputError
from gateseg.io.bags.messages import field, payload
from gateseg.io.bit_depth import bits_used, to_eight_bits
from gateseg.io.images import decode_image

UNREADABLE = ValueError, AttributeError, TypeError, cv2.error
"""What a bad message raises."""

# A ROS, Foxglove or librealsense encoding, less its bit depth -> channels, and the conversion to RGB
_PACKED = {
    "rgb": (3, None),
    **dict.fromkeys(["bgr", "uc3"], (3, cv2.COLOR_BGR2RGB)),
    "rgba": (4, cv2.COLOR_RGBA2RGB),
    **dict.fromkeys(["bgra", "uc4"], (4, cv2.COLOR_BGRA2RGB)),
    **dict.fromkeys(["mono", "uc1", "y"], (1, cv2.COLOR_GRAY2RGB)),
    **dict.fromkeys(["yuv422", "uyvy"], (2, cv2.COLOR_YUV2RGB_UYVY)),
    **dict.fromkeys(["yuv422_yuy2", "yuyv", "yuy2"], (2, cv2.COLOR_YUV2RGB_YUY2)),
    "yvyu": (2, cv2.COLOR_YUV2RGB_YVYU),
    "bayer_rggb": (1, cv2.COLOR_BayerRGGB2RGB),
    "bayer_bggr": (1, cv2.COLOR_BayerBGGR2RGB),
    "bayer_gbrg": (1, cv2.COLOR_BayerGBRG2RGB),
    "bayer_grbg": (1, cv2.COLOR_BayerGRBG2RGB),
}
_YUV420 = {
    "nv12": cv2.COLOR_YUV2RGB_NV12,
    "nv21": cv2.COLOR_YUV2RGB_NV21,
    "yv12": cv2.COLOR_YUV2RGB_YV12,
    **dict.fromkeys(["i420", "yuv420", "yuv420p"], cv2.COLOR_YUV2RGB_I420),
}
_PAGE_BYTES = 4096  # by which a driver may round its buffer up
_PNG_BIT_DEPTH = 24  # the byte that holds it


def encoding_of(message: Any) -> str:
    """Return what a message says of its pixels or its compression, in lower case."""
    return str(field(message, "format", "encoding", default="")).lower()


def _parse(encoding: str) -> tuple[str, int]:
    """Split an encoding such as mono16 or 16UC1 into its family and its bits."""
    name = encoding.partition(";")[0].strip()
    depth = re.search(r"^(8|16)(?=uc)|(8|1[0246])$", name)
    return (name.replace(depth[0], "", 1), int(depth[0])) if depth else (name, 8)


def _is_raw(message: Any) -> bool:
    return hasattr(message, "step")


def _stored(message: Any) -> tuple[np.ndarray, int | None]:
    """Return a message's pixels at their own depth, and their conversion to RGB."""
    encoding, data = encoding_of(message), payload(message)
    family, bits = _parse(encoding)
    if not _is_raw(message):
        try:
            pixels = decode_image(data.tobytes())
        except (InputError, cv2.error):
            raise ValueError(f"it is damaged, or its format, '{encoding}', is not read") from None
        channels, conversion = _PACKED.get(family, (0, None))
        return pixels, None if pixels.ndim == 3 else conversion if channels == 1 else cv2.COLOR_GRAY2RGB
    if encoding in _YUV420:
        return _from_yuv420(message, data, _YUV420[encoding]), None
    if encoding == "nv24":
        return _from_nv24(message, data), None
    if family not in _PACKED:
        raise ValueError(f"its encoding, {message.encoding}, is not one of the colour and grey ones that are read")
    channels, conversion = _PACKED[family]
    dtype = np.dtype("u1" if bits == 8 else ">u2" if field(message, "is_bigendian") else "<u2")
    row = message.width * channels * dtype.itemsize
    if not 0 < row * message.height <= len(data):
        raise ValueError(f"{len(data):,} bytes are not {message.width}x{message.height} pixels of {message.encoding}")
    rows = data.reshape(message.height, -1)[:, :row]
    return rows.copy().view(dtype).reshape(message.height, message.width, channels), conversion


def _from_yuv420(message: Any, data: np.ndarray, conversion: int) -> np.ndarray:
    """Drivers differ: some count the chroma planes into `step`, some into `height`, and some add rows to each."""
    width, height = message.width, message.height
    stride = width if 2 * len(data) == 3 * width * height else message.step
    # Hardware aligns a plane's height, as in 1088 rows for 1080, and only the buffer's length shows it.
    aligned = (math.ceil(height / unit) * unit for unit in (16, 32, 64))
    stored = max((rows for rows in aligned if 0 <= len(data) - stride * rows * 3 // 2 <= _PAGE_BYTES), default=height)
    rows = data[: stride * (stored * 3 // 2)].reshape(-1, stride)
    if len(rows) not in (height, stored * 3 // 2):
        raise ValueError(f"{len(data):,} bytes are not {width}x{height} pixels of {message.encoding}")
    return np.ascontiguousarray(cv2.cvtColor(rows, conversion)[:height, :width])


def _from_nv24(message: Any, data: np.ndarray) -> np.ndarray:
    luma, chroma = np.split(data, [len(data) // 3])
    planes = np.stack([luma, chroma[::2], chroma[1::2]]).reshape(3, message.height, -1)[..., : message.width]
    return av.VideoFrame.from_ndarray(planes.copy(), "yuv444p").to_ndarray(format="rgb24")


def message_bits(message: Any) -> int:
    """Return how many bits a 16-bit message uses, or 0 for any other, which is not decoded."""
    try:
        bits = _parse(encoding_of(message))[1]
        if 8 < bits < 16 and _is_raw(message):
            return bits
        if bits == 8:
            header = b"" if _is_raw(message) else payload(message)[: _PNG_BIT_DEPTH + 1].tobytes()
            if not (header.startswith(b"\x89PNG") and header[-1] == 16):
                return 0
        pixels = _stored(message)[0]
    except UNREADABLE:  # it is named when it is read
        return 0
    return bits_used(np.atleast_3d(pixels)[..., :3]) if pixels.dtype.itemsize == 2 else 0


def to_rgb(message: Any, bits: int | None = None) -> np.ndarray:
    """Decode an image message. `bits` is the most that any of its topic's messages uses."""
    pixels, conversion = _stored(message)
    if pixels.dtype.itemsize > 1:
        pixels = to_eight_bits(pixels, bits)
    return pixels if conversion is None else cv2.cvtColor(pixels, conversion)
