"""A batch of drones on one track."""

import copy
import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from gateseg.core.errors import InputError
from gateseg.flight.commands import RATE_HZ
from gateseg.geometry.gates import PlacedGate
from gateseg.geometry.pose import Pose, rotation
from gateseg.racing.policy_file import MASK_SIDE, PAST_ACTIONS, command_scale, hover_action
from gateseg.racing.sim import episode, masks, observations
from gateseg.racing.sim.betaflight import pack_loop
from gateseg.racing.sim.collisions import GATE_INSTANCE, pack_course
from gateseg.racing.sim.mismatch import pack_mismatch
from gateseg.racing.sim.observer import Observer, half_view, with_focal_error
from gateseg.racing.sim.quadrotor import added_drag, hover_speed, make_state, pack_model
from gateseg.racing.sim.race import Conditions, Race, hall_corners

SHAPES = {
    "mask": (1, MASK_SIDE, MASK_SIDE),
    "actions": (4 * PAST_ACTIONS,),
    "state": (observations.size(observations.STATE_OBSERVATION),),
    "privileged": (observations.size(observations.PRIVILEGED),),
}
MAX_DRONES = 100_000
RESTING_HEIGHT = 0.25  # of its radius: how high a standing drone's centre is


class Simulator:
    """Holds the arrays that the kernels work on. A drone whose flight has ended stays so until it is reset."""

    def __init__(self, race: Race, conditions: Conditions, drones: int, seed: int | None = None) -> None:
        if not 1 <= drones <= MAX_DRONES:
            raise InputError(f"from 1 to {MAX_DRONES:,} drones can fly at once, not {drones}.")
        self.race, self.conditions, self.rng = race, conditions, np.random.default_rng(seed)
        self.gates, self.flown, _ = race.track.course()
        self.model = pack_model(race.airframe, race.residual, conditions.physics == "bem")
        self.solids = pack_course(race.track, race.airframe.radius)
        tilt, offset = math.radians(race.tilt_deg), race.airframe.camera_offset
        self.observer = Observer(self.gates, race.camera, tilt, MASK_SIDE, offset, race.track.obstacles)
        self.mismatch = conditions.mismatch.widened(race.airframe.estimated)
        widest = with_focal_error(race.camera.resized((MASK_SIDE, MASK_SIDE)), self.mismatch.focal_length[0])
        self._view = self.observer.gates, self.observer.boxes, self.observer.lens, half_view(widest)
        self.rules = self._rules()
        self._allocate(drones)

    def clone(self, seed: int) -> "Simulator":
        """Return a simulator with drones of its own, which shares the track, the model and the initial-state buffer."""
        other = copy.copy(self)
        other.rng = np.random.default_rng(seed)
        other._allocate(len(self.drones))
        other.starts = self.starts
        return other

    def _allocate(self, drones: int) -> None:
        self.drones = np.zeros(drones, episode.DRONE)
        self.gate_instances = np.zeros((drones, len(self.gates)), GATE_INSTANCE)
        self.sensors = np.zeros(drones, masks.SENSOR)
        self.restart()

    def _state(self, position: np.ndarray, yaw: float, velocity: np.ndarray) -> np.void:
        attitude = Rotation.from_matrix(rotation(yaw)).as_quat()
        return make_state(position, attitude, velocity, hover_speed(self.race.airframe))

    def _rules(self) -> np.void:
        race, conditions, count = self.race, self.conditions, self.flown
        gain, offset = command_scale(race.airframe.record())
        laps_end = conditions.laps * count if conditions.laps else np.iinfo(int).max
        values = dict(conditions) | dict(conditions.rewards) | dict(race) | dict(race.airframe) | self._hall_rules()
        values |= {"loop": pack_loop(race.airframe), "linear_drag": added_drag(race.airframe, self.model)}
        values["mismatch"] = pack_mismatch(self.mismatch, race.airframe.betaflight is not None)
        values |= {"gain": gain, "offset": offset, "hover_action": hover_action(race.airframe.record())}
        values |= {"radius": race.airframe.radius, "mount": self.observer.mount.T.ravel()}
        values |= {
            "cyclic": race.track.cyclic,
            "steps": math.ceil(max(conditions.seconds, race.track.length() / 7) * RATE_HZ),
            "last_gate": laps_end if race.track.cyclic else count - 1,
        }
        rules = np.zeros(1, episode.RULES)[0]
        for name in set(episode.RULES.names or ()) - {"boxes"}:
            rules[name] = values[name]
        rules["boxes"][: rules["box_count"]] = self.observer.boxes
        return rules

    def _hall_rules(self) -> dict[str, Any]:
        """Return the fields of `RULES` that describe the hall and the start."""
        track, airframe, share = self.race.track, self.race.airframe, self.conditions.standing_share
        start, podium, (low, high) = track.starting_point(), track.podium or 0.0, hall_corners(track)
        x, y, _ = self.gates[0].pose.position - start
        hovering, standing = (self._state(start, math.atan2(y, x), np.zeros(3)) for _ in range(2))
        standing["position"][2], standing["rotor_speeds"] = (
            podium + RESTING_HEIGHT * airframe.radius,
            airframe.idle_speed,
        )
        if track.podium is not None:  # `start` may then be on the surface
            hovering["position"][2] = max(start[2], podium + 4 * airframe.radius)
        return {
            "start": hovering,
            "standing": standing,
            "standing_share": track.podium is not None if share is None else share,
            "podium": podium,
            "hall_low": low,
            "hall_high": high,
            "box_count": len(track.obstacles),
        }

    def restart(self) -> None:
        """Reset every drone, and the initial-state buffer to each gate's centre at 2 m/s."""
        gates = self.gates[: self.flown - (not self.race.track.cyclic)]
        self.starts = np.zeros((len(gates), episode.STARTS_PER_GATE), episode.START)
        for number, (starts, gate) in enumerate(zip(self.starts, gates, strict=True), 1):
            normal = gate.pose.rotation[:, 0]
            starts["state"] = self._state(gate.pose.position, math.atan2(normal[1], normal[0]), 2 * normal)
            starts["action"], starts["gate"] = self.rules["hover_action"], number
        self.confidence_noise = self.rng.standard_normal(self.gate_instances.shape)
        self.reset(np.arange(len(self.drones)))

    def reset(self, which: np.ndarray) -> None:
        """Start new flights for the drones with these numbers."""
        if len(which):
            episode.reset(
                self.model, self.rules, self.solids, self.starts, self.drones, self.gate_instances, which, self.rng
            )

    def step(self, actions: np.ndarray) -> np.ndarray:
        """Fly (N, 4) actions, clipped to between -1 and 1, for one step. Return the rewards."""
        actions = np.ascontiguousarray(actions, np.float32)
        if actions.shape != (len(self.drones), 4) or not np.isfinite(actions).all():
            raise InputError(f"actions must be four finite numbers for each of the {len(self.drones)} drones.")
        return episode.step(
            self.model, self.rules, self.solids, self.starts, self.drones, self.gate_instances, actions, self.rng
        )

    @property
    def outcomes(self) -> np.ndarray:
        """Each drone's outcome, (N,), from `episode.OUTCOMES`."""
        return self.drones["outcome"]

    def observe(self, names: Iterable[str], which: np.ndarray | None = None) -> dict[str, np.ndarray]:
        """Return new arrays of the observations with these names in `SHAPES`, for all drones or those numbered.

        Ask for the masks only once a step, since each call advances their noise.
        """
        which = np.arange(len(self.drones)) if which is None else which
        readers = {"actions": self._actions, "state": self._states, "privileged": self._privileged}
        return {name: self._masks(which) if name == "mask" else readers[name]()[which] for name in names}

    def placed_gates(self, drone: int) -> list[PlacedGate]:
        """Return the gates as they stand in one drone's flight."""
        placed = []
        for gate, instance in zip(self.gates, self.gate_instances[drone], strict=True):
            turn = rotation(math.atan2(instance["sine"], 1 - instance["versine"]))
            placed.append(
                PlacedGate(gate.gate, Pose(gate.pose.position + instance["shift"], turn @ gate.pose.rotation))
            )
        return placed

    def gate_rois(self) -> np.ndarray:
        """Return the next gate's region of interest in each drone's next mask, (N, 3): see `observations.gate_rois`."""
        return observations.gate_rois(self.rules, self.solids, self.drones, self.gate_instances, self.observer.lens)

    def _masks(self, which: np.ndarray) -> np.ndarray:
        out = np.empty((len(which), *SHAPES["mask"]), np.uint8)
        batch = self.drones, self.gate_instances, self.sensors, self.confidence_noise
        masks.draw(self.rules, self.solids, batch, which, self._view, out, self.rng)
        return out

    def _actions(self) -> np.ndarray:
        return self.drones["actions"][:, :PAST_ACTIONS].astype(np.float32).reshape(len(self.drones), -1)

    def _states(self) -> np.ndarray:
        return observations.flatten(observations.states(self.solids, self.drones, self.gate_instances))

    def _privileged(self) -> np.ndarray:
        records = observations.privileged(self.model, self.rules, self.solids, self.drones, self.gate_instances)
        return observations.flatten(records)
