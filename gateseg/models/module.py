"""The Lightning module that trains every network."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from lightning import LightningModule
from lightning.pytorch.loggers import TensorBoardLogger
from torch import Tensor
from torch.nn import functional as F
from torchmetrics import MeanMetric

from gateseg.core.bundled import locate
from gateseg.core.errors import InputError
from gateseg.core.images import to_bytes
from gateseg.data.preview import contact_sheet, paint
from gateseg.data.scoring import EdgeCounts, count_edges
from gateseg.models.checkpoints import FORMAT_VERSION, read_checkpoint, without_folders
from gateseg.models.losses import edge_loss, map_losses
from gateseg.models.networks import build_network
from gateseg.models.optim import make_optimizer
from gateseg.runtime.model_info import GATE_EDGES, HALLWAY


class Segmenter(LightningModule):
    """Learns the inner edges of gates, or the maps of hallways."""

    def __init__(
        self,
        network: str,
        weights: str,
        size: tuple[int, int],
        learning_rate: float,
        teacher: str | None = None,
        task: str = GATE_EDGES,
    ) -> None:
        """Build a network.

        Args:
            network: compact, swinv2-b, vgg16-dilated, or the name of a timm encoder.
            weights: pretrained, random, a gateseg checkpoint, or a timm weights file.
            size: The input's width and height, each a multiple of 32.
            learning_rate: The schedule's peak.
            teacher: A checkpoint to distil from. Its masks join the labels, and stand in where there are none.
            task: What it learns. The dataset decides.
        """
        super().__init__()
        self.save_hyperparameters(logger=False)
        self.size, self.learning_rate, self.task = (size[0], size[1]), learning_rate, task
        if task == HALLWAY and (teacher or (network == "compact" and weights == "pretrained")):
            raise InputError("a hallway model takes no teacher, and the compact one starts from random or a .ckpt.")
        if network == "compact" and weights in ("pretrained", "general"):
            weights = str(locate("checkpoint", "general"))
        own = weights.lower().endswith(".ckpt")
        if network == "compact" and not own and weights != "random":
            raise InputError(f"{weights}: the compact network starts from pretrained, random or a gateseg .ckpt.")
        self.network = build_network(network, self.size, "random" if own else weights, task)
        if own:
            self._adopt(read_checkpoint(Path(weights)), weights)
        self.network.to(memory_format=torch.channels_last)
        # In a list, which keeps it out of the checkpoint and the optimiser
        self.teachers = [Segmenter.load(locate("checkpoint", teacher))] if teacher else []
        if any(teacher.task != task for teacher in self.teachers):
            raise InputError(f"{teacher}: a hallway model cannot teach gates. Give a detector's checkpoint.")
        self.provenance: dict[str, Any] = {}
        self.history: list[dict[str, float]] = []
        self.loss = MeanMetric()
        self.counts: dict[str, EdgeCounts] = defaultdict(EdgeCounts)
        self.terms: dict[str, list[float]] = defaultdict(list)

    @classmethod
    def load(cls, path: Path) -> "Segmenter":
        """Read a checkpoint for inference, without running any code from it."""
        checkpoint = read_checkpoint(path)
        module = cls(**checkpoint["hyper_parameters"] | {"weights": "random", "teacher": None})
        module._adopt(checkpoint, path)
        module.on_load_checkpoint(checkpoint)
        return module.eval()

    def _adopt(self, checkpoint: dict[str, Any], origin: str | Path) -> None:
        if (task := checkpoint["hyper_parameters"].get("task", GATE_EDGES)) != self.task:
            raise InputError(f"{origin}: trained for the task {task}, not {self.task}.")
        theirs, ours = checkpoint["hyper_parameters"]["network"], self.hparams["network"]
        if theirs != ours:
            raise InputError(f"{origin}: holds a {theirs} network, not {ours}.")
        self.network.load_state_dict(
            {key.removeprefix("network."): value for key, value in checkpoint["state_dict"].items()}
        )

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["hyper_parameters"] = without_folders(self.hparams)
        checkpoint["gateseg"] = {
            "format_version": FORMAT_VERSION,
            "provenance": self.provenance,
            "history": self.history,
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.provenance = self.provenance or checkpoint["gateseg"]["provenance"]
        self.history = checkpoint["gateseg"]["history"]

    def forward(self, image: Tensor) -> Tensor:
        return self.network(image)

    @torch.no_grad()
    def teach(self, image: Tensor, shape: Sequence[int]) -> Tensor:
        """Return this network's masks for a student, which may work at another size."""
        if image.shape[2:] != self.size[::-1]:
            image = F.interpolate(image, self.size[::-1], mode="bilinear", antialias=True)
        return F.interpolate(self(image).float().sigmoid(), shape, mode="bilinear", antialias=True)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return make_optimizer(self.network, self.learning_rate)

    def training_step(self, batch: dict[str, Tensor], index: int) -> Tensor:
        logits = self(batch["image"])
        for teacher in self.teachers:
            taught = teacher.to(self.device).teach(batch["image"], batch["target"].shape[2:])
            batch["target"] = torch.where(batch["labelled"].view(-1, 1, 1, 1), (batch["target"] + taught) / 2, taught)
        if self.task == HALLWAY:
            loss = torch.stack([*map_losses(logits, batch["target"], batch["valid"]).values()]).sum()
        else:
            loss = edge_loss(logits, batch["target"], batch["valid"], batch["complete"])
        self.loss.update(loss.detach())
        self.log("loss", loss)
        if index == 0:
            self._show("training", batch, logits)
        return loss

    def validation_step(self, batch: dict[str, Tensor], index: int, dataloader_idx: int = 0) -> None:
        source, logits = self.trainer.datamodule.validated[dataloader_idx], self(batch["image"])  # type: ignore[attr-defined]
        if self.task == HALLWAY:
            for name, term in map_losses(logits, batch["target"], batch["valid"]).items():
                self.terms[f"{name}_loss/{source}"].append(term.item())
        else:
            valid = F.interpolate(batch["valid"], self.size[::-1])[:, 0] > 0
            for frame in zip(
                *(part.cpu().numpy() for part in (logits[:, 0].float().sigmoid(), batch["truth"], valid)), strict=True
            ):
                self.counts[source] = self.counts[source].plus(count_edges(frame[0], frame[1], valid=frame[2]))
        if index == 0:
            self._show(f"validation/{source}", batch, logits)

    def on_train_epoch_end(self) -> None:
        """Record the epoch. Validation has run by now."""
        scores = {f"edge_f1/{source}": counts.figures()["edge_f1"] for source, counts in self.counts.items()}
        scores |= {name: fmean(terms) for name, terms in self.terms.items()}
        loss = self.loss.compute().item()
        self.log_dict(scores, sync_dist=True)
        self.history.append({"step": self.global_step, "loss": loss, **scores})
        self.counts.clear()
        self.terms.clear()
        self.loss.reset()

    def _show(self, tag: str, batch: dict[str, Tensor], logits: Tensor) -> None:
        """Send TensorBoard the batch, with targets in green and predictions in magenta."""
        if not isinstance(self.logger, TensorBoardLogger):
            return
        parts = batch["image"].permute(0, 2, 3, 1).contiguous(), logits[:, 0].sigmoid(), batch["target"][:, 0]
        rows = zip(*(part[:8].detach().float().cpu().numpy() for part in parts), strict=True)
        pictures = [paint(paint(to_bytes(image), target / 2, (0, 255, 0)), mask) for image, mask, target in rows]
        self.logger.experiment.add_image(tag, contact_sheet(pictures), self.global_step, dataformats="HWC")
