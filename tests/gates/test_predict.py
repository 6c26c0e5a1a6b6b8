import json
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

import gateseg
from gateseg.core.bundled import locate
from gateseg.data.store import Dataset
from gateseg.io.images import find_images, load_image
from gateseg.io.video.files import Frames


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


def test_a_folder_gives_the_detectors_masks_and_names_what_it_skips(built, cli, footage, tmp_path):
    first = find_images(footage / "labelled")[0]
    for name in "a/same.PNG", "b/same.png", "b/other.png":
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(first, tmp_path / "in" / name)
    (tmp_path / "in/cut.jpg").write_bytes(b"\xff\xd8")
    result = cli("predict", tmp_path / "in", "--out", tmp_path / "out", "--model", built.model, "--json")
    assert result.json["frames"] == 3 and "cut.jpg" in result.json["skipped"][0] and "cut.jpg" in result.err
    masks = find_images(tmp_path / "out/masks")
    assert len(masks) == len(find_images(tmp_path / "out/overlays")) == 3
    mask = gateseg.Detector(built.model)(load_image(first)).mask
    assert mask.dtype == np.float32 and mask.shape == (64, 64) and mask.max() > 0.5
    assert np.abs(np.array(Image.open(tmp_path / "out/masks/other.png")) / 255 - mask).max() < 0.002

    assert cli("predict", tmp_path / "in", "--out", tmp_path / "out").code == 2
    assert cli("predict", tmp_path / "out/masks", "--out", tmp_path / "out", "--overwrite").code == 2
    assert cli("predict", tmp_path / "in/cut.jpg", "--out", tmp_path / "out", "--overwrite").code == 2
    assert find_images(tmp_path / "out/masks") == masks


def test_a_video_needs_no_options_and_its_lines_carry_the_time(cli, footage, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli("predict", footage / "flight.mp4").code == 0
    written = lines((tmp_path / "flight-gates/gates.jsonl").read_text())
    assert [line["time"] for line in written] == pytest.approx(np.arange(12) / 25)
    assert len(list(Frames(tmp_path / "flight-gates/overlay.mp4"))) == 12
    gates = [gate for line in written for gate in line["gates"]]
    assert len(gates) > 5 and not any(gate["pose"] for gate in gates)
    assert lines(cli("predict", footage / "flight.mp4", "--stream").out) == written


def test_poses_need_a_camera_and_a_size_that_fit(built, cli, footage, tmp_path):
    from gateseg.geometry.calibration_files.camera_yaml import save_camera

    save_camera(gateseg.Camera.load("fpv").resized((128, 128)), tmp_path / "camera.yaml")
    command = "predict", footage / "labelled", "--stream", "--model", built.model, "--camera"

    def poses(*more):
        return [gate["pose"] for line in lines(cli(*command, *more).out) for gate in line["gates"] if gate["pose"]]

    assert not poses(tmp_path / "camera.yaml")  # the bundled gate's size is not a measured one
    near, far = poses(tmp_path / "camera.yaml", "--opening", "1.5"), poses(tmp_path / "camera.yaml", "--opening", "3")
    assert np.array(far[0]["position"]) == pytest.approx(2 * np.array(near[0]["position"]), abs=0.01)
    assert "aspect ratio" in cli(*command, "fpv").err


def test_prelabels_come_back_in_as_the_same_gates(built, cli, footage, tmp_path):
    cli("predict", footage / "flight.mp4", "--out", tmp_path, "--prelabels", "--model", built.model)
    predicted = {
        line["frame"]: [gate["corners"] for gate in line["gates"]]
        for line in lines((tmp_path / "gates.jsonl").read_text())
    }
    folder = tmp_path / "prelabels"
    assert cli("data", "import", folder, "--labels", folder, "--out", tmp_path / "dataset").code == 0
    samples = list(Dataset(tmp_path / "dataset"))
    assert len(samples) == 12
    predicted = {name: gates for name, gates in predicted.items() if gates}  # the others stay unlabelled
    assert len(predicted) > 8 and predicted.keys() == {sample.name for sample in samples if sample.labels}
    for sample in filter(lambda sample: sample.labels, samples):
        assert sample.labels.corners.ravel() == pytest.approx(np.ravel(predicted[sample.name]), abs=0.02)
    images = ElementTree.parse(folder / "cvat.xml").findall("image")
    assert {image.get("name"): len(image) for image in images} == {
        f"{name}.jpg": len(gates) for name, gates in predicted.items()
    }


@pytest.mark.parametrize("command", ["predict", "eval", "bench"])
def test_a_file_that_is_no_model_gets_one_message(built, cli, footage, command):
    for model, cause in (
        (built.recipe, "not an ONNX model"),
        (built.checkpoint, "gateseg export"),
        ("gone.onnx", "no such file"),
    ):
        result = cli(command, *[footage / "labelled"] * (command != "bench"), "--model", model)
        assert (result.code, result.err.count("\n")) == (2, 1)
        assert cause in result.err and str(model) in result.err


def test_eval_scores_shows_and_tabulates(built, cli, footage, tmp_path):
    result = cli("eval", footage / "labelled", "--model", built.model, "--out", tmp_path, "--robustness", "--json").json
    assert result["images"] == 12 and result["edge_f1"] > 0.5
    assert load_image(tmp_path / "worst.jpg").shape == load_image(tmp_path / "best.jpg").shape
    table = result["robustness"]
    assert (
        table["untouched"] == result["edge_f1"] > min(min(row["edge_f1"].values()) for row in table["harms"].values())
    )
    assert sum(row["gates"] for row in table["gate_width_px"].values()) == 12
    assert "JPEG quality" in cli("eval", footage / "labelled", "--robustness").out
    assert "no labelled frames" in cli("eval", footage / "flight.mp4").err


def test_eval_never_scores_a_models_own_training_samples(built, cli):
    assert cli("eval", built.dataset, "--model", built.model, "--json").json["images"] == 40


def test_the_bundled_detector_is_small_and_runs_without_torch():
    assert locate("model", "general").stat().st_size < 4e6 and locate("model", "general-large").stat().st_size < 20e6
    detection = "gateseg.Detector()(numpy.zeros((720, 1280, 3), 'uint8'))"
    script = f"import sys, numpy, gateseg; print({detection}.gates, 'torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[] False"


def test_a_frame_must_be_rgb_bytes():
    with pytest.raises(gateseg.InputError, match="RGB uint8"):
        gateseg.Detector()(np.zeros((64, 64, 3)))
