"""What `predict` makes of a frame with a hallway model."""

import math

import cv2
import numpy as np

from gateseg.core.errors import InputError
from gateseg.core.images import Image, Size, rescale_points, resize, size_of, to_bytes
from gateseg.geometry.camera import Camera
from gateseg.hallway.maps import GRID, RANGE, VALUE, bin_directions, to_metres
from gateseg.hallway.navigator import Navigator
from gateseg.inference.model import LoadedModel
from gateseg.inference.predict import MASKS, Prediction, Predictor
from gateseg.io.drawing import draw_rings

RANGES, BIN_COLOUR = "range", (255, 0, 0)
OVERLAY_ALPHA = 0.5  # the value map's opacity in an overlay


class HallwayPredictor(Predictor):
    """The value and range maps of the whole frame, stretched to the model's shape, with a ring on the best bin."""

    suffix, summary = "hallway", "Maps of {frames} frames: {out}"

    def __init__(self, model: LoadedModel, camera: Camera | None, video: bool) -> None:
        """The `camera` gives each bin's direction. Without one they are those of the model's own.

        A `video`'s range maps keep the network's size: at 720p each takes 1 MB, and thrice the time of all the rest.
        """
        super().__init__(model, camera, video)
        self.navigator = Navigator(model, stretch=True)
        self.directions = bin_directions(camera or self.navigator.view)
        self.has_ray = np.isfinite(self.directions).all(-1)

    def __call__(self, rgb: Image, time: float | None = None) -> Prediction:
        size = size_of(rgb)
        if self.camera:
            self.camera.check_frame(size)
        try:
            maps = self.navigator.see(rgb)
        except FloatingPointError as error:
            raise InputError(f"{error} Export the model again, in fp32.") from None
        row, column = divmod(int(np.where(self.has_ray, maps[VALUE], -1).argmax()), GRID)
        forward, left, up = direction = self.directions[row, column]
        pixel = rescale_points(np.array([column, row]), (GRID, GRID), size)
        best = {
            "pixel": pixel.round(2).tolist(),
            "direction": direction.round(4).tolist(),
            "left_deg": round(math.degrees(math.atan2(left, forward)), 2),
            "up_deg": round(math.degrees(math.asin(up)), 2),
            "value": round(float(maps[VALUE, row, column]), 4),
            "depth_m": round(float(to_metres(maps[RANGE, row, column])), 3),
        }
        return Prediction(
            best,
            lambda: {
                MASKS: to_bytes(maps[VALUE]),
                RANGES: _millimetres(maps[RANGE], (GRID, GRID) if self.video else size),
            },
            lambda: draw_rings(_tinted(np.asarray(rgb), maps[VALUE]), [pixel], max(3, max(size) // GRID), BIN_COLOUR),
        )


def _millimetres(shares: np.ndarray, size: Size) -> np.ndarray:
    """Return a range map as uint16, at a size. It is never 0, which depth files use for unknown."""
    return (1000 * to_metres(cv2.resize(shares, size)) + 0.5).clip(1).astype(np.uint16)


def _tinted(rgb: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return a frame in grey, so that its colours are not read as values, under a map from purple to yellow."""
    grey = cv2.cvtColor(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    colours = cv2.cvtColor(cv2.applyColorMap(to_bytes(values), cv2.COLORMAP_VIRIDIS), cv2.COLOR_BGR2RGB)
    return cv2.addWeighted(grey, 1 - OVERLAY_ALPHA, resize(colours, size_of(rgb)), OVERLAY_ALPHA, 0, dst=grey)
