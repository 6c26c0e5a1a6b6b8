import ctypes
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest

from gateseg import Detector
from gateseg.core.bundled import locate
from gateseg.deploy import int8, onnx_export
from gateseg.deploy.frames import frames_for
from gateseg.inference import backends
from gateseg.inference.engine_file import Engine
from gateseg.inference.model import LoadedModel
from gateseg.inference.openvino_session import ZERO_AFTER_RELU, _unsigned, has_openvino
from gateseg.inference.session import Session

openvino = pytest.mark.skipif(not has_openvino(), reason="OpenVINO is for x86-64")


@pytest.fixture(scope="module")
def frames():
    return frames_for(LoadedModel().info)


def masks(model, frames):
    session = Session(model.SerializeToString(), 1)
    return np.array([session.run(["mask"], {"image": frame[None]})[0] for frame in frames])


def test_every_convolution_is_int8_and_the_masks_stay(frames):
    model = int8.dequantise(onnx.load(locate("model", "general")))
    assert not [node for node in model.graph.node if "uantize" in node.op_type]
    exact = masks(model, frames)
    int8.quantise(model, frames)
    onnx.checker.check_model(model, full_check=True)
    makers = {name: node.op_type for node in model.graph.node for name in node.output}
    inputs = [makers[name] for node in model.graph.node if node.op_type == "Conv" for name in node.input[:2]]
    assert len(inputs) > 40 and set(inputs) == {"DequantizeLinear"}
    assert 0 < np.abs(masks(model, frames) - exact).sum() < 0.2 * exact.sum()


def test_weights_are_rounded_so_that_their_errors_cancel():
    rng = np.random.default_rng(0)
    inputs, weights = rng.normal(size=(500, 8)) @ rng.normal(size=(8, 72)), rng.uniform(-60, 60, (16, 72))
    ours, nearest = ((steps - weights) @ inputs.T for steps in (int8._round_weights(weights, inputs), weights.round()))
    assert ours.std() < 0.5 * nearest.std()


@openvino
def test_int8_runs_in_openvino_on_one_thread_and_as_it_does_in_onnx_runtime(frames, monkeypatch):
    fast = LoadedModel().backend
    monkeypatch.setattr(backends, "has_openvino", lambda: False)
    plain = LoadedModel().backend
    assert (fast.info.precision, fast.device, plain.device) == ("int8", "CPU, 1 thread", "CPU, 1 thread")
    assert fast.name.startswith("OpenVINO") and plain.name.startswith("ONNX Runtime")
    ours, theirs = (np.array([backend.run(frame) for frame in frames]) for backend in (fast, plain))
    assert np.abs(ours - theirs).sum() < 0.2 * theirs.sum()


def test_only_the_type_after_a_relu_is_changed_for_openvino():
    stored = locate("model", "general").read_bytes()
    before, after = (onnx.load_from_string(model).graph.initializer for model in (stored, _unsigned(stored)))
    changed = [(new.name, new.data_type) for old, new in zip(before, after, strict=True) if old != new]
    assert changed == [(ZERO_AFTER_RELU, onnx.TensorProto.UINT8)]


@openvino
def test_openvinos_telemetry_is_never_loaded():
    code = "import gateseg, sys; gateseg.Detector(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "openvino" in modules and not [name for name in modules if "telemetry" in name]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads glibc's signal stack")
def test_detectors_that_are_freed_leave_the_signal_stack_as_it_is():
    def signal_stack():
        ctypes.CDLL(None).sigaltstack(None, stack := (ctypes.c_size_t * 3)())
        return list(stack)

    first = Detector()
    before, second = signal_stack(), Detector()
    del first, second
    assert signal_stack() == before


def test_an_fp32_file_is_quantised_and_checked(built, cli, tmp_path):
    run = cli("export", built.fp32, "--precision=int8", "--data", built.dataset, "--tolerance=0.03", "--out", tmp_path)
    assert run.code == 0 and "whose score falls by" in run.out
    assert Detector(tmp_path / "detector.onnx").info == replace(Detector(built.fp32).info, precision="int8")


def test_a_model_that_int8_spoils_is_refused_and_a_build_keeps_fp32(built, cli, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(int8, "MAX_ACTIVATION", 1)
    run = cli("export", built.fp32, "--precision=int8", "--data", built.dataset, "--out", tmp_path)
    assert run.code == 2 and "score falls from" in run.err and not list(tmp_path.iterdir())

    def write_onnx(_, path, *rest):
        return Detector(Path(shutil.copy(built.fp32, path))).info, 0.0

    monkeypatch.setattr(onnx_export, "write_onnx", write_onnx)
    onnx_export.export_onnx(built.checkpoint, tmp_path / "kept.onnx", built.dataset)
    assert (tmp_path / "kept.onnx").read_bytes() == built.fp32.read_bytes()


def test_only_the_compact_detector_is_quantised(cli, tmp_path):
    run = cli("export", "general-large", "--precision=int8", "--out", tmp_path)
    assert run.code == 2 and "only for the compact" in run.err


@pytest.mark.parametrize("precision", [None, "fp16", "fp32"])
def test_the_same_file_builds_an_int8_engine_unless_another_is_asked_for(precision, cli, tmp_path):
    pytest.importorskip("tensorrt_rtx")
    asked = ["--precision", precision] if precision else []
    run = cli("export", "general", "--target", "rtx3090", *asked, "--out", tmp_path, "--json")
    assert run.code == 0, run.err
    assert Engine.load(tmp_path / "general.engine").info.precision.partition("+")[0] == (precision or "int8")
    assert Detector(tmp_path / "general.onnx").info.precision == (precision or "int8")
