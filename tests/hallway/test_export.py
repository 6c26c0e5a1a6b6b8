import shutil
from pathlib import Path

import pytest

from gateseg.core.bundled import locate
from gateseg.core.files import checksum
from gateseg.inference.engine_file import Engine


def test_the_bundled_model_gives_an_fp16_engine_and_stays_as_it_is(cli, tmp_path):
    pytest.importorskip("tensorrt_rtx")
    source = Path(shutil.copy(locate("model", "hallway"), tmp_path))
    result = cli("export", source, "--target", "rtx4090", "--out", tmp_path, "--json").json
    engine = Engine.load(source.with_suffix(".engine"))
    assert result["precision"] == engine.info.precision == "fp16" and 1e-5 < result["difference"] <= 0.01
    assert checksum(source) == checksum(locate("model", "hallway")) == engine.origin.onnx_sha256
    assert str(tmp_path).encode() not in source.with_suffix(".engine").read_bytes()
