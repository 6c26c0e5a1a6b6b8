"""The observations that come from the simulator's state. A network gets each record as a flat float32 vector.

For N drones and G gates, `drones` is (N,) DRONE, `solids` is (G,) and `gate_instances` is (N, G).
"""

import math
from typing import Any

import numpy as np

from gateseg.core.jit import inlined, kernel
from gateseg.geometry.lens import FX, FY, HEIGHT, WIDTH, XI, project_point
from gateseg.geometry.pose import Axes, Vector, along, dot, minus, norm, scaled, times, to_local, to_world, vector_at
from gateseg.racing.sim.collisions import flown
from gateseg.racing.sim.episode import DT, gate_centre, gate_normal, write
from gateseg.racing.sim.quadrotor import axes_of, four_at, quadratic_loads

FRAME_JITTER = 0.008  # s, by which a frame's age varies, since the camera is not synchronised with the commands
ROI_SWITCH = 1.6  # opening heights from a gate, within which it is too late to steer and the ROI moves to the next
MAX_ROI_LOG_WIDTH = 0.7

STATE_OBSERVATION = np.dtype(
    [
        ("position", "f4", 3),  # m
        ("forward", "f4", 3),  # the body's x axis
        ("left", "f4", 3),  # and its y axis
        ("velocity", "f4", 3),  # m/s
        ("body_rates", "f4", 3),  # rad/s
        ("gate_phase", "f4", 2),
        ("next_gate", "f4", 3),  # m from the drone
    ]
)
"""The paper's state, in world axes. Policy files depend on the order of the fields."""
PRIVILEGED = np.dtype(
    [
        ("next_gate", "f4", 3),  # its centre, from the drone
        ("next_normal", "f4", 3),
        ("following_gate", "f4", 3),  # the centre of the gate after it, from the next gate
        ("following_normal", "f4", 3),
        ("up", "f4", 3),
        ("velocity", "f4", 3),
        ("body_rates", "f4", 3),
        ("angular_acceleration", "f4", 3),  # that the rotors' torque gives
        ("height", "f4"),
        ("thrust", "f4"),  # of the rotors, over the mass
        ("thrust_to_mass_error", "f4"),  # of this drone's randomisation
        ("command_delay", "f4"),
        ("gate_phase", "f4", 2),
        # The lengths below saturate, so that centimetres matter near a gate and tens of metres stay in range.
        ("cross_track_error", "f4", 3),  # from the drone to the next gate's axis
        ("cross_track_velocity", "f4", 3),
        ("gate_direction", "f4", 3),
        ("along_track_distance", "f4"),  # to the next gate's plane
    ]
)
"""The teacher's observation, in body axes and scaled to about 1. Policy files depend on the order of the fields."""


def flatten(records: np.ndarray) -> np.ndarray:
    """View (N,) observation records as (N, size) float32."""
    return records.view(np.float32).reshape(len(records), -1)


def size(record: np.dtype) -> int:
    """Return how many numbers an observation record, or one of its fields, holds."""
    return record.itemsize // np.dtype(np.float32).itemsize


def columns(record: np.dtype, name: str) -> slice:
    """Return where a field lies in the flattened record."""
    names = record.names or ()
    first = sum(size(record[earlier]) for earlier in names[: names.index(name)])
    return slice(first, first + size(record[name]))


@inlined
def frame_age(drone: Any, rng: Any) -> float:
    """Draw the age of the newest frame, in seconds."""
    return max(drone.video_delay + FRAME_JITTER * (rng.random() - 0.5), 0.0)


@inlined
def camera_at(drone: Any, age: float) -> tuple[Vector, Axes]:
    """Return the camera's position and axes `age` seconds ago, interpolated in the drone's pose history."""
    newer = int(age / DT)
    a, b, share = drone.poses[newer], drone.poses[newer + 1], age / DT - newer
    position = along(vector_at(a.position, 0), minus(vector_at(b.position, 0), vector_at(a.position, 0)), share)
    x, y, z = along(vector_at(a.attitude, 0), minus(vector_at(b.attitude, 0), vector_at(a.attitude, 0)), share)
    body, mount = axes_of((x, y, z, a.attitude[3] + share * (b.attitude[3] - a.attitude[3]))), drone.mount
    return along(position, to_world(body, vector_at(drone.camera_offset, 0)), 1.0), (
        to_world(body, vector_at(mount, 0)),
        to_world(body, vector_at(mount, 3)),
        to_world(body, vector_at(mount, 6)),
    )


@inlined
def refocus(out: np.ndarray, lens: np.ndarray, drone: Any) -> None:
    """Give a copy of a lens one drone's focal length."""
    out[FX], out[FY] = lens[FX] * drone.focal_length, lens[FY] * drone.focal_length


@inlined
def _gate_phase(drone: Any, distance: float, gates: int) -> tuple[float, float]:
    """Return the paper's equations 1 and 2: the gate index, made continuous across a pass, as a cosine and a sine."""
    index = drone.gate + 2 / (1 + math.exp(5 * distance))
    return math.exp(-index) + math.cos(math.tau * index / gates), math.exp(-index) + math.sin(math.tau * index / gates)


