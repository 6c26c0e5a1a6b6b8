"""Masks, gates and overlays for an image, a folder, a video, a camera or a stream."""

import json
from collections.abc import Callable
from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path
from typing import Any, TextIO

import cv2
import numpy as np

from gateseg.core.errors import InputError
from gateseg.core.files import atomic, keep_inputs, protect, remove
from gateseg.core.images import save_image, to_bytes
from gateseg.core.progress import track
from gateseg.data.preview import paint
from gateseg.pipeline.prelabels import prelabel_writer
from gateseg.runtime.detector import Detection, Detector
from gateseg.runtime.live import LiveFrames
from gateseg.runtime.video import Frame, Frames, video_writer

MASKS, GATES, OVERLAYS, VIDEO, PRELABELS = "masks", "gates.jsonl", "overlays", "overlay.mp4", "prelabels"
CORNER_COLOUR = (255, 230, 0)

Writer = Callable[[Frame, Detection], object]


def predict(
    frames: Frames | LiveFrames,
    out: Path | None,
    detector: Detector,
    overlays: bool = True,
    prelabels: bool = False,
    overwrite: bool = False,
    stream: TextIO | None = None,
) -> dict[str, Any]:
    """Detect in every frame, writing the results to `out` and each frame's line of `gates.jsonl` to `stream`."""
    # Pre-labels may have been corrected since, so they go only when new ones are asked for.
    results = [out / name for name in (MASKS, GATES, OVERLAYS, VIDEO, *[PRELABELS] * prelabels)] if out else []
    keep_inputs([frames.source, *frames.paths], results)
    protect(results, overwrite)
    count = gates = 0
    with ExitStack() as stack:
        writers = [_line_writer(stream)] if stream else []
        for frame in track(frames, "frames", frames.count or None):
            try:
                detection = detector(frame.rgb, frame.time)
            except InputError as error:
                raise InputError(f"{frames.source}: {frame.name}: {error}") from None
            if out and not count:  # only now that there is something to replace them with
                remove(results)
                writers += _file_writers(stack, out, frames.rate, overlays, prelabels)
            for write in writers:
                write(frame, detection)
            count, gates = count + 1, gates + len(detection.gates)
    return {"frames": count, "gates": gates, "skipped": frames.skipped, "out": out and str(out)}


def _line_writer(file: TextIO) -> Writer:
    def write(frame: Frame, detection: Detection) -> None:
        gates = [gate.to_dict() for gate in detection.gates]
        line = {"frame": frame.name, "time": frame.time, "size": detection.frame_size, "gates": gates}
        print(json.dumps(line), file=file, flush=True)

    return write


def _file_writers(stack: ExitStack, out: Path, rate: Fraction | None, overlays: bool, prelabels: bool) -> list[Writer]:
    lines = stack.enter_context(stack.enter_context(atomic(out / GATES)).open("w"))
    writers = [
        _line_writer(lines),
        lambda frame, found: save_image(out / MASKS / f"{frame.name}.png", to_bytes(found.mask)),
    ]
    if overlays and rate:
        add = stack.enter_context(video_writer(out / VIDEO, rate))
        writers.append(lambda frame, found: add(overlay(frame.rgb, found)))
    elif overlays:
        writers.append(lambda frame, found: save_image(out / OVERLAYS / f"{frame.name}.jpg", overlay(frame.rgb, found)))
    if prelabels:
        writers.append(stack.enter_context(prelabel_writer(out / PRELABELS)))
    return writers


def overlay(rgb: np.ndarray, detection: Detection) -> np.ndarray:
    """Return a frame with its mask, and a ring on each corner that was seen."""
    shown = paint(rgb, detection.mask)
    radius = max(3, max(rgb.shape) // 160)
    for gate in detection.gates:
        for corner in gate.corners[gate.visible].round().astype(int).tolist():
            cv2.circle(shown, corner, radius, CORNER_COLOUR, max(1, radius // 3), cv2.LINE_AA)
    return shown
