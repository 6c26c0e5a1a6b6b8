import json
from base64 import b64encode

import cv2
import numpy as np
import pytest
from PIL import Image
from scipy.spatial import KDTree

from gateseg import InputError
from gateseg.data.store import Dataset
from gateseg.gates.prelabels import prelabel_writer
from gateseg.geometry.polylines import clip, closed, join, split
from gateseg.inference.predict import Prediction
from gateseg.io.images import encode_image, save_image
from gateseg.io.labels.annotation import Annotation
from gateseg.io.labels.corner_csv import read_corner_csv
from gateseg.io.video.files import Frame, video_writer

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


def cvat(*shapes, meta=""):
    image = '<image id="0" name="{}.png" width="200" height="100">{}</image>'.format
    return f"<annotations><meta>{meta}</meta>{image('a', ''.join(shapes))}{image('b', '')}</annotations>"


def drawn(tag, points, label="gate", **more):
    attributes = "".join(f' {key}="{value}"' for key, value in more.items())
    return f'<{tag} label="{label}" points="{";".join(numbers(point, ",") for point in points)}"{attributes}/>'


def skeleton(points, order, flags=None, attributes='label="gate"'):
    marks = [{0: {"outside": 1}, 1: {"occluded": 1}, 2: {}}[flag] for flag in flags or [2] * len(points)]
    return (
        f"<skeleton {attributes}>{''.join(drawn('points', [points[n]], n + 1, **marks[n]) for n in order)}</skeleton>"
    )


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
OUTER_FIRST = np.concatenate([grown(FROM_CORNER), FROM_CORNER])
LAYOUTS = {"outer first": range(8), "inner first": [4, 5, 6, 7, 0, 1, 2, 3], "in pairs": [0, 4, 1, 5, 3, 7, 2, 6]}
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
    "cvat polygon": {"l.xml": cvat(drawn("polygon", FROM_CORNER))},
    "cvat in a folder": {"l/annotations.xml": cvat(drawn("polygon", FROM_CORNER)), "l/notes.txt": "by Monday"},
    "cvat closed polyline": {"l.xml": cvat(drawn("polyline", closed(FROM_CORNER)))},
    "cvat points": {"l.xml": cvat(drawn("points", FROM_CORNER[[0, 2, 1, 3]]))},
    "cvat grouped points": {"l.xml": cvat(*(drawn("points", [point], group_id=3) for point in OUTER_FIRST))},
    "cvat skeleton": {"l.xml": cvat(skeleton(FROM_CORNER, [2, 0, 3, 1]))},
    "cvat skeleton of 8": {"l.xml": cvat(skeleton(OUTER_FIRST, range(8)))},
    "yolo pose of 8 without flags": {"l/a.txt": f"{BOX} {numbers(OUTER_FIRST / SIZE)}", "l/b.txt": ""},
}
for layout, order in LAYOUTS.items():
    eight = OUTER_FIRST[list(order)]
    row = f"{BOX} {numbers(keypoints(eight / SIZE, [2] * 8))}"
    CORNER_FORMATS[f"yolo pose, {layout}"] = {"l/a.txt": row, "l/b.txt": "", "data.yaml": "kpt_shape: [8, 3]"}
    CORNER_FORMATS[f"coco keypoints, {layout}"] = {"l.json": coco({"keypoints": keypoints(eight, [2] * 8)})}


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


