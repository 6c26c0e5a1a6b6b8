"""The default policy: a small network with memory, and an eye that it moves.

It takes two coarse looks at each mask: one at the whole of it, and one at a window that it has put where it expects
the next gate. In the window that gate always has about the same place and size, so a dense layer can measure it finely.
"""

import numpy as np
import torch
from torch import nn

from gateseg.core.jit import inlined, kernel
from gateseg.racing.policy_file import MASK_SIDE, PAST_ACTIONS

WHOLE, WINDOW = (12, 20), (14, 14)  # rows and columns of each look
TALL = 16 / 9  # the mask stretches a camera's pixel by about this
FAINT, SURE = 70, 170  # of 255: most of a detector's false lines are under the first, and true ones over the second
HIDDEN, AIM = 128, 3
MEMORY = HIDDEN + AIM
ACTION_GAIN, AIM_GAIN = 8, 4  # on the outputs, so that the errors that matter are about 1


def look(mask: torch.Tensor, aim: torch.Tensor) -> torch.Tensor:
    """Return both looks at uint8 masks, (N, 1, 84, 84), flattened. `aim` is the gate's, as `senses.aims` gives it.

    Each pixel is shared between its four nearest cells, which keeps its exact place.
    """
    centre = (aim[:, :2].clamp(-1, 1) + 1) * (MASK_SIDE / 2) - 0.5
    cell = (aim[:, 2:].clamp(-2, 2).exp() * (MASK_SIDE / 2 / WINDOW[1])).clamp(min=1)
    windows = torch.cat([centre, cell, TALL * cell], 1)
    if not torch.compiler.is_exporting():
        return torch.from_numpy(_look_sparsely(mask.numpy(), windows.numpy()))
    lines = (mask[:, 0].float().clamp(FAINT, SURE) - FAINT) / (SURE - FAINT)
    looks = []
    for (rows, columns), window in (WHOLE, torch.tensor([_WHOLE_WINDOW])), (WINDOW, windows):
        x, y, width, height = window[..., None, None].unbind(1)
        cells = _shares(y, height, rows) @ lines @ _shares(x, width, columns).mT
        looks.append((cells / (width + height)).flatten(1))
    return torch.cat(looks, 1)


_WHOLE_WINDOW = (MASK_SIDE - 1) / 2, (MASK_SIDE - 1) / 2, MASK_SIDE / WHOLE[1], MASK_SIDE / WHOLE[0]


def _shares(centre: torch.Tensor, cell: torch.Tensor, count: int) -> torch.Tensor:
    places = (torch.arange(MASK_SIDE) - centre) / cell + (count - 1) / 2
    return torch.relu(1 - (places - torch.arange(count)[:, None]).abs())


@kernel
def _look_sparsely(masks: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """Do as the exported graph does, for the one pixel in twenty that is lit."""
    split = WHOLE[0] * WHOLE[1]
    out = np.empty((len(masks), split + WINDOW[0] * WINDOW[1]), np.float32)
    pixels, lit = masks.reshape(len(masks), -1), np.empty(MASK_SIDE**2 + 1, np.uint32)
    words, grid = pixels.view(np.uint64), np.empty((max(WHOLE + WINDOW) + 2, max(WHOLE + WINDOW) + 2), np.float32)
    for n in range(len(masks)):
        count = 0
        for word in range(words.shape[1]):
            if words[n, word]:
                for at in range(8 * word, 8 * word + 8):
                    lit[count] = at
                    count += pixels[n, at] > FAINT
        window = float(windows[n, 0]), float(windows[n, 1]), float(windows[n, 2]), float(windows[n, 3])
        _spread(pixels[n], lit[:count], _WHOLE_WINDOW, WHOLE, grid, out[n, :split])
        _spread(pixels[n], lit[:count], window, WINDOW, grid, out[n, split:])
    return out


@inlined
def _spread(
    pixels: np.ndarray,
    lit: np.ndarray,
    window: tuple[float, ...],
    shape: tuple[int, int],
    grid: np.ndarray,
    out: np.ndarray,
) -> None:
    (x, y, width, height), (rows, columns) = window, shape
    grid.fill(0)  # it has a border of one cell
    for at in lit:
        down, across = divmod(np.uint64(at), np.uint64(MASK_SIDE))
        u, v = (across - x) / width + (columns + 1) / 2, (down - y) / height + (rows + 1) / 2
        if 0 < u < columns + 1 and 0 < v < rows + 1:
            i, j, value = int(v), int(u), min(pixels[at], SURE) - FAINT
            low, right = value * (v - i), u - j
            grid[i, j] += (value - low) * (1 - right)
            grid[i, j + 1] += (value - low) * right
            grid[i + 1, j] += low * (1 - right)
            grid[i + 1, j + 1] += low * right
    for i in range(rows):
        for j in range(columns):
            out[i * columns + j] = grid[i + 1, j + 1] / ((SURE - FAINT) * (width + height))


class Student(nn.Module):
    """Two layers on the looks, a GRU, and a head. Its outputs are the action, the next aim, and any lessons."""

    inputs = "mask", "actions"

    def __init__(self, outputs: int) -> None:
        super().__init__()
        cells, features = WHOLE[0] * WHOLE[1] + WINDOW[0] * WINDOW[1], HIDDEN - 4 * PAST_ACTIONS - AIM
        self.encoder = nn.Sequential(nn.Linear(cells, 192), nn.ReLU(), nn.Linear(192, features), nn.ReLU())
        self.gru = nn.GRUCell(HIDDEN, HIDDEN)
        self.head = nn.Sequential(nn.Linear(HIDDEN, 192), nn.ReLU(), nn.Linear(192, outputs))

    def forward(
        self, mask: torch.Tensor, actions: torch.Tensor, memory: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the outputs and the next memory, (N, MEMORY), which starts as zeros."""
        hidden, aim = memory[:, :HIDDEN], memory[:, HIDDEN:].detach()
        hidden = self.gru(torch.cat([self.encoder(look(mask, aim)), 3 * actions, 2 * aim], 1), hidden)
        outputs = 3 * self.head(hidden)
        return outputs, torch.cat([hidden, outputs[:, 4 : 4 + AIM].detach() / AIM_GAIN], 1)
