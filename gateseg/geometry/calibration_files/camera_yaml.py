"""Saving a camera, and naming one in a settings file."""

import zlib
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import BeforeValidator, PositiveInt, ValidationInfo

from gateseg.core.bundled import locate
from gateseg.core.config import Settings, base_folder, validate
from gateseg.core.files import atomic
from gateseg.geometry.calibration_files.formats import KALIBR_MODELS, PINHOLE
from gateseg.geometry.camera import Camera


def _signed(text: bytes) -> bytes:
    return b"# Written by gateseg, crc32 %08x\n%b" % (zlib.crc32(text), text)


def is_as_saved(content: bytes) -> bool:
    """Tell whether a file is one that `save_camera` wrote, and nobody has edited."""
    return content == _signed(content.partition(b"\n")[2])


def save_camera(camera: Camera, path: Path) -> None:
    """Write a camera in Kalibr's layout."""
    kalibr = {ours: (theirs, extra) for theirs, (ours, extra) in KALIBR_MODELS.items()}
    model, extra = kalibr.get(camera.model, kalibr["pinhole"])
    distortions = {"equidistant": "equidistant", "realsense": "modified_brown_conrady"}
    entry = {
        "camera_model": model,
        "intrinsics": [float(getattr(camera, key)) for key in (*extra, *PINHOLE)],
        "distortion_model": distortions.get(camera.model, "radtan" if camera.distortion else "none"),
        "distortion_coeffs": [float(value) for value in camera.distortion],
        "resolution": list(camera.size),
    }
    text = yaml.safe_dump({"cam0": entry}, default_flow_style=None, sort_keys=False, width=200)
    with atomic(path) as partial:
        partial.write_bytes(_signed(text.encode()))


class _CameraFile(Settings):
    file: Path
    name: str | None = None
    size: tuple[PositiveInt, PositiveInt] | None = None


def _read_reference(value: Any, info: ValidationInfo) -> Any:
    if isinstance(value, Camera) or (isinstance(value, dict) and "fx" in value):
        return value
    reference = validate(_CameraFile, value if isinstance(value, dict) else {"file": value}, "camera")
    return Camera.load(locate("camera", reference.file, base_folder(info)), reference.name, reference.size)


CameraReference = Annotated[Camera, BeforeValidator(_read_reference)]
"""A camera in a settings file: a path, a bundled name, or `{file, name, size}`."""
