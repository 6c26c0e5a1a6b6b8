"""The commands that build, score and run a detector."""

import shlex
import sys
import time
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

from gateseg.cli.deploy import describe_latency
from gateseg.cli.exchange import Category, Fps, LabelFiles, Masks, MountOption, RestNegative, Topic
from gateseg.cli.options import (
    CameraFile,
    CameraName,
    CameraSize,
    Changes,
    Json,
    Model,
    Out,
    Overwrite,
    RecipeName,
    Tolerance,
    commands,
    load_camera,
    parse_size,
    show,
)
from gateseg.core.errors import InputError

app = commands("")
_POINTS = '"x,y x,y x,y x,y"'


def _describe_gates(score: dict[str, Any]) -> str:
    found = "{gates_found:.0%} of {gates} gates found" if score["gates"] else "no gates"
    return (found + (", median corner error {corner_error_px} px" if score["corner_error_px"] else "")).format_map(
        score
    )


def _describe_score(score: dict[str, Any]) -> str:
    def figure(name: str) -> str:
        return "none" if score[name] is None else f"{score[name]:.3f}"

    head = "{name}, {images} {kind} images: ".format_map(score)
    if score["required_gates"]:
        head += f"gate F1 {figure('gate_f1')}, precision {figure('gate_precision')}, recall {figure('gate_recall')}, "
    lines = [f"{head}{score['false_per_frame']:.2f} false gates a frame"]
    if score["corner_error"] is not None:
        lines[0] += f", corner error {score['corner_error']:.1%} of the side"
    if sizes := [row for row in score["by_size"] if row["gates"]]:
        cells = ("{found} of {gates} at {from:.0%} to {to:.0%}".format_map(row) for row in sizes)
        lines.append(f"  found, by their share of the frame: {', '.join(cells)}")
    if "edge_f1" in score:
        edges = (
            "  at {tolerance:g} px: edge F1 {edge_f1:.3f}, precision {precision:.3f}, recall {recall:.3f}, "
            "clean frames {clean_frames:.0%}"
        )
        lines += [edges.format_map(score), f"  from 25 px wide: {_describe_gates(score)}; {score['false_gates']} false"]
    if baseline := score.get("general"):
        f1 = "" if baseline["gate_f1"] is None else f"gate F1 {baseline['gate_f1']:.3f}, "
        lines.append(f"  general, on the same frames: {f1}{baseline['false_per_frame']:.2f} false gates a frame")
    return "\n".join(lines)


