"""The default policy: a small recurrent network with a hard attention window.

It pools each mask onto two coarse grids: one over the whole mask, and one over a region of interest (ROI) that it
predicted for the next gate. In the ROI that gate has a nearly constant position and size, so that a dense layer can
locate it precisely.
"""

import numpy as np
import torch
from torch import nn

from gateseg.core.jit import inlined, kernel
from gateseg.racing.policy_file import MASK_SIDE, PAST_ACTIONS

FULL_GRID, ROI_GRID = (12, 20), (14, 14)  # rows and columns
PIXEL_ASPECT = 16 / 9  # about how much the square mask stretches a camera's image vertically
# Of 255. Most of a detector's false lines are under the first, and most true ones are over the second.
LOW_CONFIDENCE, HIGH_CONFIDENCE = 70, 170
HIDDEN, ROI_SIZE = 128, 3  # the GRU's width; the ROI's x, y and log width
MEMORY = HIDDEN + ROI_SIZE
ACTION_GAIN, ROI_GAIN = 8, 4  # output scales, which make a significant error about 1 in the Huber loss


def pool_mask(mask: torch.Tensor, roi: torch.Tensor) -> torch.Tensor:
    """Pool uint8 masks, (N, 1, 84, 84), onto both grids, and return (N, cells). `roi` is (N, 3), as from `gate_rois`.

    Each pixel is splatted bilinearly onto its four nearest cells, which preserves its position within a cell.
    """
    centre = (roi[:, :2].clamp(-1, 1) + 1) * (MASK_SIDE / 2) - 0.5
    cell = (roi[:, 2:].clamp(-2, 2).exp() * (MASK_SIDE / 2 / ROI_GRID[1])).clamp(min=1)
    windows = torch.cat([centre, cell, PIXEL_ASPECT * cell], 1)
    if not torch.compiler.is_exporting() and mask.is_cpu:
        return torch.from_numpy(_pool_sparse(mask.numpy(), windows.numpy()))
    lines = (mask[:, 0].float().clamp(LOW_CONFIDENCE, HIGH_CONFIDENCE) - LOW_CONFIDENCE) / (
        HIGH_CONFIDENCE - LOW_CONFIDENCE
    )
    pooled = []
    for (rows, columns), window in (FULL_GRID, torch.tensor([_FULL_WINDOW], device=mask.device)), (ROI_GRID, windows):
        x, y, width, height = window[..., None, None].unbind(1)
        cells = _bilinear_weights(y, height, rows) @ lines @ _bilinear_weights(x, width, columns).mT
        pooled.append((cells / (width + height)).flatten(1))
    return torch.cat(pooled, 1)


_FULL_WINDOW = (MASK_SIDE - 1) / 2, (MASK_SIDE - 1) / 2, MASK_SIDE / FULL_GRID[1], MASK_SIDE / FULL_GRID[0]


def _bilinear_weights(centre: torch.Tensor, cell: torch.Tensor, count: int) -> torch.Tensor:
    places = (torch.arange(MASK_SIDE, device=cell.device) - centre) / cell + (count - 1) / 2
    return torch.relu(1 - (places - torch.arange(count, device=cell.device)[:, None]).abs())


@kernel
def _pool_sparse(masks: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """Compute what the exported graph does, from only the bright pixels (about 5%).

    `windows` is (N, 4): the ROI's centre x and y, and its cells' width and height, in pixels.
    """
    split = FULL_GRID[0] * FULL_GRID[1]
    out = np.empty((len(masks), split + ROI_GRID[0] * ROI_GRID[1]), np.float32)
    pixels, bright = masks.reshape(len(masks), -1), np.empty(MASK_SIDE**2 + 1, np.uint32)
    words, grid = (
        pixels.view(np.uint64),
        np.empty((max(FULL_GRID + ROI_GRID) + 2, max(FULL_GRID + ROI_GRID) + 2), np.float32),
    )
    for n in range(len(masks)):
        count = 0
        for word in range(words.shape[1]):
            if words[n, word]:
                for at in range(8 * word, 8 * word + 8):
                    bright[count] = at
                    count += pixels[n, at] > LOW_CONFIDENCE
        window = float(windows[n, 0]), float(windows[n, 1]), float(windows[n, 2]), float(windows[n, 3])
        _splat(pixels[n], bright[:count], _FULL_WINDOW, FULL_GRID, grid, out[n, :split])
        _splat(pixels[n], bright[:count], window, ROI_GRID, grid, out[n, split:])
    return out


@inlined
def _splat(
    pixels: np.ndarray,
    bright: np.ndarray,
    window: tuple[float, ...],
    shape: tuple[int, int],
    grid: np.ndarray,
    out: np.ndarray,
) -> None:
    (x, y, width, height), (rows, columns) = window, shape
    grid.fill(0)  # it has a border of one cell
    for at in bright:
        down, across = divmod(np.uint64(at), np.uint64(MASK_SIDE))
        u, v = (across - x) / width + (columns + 1) / 2, (down - y) / height + (rows + 1) / 2
        if 0 < u < columns + 1 and 0 < v < rows + 1:
            i, j, value = int(v), int(u), min(pixels[at], HIGH_CONFIDENCE) - LOW_CONFIDENCE
            low, right = value * (v - i), u - j
            grid[i, j] += (value - low) * (1 - right)
            grid[i, j + 1] += (value - low) * right
            grid[i + 1, j] += low * (1 - right)
            grid[i + 1, j + 1] += low * right
    for i in range(rows):
        for j in range(columns):
            out[i * columns + j] = grid[i + 1, j + 1] / ((HIGH_CONFIDENCE - LOW_CONFIDENCE) * (width + height))


class StudentNetwork(nn.Module):
    """An MLP on the pooled mask, a GRU, and a head that gives the action, the next ROI and the auxiliary targets."""

    inputs = "mask", "actions"

    def __init__(self, outputs: int) -> None:
        super().__init__()
        cells, features = FULL_GRID[0] * FULL_GRID[1] + ROI_GRID[0] * ROI_GRID[1], HIDDEN - 4 * PAST_ACTIONS - ROI_SIZE
        self.encoder = nn.Sequential(nn.Linear(cells, 192), nn.ReLU(), nn.Linear(192, features), nn.ReLU())
        self.gru = nn.GRUCell(HIDDEN, HIDDEN)
        self.head = nn.Sequential(nn.Linear(HIDDEN, 192), nn.ReLU(), nn.Linear(192, outputs))

    def forward(
        self, mask: torch.Tensor, actions: torch.Tensor, memory: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the outputs and the next memory, (N, MEMORY), which starts as zeros."""
        hidden, roi = memory[:, :HIDDEN], memory[:, HIDDEN:].detach()
        hidden = self.gru(torch.cat([self.encoder(pool_mask(mask, roi)), 3 * actions, 2 * roi], 1), hidden)
        outputs = 3 * self.head(hidden)
        return outputs, torch.cat([hidden, outputs[:, 4 : 4 + ROI_SIZE].detach() / ROI_GAIN], 1)
