"""What `predict` makes of a frame with a detector."""

from typing import TYPE_CHECKING

import numpy as np

from gateseg.core.errors import InputError
from gateseg.core.images import to_bytes
from gateseg.gates.detector import Detector
from gateseg.gates.prelabels import prelabel_writer
from gateseg.inference.model import LoadedModel
from gateseg.inference.predict import MASKS, Prediction, Predictor
from gateseg.io.drawing import draw_rings, paint

if TYPE_CHECKING:
    from gateseg.geometry.camera import Camera

CORNER_COLOUR = 255, 230, 0


class GatePredictor(Predictor):
    """The mask and the gates, with a ring on each corner that was seen."""

    suffix, summary = "gates", "{gates} gates in {frames} frames: {out}"

    def __init__(
        self,
        model: LoadedModel,
        camera: "Camera | None",
        video: bool,
        opening: tuple[float, float] | None = None,
        prelabels: bool = False,
    ) -> None:
        super().__init__(model, camera, video)
        if opening and not camera:
            raise InputError("--opening is for poses, which also need a calibration. Give one with --camera.")
        self.detector, self.totals["gates"] = Detector(model, camera, opening), 0
        if prelabels:
            self.extras["prelabels"] = prelabel_writer

    def __call__(self, rgb: np.ndarray) -> Prediction:
        found = self.detector(rgb)
        self.totals["gates"] += len(found.gates)
        corners = [corner for gate in found.gates for corner in gate.corners[gate.visible]]
        return Prediction(
            {"gates": [gate.to_dict() for gate in found.gates]},
            lambda: {MASKS: to_bytes(found.mask)},
            lambda: draw_rings(paint(rgb, found.mask), corners, max(3, max(rgb.shape) // 160), CORNER_COLOUR),
        )
