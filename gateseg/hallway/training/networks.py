"""The networks that give a hallway's maps."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gateseg.hallway.maps import GRID, MAPS
from gateseg.training.encoders import DILATED_VGG, DilatedVgg
from gateseg.training.networks import CompactEncoder, Decoder, Network, Outputs, per_channel, timm_network


class NormalisingEncoder(CompactEncoder):
    """First normalises each frame's mean colour and contrast, which carry no information on geometry."""

    def forward(self, image: Tensor) -> list[Tensor]:
        image = image - per_channel(F.adaptive_avg_pool2d(image, 1), image, self.training)
        return super().forward(image * (1 / (image.abs().mean((1, 2, 3), keepdim=True) + 0.1)))


class MapDecoder(Decoder):
    """Gives a hallway model's maps. They are smooth, so it merges no further than stride 8."""

    def __init__(self, channels: Sequence[int], widths: Sequence[int]) -> None:
        self.finest = int(len(channels) > 1)
        super().__init__(channels[self.finest :], widths[self.finest :])
        self.head = nn.Conv2d(self.head.in_channels, MAPS * self.head.out_channels, 1)

    def forward(self, features: list[Tensor]) -> Outputs:
        maps = super().forward(features[self.finest :])["mask"]
        return {"mask": F.interpolate(maps, (GRID, GRID), mode="bilinear")}


class FlipAveraged(Network):
    """Test-time augmentation: outside training, it averages the outputs for the image and its horizontal flip."""

    def forward(self, image: Tensor) -> Outputs:
        if self.training:
            return super().forward(image)
        plain, mirrored = super().forward(torch.cat([image, image.flip(3)]))["mask"].chunk(2)
        return {"mask": (plain + mirrored.flip(3)) / 2}


def build_network(name: str, size: tuple[int, int], weights: str = "random") -> Network:
    """Build `compact`, `vgg16-dilated` or another timm encoder. `weights` is `random`, `pretrained` or a file."""
    if name == "compact":
        return FlipAveraged(NormalisingEncoder(), CompactEncoder.channels, MapDecoder)
    if name == DILATED_VGG:
        vgg = DilatedVgg(size, weights)
        return Network(vgg, vgg.channels, MapDecoder)
    return timm_network(name, size, weights, MapDecoder)
