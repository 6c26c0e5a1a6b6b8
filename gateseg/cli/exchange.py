"""`gateseg data import` and `gateseg data export`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from gateseg.cli.options import CameraName, CameraSize, Json, Out, Overwrite, commands, load_camera, parse_pixels, show
from gateseg.core.errors import InputError

app = commands("")
_KINDS = "labelled", "negative", "unlabelled"


def _option(text: str, metavar: str | None = None, **settings: Any) -> Any:
    return typer.Option(help=text, metavar=metavar, **settings)


LabelFiles = Annotated[Path | None, _option("A label file or folder. The default is a corners.csv among the frames.")]
Masks = Annotated[str | None, _option("What masks and polygons cover.", "frame|opening|edge")]
Category = Annotated[str | None, _option("The class that is the gate, if its name does not say.")]
RestNegative = Annotated[bool, typer.Option("--rest-negative", help="Frames with no label of a gate show none.")]
Topic = Annotated[str | None, _option("The image topic of a bag.")]
CameraOverride = Annotated[str | None, _option("The frames' calibration file, in place of a recorded one.")]
MountOption = Annotated[
    str | None,
    _option("The camera on the drone: x,y,z,tilt[,yaw,roll] in metres and degrees, a file, or optical."),
]
Poses = Annotated[Path | None, _option("A TUM or CSV pose log, or a bag. The default is SOURCE.")]
PoseTopic = Annotated[str | None, _option("The bag's pose topic, or /tf:FRAME.")]
TimeOffset = Annotated[float, _option("Seconds to add to a frame's time to get the log's.")]
MaxGap = Annotated[float, _option("Seconds between two poses, beyond which a frame has no pose.")]
Readout = Annotated[float, _option("A rolling shutter's seconds from the first row to the last.")]
Fps = Annotated[float | None, _option("Time the frames at this rate, from 0.")]


def _angles(text: str | None, option: str) -> list[float]:
    try:
        angles = [float(cell) for cell in (text or "").replace(",", " ").split()]
    except ValueError:
        angles = [0] * 4
    if len(angles) > 3:
        raise InputError(f"{option}: expected degrees as YAW,PITCH,ROLL, but got '{text}'.")
    return angles + [0] * (3 - len(angles))


def _describe(result: dict[str, Any]) -> str:
    counts = ", ".join(f"{result[kind]:,} {kind}" for kind in _KINDS)
    unread = f"; {len(result['skipped']):,} more skipped" if result.get("skipped") else ""
    return f"{result.get('dataset') or result['out']}: {result['frames']:,} frames: {counts}{unread}"


@app.command("import")
def import_(
    source: Annotated[Path, typer.Argument(help="A bag, an MCAP file, a video, a folder of these or of images.")],
    out: Out,
    labels: LabelFiles = None,
    masks: Masks = None,
    category: Category = None,
    rest_negative: RestNegative = False,
    topic: Topic = None,
    camera: CameraOverride = None,
    camera_name: CameraName = None,
    camera_size: CameraSize = None,
    to_camera: Annotated[str | None, _option("Reproject to this calibration file, or the bundled fpv.")] = None,
    to_camera_name: CameraName = None,
    to_camera_size: CameraSize = None,
    rotation: Annotated[str | None, _option("Turn the frames left, down and clockwise, in degrees.", "Y,P,R")] = None,
    sweep: Annotated[str | None, _option("Turn each frame at random, by up to these degrees more.", "Y,P,R")] = None,
    track: Annotated[str | None, _option("Label from poses: a track file, or a bundled name.")] = None,
    mount: MountOption = None,
    poses: Poses = None,
    pose_topic: PoseTopic = None,
    time_offset: TimeOffset = 0.0,
    max_gap: MaxGap = 0.15,
    readout: Readout = 0.0,
    fps: Fps = None,
    refine: Annotated[bool, _option("Fit the track, mount and offset to the frames, and correct each pose.")] = True,
    refine_model: Annotated[str | None, _option("The detector for that. The default is general-large.")] = None,
    size: Annotated[str | None, _option("Size of the stored pictures. The default is the camera's.", "WxH")] = None,
    count: Annotated[int | None, _option("Take this many frames, evenly spaced, labelled ones first.", min=1)] = None,
    workers: Annotated[int | None, _option("Processes. The default is one for each core.", min=1)] = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Make a dataset of real frames, or finish an interrupted one.

    Labels are a corner CSV, AlphaPilot JSON, COCO, CVAT XML, LabelMe, YOLO pose or segment, or masks; or they are
    projected from a pose log, and refined by what the frames show. A frame with no label entry is unlabelled.
    """
    from gateseg.core.config import validate
    from gateseg.data.info import source_figures
    from gateseg.gates.sources.footage import Footage
    from gateseg.gates.sources.importing import SOURCE, import_footage

    if not source.exists():
        raise InputError(f"{source}: no such file or folder. Check the path.")
    if not to_camera and (to_camera_name or to_camera_size):
        raise InputError("--to-camera-name and --to-camera-size describe a calibration file. Give it with --to-camera.")
    settings: dict[str, Any] = {"path": source, "topic": topic, "camera": load_camera(camera, camera_name, camera_size)}
    settings |= {"labels": labels, "masks": masks, "category": category, "rest_negative": rest_negative}
    settings |= {"track": track, "mount": mount, "poses": poses, "pose_topic": pose_topic, "fps": fps}
    settings |= {"time_offset": time_offset, "max_gap": max_gap, "readout": readout}
    settings |= {"refine": refine, "refine_model": refine_model}
    footage = validate(Footage, settings, source)
    dataset = import_footage(
        footage,
        out,
        load_camera(to_camera, to_camera_name, to_camera_size),
        parse_pixels(size, "--size"),
        count,
        workers,
        overwrite,
        rotation_deg=_angles(rotation, "--rotation"),
        sweep_deg=_angles(sweep, "--sweep"),
    )
    figures = source_figures(dataset, SOURCE)
    result = {"dataset": str(out), "frames": len(dataset), **{kind: figures[kind] for kind in _KINDS}}
    show(result | {"skipped": dataset.manifest.skipped, "skipped_labels": footage.inventory.ignored}, json, _describe)


@app.command()
def export(
    dataset: Annotated[Path, typer.Argument(help="A dataset's folder.")],
    kind: Annotated[str, typer.Option("--format", metavar="yolo-pose|coco|masks", help="The format to write.")],
    out: Out,
    line_width: Annotated[float, _option("Width of the edges in masks, in pixels.", min=1, max=100)] = 2.0,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Write a dataset's pictures and labels for other tools."""
    from gateseg.data.store import Dataset
    from gateseg.gates.exporting import export

    counts = export(Dataset(dataset), kind, out, line_width, overwrite)
    show({"out": str(out), "frames": sum(counts.values()), **counts}, json, _describe)
