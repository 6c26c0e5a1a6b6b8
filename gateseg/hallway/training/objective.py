"""Learning a hallway's maps."""

from collections import defaultdict
from random import Random
from statistics import fmean
from typing import Any, ClassVar

import cv2
import torch
from torch import Tensor

from gateseg.core.images import Size, resize
from gateseg.data.sample import Sample
from gateseg.hallway.maps import unpack_maps
from gateseg.hallway.training.losses import map_losses
from gateseg.hallway.training.networks import build_network
from gateseg.training.networks import Network, Outputs
from gateseg.training.objective import Batch, Objective
from gateseg.training.photometric.pipelines import MILD


class LossScores:
    """The mean of each term of the loss."""

    def __init__(self) -> None:
        self.terms: dict[str, list[float]] = defaultdict(list)

    def add(self, outputs: Outputs, batch: Batch) -> None:
        for name, term in map_losses(outputs["mask"], batch["target"], batch["valid"]).items():
            self.terms[f"{name}_loss"].append(term.item())

    def figures(self) -> dict[str, float]:
        return {name: fmean(terms) for name, terms in self.terms.items()}


class HallwayObjective(Objective):
    """A bin is a direction, so a frame may be mirrored but never cropped."""

    compact_preset: ClassVar = {"weights": "random", "crop": 0, "batch_size": 48, "learning_rate": 0.006, "epochs": 4}
    photometric = MILD

    def network(self, name: str, size: Size, weights: str = "random") -> Network:
        return build_network(name, size, weights)

    def example(self, sample: Sample, size: Size, window: Size, seed: int | None, validation: bool) -> dict[str, Any]:
        assert sample.target is not None
        image, (target, known) = resize(sample.image, size), unpack_maps(sample.target)
        if seed is not None and Random(seed).random() < 0.5:
            image, target, known = cv2.flip(image, 1), target[..., ::-1].copy(), known[..., ::-1].copy()
        return {"image": image, "target": target, "valid": known}

    def loss(self, outputs: Outputs, batch: Batch) -> Tensor:
        return torch.stack([*map_losses(outputs["mask"], batch["target"], batch["valid"]).values()]).sum()

    def scores(self) -> LossScores:
        return LossScores()
