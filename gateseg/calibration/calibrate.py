"""From a video of a checkerboard to a calibration file, or to advice on what to film."""

import math
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from gateseg.calibration.checkerboard import find_board
from gateseg.calibration.lens_fit import LensFit, View, fit_lens
from gateseg.core.errors import InputError
from gateseg.core.images import Size, rescale_points, size_of
from gateseg.core.outputs import claim_file
from gateseg.core.progress import track
from gateseg.geometry.calibration_files.camera_yaml import is_as_saved, save_camera
from gateseg.io.video.files import Frames

SEARCHED_FRAMES = 150
MIN_VIEWS = 10
MIN_TILT_DEG = 25  # between the boards of different views
# In pixels of a frame 1280 wide
MIN_VIEW_DISTANCE_PX, MAX_RMS_PX, MAX_UNCERTAINTY_PX = 12.0, 1.5, 2.0

THUMBNAIL = (64, 48)
DARK_LEVEL = 40  # what never gets brighter is outside the lens's image circle
BORDERS = 0.22, 0.78  # as shares of the frame: they cut it into nine regions, each of which the board must visit
REGIONS = ["top left", "top", "top right", "left", "centre", "right", "bottom left", "bottom", "bottom right"]


def calibrate(video: Path, out: Path, overwrite: bool = False) -> dict[str, Any]:
    """Fit a double-sphere lens to a video or a folder of pictures, and save it in Kalibr's layout."""
    if out.suffix.lower() not in (".yaml", ".yml") or out.is_dir():
        raise InputError(f"{out}: the calibration is one YAML file. Give --out a name such as camera.yaml.")
    claim_file(out, overwrite, is_as_saved)
    views, size, lit = _find_views(video)
    fit = fit_lens(views, size)
    uncertainty = _check_fit(video, fit, lit)
    claim_file(out, overwrite, is_as_saved)  # again, since the fit takes a while
    save_camera(fit.camera, out)
    return {
        "camera": str(out),
        "size": list(size),
        **{name: getattr(fit.camera, name) for name in ("xi", "alpha", "fx", "fy", "cx", "cy")},
        "views": len(fit.views),
        "rms_px": round(fit.rms, 3),
        "uncertainty_px": round(uncertainty, 3),
    }


def _stillest(frames: Frames) -> Iterator[np.ndarray]:
    """Yield, in grey, the frame that moves least in each stretch. Motion brings blur and rolling shutter."""
    count = frames.count or sum(1 for _ in frames)
    last = np.zeros(THUMBNAIL[::-1], np.uint8)
    numbered = enumerate(track(frames, "frames", count))
    for _, stretch in groupby(numbered, lambda pair: pair[0] * SEARCHED_FRAMES // count):
        least = math.inf
        for _, frame in stretch:
            grey = cv2.cvtColor(frame.rgb, cv2.COLOR_RGB2GRAY)
            thumbnail = cv2.resize(grey, THUMBNAIL, interpolation=cv2.INTER_AREA)
            if (motion := cv2.norm(thumbnail, last, cv2.NORM_L1)) < least:
                least, stillest = motion, grey
            last = thumbnail
        yield stillest


def _find_views(video: Path) -> tuple[list[View], Size, np.ndarray]:
    """Return the distinct views of the board, the frames' size, and a grid of the pixels that the lens lights."""
    views: list[View] = []
    size, brightest, boards = (0, 0), np.zeros(THUMBNAIL[::-1], np.uint8), 0
    for grey in _stillest(Frames(video)):
        if any(size) and size_of(grey) != size:
            sizes = " and ".join(f"{width}x{height}" for width, height in (size, size_of(grey)))
            raise InputError(f"{video}: it has frames of {sizes}. Use one camera, in one video mode, held one way up.")
        size = size_of(grey)
        brightest = np.maximum(brightest, cv2.resize(grey, THUMBNAIL, interpolation=cv2.INTER_AREA))
        if view := find_board(grey):
            boards += 1
            # Near-duplicate views have correlated errors, and would make the covariance look too small.
            if all(_distance(view, other) > MIN_VIEW_DISTANCE_PX * max(size) / 1280 for other in views):
                views.append(view)
    if not boards:
        raise InputError(
            f"{video}: no checkerboard found. Film a plain one of at least 6x6 squares with a white margin, "
            "in good light and moving slowly. ChArUco boards and AprilGrids are not read."
        )
    if len(views) < MIN_VIEWS:
        raise InputError(
            f"{video}: {len(views)} different views of the board were found, and {MIN_VIEWS} are needed. "
            "Film for a minute, moving it slowly to every edge and corner of the picture and tilting it."
        )
    return views, size, rescale_points(np.argwhere(brightest > DARK_LEVEL)[:, ::-1], THUMBNAIL, size)


def _distance(a: View, b: View) -> float:
    """Return how far one view's corners are from the other's, whichever way round each was numbered."""
    extents = [np.concatenate([view.pixels.min(0), view.pixels.max(0), view.pixels.mean(0)]) for view in (a, b)]
    return float(np.abs(extents[0] - extents[1]).max())


def _regions(pixels: np.ndarray, size: Size) -> np.ndarray:
    """Count the pixels in each region."""
    return np.bincount(np.digitize(pixels / size, BORDERS) @ [1, 3], minlength=len(REGIONS))


def _check_fit(video: Path, fit: LensFit, lit: np.ndarray) -> float:
    """Refuse a fit that the views do not support. Return twice its largest standard deviation over the picture."""
    size, pixel = fit.camera.size, max(fit.camera.size) / 1280
    if fit.rms > MAX_RMS_PX * pixel:
        raise InputError(
            f"{video}: no one lens fits these views (corners miss by {fit.rms:.1f} px). Keep the board flat and move "
            "slowly, and turn off stabilisation, zoom and stretched modes such as SuperView."
        )
    advice = []
    visits = sum(_regions(view.pixels, size) > 0 for view in fit.views)
    in_picture = _regions(lit, size) > 0.02 * math.prod(THUMBNAIL)
    if missed := [name for name, gap in zip(REGIONS, in_picture & (visits < 2), strict=True) if gap]:
        advice.append(f"at the {', '.join(missed)} of the picture")
    between = np.degrees(np.arccos(np.abs(fit.normals @ fit.normals.T).clip(0, 1)))
    if np.percentile(between, 95) < MIN_TILT_DEG:
        advice.append("tilted by 30 to 45 degrees to the left, to the right, up and down")
    uncertainty = 2 * float(np.nan_to_num(fit.uncertainty(lit)).max(initial=0))
    if not advice and uncertainty > MAX_UNCERTAINTY_PX * pixel:
        advice.append("closer, for longer, tilted further, and right up to the picture's corners")
    if advice:
        raise InputError(
            f"{video}: these views do not pin the lens down (it could be {uncertainty:.1f} px off or more). "
            f"Film the board again, and also show it {'; and '.join(advice)}."
        )
    return uncertainty
