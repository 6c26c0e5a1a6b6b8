"""Reprojecting a drone's camera to the level one that a hallway model was trained for."""

import math

from gateseg.core.errors import InputError
from gateseg.geometry.camera import Camera
from gateseg.geometry.reprojection import Reprojection, aim
from gateseg.hallway.maps import GRID
from gateseg.inference.cameras import largest_shift, missed_share
from gateseg.inference.model import LoadedModel

MAX_SHIFT_SHARE = 1 / GRID  # of the frame: a shift of up to one bin needs no reprojection
OVERSAMPLING = 1.4  # source pixels per model pixel at the centre, since reprojection magnifies the edges


def level_view(camera: Camera, tilt_deg: float, view: Camera, model: LoadedModel) -> Reprojection | None:
    """Return the reprojection of a tilted camera's downscaled frames to the model's `view`, or None if they match."""
    target, turn = view.resized(model.size), aim((0, -tilt_deg, 0))
    if largest_shift(Reprojection(camera.resized(model.size), target, turn)) <= MAX_SHIFT_SHARE:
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
