import onnx
import pytest
from onnx import helper

from gateseg.core.bundled import bundled
from gateseg.inference.onnx_checksum import is_damaged, with_checksum

MODEL = helper.make_model(helper.make_graph([], "network", [], [])).SerializeToString()


def test_any_flipped_bit_of_the_model_breaks_the_seal():
    whole = with_checksum(MODEL)
    assert not is_damaged(whole) and not is_damaged(MODEL)
    for bit in range(8 * len(MODEL)):
        damaged = bytearray(whole)
        damaged[bit // 8] ^= 1 << bit % 8
        assert is_damaged(bytes(damaged))


@pytest.mark.parametrize("path", [*bundled("model").values(), *bundled("policy").values()], ids=lambda path: path.stem)
def test_a_bundled_model_with_one_wrong_weight_is_named(cli, tmp_path, path):
    model = bytearray(path.read_bytes())
    assert not is_damaged(bytes(model))
    model[len(model) // 2] ^= 1
    (tmp_path / "copy.onnx").write_bytes(model)
    result = cli("bench", "--model", tmp_path / "copy.onnx")
    assert result.code == 2 and "copy.onnx: damaged" in result.err


def test_another_tool_may_edit_a_sealed_model():
    model = onnx.load_from_string(with_checksum(MODEL))
    assert model.graph.name == "network"
    model.graph.name = "edited"
    assert not is_damaged(model.SerializeToString())


def test_a_checkpoint_with_one_wrong_weight_is_named(cli, tmp_path):
    checkpoint = bytearray(bundled("checkpoint")["general"].read_bytes())
    checkpoint[len(checkpoint) // 2] ^= 1
    (tmp_path / "copy.ckpt").write_bytes(checkpoint)
    result = cli("export", tmp_path / "copy.ckpt", "--out", tmp_path / "out")
    assert result.code == 2 and "copy.ckpt: not a gateseg checkpoint, or a damaged one" in result.err
