"""Gyroflow's lens profiles."""

import math
from typing import Any

import numpy as np

from gateseg.core.errors import InputError
from gateseg.core.images import Size, same_shape
from gateseg.core.progress import log

# Gyroflow's distortion model -> ours, and how many coefficients it reads
_MODELS = {
    "opencv_fisheye": ("equidistant", 4),
    "opencv_standard": ("pinhole", 12),
    "poly3": ("pinhole", 1),
    "poly5": ("pinhole", 2),
}
MOST_OFF_CENTRE = 0.25  # of the frame. A principal point further out was not fixed by the views


def read_profile(profile: dict[str, Any], size: Size | None) -> dict[str, Any]:
    """Return a profile's camera, and as `frame` the size of its video. `size` is the video's, if the user gave it."""
    if warp := profile.get("digital_lens") or (profile.get("is_superview") and "gopro_superview"):
        raise InputError(
            f"its digital lens, {warp}, warps the picture in a way that no lens model follows. "
            "Record in a mode without it, such as Wide, and give that mode's profile"
        )
    if profile.get("interpolations"):
        raise InputError("it is a zoom lens's, with a calibration for each focal length. Give a profile of one of them")
    if (name := profile.get("distortion_model") or "opencv_fisheye") not in _MODELS:
        raise InputError(
            f"Gyroflow's distortion model '{name}' is not supported, only {', '.join(_MODELS)}. "
            "Calibrate the camera, in Gyroflow or with `gateseg calibrate`"
        )
    (model, count), fit = _MODELS[name], _section(profile, "fisheye_params")
    matrix = np.array(fit.get("camera_matrix") or [], float)
    if matrix.shape != (3, 3):
        raise InputError("the profile has no 3x3 camera_matrix. Finish the calibration in Gyroflow and export it again")
    width, height = (int(_section(profile, "calib_dimension").get(side) or 0) for side in "wh")
    if min(width, height) <= 0:
        raise InputError("its calib_dimension gives no image size. Set its w and h to those of the calibrated video")
    (fx, _, cx), (_, fy, cy), _ = matrix.tolist()
    if max(fx, fy) < 0:  # the same lens, fitted with every board turned by half a turn
        fx, fy = -fx, -fy
    if not profile.get("asymmetrical") and max(abs(cx / width - 0.5), abs(cy / height - 0.5)) > MOST_OFF_CENTRE:
        log.warning(
            "The Gyroflow profile's principal point, %.0f,%.0f, is far off centre, so it is a poor calibration. "
            "Using the frame's centre, as Gyroflow does.",
            cx,
            cy,
        )
        cx, cy = (width - 1) / 2, (height - 1) / 2
    crop = float(profile.get("crop") or 1)
    stretch = [float(profile.get(f"input_{way}_stretch") or 1) for way in ("horizontal", "vertical")]
    if not min(crop, *stretch) > 0:
        raise InputError("its crop and its input stretch must be positive")
    fields = {"model": model, "fx": fx / crop, "fy": fy / crop, "cx": cx, "cy": cy, "size": (width, height)}
    distortion = tuple(map(float, fit.get("distortion_coeffs") or []))[:count]
    return fields | {"distortion": distortion, "frame": _video_size((width, height), stretch, fx, fy, size)}


def _section(profile: dict[str, Any], key: str) -> dict[str, Any]:
    return profile[key] if isinstance(profile.get(key), dict) else {}


def _video_size(calibrated: Size, stretch: list[float], fx: float, fy: float, given: Size | None) -> Size:
    """Undo the input stretch, unless it was set after the calibration, which the profile does not record."""
    undone = round(calibrated[0] / stretch[0]), round(calibrated[1] / stretch[1])
    if given:
        return calibrated if same_shape(given, calibrated) else undone
    # Calibrating on stretched frames leaves square pixels. A stretch of a few per cent is a later touch-up.
    squeeze, pixel = math.log(stretch[0] / stretch[1]), math.log(fx / fy) if min(fx, fy) > 0 else 0
    return undone if abs(squeeze) > 0.1 and abs(pixel) <= abs(pixel + squeeze) else calibrated
