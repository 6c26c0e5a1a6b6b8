import json

import cv2
import numpy as np
import pytest
from PIL import Image
from scipy.spatial import KDTree

from gateseg.core.images import save_image
from gateseg.data.labels.corner_csv import read_corner_csv
from gateseg.data.store import Dataset
from gateseg.geometry.polylines import clip, closed, join, split

SIZE = 200, 100
GATE = np.array([[50.0, 20], [120, 25], [115, 80], [55, 70]])
FROM_CORNER = GATE + 0.5
TIP = 1.5  # pixels of its sharpest corner that a mask of GATE loses
UNIT = FROM_CORNER / SIZE


def numbers(values, separator=" "):
    return separator.join(f"{value:g}" for value in np.ravel(values))


def keypoints(points, flags=(2, 2, 2, 2)):
    return np.column_stack([points, flags]).ravel().tolist()


def filled(*polygons):
    fine = np.zeros((800, 1600), np.uint8)
    cv2.fillPoly(fine, [((polygon + 0.5) * 8 - 0.5).round().astype(np.int32) for polygon in polygons], 255)
    return (cv2.resize(fine, SIZE, interpolation=cv2.INTER_AREA) > 127).astype(np.uint8)


def grown(gate, factor=1.35):
    return (gate - gate.mean(0)) * factor + gate.mean(0)


def coco(*shapes, keypoint_names=None):
    images = [{"id": i, "file_name": f"x\\{n}.jpg", "width": 200, "height": 100} for i, n in ((5, "a"), (9, "b"))]
    categories = [{"id": 1, "name": "drone"}, {"id": 7, "name": "Racing Gate", "keypoints": keypoint_names}]
    shapes = [{"image_id": 5, "category_id": 7, **shape} for shape in shapes]
    return {"images": images, "categories": categories, "annotations": shapes}


def labelme(*shapes):
    return {"shapes": [{"label": "gate", **shape} for shape in shapes], "imageWidth": 200, "imageHeight": 100}


