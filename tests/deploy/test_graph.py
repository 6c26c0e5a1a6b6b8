"""Full-size SwinV2-B, from PyTorch to fp16, ONNX and an engine."""

from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import torch

from gateseg.deploy.graph import Deployed, HalfOnCpu, for_speed, to_onnx
from gateseg.deploy.targets import export
from gateseg.gates.training.networks import build_network
from gateseg.inference.backends import open_backend
from gateseg.inference.model_info import ModelInfo
from gateseg.training.swin import randomise_attention


@pytest.fixture(scope="module", params=[(256, 256), (384, 288)], ids=["square", "padded"])
def swin(request, tmp_path_factory):
    torch.manual_seed(0)
    width, height = request.param
    network = randomise_attention(build_network("swinv2-b", request.param)).eval().requires_grad_(False)
    image = torch.randint(0, 256, (1, height, width, 3), dtype=torch.uint8)
    fast, path = for_speed(network, "fp16"), tmp_path_factory.mktemp("swin") / "swin.onnx"
    path.write_bytes(to_onnx(fast, ModelInfo("swinv2-b", width, height, "fp16")))
    yield SimpleNamespace(
        network=network, fast=fast, path=path, image=image, mask=Deployed(network)(image)["mask"][0, 0].numpy()
    )
    path.unlink()


def test_fp16_is_within_a_hundredth_of_fp32(swin):
    with HalfOnCpu():
        rounded = swin.fast(swin.image)["mask"][0, 0].numpy()
    exported = open_backend(swin.path).run(swin.image[0].numpy())
    gaps = [np.abs(mask - swin.mask).max() for mask in (rounded, exported)]
    print("largest differences, rounded at each step and in ONNX Runtime:", *gaps)
    assert np.max(gaps) < 0.01  # and so no NaN


@pytest.mark.parametrize("part", ["cpb_mlp.2.weight", "logit_scale"])
def test_that_comparison_would_notice_wrong_attention(swin, part):
    broken = {f"network.{name}": 0 * weight for name, weight in swin.network.named_parameters() if name.endswith(part)}
    mask = torch.func.functional_call(Deployed(swin.network), broken, swin.image)["mask"][0, 0].numpy()
    assert np.abs(mask - swin.mask).max() > 0.05


def test_every_node_depends_on_the_input_and_every_shape_is_static(swin):
    graph = onnx.load(swin.path).graph
    live = {"image"}
    for node in graph.node:
        assert live.intersection(node.input), f"{node.name} ignores the input"
        live.update(node.output)
    assert not {"Shape", "Size"} & {node.op_type for node in graph.node}
    shapes = [[dim.dim_value for dim in end.type.tensor_type.shape.dim] for end in (*graph.input, *graph.output)]
    assert shapes == [list(swin.image.shape), [1, 1, *swin.mask.shape], [1, 16, 4, 2], [1, 16], [1, 16, 4], [1, 16, 7]]


def test_a_padded_swin_converted_from_its_fp32_file_has_no_nan_and_all_attention_fused(tmp_path):
    pytest.importorskip("tensorrt_rtx")
    torch.manual_seed(0)
    name, size = "swinv2_tiny_window8_256", (160, 96)
    network = randomise_attention(build_network(name, size))
    (tmp_path / "swin.onnx").write_bytes(to_onnx(for_speed(network, "fp32"), ModelInfo(name, *size, "fp32")))
    result = export(tmp_path / "swin.onnx", tmp_path, "rtx3090")
    print(result)
    assert result["precision"] == "fp16" and 0 < result["difference"] < 0.01
    assert result["attention_blocks"] == result["fused_attention_blocks"] == 12


def test_the_rtx3090_engine_has_all_attention_fused(swin, cli):
    pytest.importorskip("tensorrt_rtx")
    result = cli("export", swin.path, "--target", "rtx3090", "--out", swin.path.parent, "--json").json
    print(result)
    assert (result["precision"], result["compute_capability"]) == ("fp16", "8.6")
    assert (result["attention_blocks"], result["fused_attention_blocks"]) == (24, 24)
    swin.path.with_suffix(".engine").unlink()
