import json
import shutil
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import reduce
from pathlib import Path

import numpy as np
import onnx
import psutil
import pytest

from gateseg import Camera, Detector, InputError, Pilot
from gateseg.core.files import checksum
from gateseg.deploy import latency
from gateseg.deploy.latency import has_spare_core, percentiles
from gateseg.deploy.parity import find_reference
from gateseg.gates import detected
from gateseg.inference.engine_file import Engine, Origin
from gateseg.inference.model import LoadedModel
from gateseg.racing.pilot import benchmark


def test_percentiles_are_in_milliseconds():
    assert percentiles(np.arange(101) / 1000) == {"p50_ms": 50, "p99_ms": 99}


def test_the_budget_sets_the_exit_code(cli):
    within, over = (cli("bench", "--policy=none", "--frames=5", f"--budget-ms={ms}", "--json") for ms in (1e6, 0))
    assert (within.code, over.code) == (0, 1)
    assert within.json["frames"] == 5 and list(within.json["stages"]) == ["resize", "network", "gates", "total"]
    assert within.json["p99_ms"] == within.json["stages"]["total"]["p99_ms"]


@pytest.mark.skipif(not has_spare_core(), reason="a load needs a second core")
def test_the_budget_holds_under_load_too(cli, monkeypatch):
    @contextmanager
    def slowed():
        monkeypatch.setattr(latency, "percentiles", lambda _: {"p50_ms": 1e7, "p99_ms": 1e7})
        yield

    monkeypatch.setattr(latency, "busy_core", slowed)
    run = cli("bench", "--frames=3", "--budget-ms=1e6", "--json")
    assert run.code == 1 and run.json["p99_ms"] < 1e6 < run.json["under_load"]["p99_ms"]


def test_the_load_is_a_process_that_ends_with_the_timing():
    before = set(psutil.Process().children())
    with latency.busy_core():
        (load,) = set(psutil.Process().children()) - before
    assert not load.is_running()


def test_the_timed_frames_have_gates_whose_poses_are_solved(monkeypatch):
    poses = []
    monkeypatch.setattr(detected, "solve_pose", lambda *args: poses.append(args))
    detector = Detector()
    stages = detector.stages().values()
    for frame in latency.camera_frames(detector):
        assert reduce(lambda value, stage: stage(value), stages, frame).shape == (128, 128)
    assert len(poses) >= 5


def test_a_policy_is_timed_too_on_frames_of_its_cameras_shape(cli, write_policy, tmp_path):
    camera = asdict(Camera.load("fpv").resized((640, 480)))
    run = cli("bench", "--policy", write_policy(tmp_path / "mine.onnx", camera=camera), "--frames=5", "--json")
    assert list(run.json["stages"]) == ["resize", "network", "gates", "mask", "policy", "total"]
    assert (run.json["policy"], run.json["frame_size"]) == ("mine.onnx", [1280, 960])


def test_only_the_default_policy_is_left_out_when_it_does_not_suit(policy_file):
    model = LoadedModel()
    assert isinstance(benchmark(model), Pilot)
    model.info = replace(model.info, gates=[{"shape": "rectangle", "opening": [1, 1], "measured": True}])
    assert isinstance(benchmark(model), Detector)
    with pytest.raises(InputError, match="1 x 1 m"):
        benchmark(model, str(policy_file))


def test_parity_is_checked_on_frames_with_gates(built, cli):
    run = cli("bench", "--model", built.model, "--reference", built.model, "--frames=3", "--json")
    assert run.json["parity"]["difference"] == 0 and run.json["parity"]["peak_confidence"] > 0.5


@pytest.mark.parametrize("factor", [1.2, np.nan])
def test_a_wrong_model_is_not_timed(built, cli, tmp_path, factor):
    model = onnx.load(built.fp32)
    (unfold,) = (node for node in model.graph.node if node.op_type == "DepthToSpace")
    (head,) = (node for node in model.graph.node if unfold.input[0] in node.output)
    (weight,) = (tensor for tensor in model.graph.initializer if tensor.name == head.input[1])
    weight.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weight) * factor, weight.name))
    onnx.save(model, tmp_path / "wrong.onnx")
    run = cli("bench", "--model", tmp_path / "wrong.onnx", "--reference", built.fp32)
    assert run.code == 2 and "not timed" in run.err and not run.out


def test_an_engine_is_checked_against_the_very_model_it_came_from(built, tmp_path):
    engine, beside = tmp_path / "a.engine", tmp_path / "a.onnx"
    origin = Origin("tensorrt", "10.3.0", "8.7", checksum(built.model))
    Engine(memoryview(b"plan"), Detector(built.model).info, origin).save(engine)
    with pytest.raises(InputError, match=r"a\.onnx is not there.*--reference"):
        find_reference(engine)
    assert find_reference(engine, built.model) == built.model
    shutil.copy(built.model, beside)
    assert find_reference(engine) == beside
    beside.write_bytes(b"a later export")
    with pytest.raises(InputError, match="is another model"):
        find_reference(engine)


def test_the_gpu_script_runs_with_only_torch_timm_and_lightning():
    absent = "cv2 numba pydantic onnx onnxscript onnxruntime pyarrow albumentations av typer tensorrt_rtx"
    absent += " gateseg.core.progress"  # for rich, which Lightning itself imports wherever it is installed
    script = Path(__file__).parents[2] / "benchmarks" / "gpu.py"
    code = (
        f"import runpy, sys; sys.modules.update(dict.fromkeys({absent.split()}));"
        f"runpy.run_path({str(script)!r}, run_name='__main__')"
    )
    run = subprocess.run([sys.executable, "-c", code, "--smoke", "--json"], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    result = json.loads(run.stdout)
    assert 0 < result["eager_fp16"]["difference"] < 0.01 and result["compiled_fp16_graph"]["difference"] < 1e-4
    assert 0 < result["eager_fp16"]["gate_difference"] < 0.01
    assert result["training"]["loss"][1] != result["training"]["loss"][0]
    assert "not installed" in result["tensorrt_fp16"]["skipped"]
