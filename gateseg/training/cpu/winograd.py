"""Winograd's F(4x4, 3x3) convolution (Lavin and Gray, 2016), for training wide layers on a CPU.

It needs a quarter of the multiplications. PyTorch's CPU kernels train only with direct convolutions.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

TILE, PATCH = 4, 6  # pixels on a side: of the output, and of the input that it needs
MIN_CHANNELS, MIN_TILES = 64, 100  # below these, transforming the features or the weights costs what is saved


def _transforms() -> list[Tensor]:
    """Return the input's, the kernel's and the output's transform, by Toom-Cook interpolation, for flattened tiles."""
    points = torch.tensor([0, 1, -1, 2, -0.5], dtype=torch.float64)

    def evaluation(terms: int) -> Tensor:
        return torch.cat([torch.linalg.vander(points, N=terms), torch.eye(terms)[-1:]])  # the last point is infinity

    parts = evaluation(PATCH).inverse().T, evaluation(3), evaluation(TILE).T
    return [torch.kron(part.contiguous(), part.contiguous()).float() for part in parts]


_INPUT, _KERNEL, _OUTPUT = _transforms()


class _Patches(torch.autograd.Function):
    """From padded features, (B, H, W, C), to (6, 6, B, rows, columns, C). `unfold`'s own gradient is far slower."""

    @staticmethod
    def forward(ctx: Any, padded: Tensor) -> Tensor:
        ctx.shape = padded.shape
        return _patches(padded).contiguous()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Tensor:
        total = gradients[0].new_zeros(ctx.shape)
        patches, parts = _patches(total), (slice(TILE), slice(TILE, PATCH))  # within each, no two patches overlap
        for rows in parts:
            for columns in parts:
                patches[rows, columns].add_(gradients[0][rows, columns])
        return total


def _patches(padded: Tensor) -> Tensor:
    return padded.unfold(1, PATCH, TILE).unfold(2, PATCH, TILE).permute(4, 5, 0, 1, 2, 3)


def winograd(features: Tensor, weight: Tensor) -> Tensor:
    """Return `conv2d(features, weight, padding=1)`."""
    batch, channels, height, width = features.shape
    rows, columns = -(-height // TILE), -(-width // TILE)
    padding = 0, 0, 1, 1 + -width % TILE, 1, 1 + -height % TILE
    patches = _Patches.apply(F.pad(features.permute(0, 2, 3, 1), padding))
    inputs = (_INPUT @ patches.view(PATCH**2, -1)).view(PATCH**2, -1, channels)
    kernels = (_KERNEL @ weight.permute(2, 3, 0, 1).reshape(9, -1)).view(PATCH**2, -1, channels)
    tiles = (_OUTPUT @ (inputs @ kernels.mT).flatten(1)).view(TILE, TILE, batch, rows, columns, -1)
    whole = tiles.permute(2, 3, 0, 4, 1, 5).reshape(batch, TILE * rows, TILE * columns, -1)
    return whole[:, :height, :width].contiguous().permute(0, 3, 1, 2)


class WinogradConv(nn.Conv2d):
    """Takes the faster way. Evaluation and export see an ordinary convolution."""

    def forward(self, features: Tensor) -> Tensor:
        tiles = features.numel() // (self.in_channels * TILE**2)
        # In bfloat16 the transforms would round too coarsely.
        if self.training and features.is_cpu and tiles >= MIN_TILES and not torch.is_autocast_enabled("cpu"):
            return winograd(features, self.weight)
        return super().forward(features)


def use_winograd(network: nn.Module) -> None:
    """Convert the layers that gain by it, in place. Their weights and names stay."""
    for layer in network.modules():
        if type(layer) is nn.Conv2d and layer.bias is None and layer.in_channels >= MIN_CHANNELS:
            form = layer.kernel_size, layer.stride, layer.padding, layer.dilation, layer.groups, layer.padding_mode
            if form == ((3, 3), (1, 1), (1, 1), (1, 1), 1, "zeros"):
                layer.__class__ = WinogradConv
