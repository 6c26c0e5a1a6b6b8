import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import timm
import torch

from gateseg import Detector
from gateseg.core.bundled import bundled
from gateseg.core.files import checksum
from gateseg.data.store import Dataset
from gateseg.deploy.onnx_file import to_file
from gateseg.inference.engine_file import Engine, Origin
from gateseg.training.checkpoints import read_checkpoint

ROOT = Path(__file__).parents[2]
builds = pytest.mark.skipif(not find_spec("tensorrt_rtx"), reason="tensorrt-rtx is not installed")
no_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="this is what happens without a GPU")


@builds
def test_the_compact_checkpoint_becomes_an_fp16_engine(built, cli, tmp_path):
    command = "export", built.checkpoint, "--target", "rtx3090", "--out", tmp_path
    result = cli(*command, "--json").json
    assert (result["precision"], result["compute_capability"], result["attention_blocks"]) == ("fp16", "8.6", 0)
    assert 0 < result["difference"] <= 0.01

    half, full, engine = Detector(result["model"]), Detector(built.fp32), Engine.load(tmp_path / "detector.engine")
    image = Dataset(built.dataset)[0].image
    assert np.abs(half(image).mask - full(image).mask).mean() <= 0.002  # `full` has rounded weights
    assert engine.info == half.info and engine.info.gates == full.info.gates
    assert engine.origin.onnx_sha256 == checksum(half.path)
    assert str(ROOT).encode() not in half.path.read_bytes()
    again = cli(*command)
    assert again.code == 2 and "--overwrite" in again.err


@builds
@pytest.mark.parametrize("target", ["rtx3090", "rtx5090"])
def test_an_fp32_onnx_file_gives_an_fp16_engine_and_stays_as_it_is(built, cli, tmp_path, target):
    source = Path(shutil.copy(built.fp32, tmp_path))
    result = cli("export", source, "--target", target, "--out", tmp_path, "--json").json
    engine = Engine.load(source.with_suffix(".engine"))
    assert result["precision"] == engine.info.precision == "fp16" and 1e-5 < result["difference"] <= 0.01
    assert checksum(source) == checksum(built.fp32) == engine.origin.onnx_sha256
    assert str(tmp_path).encode() not in source.with_suffix(".engine").read_bytes()


@builds
def test_an_engine_has_the_precision_asked_for_or_is_refused(built, cli, tmp_path):
    full = cli("export", built.fp32, "--target", "rtx3090", "--precision", "fp32", "--out", tmp_path / "a", "--json")
    assert full.json["precision"] == "fp32"
    half = Path(cli("export", built.fp32, "--precision", "fp16", "--out", tmp_path / "b", "--json").json["model"])
    assert Detector(half).info.precision == "fp16" and half.stat().st_size < 0.6 * built.fp32.stat().st_size
    (tmp_path / "exact.yaml").write_text("{precision: fp32, compute_capability: 8.6}")
    run = cli("export", half, "--target", tmp_path / "exact.yaml", "--out", tmp_path / "c")
    assert run.code == 2 and "it is fp16" in run.err


def test_a_converted_file_never_replaces_its_source(built, cli, tmp_path):
    source = Path(shutil.copy(built.fp32, tmp_path))
    run = cli("export", source, "--precision", "fp16", "--out", tmp_path, "--overwrite")
    assert run.code == 2 and "another --out" in run.err and checksum(source) == checksum(built.fp32)


def test_an_onnx_file_whose_values_overflow_in_fp16_is_refused(built, cli, tmp_path):
    model = onnx.load(built.fp32)
    # The same function in fp32, with every weight in fp16's range: one layer's values grow, and the next undoes that.
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    index, first = next((i, node) for i, node in enumerate(model.graph.node) if node.op_type == "Conv")
    for name in first.input[1:]:
        weights[name].CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weights[name]) * 2**13, name))
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.float32(value), name) for name, value in (("up", 8), ("half", 2**-8))
    )
    steps = [("large", "up", "larger"), ("larger", "half", "smaller"), ("smaller", "half", first.output[0])]
    first.output[0] = "large"
    for *inputs, output in reversed(steps):
        model.graph.node.insert(index + 1, onnx.helper.make_node("Mul", inputs, [output]))
    onnx.save(model, tmp_path / "large.onnx")
    run = cli("export", tmp_path / "large.onnx", "--precision", "fp16", "--out", tmp_path / "out")
    assert run.code == 2 and "--precision fp32" in run.err and not list(tmp_path.glob("out/*.onnx"))


