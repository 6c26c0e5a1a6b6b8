import json
import math

import numpy as np
import pytest
from PIL import Image

from gateseg import Camera
from gateseg.geometry.calibration_files.camera_yaml import save_camera
from gateseg.io.images import load_image, save_image
from gateseg.io.video.files import Frames, video_writer


@pytest.fixture
def frame(tmp_path):
    """Wider than the model's camera. Bin (10, 30) is the best, and the depth is 0.75 m above and 12 m below."""
    rgb = np.zeros((410, 820, 3), np.uint8)
    rgb[..., 0] = 51
    rgb[97:113, 594:626, 0] = 255
    rgb[:200, :, 2], rgb[200:, :, 2] = 51, 204
    save_image(tmp_path / "hall.png", rgb)
    return tmp_path / "hall.png"


def test_a_hallway_model_gives_values_depths_and_the_best_direction(cli, colour_model, frame, tmp_path):
    out = tmp_path / "out"
    result = cli("predict", frame, "--model", colour_model, "--out", out, "--json").json
    assert result == {"frames": 1, "skipped": [], "out": str(out)}
    values, depths = np.array(Image.open(out / "masks/hall.png")), np.array(Image.open(out / "range/hall.png"))
    assert values.shape == (41, 41) and values.dtype == np.uint8 and (values[0, 0], values[10, 30]) == (51, 255)
    assert depths.shape == (410, 820) and depths.dtype == np.uint16 and (depths[0, 0], depths[-1, -1]) == (750, 12000)
    assert (np.diff(depths[195:205, 0].astype(int)) > 0).all()

    line = json.loads((out / "directions.jsonl").read_text())
    ray = np.array([1, -20 / 41, 15 / 41])
    assert line["pixel"] == [609.5, 104.5] and line["size"] == [820, 410]
    assert line["direction"] == pytest.approx(ray / np.linalg.norm(ray), abs=1e-4)
    assert (line["left_deg"], line["up_deg"], line["value"], line["depth_m"]) == (-26.0, 18.2, 1, 0.75)
    overlay = load_image(out / "overlays/hall.jpg").astype(int)
    assert overlay[104, 610, 1] > overlay[300, 100, 1] + 50
    assert overlay[104, 630] == pytest.approx([255, 0, 0], abs=30)  # the ring


def test_a_calibration_gives_the_true_direction(cli, colour_model, frame, tmp_path):
    save_camera(Camera("pinhole", 820, 410, 200, 200, 409.5, 104.5), tmp_path / "camera.yaml")
    command = "predict", frame, "--model", colour_model, "--stream", "--camera"
    line = json.loads(cli(*command, tmp_path / "camera.yaml").out)
    assert (line["left_deg"], line["up_deg"]) == pytest.approx((-45, 0))
    assert "aspect ratio" in cli(*command, "fpv").err


def test_depths_are_never_unknown_and_never_wrap(cli, colour_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with video_writer(tmp_path / "walk.mp4", 25) as write:
        for level in 0, 255:
            write(np.full((48, 64, 3), level, np.uint8))
    assert cli("predict", "walk.mp4", "--model", colour_model).code == 0
    depths = [np.unique(Image.open(path)).tolist() for path in sorted(tmp_path.glob("walk-hallway/range/*.png"))]
    assert Image.open(tmp_path / "walk-hallway/range/walk_000000.png").size == (41, 41)
    assert depths == [[1], [60000]] and len(list(Frames(tmp_path / "walk-hallway/overlay.mp4"))) == 2


def test_one_tasks_results_replace_all_of_the_others(cli, colour_model, frame, tmp_path):
    command = "predict", frame, "--out", tmp_path / "out"
    assert cli(*command, "--model", colour_model).code == 0 and cli(*command).code == 2
    assert cli(*command, "--overwrite").code == 0
    assert {path.name for path in (tmp_path / "out").glob("[!.]*")} == {"masks", "overlays", "gates.jsonl"}


def test_what_needs_gates_refuses_a_hallway_model(cli, colour_model, write_hallway, frame, tmp_path):
    recipe, out = tmp_path / "recipe.yaml", ("--out", tmp_path / "out")
    recipe.write_text(
        f"gates: square\nsources: {{self-labelled: {{count: 1, inputs: ['{frame}'], model: '{colour_model}'}}}}"
    )
    broken = write_hallway(tmp_path / "broken.onnx", gain=math.nan)
    for command, cause in [
        (("predict", frame, *out, "--model", colour_model, "--prelabels"), "--prelabels is for gate models"),
        (("predict", frame, *out, "--model", colour_model, "--opening", "1"), "--opening is for gate models"),
        (("predict", frame, *out, "--model", broken), "not finite"),
        (("predict", frame, "--stream", "--json"), "one of them"),
        (("eval", tmp_path, "--model", colour_model), "Give a gate detector"),
        (("data", "generate", recipe, *out), "Give a gate detector"),
    ]:
        result = cli(*command)
        assert result.code == 2 and cause in result.err and not (tmp_path / "out/masks").exists(), result.err