def test_a_category_may_be_typed_without_its_hyphen(load):
    files = {"l/a.json": labelme({"label": "big-hoop", "points": FROM_CORNER.tolist()})}
    assert load(files, "--category", "Big Hoop").counts == (1, 0, 2)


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
        ({"l/a.txt": f"{numbers(GATE)} racing-gate 0"}, "DOTA's labels are oriented boxes"),
        ({"a.txt": f"imagesource:drone\ngsd:null\n{numbers(GATE)} gate 0"}, "DOTA's labels are oriented boxes"),
        ({"l/a.txt": f"{BOX} 0.93"}, "If it is a confidence"),
        ({"l/a.txt": f"{BOX}{' 0.5 0.5 2' * 5}"}, "but this has 5"),
        ({"l.json": coco({"keypoints": keypoints([*GATE, *GATE + 9], [2] * 8)})}, "do not lie inside the others"),
        ({"l.json": {"a.png123": {"regions": []}}}, "not AlphaPilot, COCO or LabelMe"),
        ({"l.csv": "filename,width,height,class,xmin,ymin,xmax,ymax\na.png,200,100,gate,1,2,3,4"}, "a table of boxes"),
        ({"l.zip": "PK"}, "Unpack it"),
        ({"l.xml": "<annotation><object/></annotation>"}, "Pascal VOC labels are boxes"),
        ({"l.xml": cvat()[:-5]}, "not valid XML"),
        ({"l.xml": '<!DOCTYPE annotations [<!ENTITY a "b">]><annotations>&a;</annotations>'}, "XML entities"),
        ({"l.xml": cvat('<polygon label="gate" points="1,2;x,4"/>')}, "a.png: the 'points' of a <polygon>"),
        ({"l.xml": cvat('<mask label="gate" rle="3, 4" left="0" top="0" width="9" height="9"/>')}, "does not add up"),
        (
            {"l.xml": "<annotations><meta><task><mode>annotation</mode></task></meta><track/></annotations>"},
            "for images",
        ),
        ({"l/a.json": labelme({"points": [[0, 0]], "shape_type": "mask", "mask": "AAAA"})}, "not a whole PNG"),
    ],
)
def test_faults_are_named(load, files, message):
    result = load(files)
    assert result.code == 2 and message in result.err


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("with_whole", [False, True])
def test_outer_and_inner_corners_of_a_gate_that_is_cut_off(load, layout, with_whole):
    order, flags = list(LAYOUTS[layout]), np.array([2, 2, 0, 0, 2, 2, 0, 0])
    shapes = [{"keypoints": keypoints((OUTER_FIRST * (flags[:, None] > 0))[order], flags[order])}]
    shapes += [{"keypoints": keypoints(OUTER_FIRST[order], [2] * 8), "image_id": 9}] * with_whole
    assert distance(load({"l.json": coco(*shapes)}).first.labels.edges, GATE[:2]) < 0.1


def test_whole_gates_show_the_order_of_unnamed_keypoints(load):
    rows = [f"{BOX} {numbers(keypoints(UNIT[[0, 1, 3, 2]], flags))}" for flags in ((0, 2, 2, 2), (2, 2, 2, 2))]
    assert distance(load({"l/a.txt": rows[0], "l/b.txt": rows[1]}).first.labels.edges, GATE[1:]) < 0.1


def test_a_skeletons_hidden_and_outside_points(load):
    labels = load({"l.xml": cvat(skeleton(FROM_CORNER, [3, 1, 0, 2], (2, 1, 0, 2)))}).first.labels
    assert distance(labels.edges, GATE[[3, 0, 1]]) < 0.1 and labels.visible.tolist() == [[True, False, False, True]]


CVAT_BOX = '<box label="{}" xtl="150" ytl="30" xbr="190" ybr="50" rotation="90"/>'.format
DECLARED = "<task><labels><label><name>gate</name></label></labels></task>"
OTHER_CLASSES = {
    "coco": {"l.json": coco({"category_id": 1, "bbox": [1, 1, 5, 5]})},
    "yolo": {"l/a.txt": f"1 {numbers(UNIT)}", "l/b.txt": "", "l/classes.txt": "gate\nflag"},
    "cvat": {"l.xml": cvat(CVAT_BOX("flag"), meta=DECLARED)},
    "cvat tag": {"l.xml": cvat('<tag label="to do"/>')},
}
NO_EDGES = {
    "coco box": {"l.json": coco({"bbox": [1, 1, 5, 5], "keypoints": [0] * 12})},
    "coco outer corners": {
        "l.json": coco(
            {"keypoints": keypoints(OUTER_FIRST, [2] * 4 + [0] * 4)}, keypoint_names=["outer"] * 4 + [*"abcd"]
        )
    },
    "coco empty mask": {"l.json": coco({"segmentation": {"size": [100, 200], "counts": [20000]}})},
    "cvat box": {"l.xml": cvat(CVAT_BOX("gate"))},
    "cvat two points": {"l.xml": cvat(drawn("points", FROM_CORNER[:2]))},
    "cvat cuboid": {"l.xml": cvat('<cuboid label="gate"/>')},
    "labelme dot": {"l/a.json": labelme({"points": [[5, 5]], "shape_type": "linestrip"}), "l/b.json": labelme()},
    "tiny mask": {"l/a.png": np.pad(np.ones((2, 2), np.uint8), ((49, 49), (99, 99))), "l/b.png": 0 * filled(GATE)},
}


@pytest.mark.parametrize("name", OTHER_CLASSES)
def test_only_the_user_makes_a_negative_of_a_frame_with_other_classes(load, name):
    assert load(OTHER_CLASSES[name]).counts == (0, 1, 2)
    assert load(OTHER_CLASSES[name], "--rest-negative").counts == (0, 3, 0)


@pytest.mark.parametrize("name", NO_EDGES)
def test_a_gate_without_edges_is_never_a_negative(load, name):
    assert load(NO_EDGES[name], "--masks", "opening", "--rest-negative").counts == (0, 2, 1)


