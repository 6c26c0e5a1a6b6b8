"""Random racing lines through a scene's gates, and a quadrotor's position, attitude and body rates on them."""

import math
from dataclasses import dataclass
from random import Random

import numpy as np
from scipy.interpolate import CubicHermiteSpline
from scipy.spatial.transform import Rotation

from gateseg.core.errors import InputError
from gateseg.geometry.camera import Camera
from gateseg.geometry.gates import PlacedGate
from gateseg.geometry.pose import CAMERA_IN_BODY, Pose, Shot, rotation
from gateseg.render.bvh import PACKET, free_distances
from gateseg.render.pbr_scene import PbrScene

GRAVITY = 9.81
DRAG = 0.45  # deceleration over speed, per second
MAX_SPIN = 10.0  # rad/s
CLEARANCE = 0.12  # the fewest metres from the camera to anything
RUN_UP = 6.0  # metres before the first gate of a track that is not a loop
ATTEMPTS = 300

_AROUND = np.random.default_rng(0).normal(size=(PACKET, 3))
_AROUND /= np.linalg.norm(_AROUND, axis=1, keepdims=True)


@dataclass(frozen=True)
class FlightRanges:
    """How a track is flown and filmed. Each pair is a range to draw from."""

    cyclic: bool
    speed: tuple[float, float]
    exposure: tuple[float, float]
    readout: tuple[float, float]


def _crossing(rng: Random, gate: PlacedGate) -> tuple[np.ndarray, np.ndarray]:
    """Return where a line goes through a gate, and which way."""
    width, height = gate.gate.opening
    point = gate.pose.apply(np.array([0, rng.uniform(-0.28, 0.28) * width, rng.uniform(-0.28, 0.28) * height]))
    return point, gate.pose.rotation @ rotation(rng.gauss(0, 0.25), rng.gauss(0, 0.1))[:, 0]


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / (np.linalg.norm(vector) + 1e-12)


class _Leg:
    """A random spline from one gate to the next, whose parameter runs from 0 to 1."""

    def __init__(self, rng: Random, last: PlacedGate | None, gate: PlacedGate, speed: float) -> None:
        end, arrival = _crossing(rng, gate)
        start, departure = _crossing(rng, last) if last else (end - RUN_UP * arrival, arrival)
        reach = max(float(np.linalg.norm(end - start)), 3.0) * rng.uniform(0.8, 1.4)
        self.line = CubicHermiteSpline([0, 1], [start, end], [departure * reach, arrival * reach])
        self.speed, self.max_lateral = speed, speed * rng.uniform(0.2, 2)  # m/s and m/s2
        self.target, self.look_ahead = end + arrival, rng.uniform(0.2, 1)

    def state(self, share: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the velocity, and the attitude whose thrust gives the line's acceleration there."""
        first, second = self.line(share, 1), self.line(share, 2)
        way = _unit(first)
        bend = (second - way * (second @ way)) / (first @ first)
        speed = (self.speed**-4 + (np.linalg.norm(bend) / self.max_lateral) ** 2) ** -0.25
        up = _unit(speed**2 * bend + DRAG * speed * way + [0, 0, GRAVITY])
        # Pilots turn the nose towards the next gate before the line gets there.
        left = _unit(
            np.cross(up, (1 - self.look_ahead) * way + self.look_ahead * _unit(self.target - self.line(share)))
        )
        return speed * way, np.column_stack([np.cross(left, up), left, up])


def racing_shot(rng: Random, scene: PbrScene, camera: Camera, ranges: FlightRanges) -> Shot:
    """Return a moment on a random line between two gates, clear of everything and in sight of one of them."""
    gates = scene.gates
    for _ in range(ATTEMPTS):
        number = rng.randrange(len(gates))
        last = gates[number - 1] if number or (ranges.cyclic and len(gates) > 1) else None
        leg, share = _Leg(rng, last, gates[number], rng.uniform(*ranges.speed)), rng.random() ** 0.8
        position = leg.line(share)
        in_sight = free_distances(scene.bvh, position, leg.line([0, 1]) - position).max() > 1
        if in_sight and free_distances(scene.bvh, position, _AROUND).min() > CLEARANCE:
            break
    else:
        raise InputError(
            "there is no room to fly between the gates. Check the track against the venue's axes and scale"
        )
    (velocity, attitude), step = leg.state(share), 1e-3
    seconds = np.linalg.norm(leg.line(share + step) - position) / np.linalg.norm(velocity)
    spin = Rotation.from_matrix(leg.state(share + step)[1] @ attitude.T).as_rotvec() / seconds
    spin += [rng.gauss(0, 0.08 * leg.speed) for _ in range(3)]  # corrections and buffeting
    spin *= min(1, MAX_SPIN / np.linalg.norm(spin))
    tilt = math.atan(DRAG * leg.speed / GRAVITY) + rng.gauss(0.03, 0.1)  # faster pilots tilt their cameras further up
    mount = rotation(rng.gauss(0, 0.12), -tilt, rng.gauss(0, 0.06)) @ CAMERA_IN_BODY
    timing = rng.uniform(*ranges.exposure), rng.uniform(*ranges.readout)
    return Shot(camera, Pose(position, attitude @ mount), velocity, spin, *timing)
