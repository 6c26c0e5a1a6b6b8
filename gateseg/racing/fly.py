"""The checks before a race, and flying one."""

import filecmp
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from gateseg.core.bundled import bundled
from gateseg.core.errors import InputError
from gateseg.core.files import keep_inputs
from gateseg.flight.commands import Command
from gateseg.flight.launch import Controller, FlightPlan, launch, require_for_link
from gateseg.flight.links.drone import Drone
from gateseg.gates.detector import Detector
from gateseg.inference.cameras import camera_of
from gateseg.inference.model import LoadedModel
from gateseg.racing.pilot import Pilot
from gateseg.racing.policy_file import MASK_SIDE, Policy
from gateseg.racing.sim.airframe import Airframe

if TYPE_CHECKING:
    from gateseg.geometry.camera import Camera

TILT_TOLERANCE_DEG = 1.0


def race(
    model: LoadedModel, camera: "Camera | None", plan: FlightPlan, overwrite: bool = False, policy: str | None = None
) -> dict[str, Any]:
    """Check everything, then fly a policy until a signal, the end of the time or of a file, or a failed port."""
    pilot = Pilot(Detector(model, camera), policy)
    if bool(plan.video) == bool(plan.mocap):
        raise InputError("give either --video, or --mocap for hardware in the loop.")
    drone, flown = check_drone(pilot, plan), pilot.policy
    keep_inputs([flown.path], [plan.log])
    see, delay = _observer(flown) if plan.mocap else pilot.see, float(np.mean(flown.info.race["video_delay"]))
    max_rates = flown.info.race["airframe"]["max_body_rates"]
    return launch(
        Controller(model, see, lambda _: pilot, Command, max_rates, drone, {"policy": flown.path}, delay),
        plan,
        overwrite,
    )


def check_drone(pilot: Pilot, plan: FlightPlan) -> Drone | None:
    """Refuse a policy that was trained for another drone, and a link to a drone whose files are not given."""
    policy, race = pilot.policy.path, pilot.policy.info.race
    if plan.link:
        if any(filecmp.cmp(policy, path, shallow=False) for path in bundled("policy").values()):
            raise InputError(
                f"{policy}: a bundled policy flies an assumed drone, and is for simulation. For --link, train one "
                "with `gateseg policy train --airframe FILE --camera FILE`."
            )
        require_for_link(
            {"--drone": plan.drone, "--airframe": plan.airframe, "--camera": pilot.detector.camera or plan.mocap}
        )
    if plan.airframe:
        record, trained = Airframe.load(plan.airframe).record(), race["airframe"]
        if differing := [key for key in record | trained if key != "estimated" and trained.get(key) != record.get(key)]:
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
    from gateseg.geometry.pose import Pose
    from gateseg.geometry.tracks import Track
    from gateseg.racing.sim.observer import Observer

    race = policy.info.race
    track, offset = Track.model_validate(race["track"]), Airframe.model_validate(race["airframe"]).camera_offset
    camera, tilt = camera_of(race["camera"]), math.radians(race["tilt_deg"])
    draw = Observer(track.course().gates, camera, tilt, MASK_SIDE, offset, track.obstacles).draw
    draw(Pose())  # its kernels load now, and not in flight
    return draw