def test_a_coco_box_stored_as_a_polygon_is_no_opening(load):
    files = {"l.json": coco({"bbox": [9, 8, 50, 40], "segmentation": [[9, 8, 59, 8, 59, 48, 9, 48]]})}
    assert load(files).json["skipped_labels"] == {"with only a box": 1}
    assert load(files, "--masks", "opening").first.labels.corners[0, 0].tolist() == [8.5, 7.5]


def test_another_class_is_background_only_if_the_user_names_the_gates(load):
    files = {"l.xml": cvat(drawn("polygon", FROM_CORNER), CVAT_BOX("hoop"))}
    valid = load(files).first.valid
    assert not valid[22, 170] and valid[40, 152] and valid[50, 85]  # the box is turned upright
    assert load(files, "--category", "gate").first.valid is None


@pytest.mark.parametrize(
    ("classes", "chosen"),
    [
        (["gate", "round-gate", "no gate"], [0, 1]),
        (["gate_outer", "gate_inner"], [1]),
        (["gate-outside", "gate-inside"], [1]),
        (["gate-out", "gate-in"], [1]),
        (["gate", "gate opening"], [1]),
        (["gate", "gate-inside"], [1]),
    ],
)
def test_which_classes_are_gates(load, classes, chosen):
    shapes = ({"label": name, "points": (FROM_CORNER + n).tolist()} for n, name in enumerate(classes))
    assert (load({"l/a.json": labelme(*shapes)}).first.labels.corners[:, 0, 0] - GATE[0, 0]).tolist() == chosen


@pytest.mark.parametrize(
    ("parent", "name"), [("gate", "square-gate"), ("gates", "hoop"), ("gate", "gate"), ("gate", "0")]
)
def test_roboflows_parent_class_is_not_the_gate(load, parent, name):
    tree = coco({"segmentation": [FROM_CORNER.ravel().tolist()]})
    tree["categories"] = [{"id": 0, "name": parent, "supercategory": "none"}]
    tree["categories"] += [{"id": 7, "name": name, "supercategory": parent}]
    assert load({"l.json": tree}).counts == load({"l.json": tree}, "--category", parent).counts == (1, 1, 1)


@pytest.mark.parametrize("form", ["coco", "yolo", "yolo by its yaml"])
def test_a_roboflow_export_with_its_splits(cli, tmp_path, form):
    root = tmp_path / "export"
    for shift, split_name in enumerate(["test", "train", "valid"]):
        folder, points = root / split_name, FROM_CORNER + shift
        save_image(folder / ("." if form == "coco" else "images") / "a_jpg.rf.0f.jpg", 0 * filled(GATE))
        if form == "coco":
            tree = coco({"segmentation": [closed(points).ravel().tolist()]})
            tree["images"] = [{"id": 5, "file_name": "a_jpg.rf.0f.jpg"}]
            (folder / "_annotations.coco.json").write_text(json.dumps(tree))
        else:
            (folder / "labels").mkdir()
            (folder / "labels" / "a_jpg.rf.0f.txt").write_text(f"1 {numbers(closed(points) / SIZE)}")
            (root / "data.yaml").write_text("train: ../train/images\nnames: [drone, gate]")
    (root / "README.roboflow.txt").write_text("Exported")
    labels = root / "data.yaml" if "yaml" in form else root
    assert cli("data", "import", root, "--labels", labels, "--out", tmp_path / "out").code == 0
    corners = [sample.labels.corners[0] for sample in Dataset(tmp_path / "out")]
    assert np.array(corners) == pytest.approx(np.array([GATE, GATE + 1, GATE + 2]), abs=1e-3)


@pytest.mark.parametrize("degrees", [0, 25])
def test_an_oriented_box_is_an_opening_only_if_the_user_says_so(load, degrees):
    box = cv2.boxPoints(((100, 50), (70, 50), degrees))
    files = {"l/a.txt": f"0 {numbers(box / SIZE)}"}
    result = load(files, "--rest-negative")
    assert result.counts == (0, 2, 1) and result.json["skipped_labels"] == {"with only an oriented box": 1}
    assert distance(load(files, "--masks", "opening").first.labels.edges, closed(box - 0.5)) < 0.1


def test_overlapping_polygons_are_one_region(load):
    def segmentation(*polygons):
        return {"l.json": coco({"segmentation": [(polygon + 0.5).ravel().tolist() for polygon in polygons]})}

    for parts in (GATE[:3], GATE[[2, 3, 0]], GATE[1:]), (GATE, GATE):
        assert distance(load(segmentation(*parts), "--masks", "opening").first.labels.edges, closed(GATE)) < TIP
    outer = grown(GATE)
    bars = [np.array([outer[n - 1], outer[n], GATE[n], GATE[n - 1]]) for n in range(4)]
    for parts in (outer, GATE), (*bars, bars[0], grown(bars[1], 0.6)):
        assert distance(load(segmentation(*parts), "--masks", "frame").first.labels.edges, closed(GATE)) < TIP


