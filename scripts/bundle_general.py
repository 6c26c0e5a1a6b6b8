"""Make a build of `general` or `general-large` the bundled detector: `python scripts/bundle_general.py RUN`."""

import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import onnx
import onnx_ir
import torch
from onnx_ir.passes.common import DeduplicateHashedInitializersPass

from gateseg.deploy.graph import serialise
from gateseg.deploy.onnx_export import write_onnx
from gateseg.deploy.onnx_file import to_file
from gateseg.deploy.stored_weights import compress
from gateseg.gates.training.ensemble import Ensemble, Member
from gateseg.inference.backends import OnnxBackend
from gateseg.inference.model_info import INPUT
from gateseg.training.checkpoints import read_checkpoint
from gateseg.training.module import Segmenter

BUNDLED = Path(__file__).parents[1] / "gateseg/bundled"
# A detector for any design meets many look-alikes, so it must be this sure, in logits, that there is a gate at all.
PRESENCE_MARGIN = 2.0
# Each member of `general-large`: its network, its input's side, and whether it sees the frame mirrored
LARGE_VIEWS = ("large", 256, False), ("large", 320, True), ("compact", 320, False)


def bundle_compact(full: dict, dataset: Path) -> None:
    """Write the checkpoint that builds start from, in fp16 and without the optimiser's state, and its int8 model."""
    weights = {key: value.half() if value.ndim > 1 else value for key, value in full["state_dict"].items()}
    slim = {"state_dict": weights, "hyper_parameters": full["hyper_parameters"], "gateseg": full["gateseg"]}
    torch.save(slim, BUNDLED / "general.ckpt")
    with TemporaryDirectory() as scratch:
        weights["network.decoder.margin"] = torch.tensor(PRESENCE_MARGIN)
        torch.save(slim, Path(scratch, "general.ckpt"))
        write_onnx(Path(scratch, "general.ckpt"), BUNDLED / "general.onnx", dataset, "int8")


def bundle_large(checkpoint: Path, exported: Path) -> None:
    """Write the ensemble of this network and the bundled `general`, with its weights stored as int8."""
    networks = {
        "large": Segmenter.load(checkpoint).network,
        "compact": Segmenter.load(BUNDLED / "general.ckpt").network,
    }
    ensemble = Ensemble([Member(networks[name], side, mirrored) for name, side, mirrored in LARGE_VIEWS]).eval()
    side, info = max(side for _, side, _ in LARGE_VIEWS), OnnxBackend(exported).info
    metadata = replace(info, width=side, height=side, provenance=info.provenance | {"weights": "int8"}).to_json()
    example = (torch.zeros(1, side, side, 3, dtype=torch.uint8),)
    file = serialise(ensemble, example, metadata, input_names=[INPUT], output_names=ensemble.outputs)
    # Folding batch normalisation gives each view of a network its own copy of the weights.
    model = DeduplicateHashedInitializersPass()(onnx_ir.from_proto(onnx.load_from_string(file))).model
    (BUNDLED / "general-large.onnx").write_bytes(to_file(compress(onnx_ir.to_proto(model)), metadata))


if __name__ == "__main__":
    run = Path(sys.argv[1])
    checkpoint = read_checkpoint(run / "detector.ckpt")
    if checkpoint["hyper_parameters"]["network"] == "compact":
        bundle_compact(checkpoint, run / "dataset")
    else:
        bundle_large(run / "detector.ckpt", run / "detector.onnx")
