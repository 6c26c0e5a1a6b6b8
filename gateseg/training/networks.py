"""The parts that every task's networks share. A network takes RGB from 0 to 1, (B, 3, H, W)."""

from collections.abc import Callable, Collection, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gateseg.training.encoders import LARGE, LargeEncoder, TimmEncoder

OUTPUT_STRIDE = 2

Outputs = dict[str, Tensor]
"""A network's outputs, by name, before their activation. `mask` is logits, (B, maps, h, w)."""


def conv(channels: int, width: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    """Return a convolution with batch normalisation, which export folds into it."""
    return nn.Sequential(
        nn.Conv2d(channels, width, kernel, stride, (kernel - stride + 1) // 2, bias=False), nn.BatchNorm2d(width)
    )


def per_channel(values: Tensor, image: Tensor, training: bool) -> Tensor:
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


class Decoder(nn.Module):
    """Merges features from coarse to fine, as an FPN does, then pixel-shuffles those at stride 4 into `mask`.

    A task's head is a subclass, which may add outputs.
    """

    outputs: tuple[str, ...] = ("mask",)
    """Those that are exported, in order. The first is always `mask`."""

    def __init__(self, channels: Sequence[int], widths: Sequence[int]) -> None:
        super().__init__()
        self.skips = nn.ModuleList(
            nn.Identity() if a == b else conv(a, b, 1) for a, b in zip(channels, widths, strict=True)
        )
        self.narrow = nn.ModuleList(nn.Conv2d(a, b, 1) for a, b in zip(widths[1:], widths, strict=False))
        self.blocks = nn.ModuleList(Residual(width) for width in widths[:-1])
        self.head = nn.Conv2d(widths[0], (4 // OUTPUT_STRIDE) ** 2, 1)
        self.head.bias = nn.Parameter(torch.full((self.head.out_channels,), -3.0))  # positive pixels are rare

    def pyramid(self, features: list[Tensor]) -> list[Tensor]:
        """Return the merged features at each stride, the finest first."""
        merged = [self.skips[-1](features[-1])]
        for level in reversed(range(len(self.blocks))):
            coarse = F.interpolate(self.narrow[level](merged[0]), size=features[level].shape[-2:])
            merged.insert(0, self.blocks[level](self.skips[level](features[level]) + coarse))
        return merged

    def merge(self, features: list[Tensor]) -> Tensor:
        """Return the merged features, at the stride of the finest."""
        return self.pyramid(features)[0]

    def mask(self, merged: Tensor) -> Tensor:
        """Return the logits of `mask`."""
        return F.pixel_shuffle(self.head(merged), 4 // OUTPUT_STRIDE)

    def forward(self, features: list[Tensor]) -> Outputs:
        return {"mask": self.mask(self.merge(features))}

    def output_layers(self) -> list[nn.Module]:
        """Return the layers that no other follows. By default they are its own, and hidden ones are further down."""
        return list(self.children())

    def keep_only(self, stored: Collection[str]) -> None:
        """Drop any part that was added after a checkpoint with these weights, by name, was trained."""

    def activate(self, outputs: Outputs) -> Outputs:
        """Return the outputs as the exported model gives them."""
        return {name: logits.float().sigmoid() for name, logits in outputs.items()}


DecoderFactory = Callable[[Sequence[int], Sequence[int]], Decoder]
"""Makes a decoder from the encoder's channels and its own widths."""


class Network(nn.Module):
    """Normalisation, an encoder and the decoder."""

    mean: Tensor
    gain: Tensor

    def __init__(
        self, encoder: "CompactEncoder | TimmEncoder", widths: Sequence[int], decoder: DecoderFactory = Decoder
    ) -> None:
        super().__init__()
        self.encoder, self.decoder = encoder, decoder(encoder.channels, widths)
        self.register_buffer("mean", torch.tensor(encoder.mean).view(1, 3, 1, 1))
        self.register_buffer("gain", 1 / torch.tensor(encoder.std).view(1, 3, 1, 1))

    def forward(self, image: Tensor) -> Outputs:
        mean, gain = (per_channel(values, image, self.training) for values in (self.mean, self.gain))
        return self.decoder(self.encoder((image - mean) * gain))


def timm_network(name: str, size: tuple[int, int], weights: str, decoder: DecoderFactory = Decoder) -> Network:
    """Put a timm encoder under a light decoder. `weights` is `random`, `pretrained` or a file."""
    encoder = LargeEncoder(size, weights) if name == LARGE else TimmEncoder(name, size, weights)
    return Network(encoder, (32, 64, 96, 128, 128)[: len(encoder.channels)], decoder)