@pytest.fixture
def load(tmp_path, cli):
    """Import the frames a, b and c with label files, of which the first, or its folder, is given as --labels."""
    for name in "abc":
        save_image(tmp_path / "frames" / f"{name}.png", np.zeros((100, 200, 3), np.uint8))

    def run(files, *options):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, np.ndarray):
                save_image(tmp_path / name, content)
            else:
                (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        options = "--labels", tmp_path / next(iter(files)).split("/")[0], "--overwrite", "--json", *options
        result = cli("data", "import", tmp_path / "frames", "--out", tmp_path / "out", *options)
        if result.code == 0:
            result.counts = tuple(result.json[kind] for kind in ("labelled", "negative", "unlabelled"))
            result.first = Dataset(tmp_path / "out")[0]
        return result

    return run


def distance(edges, outline, size=SIZE):
    """Return how far each of two sets of lines strays from the other."""
    a, b = (points[np.isfinite(points[:, 0])] for points in (clip(edges, size, 0.1), clip(join([outline]), size, 0.1)))
    return max(KDTree(a).query(b)[0].max(), KDTree(b).query(a)[0].max())


BOX = "0 0.4 0.5 0.4 0.6"
CORNER_FORMATS = {
    "csv": {"l.csv": f"a.jpg,{numbers(GATE[[2, 0, 3, 1]], ',')}\nb.png\n"},
    "alphapilot": {"l.json": {"A.PNG": [GATE[::-1].ravel().tolist()], "b.png": [[]]}},
    "yolo pose": {"l/a.txt": f"{BOX} {numbers(keypoints(UNIT))}\n", "l/b.txt": "", "l/classes.txt": "gate\n"},
    "yolo pose without flags": {"l/a.txt": f"{BOX} {numbers(UNIT)}", "l/b.txt": "\n"},
    "yolo segment": {"l/a.txt": f"0 {numbers(UNIT)}", "l/b.txt": ""},
    "coco keypoints": {"l.json": coco({"keypoints": keypoints(FROM_CORNER)})},
    "coco polygon": {"l.json": coco({"segmentation": [FROM_CORNER.ravel().tolist()]})},
    "labelme polygon": {"l/a.json": labelme({"points": FROM_CORNER.tolist()}), "l/b.json": labelme()},
    "labelme points": {
        "l/a.json": labelme(*({"points": [p], "shape_type": "point"} for p in FROM_CORNER.tolist())),
        "l/b.json": labelme(),
    },
}


@pytest.mark.parametrize("name", CORNER_FORMATS)
def test_a_gate_an_empty_entry_and_no_entry(load, name):
    result = load(CORNER_FORMATS[name])
    assert result.counts == (1, 1, 1) and result.first.valid is None
    assert result.first.labels.corners[0] == pytest.approx(GATE, abs=1e-3)
    assert distance(result.first.labels.edges, closed(GATE)) < 0.1
    assert load(CORNER_FORMATS[name], "--rest-negative").counts == (1, 2, 0)


def test_a_coordinate_past_the_frame_keeps_the_image(load):
    points = UNIT.copy()
    points[1, 0] = 1.002
    labels = load({"l/a.txt": f"{BOX} {numbers(keypoints(points))}"}).first.labels
    assert labels.corners[0, 1, 0] == pytest.approx(199.9) and labels.visible.tolist() == [[True, False, True, True]]


def test_the_sides_of_an_unknown_corner_carry_no_loss(load):
    points = UNIT * [[1], [1], [0], [1]]
    sample = load({"l/a.txt": f"{BOX} {numbers(keypoints(points, (2, 1, 0, 2)))}"}).first
    assert distance(sample.labels.edges, GATE[[3, 0, 1]]) < 0.1
    assert sample.labels.visible.tolist() == [[True, False, False, True]]
    assert not sample.valid[52, 117] and sample.valid[22, 85] and sample.valid[50, 180]


def test_coco_keypoints_go_by_their_names(load):
    shape = {"keypoints": keypoints(FROM_CORNER[[0, 1, 3, 2]], (0, 2, 2, 2)), "bbox": [50, 20, 70, 60]}
    names = ["top_left", "top_right", "bottom_left", "bottom_right"]
    assert distance(load({"l.json": coco(shape, keypoint_names=names)}).first.labels.edges, GATE[1:]) < 0.1


def test_a_side_along_the_border_is_no_edge(load):
    quad = np.array([[150.0, 20], [199, 25], [200, 80], [150, 70]])
    assert distance(load({"l.csv": f"a,{numbers(quad, ',')}"}).first.labels.edges, quad[[2, 3, 0, 1]]) < 0.1


@pytest.mark.parametrize("packed", [True, False])
def test_coco_run_lengths_and_what_is_skipped(load, packed):
    mask = np.asfortranarray(filled(GATE))
    if packed:
        counts = pytest.importorskip("pycocotools.mask").encode(mask)["counts"].decode()
    else:
        counts = np.diff([0, *np.flatnonzero(np.diff(mask.ravel("F"))) + 1, mask.size]).tolist()
    others = {"category_id": 1, "bbox": [1, 1, 5, 5]}, {"image_id": 9, "bbox": [1, 1, 5, 5]}
    files = {"l.json": coco({"segmentation": {"size": [100, 200], "counts": counts}}, *others)}
    assert "--masks frame, opening or edge" in load(files).err
    result = load(files, "--masks", "opening")
    assert distance(result.first.labels.edges, closed(GATE)) < TIP
    assert result.json["skipped_labels"] == {"of another class": 1, "with only a box": 1}
    assert result.counts == (1, 0, 2)  # b has a gate, so it is no negative


@pytest.mark.parametrize(
    ("meaning", "mask"),
    [
        ("opening", filled(GATE) * 255),
        ("opening", filled(GATE).astype(np.uint16)),
        ("opening", cv2.resize(filled(GATE) * 255, (400, 200))),
        ("frame", filled(grown(GATE), GATE)[..., None] * np.uint8([128, 0, 0])),
        ("edge", cv2.polylines(np.zeros((100, 200), np.uint8), [GATE.astype(np.int32)], True, 255, 3)),
    ],
)
def test_a_mask_means_what_the_user_says(load, meaning, mask):
    files = {"l/a_mask.png": mask, "l/b.png": mask * 0}
    assert load(files).code == 2
    result = load(files, "--masks", meaning)
    assert result.counts == (1, 1, 1)
    assert distance(result.first.labels.edges, closed(GATE)) < (2.1 if meaning == "edge" else TIP)
    assert np.abs(result.first.labels.corners[0] - GATE).max() < 3


@pytest.mark.parametrize("colour", [0, 255])
def test_a_mask_painted_on_a_transparent_layer(load, tmp_path, colour):
    (tmp_path / "l").mkdir()
    layer = np.dstack([np.full((100, 200, 3), colour, np.uint8), 255 * filled(GATE)])
    Image.fromarray(layer).save(tmp_path / "l" / "a.png")
    result = load({"l/b.png": 0 * filled(GATE)}, "--masks", "opening")
    assert result.counts == (1, 1, 1) and distance(result.first.labels.edges, closed(GATE)) < TIP


def test_a_class_typed_in_several_ways_is_one(load):
    shapes = ({"label": name, "points": FROM_CORNER.tolist()} for name in ("gate", " Gate ", "gate.", "gate post"))
    assert len(load({"l/a.json": labelme(*shapes)}).first.labels.corners) == 3


def test_a_frame_as_one_polygon_with_a_seam(load):
    ring = (np.concatenate([closed(grown(GATE)), closed(GATE)[::-1]]) + 0.5) / SIZE
    labels = load({"l/a.txt": f"0 {numbers(ring)}"}, "--masks", "frame").first.labels
    assert distance(labels.edges, closed(GATE)) < TIP


def test_a_frame_mask_cut_by_the_border(load):
    gate = GATE + np.array([100, 0])
    labels = load({"l/a.png": filled(grown(gate), gate)}, "--masks", "frame").first.labels
    assert distance(labels.edges, gate[[1, 0, 3, 2]]) < 3.5


def test_where_frames_overlap_nothing_false_is_taught(load):
    near = np.array([[80.0, 20], [160, 20], [160, 80], [80, 80]])
    far = np.array([[40.0, 38], [110, 38], [110, 62], [40, 62]])
    mask = filled(grown(near, 1.45), near) | filled(far + np.array([[-4, -4], [4, -4], [4, 4], [-4, 4]]), far)
    sample = load({"l/a.png": mask}, "--masks", "frame").first
    points = clip(sample.labels.edges, SIZE, 1)
    truth = clip(join([closed(near), closed(far)]), SIZE, 0.2)
    off = KDTree(truth[np.isfinite(truth[:, 0])]).query(points[np.isfinite(points[:, 0])])[0]
    assert len(off) > 300 and np.mean(off > 2) < 0.02
    assert not sample.valid[50, 62]  # the near gate's outer edge, which closes the far one's hole


def test_a_round_gate(load):
    shape = {"points": [[100.5, 50.5], [130.5, 50.5]], "shape_type": "circle"}
    (line,) = split(load({"l/a.json": labelme(shape)}).first.labels.edges)
    assert np.linalg.norm(line - [100, 50], axis=1) == pytest.approx(30, abs=1e-3)


def test_labels_go_with_the_upright_picture(load, tmp_path):
    (tmp_path / "frames" / "a.png").unlink()
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (100, 200)).save(tmp_path / "frames" / "a.jpg", exif=exif)
    upright = labelme({"points": FROM_CORNER.tolist()})
    assert load({"l/a.json": upright}).first.labels.corners[0] == pytest.approx(GATE)
    assert "EXIF rotation" in load({"l/a.json": upright | {"imageWidth": 100, "imageHeight": 200}}).err


