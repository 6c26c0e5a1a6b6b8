"""`gateseg survey`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from gateseg.cli.exchange import CameraOverride, Fps, MaxGap, MountOption, Poses, PoseTopic, Readout, TimeOffset, Topic
from gateseg.cli.options import CameraName, CameraSize, Json, Out, Overwrite, commands, load_camera, show
from gateseg.core.errors import InputError

app = commands("")

_MOUNT = (
    "mount: {position[0]:.3f}, {position[1]:.3f}, {position[2]:.3f} m; "
    "tilt {tilt_deg:.2f}, yaw {yaw_deg:.2f}, roll {roll_deg:.2f} degrees"
)
_GATE = (
    "{position[0]:8.3f} {position[1]:8.3f} {position[2]:7.3f} {position_sigma:6.3f} {yaw_deg:7.1f} "
    "{opening[0]:6.2f} x {opening[1]:4.2f} {sightings:10,}"
)


def _describe(result: dict[str, Any]) -> str:
    residuals = result["residual_px"]
    lines = [
        f"{result['out']}: {len(result['gates'])} gates, from {result['sightings']:,} detections in "
        f"{result['frames']:,} frames; {result['unexplained']:,} more are of no gate",
        f"time offset: {result['time_offset']:+.4f} s ± {result['time_offset_sigma']:.4f}",
        _MOUNT.format_map(result["mount"]),
        f"median residual: {residuals['by_log']['median']:.1f} px by the log, "
        f"{residuals['corrected']['median']:.1f} px with each frame corrected",
        "gate        x        y       z    ± m     yaw   opening (m)  sightings",
        *(f"{number:4} {_GATE.format_map(gate)}" for number, gate in enumerate(result["gates"], 1)),
        *(f"Not in the track: what looks like a gate at {place}." for place in result["unlisted_gates"]),
    ]
    if result["undetermined"]:
        lines += ["This flight could not determine:", *(f"  {note}" for note in result["undetermined"])]
    return "\n".join(lines)


@app.command()
def survey(
    source: Annotated[Path, typer.Argument(help="A bag, an MCAP file, a video, or a folder of images.")],
    out: Out,
    poses: Poses = None,
    camera: CameraOverride = None,
    camera_name: CameraName = None,
    camera_size: CameraSize = None,
    track: Annotated[str | None, typer.Option(help="A rough track to start from. Without it, gates are found.")] = None,
    gate: Annotated[str | None, typer.Option(help="Without a track, the gates' design: a file or a name.")] = None,
    mount: MountOption = None,
    model: Annotated[str | None, typer.Option(help="A model file. The default is the bundled general-large.")] = None,
    topic: Topic = None,
    pose_topic: PoseTopic = None,
    time_offset: TimeOffset = 0.0,
    max_gap: MaxGap = 0.15,
    readout: Readout = 0.0,
    fps: Fps = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Fit a track, the camera's mount and a time offset to a recording and its pose log."""
    from gateseg.core.config import validate
    from gateseg.gates.survey.command import Survey, run_survey

    if not source.exists():
        raise InputError(f"{source}: no such file or folder. Check the path.")
    settings: dict[str, Any] = {"path": source, "topic": topic, "camera": load_camera(camera, camera_name, camera_size)}
    settings |= {"track": track, "gate": gate, "mount": mount, "model": model, "poses": poses, "pose_topic": pose_topic}
    settings |= {"time_offset": time_offset, "max_gap": max_gap, "readout": readout, "fps": fps}
    show(run_survey(validate(Survey, settings, source), out, overwrite, [track, gate, mount, camera]), json, _describe)
