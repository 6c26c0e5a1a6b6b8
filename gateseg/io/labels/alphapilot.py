"""AlphaPilot's JSON labels."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, FiniteFloat, RootModel

from gateseg.core.config import validate
from gateseg.io.labels.annotation import Annotation, LabelSet


def _eight(numbers: list[float]) -> list[float]:
    if len(numbers) not in (0, 8, 9):  # a ninth is the confidence of a submission
        raise ValueError(f"a gate is 8 numbers, x1, y1, ... x4, y4, but this has {len(numbers)}")
    return numbers[:8]


_AlphaPilot = RootModel[dict[str, list[Annotated[list[FiniteFloat], AfterValidator(_eight)]]]]


def read_alphapilot(tree: Any, path: Path) -> LabelSet:
    """Read `{"image name": [[8 numbers], ...]}`, in which `[[]]` is no gate."""
    labels = LabelSet()
    for name, gates in validate(_AlphaPilot, tree, path).root.items():
        labels.frames[name] = annotation = Annotation()
        for gate in filter(None, gates):
            annotation.add_corners(np.reshape(gate, (4, 2)))
    return labels
