"""The latency benchmark: from a camera frame to the mask, or on to the command."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from gateseg.core.errors import InputError
from gateseg.core.images import size_of
from gateseg.core.progress import log
from gateseg.runtime.detector import Detector
from gateseg.runtime.model import LoadedModel
from gateseg.runtime.model_info import HALLWAY
from gateseg.runtime.pilot import Pilot
from gateseg.runtime.tensorrt_backend import TensorRtBackend

if TYPE_CHECKING:  # it brings numba, which timing a detector can do without
    from gateseg.runtime.navigator import Navigator

BUDGET_MS = 4.0
FRAME_SIZE = 1280, 720


def percentiles(seconds: np.ndarray) -> dict[str, float]:
    """Return the p50 and p99 of some durations, in milliseconds."""
    return {f"p{rank}_ms": round(float(np.percentile(seconds, rank)) * 1e3, 3) for rank in (50, 99)}


def subject_of(model: LoadedModel, policy: str | None) -> "Detector | Pilot | Navigator":
    """Return what to time for a model of either task."""
    if model.info.task != HALLWAY:
        return with_policy(Detector(model), policy)
    from gateseg.runtime.navigator import Navigator

    model.refuse_options(policy=None if policy == "none" else policy)
    return Navigator(model)


def with_policy(detector: Detector, policy: str | None) -> Detector | Pilot:
    """Return what to time: the detector with a policy, or alone for `none` or where the default one does not suit."""
    if policy == "none":
        return detector
    try:
        return Pilot(detector, policy)
    except InputError as error:
        if policy:
            raise
        log.warning("Timing only as far as the mask. %s", error)
        return detector


def noise_frames(subject: "Detector | Pilot | Navigator") -> np.ndarray:
    """Return frames of noise, 1280 wide and 720 high unless the subject's camera has another shape.

    There are several, so that each comes from memory as a camera's does, and not from the processor's nearest cache.
    """
    width, height = FRAME_SIZE if isinstance(subject, Detector) else subject.frame_size
    shape = 8, round(FRAME_SIZE[0] * height / width), FRAME_SIZE[0], 3
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def _stages(subject: "Detector | Pilot | Navigator") -> tuple[LoadedModel, dict[str, Callable[[Any], Any]]]:
    if isinstance(subject, Detector):
        return subject.model, {"resize": subject.shrink, "network": subject.backend.run}
    if isinstance(subject, Pilot):
        model, stages = _stages(subject.detector)
        return model, stages | {"resize": subject.shrink, "mask": subject.reduce, "policy": subject.act}
    return subject.model, {"resize": subject.shrink, "network": subject.look, "steering": subject.act}


def measure_latency(
    subject: "Detector | Pilot | Navigator", budget_ms: float = BUDGET_MS, frames: int = 2000, seconds: float = 20
) -> dict[str, Any]:
    """Time each stage over this many frames, or as many as fit in `seconds`. The budget is for the total's p99."""
    (model, stages), pictures = _stages(subject), noise_frames(subject)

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
        "policy": subject.policy.path.name if isinstance(subject, Pilot) else None,
        "frame_size": list(size_of(pictures[0])),
        "frames": len(times),
        "stages": dict(zip(stages, map(percentiles, times.T), strict=True)) | {"total": total},
        **total,
        **compute,
        "budget_ms": budget_ms,
        "within_budget": total["p99_ms"] <= budget_ms,
    }
