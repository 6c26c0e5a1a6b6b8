"""The networks that find gates, and their inner edges at half the input's size."""

from collections.abc import Collection, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from gateseg.core.errors import InputError
from gateseg.gates.outputs import CORNERS, GATE_OUTPUTS, SHAPE
from gateseg.gates.training.gate_head import GateHead
from gateseg.training.encoders import DILATED_VGG
from gateseg.training.networks import CompactEncoder, Decoder, Network, Outputs, timm_network


class GateDecoder(Decoder):
    """Adds whole gates to the mask."""

    outputs: tuple[str, ...] = ("mask", *GATE_OUTPUTS)

    def __init__(self, channels: Sequence[int], widths: Sequence[int], size: tuple[int, int]) -> None:
        super().__init__(channels, widths)
        self.levels = [min(level, len(widths) - 1) for level in range(3)]
        self.gates: GateHead | None = GateHead([widths[level] for level in self.levels], size)

    def forward(self, features: list[Tensor]) -> Outputs:
        merged = self.pyramid(features)
        return {"mask": self.mask(merged[0])} | (self.gates([merged[i] for i in self.levels]) if self.gates else {})

    def activate(self, outputs: Outputs) -> Outputs:
        activated = super().activate(outputs)
        return activated | {CORNERS: outputs[CORNERS], SHAPE: outputs[SHAPE].softmax(2)} if self.gates else activated

    def output_layers(self) -> list[nn.Module]:
        return super().output_layers() + (self.gates.output_layers() if self.gates else [])

    def keep_only(self, stored: Collection[str]) -> None:
        if not any(name.startswith("gates.") for name in stored):
            self.gates, self.outputs = None, ("mask",)


class PresenceDecoder(GateDecoder):
    """Adds an image-level classifier of whether any gate is present, whose logit caps the edge logits.

    A small network mistakes many lines for parts of gates. With the cap, faint edges show only in an image that has a
    clear gate. In training the cap is left off, and `presence` is an output of its own.
    """

    margin: Tensor

    def __init__(self, channels: Sequence[int], widths: Sequence[int], size: tuple[int, int]) -> None:
        super().__init__(channels, widths, size)
        self.presence = nn.Conv2d(channels[-1], 1, 1)
        self.register_buffer("margin", torch.zeros(()))  # the presence logit below which edges are suppressed

    def forward(self, features: list[Tensor]) -> Outputs:
        outputs, presence = super().forward(features), self.presence(features[-1]).amax((2, 3), keepdim=True)
        if self.training:
            return outputs | {"presence": presence.flatten()}
        return outputs | {"mask": torch.minimum(outputs["mask"], 4 * (presence - self.margin))}


def build_network(name: str, size: tuple[int, int], weights: str = "random") -> Network:
    """Build `compact`, or a timm encoder under the light decoder. `weights` is `random`, `pretrained` or a file."""
    if name == "compact":
        return Network(CompactEncoder(), CompactEncoder.channels, partial(PresenceDecoder, size=size))
    if name == DILATED_VGG:
        raise InputError(f"network '{name}' is for hallways, and too coarse for edges. Choose another.")
    return timm_network(name, size, weights, partial(GateDecoder, size=size))
