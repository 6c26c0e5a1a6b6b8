"""A loaded model of either task, which the detector and the navigator are built on."""

from pathlib import Path
from typing import Any

import numpy as np

from gateseg.core.bundled import locate
from gateseg.core.errors import InputError
from gateseg.runtime.backends import open_backend
from gateseg.runtime.model_info import GATE_EDGES, HALLWAY
from gateseg.runtime.tensorrt_backend import TensorRtBackend

_ADVICE = {
    GATE_EDGES: "Give a gate detector, such as the bundled general. "
    "A hallway model is for `predict`, `fly`, `bench`, `hallway eval` and gateseg.Navigator.",
    HALLWAY: "Give a hallway model, such as the bundled hallway. A gate detector is for gateseg.Detector and Pilot.",
}


class LoadedModel:
    """A model file and the back end that runs it."""

    def __init__(self, name: str | Path | None = None, threads: int | None = None) -> None:
        """Load a file or a bundled name, by default `general`."""
        self.path = locate("model", name or "general")
        self.backend = open_backend(self.path, threads)
        self.info = self.backend.info
        self.size = self.info.width, self.info.height
        self._file = self.path.absolute()

    def __getstate__(self) -> dict[str, Any]:
        """An ONNX model goes into its pickle. An engine lives on the GPU, so it is loaded from its file again."""
        return vars(self) | ({"backend": None} if isinstance(self.backend, TensorRtBackend) else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, backend=state["backend"] or open_backend(state["_file"]))

    def run_blank(self) -> np.ndarray:
        """Return the output for a black image. A network's first run is its slowest, so it is not left for a flight."""
        return self.backend.run(np.zeros((self.info.height, self.info.width, 3), np.uint8))

    def refuse_options(self, **options: object) -> None:
        """Refuse any of these options of a command that was given, since they are for the other task."""
        for name, value in options.items():
            if value is not None and value is not False:
                kind, other = ("hallway", "gate") if self.info.task == HALLWAY else ("gate", "hallway")
                raise InputError(
                    f"{self.path}: a {kind} model, and --{name.replace('_', '-')} is for {other} models. "
                    "Leave it out, or give another --model."
                )


def model_for(task: str, model: LoadedModel | str | Path | None, threads: int | None = None) -> LoadedModel:
    """Load a model unless it is loaded, and refuse one of another task."""
    model = model if isinstance(model, LoadedModel) else LoadedModel(model, threads)
    if model.info.task != task:
        raise InputError(f"{model.path}: a model for the task '{model.info.task}'. {_ADVICE[task]}")
    return model


def check_array(rgb: np.ndarray) -> None:
    """Refuse anything but a frame."""
    if not isinstance(rgb, np.ndarray) or rgb.dtype != np.uint8 or rgb.shape[2:] != (3,) or not rgb.size:
        got = f"{rgb.dtype} {rgb.shape}" if isinstance(rgb, np.ndarray) else type(rgb).__name__
        raise InputError(f"a frame must be an RGB uint8 array of shape (height, width, 3), not {got}.")
