"""`gateseg drone init`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from gateseg.cli.options import Json, Overwrite, commands, show

app = commands("Describe a real drone to the simulator and to the links.")
_MODELS = {
    "fitted": "the fit",
    "estimated": "the estimates alone",
    "default": "the default rate loop",
    "setpoint": "the setpoint itself",
}


@app.command()
def init(
    out: Annotated[Path, typer.Argument(metavar="DIR", help="The folder for airframe.yaml and drone.yaml.")],
    mass: Annotated[str | None, typer.Option(help="With the battery, as 650g. Required.")] = None,
    frame: Annotated[str | None, typer.Option(help="The diagonal from motor to motor, as 225mm. Required.")] = None,
    propeller: Annotated[str | None, typer.Option(help="Diameter, pitch and blades, as 5.1x4.3x3. Required.")] = None,
    motor: Annotated[str | None, typer.Option(help="Stator size and KV, as 2207-1750KV. Required.")] = None,
    cells: Annotated[str | None, typer.Option(help="The battery's, as 6S. Required.")] = None,
    tilt: Annotated[float | None, typer.Option(min=-30, max=80, help="The camera's, in degrees up. Required.")] = None,
    camera_offset: Annotated[
        tuple[float, float, float] | None,
        typer.Option(metavar="FORWARD LEFT UP", help="The lens from the centre, in metres."),
    ] = None,
    diff: Annotated[Path | None, typer.Option(help="A file with what Betaflight prints for `diff all`.")] = None,
    blackbox: Annotated[Path | None, typer.Option(help="A .bbl or .bfl log, to fit thrust and rate response.")] = None,
    flight: Annotated[
        int | None, typer.Option(help="Which of the log's flights, from 1. By default the longest.")
    ] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Write an airframe for `policy train` and a drone file for `fly`, and say which figures are estimates."""
    from gateseg.racing.identification.parts import parse_parts

    faults = ["--tilt is missing: give the camera's up-tilt in degrees, as 30"] * (tilt is None)
    faults += ["--flight chooses among a log's flights: give --blackbox too"] * (flight is not None and not blackbox)
    parts = parse_parts({"mass": mass, "frame": frame, "propeller": propeller, "motor": motor, "cells": cells}, faults)
    from gateseg.racing.identification import command

    show(command.init(out, parts, tilt or 0.0, diff, blackbox, flight, camera_offset, overwrite), as_json, _describe)


def _describe(result: dict[str, Any]) -> str:
    lines = ["{airframe} and {drone}".format_map(result)]
    lines.append(
        "It lifts {thrust_to_weight:.1f} times its weight, and hovers at {hover_throttle:.0%}.".format_map(result)
    )
    for origin in dict.fromkeys(result["origins"].values()):
        lines.append(f"  {origin}: {', '.join(name for name, its in result['origins'].items() if its == origin)}")
    if fit := result["fit"]:
        lines.append(f"Fitted to the first half of {fit['seconds']:.0f} s of flight, its RMS errors on the second are:")
        for name, errors in fit["gyro_error_deg_s"].items():
            thrust = fit.get("thrust_error_m_s2", {}).get(name)
            rates = "roll {:.1f}, pitch {:.1f}, yaw {:.1f} deg/s".format(*errors)
            lines.append(f"  {_MODELS[name]:<23}{rates}" + (f"; thrust {thrust:.1f} m/s²" if thrust else ""))
    lines += [f"Warning: {warning}" for warning in result["warnings"]]
    options = f"--airframe {shlex.quote(result['airframe'])} --tilt {result['tilt_deg']:g}"
    return "\n".join([*lines, f"Next: gateseg policy train {options} --camera FILE --track FILE --out DIR"])
