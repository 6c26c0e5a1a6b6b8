"""PPO's actors and critics, in the form that rsl-rl trains."""

from typing import Any

import torch
from rsl_rl.models import MLPModel
from tensordict import TensorDict
from torch import nn

LATENT = 256


class AtariEncoder(nn.Module):
    """The paper's three-layer CNN."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *(nn.Conv2d(1, 32, 8, 4), nn.ReLU(True), nn.Conv2d(32, 64, 4, 2), nn.ReLU(True)),
            *(nn.Conv2d(64, 64, 3), nn.ReLU(True), nn.Flatten(), nn.Linear(64 * 7 * 7, LATENT), nn.ReLU(True)),
        ).to(memory_format=torch.channels_last)
        self.last: Any = None

    def forward(self, mask: torch.Tensor, for_actor: bool) -> torch.Tensor:
        if torch.compiler.is_exporting():
            return self.layers(mask / 255)
        # The critic reuses the actor's latent for the same batch. Chunks that fit the CPU's cache run faster.
        last, self.last = self.last, None
        if last and last[0] is mask and not for_actor:
            return last[1]
        latent = torch.cat([self.layers(piece / 255) for piece in mask.split(128 if mask.is_cpu else len(mask))])
        self.last = (mask, latent) if for_actor else None
        return latent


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
        return (
            torch.cat([latent, self.encoder(obs["mask"], self.distribution is not None)], 1) if self.encoder else latent
        )
