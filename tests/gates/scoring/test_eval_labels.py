"""`eval` labels frames as an import does."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

from gateseg.gates.scoring.evaluate import evaluate
from gateseg.gates.scoring.frame_sets import open_sets
from gateseg.geometry.raster import rasterise
from gateseg.io.images import save_image

CUT = np.array([[0.0, 20], [60, 20], [60, 80], [0, 80]])


@pytest.fixture
def frames(tmp_path):
    """A gate that the left border cuts in a, none in b, and no row for c and d."""
    for name in "abcd":
        save_image(tmp_path / "frames" / f"{name}.png", np.full((100, 200, 3), 200 * (name == "a"), np.uint8))
    (tmp_path / "frames" / "corners.csv").write_text(f"a.png,{','.join(map(str, CUT.ravel()))}\nb.png")
    return tmp_path / "frames"


def perfect(image):
    """Draw the three sides that are in the picture, and infer the corners that are not."""
    gates = [SimpleNamespace(corners=CUT - [[15, 0], [0, 0], [0, 0], [15, 0]])] * bool(image.any())
    return SimpleNamespace(mask=rasterise(CUT, (200, 100), 3) * len(gates), gates=gates)


@pytest.mark.parametrize(("rest_negative", "images"), [(False, 2), (True, 4)])
def test_a_folder_and_its_import_score_alike(frames, cli, tmp_path, rest_negative, images):
    cli("data", "import", frames, "--out", tmp_path / "dataset")
    folder, dataset = (
        evaluate(perfect, *open_sets(path, rest_negative=rest_negative)).figures() | {"name": ""}
        for path in (frames, tmp_path / "dataset")
    )
    assert folder == dataset
    assert (folder["images"], folder["edge_f1"], folder["corner_error_px"]) == (images, 1, 0)


def test_eval_takes_the_options_of_an_import(frames, cli, tmp_path):
    result = cli("eval", frames, "--json")
    assert result.json["images"] == 2 and "2 frames are unlabelled" in result.err
    assert cli("eval", frames, "--rest-negative", "--json").json["images"] == 4
    (tmp_path / "l.json").write_text(json.dumps({"c.png": [CUT.ravel().tolist()]}))
    result = cli("eval", frames, "--labels", tmp_path / "l.json", "--json").json
    assert (result["images"], result["gates"]) == (1, 1)
    (frames / "corners.csv").write_text("")
    assert "no labelled frames" in cli("eval", frames).err
