"""Reprojecting a drone's camera to the level one that a hallway model was trained for."""

import math
from typing import TYPE_CHECKING

from gateseg.core.errors import InputError
from gateseg.hallway.maps import GRID
from gateseg.inference.model import LoadedModel

if TYPE_CHECKING:
    from gateseg.geometry.camera import Camera
    from gateseg.geometry.reprojection import Reprojection
from gateseg.inference.cameras import largest_shift, missed_share

SAME_VIEW = 1 / GRID  # of the frame: a hallway model tells directions apart no more finely
OVERSAMPLING = 1.4  # frame pixels to each at the middle of a hallway model's view, whose edges are drawn larger


def level_view(camera: "Camera", tilt_deg: float, view: "Camera", model: LoadedModel) -> "Reprojection | None":
    """Return what carries a tilted camera's shrunk frames to a hallway model's `view`, or None if the two are alike."""
    from gateseg.geometry.reprojection import Reprojection, aim

    target, turn = view.resized(model.size), aim((0, -tilt_deg, 0))
    if largest_shift(Reprojection(camera.resized(model.size), target, turn)) <= SAME_VIEW:
        return None
    scale = min(1, OVERSAMPLING * camera.pixel_angle / target.pixel_angle)
    source = camera.resized((math.ceil(scale * camera.width), math.ceil(scale * camera.height)))
    reprojection = Reprojection(source, target, turn)
    if missed := missed_share(reprojection):
        if tilt_deg:
            cause, fix = f", tilted up by {tilt_deg:g} degrees,", "Level the camera and, if it still falls short, train"
        else:
            cause, fix = "", "Train"
        raise InputError(
            f"{model.path}: trained for a level camera, and this one{cause} misses {missed:.1%} of that one's view. "
            f"{fix} a model for it, with `gateseg hallway train --camera FILE`."
        )
    return reprojection
