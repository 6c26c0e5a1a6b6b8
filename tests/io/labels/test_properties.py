"""Whatever is written in a label format is read back, and whatever else is written gets a message."""

import csv
import json
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask as coco_masks
from scipy.spatial.transform import Rotation

from gateseg import Camera, InputError
from gateseg.io.labels.finding import read_labels
from gateseg.io.pose_log import read_pose_file

SIZE = 200, 100
# Sixteenths are exact in binary and in four decimals.
shifts = st.lists(st.integers(-160, 160), min_size=8, max_size=8).map(lambda values: np.reshape(values, (4, 2)) / 16)
gates = st.builds(
    lambda x, y, shift: np.array([[0, 0], [60, 0], [60, 50], [0, 50]]) + np.array([x, y]) + shift,
    st.integers(-20, 150),
    st.integers(-20, 60),
    shifts,
)
names = st.text("aZ09 é門,;'\"_-", max_size=8).map(lambda middle: f"f{middle}.JPG")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("labels")


def table(name, quads, folder, separator=",", point="."):
    with (folder / "l.csv").open("w", encoding="utf-8", newline="") as file:
        rows = [[name, *(f"{value:.4f}".replace(".", point) for value in quad.ravel())] for quad in quads]
        csv.writer(file, delimiter=separator).writerows(rows)
    return folder / "l.csv"


def alphapilot(name, quads):
    return {name: [quad.ravel().tolist() for quad in quads]}


def coco(name, quads, shapes=None):
    shapes = shapes or [{"keypoints": np.column_stack([quad + 0.5, [2] * 4]).ravel().tolist()} for quad in quads]
    return {
        "images": [{"id": 3, "file_name": name, "width": SIZE[0], "height": SIZE[1]}],
        "categories": [{"id": 5, "name": "gate"}],
        "annotations": [{"image_id": 3, "category_id": 5, **shape} for shape in shapes],
    }


def labelme(name, quads):
    shapes = [{"label": "gate", "points": (quad + 0.5).tolist(), "shape_type": "polygon"} for quad in quads]
    return {"shapes": shapes, "imageWidth": SIZE[0], "imageHeight": SIZE[1]}


def saved(tree, folder):
    (folder / "l.json").write_text(json.dumps(tree))
    return folder / "l.json"


def yolo(name, quads, folder):
    (folder / "yolo").mkdir(exist_ok=True)
    lines = (" ".join(map(str, [0, *((quad + 0.5) / SIZE).ravel().tolist()])) for quad in quads)
    (folder / "yolo" / "f.txt").write_text("\n".join(lines))
    return folder / "yolo"


WRITERS = {
    "csv": table,
    "spreadsheet": lambda *given: table(*given, ";", ","),
    "tabs": lambda *given: table(*given, "\t"),
    "yolo": yolo,
    **{
        layout.__name__: lambda name, quads, folder, layout=layout: saved(layout(name, quads), folder)
        for layout in (alphapilot, coco, labelme)
    },
}


@pytest.mark.parametrize("kind", WRITERS)
@given(name=names, quads=st.lists(gates, min_size=1, max_size=3), order=st.permutations(range(4)))
def test_any_gates_in_any_corner_order_are_read_back(folder, kind, name, quads, order):
    frames = read_labels(WRITERS[kind](name, [quad[order] for quad in quads], folder), folder, "opening").frames
    [(found, entry)] = frames.items()
    assert found == name or kind in ("yolo", "labelme")  # those go by the file's own name
    assert entry.label(SIZE, None)[0].corners == pytest.approx(np.array(quads), abs=1e-3)


@given(seed=st.integers(0, 1000), cover=st.floats(0, 1))
def test_any_mask_that_pycocotools_packs_is_unpacked(folder, seed, cover):
    mask = np.kron(np.random.default_rng(seed).random((10, 20)) < cover, np.ones((10, 10), np.uint8))
    runs = coco_masks.encode(np.asfortranarray(mask))
    tree = coco("f.jpg", [], [{"segmentation": {"size": runs["size"], "counts": runs["counts"].decode()}}])
    [(draw, _)] = read_labels(saved(tree, folder), folder, "opening").frames["f.jpg"].masks
    assert (draw(SIZE) == mask).all()


