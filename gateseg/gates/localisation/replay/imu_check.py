"""Checks a gyro against the picture, in which far gates move mostly because the camera turns."""

from collections import deque
from itertools import permutations, product

import numpy as np
from scipy.integrate import cumulative_trapezoid

from gateseg.gates.detector import Detection
from gateseg.gates.localisation.tracker import TrackedGate
from gateseg.geometry.camera import Camera
from gateseg.geometry.pose import Pose

MAX_PAIRS, MIN_PAIRS = 1500, 60  # of one gate in two frames
PAIR_SECONDS = 0.06, 0.25  # between those. Over less, the corners' noise hides the motion.
LAGS = np.arange(-2, 2.001, 0.01)  # s
MIN_LAG = 0.03  # s. The filter finds a smaller one by itself.
MIN_GAIN = 1.3  # by which another reading of the gyro must cut the given one's misfit
_AXIS_SWAPS = [
    swap
    for order, signs in product(permutations(range(3)), product((1, -1), repeat=3))
    if np.linalg.det(swap := np.eye(3)[list(order)] * np.array(signs)[:, None]) > 0
]


class GyroCheck:
    """Collects how tracked gates moved, and then finds the clock, axes and unit with which the gyro agrees."""

    def __init__(self, camera: Camera, mount: Pose) -> None:
        self.camera, self.mount = camera, mount
        self._last: dict[int, tuple[float, np.ndarray]] = {}
        self._pairs: deque[tuple[float, ...]] = deque(maxlen=MAX_PAIRS)

    def add(self, detection: Detection, gates: list[TrackedGate], time: float) -> None:
        """Take a frame's gates. `time` is on the IMU's clock, as far as that is known."""
        self._last = {key: seen for key, seen in self._last.items() if time - seen[0] <= PAIR_SECONDS[1]}
        for tracked in gates:
            before = self._last.get(tracked.id)
            if before and time - before[0] < PAIR_SECONDS[0]:
                continue
            centre = tracked.gate.corners.mean(0) * self.camera.width / detection.frame_size[0]
            (ray,), (valid,) = self.camera.unproject(centre)
            if valid:
                self._last[tracked.id] = time, self.mount.rotation @ ray
                if before:
                    self._pairs.append((before[0], time, *before[1], *self._last[tracked.id][1]))

    def fault(self, samples: np.ndarray) -> str | None:
        """Return what is wrong with an IMU's samples, (N, 7), if another reading of them fits far better."""
        if len(self._pairs) < MIN_PAIRS:
            return None
        pairs, angles = np.array(self._pairs), cumulative_trapezoid(samples[:, 1:4], samples[:, 0], axis=0, initial=0)
        rays, moves = (pairs[:, 2:5] + pairs[:, 5:]) / 2, pairs[:, 5:] - pairs[:, 2:5]

        def turns(lag: float) -> np.ndarray:
            ends = np.stack([np.interp(pairs[:, :2] + lag, samples[:, 0], column) for column in angles.T], -1)
            return ends[:, 1] - ends[:, 0]

        def misfit(turned: np.ndarray) -> float:
            return float(np.median(np.linalg.norm(moves + np.cross(turned, rays), axis=1)))

        given = turns(0)
        readings = [
            (misfit(turns(lag)), f"its clock is {lag:+.2f} s from the frames'. Add that to --time-offset")
            for lag in LAGS[np.abs(LAGS) >= MIN_LAG]
        ]
        for swap in _AXIS_SWAPS:
            axes = ", ".join(f"{'-' * int(row.sum() < 0)}{'xyz'[np.abs(row).argmax()]}" for row in swap)
            cause = f"its axes are not those of --mount, whose x, y and z are its {axes}. Give the mount in its axes"
            readings.append((misfit(given @ swap.T), cause))
        readings.append((misfit(np.radians(given)), "it is in degrees a second. Name its columns gyro_x [deg/s], ..."))
        least, cause = min(readings)
        return cause if MIN_GAIN * least < misfit(given) and least < misfit(0 * given) else None
