import json
import subprocess
import sys

import numpy as np
import pytest

from gateseg.gates.scoring.gate_f1 import box_corners, count_gates, match_gates
from gateseg.io.images import save_image

SIZE = 400, 300


def square(left, top, side, height=None):
    return box_corners(np.array([[left, top], [left + side, top + (height or side)]], float))[0]


GATE = square(100, 100, 80)


@pytest.mark.parametrize(
    ("detected", "labelled", "boxes", "expected"),
    [
        ([GATE + 4], [GATE], False, (1, 1, 0)),
        ([GATE, GATE + 2], [GATE], False, (1, 1, 1)),  # a duplicate is false
        ([GATE + 12], [GATE], False, (1, 0, 1)),  # an IoU of 0.57
        ([], [square(1, 100, 80), square(200, 100, 19), square(300, 100, 22, 70)], False, (0, 0, 0)),
        ([square(10, 110, 80)], [square(1, 100, 80)], False, (0, 0, 0)),
        ([square(300, 200, 19), square(390, 100, 80)], [], False, (0, 0, 0)),
        ([square(300, 200, 30)], [], False, (0, 0, 1)),
        ([square(300, 200, 30)], [], True, (0, 0, 0)),
        ([square(120, 120, 40)], [GATE], True, (1, 1, 0)),
        ([square(95, 120, 40)], [GATE], True, (1, 0, 1)),
        ([square(90, 90, 100)], [GATE], True, (1, 0, 1)),
        ([GATE], [np.where([[1], [1], [1], [0]], GATE, np.nan)], False, (0, 0, 0)),
    ],
)
def test_required_found_and_false_gates(detected, labelled, boxes, expected):
    counts = count_gates(detected, np.reshape(labelled, (-1, 4, 2)), SIZE, boxes)
    assert (counts.required, counts.found, counts.false) == expected


def test_counts_pool_into_the_figures():
    found = count_gates([np.roll(GATE, 1, 0) + np.array([4, 0])], GATE[None], SIZE, False)
    figures = found.plus(count_gates([GATE + 100], np.array([GATE, GATE - 85]), SIZE, False)).figures()
    assert (figures["gate_f1"], figures["gate_precision"], figures["gate_recall"]) == (0.4, 0.5, 0.3333)
    assert (figures["false_per_frame"], figures["corner_error"]) == (0.5, 0.05)


def test_a_match_names_each_gate_and_counts_them_by_size():
    cut, far, huge = square(1, 100, 80), square(300, 20, 20), square(190, 100, 170)
    match = match_gates([square(20, 20, 40), cut, huge, GATE], np.array([cut, far, GATE, huge]), SIZE, False)
    assert (match.right, match.false, match.missed) == ([2, 3], [0], [1])
    rows = [tuple(row.values()) for row in match.counts.figures()["by_size"]]
    assert rows == [(0.05, 0.1, 1, 0), (0.1, 0.2, 0, 0), (0.2, 0.4, 1, 1), (0.4, 1, 1, 1)]


@pytest.fixture
def frames(tmp_path):
    image = np.full((*SIZE[::-1], 3), 150, np.uint8)
    save_image(tmp_path / "images/none.png", image)
    image[60:240, 110:290] = 255, 110, 0
    image[85:215, 135:265] = 150
    save_image(tmp_path / "images/a.png", image)
    return tmp_path


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("boxes.csv", "a.png,110,60,290,240\na.png,10,10,60,60"),
        ("Boxes.CSV", "file;xmin;xmax;ymin;ymax\na.png;110;290;60;240\na.png;10;60;10;60"),
        ("labels/a.txt", "0 0.5 0.5 0.45 0.6\n0 0.0875 0.1167 0.125 0.1667"),
    ],
)
def test_eval_scores_boxes_and_import_takes_no_edges_from_them(cli, frames, file, text):
    (frames / file).parent.mkdir(exist_ok=True)
    (frames / file).write_text(text)
    options = ["--rest-negative", *["--labels", frames / "labels"] * file.endswith(".txt")]
    score = cli("eval", frames, *options, "--out", frames / "out", "--json").json
    assert (score["images"], score["gate_precision"], score["gate_recall"]) == (2, 1, 0.5) and "edge_f1" not in score
    imported = cli("data", "import", frames / "images", "--labels", frames / file, "--out", frames / "data", "--json")
    assert imported.json["unlabelled"] == 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [("a.png,110,60,50,50", "ends before it starts"), ("file,x,y,w,h\na.png,10,10,50,50", "the boxes' sizes")],
)
def test_boxes_with_sizes_for_corners_are_refused(cli, frames, text, cause):
    (frames / "boxes.csv").write_text(text)
    assert cause in cli("eval", frames).err


@pytest.mark.parametrize("name", ["airr", "orange", "turku", "whoop"])
def test_gate_f1_agrees_with_the_reference_scorer(real_data, cli, tmp_path, name):
    (tmp_path / "gates.jsonl").write_text(cli("predict", real_data / name / "images", "--stream").out)
    command = [sys.executable, real_data.parent / "tools/score_gates.py", real_data / name, tmp_path / "gates.jsonl"]
    reference = json.loads(subprocess.check_output(command))
    ours = cli("eval", real_data / name, "--rest-negative", "--json").json
    names = {"gates": "required_gates", "recall": "gate_recall", "precision": "gate_precision"}
    assert {key: ours[names.get(key, key)] for key in reference} == pytest.approx(reference, abs=2e-4)
