"""`gateseg policy train` and `gateseg policy eval`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from gateseg.cli.options import CameraFile, CameraName, CameraSize, Json, Out, Overwrite, commands, load_camera, show

app = commands("Train and score policies that race from the gates' edges alone.")
Seed = Annotated[int, typer.Option(min=0, max=2**32)]


def _delay(meaning: str) -> Any:
    return typer.Option(metavar="LEAST MOST", help=f"Seconds {meaning}.")


VideoDelay = Annotated[tuple[float, float] | None, _delay("from a frame's exposure to its command")]
CommandDelay = Annotated[tuple[float, float] | None, _delay("from a command to the flight controller")]
WEAKEST_ROWS = 3


def _given(tilt: float | None, video_delay: Any, command_delay: Any) -> dict[str, Any]:
    """Return the fields of a race that the options set."""
    fields = {"tilt_deg": tilt, "video_delay": video_delay, "command_delay": command_delay}
    return {name: value for name, value in fields.items() if value is not None}


@app.command()
def train(
    track: Annotated[str, typer.Option(help="A track file, or a bundled name such as figure8.")],
    out: Out,
    airframe: Annotated[str, typer.Option(help="An airframe file, or the bundled one.")] = "kingfisher",
    camera: CameraFile = "fpv",
    camera_name: CameraName = None,
    camera_size: CameraSize = None,
    tilt: Annotated[float | None, typer.Option(help="The camera's up-tilt in degrees. The default is 30.")] = None,
    video_delay: VideoDelay = None,
    command_delay: CommandDelay = None,
    method: Annotated[str, typer.Option(help="A method file, or a bundled name such as paper.")] = "default",
    minutes: Annotated[float | None, typer.Option(help="Wall time to train for, instead of the method's.")] = None,
    changes: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change the method, as in ppo.epochs=5.")
    ] = None,
    earlier: Annotated[
        Path | None, typer.Option("--from", help="An earlier run's folder, to start from its weights.")
    ] = None,
    detector: Annotated[
        str | None, typer.Option(help="End by flying from this model's masks of rendered frames.")
    ] = None,
    device: Annotated[str, typer.Option(help="Where the networks train: cpu, cuda or cuda:N.")] = "cpu",
    seed: Seed = 0,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Train for a track, and write OUT/policy.onnx. An interrupted run continues: repeat it without --overwrite."""
    from gateseg.core.extras import require
    from gateseg.racing.policy.method import Method
    from gateseg.racing.sim.race import Race

    plan = Method.load(method, [*(changes or []), *[f"minutes={minutes}"] * (minutes is not None)])
    lens = load_camera(camera, camera_name, camera_size) or "fpv"
    race = Race.load(track, airframe, lens, **_given(tilt, video_delay, command_delay))
    result = require("gateseg.racing.policy.train", "policy").train(
        race, plan, out, seed, overwrite, earlier, detector, device
    )
    show(result, as_json, _describe_training)


def _describe_training(result: dict[str, Any]) -> str:
    lines = ["{policy}, after {minutes:.1f} minutes".format_map(result), _describe(result)]
    if "detector" in result:
        lines.append("From rendered frames, " + _describe(result["detector"]))
    weakest = sorted(result["sensitivity"], key=lambda row: (row["success_rate"], row["gates_per_flight"]))
    lines.append(_table("Its weakest rows of `gateseg policy eval --sensitivity`", weakest[:WEAKEST_ROWS]))
    return "\n".join(lines)


def _table(title: str, rows: list[dict[str, Any]]) -> str:
    lines = [
        "  {change:<32}{success_rate:>5.0%} finished, {gates_per_flight:.1f} gates a flight".format_map(row)
        for row in rows
    ]
    return "\n".join([f"{title}, of {rows[0]['episodes']} flights each:", *lines])


def _describe_evaluation(result: dict[str, Any]) -> str:
    table = [_table("With one thing changed", result["sensitivity"])] if "sensitivity" in result else []
    return "\n".join([_describe(result), *table])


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
    airframe: Annotated[str | None, typer.Option(help="Fly this airframe instead of the policy's.")] = None,
    tilt: Annotated[
        float | None, typer.Option(help="The camera's up-tilt in degrees, instead of the policy's.")
    ] = None,
    video_delay: VideoDelay = None,
    command_delay: CommandDelay = None,
    physics: Annotated[str, typer.Option(help="augmented, as in training, or bem.")] = "augmented",
    detector: Annotated[str | None, typer.Option(help="Fly by this model's masks of rendered frames.")] = None,
    episodes: Annotated[
        int | None, typer.Option(help="Flights: 1024, 256 with --sensitivity, or 64 with a detector.")
    ] = None,
    blank: Annotated[float, typer.Option(min=0, help="Seconds for which the mask is empty, once a lap.")] = 0,
    blind: Annotated[bool, typer.Option("--blind", help="Leave the mask empty throughout.")] = False,
    sweep: Annotated[bool, typer.Option("--sweep", help="Also fly with the gates moved by up to 0.5 m.")] = False,
    sensitive: Annotated[
        bool, typer.Option("--sensitivity", help="Also fly with the drone, camera or gates not as trained.")
    ] = False,
    out: Annotated[Path | None, typer.Option(help="A folder for plots, and a video of what the policy saw.")] = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Fly three laps from random starts, and give the success rate, gate error and lap time."""
    from gateseg.core.bundled import bundled
    from gateseg.core.errors import InputError
    from gateseg.racing.policy.evaluate import Trial, evaluate, race_of, sensitivity
    from gateseg.racing.policy_file import Policy

    if track and not policy and track.lower() not in bundled("policy"):
        known = ", ".join(bundled("policy"))
        raise InputError(f"{track}: policies are bundled only for {known}. Give --policy, from `gateseg policy train`.")
    flown = Policy(policy or track)
    count = episodes if episodes is not None else 64 if detector else 256 if sensitive else 1024
    trial = Trial(count, seed, physics, blank_seconds=blank, blind=blind, detector=detector)
    race = race_of(flown, track).changed(**_given(tilt, video_delay, command_delay))
    race = race.flown_by(airframe) if airframe else race
    result = evaluate(flown, race, trial, out, sweep, overwrite)
    if sensitive:
        result["sensitivity"] = sensitivity(flown, race, trial)
    show(result, as_json, _describe_evaluation)
