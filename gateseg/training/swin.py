"""SwinV2 rewritten for inference at one size, with everything that does not depend on the picture worked out once."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gateseg.training.encoders import TimmEncoder

MAX_LOGIT_SCALE = math.log(100)


class FastSwin(nn.Module):
    """A trained SwinV2 encoder, for one image at a time. It takes over the encoder's weights.

    Tokens are rows, (N, C). The cyclic shift and the window partition are one gather with a stored index. Only
    attention depends on the order of the rows, so each block outputs them in the next block's window order.
    """

    def __init__(self, encoder: TimmEncoder, dtype: torch.dtype) -> None:
        super().__init__()
        embedding, *stages = encoder.body.children()
        self.patches = embedding.proj.to(dtype)
        self.grids = [
            (embedding.grid_size[0] >> level, embedding.grid_size[1] >> level) for level in range(len(stages))
        ]
        self.stages = nn.ModuleList()
        with torch.no_grad():
            for stage, grid in zip(stages, self.grids, strict=True):
                windows = [_windows(block, grid) for block in stage.blocks]
                raster = torch.arange(math.prod(grid))
                # Padded windows have more rows than there are tokens, so those blocks keep raster order.
                orders = [order if len(order) == len(raster) else raster for order in windows] + [raster]
                first = not self.stages
                entry = (
                    [_Gather(orders[0]), _Norm(embedding.norm)]
                    if first
                    else [_Merge(stage.downsample, grid, orders[0], dtype)]
                )
                blocks = [
                    _Block(block, windows[index], orders[index].argsort()[orders[index + 1]], dtype)
                    for index, block in enumerate(stage.blocks)
                ]
                self.stages.append(nn.Sequential(*entry, *blocks))

    def forward(self, image: Tensor) -> list[Tensor]:
        tokens, features = self.patches(image).flatten(2)[0].T, []
        for stage, grid in zip(self.stages, self.grids, strict=True):
            tokens = stage(tokens)
            features.append(tokens.to(image.dtype).reshape(1, *grid, -1).permute(0, 3, 1, 2))
        return features


def _windows(block: Any, grid: tuple[int, int]) -> Tensor:
    """Return a block's tokens window by window, as raster indices. Padding is one past the last."""
    count, (down, across) = math.prod(grid), block.window_size
    rolled = torch.arange(count).view(grid).roll([-shift for shift in block.shift_size], (0, 1))
    padded = F.pad(rolled, (0, -grid[1] % across, 0, -grid[0] % down), value=count)
    return padded.view(len(padded) // down, down, -1, across).transpose(1, 2).flatten()


class _Gather(nn.Module):
    """Gathers rows in a fixed order. It leaves nothing in the graph if they are in that order already."""

    order: Tensor

    def __init__(self, order: Tensor) -> None:
        super().__init__()
        self.register_buffer("order", order.flatten().int())
        self.moves = not order.flatten().equal(torch.arange(order.numel()))

    def forward(self, tokens: Tensor) -> Tensor:
        return tokens.index_select(0, self.order) if self.moves or len(tokens) != len(self.order) else tokens


class _Norm(nn.Module):
    """Layer normalisation in fp32, where squares cannot overflow. The residual sum that it joins is fp32 too."""

    def __init__(self, norm: nn.Module) -> None:
        super().__init__()
        self.norm = norm

    def forward(self, tokens: Tensor) -> Tensor:
        return self.norm(tokens.float())


class _Merge(nn.Module):
    """Patch merging, from raster order to `order` on the smaller `grid`."""

    def __init__(self, merging: Any, grid: tuple[int, int], order: Tensor, dtype: torch.dtype) -> None:
        super().__init__()
        fours = torch.arange(4 * len(order)).view(grid[0], 2, grid[1], 2).permute(0, 2, 3, 1).reshape(-1, 4)
        self.fours, self.reduction, self.norm = _Gather(fours[order]), merging.reduction.to(dtype), _Norm(merging.norm)

    def forward(self, tokens: Tensor) -> Tensor:
        fours = self.fours(tokens.to(self.reduction.weight.dtype))
        return self.norm(self.reduction(fours.reshape(len(tokens) // 4, -1)))


class _Block(nn.Module):
    """Attention and the MLP. `onward` reorders the rows for the next block."""

    def __init__(self, block: Any, windows: Tensor, onward: Tensor, dtype: torch.dtype) -> None:
        super().__init__()
        self.padded = _Gather(windows) if len(windows) > len(onward) else None
        self.skip, self.branch = _Gather(onward), _Gather(windows.argsort()[onward] if self.padded else onward)
        self.attention = _Attention(block.attn, block.get_attn_mask(), dtype)
        self.mlp, self.norm1, self.norm2 = block.mlp.to(dtype), _Norm(block.norm1), _Norm(block.norm2)

    def forward(self, tokens: Tensor) -> Tensor:
        narrow = tokens.to(self.attention.bias.dtype)
        attended = self.attention(self.padded(F.pad(narrow, (0, 0, 0, 1))) if self.padded else narrow)
        # TensorRT fuses a gather into the normalisation after it, but not into the one before.
        tokens = self.skip(tokens) + self.norm1(self.branch(attended))
        return tokens + self.norm2(self.mlp(tokens.to(narrow.dtype)))


class _Attention(nn.Module):
    """Cosine attention in the plain form that TensorRT fuses: softmax(q k + bias) v."""

    bias: Tensor
    scale: Tensor

    def __init__(self, attention: Any, shift_mask: Tensor | None, dtype: torch.dtype) -> None:
        super().__init__()
        self.heads, self.area = attention.num_heads, len(attention.relative_position_index)
        table = attention.cpb_mlp(attention.relative_coords_table).view(-1, self.heads)
        bias = 16 * table[attention.relative_position_index].permute(2, 0, 1).sigmoid()[None]
        bias = bias - bias.amax(-1, keepdim=True)  # softmax ignores it, and fp16 is finest near 0
        if shift_mask is not None:
            bias = bias + shift_mask[:, None]
        self.register_buffer("bias", bias.to(dtype).contiguous())
        scale = attention.logit_scale.clamp(max=MAX_LOGIT_SCALE).exp()
        self.register_buffer("scale", torch.stack([scale, torch.ones_like(scale)])[:, None])  # for q, and for k
        attention.qkv.bias = nn.Parameter(torch.cat([attention.q_bias, attention.k_bias, attention.v_bias]))
        self.qkv, self.proj = attention.qkv.to(dtype), attention.proj.to(dtype)

    def forward(self, tokens: Tensor) -> Tensor:
        qkv = self.qkv(tokens).reshape(len(tokens) // self.area, self.area, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        # A padding token's k is 0, and so is any small epsilon in fp16. The exporter would drop an added one.
        qk = qkv[:2].float()
        q, k = (qk * (self.scale / (qk * qk).sum(-1, keepdim=True).clamp(min=1e-24).sqrt())).to(tokens.dtype)
        attended = F.scaled_dot_product_attention(q, k, qkv[2], self.bias, scale=1)
        return self.proj(attended.transpose(1, 2).reshape(tokens.shape))


@torch.no_grad()
def randomise_attention(network: Any) -> Any:
    """Give an untrained SwinV2 weights under which attention matters. timm starts each block as the identity."""
    for name, weight in network.named_parameters():
        if name.endswith(("norm1.weight", "norm2.weight")):
            weight.uniform_(0.1, 0.5)
        elif name.endswith("logit_scale"):
            weight.normal_(math.log(10), 0.9)  # around the 10 that training starts from, and a few past the clamp
        elif name.endswith(("q_bias", "v_bias")):
            weight.normal_(0, 0.1)
        elif "cpb_mlp" in name:
            weight.normal_(0, 0.2)
    network.decoder.head.bias.zero_()  # a mask near 0.5, where the sigmoid hides the least
    return network
