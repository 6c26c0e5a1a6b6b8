"""The checks before a hallway flight, and flying one."""

import math
from dataclasses import replace
from typing import Any

from gateseg.core.errors import InputError
from gateseg.core.progress import log
from gateseg.flight.commands import RATE_HZ, Velocity
from gateseg.flight.launch import Controller, FlightPlan, launch, require_for_link
from gateseg.flight.links.addresses import link_kind
from gateseg.flight.links.base import Link
from gateseg.flight.links.drone import Drone
from gateseg.geometry.camera import Camera
from gateseg.hallway.course import BearingFollower
from gateseg.hallway.navigator import MAX_YAW_RATE_DEG, SPEED, Navigator
from gateseg.inference.model import LoadedModel

STILL_METRES, MAX_STILL_SECONDS = 0.1, 1.0  # a plain hallway may look frozen for that far, or that long


def navigate(
    model: LoadedModel,
    camera: Camera | None,
    plan: FlightPlan,
    overwrite: bool = False,
    speed: float = SPEED,
    goal: float | None = None,
    max_yaw_rate: float = MAX_YAW_RATE_DEG,
) -> dict[str, Any]:
    """Fly a hallway model, toward `goal` degrees to the left of the heading at which it engages.

    `max_yaw_rate` is in degrees a second.
    """
    if not plan.video:
        raise InputError("a hallway model flies by pictures. Give --video.")
    if goal is not None and not abs(goal) <= 360:
        raise InputError(f"--goal must be from -360 to 360 degrees, not {goal:g}.")
    real = bool(plan.link and link_kind(plan.link, Velocity).real)
    if real:
        require_for_link({"--camera": camera, "--drone": plan.drone})
    drone = Drone.load(plan.drone) if plan.drone else Drone(camera_tilt_deg=0)
    navigator = Navigator(
        model, camera, speed, drone.camera_tilt_deg, RATE_HZ, stretch=not real, max_yaw_rate_deg=max_yaw_rate
    )

    def course(link: Link) -> BearingFollower:
        if not camera:
            log.warning("Without --camera, frames are taken to show just what the model's own camera would.")
        if goal is not None and link.heading is None:
            log.warning("No autopilot gives a heading, so the goal stays at one place in the picture.")
        return BearingFollower(navigator, link, None if goal is None else math.radians(goal))

    limits = replace(plan.limits, no_gate=math.inf, still=min(STILL_METRES / speed, MAX_STILL_SECONDS))
    controller = Controller(
        model,
        navigator.see,
        course,
        Velocity,
        (0, 0, navigator.max_yaw_rate),
        drone,
        {"speed": speed, "goal_deg": goal, "max_yaw_rate_deg": max_yaw_rate},
    )
    return launch(controller, replace(plan, limits=limits), overwrite)
