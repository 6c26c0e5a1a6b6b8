"""`gateseg policy train` and `gateseg policy eval`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from gateseg.cli.options import CameraFile, CameraName, CameraSize, Json, Out, Overwrite, commands, load_camera, show

app = commands("Train and score policies that race from the gates' edges alone.")
Seed = Annotated[int, typer.Option(min=0, max=2**32)]


def _delay(meaning: str) -> Any:
    return typer.Option(metavar="LEAST MOST", help=f"Seconds {meaning}.")


@app.command()
def train(
    track: Annotated[str, typer.Option(help="A track file, or a bundled name such as figure8.")],
    out: Out,
    airframe: Annotated[str, typer.Option(help="An airframe file, or the bundled one.")] = "kingfisher",
    camera: CameraFile = "fpv",
    camera_name: CameraName = None,
    camera_size: CameraSize = None,
    tilt: Annotated[float | None, typer.Option(help="The camera's up-tilt in degrees. The default is 30.")] = None,
    video_delay: Annotated[tuple[float, float] | None, _delay("from a frame's exposure to its command")] = None,
    command_delay: Annotated[tuple[float, float] | None, _delay("from a command to the flight controller")] = None,
    method: Annotated[str, typer.Option(help="A method file, or a bundled name such as paper.")] = "default",
    minutes: Annotated[float | None, typer.Option(help="Wall time to train for, instead of the method's.")] = None,
    changes: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change the method, as in ppo.epochs=5.")
    ] = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Train for a track, and write OUT/policy.onnx. An interrupted run continues: repeat it without --overwrite."""
    from gateseg.core.extras import require
    from gateseg.racing.policy.method import Method
    from gateseg.racing.sim.race import Race

    given = {"tilt_deg": tilt, "video_delay": video_delay, "command_delay": command_delay}
    plan = Method.load(method, [*(changes or []), *[f"minutes={minutes}"] * (minutes is not None)])
    lens = load_camera(camera, camera_name, camera_size) or "fpv"
    race = Race.load(track, airframe, lens, **{name: value for name, value in given.items() if value is not None})
    result = require("gateseg.racing.policy.train", "policy").train(race, plan, out, seed, overwrite)
    show(result, as_json, lambda _: "{policy}, after {minutes:.1f} minutes\n".format_map(result) + _describe(result))


def _describe(result: dict[str, Any]) -> str:
    lines = ["{success_rate:.1%} of {episodes} flights finished, with {physics} physics".format_map(result)]
    if result["gate_error_m"] is not None:
        lines.append("  mean gate error {gate_error_m:.3f} m".format_map(result))
    if result["lap_time_s"] is not None:
        lines.append("  lap time {lap_time_s:.2f} s, top speed {top_speed_m_s:.1f} m/s".format_map(result))
    lines += [f"  {count} {name.replace('_', ' ')}" for name, count in result["failures"].items() if count]
    lines += [
        "  gates moved by up to {shift_m} m: {success_rate:.1%}".format_map(row) for row in result.get("sweep", [])
    ]
    return "\n".join(lines)


@app.command("eval")
def evaluate(
    track: Annotated[
        str | None, typer.Option(help="A track file or bundled name. The default is the policy's.")
    ] = None,
    policy: Annotated[str | None, typer.Option(help="A policy file. The default is the track's bundled one.")] = None,
    physics: Annotated[str, typer.Option(help="augmented, as in training, or bem.")] = "augmented",
    detector: Annotated[str | None, typer.Option(help="Fly by this model's masks of rendered frames.")] = None,
    episodes: Annotated[int | None, typer.Option(help="Flights. The default is 1024, or 64 with a detector.")] = None,
    blank: Annotated[float, typer.Option(min=0, help="Seconds for which the mask is empty, once a lap.")] = 0,
    blind: Annotated[bool, typer.Option("--blind", help="Leave the mask empty throughout.")] = False,
    sweep: Annotated[bool, typer.Option("--sweep", help="Also fly with the gates moved by up to 0.5 m.")] = False,
    out: Annotated[Path | None, typer.Option(help="A folder for plots, and a video of what the policy saw.")] = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Fly three laps from random starts, and give the success rate, gate error and lap time."""
    from gateseg.core.bundled import bundled
    from gateseg.core.errors import InputError
    from gateseg.racing.policy.evaluate import Trial, evaluate, race_of
    from gateseg.racing.policy_file import Policy

    if track and not policy and track.lower() not in bundled("policy"):
        known = ", ".join(bundled("policy"))
        raise InputError(f"{track}: policies are bundled only for {known}. Give --policy, from `gateseg policy train`.")
    flown = Policy(policy or track)
    count = episodes if episodes is not None else 64 if detector else 1024
    trial = Trial(count, seed, physics, blank_seconds=blank, blind=blind, detector=detector)
    show(evaluate(flown, race_of(flown, track), trial, out, sweep, overwrite), as_json, _describe)
