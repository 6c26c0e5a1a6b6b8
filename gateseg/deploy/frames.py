"""Comparing two forms of a model: the test frames, and the largest difference of their outputs."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gateseg.core.images import resize
from gateseg.core.progress import log
from gateseg.inference.model_info import OUTPUT, ModelInfo
from gateseg.tasks import get_task

if TYPE_CHECKING:
    from gateseg.data.sample import Sample

FRAMES = 8

FrameOutputs = Sequence[dict[str, np.ndarray]]
"""A model's outputs for each frame, by name."""


def frames_for(info: ModelInfo, data: Path | None = None) -> list[np.ndarray]:
    """Return a few of `samples_for`'s pictures, at the model's size."""
    return [resize(sample.image, (info.width, info.height)) for sample in samples_for(info, data, FRAMES)]


def samples_for(info: ModelInfo, data: Path | None, count: int) -> "list[Sample]":
    """Return a dataset's samples, or else rendered ones of what the model looks for: on noise, any two agree."""
    # These bring numba, which timing an ONNX model can do without.
    from gateseg.data.recipe import Recipe
    from gateseg.data.store import Dataset, spread
    from gateseg.geometry.gates import Gate

    if data:
        dataset = Dataset(data)
        return [dataset[index] for index in spread(np.arange(len(dataset)), count)]
    recipe = Recipe.load(get_task(info.task).recipe).adjusted(count)
    if info.gates:
        recipe = recipe.model_copy(update={"gates": [Gate.model_validate(gate) for gate in info.gates]})
    ((name, source),) = recipe.sources.items()
    return [sample for job in source.plan(recipe.context(name))[1] for sample in job.make([])]


def largest_difference(info: ModelInfo, these: FrameOutputs, those: FrameOutputs) -> float:
    """Return how far two forms of a model are apart, in any output that both have. It is NaN if one is."""
    task, pairs = get_task(info.task), zip(these, those, strict=True)
    shared = these[0].keys() & those[0]
    differences = [np.abs(one[name] - other[name]).max() for one, other in pairs for name in shared - task.unordered]
    if shared & task.unordered:
        differences.append(task.load("set_difference")(these, those))
    return float(np.max(differences))


def peak_confidence(model: Path, outputs: FrameOutputs) -> float:
    """Return the highest value of a model's masks, and warn if it is too low for a comparison to mean much."""
    peak = max(float(frame[OUTPUT].max()) for frame in outputs)
    if peak < 0.5:
        log.warning("%s finds nothing in the frames that it was compared on, so the check shows little.", model)
    return peak
