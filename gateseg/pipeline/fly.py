"""The checks before a flight, and putting one together."""

import filecmp
import math
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from gateseg.core.bundled import bundled
from gateseg.core.errors import InputError
from gateseg.core.files import keep_inputs, protect
from gateseg.runtime.console import Keyboard, stop_signal
from gateseg.runtime.failsafe import Limits
from gateseg.runtime.flight import Flight
from gateseg.runtime.flight_log import FlightLog
from gateseg.runtime.links.base import Link
from gateseg.runtime.links.drone import Drone
from gateseg.runtime.links.opening import open_link
from gateseg.runtime.links.ports import open_mavlink_port
from gateseg.runtime.live import Feed, Source, Stillness, open_source, public_name
from gateseg.runtime.pilot import Pilot
from gateseg.runtime.policy import MASK_SIDE, Policy
from gateseg.sim.airframe import Airframe

TILT_TOLERANCE_DEG = 1.0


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


def fly(pilot: Pilot, plan: Plan, overwrite: bool = False) -> dict[str, Any]:
    """Check everything, then fly until a signal, the end of the time or of a file, or a failed port."""
    if bool(plan.video) == bool(plan.mocap):
        raise InputError("give either --video, or --mocap for hardware in the loop.")
    drone = check_drone(pilot, plan)
    keep_inputs([plan.video, plan.drone, plan.airframe, pilot.policy.path, pilot.detector.path], [plan.log])
    protect([plan.log], overwrite)
    with ExitStack() as stack:
        source: Source
        is_still: Callable[[Any], bool]
        see: Callable[[Any], np.ndarray]
        if plan.mocap:
            from gateseg.runtime.mocap import Mocap

            see = _observer(pilot.policy)
            delay = float(np.mean(pilot.policy.info.race["video_delay"]))
            source = mocap = Mocap(stack.enter_context(closing(open_mavlink_port(plan.mocap))), delay)
            is_still = mocap.is_still
        else:
            source, is_still, see = open_source(str(plan.video)), Stillness(), pilot.see
        link = stack.enter_context(open_link(plan.link, drone)) if plan.link and drone else Link()
        about = vars(plan) | {"policy": pilot.policy.path, "model": pilot.detector.path}
        about |= {"video": public_name(plan.video or ""), "drone": drone and drone.model_dump_json()}
        stop = stack.enter_context(stop_signal())
        log = stack.enter_context(closing(FlightLog(plan.log, about)))
        feed = stack.enter_context(closing(Feed(source, is_still)))
        flight = Flight(feed, see, pilot, link, plan.limits, log, "motion capture" if plan.mocap else "video")
        result = flight.run(Keyboard(), stop, plan.seconds)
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
        given = {"--drone": plan.drone, "--airframe": plan.airframe, "--camera": pilot.detector.camera or plan.mocap}
        if missing := [option for option, value in given.items() if not value]:
            raise InputError(f"--link needs to know the drone. Add {', '.join(missing)}: see docs/flying.md.")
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


def _observer(policy: Policy) -> Callable[[Any], np.ndarray]:
    """Return a function from the body's pose to the mask that the policy would have seen in training."""
    from gateseg.geometry.camera import Camera
    from gateseg.geometry.observer import Observer
    from gateseg.geometry.pose import Pose
    from gateseg.geometry.tracks import Track

    race = policy.info.race
    camera = Camera(**race["camera"] | {"distortion": tuple(race["camera"]["distortion"])})
    draw = Observer(
        Track.model_validate(race["track"]).placed(), camera, math.radians(race["tilt_deg"]), MASK_SIDE
    ).draw
    draw(Pose())  # its kernels load now, and not in flight
    return draw
