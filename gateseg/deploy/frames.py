"""The frames on which two forms of a model are compared."""

from pathlib import Path

import numpy as np

from gateseg.core.images import resize
from gateseg.core.progress import log
from gateseg.runtime.model_info import GATE_EDGES, ModelInfo

FRAMES = 8


def frames_for(info: ModelInfo, data: Path | None = None) -> list[np.ndarray]:
    """Return a dataset's frames, or else rendered ones of what the model looks for: on noise, any two agree."""
    # These bring numba, which timing an ONNX model can do without.
    from gateseg.data.recipe import Recipe
    from gateseg.data.store import Dataset, spread
    from gateseg.geometry.gates import Gate

    if data:
        dataset = Dataset(data)
        samples = [dataset[index] for index in spread(np.arange(len(dataset)), FRAMES)]
    else:
        recipe = Recipe.load("quickstart" if info.task == GATE_EDGES else "hallways").adjusted(FRAMES)
        if info.gates:
            recipe = recipe.model_copy(update={"gates": [Gate.model_validate(gate) for gate in info.gates]})
        ((name, source),) = recipe.sources.items()
        _, (job,) = source.plan(recipe.context(name))
        samples = list(job.make([]))
    return [resize(sample.image, (info.width, info.height)) for sample in samples]


def warn_if_blank(model: Path, info: ModelInfo, peak: float) -> None:
    """Say so if a detector's highest confidence in those frames is too low for a comparison to mean much."""
    if info.task == GATE_EDGES and peak < 0.5:
        log.warning("%s finds no gate in the frames that it was compared on, so the check shows little.", model)
