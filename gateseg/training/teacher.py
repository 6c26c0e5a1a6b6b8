"""The model that a network is distilled from."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from gateseg.core.bundled import bundled, locate
from gateseg.core.images import Size
from gateseg.inference.model import LoadedModel
from gateseg.inference.model_info import OUTPUT
from gateseg.training.networks import Network


class Teacher:
    """Gives soft masks. A checkpoint runs on the training device, and an exported model on the CPU."""

    def __init__(self, task: str, size: Size, masks: Callable[[Tensor], Tensor]) -> None:
        self.task, self.size, self.masks = task, size, masks

    @classmethod
    def of_network(cls, task: str, size: Size, network: Network) -> "Teacher":
        """Wrap a trained network."""
        return cls(task, size, lambda image: network.to(image.device)(image)[OUTPUT].float().sigmoid())

    @classmethod
    def of_model(cls, name: str) -> "Teacher":
        """Load an ONNX model, or a bundled name."""
        model = LoadedModel(name, threads=torch.get_num_threads())

        def masks(image: Tensor) -> Tensor:
            frames = (255 * image.float()).round().clamp(0, 255).byte().permute(0, 2, 3, 1).contiguous().cpu().numpy()
            stacked = np.concatenate([model.backend.run_all(frame)[OUTPUT] for frame in frames])
            return torch.from_numpy(stacked).to(image.device)

        return cls(model.info.task, model.size, masks)

    @torch.no_grad()
    def soft_targets(self, image: Tensor, shape: Sequence[int]) -> Tensor:
        """Return its probabilities for a batch of any size, resized to `shape`."""
        if image.shape[2:] != self.size[::-1]:
            image = F.interpolate(image, self.size[::-1], mode="bilinear", antialias=True)
        return F.interpolate(self.masks(image), shape, mode="bilinear", antialias=True)


def teacher_checkpoint(name: str) -> Path | None:
    """Return the checkpoint that a teacher's name stands for, or None if it names an exported model."""
    only_exported = bundled("model").keys() - bundled("checkpoint")
    return None if name in only_exported or Path(name).suffix.lower() == ".onnx" else locate("checkpoint", name)
