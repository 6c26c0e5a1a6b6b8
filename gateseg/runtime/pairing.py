"""Whether a model, a camera and a policy belong together."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from gateseg.core.errors import InputError
from gateseg.core.images import Size, same_shape
from gateseg.runtime.detector import Detector
from gateseg.runtime.hallway_maps import GRID
from gateseg.runtime.model import LoadedModel
from gateseg.runtime.policy import MASK_SIDE, Policy

if TYPE_CHECKING:
    from gateseg.geometry.camera import Camera
    from gateseg.geometry.reprojection import Reprojection

OPENING_TOLERANCE = 0.03  # a policy judges distance by a gate's size
SAME_LENS = 0.25 / MASK_SIDE  # of the frame: under this, reprojecting would only blur
SIMILAR_LENS = 0.05  # of the frame: a detector takes another unit of its camera, or a new calibration
SAME_VIEW = 1 / GRID  # of the frame: a hallway model tells directions apart no more finely
OVERSAMPLING = 1.4  # frame pixels to each at the middle of a hallway model's view, whose edges are drawn larger


def check_shape(size: Size, trained: Size) -> None:
    """Refuse an uncalibrated frame that cannot be from the camera that was trained for."""
    if not same_shape(size, trained):
        raise InputError(
            "a {}x{} frame has another aspect ratio than the {}x{} camera that was trained for. "
            "Give the calibration of this camera and video mode.".format(*size, *trained)
        )


def check_inputs(policy: Policy) -> None:
    """Refuse a policy that does not fly by masks."""
    if others := [name for name in policy.inputs if name not in ("mask", "actions")]:
        raise InputError(
            f"{policy.path}: a state-based policy, whose input '{others[0]}' no camera gives. Give a pixel policy."
        )


def check_gates(detector: Detector, policy: Policy) -> None:
    """Refuse a track with a gate that the detector's designs, or its `opening`, rule out."""
    track = policy.info.race["track"]
    # The shape and the opening of each design, where None stands for any.
    known = [(gate["shape"], gate["opening"] if gate.get("measured") else None) for gate in detector.info.gates]
    if detector.opening is not None:
        known = [(shape, detector.opening) for shape in sorted(detector.shapes)]
    for gate in (entry.get("gate") or track["gate"] for entry in track["gates"]):
        if known and not any(
            shape == gate["shape"] and (opening is None or np.allclose(opening, gate["opening"], OPENING_TOLERANCE))
            for shape, opening in known
        ):
            raise InputError(
                f"{policy.path}: trained for a {_name(gate['shape'], gate['opening'])} gate, but {detector.path} is "
                f"for {' or '.join(dict.fromkeys(_name(*design) for design in known))} ones. "
                "Train a policy on a track of your gates, with `gateseg policy train`."
            )


def match_cameras(camera: dict[str, Any], mask_size: Size, detector: Detector, policy: Policy) -> "Reprojection | None":
    """Return what carries masks from the real `camera` to the policy's, or None if the two are alike."""
    wanted, trained = policy.info.race["camera"], detector.info.camera
    if trained and _disagreement(trained, camera) > SIMILAR_LENS:
        raise InputError(
            f"{detector.path}: trained for another lens than the camera given. "
            "Build a detector with this camera in its recipe, or use the bundled one."
        )
    if _disagreement(camera, wanted) <= SAME_LENS:
        return None
    # Twice the mask's size, so that the average over each of its pixels has something to work on.
    reprojection = _reprojection(camera, mask_size, wanted, (2 * MASK_SIDE, 2 * MASK_SIDE))
    if missed := _missed(reprojection):
        raise InputError(
            f"{policy.path}: trained for another camera, and this one misses {missed:.1%} of that one's view. "
            "Train a policy for this one, with `gateseg policy train --camera FILE`."
        )
    return reprojection


def level_view(camera: "Camera", tilt_deg: float, view: "Camera", model: LoadedModel) -> "Reprojection | None":
    """Return what carries a tilted camera's shrunk frames to a hallway model's `view`, or None if the two are alike."""
    from gateseg.geometry.reprojection import Reprojection, aim

    target, turn = view.resized(model.size), aim((0, -tilt_deg, 0))
    if _shift(Reprojection(camera.resized(model.size), target, turn)) <= SAME_VIEW:
        return None
    scale = min(1, OVERSAMPLING * camera.pixel_angle / target.pixel_angle)
    source = camera.resized((math.ceil(scale * camera.width), math.ceil(scale * camera.height)))
    reprojection = Reprojection(source, target, turn)
    if missed := _missed(reprojection):
        if tilt_deg:
            cause, fix = f", tilted up by {tilt_deg:g} degrees,", "Level the camera and, if it still falls short, train"
        else:
            cause, fix = "", "Train"
        raise InputError(
            f"{model.path}: trained for a level camera, and this one{cause} misses {missed:.1%} of that one's view. "
            f"{fix} a model for it, with `gateseg hallway train --camera FILE`."
        )
    return reprojection


def camera_of(fields: dict[str, Any]) -> "Camera":
    """Return the camera that a model's or a policy's metadata describes."""
    from gateseg.geometry.camera import Camera

    return Camera(**_fields(fields))


def _missed(reprojection: "Reprojection") -> float:
    """Return the share of the target's view that the source does not have, rounded up to a thousandth."""
    return math.ceil(1000 * (~reprojection.seen[np.isfinite(reprojection.target.rays()[..., 0])]).mean()) / 1000


def _name(shape: str, opening: Any) -> str:
    adjective = "rectangular" if shape == "rectangle" else shape
    return adjective if opening is None else f"{opening[0]:g} x {opening[1]:g} m {adjective}"


def _disagreement(source: dict[str, Any], target: dict[str, Any]) -> float:
    """Return how far apart two cameras draw the same ray, at most, as a share of the frame."""
    if _fields(source) == _fields(target):  # the usual case, which is spared numba's import
        return 0.0
    size = MASK_SIDE, MASK_SIDE
    return _shift(_reprojection(source, size, target, size))


def _shift(reprojection: "Reprojection") -> float:
    """Return the furthest that a pixel moves between two frames of one size, as a share of the frame."""
    size = reprojection.target.size
    shifts = np.abs(reprojection.lookup - np.indices(size).T) / size
    for camera in reprojection.source, reprojection.target:
        if camera.calibrated is not None:  # two calibrations of one lens need not extrapolate alike
            shifts[~camera.calibrated] = np.nan
    shifts = shifts[np.isfinite(shifts)]
    return float(shifts.max()) if shifts.size else np.inf


def _fields(camera: dict[str, Any]) -> dict[str, Any]:
    return camera | {"distortion": tuple(camera.get("distortion", ())), "name": ""}


def _reprojection(
    source: dict[str, Any], source_size: Size, target: dict[str, Any], target_size: Size
) -> "Reprojection":
    from gateseg.geometry.reprojection import Reprojection

    return Reprojection(camera_of(source).resized(source_size), camera_of(target).resized(target_size))
