"""What a policy is trained for, and the conditions that it flies in."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from gateseg.core.bundled import locate
from gateseg.core.config import Lowercase, Settings, Share, Span, validate
from gateseg.core.errors import InputError
from gateseg.geometry.camera import Camera
from gateseg.geometry.tracks import Track
from gateseg.racing.sim.airframe import Airframe
from gateseg.racing.sim.blades import pack_blades
from gateseg.racing.sim.collisions import clearance, in_gate_axes, pack_solids
from gateseg.racing.sim.residual import fit_to_bem, fit_to_log

LONGEST_VIDEO_DELAY, LONGEST_COMMAND_DELAY = 0.2, 0.1  # s
LONGEST_LEG = 100.0  # m between two gates


class Race(Settings):
    """A track, a drone and its camera."""

    track: Track
    airframe: Airframe
    camera: Camera
    tilt_deg: Annotated[float, Field(ge=-30, le=80)] = 30.0
    """Of the camera, upward."""
    video_delay: Span = (0.025, 0.045)
    """Seconds from a frame's exposure to its command. Each flight draws its own."""
    command_delay: Span = (0.002, 0.012)
    """Seconds from there to the flight controller."""
    residual: list[list[float]]
    """The augmented model's fitted weights."""

    @classmethod
    def load(
        cls,
        track: str | Path = "figure8",
        airframe: str | Path = "kingfisher",
        camera: Camera | str | Path = "fpv",
        **settings: Any,
    ) -> "Race":
        """Read files or bundled names, check that the drone can fly the track, and fit its aerodynamics."""
        drone = Airframe.load(airframe)
        try:
            pack_blades(drone)
        except InputError as error:
            raise InputError(f"{locate('airframe', airframe)}: {error}") from None
        course = _flyable(track, drone)
        lens = camera if isinstance(camera, Camera) else Camera.load(camera)
        residual = fit_to_log(drone, drone.flight_log) if drone.flight_log else fit_to_bem(drone)
        given = {"track": course, "airframe": drone, "camera": lens, "residual": residual.tolist()}
        return validate(cls, given | settings, "the race's settings")

    @model_validator(mode="after")
    def _check_delays(self) -> "Race":
        if self.video_delay[1] > LONGEST_VIDEO_DELAY or self.command_delay[1] > LONGEST_COMMAND_DELAY:
            raise ValueError(
                f"the limits are {LONGEST_VIDEO_DELAY} s of video delay and {LONGEST_COMMAND_DELAY} s of command "
                "delay. Give delays in seconds"
            )
        return self

    def on(self, track: str | Path) -> "Race":
        """Return the same drone and camera on another track."""
        return self.model_copy(update={"track": _flyable(track, self.airframe)})

    def record(self) -> dict[str, Any]:
        """Return the fields as a policy file stores them, which is without the paths of other files."""
        pictures = {"front", "back"}
        track = self.track.model_dump(mode="json", exclude={"gate": pictures, "gates": {"__all__": {"gate": pictures}}})
        parts = {"track": track, "airframe": self.airframe.record(), "camera": asdict(self.camera)}
        return self.model_dump(mode="json") | parts


def _flyable(name: str | Path, airframe: Airframe) -> Track:
    track = Track.load(name)
    if problem := _obstacle(track, airframe.radius):
        raise InputError(f"{locate('track', name)}: {problem}")
    return track


