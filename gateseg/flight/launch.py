"""The checks before a flight, and putting one together."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from gateseg.core.errors import InputError
from gateseg.core.files import keep_inputs
from gateseg.core.outputs import claim_file
from gateseg.flight.commands import Command, Velocity
from gateseg.flight.console import Keyboard, stop_signal
from gateseg.flight.failsafe import Limits
from gateseg.flight.links.addresses import open_link
from gateseg.flight.links.base import Link
from gateseg.flight.links.drone import Drone
from gateseg.flight.links.ports import open_mavlink_port
from gateseg.flight.log import LIBRARY, FlightLog
from gateseg.flight.loop import Agent, Flight
from gateseg.inference.model import LoadedModel
from gateseg.io.video.feed import Feed, FreezeDetector, LiveSource
from gateseg.io.video.live import open_source, public_name


@dataclass(frozen=True)
class FlightPlan:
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
class Controller:
    """A task's part of a flight: `see` turns a frame into the model's output, and `agent` builds its policy."""

    model: LoadedModel
    see: Callable[[Any], np.ndarray]
    agent: Callable[[Link], Agent]
    command: type[Command | Velocity]
    """The type of setpoint that its agent returns."""
    max_rates: Sequence[float]
    """The highest roll, pitch and yaw rates that its agent commands, in rad/s."""
    drone: Drone | None
    about: dict[str, Any]
    """Metadata for the log."""
    video_delay: float = 0.0
    """Seconds by which motion-capture poses are delayed, to match the video's latency."""


def launch(controller: Controller, plan: FlightPlan, overwrite: bool) -> dict[str, Any]:
    """Open the source, the link and the log, and fly."""
    drone, command, max_rates = controller.drone, controller.command, controller.max_rates
    keep_inputs([plan.video, plan.drone, plan.airframe, controller.model.path], [plan.log])
    claim_file(plan.log, overwrite, lambda start: LIBRARY.encode() in start[:256])
    with ExitStack() as stack:
        source: LiveSource
        is_still: Callable[[Any], bool]
        if plan.mocap:
            from gateseg.flight.mocap import Mocap  # it imports numba, which is slow to load

            source = mocap = Mocap(stack.enter_context(closing(open_mavlink_port(plan.mocap))), controller.video_delay)
            is_still = mocap.is_still
        else:
            source, is_still = open_source(str(plan.video)), FreezeDetector()
        link = stack.enter_context(open_link(plan.link, drone, command, max_rates)) if plan.link and drone else Link()
        agent, source_name = controller.agent(link), "motion capture" if plan.mocap else "video"
        about = vars(plan) | controller.about | {"model": controller.model.path}
        about |= {"video": public_name(plan.video or ""), "drone": drone and drone.model_dump_json()}
        stop = stack.enter_context(stop_signal())
        flight_log = stack.enter_context(closing(FlightLog(plan.log, about, command)))
        feed = stack.enter_context(closing(Feed(source, is_still)))
        result = Flight(feed, controller.see, agent, link, plan.limits, flight_log, source_name).run(
            Keyboard(), stop, plan.seconds
        )
    if not result["frames"]:
        cause = getattr(source, "last_error", "") or result["ending"]
        raise InputError(f"{about['video'] or plan.mocap}: nothing came from it ({cause}). Check that it is sending.")
    return result


def require_for_link(given: dict[str, Any]) -> None:
    """Refuse a link unless each of these options was given."""
    if missing := [option for option, value in given.items() if not value]:
        raise InputError(f"--link needs to know the drone. Add {', '.join(missing)}: see docs/flying.md.")
