"""Make a build of `general` or `general-large` the bundled detector: `python scripts/bundle_general.py RUN`."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

from gateseg.deploy.onnx_export import export_onnx
from gateseg.deploy.onnx_file import to_file
from gateseg.training.checkpoints import read_checkpoint

BUNDLED = Path(__file__).parents[1] / "gateseg/bundled"
# A detector for any design meets many look-alikes, so it must be this sure, in logits, that there is a gate at all.
PRESENCE_MARGIN = 2.0
MIN_QUANTISED_WEIGHTS = 20_000


def bundle_compact(full: dict) -> None:
    """Write the checkpoint that builds start from, in fp16 and without the optimiser's state, and its model."""
    weights = {key: value.half() if value.ndim > 1 else value for key, value in full["state_dict"].items()}
    slim = {"state_dict": weights, "hyper_parameters": full["hyper_parameters"], "gateseg": full["gateseg"]}
    torch.save(slim, BUNDLED / "general.ckpt")
    with TemporaryDirectory() as scratch:
        weights["network.decoder.margin"] = torch.tensor(PRESENCE_MARGIN)
        torch.save(slim, Path(scratch, "general.ckpt"))
        export_onnx(Path(scratch, "general.ckpt"), BUNDLED / "general.onnx")


def bundle_large(exported: Path) -> None:
    """Write the model with its weights stored as int8. Runtimes fold them back to fp32 as they load it."""
    model = onnx.load(exported)
    graph, restoring = model.graph, []
    for tensor in [tensor for tensor in graph.initializer if np.prod(tensor.dims) >= MIN_QUANTISED_WEIGHTS]:
        name, weights = tensor.name, numpy_helper.to_array(tensor)
        scales = np.abs(weights).max(tuple(range(1, weights.ndim)), keepdims=True).clip(1e-12) / 127
        tensor.CopyFrom(numpy_helper.from_array((weights / scales).round().astype(np.int8), f"{name}/int8"))
        graph.initializer.append(numpy_helper.from_array(scales, f"{name}/scales"))
        # Not DequantizeLinear, which asks a runtime for int8 arithmetic
        restoring.append(helper.make_node("Cast", [f"{name}/int8"], [f"{name}/steps"], to=onnx.TensorProto.FLOAT))
        restoring.append(helper.make_node("Mul", [f"{name}/steps", f"{name}/scales"], [name]))
    nodes = [*restoring, *graph.node]
    del graph.node[:]
    graph.node.extend(nodes)
    (BUNDLED / "general-large.onnx").write_bytes(to_file(model, model.metadata_props[0].value))


if __name__ == "__main__":
    run = Path(sys.argv[1])
    checkpoint = read_checkpoint(run / "detector.ckpt")
    if checkpoint["hyper_parameters"]["network"] == "compact":
        bundle_compact(checkpoint)
    else:
        bundle_large(run / "detector.onnx")
