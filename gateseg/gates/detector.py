"""From a frame to the gates and their inner edges."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from gateseg.core.errors import InputError
from gateseg.core.images import Image, Size, resize, size_of
from gateseg.gates.outputs import CORNERS, SHAPES
from gateseg.gates.task import TASK
from gateseg.inference.backends import Backend
from gateseg.inference.model import LoadedModel, check_array, model_for
from gateseg.inference.model_info import OUTPUT, without_batch

if TYPE_CHECKING:  # these bring numba, which is slow to import, so they are imported where they are used
    from gateseg.gates.detected import DetectedGate, Sizes
    from gateseg.geometry.camera import Camera
    from gateseg.geometry.pose import Vector

TYPICAL_OPENING = 1.5  # metres


@dataclass(frozen=True)
class Detection:
    """What the detector found in one frame."""

    mask: np.ndarray
    """Confidence in an inner edge, 0 to 1: float32, at the network's output size, over the whole frame."""
    time: float
    """The frame's, in seconds."""
    frame_size: Size
    shapes: set[str] = field(repr=False)
    camera: "Camera | None" = field(repr=False)
    opening: "Sizes | None" = field(repr=False)
    outputs: dict[str, np.ndarray] = field(default_factory=dict, repr=False)
    """The model's other outputs, as it gives them."""
    gravity: "Vector | None" = field(default=None, repr=False)
    """Its direction in camera axes, if that was given."""

    @cached_property
    def gates(self) -> "list[DetectedGate]":
        """The gates, the most confident first. If the model gives only a mask, they are fitted to it."""
        if CORNERS in self.outputs:
            from gateseg.gates.detected import read_gates

            return read_gates(self.outputs, self.frame_size, self.shapes, self.camera, self.opening, self.gravity)
        from gateseg.gates.fitting.gates import FITTED_SHAPES, find_gates

        shapes = self.shapes or FITTED_SHAPES
        return find_gates(self.mask, self.frame_size, shapes, self.camera, self.opening, self.gravity)


class Detector:
    """Runs a model on frames of any size."""

    def __init__(
        self,
        model: LoadedModel | str | Path | None = None,
        camera: "Camera | str | Path | None" = None,
        opening: ArrayLike | None = None,
        threads: int | None = None,
    ) -> None:
        """Load a model file, or by default the bundled `general`.

        With a `camera`, or its calibration file, frames of another shape are refused. With an `opening` as well (width
        and height in metres, or one number for both; by default the model's, if that was measured), gates have poses.
        For gates of several sizes, give a list of pairs.
        """
        if isinstance(camera, str | Path):
            from gateseg.geometry.camera import Camera

            camera = Camera.load(camera)
        given = [] if opening is None else _openings(opening)
        self.model, self.camera = model_for(TASK, model, threads), camera
        self.path, self.info = self.model.path, self.model.info
        designs = self.info.gates
        self.shapes = {design["shape"] for design in designs}
        self.sizes = _sizes(given, designs)
        """What poses are solved for."""
        self.opening = self.sizes if isinstance(self.sizes, tuple) else None
        """The width and height of every gate, if they all have the same."""
        self._wants_gates = bool(camera or given)

    @property
    def backend(self) -> Backend:
        """What runs the model."""
        return self.model.backend

    def warm_up(self) -> None:
        """Run the network once and load every kernel, so that no frame waits for either."""
        self.model.run_blank()
        self._load_kernels()

    def _load_kernels(self) -> None:
        from gateseg.gates.localisation.gate_pose import load_pose_kernels

        if self.camera and self.sizes:
            load_pose_kernels(self.camera)
        if CORNERS not in self.backend.outputs:
            from gateseg.gates.fitting.gates import load_kernels

            load_kernels()

    def __call__(self, rgb: Image, time: float | None = None, gravity: ArrayLike | None = None) -> Detection:
        """Detect in an RGB uint8 frame, (H, W, 3), taken at `time`: by default now, on `time.monotonic`.

        `gravity` points down, in camera axes. It steadies upright gates' poses, and can give one from two corners.
        """
        time, down = monotonic() if time is None else time, None if gravity is None else _direction(gravity)
        return self._detect(self.shrink(rgb), size_of(rgb), time, down)

    def _detect(
        self, image: np.ndarray, frame_size: Size, time: float = 0, gravity: "Vector | None" = None
    ) -> Detection:
        outputs = self.backend.run_all(image)
        mask = without_batch(outputs.pop(OUTPUT))
        if self._wants_gates:  # otherwise they load when `gates` is first read, if it ever is
            self._load_kernels()
        return Detection(mask, time, frame_size, self.shapes, self.camera, self.sizes, outputs, gravity)

    def stages(self) -> dict[str, Callable[[Any], Any]]:
        """Return the steps to time from a frame, each of which takes the last one's result. The last gives the mask.

        Poses are always solved, if need be for a typical camera and gate.
        """
        from gateseg.geometry.camera import Camera

        posing = Detector(self.model, self.camera or Camera.load("fpv"), self.opening or TYPICAL_OPENING)

        def find_gates(detection: Detection) -> np.ndarray:
            _ = detection.gates
            return detection.mask

        return {
            "resize": lambda rgb: (self.shrink(rgb), size_of(rgb)),
            "network": lambda shrunk: posing._detect(*shrunk),
            "gates": find_gates,
        }

    def shrink(self, rgb: Image) -> np.ndarray:
        """Check a frame and bring it to the network's size."""
        check_array(rgb)
        if self.camera:
            self.camera.check_frame(size_of(rgb))
        return resize(rgb, self.model.size)


def _openings(opening: ArrayLike) -> list[tuple[float, float]]:
    with suppress(TypeError, ValueError):
        sides = np.array(opening, float)
        pairs = sides if sides.shape[1:] == (2,) else np.broadcast_to(sides.ravel(), (1, 2))
        if pairs.size and ((pairs > 0) & (pairs < math.inf)).all():
            return list(dict.fromkeys(map(tuple, pairs.tolist())))
    raise InputError(
        "the opening must be a width and a height in metres, both above 0, one number for both, or a list of such "
        f"pairs, not {opening!r}."
    )


def _sizes(given: list[tuple[float, float]], designs: list[dict[str, Any]]) -> "Sizes | None":
    """Return the openings that were given, or else those of each shape whose designs were all measured."""
    if given:
        return given[0] if len(given) == 1 else dict.fromkeys({*SHAPES, *(one["shape"] for one in designs)}, given)
    unknown = {design["shape"] for design in designs if not design.get("measured")}
    known = dict.fromkeys((one["shape"], tuple(one["opening"])) for one in designs if one["shape"] not in unknown)
    if not unknown and len(openings := {opening for _, opening in known}) == 1:
        return openings.pop()
    return {shape: [opening for other, opening in known if other == shape] for shape, _ in known} or None


def _direction(gravity: ArrayLike) -> "Vector":
    with suppress(TypeError, ValueError):
        x, y, z = np.array(gravity, float).ravel().tolist()
        if 0 < (length := math.hypot(x, y, z)) < math.inf:
            return x / length, y / length, z / length
    raise InputError(
        f"gravity must be three numbers that point down in camera axes, such as (0, 1, 0), not {gravity!r}."
    )
