"""The command that flies."""

import math
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from gateseg.cli.options import CameraFile, CameraName, CameraSize, Json, Model, Overwrite, commands, load_camera, show

app = commands("")


def _describe(result: dict[str, Any]) -> str:
    lines = [
        "{frames} frames and {steps} steps at {rate_hz} Hz, {steps_flown} of them engaged; {ending}".format_map(result),
        "Age of the frame at each command: p50 {p50} ms, p99 {p99} ms".format_map(result["frame_age_ms"]),
        *(f"Failsafe: {cause}" for cause in result["failsafes"]),
        f"Log: {result['log']}" + f" ({result['log_dropped']} messages dropped)" * bool(result["log_dropped"]),
    ]
    if result["ack_ms"]["p50"] is not None:
        lines.insert(2, "Lag of each acknowledgement: p50 {p50} ms, p99 {p99} ms".format_map(result["ack_ms"]))
    return "\n".join(lines)


@app.command()
def fly(
    video: Annotated[str | None, typer.Option(help="/dev/videoN, udp://, rtsp://, an .sdp file or a video.")] = None,
    mocap: Annotated[str | None, typer.Option(help="MAVLink poses instead of video, as udpin:HOST:PORT.")] = None,
    model: Model = None,
    policy: Annotated[str | None, typer.Option(help="A policy file, or a bundled track's name.")] = None,
    link: Annotated[
        str | None,
        typer.Option(help="mavlink:, msp:, sbus:, crsf: or bench:, and a port. Without one, nothing is sent."),
    ] = None,
    drone: Annotated[
        Path | None, typer.Option(help="A file with the drone's thrust map, tilt and Betaflight `diff all`.")
    ] = None,
    airframe: Annotated[str | None, typer.Option(help="The drone's airframe file.")] = None,
    camera: CameraFile = None,
    camera_name: CameraName = None,
    camera_size: CameraSize = None,
    timeout: Annotated[
        float, typer.Option(min=0.03, max=10, help="Seconds of stale video or commands that trip the failsafe.")
    ] = 0.08,
    no_gate_timeout: Annotated[
        float | None,
        typer.Option(min=0.03, max=600, help="Seconds without a gate that trip the failsafe; 1 by default."),
    ] = None,
    speed: Annotated[float | None, typer.Option(help="A hallway model's speed, in m/s; 0.3 by default.")] = None,
    max_yaw_rate: Annotated[
        float | None, typer.Option(help="A hallway model's limit, in degrees a second; 60 by default.")
    ] = None,
    goal: Annotated[
        float | None,
        typer.Option(
            metavar="DEGREES",
            help="A direction for a hallway model to hold: this far left of the heading at which it engages.",
        ),
    ] = None,
    seconds: Annotated[float | None, typer.Option(min=0.1, help="Stop after this long.")] = None,
    log: Annotated[Path | None, typer.Option(help="The flight log. The default is flight-<time>.mcap, here.")] = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Fly a racing policy or a hallway model on live video. Read docs/flying.md before giving it a link."""
    from gateseg.flight.failsafe import Limits
    from gateseg.flight.launch import FlightPlan
    from gateseg.inference.model import LoadedModel

    loaded, lens = LoadedModel(model), load_camera(camera, camera_name, camera_size)
    log = log or Path(time.strftime("flight-%Y%m%d-%H%M%S.mcap"))
    limits = Limits(timeout, no_gate_timeout or Limits.no_gate)
    plan = FlightPlan(log, video, mocap, link, airframe, drone, limits, seconds or math.inf)
    loaded.task_options(airframe=airframe, mocap=mocap, no_gate_timeout=no_gate_timeout)  # these are in the plan
    options = loaded.task_options(policy=policy, speed=speed, goal=goal, max_yaw_rate=max_yaw_rate)
    result = loaded.task.load("flight")(loaded, lens, plan, overwrite, **options)
    show(result, json, _describe)
    if link and result["failsafes"]:
        raise typer.Exit(1)
