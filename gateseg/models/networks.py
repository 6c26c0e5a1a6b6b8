"""The networks. Each takes RGB from 0 to 1, (B, 3, H, W), and gives logits: edges at half that size, or maps."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gateseg.core.errors import InputError
from gateseg.models.encoders import DILATED_VGG, DilatedVgg, TimmEncoder
from gateseg.runtime.hallway_maps import GRID, MAPS
from gateseg.runtime.model_info import GATE_EDGES, HALLWAY

OUTPUT_STRIDE = 2


def conv(channels: int, width: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    """Return a convolution with batch normalisation, which export folds into it."""
    return nn.Sequential(
        nn.Conv2d(channels, width, kernel, stride, (kernel - stride + 1) // 2, bias=False), nn.BatchNorm2d(width)
    )


def _spread(values: Tensor, image: Tensor, training: bool) -> Tensor:
    """Repeat a value for each colour along a row: torch broadcasts over interleaved colours ten times slower."""
    return (
        values.expand(-1, -1, 1, image.shape[3]).contiguous(memory_format=torch.channels_last) if training else values
    )


class Residual(nn.Module):
    """One 3x3 convolution with a skip, which ONNX Runtime and TensorRT both fuse into one kernel."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.branch = conv(width, width)

    def forward(self, features: Tensor) -> Tensor:
        return F.relu_(self.branch(features) + features)


class CompactEncoder(nn.Module):
    """Dense 3x3 convolutions from stride 4 down: on a CPU they do far more in a millisecond than depthwise ones."""

    channels = (16, 32, 64, 96)
    mean, std = (0.5, 0.5, 0.5), (0.25, 0.25, 0.25)

    def __init__(self) -> None:
        super().__init__()
        entries = [conv(3, self.channels[0], 6, 4)]
        entries += [conv(a, b, stride=2) for a, b in zip(self.channels, self.channels[1:], strict=False)]
        self.stages = nn.ModuleList(
            nn.Sequential(entry, nn.ReLU(inplace=True), *(Residual(width) for _ in range(depth)))
            for entry, width, depth in zip(entries, self.channels, (1, 1, 2, 3), strict=True)
        )

    def forward(self, image: Tensor) -> list[Tensor]:
        features = [image]
        for stage in self.stages:
            features.append(stage(features[-1]))
        return features[1:]


class LevelledEncoder(CompactEncoder):
    """First takes out each frame's own cast and contrast, which say nothing of its shape."""

    def forward(self, image: Tensor) -> list[Tensor]:
        image = image - _spread(F.adaptive_avg_pool2d(image, 1), image, self.training)
        return super().forward(image * (1 / (image.abs().mean((1, 2, 3), keepdim=True) + 0.1)))


class Decoder(nn.Module):
    """Merges features from coarse to fine, then unfolds the finest, at stride 4, into the output."""

    def __init__(self, channels: Sequence[int], widths: Sequence[int]) -> None:
        super().__init__()
        self.skips = nn.ModuleList(
            nn.Identity() if a == b else conv(a, b, 1) for a, b in zip(channels, widths, strict=True)
        )
        self.narrow = nn.ModuleList(nn.Conv2d(a, b, 1) for a, b in zip(widths[1:], widths, strict=False))
        self.blocks = nn.ModuleList(Residual(width) for width in widths[:-1])
        self.head = nn.Conv2d(widths[0], (4 // OUTPUT_STRIDE) ** 2, 1)
        self.head.bias = nn.Parameter(torch.full((self.head.out_channels,), -3.0))  # edges are rare

    def forward(self, features: list[Tensor]) -> Tensor:
        merged = self.skips[-1](features[-1])
        for level in reversed(range(len(self.blocks))):
            coarse = F.interpolate(self.narrow[level](merged), size=features[level].shape[-2:])
            merged = self.blocks[level](self.skips[level](features[level]) + coarse)
        return F.pixel_shuffle(self.head(merged), 4 // OUTPUT_STRIDE)


class GatedDecoder(Decoder):
    """Also judges whether the picture has a gate at all, and caps every edge's confidence at that.

    A small network takes many a line for part of a gate. This way one clear gate vouches for the fainter edges around
    it, and a picture with none stays blank. In training the two logits come out side by side.
    """

    margin: Tensor

    def __init__(self, channels: Sequence[int], widths: Sequence[int]) -> None:
        super().__init__(channels, widths)
        self.presence = nn.Conv2d(channels[-1], 1, 1)
        self.register_buffer("margin", torch.zeros(()))  # logits of presence that it takes to show anything

    def forward(self, features: list[Tensor]) -> Tensor:
        edges, presence = super().forward(features), self.presence(features[-1]).amax((2, 3), keepdim=True)
        if self.training:
            return torch.cat([edges, presence.expand_as(edges)], 1)
        return torch.minimum(edges, 4 * (presence - self.margin))


class MapDecoder(Decoder):
    """Gives a hallway model's maps. They are smooth, so it merges no further than stride 8."""

    def __init__(self, channels: Sequence[int], widths: Sequence[int]) -> None:
        self.finest = int(len(channels) > 1)
        super().__init__(channels[self.finest :], widths[self.finest :])
        self.head = nn.Conv2d(self.head.in_channels, MAPS * self.head.out_channels, 1)

    def forward(self, features: list[Tensor]) -> Tensor:
        return F.interpolate(super().forward(features[self.finest :]), (GRID, GRID), mode="bilinear")


class Network(nn.Module):
    """Normalisation, an encoder and the decoder."""

    mean: Tensor
    gain: Tensor

    def __init__(
        self, encoder: "CompactEncoder | TimmEncoder", widths: Sequence[int], decoder: type[Decoder] = Decoder
    ) -> None:
        super().__init__()
        self.encoder, self.decoder = encoder, decoder(encoder.channels, widths)
        self.register_buffer("mean", torch.tensor(encoder.mean).view(1, 3, 1, 1))
        self.register_buffer("gain", 1 / torch.tensor(encoder.std).view(1, 3, 1, 1))

    def forward(self, image: Tensor) -> Tensor:
        mean, gain = (_spread(values, image, self.training) for values in (self.mean, self.gain))
        return self.decoder(self.encoder((image - mean) * gain))


class Mirrored(Network):
    """Outside training it also looks at the mirror image, and averages: the two err in different places."""

    def forward(self, image: Tensor) -> Tensor:
        if self.training:
            return super().forward(image)
        plain, mirrored = super().forward(torch.cat([image, image.flip(3)])).chunk(2)
        return (plain + mirrored.flip(3)) / 2


def build_network(name: str, size: tuple[int, int], weights: str = "random", task: str = GATE_EDGES) -> Network:
    """Build `compact`, or a timm encoder under the light decoder. `weights` is `random`, `pretrained` or a file."""
    if name == "compact" and task == HALLWAY:
        return Mirrored(LevelledEncoder(), CompactEncoder.channels, MapDecoder)
    if name == "compact":
        return Network(CompactEncoder(), CompactEncoder.channels, GatedDecoder)
    if name == DILATED_VGG:
        if task != HALLWAY:
            raise InputError(f"network '{name}' is for hallways, and too coarse for edges. Choose another.")
        vgg = DilatedVgg(size, weights)
        return Network(vgg, vgg.channels, MapDecoder)
    encoder = TimmEncoder(name, size, weights)
    return Network(encoder, (32, 64, 96, 128, 128)[: len(encoder.channels)], MapDecoder if task == HALLWAY else Decoder)