@pytest.mark.parametrize("tool", ["labelme", "cvat"])
def test_a_drawn_mask_is_no_box(load, tool):
    part = filled(GATE)[20:81, 50:121]
    if tool == "labelme":
        encoded = b64encode(encode_image(part, ".png")).decode()
        files = {"l/a.json": labelme({"shape_type": "mask", "points": [[50, 20], [120, 80]], "mask": encoded})}
    else:
        runs = np.diff([0, *np.flatnonzero(np.diff(part.ravel(), prepend=0)), part.size])
        files = {
            "l.xml": cvat(f'<mask label="gate" rle="{numbers(runs, ", ")}" left="50" top="20" width="71" height="61"/>')
        }
    assert "--masks frame, opening or edge" in load(files).err
    assert distance(load(files, "--masks", "opening").first.labels.edges, closed(GATE)) < TIP


def test_cvats_ellipses_and_open_lines(load):
    ellipse = '<ellipse label="gate" cx="100.5" cy="50.5" rx="40" ry="10" rotation="45"/>'
    (line,) = split(load({"l.xml": cvat(ellipse)}).first.labels.edges)
    assert line[line.sum(1).argmax()] == pytest.approx(np.array([100, 50]) + 40 / 2**0.5, abs=0.01)
    assert distance(load({"l.xml": cvat(drawn("polyline", FROM_CORNER))}).first.labels.edges, GATE) < 0.1


@pytest.mark.parametrize("form", ["tracks", "images"])
def test_cvats_labels_of_a_video(cli, tmp_path, form):
    for name in "lap", "other":
        with video_writer(tmp_path / "in" / f"{name}.mp4", 25) as write:
            for _ in range(6):
                write(np.zeros((100, 200, 3), np.uint8))
    meta = "<task><mode>interpolation</mode><source>lap.mp4</source></task>"
    meta += "<original_size><width>400</width><height>200</height></original_size>"
    if form == "tracks":
        shapes = "".join(drawn("polygon", 2 * (FROM_CORNER + n), frame=n, outside=int(n == 3)) for n in (1, 2, 3))
        joints = skeleton(2 * (FROM_CORNER + 4), range(4), attributes='frame="4"')
        joints += skeleton(FROM_CORNER, range(4), [0] * 4, 'frame="5"')
        body = f'<track label="gate">{shapes}</track><track label="gate">{joints}</track>'
    else:
        image = '<image name="frame_{:06d}" width="200" height="100">{}</image>'.format
        body = "".join(image(n, drawn("polygon", FROM_CORNER + n) * (n in (1, 2, 4))) for n in range(6))
    (tmp_path / "l.xml").write_text(f"<annotations><meta>{meta}</meta>{body}</annotations>")
    assert cli("data", "import", tmp_path / "in", "--labels", tmp_path / "l.xml", "--out", tmp_path / "out").code == 0
    lefts = {sample.name: sample.labels.corners[0, 0, 0] for sample in Dataset(tmp_path / "out") if sample.labels}
    assert lefts == {"lap_000001": 51, "lap_000002": 52, "lap_000004": 54}


def test_exported_valid_masks_are_read_back(load):
    valid = np.full((100, 200), 255, np.uint8)
    valid[:, 150:] = 0
    files = {"l/masks/a.png": filled(GATE), "l/valid-masks/a.png": valid}
    result = load(files | {"l/masks/b.png": 0 * valid, "l/valid-masks/b.png": 0 * valid}, "--masks", "opening")
    assert result.counts == (1, 0, 2) and (result.first.valid == (valid > 0)).all()


@pytest.mark.parametrize("labels", [".", "cvat.xml"])
def test_prelabels_are_read_back(cli, tmp_path, labels):
    folder = tmp_path / "prelabels"
    with prelabel_writer(folder) as write:
        for shift, name in enumerate(["a.jpg", "a.png", "b"]):
            prediction = Prediction({"gates": [{"corners": (GATE + shift).tolist(), "shape": "rectangle"}]}, dict, None)
            write(Frame(name, np.zeros((100, 200, 3), np.uint8)), prediction)
    assert cli("data", "import", folder, "--labels", folder / labels, "--out", tmp_path / "out").code == 0
    assert [sample.labels.corners[0, 0, 0] for sample in Dataset(tmp_path / "out")] == [50, 51, 52]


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


def test_labels_of_an_anamorphic_videos_stored_frames_follow_it_to_its_displayed_width():
    annotation = Annotation(size=(720, 480))
    annotation.add_corners(np.array([[90, 100], [450, 100], [450, 300], [90, 300]]) - 0.5)
    assert annotation.label((640, 480), None)[0].corners[0, :2, 0] + 0.5 == pytest.approx([80, 400])
    with pytest.raises(InputError, match="720x480 picture"):
        annotation.label((640, 360), None)
