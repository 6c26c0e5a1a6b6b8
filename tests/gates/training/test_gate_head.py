import numpy as np
import pytest
import torch
from small_training import stored
from torch.utils.data import default_collate

from gateseg.data.sample import Sample
from gateseg.gates.outputs import SHAPES
from gateseg.gates.training.gate_losses import gate_loss
from gateseg.gates.training.gate_targets import IGNORED, UNUSED, WANTED, gate_targets, has_every_gate, level_corners
from gateseg.gates.training.networks import build_network
from gateseg.gates.training.quads import SQUARE, bilinear_weights, corner_errors, duplicates, points_on
from gateseg.geometry.corners import labels_from_corners
from gateseg.geometry.edges import Labels
from gateseg.geometry.polylines import closed, join
from gateseg.training.loading import Examples

SIZE = 128, 128


def square(x, y, side):
    return SQUARE * side / 2 + np.float32([x, y])


def rendered(*quads, visible=None, shape="rectangle"):
    visible = np.ones((len(quads), 4), bool) if visible is None else np.array(visible, bool)
    poses, shapes = np.zeros((len(quads), 3, 4), np.float32), np.array([shape] * len(quads), object)
    return Labels(join(map(closed, quads)), np.array(quads), visible, poses, shapes)


def roles(labels):
    found = gate_targets(labels, labels.corners, SIZE)["roles"]
    return found[found != UNUSED].tolist()


def test_points_follow_a_quad_and_keep_their_precision_under_autocast():
    quad = torch.tensor([[[[200.3, 10], [250, 12], [240, 90], [190, 70]]]])
    with torch.autocast("cpu", torch.bfloat16):
        points = points_on(quad, bilinear_weights(np.vstack([SQUARE, [0, 0]])))[0, 0]
    np.testing.assert_allclose(points, [*quad[0, 0].numpy(), quad[0, 0].mean(0).numpy()], atol=1e-4)


def test_a_copy_is_a_duplicate_and_a_gate_seen_through_another_is_not():
    quads = torch.tensor(np.array([[square(60, 60, 80), square(60, 60, 50), square(64, 61, 78), square(9, 9, 10)]]))
    assert duplicates(quads, 0.5).tolist() == [[False, False, True, False]]


def test_corner_errors_do_not_depend_on_which_corner_comes_first():
    label = torch.tensor(square(50, 50, 40))
    error, order = corner_errors(label.roll(1, 0) + torch.tensor([4.0, 0]), label)
    assert error == pytest.approx(0.1, abs=1e-3) and order.tolist() == [3, 0, 1, 2]


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (rendered(square(60, 60, 40)), [WANTED]),
        (rendered(square(60, 60, 40), visible=[[1, 0, 0, 0]]), [WANTED]),  # behind another
        (rendered(square(60, 60, 40), visible=[[0, 0, 0, 0]]), [IGNORED]),
        (rendered(square(5, 60, 40)), [WANTED]),  # cut by the border
        (rendered(square(-12, 60, 40)), [IGNORED]),
        (rendered(square(-40, 60, 40)), []),
        (rendered(square(60, 60, 4)), [IGNORED]),
        (rendered(square(60, 60, 40) * np.float32([[1], [np.nan], [1], [1]])), []),
        (labels_from_corners([square(60, 60, 40)], SIZE), [WANTED]),
        (labels_from_corners([square(5, 60, 40).clip(0)], SIZE, clipped=True), [IGNORED]),
    ],
)
def test_which_gates_are_wanted(labels, expected):
    assert roles(labels) == expected


def test_mirrored_corners_are_put_in_order_with_their_visibility():
    labels = rendered(square(40, 60, 40), visible=[[0, 1, 1, 1]], shape="a user's")
    targets = gate_targets(labels, labels.corners * [-1, 1] + [127, 0], SIZE)
    np.testing.assert_allclose(targets["quads"][0], square(87.5, 60.5, 40))
    assert targets["seen"][0].tolist() == [1, 0, 1, 1] and SHAPES[targets["shapes"][0]] == "other"


@pytest.mark.parametrize("roll", [-0.7, 0.3])
def test_a_rings_corners_do_not_depend_on_its_roll(roll):
    turn = np.array([[np.cos(roll), np.sin(roll)], [-np.sin(roll), np.cos(roll)]])
    np.testing.assert_allclose(level_corners(SQUARE @ turn * [20, 30] + 50), SQUARE * [20, 30] + 50, atol=1e-3)


def test_a_line_with_no_corners_leaves_the_gates_unlabelled():
    labels = labels_from_corners([square(30, 30, 20)], SIZE)
    assert has_every_gate(labels) and has_every_gate(Labels())
    stray = join([*labels.edges[None, :-1], np.array([[100.0, 100], [120, 100]])])
    assert not has_every_gate(Labels(stray)) and not has_every_gate(Labels(stray, labels.corners, poses=labels.poses))


def gradients(tmp_path, sample):
    """Return the loss's slope in each anchor's score, with its x, y and side, and in each refined gate's confidence."""
    batch = default_collate([Examples(stored(tmp_path, [sample]), SIZE, SIZE)[0, None]] * 2)
    batch["image"] = batch["image"].permute(0, 3, 1, 2) / 255
    torch.manual_seed(0)
    outputs = build_network("compact", SIZE).train()(batch["image"])
    scores, confidence = torch.autograd.grad(
        gate_loss(outputs, batch), [outputs["anchor_scores"], outputs["confidence"]]
    )
    anchors = outputs["anchors"]
    return scores[0], torch.cat([anchors.mean(1).round(), anchors[:, 1, :1] - anchors[:, 0, :1]], 1), confidence[0]


PICTURE = np.random.default_rng(0).integers(0, 256, (*SIZE, 3), np.uint8)


def test_lined_up_gates_get_anchors_of_their_own(tmp_path):
    slopes, anchors, _ = gradients(tmp_path, Sample(PICTURE, rendered(square(56, 56, 90), square(56, 56, 30))))
    for side in 90, 30:
        own = (anchors[:, :2] == 56).all(1) & ((anchors[:, 2] / side).log().abs() < 0.27)
        assert slopes[own].max() < -0.05
    assert slopes[anchors[:, 0] > 110].min() > 0


def test_where_nobody_labelled_there_is_no_background(tmp_path):
    slopes, _, confidence = gradients(tmp_path / "unlabelled", Sample(PICTURE, None))
    assert not slopes.any() and not confidence.any()
    valid = np.tile(np.arange(128) < 64, (128, 1))
    slopes, anchors, _ = gradients(tmp_path / "half", Sample(PICTURE, Labels(), valid=valid))
    assert slopes[anchors[:, 0] < 64].min() > 0 and not slopes[anchors[:, 0] > 64].any()


def test_the_large_network_keeps_its_first_layers():
    network = build_network("large", (64, 64)).train()
    before = network.encoder.body.bn1.running_mean.clone()
    network(torch.rand(2, 3, 64, 64))["corners"].sum().backward()
    body = network.encoder.body
    assert body.conv1.weight.grad is None and body.bn1.running_mean.equal(before)
    assert body.layer2[0].conv1.weight.grad is not None