def test_classes(load):
    files = {"l/a.txt": f"0 {numbers(UNIT / 2)}\n3 {numbers(UNIT)}"}
    assert "--category" in load(files).err
    assert load(files, "--category", 3).first.labels.corners == pytest.approx(GATE[None], abs=1e-3)
    named = load(files | {"data.yaml": "names: {0: flag, 3: gates}"})
    assert named.first.labels.corners == pytest.approx(GATE[None], abs=1e-3)


def test_equal_names_are_told_apart_by_folder(load, tmp_path):
    save_image(tmp_path / "frames" / "lap2" / "c.png", np.zeros((100, 200, 3), np.uint8))
    assert "could be" in load({"l.csv": "c.png"}).err
    assert load({"l.csv": f"C:\\flights\\lap2\\c.png,{numbers(GATE, ',')}\ngone.png"}).counts == (1, 0, 3)
    assert [sample.name for sample in Dataset(tmp_path / "out") if sample.labels] == ["lap2/c.png"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"l.csv": "a.png,1,2,3"}, "l.csv, line 1"),
        ({"l.csv": "other.png"}, "none of its entries"),
        ({"l.json": {"a.png": [[1, 2, 3]]}}, "a gate is 8 numbers"),
        ({"l.json": [1]}, "not AlphaPilot, COCO or LabelMe"),
        ({"l.json": coco({"image_id": 77})}, "annotations.0"),
        ({"l.json": coco({"segmentation": {"size": [100, 200], "counts": [5]}})}, "does not add up"),
        ({"l/a.txt": f"0 {numbers(GATE)}"}, "these are pixels"),
        ({"l/a.txt": "gate 1 2"}, "a.txt, line 1"),
    ],
)
def test_faults_are_named(load, files, message):
    result = load(files)
    assert result.code == 2 and message in result.err


def test_real_corner_tables(real_data, tmp_path, cli):
    assert cli("data", "import", real_data / "airr", "--out", tmp_path, "--json").json["labelled"] == 156
    assert sum(len(corners) for corners in Dataset(tmp_path).column("corners")) == 359 * 8


def test_real_alphapilot_labels(real_data, tmp_path, cli):
    folder = real_data / "labels" / "alphapilot"
    result = cli("data", "import", folder, "--labels", folder / "labels.json", "--out", tmp_path, "--json").json
    assert (result["labelled"], result["skipped_labels"]) == (3, {"with no frame": 1})


def test_real_frame_masks_agree_with_the_clicked_corners(real_data, tmp_path, cli):
    result = cli("data", "import", real_data / "labels/frame-masks", "--masks", "frame", "--out", tmp_path, "--json")
    assert result.json["frames"] == result.json["labelled"] == 4
    table, offsets = read_corner_csv(real_data / "airr" / "corners.csv"), []
    for sample in Dataset(tmp_path):
        if quads := table.get(f"{sample.name}.jpg"):
            truth, ours = (clip(e, (360, 360), 0.5) for e in (join(map(closed, quads)), sample.labels.edges))
            offsets += KDTree(truth[np.isfinite(truth[:, 0])]).query(ours[np.isfinite(ours[:, 0])])[0].tolist()
    print(f"{len(offsets)} points, {np.mean(np.array(offsets) < 2):.1%} within 2 px")
    assert len(offsets) > 500 and np.mean(np.array(offsets) < 2) > 0.95
