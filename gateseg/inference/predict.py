"""A model's pictures, JSON lines and overlays for an image, a folder, a video, a camera or a stream."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TextIO

import numpy as np

from gateseg.core.errors import InputError
from gateseg.core.files import atomic, keep_inputs
from gateseg.core.images import Image, size_of
from gateseg.core.outputs import output_folder
from gateseg.core.progress import track
from gateseg.inference.model import LoadedModel
from gateseg.io.images import save_image
from gateseg.io.video.files import Frame, Frames, video_writer
from gateseg.io.video.live import LiveFrames
from gateseg.tasks import all_tasks

if TYPE_CHECKING:
    from gateseg.geometry.camera import Camera

MASKS, OVERLAYS, VIDEO = "masks", "overlays", "overlay.mp4"


class Prediction(NamedTuple):
    """A frame's results. The pictures are made only if they are wanted."""

    fields: dict[str, Any]
    """For its JSON line."""
    pictures: Callable[[], dict[str, np.ndarray]]
    """By their folders' names."""
    overlay: Callable[[], np.ndarray]


Writer = Callable[[Frame, Prediction], object]


class Predictor(ABC):
    """Runs a model of one task. A subclass also takes that task's options of `gateseg predict`."""

    suffix: str
    """The end of the default output folder's name."""
    summary: str
    """The format of the line that the command ends with."""

    def __init__(self, model: LoadedModel, camera: "Camera | None", video: bool) -> None:
        self.model, self.camera, self.video = model, camera, video
        self.totals: dict[str, int] = {}
        """Counts for the summary."""
        self.extras: dict[str, Callable[[Path], AbstractContextManager[Writer]]] = {}
        """More results that were asked for: each one's name, and what opens its writer."""
        self.by_products: dict[str, Callable[[Path], AbstractContextManager[Writer]]] = {}
        """The same, for those that are written only if there is a folder anyway."""
        self.inputs: list[Path] = []
        """Other files that it reads, which no result may replace."""

    @abstractmethod
    def __call__(self, rgb: Image, time: float | None = None) -> Prediction:
        """Predict in an RGB uint8 frame, which was taken at `time` if its source has a clock."""

    def finish(self) -> dict[str, Any]:
        """Return what the summary says, after the last frame."""
        return self.totals


def predict(
    frames: Frames | LiveFrames,
    out: Path | None,
    predictor: Predictor,
    overlays: bool = True,
    overwrite: bool = False,
    stream: TextIO | None = None,
) -> dict[str, Any]:
    """Predict in every frame, writing the results to `out` and each frame's JSON line to `stream`."""
    written = [*predictor.model.task.predictions, *[VIDEO if frames.rate else OVERLAYS] * overlays]
    written += [*predictor.extras, *predictor.by_products]
    # Clear every task's results, so that a folder never mixes two runs. Extras stay unless they are written again.
    replaced = [*written, OVERLAYS, VIDEO, *(name for task in all_tasks() for name in task.predictions)]
    count = 0
    with ExitStack() as stack:
        folder = out and stack.enter_context(output_folder(out, "predict", Path(frames.source).resolve()))
        if folder:
            if isinstance(frames, Frames) and folder.path.resolve().is_relative_to(frames.source.resolve()):
                frames.leave_out(folder.recorded())  # an earlier run's results are no frames
            keep_inputs([frames.source, *frames.paths, *predictor.inputs], [folder.path / name for name in replaced])
            folder.claim(written, overwrite)
        writers = [_line_writer(stream)] if stream else []
        for frame in track(frames, "frames", frames.count or None):
            try:
                prediction = predictor(frame.image, frame.time)
            except InputError as error:
                raise InputError(f"{frames.source}: {frame.name}: {error}") from None
            if folder and not count:  # only now that there is something to replace them with
                folder.clear(replaced)
                writers += _file_writers(stack, folder.path, predictor, frames.rate, overlays)
            for write in writers:
                write(frame, prediction)
            count += 1
    return {"frames": count, **predictor.finish(), "skipped": frames.skipped, "out": out and str(out)}


def _line_writer(file: TextIO) -> Writer:
    def write(frame: Frame, prediction: Prediction) -> None:
        line = {"frame": frame.name, "time": frame.time, "size": size_of(frame.image)} | prediction.fields
        print(json.dumps(line), file=file, flush=True)

    return write


def _file_writers(
    stack: ExitStack, out: Path, predictor: Predictor, rate: Fraction | None, overlays: bool
) -> list[Writer]:
    lines = out / predictor.model.task.predictions[0]

    def save_pictures(frame: Frame, prediction: Prediction) -> None:
        for folder, picture in prediction.pictures().items():
            save_image(out / folder / f"{frame.name}.png", picture)

    writers = [_line_writer(stack.enter_context(stack.enter_context(atomic(lines)).open("w"))), save_pictures]
    if overlays and rate:
        add = stack.enter_context(video_writer(out / VIDEO, rate))
        writers.append(lambda frame, found: add(found.overlay()))
    elif overlays:
        writers.append(lambda frame, found: save_image(out / OVERLAYS / f"{frame.name}.jpg", found.overlay()))
    others = predictor.extras | predictor.by_products
    return writers + [stack.enter_context(opener(out / name)) for name, opener in others.items()]
