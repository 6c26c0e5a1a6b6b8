"""From a frame to the gates' inner edges."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING

import numpy as np

from gateseg.core.errors import InputError
from gateseg.core.images import Size, resize, size_of
from gateseg.runtime.model import LoadedModel, check_array, model_for
from gateseg.runtime.model_info import GATE_EDGES

if TYPE_CHECKING:  # these bring numba, which is slow to import, so they wait until they are used
    from gateseg.geometry.camera import Camera
    from gateseg.runtime.gates import DetectedGate


@dataclass(frozen=True)
class Detection:
    """What the detector found in one frame."""

    mask: np.ndarray
    """Confidence in an inner edge, 0 to 1: float32, at the network's output size, over the whole frame."""
    time: float
    """The frame's, in seconds."""
    frame_size: Size
    detector: "Detector" = field(repr=False)

    @cached_property
    def gates(self) -> "list[DetectedGate]":
        """The gates, the most confident first. They are worked out from the mask when first asked for."""
        from gateseg.runtime.gates import find_gates

        detector = self.detector
        return find_gates(self.mask, self.frame_size, detector.shapes, detector.camera, detector.opening)


class Detector:
    """Runs a model on frames of any size."""

    def __init__(
        self,
        model: LoadedModel | str | Path | None = None,
        camera: "Camera | str | Path | None" = None,
        opening: tuple[float, float] | None = None,
        threads: int | None = None,
    ) -> None:
        """Load a model file, or by default the bundled `general`.

        With a `camera`, or its calibration file, frames of another shape are refused. With an `opening` as well (width
        and height in metres; by default the model's, if that was measured), gates have poses.
        """
        if isinstance(camera, str | Path):
            from gateseg.geometry.camera import Camera

            camera = Camera.load(camera)
        if opening is not None and not (np.shape(opening) == (2,) and all(0 < side < math.inf for side in opening)):
            raise InputError(f"the opening must be a width and a height in metres, both above 0, not {opening}.")
        self.model, self.camera = model_for(GATE_EDGES, model, threads), camera
        self.path, self.backend, self.info = self.model.path, self.model.backend, self.model.info
        designs = self.info.gates
        self.shapes = {design["shape"] for design in designs} or {"rectangle", "round"}
        openings = {tuple(design["opening"]) if design.get("measured") else None for design in designs}
        self.opening = opening if opening is not None or len(openings) != 1 else openings.pop()

    def __call__(self, rgb: np.ndarray, time: float | None = None) -> Detection:
        """Detect in an RGB uint8 frame, (H, W, 3), taken at `time`: by default now, on `time.monotonic`."""
        time = monotonic() if time is None else time
        return Detection(self.backend.run(self.shrink(rgb)), time, size_of(rgb), self)

    def shrink(self, rgb: np.ndarray) -> np.ndarray:
        """Check a frame and bring it to the network's size."""
        check_array(rgb)
        if self.camera:
            self.camera.check_frame(size_of(rgb))
        return resize(rgb, self.model.size)