def _describe_evaluation(result: dict[str, Any]) -> str:
    lines = [*map(_describe_score, result["sets"])]
    if table := result.get("robustness"):
        lines.append(f"\nEdge F1 under corruptions, from {table['untouched']:.3f}:")
        for corruption, row in table["harms"].items():
            cells = "".join(f"{level:>8}: {f1:.3f}" for level, f1 in row["edge_f1"].items())
            lines.append(f"  {corruption + ', ' + row['unit']:26}{cells}")
        lines.append("By the opening's width in pixels:")
        lines += [f"  {width:>8}: {_describe_gates(row)}" for width, row in table["gate_width_px"].items()]
    return "\n".join(lines)


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(help="Where to write the project.")],
    gate_photo: Annotated[
        list[Path] | None, typer.Option(help="A photo of a gate's front. Repeat for more designs.")
    ] = None,
    outer: Annotated[
        list[str] | None, typer.Option(metavar=_POINTS, help="Each photo's outer corners, in pixels.")
    ] = None,
    inner: Annotated[
        list[str] | None, typer.Option(metavar=_POINTS, help="The corners of each photo's opening.")
    ] = None,
    back_photo: Annotated[list[Path] | None, typer.Option(help="A photo of the same gate's back.")] = None,
    back_outer: Annotated[list[str] | None, typer.Option(metavar=_POINTS)] = None,
    back_inner: Annotated[list[str] | None, typer.Option(metavar=_POINTS)] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Take the proposed outlines, and open no page.")] = False,
    shape: Annotated[
        list[str] | None,
        typer.Option(
            help="rectangle, round, rounded, octagon, hexagon or arch. Without a photo, also a bundled gate or a gate "
            "file. This and the next five are given once, or once for each photo."
        ),
    ] = None,
    frame: Annotated[list[str] | None, typer.Option(help="panel, cloth, tube, pipe or auto.")] = None,
    leds: Annotated[list[str] | None, typer.Option(help="none, strip, dots or auto.")] = None,
    support: Annotated[list[str] | None, typer.Option(help="feet, pole, tripod, posts, hanging, none or auto.")] = None,
    rows: Annotated[list[int] | None, typer.Option(help="Openings above each other: 2 for a double gate.")] = None,
    columns: Annotated[list[int] | None, typer.Option(help="Openings side by side.")] = None,
    color: Annotated[str | None, typer.Option("--color", "--colour", help='The shape\'s: a name or "#rrggbb".')] = None,
    opening: Annotated[str | None, typer.Option(metavar="WxH", help="The opening in metres.")] = None,
    camera: CameraFile = None,
    camera_name: CameraName = None,
    camera_size: CameraSize = None,
    through_camera: Annotated[
        bool | None,
        typer.Option(
            "--through-camera/--not-through-camera",
            help="Whether that camera took the photos. By default, it took those of its size.",
        ),
    ] = None,
    backgrounds: Annotated[Path | None, typer.Option(help="A folder tree of photographs without gates.")] = None,
    rooms: Annotated[Path | None, typer.Option(help="A folder tree of photographs of rooms without gates.")] = None,
    venue: Annotated[
        list[Path] | None, typer.Option(help="Unlabelled footage from your drone in your hall: a video, bag or folder.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Turn a photo of your gate into a recipe. Without corners, a local page opens on which to confirm its outlines."""
    from gateseg.gates.project.init import PREVIEW, GivenPhoto, init

    def photos(options: str, *given: list[Any] | None) -> list[GivenPhoto]:
        if given[0] and not any(given[1:]):
            return [GivenPhoto(path) for path in given[0]]
        if len({len(values or []) for values in given}) > 1:
            raise InputError(f"give {options} once for each photo, or no corners at all to click them.")
        rows = zip(*(values or [] for values in given), strict=True)
        return [GivenPhoto(path, (outer, inner)) for path, outer, inner in rows]

    keys = {"shape": shape, "frame": frame, "leds": leds, "support": support, "rows": rows, "columns": columns}
    recipe = init(
        folder,
        fronts=photos("--gate-photo, --outer and --inner", gate_photo, outer, inner),
        backs=photos("--back-photo, --back-outer and --back-inner", back_photo, back_outer, back_inner),
        keys={key: values for key, values in keys.items() if values},
        color=color,
        opening=parse_size(opening, "--opening") if opening else None,
        camera=load_camera(camera, camera_name, camera_size),
        through_camera=through_camera,
        backgrounds=backgrounds,
        rooms=rooms,
        venue=venue or (),
        confirm=not yes,
        overwrite=overwrite,
    )
    print(
        f"Check {folder / PREVIEW}, then run: gateseg build {shlex.join([str(recipe), '--out', str(folder / 'run')])}"
    )


@app.command()
def build(
    recipe: RecipeName,
    out: Out,
    minutes: Annotated[float | None, typer.Option(min=0.01, help="Wall time of the whole command.")] = None,
    eval_data: Annotated[
        Path | None, typer.Option("--eval", help="Labelled frames to score, or footage to choose frames from.")
    ] = None,
    labels: LabelFiles = None,
    masks: Masks = None,
    category: Category = None,
    rest_negative: RestNegative = False,
    tolerance: Tolerance = 4,
    settings: Changes = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Generate, train, export, score and time a detector."""
    started = time.monotonic()
    from gateseg.data.recipe import Recipe

    loaded = Recipe.load(recipe, settings or ())
    from gateseg.gates.build import build

    def describe(result: dict[str, Any]) -> str:
        files = f"Model:  {result['model']}\nReport: {result['report']}"
        if result["to_label"]:
            files += f"\nFrames most worth labelling: {Path(result['to_label'][0]).parent}"
        verdict = "Can you race with it? {answer}. {reason}".format_map(result["verdict"])
        return "\n".join([*map(_describe_score, result["scores"]), describe_latency(result["latency"]), verdict, files])

    labelling: dict[str, Any] = {"labels": labels, "masks": masks, "category": category, "rest_negative": rest_negative}
    if any(labelling.values()) and not eval_data:
        raise InputError("--labels, --masks, --category and --rest-negative describe the frames of --eval. Give those.")
    result = build(
        loaded, out, minutes, eval_data, tolerance, overwrite, started, (recipe, settings or ()), **labelling
    )
    show(result, json, describe)


@app.command(
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
    options_metavar="DATASET --out DIR [OPTIONS]",
)
def train(
    context: typer.Context,
    everything: Annotated[bool, typer.Option("--help-all", help="List every option, which takes seconds.")] = False,
) -> None:
    """Train on a dataset. An interrupted run continues when given the same command.

    Each setting is the command line's, else the dataset's recipe's, else the network's default.

    \b
    --minutes N                Wall time that the schedule is fitted to.
    --overwrite                Replace a run that is already in the folder.
    --config FILE              Options, as YAML.
    --model.network NAME       compact, large, swinv2-b or a timm encoder.
    --model.weights NAME       pretrained, random, or a file.
    --model.teacher FILE       A checkpoint or model to distil from.
    --model.size '[W, H]'      Of the network's input.
    --model.learning_rate N    The schedule's peak.
    --data.crop N              Side of the crops; 0 is whole frames.
    --data.batch_size N        Samples in a step, in each process.
    --data.workers N           Loading processes, for each training process.
    --trainer.max_epochs N     And every other option of Lightning's Trainer.
    """
    from gateseg.training.arguments import parse_settings
    from gateseg.training.fit import fit

    print(fit(parse_settings(["--help"] if everything else context.args)))


@app.command("eval")
def evaluate(
    data: Annotated[Path, typer.Argument(help="A dataset, or labelled frames as `data import` takes them.")],
    model: Model = None,
    labels: LabelFiles = None,
    masks: Masks = None,
    category: Category = None,
    rest_negative: RestNegative = False,
    tolerance: Tolerance = 4,
    out: Annotated[Path | None, typer.Option(help="A folder for pictures of the worst and best frames.")] = None,
    robustness: Annotated[bool, typer.Option("--robustness", help="Add a table against blur, noise and more.")] = False,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Score a detector on labelled frames. A frame with no label entry is not scored."""
    from gateseg.gates.detector import Detector
    from gateseg.gates.scoring.evaluate import evaluate_path

    labelling = {"labels": labels, "masks": masks, "category": category, "rest_negative": rest_negative}
    result = evaluate_path(Detector(model), data, tolerance, out, overwrite, robustness, **labelling)
    show(result, json, _describe_evaluation)


@app.command()
def predict(
    source: Annotated[str, typer.Argument(help="An image, a folder, a video, /dev/videoN, udp://, rtsp:// or .sdp.")],
    out: Annotated[
        Path | None, typer.Option(help="Output folder. The default is SOURCE-gates or SOURCE-hallway.")
    ] = None,
    stream: Annotated[
        bool, typer.Option("--stream", help="Print each frame's result at once, as a JSON line.")
    ] = False,
    model: Model = None,
    opening: Annotated[
        list[str] | None,
        typer.Option(metavar="WxH", help="In metres. With --camera, gives poses. Repeat for gates of several sizes."),
    ] = None,
    track: Annotated[str | None, typer.Option(help="A track in which to find the drone's pose.")] = None,
    imu: Annotated[Path | None, typer.Option(help="For --track: a table of IMU samples, or a bag with them.")] = None,
    imu_topic: Annotated[str | None, typer.Option(help="The IMU's topic, in --imu or else in SOURCE.")] = None,
    mount: MountOption = None,
    time_offset: Annotated[float, typer.Option(help="Seconds to add to a frame's time to get the IMU's.")] = 0.0,
    track_error: Annotated[
        float | None, typer.Option(min=0, help="Standard deviation of the gates' surveyed coordinates: 0.06 m.")
    ] = None,
    topic: Topic = None,
    fps: Fps = None,
    prelabels: Annotated[
        bool, typer.Option("--prelabels", help="Also write labels to correct in LabelMe or CVAT.")
    ] = False,
    camera: CameraFile = None,
    camera_name: CameraName = None,
    camera_size: CameraSize = None,
    overlays: Annotated[bool, typer.Option(help="Also draw the masks on the frames.")] = True,
    patience: Annotated[float, typer.Option(min=0.1, help="Seconds without a frame that end a live source.")] = 10,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Write each frame's mask, gates and overlay; with a hallway model, its value map, range and best direction."""
    from gateseg.flight.console import stop_signal
    from gateseg.inference.model import LoadedModel
    from gateseg.inference.predict import predict
    from gateseg.io.video.files import Frames
    from gateseg.io.video.live import LiveFrames, is_live

    if stream and json:
        raise InputError("--stream prints a JSON line for each frame, and --json one summary. Give one of them.")
    loaded, lens = LoadedModel(model), load_camera(camera, camera_name, camera_size)
    openings = [parse_size(one, "--opening") for one in opening or ()]
    options = loaded.task_options(opening=openings or None, prelabels=prelabels, track=track)
    if not track and (imu or imu_topic or mount or time_offset or track_error is not None or topic or fps):
        raise InputError("--imu, --imu-topic, --mount, --time-offset, --track-error, --topic and --fps need --track.")
    with stop_signal() if is_live(source) else nullcontext() as stop:  # Ctrl-C is how a live source ends
        frames: Frames | LiveFrames
        if track:
            from gateseg.gates.localisation.replay.run import Replay
            from gateseg.gates.localisation.replay.timed_frames import TimedFrames

            frames = LiveFrames(source, stop, patience) if stop else TimedFrames(Path(source), topic, fps)
            options["track"] = Replay(frames, track, lens, mount, imu, imu_topic, time_offset, track_error)
            lens = options["track"].localizer.camera
        else:
            frames = LiveFrames(source, stop, patience) if stop else Frames(Path(source))
        predictor = loaded.task.load("predictor")(loaded, lens, not frames.paths, **options)
        if not out and (predictor.extras or not stream):
            out = Path(f"{'live' if stop else Path(source).resolve().stem}-{predictor.suffix}")
        result = predict(frames, out, predictor, overlays, overwrite, sys.stdout if stream else None)
    if not stream:
        show(result, json, predictor.summary.format_map)
