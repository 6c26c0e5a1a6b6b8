"""What `predict` makes of a frame with a detector."""

from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from gateseg.core.errors import InputError
from gateseg.core.images import Image, to_bytes
from gateseg.gates.detector import Detector
from gateseg.gates.prelabels import prelabel_writer
from gateseg.inference.model import LoadedModel
from gateseg.inference.predict import MASKS, Prediction, Predictor
from gateseg.io.drawing import draw_rings, paint

if TYPE_CHECKING:
    from gateseg.gates.detected import DetectedGate
    from gateseg.gates.localisation.replay.run import Replay
    from gateseg.geometry.camera import Camera

GATE_COLOUR = 255, 230, 0


class GatePredictor(Predictor):
    """The mask and the gates and, with a track, the drone's pose in it."""

    suffix, summary = "gates", "{gates} gates in {frames} frames: {out}"

    def __init__(
        self,
        model: LoadedModel,
        camera: "Camera | None",
        video: bool,
        opening: list[tuple[float, float]] | None = None,
        prelabels: bool = False,
        track: "Replay | None" = None,
    ) -> None:
        super().__init__(model, camera, video)
        if opening and not camera:
            raise InputError("--opening is for poses, which also need a calibration. Give one with --camera.")
        self.detector, self.totals["gates"], self.replay = Detector(model, camera, opening), 0, track
        if prelabels:
            self.extras["prelabels"] = prelabel_writer
        if track:
            self.summary = "{gates} gates in {frames} frames, and the drone's pose in {localised}: {out}"
            self.by_products, self.inputs = track.writers(), track.inputs

    def __call__(self, rgb: Image, time: float | None = None) -> Prediction:
        found = self.detector(rgb, time)
        self.totals["gates"] += len(found.gates)
        prediction = Prediction(
            {"gates": [gate.to_dict() for gate in found.gates]},
            lambda: {MASKS: to_bytes(found.mask)},
            lambda: draw_gates(paint(np.asarray(rgb), found.mask), found.gates),
        )
        return self.replay.extend(prediction, found) if self.replay else prediction

    def finish(self) -> dict[str, Any]:
        return self.totals | (self.replay.finish() if self.replay else {})


def draw_gates(picture: np.ndarray, gates: "list[DetectedGate]") -> np.ndarray:
    """Draw each gate's outline, with a ring on each corner that was seen, in place."""
    radius = max(3, max(picture.shape) // 160)
    for gate in gates:
        outline = gate.outline().clip(-(2**14), 2**14).round().astype(np.int32)
        cv2.polylines(picture, [outline], True, GATE_COLOUR, max(1, radius // 4), cv2.LINE_AA)
        draw_rings(picture, list(gate.corners[gate.visible]), radius, GATE_COLOUR)
    return picture
