from types import SimpleNamespace

import numpy as np
import torch
from small_training import stored

from gateseg.data.sample import Sample
from gateseg.gates.detected import DetectedGate
from gateseg.gates.sources.self_labelled import pseudo_labels
from gateseg.gates.training.losses import edge_loss
from gateseg.geometry.raster import rasterise
from gateseg.training.loading import Examples

SIZE = 256, 256
SQUARE = np.array([[20.0, 20], [100, 20], [100, 100], [20, 100]])


def detection(*gates, mask=None):
    found = [DetectedGate(corners, np.ones(4, bool), sure) for corners, sure in gates]
    return SimpleNamespace(
        frame_size=SIZE, gates=found, mask=np.zeros((128, 128), np.float32) if mask is None else mask
    )


def test_a_frame_with_no_sure_gate_stays_unlabelled():
    assert pseudo_labels(detection()) is None
    assert pseudo_labels(detection((SQUARE, 0.4))) is None


def test_only_the_band_along_a_sure_gate_carries_loss(tmp_path):
    labels, valid = pseudo_labels(detection((SQUARE, 0.9), (SQUARE + 40, 0.4)))
    dataset = stored(tmp_path, [Sample(np.zeros((*SIZE, 3), np.uint8), labels, valid=valid)])
    batch = torch.utils.data.default_collate([Examples(dataset, SIZE, SIZE)[0, None]])
    logits = torch.zeros(1, 1, 128, 128, requires_grad=True)
    edge_loss(logits, batch["target"], batch["valid"]).backward()
    slope = logits.grad[0, 0]
    assert slope[10, 30] < 0 < slope[8, 30]  # the edge, and the background beside it
    assert slope[50, 30] == 0  # where the doubtful gate crosses
    # A gate that was missed may be beside the sure one, or seen through it.
    assert not slope[56:].any() and not slope[:, 56:].any() and not slope[15:45, 15:45].any()


def test_a_side_bends_to_follow_the_mask():
    bent = np.array([[20, 20], [60, 16], [100, 20]])
    mask = rasterise((bent + 0.5) / 2 - 0.5, (128, 128))
    labels, _ = pseudo_labels(detection((SQUARE, 0.9), mask=mask))
    x, y = labels.edges[np.nanargmin(labels.edges[:, 1])]
    assert abs(x - 60) < 12 and abs(y - 16) < 1.1 and labels.shapes.tolist() == ["rectangle"]
