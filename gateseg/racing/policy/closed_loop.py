"""The whole system in one loop: each simulated drone's camera is rendered, and a `Pilot` flies by the pictures."""

import copy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from gateseg.core.jit import kernel
from gateseg.gates.detector import Detector
from gateseg.geometry.pose import Pose, Shot, along, cross, scaled
from gateseg.racing.pilot import Pilot
from gateseg.racing.policy.race_hall import RaceHall
from gateseg.racing.policy_file import Policy, command_scale
from gateseg.racing.sim.episode import DT, FLYING
from gateseg.racing.sim.masks import picture
from gateseg.racing.sim.observations import camera_at, frame_age
from gateseg.racing.sim.observer import with_focal_error
from gateseg.racing.sim.simulator import Simulator
from gateseg.render.raycast.tracer import render

EXPOSURE, READOUT = 0.004, 0.012  # seconds: our assumption of an FPV camera in a well-lit hall
RAYS_PER_PIXEL = 2  # the fewest that give motion blur


class ClosedLoop:
    """Gives a simulator's drones their actions, for one flight each. They see nothing but the rendered frames."""

    def __init__(self, simulator: Simulator, detector: str | Path | None, policy: Policy, seed: int = 0) -> None:
        """Take a simulator that has just been reset. The `seed` chooses the hall."""
        race, self.simulator = simulator.race, simulator
        # One thread for each network, since it is the drones that are spread over the cores.
        pilot = Pilot(Detector(detector, race.camera, threads=1), copy.copy(policy))
        self.pilots = [pilot.clone() for _ in simulator.drones]
        # The smallest frame of the camera's shape that the detector need not enlarge.
        info, (width, height) = pilot.detector.info, race.camera.size
        shrink = min(max(info.width / width, info.height / height), 1)
        self.camera = race.camera.resized((2 * round(width * shrink / 2), 2 * round(height * shrink / 2)))
        hall = RaceHall(simulator.gates, seed, race.track.obstacles)
        self.scenes = [hall.scene(simulator.placed_gates(drone)) for drone in range(len(simulator.drones))]
        self._cameras = [with_focal_error(self.camera, factor) for factor in simulator.drones["focal_length"]]
        self.view = np.empty((0, 0, 3), np.uint8)
        """The first drone's latest frame, beside the mask that its policy was given."""
        self._gain, self._offset = command_scale(race.airframe.record())
        self._workers = ThreadPoolExecutor(cv2.getNumberOfCPUs())

    def shots(self) -> list[Shot]:
        """Return each drone's camera at the moment that its newest frame was taken."""
        simulator = self.simulator
        motions = _camera_motions(simulator.drones, simulator.rng)
        return [
            Shot(camera, Pose(position, np.column_stack(axes)), velocity, spin, EXPOSURE, READOUT)
            for camera, (position, velocity, spin, *axes) in zip(self._cameras, motions, strict=True)
        ]

    def __call__(self) -> np.ndarray:
        """Return the actions, (N, 4), for the simulator's next step."""
        shots, actions = self.shots(), np.zeros((len(self.pilots), 4), np.float32)

        def fly(number: int) -> None:
            frame, pilot = render(self.scenes[number], shots[number], RAYS_PER_PIXEL), self.pilots[number]
            mask = pilot.see(frame)
            command = pilot.act(mask)
            actions[number] = ([command.thrust, *command.body_rates] - self._offset) / self._gain
            if number == 0:
                self.view = np.hstack([frame, picture(mask, len(frame))])

        list(self._workers.map(fly, np.flatnonzero(self.simulator.outcomes == FLYING)))
        return actions


@kernel
def _camera_motions(drones: np.ndarray, rng: Any) -> np.ndarray:
    """Return each camera's position, linear and angular velocity and axes in the world, (N, 6, 3), at its frame."""
    motions = np.empty((len(drones), 6, 3))
    for n in range(len(drones)):
        age = frame_age(drones[n], rng)
        position, axes = camera_at(drones[n], age)
        newer = max(age - DT / 2, 0.0)
        (start, before), (end, after) = camera_at(drones[n], newer + DT), camera_at(drones[n], newer)
        spin = 0.0, 0.0, 0.0
        for k in range(3):  # over a small turn, the axes' cross products add up to twice its rotation vector
            spin = along(spin, cross(before[k], after[k]), 0.5 / DT)
        for row, vector in enumerate(
            (position, scaled(along(end, start, -1.0), 1 / DT), spin, axes[0], axes[1], axes[2])
        ):
            motions[n, row, 0], motions[n, row, 1], motions[n, row, 2] = vector
    return motions
