"""What a model can be trained for. Shared code finds a task here by its name, and never asks which one it has.

A task names its parts as "module:attribute", so that running a model loads neither torch nor a renderer.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any

from gateseg.core.errors import InputError

TASKS = {
    "gate-edges": "gateseg.gates.task:TASK",
    "hallway": "gateseg.hallway.task:TASK",
}
DEFAULT_TASK = "gate-edges"
"""That of a file which names none."""


@dataclass(frozen=True)
class Task:
    """A kind of model: its data, its training and its uses."""

    name: str
    """Its key in `TASKS`, which datasets and models store."""
    noun: str
    """As in "a gate model"."""
    advice: str
    """What to do when given a model of another task."""
    recipe: str
    """A bundled recipe of one source, on whose frames an export is checked."""
    sources: Mapping[str, str]
    """The `SourceSettings` of each kind of source that its recipes can have."""
    objective: str
    """A `training.objective.Objective`: its networks' heads and outputs, its targets, loss and scores."""
    predictor: str
    """An `inference.predict.Predictor`, for `gateseg predict`."""
    predictions: tuple[str, ...]
    """The file of JSON lines that `predict` writes, and then its folders of pictures."""
    benchmark: str
    """A function from a model to what `gateseg bench` times."""
    flight: str
    """A function that flies a model, for `gateseg fly`."""
    options: frozenset[str] = frozenset()
    """The options of those three commands that only its models take."""
    commands: Mapping[str, str] = field(default_factory=dict)
    """Groups of commands of its own."""
    unordered: frozenset[str] = frozenset()
    """The outputs whose rows have no fixed order, and so cannot be compared value by value."""
    set_difference: str = ""
    """A function that says how far apart two models are in those."""
    int8_score: str = ""
    """A function from a model and samples to the score that int8 must keep. Without one, models are not quantised."""

    def load(self, part: str) -> Any:
        """Import the part that the field of this name refers to."""
        return resolve_name(getattr(self, part))


def get_task(name: str) -> Task:
    """Return the task that a dataset or a model names."""
    if name not in TASKS:
        raise InputError(f"this gateseg has no task '{name}', only {', '.join(TASKS)}. Upgrade gateseg.")
    return resolve_name(TASKS[name])


def all_tasks() -> list[Task]:
    """Return every task."""
    return [get_task(name) for name in TASKS]
