"""Comparing a drone's camera with the one that a model was trained for."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from gateseg.core.errors import InputError
from gateseg.core.images import Size, same_shape

if TYPE_CHECKING:
    from gateseg.geometry.camera import Camera
    from gateseg.geometry.reprojection import Reprojection


def check_shape(size: Size, trained: Size) -> None:
    """Refuse an uncalibrated frame that cannot be from the camera that was trained for."""
    if not same_shape(size, trained):
        raise InputError(
            "a {}x{} frame has another aspect ratio than the {}x{} camera that was trained for. "
            "Give the calibration of this camera and video mode.".format(*size, *trained)
        )


def camera_of(fields: dict[str, Any]) -> "Camera":
    """Return the camera that a model's or a policy's metadata describes."""
    from gateseg.geometry.camera import Camera  # it imports numba, which a `Pilot` without a camera does not need

    return Camera(**lens_fields(fields))


def missed_share(reprojection: "Reprojection") -> float:
    """Return the share of the target's view that the source does not have, rounded up to a thousandth."""
    return math.ceil(1000 * (~reprojection.seen[np.isfinite(reprojection.target.rays()[..., 0])]).mean()) / 1000


def largest_shift(reprojection: "Reprojection") -> float:
    """Return the furthest that a pixel moves between two frames of one size, as a share of the frame."""
    size = reprojection.target.size
    shifts = np.abs(reprojection.lookup - np.indices(size).T) / size
    for camera in reprojection.source, reprojection.target:
        if camera.calibrated is not None:  # two calibrations of one lens need not extrapolate alike
            shifts[~camera.calibrated] = np.nan
    shifts = shifts[np.isfinite(shifts)]
    return float(shifts.max()) if shifts.size else np.inf


def lens_fields(camera: dict[str, Any]) -> dict[str, Any]:
    """Return a camera's stored fields in a form that can be compared: without its name, and with tuples."""
    return camera | {"distortion": tuple(camera.get("distortion", ())), "name": ""}
