import json
from dataclasses import replace

import numpy as np
import pytest
import yaml
from small_training import stored

from gateseg.data.sample import Sample
from gateseg.data.store import Dataset, Manifest, Source, write_shard
from gateseg.geometry.corners import labels_from_corners
from gateseg.geometry.polylines import closed, join
from gateseg.io.images import load_image, save_image

WHOLE = np.array([[49.5, 19.5], [119.5, 19.5], [119.5, 79.5], [49.5, 79.5]])
CUT = WHOLE + np.array([100, 0])


@pytest.fixture
def export(tmp_path, cli):
    """Export a dataset in which a has a gate, b one that leaves the frame, c none, and d no labels."""
    for name in "abcd":
        save_image(tmp_path / "frames" / f"{name}.png", np.full((100, 200, 3), 90, np.uint8))
    rows = [f"{name},{','.join(map(str, quad.ravel()))}" for name, quad in (("a.png", WHOLE), ("b.png", CUT))]
    (tmp_path / "frames" / "corners.csv").write_text("\n".join([*rows, "c.png"]))
    cli("data", "import", tmp_path / "frames", "--out", tmp_path / "dataset")
    return lambda kind, *more: cli("data", "export", tmp_path / "dataset", "--format", kind, "--out", tmp_path, *more)


def test_yolo_pose_by_hand(export, tmp_path):
    result = export("yolo-pose", "--json").json
    assert (result["labelled"], result["negative"], result["unlabelled"]) == (2, 1, 1)
    rows = {path.stem: [float(n) for n in path.read_text().split()] for path in (tmp_path / "labels/train").iterdir()}
    assert rows == {
        "a": [0, 0.425, 0.5, 0.35, 0.6, 0.25, 0.2, 2, 0.6, 0.2, 2, 0.6, 0.8, 2, 0.25, 0.8, 2],
        "b": [0, 0.875, 0.5, 0.25, 0.6, 0.75, 0.2, 2, 0, 0, 0, 0, 0, 0, 0.75, 0.8, 2],
        "c": [],
    }
    description = yaml.safe_load((tmp_path / "data.yaml").read_text())
    assert sorted(path.stem for path in (tmp_path / description["val"]).iterdir()) == ["a", "b", "c"]
    assert (tmp_path / "unlabelled" / "d.jpg").exists()


def test_a_frame_that_is_partly_unlabelled_is_no_negative(tmp_path, cli):
    image, valid = np.zeros((8, 8, 3), np.uint8), np.ones((8, 8), bool)
    samples = [Sample(image, valid=valid), Sample(image, valid=np.tril(valid))]
    shards = [write_shard(tmp_path / "a.arrow", "a", samples)]
    Manifest(sources={"a": Source(real=True)}, complete=True, shards=shards).save(tmp_path)
    result = cli("data", "export", tmp_path, "--format", "coco", "--out", tmp_path / "out", "--json").json
    assert (result["negative"], result["unlabelled"]) == (1, 1)


def test_pycocotools_reads_and_scores_the_export(export, tmp_path):
    tools, scoring = pytest.importorskip("pycocotools.coco"), pytest.importorskip("pycocotools.cocoeval")
    export("coco")
    coco = tools.COCO(tmp_path / "annotations.json")
    assert all((tmp_path / image["file_name"]).exists() for image in coco.imgs.values()) and len(coco.imgs) == 3
    whole, cut = shapes = coco.loadAnns(coco.getAnnIds(catIds=coco.getCatIds("gate")))
    assert (whole["bbox"], cut["bbox"]) == ([50, 20, 70, 60], [150, 20, 50, 60])
    assert coco.annToMask(whole)[20:80, 50:120].all() and coco.annToMask(whole).sum() == 70 * 60
    guesses = [
        {"score": 1, **{key: shape[key] for key in ("image_id", "category_id", "keypoints")}} for shape in shapes
    ]
    scores = scoring.COCOeval(coco, coco.loadRes(guesses), "keypoints")
    scores.params.kpt_oks_sigmas = np.full(4, 0.05)
    for step in scores.evaluate, scores.accumulate, scores.summarize:
        step()
    assert scores.stats[0] == pytest.approx(1)


def test_masks(export, tmp_path):
    export("masks")
    mask = load_image(tmp_path / "masks" / "a.png")[..., 0]
    assert np.flatnonzero(mask[50]).tolist() == [49, 50, 119, 120] and set(np.unique(mask)) == {0, 255}
    assert sorted(path.stem for path in (tmp_path / "masks").iterdir()) == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("kind", "labels", "options", "tolerance"),
    [
        ("yolo", "data.yaml", [], 1e-3),
        ("COCO", "annotations.json", [], 1e-3),
        ("masks", "masks", ["--masks", "edge"], 2),
    ],
)
def test_an_export_imports_again(export, tmp_path, cli, kind, labels, options, tolerance):
    export(kind)
    cli("data", "import", tmp_path / "images", "--labels", tmp_path / labels, "--out", tmp_path / "back", *options)
    whole, cut, empty = Dataset(tmp_path / "back")
    assert whole.labels.corners[0] == pytest.approx(WHOLE, abs=tolerance)
    assert len(cut.labels.edges) and not len(empty.labels.edges)


def test_nothing_is_overwritten_unasked(export, tmp_path):
    assert "Did you mean 'coco'" in export("cocoa").err
    assert export("coco").code == 0
    assert "--overwrite" in export("coco").err
    assert export("masks", "--overwrite").code == 0 and not (tmp_path / "annotations.json").exists()


def test_a_rings_polygon_is_its_rim_and_a_far_gates_box_is_its_own(cli, tmp_path):
    angles = np.pi / 4 + np.linspace(0, 2 * np.pi, 49)
    rim = 50 + 40 * np.column_stack([np.cos(angles), np.sin(angles)])
    far = rim[30] + np.array([[0, 0], [10, 0], [10, 10], [0, 10]])  # one corner lies on the ring's edge
    labels = labels_from_corners([rim[:48:12], far], (100, 100))
    labels = replace(labels, edges=join([rim, closed(far)]))
    stored(tmp_path / "d", [Sample(np.zeros((100, 100, 3), np.uint8), labels)])
    cli("data", "export", tmp_path / "d", "--format", "coco", "--out", tmp_path)
    ring, square = json.loads((tmp_path / "annotations.json").read_text())["annotations"]
    assert np.reshape(ring["segmentation"], (-1, 2)) == pytest.approx(rim[:-1] + 0.5, abs=0.01)
    assert square["bbox"][2:] == [10, 10] and len(square["segmentation"][0]) == 8
