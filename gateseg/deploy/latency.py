"""The latency benchmark: from a camera frame to the mask, or on to the command."""

import time
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from gateseg.core.images import size_of
from gateseg.inference.model import LoadedModel
from gateseg.inference.tensorrt_backend import TensorRtBackend

BUDGET_MS = 4.0
FRAME_SIZE = 1280, 720


def percentiles(seconds: np.ndarray) -> dict[str, float]:
    """Return the p50 and p99 of some durations, in milliseconds."""
    return {f"p{rank}_ms": round(float(np.percentile(seconds, rank)) * 1e3, 3) for rank in (50, 99)}


class Pipeline(Protocol):
    """What can be timed. It may also have a `frame_size`, and a `policy`."""

    model: LoadedModel

    def stages(self) -> dict[str, Callable[[Any], Any]]:
        """Return the steps from a frame to the result, each of which takes the last one's."""


def noise_frames(pipeline: Pipeline) -> np.ndarray:
    """Return frames of noise, 1280 wide and 720 high unless the pipeline's camera has another shape.

    There are several, so that each comes from memory as a camera's does, and not from the processor's nearest cache.
    """
    width, height = getattr(pipeline, "frame_size", FRAME_SIZE)
    shape = 8, round(FRAME_SIZE[0] * height / width), FRAME_SIZE[0], 3
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def measure_latency(
    pipeline: Pipeline, budget_ms: float = BUDGET_MS, frames: int = 2000, seconds: float = 20
) -> dict[str, Any]:
    """Time each stage over this many frames, or as many as fit in `seconds`. The budget is for the total's p99."""
    model, stages, pictures = pipeline.model, pipeline.stages(), noise_frames(pipeline)

    def run(count: int, limit: float) -> np.ndarray:
        stamps: list[list[float]] = []
        while len(stamps) < count and (len(stamps) < 3 or stamps[-1][-1] - stamps[0][0] < limit):
            value, row = pictures[len(stamps) % len(pictures)], [time.perf_counter()]
            for stage in stages.values():
                value = stage(value)
                row.append(time.perf_counter())
            stamps.append(row)
        return np.diff(stamps)

    run(100, 0.5)  # warm-up
    times, info, backend = run(frames, seconds), model.info, model.backend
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
        "stages": dict(zip(stages, map(percentiles, times.T), strict=True)) | {"total": total},
        **total,
        **compute,
        "budget_ms": budget_ms,
        "within_budget": total["p99_ms"] <= budget_ms,
    }
