"""From a frame to thrust and body rates."""

import copy
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from gateseg.core.errors import InputError
from gateseg.core.images import Image, size_of, to_bytes
from gateseg.core.progress import log
from gateseg.flight.commands import Command
from gateseg.gates.detector import Detector
from gateseg.inference.cameras import check_shape
from gateseg.inference.model import LoadedModel
from gateseg.racing.pairing import check_gates, check_inputs, match_cameras
from gateseg.racing.policy_file import MASK_SIDE, PAST_ACTIONS, Policy, command_scale, hover_action


class Pilot:
    """A detector and a policy. Each step is one tick of the policy, so the caller keeps to `rate_hz`."""

    def __init__(
        self, detector: Detector | str | Path | None = None, policy: Policy | str | Path | None = None
    ) -> None:
        """Take each as an object, a file or a bundled name, and refuse a pair that does not belong together.

        Frames are taken to be from the detector's `camera`, or else the one it was trained for, or else the policy's.
        """
        self.detector = detector if isinstance(detector, Detector) else Detector(detector)
        self.policy = policy if isinstance(policy, Policy) else Policy(policy)
        self.model = self.detector.model
        check_inputs(self.policy)
        check_gates(self.detector, self.policy)
        info, race = self.detector.info, self.policy.info.race
        camera = asdict(self.detector.camera) if self.detector.camera else info.camera or race["camera"]
        self.frame_size = camera["width"], camera["height"]
        self.rate_hz = self.policy.info.rate_hz
        self._reprojection = match_cameras(camera, size_of(self.detector.model.run_blank()), self.detector, self.policy)
        self._scale = np.transpose(command_scale(race["airframe"])).tolist()
        self.reset()
        with suppress(FloatingPointError):  # which the first real step will raise
            self.step(np.zeros((*self.frame_size[::-1], 3), np.uint8))  # each stage's first run is its slowest
        self.reset()

    def reset(self) -> None:
        """Clear the recurrent state, and fill the action history as for a hover."""
        self.policy.reset()
        self._actions: list[float] = hover_action(self.policy.info.race["airframe"]).tolist() * PAST_ACTIONS

    def clone(self) -> "Pilot":
        """Return a pilot for another drone, which shares the networks and has its own recurrent state."""
        other = copy.copy(self)
        other.policy = copy.copy(self.policy)
        other.reset()
        return other

    twin = clone  # its released name

    def step(self, rgb: Image) -> Command:
        """Run both networks on an RGB uint8 frame, (H, W, 3)."""
        return self.act(self.see(rgb))

    def see(self, rgb: Image) -> np.ndarray:
        """Return the policy's view of a frame: uint8, (84, 84), where 255 is a certain edge."""
        return self.reduce(self.detector.backend.run(self.shrink(rgb)))

    def stages(self) -> dict[str, Callable[[Any], Any]]:
        """Return the detector's stages, gates and poses too, and then the rest of `step`."""
        return self.detector.stages() | {"mask": self.reduce, "policy": self.act}

    def shrink(self, rgb: Image) -> np.ndarray:
        """Check a frame and bring it to the detector's size: the first stage of `see`."""
        image = self.detector.shrink(rgb)
        check_shape(size_of(rgb), self.frame_size)
        return image

    def reduce(self, confidence: np.ndarray) -> np.ndarray:
        """Bring a detector's mask to the policy's camera and size: the last stage of `see`."""
        if self._reprojection:
            confidence = self._reprojection.image(confidence)
        mask = cv2.resize(confidence, (MASK_SIDE, MASK_SIDE), interpolation=cv2.INTER_AREA)
        if not math.isfinite(cv2.sumElems(mask)[0]):  # as bytes, it would pass for a frame with no gate
            raise FloatingPointError(f"{self.detector.path}: the detector's output is not finite.")
        return to_bytes(mask)

    def act(self, mask: np.ndarray) -> Command:
        """Run the policy on a mask as `see` gives it. A command that is not finite raises `FloatingPointError`."""
        if not isinstance(mask, np.ndarray) or mask.dtype != np.uint8 or mask.shape != (MASK_SIDE, MASK_SIDE):
            got = f"{mask.dtype} {mask.shape}" if isinstance(mask, np.ndarray) else type(mask).__name__
            raise InputError(f"a mask must be a uint8 array of shape ({MASK_SIDE}, {MASK_SIDE}), not {got}.")
        action = self._run(mask)  # a list: NumPy calls are slow after the networks have evicted the CPU's cache
        if not math.isfinite(sum(action)):
            raise FloatingPointError(f"{self.policy.path}: the policy's output is not finite.")
        action = [min(max(value, -1.0), 1.0) for value in action]
        self._actions = action + self._actions[:-4]
        thrust, *rates = (gain * value + offset for (gain, offset), value in zip(self._scale, action, strict=True))
        return Command(thrust, np.array(rates))

    def _run(self, mask: np.ndarray) -> list[float]:
        return self.policy({"mask": mask[None, None], "actions": np.array([self._actions], np.float32)})[0].tolist()


def benchmark(model: LoadedModel, policy: str | None = None) -> Detector | Pilot:
    """Return what to time: the detector with a policy, or alone where the default one does not suit it."""
    detector = Detector(model)
    if policy == "none":
        return detector
    try:
        return Pilot(detector, policy)
    except InputError as error:
        if policy:
            raise
        log.warning("Timing only as far as the gates. %s", error)
        return detector