def _obstacle(track: Track, radius: float) -> str | None:
    """Say what keeps a drone of this radius from flying a track, if anything does."""
    gates, start = track.placed(), track.starting_point()
    solids, still = pack_solids(gates, radius), (0.0, 0.0, 0.0)
    if track.cyclic and len(gates) < 2:
        return "a lap needs at least two gates. Add one, or set 'cyclic: false'."
    places = {f"gate {number}": gate.pose.position for number, gate in enumerate(gates, 1)}
    for name, gate in zip(places, gates, strict=True):
        if gate.gate.rows * gate.gate.columns > 1:
            return (
                f"{name} has several openings, and a race must say which to fly. Give it no 'rows' or 'columns', "
                "and list each opening as a gate of the track, in the order that they are flown."
            )
        if min(gate.gate.opening) < 2.5 * radius:
            return (
                f"{name}'s opening of {min(gate.gate.opening):g} m is too tight for a drone {2 * radius:.2f} m across."
            )
    route = [("the start", start), *places.items()]
    for name, place in route:
        if place[2] < 2 * radius:
            return f"{name} is {place[2]:g} m high, too near the floor. z is up, and a gate's is its opening's centre."
        for number in np.flatnonzero(np.linalg.norm(solids["centre"] - place, axis=1) < solids["radius"] + radius):
            if clearance(solids[number], in_gate_axes(solids[number], still, tuple(place))) < radius:
                return f"the frame of gate {number + 1} blocks {name}. Move one of them."
    for (name, place), (following, goal) in zip(route, route[1:] + route[1:2] * track.cyclic, strict=False):
        if not 2 * radius <= (leg := np.linalg.norm(goal - place)) <= LONGEST_LEG:
            return f"{name} is {leg:.3g} m from {following}. Legs run from {2 * radius:.2f} to {LONGEST_LEG:g} m."
    return None


class Rewards(Settings):
    """The weights of equation 4. The defaults are the paper's."""

    progress: NonNegativeFloat = 0.5
    perception: NonNegativeFloat = 0.025
    action: NonNegativeFloat = 0.0005
    smoothness: NonNegativeFloat = 0.0002
    passing: NonNegativeFloat = 1.0
    """A pass earns this times (1 - its distance from the gate's centre in metres)."""
    crash: NonNegativeFloat = 4.0
    finish: NonNegativeFloat = 10.0
    """At the end of an acyclic track."""
    body_rates: NonNegativeFloat = 0.0
    """A cost on the squared body rates. This term and those below are not in the paper."""
    speeding: NonNegativeFloat = 0.0
    """A cost on the square of the speed past its limit."""
    speed_limit: NonNegativeFloat = 12.0
    launch_limit: NonNegativeFloat = 4.0
    """The limit in m/s before the first gate, while a recurrent policy has seen too few masks to estimate its state."""
    perception_speed: NonNegativeFloat = 0.0
    """Below this closing speed in m/s, `perception` is scaled down in proportion, so that hovering earns none."""
    lining_up: NonNegativeFloat = 0.0
    """Metres added to the distance in `progress` when far off a gate's axis, which rewards lining up with it."""


class Conditions(Settings):
    """How flights start and end, and what disturbs them. The defaults are the paper's, except `imperfect_detector`."""

    physics: Annotated[Literal["augmented", "bem"], Lowercase] = "augmented"
    rewards: Rewards = Rewards()
    run_up_share: Share = 0.0
    """The share of flights that start on a gate's axis, so that an untrained policy meets gates. Not in the paper."""
    buffer_share: Share = 0.9
    """The share of the other flights that start from the initial-state buffer. The rest start at the track's start."""
    buffer_spread: Share = 1.0
    """Scales the disturbance of both kinds of start at a gate."""
    misses_crash: bool = False
    """Whether flying past the next gate, or far from it, ends a flight as a crash does. An illegal pass always does."""
    laps: Annotated[int, Field(ge=0, le=1000)] = 0
    """After which a flight is finished; 0 never finishes a cyclic track."""
    seconds: PositiveFloat = 30.0
    """After which a flight is cut off. On a long track it is raised to a lap at 7 m/s."""
    randomisation: Share = 1.0
    """Scales the variation of the drone and of its starting state."""
    gate_shift: Annotated[float, Field(ge=0, le=5)] = 0.05
    """Each gate is moved by up to this many metres along each axis."""
    moved_segments: Span = (0.1, 0.1)
    """The share of the mask's segments that are drawn at a random place."""
    imperfect_detector: bool = True
    """Whether gates fade with distance and flicker, and false outlines come and go, as in a real detector's masks."""
    blank_seconds: Span = (0.0, 0.0)
    """For which the mask is empty, at a random place in each lap."""
