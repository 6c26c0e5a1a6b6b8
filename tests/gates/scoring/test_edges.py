import json
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
from PIL import Image
from skimage.measure import label
from skimage.morphology import skeletonize

from gateseg.core.images import size_of
from gateseg.gates.scoring.edges import count_edges, labelled_lines
from gateseg.gates.scoring.whole_gates import GateScore
from gateseg.geometry.corners import along_border, labels_from_corners, sort_corners
from gateseg.geometry.polylines import closed
from gateseg.geometry.raster import rasterise
from gateseg.io.images import load_image
from gateseg.io.labels.corner_csv import read_corner_csv

SIZE = (200, 200)
SQUARE = np.array([[50.0, 50], [150, 50], [150, 150], [50, 150]])
LABELS = labels_from_corners([SQUARE], SIZE)
TRUTH = labelled_lines(LABELS.edges, SIZE)


def test_thickness_and_dots_gain_and_cost_nothing():
    mask = rasterise(LABELS.edges, SIZE, width=7)
    mask[10:13, 10:13] = 1
    assert count_edges(mask, TRUTH).figures() == {"edge_f1": 1, "precision": 1, "recall": 1, "clean_frames": 1}


def test_one_side_of_four_and_an_equal_false_line():
    mask = rasterise(np.array([[50, 50], [150, 50], [np.nan, np.nan], [50, 20], [150, 20]]), SIZE, width=1)
    counts = count_edges(mask, TRUTH, tolerance=4)
    assert (counts.right, counts.predicted, counts.found, counts.labelled, counts.clean) == (101, 202, 109, 400, 0)


@pytest.mark.parametrize("size", [(64, 64), (301, 170), (50, 90)])
def test_skipping_empty_rows_and_columns_changes_no_line_pixel(size):
    rng = np.random.default_rng(0)
    for _ in range(20):
        mask = np.zeros((64, 64), np.uint8)
        for start in rng.integers(0, 64, (8, 2)):
            cv2.line(mask, start.tolist(), (start + rng.integers(-9, 9, 2)).tolist(), 255, int(rng.integers(1, 4)))
        fine = np.maximum(size, 64)
        y, x = np.nonzero(skeletonize(np.array(Image.fromarray(mask).resize(fine.tolist(), Image.BILINEAR)) >= 128))
        lines = np.zeros(size[::-1], bool)
        lines[((y + 0.5) * size[1] / fine[1]).astype(int), ((x + 0.5) * size[0] / fine[0]).astype(int)] = True
        lines &= np.bincount(label(lines).ravel())[label(lines)] >= 5
        assert count_edges(mask / np.float32(255), lines, tolerance=0)[:4] == (lines.sum(),) * 4


def test_invalid_pixels_are_not_scored():
    valid = np.zeros(SIZE, bool)
    valid[:51] = True
    assert count_edges(np.zeros(SIZE, np.float32), TRUTH, valid=valid).labelled == 101


def test_gates_are_matched_one_to_one():
    score = GateScore()
    labels = labels_from_corners([SQUARE, SQUARE / 2 + [0, 120], SQUARE / 10], SIZE)
    score.add(labels, [np.roll(SQUARE, 1, 0) + np.array([3, 4]), SQUARE + 12])
    assert score.figures() == {"gates": 2, "gates_found": 0.5, "corner_error_px": 5, "false_gates": 1}


def test_a_gate_found_where_labels_do_not_hold_is_not_false():
    score, valid = GateScore(), np.ones(SIZE, bool)
    valid[:40, :40] = False
    score.add(LABELS, [SQUARE, SQUARE / 5, SQUARE / 5 + 160], valid)
    assert score.figures()["false_gates"] == 1


@pytest.mark.parametrize(("name", "tolerance"), [("airr", 4), ("orange", 5)])
def test_eval_agrees_with_the_reference_scorer(real_data, cli, tmp_path, name, tolerance):
    """On the frames with no side along the border, which the reference takes for an edge."""
    folder, gates = tmp_path / "set", read_corner_csv(real_data / name / "corners.csv")
    (folder / "images").mkdir(parents=True)
    rows = []
    for picture, quads in gates.items():
        size = size_of(load_image(real_data / name / "images" / picture))
        if not any(along_border(closed(sort_corners(quad)), size).any() for quad in quads):
            shutil.copy(real_data / name / "images" / picture, folder / "images")
            rows += [",".join([picture, *map(str, quad.ravel())]) for quad in quads]
    (folder / "corners.csv").write_text("\n".join(rows))
    cli("predict", folder, "--out", tmp_path / "out", "--no-overlays")
    script = real_data.parent / "tools/score_edges.py"
    command = [sys.executable, script, folder, tmp_path / "out/masks", f"--tolerance={tolerance}"]
    reference = json.loads(subprocess.check_output(command))
    ours = cli("eval", folder, "--tolerance", tolerance, "--json").json
    assert reference["edge_f1"] > 0.5
    assert {key: ours[key] for key in reference} == pytest.approx(reference, abs=2e-4)
