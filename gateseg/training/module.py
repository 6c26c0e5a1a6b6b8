"""The Lightning module that trains every network."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import torch
from lightning import LightningModule
from lightning.pytorch.loggers import TensorBoardLogger
from torch import Tensor
from torchmetrics import MeanMetric

from gateseg.core.bundled import locate
from gateseg.core.errors import InputError
from gateseg.core.images import to_bytes
from gateseg.io.drawing import contact_sheet, paint
from gateseg.tasks import DEFAULT_TASK, get_task
from gateseg.training.checkpoints import FORMAT_VERSION, read_checkpoint, without_folders
from gateseg.training.cpu.winograd import use_winograd
from gateseg.training.networks import Outputs
from gateseg.training.objective import Batch, Scores, objective_of
from gateseg.training.optim import make_optimizer
from gateseg.training.teacher import Teacher, teacher_checkpoint


class Segmenter(LightningModule):
    """Trains a network on a task's objective."""

    def __init__(
        self,
        network: str,
        weights: str,
        size: tuple[int, int],
        learning_rate: float,
        teacher: str | None = None,
        task: str = DEFAULT_TASK,
    ) -> None:
        """Build a network.

        Args:
            network: compact, large, swinv2-b, vgg16-dilated, or the name of a timm encoder.
            weights: pretrained, random, a gateseg checkpoint, or a timm weights file.
            size: The input's width and height, each a multiple of 32.
            learning_rate: The schedule's peak.
            teacher: A checkpoint or an ONNX model, whose masks are averaged with the labels or replace missing ones.
            task: What it learns. The dataset decides.
        """
        super().__init__()
        self.save_hyperparameters(logger=False)
        self.size, self.learning_rate, self.task = (size[0], size[1]), learning_rate, task
        self.objective, noun = objective_of(task), get_task(task).noun
        if teacher and not self.objective.distils:
            raise InputError(f"a {noun} model takes no teacher.")
        pretrained = self.objective.pretrained
        if network == "compact" and pretrained and weights in ("pretrained", pretrained):
            weights = str(locate("checkpoint", pretrained))
        own = weights.lower().endswith(".ckpt")
        if network == "compact" and not own and weights != "random":
            starts = f"{'pretrained, ' * bool(pretrained)}random or a gateseg .ckpt"
            raise InputError(f"{weights}: the compact {noun} network starts from {starts}.")
        self.network = self.objective.network(network, self.size, "random" if own else weights)
        if own:
            self._load_weights(read_checkpoint(Path(weights)), weights)
        use_winograd(self.network.to(memory_format=torch.channels_last))
        self.teacher = self._load_teacher(teacher) if teacher else None
        if self.teacher and self.teacher.task != task:
            raise InputError(f"{teacher}: a model of another task cannot teach this one. Give a {noun} model.")
        self.provenance: dict[str, Any] = {}
        self.history: list[dict[str, float]] = []
        self.loss = MeanMetric()
        self.scores: dict[str, Scores] = defaultdict(self.objective.scores)

    @classmethod
    def load(cls, path: Path) -> "Segmenter":
        """Read a checkpoint for inference, without running any code from it."""
        checkpoint = read_checkpoint(path)
        module = cls(**checkpoint["hyper_parameters"] | {"weights": "random", "teacher": None})
        module.on_load_checkpoint(checkpoint)
        module._load_weights(checkpoint, path)
        return module.eval()

    @classmethod
    def _load_teacher(cls, name: str) -> Teacher:
        if not (path := teacher_checkpoint(name)):
            return Teacher.of_model(name)
        module = cls.load(path)
        return Teacher.of_network(module.task, module.size, module.network)

    def _load_weights(self, checkpoint: dict[str, Any], origin: str | Path) -> None:
        if (task := checkpoint["hyper_parameters"].get("task", DEFAULT_TASK)) != self.task:
            raise InputError(f"{origin}: trained for the task {task}, not {self.task}.")
        theirs, ours = checkpoint["hyper_parameters"]["network"], self.hparams["network"]
        if theirs != ours:
            raise InputError(f"{origin}: holds a {theirs} network, not {ours}.")
        # A part that was added since the checkpoint was made keeps its random weights, to be trained.
        decoder = self.network.decoder.state_dict(prefix="decoder.")
        stored = {key.removeprefix("network."): value for key, value in checkpoint["state_dict"].items()}
        self.network.load_state_dict(decoder | stored)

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
        self.network.decoder.keep_only([key.removeprefix("network.decoder.") for key in checkpoint["state_dict"]])

    def forward(self, image: Tensor) -> Outputs:
        return self.network(image)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return make_optimizer(self.network, self.learning_rate)

    def training_step(self, batch: Batch, index: int) -> Tensor:
        outputs = self(batch["image"])
        if self.teacher:
            soft = self.teacher.soft_targets(batch["image"], batch["target"].shape[2:])
            batch["target"] = torch.where(batch["labelled"].view(-1, 1, 1, 1), (batch["target"] + soft) / 2, soft)
        loss = self.objective.loss(outputs, batch)
        self.loss.update(loss.detach())
        self.log("loss", loss)
        if index == 0:
            self._log_images("training", batch, outputs["mask"])
        return loss

    def validation_step(self, batch: Batch, index: int, dataloader_idx: int = 0) -> None:
        source, outputs = self.trainer.datamodule.validated[dataloader_idx], self(batch["image"])  # type: ignore[attr-defined]
        self.scores[source].add(outputs, batch)
        if index == 0:
            self._log_images(f"validation/{source}", batch, outputs["mask"])

    def on_train_epoch_end(self) -> None:
        """Record the epoch. Validation has run by now."""
        scores = {
            f"{name}/{source}": value for source, own in self.scores.items() for name, value in own.figures().items()
        }
        loss = self.loss.compute().item()
        self.log_dict(scores, sync_dist=True)
        self.history.append({"step": self.global_step, "loss": loss, **scores})
        self.scores.clear()
        self.loss.reset()

    def _log_images(self, tag: str, batch: Batch, logits: Tensor) -> None:
        """Send TensorBoard the batch, with targets in green and predictions in magenta."""
        if not isinstance(self.logger, TensorBoardLogger):
            return
        parts = batch["image"].permute(0, 2, 3, 1).contiguous(), logits[:, 0].sigmoid(), batch["target"][:, 0]
        rows = zip(*(part[:8].detach().float().cpu().numpy() for part in parts), strict=True)
        pictures = [paint(paint(to_bytes(image), target / 2, (0, 255, 0)), mask) for image, mask, target in rows]
        self.logger.experiment.add_image(tag, contact_sheet(pictures), self.global_step, dataformats="HWC")
