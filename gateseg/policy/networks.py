"""The actors and critics, in the form that rsl-rl trains."""

from typing import Any

import numpy as np
import torch
from rsl_rl.models import MLPModel
from tensordict import TensorDict
from torch import nn

from gateseg.core.jit import kernel
from gateseg.runtime.policy import MASK_SIDE, PAST_ACTIONS

LATENT = 256
CELLS = 16, 28  # rows and columns, which are square on a 16:9 camera
MEMORY = 128
ACTION_GAIN = 8  # the student's outputs are this times its action, which puts typical errors under 1
FAINT = 80  # of 255: most of a detector's false lines are under this, and most true ones far over it


class AtariEncoder(nn.Module):
    """The paper's three-layer CNN."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *(nn.Conv2d(1, 32, 8, 4), nn.ReLU(True), nn.Conv2d(32, 64, 4, 2), nn.ReLU(True)),
            *(nn.Conv2d(64, 64, 3), nn.ReLU(True), nn.Flatten(), nn.Linear(64 * 7 * 7, LATENT), nn.ReLU(True)),
        ).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.last: Any = None

    def forward(self, mask: torch.Tensor) -> torch.Tensor:
        if torch.compiler.is_exporting():
            return self.layers(mask / 255)
        # The critic asks for the batch that the actor just had. Pieces that fit the cache run faster.
        if self.last and self.last[0] is mask:
            latent, self.last = self.last[1], None
            return latent
        self.last = mask, torch.cat([self.layers(piece / 255) for piece in mask.split(128)])
        return self.last[1]


class Mlp(MLPModel):
    """An actor or a critic: hidden layers on normalised vectors, and on the encoded mask if it is given one."""

    def __init__(
        self, obs: TensorDict, inputs: tuple[str, ...], encoder: AtariEncoder, outputs: int, **options: Any
    ) -> None:
        self.inputs = inputs
        vectors = [name for name in inputs if name != "mask"]
        super().__init__(obs, {"": vectors}, "", outputs, activation="relu", obs_normalization=True, **options)
        self.encoder = encoder if "mask" in inputs else None

    def _get_latent_dim(self) -> int:
        return self.obs_dim + LATENT * ("mask" in self.inputs)

    def get_latent(self, obs: Any, masks: Any = None, hidden_state: Any = None) -> torch.Tensor:
        latent = super().get_latent(obs)
        return torch.cat([latent, self.encoder(obs["mask"])], 1) if self.encoder else latent


def tent_weights(cells: int) -> np.ndarray:
    """Return (cells, 84) weights that share each pixel between its two nearest cells, and so keep its exact place."""
    places = ((np.arange(MASK_SIDE) + 0.5) * cells / MASK_SIDE - 0.5).clip(0, cells - 1)
    return np.maximum(1 - np.abs(places - np.arange(cells)[:, None]), 0).astype(np.float32)


ROWS, COLUMNS = tent_weights(CELLS[0]) / 255 / 1.5, tent_weights(CELLS[1])


@kernel
def _pool(masks: np.ndarray, rows: np.ndarray) -> np.ndarray:
    out = np.zeros((len(masks), len(rows), MASK_SIDE), np.float32)
    faint, zero = np.float32(FAINT), np.float32(0)
    for n in range(len(masks)):
        for cell in range(len(rows)):
            for y in range(MASK_SIDE):
                weight = rows[cell, y]
                for x in range(masks.shape[3] if weight > 0 else 0):
                    out[n, cell, x] += weight * max(np.float32(masks[n, 0, y, x]) - faint, zero)
    return out


def pool(mask: torch.Tensor) -> torch.Tensor:
    """Shrink uint8 masks, (N, 1, 84, 84), to `CELLS`. In training a kernel skips the zero weights."""
    if torch.compiler.is_exporting():
        rows = torch.from_numpy(ROWS) @ torch.relu(mask[:, 0].float() - FAINT)
    else:
        rows = torch.from_numpy(_pool(mask.numpy(), ROWS))
    return (rows @ torch.from_numpy(COLUMNS.T.copy())).flatten(1)


class Student(nn.Module):
    """The default policy: two layers on the pooled mask, a GRU, and a head. It costs 1/38 of the paper's CNN.

    On one track the views are few, so a dense layer learns them as well as a convolution does.
    """

    inputs = "mask", "actions"

    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(CELLS[0] * CELLS[1], 192), nn.ReLU(), nn.Linear(192, 116), nn.ReLU())
        self.gru = nn.GRUCell(116 + 4 * PAST_ACTIONS, MEMORY)
        self.head = nn.Sequential(nn.Linear(MEMORY, 192), nn.ReLU(), nn.Linear(192, outputs))

    def forward(
        self, cells: torch.Tensor, actions: torch.Tensor, memory: torch.Tensor | None
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the outputs and the next memory."""
        memory = self.gru(torch.cat([self.encoder(cells), 3 * actions], 1), memory)
        return self.head(memory), memory
