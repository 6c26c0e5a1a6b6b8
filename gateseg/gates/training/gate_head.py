"""The head that finds whole gates: dense proposals, then two refinements from features sampled on each proposal.

Anchors of several sizes keep lined-up gates apart, though they share a centre. A refinement sees every gate at one
size and without its perspective, so a small network can check all four sides and place the corners finely.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gateseg.gates.outputs import CONFIDENCE, CORNERS, SHAPE, SHAPES, VISIBLE
from gateseg.gates.training.quads import SQUARE, bilinear_weights, duplicates, moved, points_on, take
from gateseg.training.networks import Outputs, conv

ANCHOR_SIDES = 0.05 * 1.7 ** np.arange(6)  # as shares of the input's side
ANCHOR_REACH = 0.5  # of its side: how far an output of 1 moves an anchor's corner
CANDIDATES, GATES, TRAINING_GATES = 40, 16, 10  # peaks that are considered, and proposals that are refined
PROPOSAL_IOU, GATE_IOU = 0.6, 0.5  # of bounding boxes, above which the less confident one is a duplicate
SUPPRESSED = -30.0  # a logit
JITTER = 0.11  # of half a side, in training: proposals are worse on real frames than on those that are trained on
REFINEMENT_STEPS = 0.5, 0.2  # of half a side: how far an output of 1 moves a corner in each refinement


def _grid(*steps: float) -> np.ndarray:
    return np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 2)


def _across_sides(along: Sequence[float], outwards: Sequence[float]) -> np.ndarray:
    return np.array([[(t, r), (t, -r), (r, t), (-r, t)] for t in along for r in outwards]).reshape(-1, 2)


# Where each level, from the finest, is sampled, in a quad's own coordinates. A ring's rim reaches 1.41.
SAMPLE_POINTS = (
    _across_sides((-0.8, -0.3, 0.3, 0.8), (0.68, 0.84, 0.95, 1.05, 1.17, 1.33)),
    _grid(-1.55, -1.15, -0.85, -0.35, 0.35, 0.85, 1.15, 1.55),
    _grid(-1.2, 0, 1.2),
)


def _neighbourhood_max(scores: Tensor) -> Tensor:
    """Return the maximum of each 3x3 cells. OpenCV fails on an fp32 MaxPool in a model that has int8 layers."""
    padded = F.pad(scores, (1, 1, 1, 1), value=10 * SUPPRESSED)
    rows = padded[..., :-2].maximum(padded[..., 1:-1]).maximum(padded[..., 2:])
    return rows[..., :-2, :].maximum(rows[..., 1:-1, :]).maximum(rows[..., 2:, :])


class Refinement(nn.Module):
    """A perceptron over the features that are sampled on a quad."""

    def __init__(self, inputs: int, width: int, outputs: int) -> None:
        super().__init__()
        self.entry, self.block, self.head = nn.Linear(inputs, width), nn.Linear(width, width), nn.Linear(width, outputs)
        self.norm = nn.BatchNorm1d(width)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def forward(self, samples: Tensor) -> Tensor:
        hidden = F.relu(self.norm(self.entry(samples.flatten(0, 1).to(self.entry.weight.dtype))))
        return self.head(hidden + F.relu(self.block(hidden))).float().unflatten(0, samples.shape[:2])


class GateHead(nn.Module):
    """Takes the decoder's levels at strides 4, 8 and 16. In training, it gives every stage's guesses, for the loss."""

    squares: Tensor

    def __init__(self, widths: Sequence[int], size: tuple[int, int]) -> None:
        """`size` is that of whole frames, which a training crop is part of."""
        super().__init__()
        sides = ANCHOR_SIDES * (size[0] * size[1]) ** 0.5
        self.register_buffer("squares", torch.from_numpy(sides[:, None, None] * SQUARE / 2).float(), persistent=False)
        for level, points in enumerate(SAMPLE_POINTS):
            self.register_buffer(f"points{level}", bilinear_weights(points), persistent=False)
        fine, _, coarse = widths
        channels = fine // 2, fine, fine
        self.hidden = nn.Sequential(conv(coarse, 6 * fine, 1), nn.ReLU(inplace=True))
        self.scores, self.offsets = (nn.Conv2d(6 * fine, count * len(sides), 1) for count in (1, 8))
        self.scores.bias = nn.Parameter(torch.full((len(sides),), -4.0))
        nn.init.zeros_(self.offsets.weight)
        self.narrow = nn.ModuleList(conv(a, b, 1) for a, b in zip(widths, channels, strict=True))
        inputs = [len(points) * count for points, count in zip(SAMPLE_POINTS, channels, strict=True)]
        self.first = Refinement(sum(inputs[1:]), 6 * fine, 8)
        self.second = Refinement(sum(inputs), 8 * fine, 8 + 1 + 4 + len(SHAPES))
        self.second.head.bias.data[8] = -2  # the confidence: most proposals are no gate

    def output_layers(self) -> list[nn.Module]:
        """Return the layers that no other follows."""
        return [self.scores, self.offsets, self.first.head, self.second.head]

    def forward(self, levels: Sequence[Tensor]) -> Outputs:
        height, width = (4 * side for side in levels[0].shape[2:])
        hidden = self.hidden(levels[2])
        scores, offsets = self.scores(hidden).float(), self.offsets(hidden).float()
        # Kept in small parts, since the exporter folds no arithmetic on large constants.
        centres, squares = self._centres(scores, width, height), self.squares.float().flatten(1)
        reach = ANCHOR_REACH * (squares[:, 2:3] - squares[:, :1])
        offsets = offsets.permute(0, 2, 3, 1).reshape(len(scores), -1, len(squares), 8)
        dense = (reach * offsets + squares + centres).flatten(1, 2)
        proposals = self._propose(scores.detach(), dense.detach())
        if self.training:
            # A hash of the proposals, since a resumed run would not get a random generator's state back
            proposals = moved(proposals, JITTER * torch.sin(proposals * 4321))

        maps = [narrow(level).float() for narrow, level in zip(self.narrow, levels, strict=True)]
        to_grid = torch.stack([scores.new_full((), 2 / side) for side in (width, height)])
        step = self.first(self._sample(maps[1:], proposals * to_grid - 1))
        rough = moved(proposals, REFINEMENT_STEPS[0] * step.unflatten(2, (4, 2)))
        step, verdicts = self.second(self._sample(maps, rough.detach() * to_grid - 1)).split([8, 5 + len(SHAPES)], 2)
        corners = moved(rough.detach(), REFINEMENT_STEPS[1] * step.unflatten(2, (4, 2)))
        if not self.training:
            return self._select(corners * (to_grid / 2), verdicts)
        confidence, visible, shape = verdicts.split([1, 4, len(SHAPES)], 2)
        return {
            "anchors": (centres + squares).view(-1, 4, 2),
            "anchor_scores": scores.permute(0, 2, 3, 1).flatten(1),
            "anchor_quads": dense.unflatten(2, (4, 2)),
            "proposals": proposals,
            "rough": rough,
            CORNERS: corners,
            CONFIDENCE: confidence[..., 0],
            VISIBLE: visible,
            SHAPE: shape,
        }

    @staticmethod
    def _centres(scores: Tensor, width: int, height: int) -> Tensor:
        """Return each cell's centre, once for each corner: (cells, 1, 8), by row and column."""
        x, y = (
            (torch.arange(cells, device=scores.device) + 0.5) * (side / cells)
            for cells, side in ((scores.shape[3], width), (scores.shape[2], height))
        )
        return torch.stack(torch.meshgrid(x, y, indexing="xy") * 4, 2).view(-1, 1, 8)

    def _propose(self, scores: Tensor, dense: Tensor) -> Tensor:
        """Return the quads of the best distinct peaks, (B, K, 4, 2)."""
        peaks = scores + SUPPRESSED * (scores < _neighbourhood_max(scores)).float()
        best, chosen = peaks.permute(0, 2, 3, 1).flatten(1).topk(min(CANDIDATES, dense.shape[1]))
        quads = take(dense, chosen).unflatten(2, (4, 2))
        ranked = best + SUPPRESSED * duplicates(quads, PROPOSAL_IOU).float()
        kept = ranked.topk(TRAINING_GATES if self.training else GATES).indices
        return take(quads.flatten(2), kept).unflatten(2, (4, 2))

    def _sample(self, maps: Sequence[Tensor], quads: Tensor) -> Tensor:
        """Return the coarsest maps' features on each quad, (B, K, features). The picture spans -1 to 1."""
        samples = []
        for level, features in enumerate(maps, len(SAMPLE_POINTS) - len(maps)):
            points = points_on(quads, getattr(self, f"points{level}"))
            samples.append(F.grid_sample(features, points, align_corners=False).transpose(1, 2).flatten(2))
        return torch.cat(samples, 2)

    @staticmethod
    def _select(corners: Tensor, verdicts: Tensor) -> Outputs:
        """Order the gates by confidence, with duplicates suppressed and last."""
        rows = take(torch.cat([corners.flatten(2), verdicts], 2), verdicts[..., 0].topk(GATES).indices)
        suppressed = SUPPRESSED * duplicates(rows[..., :8].unflatten(2, (4, 2)), GATE_IOU).float()
        confidence, order = (rows[..., 8] + suppressed).topk(GATES)
        corners, _, visible, shape = take(rows, order).split([8, 1, 4, len(SHAPES)], 2)
        return {CORNERS: corners.unflatten(2, (4, 2)), CONFIDENCE: confidence, VISIBLE: visible, SHAPE: shape}
