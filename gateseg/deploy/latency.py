"""The latency benchmark: from a camera frame to the model's findings, or on to the command."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, Protocol

import cv2
import numpy as np

from gateseg.core.images import resize, size_of
from gateseg.deploy.frames import frames_for
from gateseg.inference.model import LoadedModel
from gateseg.inference.tensorrt_backend import TensorRtBackend

BUDGET_MS = 4.0
FRAME_SIZE, FRAME_RATE_HZ = (1280, 720), 60


def percentiles(seconds: np.ndarray) -> dict[str, float]:
    """Return the p50 and p99 of some durations, in milliseconds."""
    return {f"p{rank}_ms": round(float(np.percentile(seconds, rank)) * 1e3, 3) for rank in (50, 99)}


class Pipeline(Protocol):
    """What can be timed. It may also have a `frame_size`, and a `policy`."""

    model: LoadedModel

    def stages(self) -> dict[str, Callable[[Any], Any]]:
        """Return the steps from a frame to the result, each of which takes the last one's."""


def camera_frames(pipeline: Pipeline) -> list[np.ndarray]:
    """Return rendered frames, 1280 wide and 720 high unless the pipeline's camera has another shape.

    They show what the model looks for, since each finding takes time. There are several, so that each comes from memory
    as a camera's does, and not from the processor's nearest cache.
    """
    width, height = getattr(pipeline, "frame_size", FRAME_SIZE)
    size = FRAME_SIZE[0], round(FRAME_SIZE[0] * height / width)
    return [resize(frame, size) for frame in frames_for(pipeline.model.info)]


@contextmanager
def busy_core() -> Iterator[None]:
    """Keep one core busy with another process, as a video decoder would. It ends by itself if this one is killed."""
    spin = f"import os; print(flush=True)\nwhile os.getppid() == {os.getpid()}: sum(range(10**5))"
    with subprocess.Popen([sys.executable, "-S", "-c", spin], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout
            process.stdout.readline()
            yield
        finally:
            process.kill()


def has_spare_core() -> bool:
    """Tell whether a load can run beside the pipeline, and not in its place."""
    return cv2.getNumberOfCPUs() > 1


def measure_latency(
    pipeline: Pipeline, budget_ms: float = BUDGET_MS, frames: int = 2000, seconds: float = 20, load: bool = False
) -> dict[str, Any]:
    """Time each stage over this many frames, or as many as come in `seconds`. The budget is for the total's p99.

    Frames come at a camera's rate, so that caches cool between them. With `load`, another core is kept busy.
    """
    model, stages, pictures = pipeline.model, pipeline.stages(), camera_frames(pipeline)

    def run(count: int, limit: float, period: float) -> np.ndarray:
        stamps: list[list[float]] = []
        while len(stamps) < count and (len(stamps) < 3 or stamps[-1][-1] - stamps[0][0] < limit):
            if stamps:
                time.sleep(max(0, stamps[-1][0] + period - time.perf_counter()))
            value, row = pictures[len(stamps) % len(pictures)], [time.perf_counter()]
            for stage in stages.values():
                value = stage(value)
                row.append(time.perf_counter())
            stamps.append(row)
        return np.diff(stamps)

    run(3 * len(pictures), 0.5, 0)  # warm-up
    with busy_core() if load else nullcontext():
        times, info, backend = run(frames, seconds, 1 / FRAME_RATE_HZ), model.info, model.backend
    total = percentiles(times.sum(1))
    compute = (
        {"compute": percentiles(backend.compute_seconds(len(times)))} if isinstance(backend, TensorRtBackend) else {}
    )
    return {
        "network": info.network,
        "input_size": [info.width, info.height],
        "precision": info.precision,
        "backend": backend.name,
        "device": backend.device,
        "policy": policy.path.name if (policy := getattr(pipeline, "policy", None)) else None,
        "frame_size": list(size_of(pictures[0])),
        "frames": len(times),
        "rate_hz": FRAME_RATE_HZ,
        "load": load,
        "stages": dict(zip(stages, map(percentiles, times.T), strict=True)) | {"total": total},
        **total,
        **compute,
        "budget_ms": budget_ms,
        "within_budget": total["p99_ms"] <= budget_ms,
    }
