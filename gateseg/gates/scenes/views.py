"""Random lenses, and the places, attitudes and speeds from which a racing drone sees gates."""

import math
from random import Random

import numpy as np

from gateseg.core.images import Size
from gateseg.gates.scenes.halls import Hall
from gateseg.geometry.camera import Camera
from gateseg.geometry.pose import CAMERA_IN_BODY, Pose, Shot, rotation
from gateseg.render.textures.patterns import log_uniform

# Each kind of view's probability, and its range of distances from the gate in gate widths
VIEWS = {
    "far": (0.17, (3.0, 8.0)),
    "approach": (0.53, (1.1, 3.2)),
    "close": (0.15, (0.6, 1.2)),
    "through": (0.04, (0.05, 0.6)),
    "behind": (0.08, (0.9, 5.0)),
    "away": (0.03, (1.0, 6.0)),
}
LINED_UP_SHARE = 0.55  # of views, with the next gate in or just beside the opening
OBLIQUE_SHARE = 0.17  # of views, from so far to one side that the gate is up to three times as tall as it is wide


def random_camera(rng: Random, size: Size) -> Camera:
    """Return a lens from a 50 degree pinhole to a 175 degree fisheye, its frame stretched to `size`."""
    aspect = rng.choice([1, 1, 4 / 3, 4 / 3, 1.5, 16 / 9, 16 / 9, 2])
    view = math.radians(rng.uniform(55, 95) if rng.random() < 0.3 else rng.triangular(50, 175, 95))
    alpha = min(rng.uniform(0, 0.65) + max(view - 1.7, 0) * 0.6, 0.62) if view > 1.7 or rng.random() < 0.6 else 0.0
    edge = math.sin(view / 2) / (alpha + (1 - alpha) * math.cos(view / 2))  # where that angle lands, at focal length 1
    width, height = size
    fx = width / 2 / edge
    cx, cy = (side * (0.5 + rng.gauss(0, 0.015)) - 0.5 for side in size)
    return Camera("double-sphere", width, height, fx, fx * aspect * height / width, cx, cy, alpha=alpha)


def random_shot(
    rng: Random, hall: Hall, camera: Camera, exposure: tuple[float, float], readout: tuple[float, float]
) -> Shot:
    """Return a camera's pose and motion near one of the hall's gates."""
    gates = hall.scene.gates
    number = min(rng.randrange(len(gates)), rng.randrange(len(gates)))  # early gates have more behind them
    gate = gates[number]
    kind = rng.choices(list(VIEWS), [share for share, _ in VIEWS.values()])[0]
    half_x, half_y = (
        math.atan(side / 2 * (1 + camera.xi) / f) for side, f in ((camera.width, camera.fx), (camera.height, camera.fy))
    )
    # Distances are for a lens of 90 degrees. A narrower one stands back, and a fisheye comes closer.
    distance = (
        log_uniform(rng, *VIEWS[kind][1])
        * max(gate.gate.opening)
        * (min(max(1 / math.tan((half_x + half_y) / 2), 0.65), 2) if kind != "through" else 1)
    )
    bearing, climb = min(max(rng.gauss(0, 0.45), -1.25), 1.25), rng.gauss(0.03, rng.choice([0.12, 0.12, 0.3]))
    if rng.random() < OBLIQUE_SHARE:
        bearing = rng.choice([-1, 1]) * rng.uniform(0.7, 1.27)
    elif gates[number + 1 :] and rng.random() < LINED_UP_SHARE:
        ahead, aside, _ = gate.pose.inverse().apply(gates[number + 1].pose.position)
        if abs(aside) < 2 * abs(ahead):  # and not side by side
            bearing = rng.gauss(-math.atan2(aside, abs(ahead)), rng.choice([0.15, 0.3]))
    offset = distance * np.array([-math.cos(bearing), math.sin(bearing), climb])
    if kind == "through":
        offset[1:] = [rng.uniform(-0.35, 0.35) * side for side in gate.gate.opening]
    offset[0] -= gate.gate.depth / 2
    if kind == "behind":
        offset[0] = -offset[0]
    margin = hall.unit * np.array([0.3, 0.3, 0.1])
    position = gate.pose.apply(offset).clip(hall.low + margin, hall.high - margin)

    heading = gate.pose.rotation[:, 0] if kind == "through" else gate.pose.position - position
    heading = heading / np.linalg.norm(heading)
    yaw = math.atan2(heading[1], heading[0]) + (rng.uniform(1.5, math.tau - 1.5) if kind == "away" else 0)
    aim = 0.4 if kind == "close" and rng.random() < 0.6 else 1  # or a gate this near is hardly ever whole
    pitch = -math.asin(heading[2]) + aim * rng.gauss(-0.05, 0.4) * half_y
    roll = rng.gauss(0, rng.choice([0.04, 0.08, 0.2, 0.5]))
    attitude = rotation(yaw + aim * rng.gauss(0, 0.45) * half_x, pitch, roll)

    speed_share = rng.choice([0.05, 0.15, rng.random()])  # from a hover to full racing speed
    velocity = speed_share * 7 * hall.unit * (heading + [rng.gauss(0, 0.3) for _ in range(3)])
    spin = speed_share * np.array([rng.gauss(0, 2) for _ in range(3)])
    pose = Pose(position, attitude @ CAMERA_IN_BODY)
    return Shot(camera, pose, velocity, spin, rng.uniform(*exposure), rng.uniform(*readout))