def test_a_checkpoint_alone_exports_and_its_paths_are_neither_read_nor_kept(built, cli, tmp_path):
    checkpoint, gone = read_checkpoint(built.checkpoint), "/cluster/someone"
    checkpoint["gateseg"]["format_version"], origin = 1, checkpoint["gateseg"]["provenance"]
    files = {"weights": f"{gone}/start.ckpt", "teacher": f"{gone}/teacher.ckpt"}
    checkpoint["hyper_parameters"] |= files
    origin |= {"dataset": f"{gone}/dataset", "settings": origin["settings"] | files}
    origin["gates"][0]["front"] = f"{gone}/front.png"
    torch.save(checkpoint, tmp_path / "copied.ckpt")
    run = cli("export", tmp_path / "copied.ckpt", "--out", tmp_path / "out", "--json")
    assert 0 < run.json["difference"] <= 0.001 and "shows little" not in run.err
    written = Path(run.json["model"]).read_bytes()
    assert not [path for path in (gone, tmp_path, ROOT, sys.prefix) if str(path).encode() in written]
    strict = cli("export", tmp_path / "copied.ckpt", "--out", tmp_path / "b", "--precision=fp16", "--tolerance=1e-5")
    assert strict.code == 2 and "differs from PyTorch" in strict.err


def test_notes_are_cleared_from_subgraphs_and_functions_too():
    note = onnx.helper.make_node("Relu", ["x"], ["y"], doc_string="/home/someone/net.py")
    onnx.helper.set_metadata_props(note, {"stack_trace": "/home/someone/net.py"})
    branch = onnx.helper.make_node("If", ["c"], ["y"], then_branch=onnx.helper.make_graph([note], "then", [], []))
    function = onnx.helper.make_function("ours", "f", ["x"], ["y"], [note], [])
    written = to_file(onnx.helper.make_model(onnx.helper.make_graph([branch], "g", [], []), functions=[function]), "{}")
    assert b"someone" not in written and written.count(b"Relu") == 2


def test_tensorrt_8_is_refused_at_once_with_the_fix(built, cli, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorrt", SimpleNamespace(__version__="8.6.2"))
    (tmp_path / "jetson.yaml").write_text("{compute_capability: native, library: tensorrt}")
    building = cli("export", built.fp32, "--target", tmp_path / "jetson.yaml", "--out", tmp_path / "out")
    Engine(memoryview(b"plan"), Detector(built.fp32).info, Origin("tensorrt", "10.3.0", "8.7", "")).save(
        tmp_path / "a.engine"
    )
    for run in building, cli("bench", "--model", tmp_path / "a.engine"):
        assert run.code == 2 and "TensorRT 8.6.2 is too old" in run.err and "JetPack 6.1" in run.err


@builds
def test_an_export_that_was_stopped_before_its_engine_goes_on_but_replaces_no_other_model(cli, tmp_path):
    command = "export", "general", "--target", "rtx3090", "--out", tmp_path
    (tmp_path / "general.onnx").write_text("another model")
    assert "--overwrite" in cli(*command).err and (tmp_path / "general.onnx").read_text() == "another model"
    shutil.copy(bundled("model")["general"], tmp_path)
    assert cli(*command).code == 0 and (tmp_path / "general.engine").exists()


@builds
def test_the_precision_is_the_graphs_and_not_its_labels(built, cli, tmp_path):
    model = onnx.load(built.fp32)
    model.metadata_props[0].value = model.metadata_props[0].value.replace('"fp32"', '"fp16"')
    onnx.save(model, tmp_path / "m.onnx")
    run = cli("export", tmp_path / "m.onnx", "--target", "rtx3090", "--out", tmp_path)
    assert run.code == 2 and "its graph is fp32" in run.err and not (tmp_path / "m.engine").exists()


@pytest.mark.parametrize("name", ["rtx2080", "rtx3090", "rtx4090", "rtx5090", "cpu", "native"])
def test_each_bundled_target_is_in_the_help(cli, name):
    assert name in bundled("target") and len(bundled("target")) == 6
    assert name in cli("export", "--help").out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--target", "rtx309"], "Did you mean 'rtx3090'"),
        (["--precision", "int4"], "'fp32', 'fp16' or 'int8'"),
        (["--tolerance", "1"], "it is copied as it is"),
        pytest.param(["--target", "native"], "no NVIDIA GPU", marks=[builds, no_gpu]),
    ],
)
def test_what_cannot_be_done_writes_nothing(built, cli, tmp_path, options, message):
    run = cli("export", built.fp32, "--out", tmp_path, *options)
    assert run.code == 2 and message in run.err
    assert not list(tmp_path.iterdir())


