"""Learning gates and their inner edges."""

from random import Random
from typing import Any, ClassVar

import cv2
import numpy as np
from torch import Tensor
from torch.nn import functional as F

from gateseg.core.images import Size, rescale_points, resize, size_of
from gateseg.data.sample import Sample
from gateseg.gates.outputs import CONFIDENCE, CORNERS, MIN_CONFIDENCE
from gateseg.gates.scoring.edges import EdgeCounts, count_edges, labelled_lines
from gateseg.gates.scoring.gate_f1 import GateCounts, count_gates
from gateseg.gates.training.gate_losses import gate_loss
from gateseg.gates.training.gate_targets import UNUSED, WANTED, gate_targets, has_every_gate
from gateseg.gates.training.hidden import maybe_hidden
from gateseg.gates.training.losses import edge_loss, presence_loss
from gateseg.gates.training.networks import build_network
from gateseg.geometry.edges import Labels
from gateseg.geometry.raster import rasterise
from gateseg.training.augment import random_window
from gateseg.training.networks import OUTPUT_STRIDE, Network, Outputs
from gateseg.training.objective import Batch, Objective
from gateseg.training.photometric.pipelines import DRONE_VIDEO

PRESENCE_WEIGHT, GATE_WEIGHT = 0.15, 0.7


class DetectorScores:
    """Gate F1 and edge F1, at the network's input size."""

    def __init__(self) -> None:
        self.counts, self.gates = EdgeCounts(), GateCounts()

    def add(self, outputs: Outputs, batch: Batch) -> None:
        masks = outputs["mask"][:, 0].float().sigmoid()
        valid = F.interpolate(batch["valid"], batch["truth"].shape[1:])[:, 0] > 0
        for mask, truth, known in zip(*(part.cpu().numpy() for part in (masks, batch["truth"], valid)), strict=True):
            self.counts = self.counts.plus(count_edges(mask, truth, valid=known))
        if CORNERS not in outputs:
            return
        size = batch["image"].shape[3], batch["image"].shape[2]
        corners = (outputs[CORNERS].cpu().numpy() * size - 0.5).astype(np.float32)
        parts = outputs[CONFIDENCE].sigmoid() >= MIN_CONFIDENCE, batch["quads"] - 0.5, batch["roles"], valid
        for quads, kept, labels, roles, known in zip(corners, *(part.cpu().numpy() for part in parts), strict=True):
            used = roles != UNUSED
            counts = count_gates(list(quads[kept]), labels[used], size, False, known, roles[used] == WANTED)
            self.gates = self.gates.plus(counts)

    def figures(self) -> dict[str, float]:
        gate_f1 = self.gates.figures()["gate_f1"]
        return ({} if gate_f1 is None else {"gate_f1": gate_f1}) | {"edge_f1": self.counts.figures()["edge_f1"]}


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
        corners = rescale_points(labels.corners, frame, size)
        valid: np.ndarray = np.ones(image.shape[:2], np.uint8)
        if sample.valid is not None:
            valid = cv2.resize(sample.valid.astype(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT)
        if not validation:
            valid[maybe_hidden(labels, frame, size)] = 0
        if seed is not None:
            rng = Random(seed)
            transform = random_window(rng, edges, size, window)
            edges, corners = (points @ transform[:, :2].T + transform[:, 2] for points in (edges, corners))
            valid = cv2.warpAffine(valid, transform, window, flags=cv2.INTER_NEAREST)
            image = cv2.warpAffine(image, transform, window)
        valid = valid[::OUTPUT_STRIDE, ::OUTPUT_STRIDE]
        target = rasterise(rescale_points(edges, size_of(image), size_of(valid)), size_of(valid))
        example: dict[str, Any] = {"image": image, "target": target[None], "valid": valid[None].astype(np.float32)}
        example |= {"labelled": sample.labels is not None, "complete": sample.valid is None}
        example |= gate_targets(labels, corners, size_of(image))
        example["gates_labelled"] = sample.labels is not None and has_every_gate(labels)
        return example | {"truth": labelled_lines(edges, size)} if validation else example

    def loss(self, outputs: Outputs, batch: Batch) -> Tensor:
        target, valid = batch["target"], batch["valid"]
        loss = edge_loss(outputs["mask"], target, valid)
        if "presence" in outputs:
            loss = loss + PRESENCE_WEIGHT * presence_loss(outputs["presence"], target * valid, batch["complete"])
        return loss + GATE_WEIGHT * gate_loss(outputs, batch) if CORNERS in outputs else loss

    def scores(self) -> DetectorScores:
        return DetectorScores()
