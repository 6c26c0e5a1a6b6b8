"""The checks before a flight, and putting one together."""

import filecmp
import math
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gateseg.core.bundled import bundled
from gateseg.core.errors import InputError
from gateseg.core.files import keep_inputs
from gateseg.core.outputs import claim_file
from gateseg.core.progress import log
from gateseg.runtime.console import Keyboard, stop_signal
from gateseg.runtime.failsafe import Limits
from gateseg.runtime.feed import Feed, Source, Stillness
from gateseg.runtime.flight import Flight, Flyer
from gateseg.runtime.flight_log import LIBRARY, FlightLog
from gateseg.runtime.links.base import Link
from gateseg.runtime.links.drone import Drone
from gateseg.runtime.links.opening import link_kind, open_link
from gateseg.runtime.links.ports import open_mavlink_port
from gateseg.runtime.live import open_source, public_name
from gateseg.runtime.model import LoadedModel
from gateseg.runtime.model_info import HALLWAY
from gateseg.runtime.pairing import camera_of
from gateseg.runtime.pilot import Pilot
from gateseg.runtime.policy import MASK_SIDE, RATE_HZ, Policy
from gateseg.sim.airframe import Airframe

if TYPE_CHECKING:
    from gateseg.geometry.camera import Camera

TILT_TOLERANCE_DEG = 1.0
STILL_METRES, MOST_STILL_SECONDS = 0.1, 1.0  # a plain hallway may look the same for that far


@dataclass(frozen=True)
class Plan:
    """A flight, as the options of `gateseg fly` give it."""

    log: Path
    video: str | None = None
    mocap: str | None = None
    link: str | None = None
    airframe: str | None = None
    drone: Path | None = None
    limits: Limits = field(default_factory=Limits)
    seconds: float = math.inf


@dataclass(frozen=True)
class Crew:
    """What a task brings to a flight."""

    model: LoadedModel
    see: Callable[[Any], np.ndarray]
    flyer: Callable[[Link], Flyer]
    drone: Drone | None
    about: dict[str, Any]
    """For the log."""
    video_delay: float = 0.0
    """Seconds by which poses are held back."""


def race(pilot: Pilot, plan: Plan, overwrite: bool = False) -> dict[str, Any]:
    """Check everything, then fly a policy until a signal, the end of the time or of a file, or a failed port."""
    if bool(plan.video) == bool(plan.mocap):
        raise InputError("give either --video, or --mocap for hardware in the loop.")
    drone, policy = check_drone(pilot, plan), pilot.policy
    keep_inputs([policy.path], [plan.log])
    see, delay = _observer(policy) if plan.mocap else pilot.see, float(np.mean(policy.info.race["video_delay"]))
    return _fly(
        Crew(pilot.detector.model, see, lambda _: pilot, drone, {"policy": policy.path}, delay), plan, overwrite
    )


def navigate(
    model: LoadedModel,
    camera: "Camera | None",
    speed: float | None,
    goal_deg: float | None,
    plan: Plan,
    overwrite: bool = False,
    max_yaw_rate_deg: float | None = None,
) -> dict[str, Any]:
    """Fly a hallway model likewise, toward a direction this far to the left of the heading at which it engages."""
    from gateseg.runtime.course import Course
    from gateseg.runtime.navigator import MAX_YAW_RATE_DEG, SPEED, Navigator

    if not plan.video:
        raise InputError("a hallway model flies by pictures. Give --video.")
    if goal_deg is not None and not abs(goal_deg) <= 360:
        raise InputError(f"--goal must be from -360 to 360 degrees, not {goal_deg:g}.")
    real = bool(plan.link and link_kind(plan.link, velocities=True).real)
    if real:
        _require_for_link({"--camera": camera, "--drone": plan.drone})
    drone = Drone.load(plan.drone) if plan.drone else Drone(camera_tilt_deg=0)
    speed = SPEED if speed is None else speed
    yaw_limit = MAX_YAW_RATE_DEG if max_yaw_rate_deg is None else max_yaw_rate_deg
    navigator = Navigator(
        model, camera, speed, drone.camera_tilt_deg, RATE_HZ, stretch=not real, max_yaw_rate_deg=yaw_limit
    )

    def course(link: Link) -> Course:
        if not camera:
            log.warning("Without --camera, frames are taken to show just what the model's own camera would.")
        if goal_deg is not None and link.heading is None:
            log.warning("No autopilot gives a heading, so the goal stays at one place in the picture.")
        return Course(navigator, link, None if goal_deg is None else math.radians(goal_deg))

    limits = replace(plan.limits, no_gate=math.inf, still=min(STILL_METRES / speed, MOST_STILL_SECONDS))
    crew = Crew(
        model, navigator.see, course, drone, {"speed": speed, "goal_deg": goal_deg, "max_yaw_rate_deg": yaw_limit}
    )
    return _fly(crew, replace(plan, limits=limits), overwrite)


