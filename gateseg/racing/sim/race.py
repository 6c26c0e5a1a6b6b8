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
from gateseg.racing.sim.collisions import box_clearance, clearance, pack_boxes, pack_course
from gateseg.racing.sim.mismatch import Mismatch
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
        drone, residual = _fitted(airframe)
        lens = camera if isinstance(camera, Camera) else Camera.load(camera)
        given = {"track": _flyable(track, drone), "airframe": drone, "camera": lens, "residual": residual}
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

    def flown_by(self, airframe: str | Path) -> "Race":
        """Return the race with another drone. The commands' limits stay, since they scale a policy's actions."""
        drone, residual = _fitted(airframe)
        if problem := _obstacle(self.track, drone.radius):
            raise InputError(f"{locate('airframe', airframe)}: {problem}")
        limits = {name: getattr(self.airframe, name) for name in ("max_thrust_command", "max_body_rates")}
        return self.model_copy(update={"airframe": drone.model_copy(update=limits), "residual": residual})

    def changed(self, **settings: Any) -> "Race":
        """Return the race with another tilt or other delays."""
        return validate(Race, dict(self) | settings, "the race's settings")

    def record(self) -> dict[str, Any]:
        """Return the fields as a policy file stores them, which is without the paths of other files."""
        pictures = {"front", "back"}
        track = self.track.model_dump(mode="json", exclude={"gate": pictures, "gates": {"__all__": {"gate": pictures}}})
        parts = {"track": track, "airframe": self.airframe.record(), "camera": asdict(self.camera)}
        return self.model_dump(mode="json") | parts


def _fitted(name: str | Path) -> tuple[Airframe, list[list[float]]]:
    """Read an airframe, and fit the residual of its aerodynamics."""
    drone = Airframe.load(name)
    try:
        pack_blades(drone)
    except InputError as error:
        raise InputError(f"{locate('airframe', name)}: {error}") from None
    return drone, (fit_to_log(drone, drone.flight_log) if drone.flight_log else fit_to_bem(drone)).tolist()


def _flyable(name: str | Path, airframe: Airframe) -> Track:
    track = Track.load(name)
    if problem := _obstacle(track, airframe.radius):
        raise InputError(f"{locate('track', name)}: {problem}")
    return track


def _obstacle(track: Track, radius: float) -> str | None:
    """Say what keeps a drone of this radius from flying a track, if anything does."""
    course, start = track.course(), track.starting_point()
    if track.cyclic and course.flown < 2:
        return "a lap needs at least two gates. Add one, or set 'cyclic: false'."
    for number, (entry, placed) in enumerate(zip(track.gates, track.placed(), strict=True), 1):
        if placed.gate.rows * placed.gate.columns > 1 and not entry.openings:
            return (
                f"gate {number} has several openings, and a race must say which to fly. Give it 'openings: [1, 2]', "
                "for the lowest and then the next."
            )
        if (opening := min(placed.gate.opening)) < 2.5 * radius:
            return f"gate {number}'s opening of {opening:g} m is too tight for a drone {2 * radius:.2f} m across."
    if track.podium is not None:
        start[2] = track.podium + 2 * radius  # it must be free to take off
    names = [f"gate {entry + 1}" for entry in course.entries]
    route = [("the start", start), *((names[g], course.gates[g].pose.position) for g in range(course.flown))]
    solids = pack_course(track, radius)
    for name, place in route:
        if place[2] < 2 * radius:
            return f"{name} is {place[2]:g} m high, too near the floor. z is up, and a gate's is its opening's centre."
        for g in np.flatnonzero(np.linalg.norm(solids["centre"] - place, axis=1) < solids["radius"] + radius):
            if clearance(solids[g], tuple(course.gates[g].pose.inverse().apply(place))) < radius:
                return f"the frame of {names[g]} blocks {name}. Move one of them."
        for number, box in enumerate(pack_boxes(track.obstacles), 1):
            if box_clearance(box, tuple(place)) < radius:
                return f"obstacle {number} blocks {name}. Its position is its centre, and its size is in metres."
        low, high = hall_corners(track)
        if (place < low + radius).any() or (place > high - radius).any():
            return f"{name} is outside the hall, or within {radius:.2f} m of its walls or ceiling."
    for (name, place), (following, goal) in zip(route, route[1:] + route[1:2] * track.cyclic, strict=False):
        if not 2 * radius <= (leg := np.linalg.norm(goal - place)) <= LONGEST_LEG:
            return f"{name} is {leg:.3g} m from {following}. Legs run from {2 * radius:.2f} to {LONGEST_LEG:g} m."
    return None


def hall_corners(track: Track) -> np.ndarray:
    """Return the low and high corner of the space within the walls and the ceiling, (2, 3). It has no floor."""
    hall, open_air = track.hall, (-np.inf, np.inf)
    return np.transpose([hall.x, hall.y, (-np.inf, hall.height)] if hall else [open_air] * 3)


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
    standing_share: Share | None = None
    """The share of flights from the track's start that stand there: by default all if it has a podium, else none."""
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
    gate_turn_deg: Annotated[float, Field(ge=0, le=45)] = 0.0
    """Each gate is turned by up to this about the vertical."""
    mismatch: Mismatch = Mismatch()
    moved_segments: Span = (0.1, 0.1)
    """The share of the mask's segments that are drawn at a random place."""
    imperfect_detector: bool = True
    """Whether gates fade with distance and flicker, and false outlines come and go, as in a real detector's masks."""
    blank_seconds: Span = (0.0, 0.0)
    """For which the mask is empty, at a random place in each lap."""
