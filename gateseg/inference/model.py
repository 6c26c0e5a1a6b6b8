"""A loaded model of any task."""

from pathlib import Path
from typing import Any

import numpy as np

from gateseg.core.bundled import locate
from gateseg.core.errors import InputError
from gateseg.core.images import Image, LazyImage
from gateseg.inference.backends import open_backend
from gateseg.inference.tensorrt_backend import TensorRtBackend
from gateseg.tasks import Task, all_tasks, get_task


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

    @property
    def task(self) -> Task:
        """What it was trained for."""
        return get_task(self.info.task)

    def task_options(self, **options: Any) -> dict[str, Any]:
        """Return those of a command's options that were given, and refuse any that is for another task's models."""
        given = {name: value for name, value in options.items() if value is not None and value is not False}
        for name in [name for name in given if name not in self.task.options]:
            others = " and ".join(task.noun for task in all_tasks() if name in task.options) or "other"
            raise InputError(
                f"{self.path}: a {self.task.noun} model, and --{name.replace('_', '-')} is for {others} models. "
                "Leave it out, or give another --model."
            )
        return given


def model_for(task: Task, model: LoadedModel | str | Path | None, threads: int | None = None) -> LoadedModel:
    """Load a model unless it is loaded, and refuse one of another task."""
    model = model if isinstance(model, LoadedModel) else LoadedModel(model, threads)
    if model.info.task != task.name:
        raise InputError(f"{model.path}: a model for the task '{model.info.task}'. {task.advice}")
    return model


def check_array(rgb: Image) -> None:
    """Refuse anything but a frame."""
    if isinstance(rgb, LazyImage):
        return
    if not isinstance(rgb, np.ndarray) or rgb.dtype != np.uint8 or rgb.shape[2:] != (3,) or not rgb.size:
        got = f"{rgb.dtype} {rgb.shape}" if isinstance(rgb, np.ndarray) else type(rgb).__name__
        raise InputError(f"a frame must be an RGB uint8 array of shape (height, width, 3), not {got}.")
