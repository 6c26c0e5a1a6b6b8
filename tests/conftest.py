import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

from gateseg.cli.main import main

sys.path.insert(0, str(Path(__file__).parent / "helpers"))
pytest.register_assert_rewrite("output_checks")
settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real pictures and calibrations, which is no part of the project."""
    if "GATESEG_REAL_DATA" not in os.environ:
        pytest.skip("GATESEG_REAL_DATA is not set")
    return Path(os.environ["GATESEG_REAL_DATA"])


@pytest.fixture
def cli(capsys):
    """Run a command in this process. The result has `code`, `out`, `err` and, with --json, `json`."""

    def run(*args):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(arg) for arg in args])
        out, err = capsys.readouterr()
        parsed = json.loads(out) if "--json" in args and out else None
        return SimpleNamespace(code=stop.value.code or 0, out=out, err=err, json=parsed)

    return run


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """A small build, not to be changed: `recipe`, `out`, `dataset`, `checkpoint`, `model`, `fp32`, `result`."""
    from gateseg.data.recipe import Recipe
    from gateseg.deploy.targets import export
    from gateseg.gates.build import build

    folder = tmp_path_factory.mktemp("built")
    recipe, out = folder / "recipe.yaml", folder / "run"
    recipe.write_text(
        "gates: square\ncamera: fpv\nsize: 128\nsources: {composites: {count: 800}}\n"
        "train: {size: 128, crop: 96, epochs: 4}\n"
    )
    result = build(Recipe.load(recipe), out)
    files = {"dataset": out / "dataset", "checkpoint": out / "detector.ckpt", "model": out / "detector.onnx"}
    files["fp32"] = Path(export(files["model"], folder / "fp32", precision="fp32")["model"])
    return SimpleNamespace(recipe=recipe, out=out, result=result, **files)


@pytest.fixture(scope="session")
def write_policy():
    """Return a function that writes a small untrained pixel policy with memory. Keywords replace fields of its race."""
    from dataclasses import asdict

    import numpy as np
    from onnx import TensorProto, helper, numpy_helper
    from onnx_files import save_graph

    from gateseg.geometry.camera import Camera
    from gateseg.geometry.tracks import Track
    from gateseg.racing.policy_file import PolicyInfo
    from gateseg.racing.sim.airframe import Airframe

    race = {
        "track": Track.load("figure8").model_dump(mode="json"),
        "airframe": Airframe.load("kingfisher").record(),
        "camera": asdict(Camera.load("fpv")),
        "tilt_deg": 30.0,
        "video_delay": 0.033,
        "command_delay": 0.01,
    }

    def write(path, sight="mask", bias=0.0, **changes):
        rng, hidden = np.random.default_rng(0), 8
        weights = {
            "inward": np.vstack([rng.normal(0, 1e-4, (84 * 84, hidden)), rng.normal(0, 0.2, (12 + hidden, hidden))]),
            "outward": rng.normal(0, 0.2, (hidden, 4)),
            "bias": np.broadcast_to(bias, 4),
        }
        nodes = [
            helper.make_node("Cast", [sight], ["floats"], to=TensorProto.FLOAT),
            helper.make_node("Flatten", ["floats"], ["pixels"]),
            helper.make_node("Concat", ["pixels", "actions", "memory"], ["features"], axis=1),
            helper.make_node("MatMul", ["features", "inward"], ["sums"]),
            helper.make_node("Tanh", ["sums"], ["next_memory"]),
            helper.make_node("Gemm", ["next_memory", "outward", "bias"], ["logits"]),
            helper.make_node("Tanh", ["logits"], ["action"]),
        ]

        def floats(**widths):
            return [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["N", n]) for name, n in widths.items()]

        picture = helper.make_tensor_value_info(sight, TensorProto.UINT8, ["N", 1, 84, 84])
        tensors = [numpy_helper.from_array(array.astype(np.float32), name) for name, array in weights.items()]
        inputs, outputs = [picture, *floats(actions=12, memory=hidden)], floats(action=4, next_memory=hidden)
        graph = helper.make_graph(nodes, "policy", inputs, outputs, tensors)
        return save_graph(path, graph, json.dumps(asdict(PolicyInfo(race | changes))))

    return write


@pytest.fixture(scope="session")
def policy_file(write_policy, tmp_path_factory):
    """That policy, for `figure8`, `kingfisher` and `fpv`."""
    return write_policy(tmp_path_factory.mktemp("policy") / "policy.onnx")