@builds
def test_a_gpu_that_cannot_be_built_for_ahead_of_time_is_sent_to_native(built, cli, tmp_path):
    (tmp_path / "orin.yaml").write_text("compute_capability: 8.7")
    run = cli("export", built.checkpoint, "--target", tmp_path / "orin.yaml", "--out", tmp_path)
    assert run.code == 2 and "8.6, 8.9" in run.err and "--target native" in run.err


def test_a_missing_tensorrt_names_its_extra(built, cli, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorrt_rtx", None)
    run = cli("export", built.checkpoint, "--target", "rtx3090", "--out", tmp_path)
    assert run.code == 2 and "pip install '.[tensorrt-rtx]'" in run.err


def test_weights_that_overflow_in_fp16_are_refused(built, cli, tmp_path):
    checkpoint = read_checkpoint(built.checkpoint)
    weights = checkpoint["state_dict"]
    # The same function in fp32: the first convolution grows a million times, and its normalisation undoes that.
    convolution = next(key for key in weights if weights[key].ndim == 4 and key.endswith(".0.weight"))
    norm = convolution.removesuffix("0.weight") + "1."
    for key, factor in (convolution, 1e6), (norm + "running_mean", 1e6), (norm + "running_var", 1e12):
        weights[key] *= factor
    torch.save(checkpoint, tmp_path / "large.ckpt")
    run = cli("export", tmp_path / "large.ckpt", "--precision", "fp16", "--out", tmp_path / "out")
    assert run.code == 2 and "by nan" in run.err and "--precision fp32" in run.err
    assert not (tmp_path / "out").exists()


@builds
def test_another_timm_encoder_trains_from_a_file_and_becomes_an_engine(built, cli, tmp_path):
    torch.save(timm.create_model("resnet18").state_dict(), tmp_path / "resnet.pth")
    model = "--model.network=resnet18", f"--model.weights={tmp_path / 'resnet.pth'}", "--model.size=[96,64]"
    short = "--trainer.max_steps=3", "--trainer.limit_val_batches=1", "--data.batch_size=4"
    assert cli("train", built.dataset, "--out", tmp_path, *model, *short).code == 0
    (tmp_path / "resnet.pth").unlink()  # the checkpoint is enough from here on
    result = cli("export", tmp_path / "detector.ckpt", "--target", "rtx2080", "--out", tmp_path, "--json").json
    assert (result["network"], result["precision"], result["compute_capability"]) == ("resnet18", "fp16", "7.5")
    assert Detector(result["model"])(np.zeros((90, 160, 3), np.uint8)).mask.shape == (32, 48)


@builds
def test_the_scripts_share_a_default_engine(built, tmp_path):
    def script(name, *args):
        command = [sys.executable, ROOT / "export" / name, *args]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert "build_engine.py" in script("benchmark.py").stderr
    assert script("build_engine.py", shutil.copy(built.fp32, tmp_path)).returncode == 0
    run = script("benchmark.py", "--frames=3")
    assert "runs/swinv2-b-engine/detector." in run.stdout + run.stderr and "no such file" not in run.stderr