@given(seed=st.integers(0, 1000), order=st.permutations(range(8)), separator=st.sampled_from(",;\t "))
def test_any_poses_in_any_column_order_are_read_back(folder, seed, order, separator):
    rng = np.random.default_rng(seed)
    poses = np.column_stack([1.7e9 + np.arange(5), rng.normal(0, 5, (5, 3)), Rotation.random(5, rng).as_quat()])
    rows = [["time", "x", "y", "z", "qx", "qy", "qz", "qw"], *rng.permutation(poses).tolist()]
    (folder / "poses.csv").write_text("\n".join(separator.join(str(row[n]) for n in order) for row in rows))
    log = read_pose_file(folder / "poses.csv")
    assert np.column_stack([log.times, log.positions, log.rotations.as_quat()]) == pytest.approx(poses, abs=1e-6)


def spoiled(tree):
    """Yield copies of a JSON tree, each with one of its values left out or replaced by one that does not belong."""
    yield from (None, True, "", "x", -1, 0, 1e30, 10**30, [], [[]], [1], {}, {"size": [1, 1], "counts": ""})
    if isinstance(tree, dict):
        for key in tree:
            yield {name: value for name, value in tree.items() if name != key}
            yield from (tree | {key: other} for other in spoiled(tree[key]))
    elif isinstance(tree, list) and tree:
        yield tree[1:]
        yield from ([other, *tree[1:]] for other in spoiled(tree[0]))


GATE = np.array([[50.0, 20], [120, 25], [115, 80], [55, 70]])
POLYGON = {"segmentation": [[10, 10, 90, 10, 95, 50, 90, 90, 10, 90]], "bbox": [10, 10, 85, 80]}
LABEL_TREES = [layout("f.jpg", [GATE]) for layout in (alphapilot, coco, labelme)] + [coco("f.jpg", [], [POLYGON])]
PINHOLE = {"fx": 300, "fy": 301, "cx": 320, "cy": 240}
CAMERA_TREES = [
    {"cam0": {"camera_model": "ds", "intrinsics": [-0.2, 0.6, 300, 301, 320, 240], "resolution": [640, 480]}},
    {"T_imu_cam": [], "intrinsics": [{"camera_type": "kb4", "intrinsics": PINHOLE}], "resolution": [[640, 480]]},
    {"K": {"data": [300, 0, 320, 0, 301, 240, 0, 0, 1]}, "D": [0.1, 0, 0, 0, 0], "width": 640, "height": 480},
    {"fx": 300, "fy": 301, "ppx": 320, "ppy": 240, "width": 640, "height": 480, "model": "none", "coeffs": [0] * 5},
]


@pytest.mark.parametrize("tree", LABEL_TREES)
def test_spoiled_labels_give_labels_or_a_message(folder, tree):
    for other in spoiled(tree):
        with suppress(InputError):
            for entry in read_labels(saved(other, folder), folder, "opening").frames.values():
                labels, _ = entry.label(SIZE, None)
                assert labels is None or not np.isinf(labels.edges).any(), other


@pytest.mark.parametrize("tree", CAMERA_TREES)
def test_a_spoiled_calibration_gives_a_camera_or_a_message(folder, tree):
    for other in spoiled(tree):
        with suppress(InputError):
            camera = Camera.load(saved(other, folder))
            assert camera.project([0, 0, 1])[0][0] == pytest.approx([camera.cx, camera.cy]), other


cells = st.sampled_from(["", "0", "1", "-2.5", "1,5", "nan", "1e999", "a.jpg", "x", "t", "#", '"', "[s]", "\0"])
lines = st.builds(str.join, st.sampled_from(",;\t "), st.lists(cells, max_size=10))


@given(st.lists(lines, max_size=3), st.integers(0, 2))
def test_any_lines_among_a_tables_own_give_its_rows_or_a_message(folder, strays, place):
    def written(rows):
        (folder / "stray.csv").write_text("\n".join([*rows[:place], *strays, *rows[place:]]))
        return folder / "stray.csv"

    with suppress(InputError):
        frames = read_labels(written(["b.jpg,1,2,3,4,5,6,7,8", "c.jpg,1,2,3,4,5,6,7,8"]), folder).frames
        assert len(frames["b.jpg"].quads) == len(frames["c.jpg"].quads) == 1
    with suppress(InputError):
        assert {7, 8} <= set(read_pose_file(written(["7 1 2 3 0 0 0 1", "8 1 2 3 0 0 0 1"])).times)
