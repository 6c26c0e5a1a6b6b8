"""Learning the inner edges of gates."""

from random import Random
from typing import Any, ClassVar

import cv2
import numpy as np
from torch import Tensor
from torch.nn import functional as F

from gateseg.core.images import Size, rescale_points, resize, size_of
from gateseg.data.sample import Sample
from gateseg.gates.scoring.edges import EdgeCounts, count_edges, labelled_lines
from gateseg.gates.training.hidden import maybe_hidden
from gateseg.gates.training.losses import edge_loss, presence_loss
from gateseg.gates.training.networks import build_network
from gateseg.geometry.edges import Labels
from gateseg.geometry.raster import rasterise
from gateseg.training.augment import random_window
from gateseg.training.networks import OUTPUT_STRIDE, Network, Outputs
from gateseg.training.objective import Batch, Objective
from gateseg.training.photometric.pipelines import DRONE_VIDEO

PRESENCE_WEIGHT = 0.15


class EdgeScores:
    """Edge F1, at the network's input size."""

    def __init__(self) -> None:
        self.counts = EdgeCounts()

    def add(self, outputs: Outputs, batch: Batch) -> None:
        masks = outputs["mask"][:, 0].float().sigmoid()
        valid = F.interpolate(batch["valid"], batch["truth"].shape[1:])[:, 0] > 0
        for mask, truth, known in zip(*(part.cpu().numpy() for part in (masks, batch["truth"], valid)), strict=True):
            self.counts = self.counts.plus(count_edges(mask, truth, valid=known))

    def figures(self) -> dict[str, float]:
        return {"edge_f1": self.counts.figures()["edge_f1"]}


class GateObjective(Objective):
    """Masks are drawn after augmentation, so that thin lines never break."""

    compact_preset: ClassVar = {
        "weights": "pretrained",
        "crop": 160,
        "batch_size": 24,
        "learning_rate": 0.003,
        "epochs": 100,
    }
    pretrained, distils = "general", True
    photometric = DRONE_VIDEO

    def network(self, name: str, size: Size, weights: str = "random") -> Network:
        return build_network(name, size, weights)

    def example(self, sample: Sample, size: Size, window: Size, seed: int | None, validation: bool) -> dict[str, Any]:
        labels, frame = sample.labels or Labels(), size_of(sample.image)
        image, edges = resize(sample.image, size), rescale_points(labels.edges, frame, size)
        valid: np.ndarray = np.ones(image.shape[:2], np.uint8)
        if sample.valid is not None:
            valid = cv2.resize(sample.valid.astype(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT)
        if not validation:
            valid[maybe_hidden(labels, frame, size)] = 0
        if seed is not None:
            rng = Random(seed)
            transform = random_window(rng, edges, size, window)
            edges = edges @ transform[:, :2].T + transform[:, 2]
            valid = cv2.warpAffine(valid, transform, window, flags=cv2.INTER_NEAREST)
            image = cv2.warpAffine(image, transform, window)
        valid = valid[::OUTPUT_STRIDE, ::OUTPUT_STRIDE]
        target = rasterise(rescale_points(edges, size_of(image), size_of(valid)), size_of(valid))
        example: dict[str, Any] = {"image": image, "target": target[None], "valid": valid[None].astype(np.float32)}
        example |= {"labelled": sample.labels is not None, "complete": sample.valid is None}
        return example | {"truth": labelled_lines(edges, size)} if validation else example

    def loss(self, outputs: Outputs, batch: Batch) -> Tensor:
        target, valid = batch["target"], batch["valid"]
        loss = edge_loss(outputs["mask"], target, valid)
        if "presence" in outputs:
            loss = loss + PRESENCE_WEIGHT * presence_loss(outputs["presence"], target * valid, batch["complete"])
        return loss

    def scores(self) -> EdgeScores:
        return EdgeScores()
