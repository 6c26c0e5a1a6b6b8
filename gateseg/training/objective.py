"""What training needs of a task."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Protocol

from torch import Tensor

from gateseg.core.images import Size
from gateseg.data.sample import Sample
from gateseg.tasks import get_task
from gateseg.training.networks import Network, Outputs
from gateseg.training.photometric.pipeline import Pipeline

Batch = dict[str, Tensor]
"""Stacked examples. `image` is RGB from 0 to 1, (B, 3, H, W), and `target` is what the `mask` output should be."""


class Scores(Protocol):
    """A source's validation scores, gathered batch by batch."""

    def add(self, outputs: Outputs, batch: Batch) -> None:
        """Score one batch."""

    def figures(self) -> dict[str, float]:
        """Return the scores so far, by name."""


class Objective(ABC):
    """A task's networks, targets, loss and scores."""

    compact_preset: ClassVar[dict[str, Any]]
    """The compact network's training settings, by their names in a recipe."""
    pretrained: ClassVar[str | None] = None
    """The bundled checkpoint that the compact network can start from."""
    distils: ClassVar[bool] = False
    """Whether a teacher's `mask` can replace `target`. Examples then say whether they are `labelled`."""
    photometric: ClassVar[Pipeline] = Pipeline()
    """The augmentation of its batches, on the training device. With any steps, examples need `valid`."""

    @abstractmethod
    def network(self, name: str, size: Size, weights: str = "random") -> Network:
        """Build `compact`, or a timm encoder, with this task's head. `weights` is `random`, `pretrained` or a file."""

    @abstractmethod
    def example(self, sample: Sample, size: Size, window: Size, seed: int | None, validation: bool) -> dict[str, Any]:
        """Return a sample's `image`, RGB uint8 at `size`, and targets. A `seed` draws a random crop to `window`."""

    @abstractmethod
    def loss(self, outputs: Outputs, batch: Batch) -> Tensor:
        """Return what to minimise."""

    @abstractmethod
    def scores(self) -> Scores:
        """Return empty scores."""


def objective_of(task: str) -> Objective:
    """Return the objective of the task with this name."""
    return get_task(task).load("objective")()
