import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from gateseg import Detector, InputError
from gateseg.data.store import Dataset
from gateseg.deploy.targets import export
from gateseg.inference.engine_file import Engine, Origin
from gateseg.inference.model_info import ModelInfo
from gateseg.inference.tensorrt_backend import check_gpu

ORIGIN = Origin("tensorrt", "10.3.0", "8.7", "0" * 64, "Orin")
STORED = Engine(memoryview(b"plan" * 100), ModelInfo("compact", 64, 32, "fp16", gates=[{"shape": "round"}]), ORIGIN)


def gpu(test):
    return pytest.mark.gpu(pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")(test))


@pytest.fixture(scope="module")
def ahead(built, tmp_path_factory):
    """A real engine for an RTX 3090."""
    pytest.importorskip("tensorrt_rtx")
    return Path(export(built.model, tmp_path_factory.mktemp("ahead"), "rtx3090")["engine"])


@pytest.fixture(scope="module")
def native(built, tmp_path_factory):
    return Path(export(built.checkpoint, tmp_path_factory.mktemp("native"), "native")["engine"])


def test_the_file_starts_with_the_plan_and_carries_the_metadata(tmp_path):
    STORED.save(tmp_path / "a.engine")
    assert (tmp_path / "a.engine").read_bytes().startswith(b"plan" * 100 + b"{")
    assert Engine.load(tmp_path / "a.engine") == STORED


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: b"", "damaged"),
        (lambda data: data[:-1], "damaged"),
        (lambda data: data[:400], "not a gateseg engine"),  # a bare plan, as trtexec writes
        (lambda data: b"P" + data[1:], "damaged"),
        (lambda data: data.replace(b'"tensorrt"', b'"tempfile"'), "damaged"),  # it must not choose what is imported
        (lambda data: data.replace(b'{"format_version": 1', b'{"format_version": 2'), "Upgrade gateseg"),
    ],
)
def test_a_spoilt_file_is_refused(tmp_path, spoil, message):
    path = tmp_path / "a.engine"
    STORED.save(path)
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(InputError, match=message):
        Detector(path)


def test_an_engine_is_known_under_any_name_and_asks_for_its_tensorrt(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    STORED.save(tmp_path / "model.bin")
    with pytest.raises(InputError, match=r"model\.bin: .*pip install '\.\[tensorrt\]'"):
        Detector(tmp_path / "model.bin")


def test_another_version_says_how_to_rebuild(ahead, tmp_path):
    engine = Engine.load(ahead)
    replace(engine, origin=replace(engine.origin, version="0.9")).save(tmp_path / "old.engine")
    with pytest.raises(InputError, match=r"tensorrt_rtx 0\.9, but this is .* export .*old\.onnx --target native"):
        Detector(tmp_path / "old.engine")


def test_another_gpu_says_how_to_rebuild():
    check_gpu(Path("a.engine"), ORIGIN, "Orin", "8.7")
    with pytest.raises(InputError, match=r"8\.7, but this RTX 4090 has 8\.9.* export a\.onnx --target native"):
        check_gpu(Path("a.engine"), ORIGIN, "RTX 4090", "8.9")


def test_only_tensorrt_rtx_engines_move_between_cards_of_one_capability():
    check_gpu(Path("a.engine"), replace(ORIGIN, library="tensorrt_rtx"), "Other", "8.7")
    with pytest.raises(InputError, match=r"another model of GPU, Orin, not Other.*--target native"):
        check_gpu(Path("a.engine"), ORIGIN, "Other", "8.7")


@pytest.mark.skipif(torch.cuda.is_available(), reason="this is what happens without a GPU")
def test_without_a_gpu_it_stops_and_has_not_imported_torch(ahead):
    assert ahead.with_suffix(".onnx").exists()  # it could fall back to this, and must not
    code = (
        "import sys; sys.modules['torch'] = None; from gateseg.cli.main import main;"
        f"main(['bench', '--model', {str(ahead)!r}])"
    )
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert run.returncode == 2 and "no NVIDIA GPU" in run.stderr and not run.stdout


@gpu
def test_each_frame_gets_its_own_mask_from_any_thread(built, native):
    images = [Dataset(built.dataset)[index].image for index in range(0, 64, 4)]
    on_gpu, on_cpu = Detector(native), Detector(built.model)
    with ThreadPoolExecutor(4) as pool:
        detections = list(pool.map(on_gpu, images))
    for image, detection in zip(images, detections, strict=True):
        assert np.abs(detection.mask - on_cpu(image).mask).max() < 0.02


@gpu
def test_bench_checks_and_then_reports_compute_time(native, cli):
    result = cli("bench", "--model", native, "--frames=50", "--json").json
    assert result["parity"]["difference"] < 0.02 and result["backend"].startswith("tensorrt")
    assert result["compute"].keys() == result["stages"]["total"].keys()


@gpu
def test_a_plan_that_tensorrt_rejects_says_how_to_rebuild(native, tmp_path):
    replace(Engine.load(native), plan=memoryview(bytes(4096))).save(tmp_path / "a.engine")
    with pytest.raises(InputError, match=r"could not load it.*--target native"):
        Detector(tmp_path / "a.engine")
