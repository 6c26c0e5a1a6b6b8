"""A model's pictures, JSON lines and overlays for an image, a folder, a video, a camera or a stream."""

import json
from collections.abc import Callable
from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path
from typing import Any, TextIO

from gateseg.core.errors import InputError
from gateseg.core.files import atomic, keep_inputs
from gateseg.core.images import save_image, size_of
from gateseg.core.outputs import output_folder
from gateseg.core.progress import track
from gateseg.pipeline.predictors import MASKS, RANGES, GatePredictor, HallwayPredictor, Prediction, Predictor
from gateseg.pipeline.prelabels import prelabel_writer
from gateseg.runtime.live import LiveFrames
from gateseg.runtime.video import Frame, Frames, video_writer

OVERLAYS, VIDEO, PRELABELS = "overlays", "overlay.mp4", "prelabels"
# Of both tasks, so that a folder never holds a part of each.
RESULTS = MASKS, RANGES, GatePredictor.lines, HallwayPredictor.lines, OVERLAYS, VIDEO

Writer = Callable[[Frame, Prediction], object]


def predict(
    frames: Frames | LiveFrames,
    out: Path | None,
    predictor: Predictor,
    overlays: bool = True,
    prelabels: bool = False,
    overwrite: bool = False,
    stream: TextIO | None = None,
) -> dict[str, Any]:
    """Predict in every frame, writing the results to `out` and each frame's JSON line to `stream`."""
    written = [predictor.lines, *predictor.folders, *[VIDEO if frames.rate else OVERLAYS] * overlays]
    written += [PRELABELS] * prelabels
    count = gates = 0
    with ExitStack() as stack:
        folder = out and stack.enter_context(output_folder(out, "predict", Path(frames.source).resolve()))
        if folder:
            folder.claim(written, overwrite, [frames.source, *frames.paths])
            keep_inputs([frames.source, *frames.paths], [folder.path / name for name in RESULTS])
        writers = [_line_writer(stream)] if stream else []
        for frame in track(frames, "frames", frames.count or None):
            try:
                prediction = predictor(frame.rgb)
            except InputError as error:
                raise InputError(f"{frames.source}: {frame.name}: {error}") from None
            if folder and not count:  # only now that there is something to replace them with
                folder.clear([*RESULTS, *written])
                writers += _file_writers(stack, folder.path / predictor.lines, frames.rate, overlays, prelabels)
            for write in writers:
                write(frame, prediction)
            count, gates = count + 1, gates + len(prediction.fields.get("gates", ()))
    found = {"gates": gates} if isinstance(predictor, GatePredictor) else {}
    return {"frames": count, **found, "skipped": frames.skipped, "out": out and str(out)}


def _line_writer(file: TextIO) -> Writer:
    def write(frame: Frame, prediction: Prediction) -> None:
        line = {"frame": frame.name, "time": frame.time, "size": size_of(frame.rgb)} | prediction.fields
        print(json.dumps(line), file=file, flush=True)

    return write


def _file_writers(
    stack: ExitStack, lines: Path, rate: Fraction | None, overlays: bool, prelabels: bool
) -> list[Writer]:
    out = lines.parent

    def save_pictures(frame: Frame, prediction: Prediction) -> None:
        for folder, picture in prediction.pictures().items():
            save_image(out / folder / f"{frame.name}.png", picture)

    writers = [_line_writer(stack.enter_context(stack.enter_context(atomic(lines)).open("w"))), save_pictures]
    if overlays and rate:
        add = stack.enter_context(video_writer(out / VIDEO, rate))
        writers.append(lambda frame, found: add(found.overlay()))
    elif overlays:
        writers.append(lambda frame, found: save_image(out / OVERLAYS / f"{frame.name}.jpg", found.overlay()))
    if prelabels:
        label = stack.enter_context(prelabel_writer(out / PRELABELS))
        writers.append(lambda frame, found: label(frame, [gate["corners"] for gate in found.fields["gates"]]))
    return writers
