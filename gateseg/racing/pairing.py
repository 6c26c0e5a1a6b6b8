"""Checks that a detector, a camera and a policy are compatible."""

from typing import TYPE_CHECKING, Any

import numpy as np

from gateseg.core.errors import InputError
from gateseg.core.images import Size
from gateseg.gates.detector import Detector
from gateseg.racing.policy_file import MASK_SIDE, Policy

if TYPE_CHECKING:
    from gateseg.geometry.reprojection import Reprojection
from gateseg.inference.cameras import camera_of, largest_shift, lens_fields, missed_share

OPENING_TOLERANCE = 0.03  # relative: a policy judges distance by a gate's size
SAME_LENS = 0.25 / MASK_SIDE  # of the frame: under this, reprojecting would only blur
SIMILAR_LENS = 0.05  # of the frame: allows for another unit of the detector's camera, or a new calibration


def check_inputs(policy: Policy) -> None:
    """Refuse a policy that needs other inputs than masks and its past actions."""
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
        known = [(shape, detector.opening) for shape in sorted(detector.shapes) or [None]]
    for gate in (entry.get("gate") or track["gate"] for entry in track["gates"]):
        if known and not any(
            shape in (None, gate["shape"])
            and (opening is None or np.allclose(opening, gate["opening"], OPENING_TOLERANCE))
            for shape, opening in known
        ):
            raise InputError(
                f"{policy.path}: trained for a {_name(gate['shape'], gate['opening'])} gate, but {detector.path} is "
                f"for {' or '.join(dict.fromkeys(_name(*design) for design in known))} ones. "
                "Train a policy on a track of your gates, with `gateseg policy train`."
            )


def match_cameras(camera: dict[str, Any], mask_size: Size, detector: Detector, policy: Policy) -> "Reprojection | None":
    """Return the reprojection of masks from the real `camera` to the policy's, or None if the two are alike."""
    wanted, trained = policy.info.race["camera"], detector.info.camera
    if trained and _disagreement(trained, camera) > SIMILAR_LENS:
        raise InputError(
            f"{detector.path}: trained for another lens than the camera given. "
            "Build a detector with this camera in its recipe, or use the bundled one."
        )
    if _disagreement(camera, wanted) <= SAME_LENS:
        return None
    # Twice the mask's size, so that shrinking it afterwards anti-aliases it.
    reprojection = _reprojection(camera, mask_size, wanted, (2 * MASK_SIDE, 2 * MASK_SIDE))
    if missed := missed_share(reprojection):
        raise InputError(
            f"{policy.path}: trained for another camera, and this one misses {missed:.1%} of that one's view. "
            "Train a policy for this one, with `gateseg policy train --camera FILE`."
        )
    return reprojection


def _name(shape: str | None, opening: Any) -> str:
    adjective = "rectangular" if shape == "rectangle" else shape or ""
    return adjective if opening is None else f"{opening[0]:g} x {opening[1]:g} m {adjective}".strip()


def _disagreement(source: dict[str, Any], target: dict[str, Any]) -> float:
    """Return how far apart two cameras project the same ray, at most, as a share of the frame."""
    if lens_fields(source) == lens_fields(target):  # the usual case, which then needs no import of numba
        return 0.0
    size = MASK_SIDE, MASK_SIDE
    return largest_shift(_reprojection(source, size, target, size))


def _reprojection(
    source: dict[str, Any], source_size: Size, target: dict[str, Any], target_size: Size
) -> "Reprojection":
    from gateseg.geometry.reprojection import Reprojection

    return Reprojection(camera_of(source).resized(source_size), camera_of(target).resized(target_size))