def _fly(crew: Crew, plan: Plan, overwrite: bool) -> dict[str, Any]:
    drone, task = crew.drone, crew.model.info.task
    keep_inputs([plan.video, plan.drone, plan.airframe, crew.model.path], [plan.log])
    claim_file(plan.log, overwrite, LIBRARY.encode())
    with ExitStack() as stack:
        source: Source
        is_still: Callable[[Any], bool]
        if plan.mocap:
            from gateseg.runtime.mocap import Mocap

            source = mocap = Mocap(stack.enter_context(closing(open_mavlink_port(plan.mocap))), crew.video_delay)
            is_still = mocap.is_still
        else:
            source, is_still = open_source(str(plan.video)), Stillness()
        link = stack.enter_context(open_link(plan.link, drone, task == HALLWAY)) if plan.link and drone else Link()
        flyer, what = crew.flyer(link), "motion capture" if plan.mocap else "video"
        about = vars(plan) | crew.about | {"model": crew.model.path}
        about |= {"video": public_name(plan.video or ""), "drone": drone and drone.model_dump_json()}
        stop = stack.enter_context(stop_signal())
        flight_log = stack.enter_context(closing(FlightLog(plan.log, about, task)))
        feed = stack.enter_context(closing(Feed(source, is_still)))
        result = Flight(feed, crew.see, flyer, link, plan.limits, flight_log, what).run(Keyboard(), stop, plan.seconds)
    if not result["frames"]:
        cause = getattr(source, "trouble", "") or result["ending"]
        raise InputError(f"{about['video'] or plan.mocap}: nothing came from it ({cause}). Check that it is sending.")
    return result


def check_drone(pilot: Pilot, plan: Plan) -> Drone | None:
    """Refuse a policy that was not trained for the drone that is described, and a link to one that is not."""
    policy, race = pilot.policy.path, pilot.policy.info.race
    if plan.link:
        if any(filecmp.cmp(policy, path, shallow=False) for path in bundled("policy").values()):
            raise InputError(
                f"{policy}: a bundled policy flies an assumed drone, and is for simulation. For --link, train one "
                "with `gateseg policy train --airframe FILE --camera FILE`."
            )
        _require_for_link(
            {"--drone": plan.drone, "--airframe": plan.airframe, "--camera": pilot.detector.camera or plan.mocap}
        )
    if plan.airframe:
        record = Airframe.load(plan.airframe).record()
        if differing := [key for key, value in record.items() if race["airframe"].get(key) != value]:
            raise InputError(
                f"{policy}: trained for another airframe than {plan.airframe}: they differ in {', '.join(differing)}. "
                "Train one with that --airframe."
            )
    if not plan.drone:
        return None
    drone = Drone.load(plan.drone)
    drone.check_reach(race["airframe"], plan.drone)
    if not plan.mocap and abs(drone.camera_tilt_deg - race["tilt_deg"]) > TILT_TOLERANCE_DEG:
        raise InputError(
            f"{policy}: trained for a camera tilted up by {race['tilt_deg']:g} degrees, and {plan.drone} has "
            f"{drone.camera_tilt_deg:g}. Move the camera, or train for its tilt."
        )
    return drone


def _require_for_link(given: dict[str, Any]) -> None:
    if missing := [option for option, value in given.items() if not value]:
        raise InputError(f"--link needs to know the drone. Add {', '.join(missing)}: see docs/flying.md.")


def _observer(policy: Policy) -> Callable[[Any], np.ndarray]:
    """Return a function from the body's pose to the mask that the policy would have seen in training."""
    from gateseg.geometry.observer import Observer
    from gateseg.geometry.pose import Pose
    from gateseg.geometry.tracks import Track

    race = policy.info.race
    gates = Track.model_validate(race["track"]).placed()
    draw = Observer(gates, camera_of(race["camera"]), math.radians(race["tilt_deg"]), MASK_SIDE).draw
    draw(Pose())  # its kernels load now, and not in flight
    return draw