@inlined
def _write_alignment(out: Any, axes: Axes, ahead: Vector, normal: Vector, velocity: Vector) -> None:
    """Fill in how a drone lies and moves relative to the axis of a gate that is `ahead` of it."""
    depth = dot(ahead, normal)
    aside, drift = along(ahead, normal, -depth), along(velocity, normal, -dot(velocity, normal))
    write(out.cross_track_error, to_local(axes, scaled(aside, 2 / (1 + norm(aside)))))
    write(out.cross_track_velocity, to_local(axes, scaled(drift, 0.3)))
    write(out.gate_direction, to_local(axes, scaled(ahead, 2 / (2 + norm(ahead)))))
    out.along_track_distance = 2 * depth / (2 + abs(depth))


@kernel
def states(solids: np.ndarray, drones: np.ndarray, gate_instances: np.ndarray) -> np.ndarray:
    """Return (N,) STATE_OBSERVATION."""
    records = np.empty(len(drones), STATE_OBSERVATION)
    for n in range(len(drones)):
        out, state = records[n], drones[n].state
        position, axes = vector_at(state.position, 0), axes_of(four_at(state.attitude, 0))
        ahead = minus(gate_centre(solids, gate_instances[n], drones[n].gate), position)
        write(out.position, position)
        write(out.forward, axes[0])
        write(out.left, axes[1])
        write(out.velocity, vector_at(state.velocity, 0))
        write(out.body_rates, vector_at(state.body_rates, 0))
        write(out.gate_phase, _gate_phase(drones[n], norm(ahead), flown(solids)))
        write(out.next_gate, ahead)
    return records


@kernel
def privileged(
    model: Any, rules: Any, solids: np.ndarray, drones: np.ndarray, gate_instances: np.ndarray
) -> np.ndarray:
    """Return (N,) PRIVILEGED."""
    records = np.empty(len(drones), PRIVILEGED)
    for n in range(len(drones)):
        out, drone, state = records[n], drones[n], drones[n].state
        position, axes = vector_at(state.position, 0), axes_of(four_at(state.attitude, 0))
        centre = gate_centre(solids, gate_instances[n], drone.gate)
        normal = gate_normal(solids, gate_instances[n], drone.gate)
        following, following_normal = along(centre, normal, 5), normal  # past the last gate, straight on
        if rules.cyclic or drone.gate + 1 < flown(solids):
            following = gate_centre(solids, gate_instances[n], drone.gate + 1)
            following_normal = gate_normal(solids, gate_instances[n], drone.gate + 1)
        ahead, velocity = minus(centre, position), vector_at(state.velocity, 0)
        thrust, torque = quadratic_loads(model, four_at(state.rotor_speeds, 0))
        per_torque = 0.02 / model.inertia[0], 0.02 / model.inertia[1], 0.02 / model.inertia[2]
        write(out.next_gate, scaled(to_local(axes, ahead), 0.5))
        write(out.next_normal, to_local(axes, normal))
        write(out.following_gate, scaled(to_local(axes, minus(following, centre)), 0.25))
        write(out.following_normal, to_local(axes, following_normal))
        write(out.up, to_local(axes, (0.0, 0.0, 2.0)))
        write(out.velocity, scaled(to_local(axes, velocity), 0.3))
        write(out.body_rates, scaled(vector_at(state.body_rates, 0), 0.3))
        write(out.angular_acceleration, times(torque, per_torque))
        out.height = position[2] - 2
        out.thrust = thrust / model.mass / 10 - 2
        out.thrust_to_mass_error = 5 * (drone.variation.thrust / drone.variation.mass - 1)
        out.command_delay = 20 * drone.command_delay
        write(out.gate_phase, _gate_phase(drone, norm(ahead), flown(solids)))
        _write_alignment(out, axes, ahead, normal, velocity)
    return records


@kernel
def gate_rois(
    rules: Any, solids: np.ndarray, drones: np.ndarray, gate_instances: np.ndarray, nominal_lens: np.ndarray
) -> np.ndarray:
    """Return the region of interest (ROI) that holds the next gate in the next frame, (N, 3).

    That is its centre's x and y, from -1 to 1 across the frame, and the log of its width in quarters of the frame's.
    """
    out, lens = np.empty((len(drones), 3), np.float32), nominal_lens.copy()
    for n in range(len(drones)):
        refocus(lens, nominal_lens, drones[n])
        gate, (camera, axes) = drones[n].gate, camera_at(drones[n], max(drones[n].video_delay - DT, 0.0))
        solid = solids[gate % flown(solids)]
        ahead = minus(gate_centre(solids, gate_instances[n], gate), camera)
        if norm(ahead) < ROI_SWITCH * solid.opening[1] and (rules.cyclic or gate + 1 < flown(solids)):
            solid, ahead = (
                solids[(gate + 1) % flown(solids)],
                minus(gate_centre(solids, gate_instances[n], gate + 1), camera),
            )
        x, y, z = to_local(axes, ahead)
        u, v, valid = project_point(lens, x, y, max(z, 0.1))
        u, v = ((2 * u + 1) / lens[WIDTH] - 1, (2 * v + 1) / lens[HEIGHT] - 1) if valid else (np.sign(x), np.sign(y))
        width = 2 * max(solid.opening[0], solid.opening[1]) / norm(ahead) * lens[FX] / (1 + lens[XI])
        log_width = min(math.log(4 * width / lens[WIDTH]), MAX_ROI_LOG_WIDTH)
        out[n, 0], out[n, 1], out[n, 2] = min(max(u, -1.0), 1.0), min(max(v, -1.0), 1.0), log_width
    return out
