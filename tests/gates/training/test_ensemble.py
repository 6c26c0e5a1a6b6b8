import pytest
import torch

from gateseg.core.bundled import locate
from gateseg.data.recipe import Recipe
from gateseg.gates.outputs import SHAPES
from gateseg.gates.training.ensemble import Ensemble, Member, fuse_gates
from gateseg.gates.training.gate_head import GATES
from gateseg.gates.training.quads import SQUARE
from gateseg.training.module import Segmenter


def view(*gates):
    corners, confidence = torch.zeros(1, GATES, 4, 2), torch.zeros(1, GATES)
    for row, (centre, sure) in enumerate(gates):
        corners[0, row], confidence[0, row] = centre + 0.1 * torch.from_numpy(SQUARE), sure
    rest = {"visible": torch.ones(1, GATES, 4), "shape": torch.ones(1, GATES, len(SHAPES))}
    return {"corners": corners, "confidence": confidence} | rest


def test_views_that_agree_give_one_gate_and_a_lone_one_loses_confidence():
    fused = fuse_gates([view((0.7, 0.95), (0.3, 0.9)), view((0.32, 0.6))])
    assert fused["confidence"][0, :3].tolist() == pytest.approx([0.75, 0.475, 0])
    assert fused["corners"][0, :2].mean((1, 2)).tolist() == pytest.approx([0.308, 0.7], abs=1e-4)
    assert all(rows.isfinite().all() for rows in fused.values())


@torch.no_grad()
def test_a_mirrored_view_is_turned_back():
    recipe = Recipe.load("general").adjusted(8, seed=7)
    _, (job,) = recipe.sources["composites"].plan(recipe.context("composites"))
    image = torch.from_numpy(max(job.make([]), key=lambda sample: len(sample.labels.edges)).image[None])
    network = Segmenter.load(locate("checkpoint", "general")).network
    mask, corners, confidence, visible, _ = Ensemble([Member(network, 256, True)])(image)
    theirs = Ensemble([Member(network, 256)])(image.flip(2))
    torch.testing.assert_close(mask, theirs[0].flip(3))
    torch.testing.assert_close(confidence[0, 0], theirs[2][0, 0])
    right, top = theirs[1][0, 0, 1].tolist()
    assert corners[0, 0, 0].tolist() == pytest.approx([1 - right, top], abs=1e-4)
    torch.testing.assert_close(visible[0, 0, 3], theirs[3][0, 0, 2])
