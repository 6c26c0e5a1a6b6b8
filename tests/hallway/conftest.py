import sys
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx_files import save_graph

from gateseg.hallway.steering import Steering
from gateseg.inference.model_info import INPUT, OUTPUT, ModelInfo

sys.path.insert(0, str(Path(__file__).parents[1] / "flight"))  # for the simulated flight controllers


@pytest.fixture(scope="session")
def write_hallway():
    """Return a function that writes a hallway model whose maps are the image's red, green, blue and red again.

    Its camera is a 4:3 pinhole, 90 degrees across. Keywords replace fields of its metadata.
    """
    camera = {"model": "pinhole", "width": 640, "height": 480, "fx": 320, "fy": 320, "cx": 319.5, "cy": 239.5}

    def write(path, gain=1.0, **changes):
        mix = np.eye(3, dtype=np.float32)[[0, 1, 2, 0], :, None, None] * np.float32(gain / 255)
        nodes = [
            helper.make_node("Cast", [INPUT], ["floats"], to=TensorProto.FLOAT),
            helper.make_node("Transpose", ["floats"], ["planes"], perm=[0, 3, 1, 2]),
            helper.make_node("Conv", ["planes", "mix"], ["maps"]),
            helper.make_node("Resize", ["maps", "", "", "shape"], [OUTPUT], mode="linear"),
        ]
        graph = helper.make_graph(
            nodes,
            "hallway",
            [helper.make_tensor_value_info(INPUT, TensorProto.UINT8, [1, 96, 128, 3])],
            [helper.make_tensor_value_info(OUTPUT, TensorProto.FLOAT, [1, 4, 41, 41])],
            [numpy_helper.from_array(mix, "mix"), numpy_helper.from_array(np.array([1, 4, 41, 41]), "shape")],
        )
        info = ModelInfo("colours", 128, 96, "fp32", **{"task": "hallway", "camera": camera} | changes)
        return save_graph(path, graph, info.to_json())

    return write


@pytest.fixture(scope="session")
def colour_model(write_hallway, tmp_path_factory):
    """That model."""
    return write_hallway(tmp_path_factory.mktemp("hallway") / "colours.onnx")


@pytest.fixture
def greedy(monkeypatch):
    """Make steering take the best bin, and list the goal and the distance that each choice is given."""
    asked = []

    def choose(steering, maps, goal, metres):
        asked.append((goal, metres))
        return steering.directions.reshape(-1, 3)[maps[0].argmax()]

    monkeypatch.setattr(Steering, "__init__", lambda self, directions: setattr(self, "directions", directions))
    monkeypatch.setattr(Steering, "reset", lambda self: None)
    monkeypatch.setattr(Steering, "choose", choose)
    return asked
