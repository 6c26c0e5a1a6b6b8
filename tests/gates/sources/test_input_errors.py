import json
from base64 import b64encode

import cv2
import numpy as np
import pytest

from gateseg.core.config import validate
from gateseg.core.errors import InputError
from gateseg.data.recipe import Recipe
from gateseg.io.labels import labelme
from gateseg.io.labels.finding import read_labels


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_an_image_listed_alone_and_through_its_folder_is_refused(tmp_path, dtype):
    cv2.imwrite(str(tmp_path / "a.png"), np.full((48, 64, 3), np.iinfo(dtype).max // 2, dtype))
    section = {"count": 2, "inputs": [str(tmp_path), str(tmp_path / "a.png")]}
    recipe = validate(Recipe, {"sources": {"recordings": section}}, "recipe")
    with pytest.raises(InputError, match=r"a\.png twice"):
        recipe.sources["recordings"].plan(recipe.context("recordings"))


def test_a_labelme_mask_over_the_limit_is_not_called_damaged(tmp_path, monkeypatch):
    mask = b64encode(cv2.imencode(".png", np.ones((20, 20), np.uint8))[1]).decode()
    shape = {"label": "gate", "points": [[0, 0], [19, 19]], "shape_type": "mask", "mask": mask}
    (tmp_path / "a.json").write_text(json.dumps({"shapes": [shape]}))
    monkeypatch.setattr(labelme, "MAX_PIXELS", 100)
    with pytest.raises(InputError, match="larger than the limit"):
        read_labels(tmp_path / "a.json", tmp_path, "frame")
