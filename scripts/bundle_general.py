"""Make a build of `general` or `general-large` the bundled detector: `python scripts/bundle_general.py RUN`."""

import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import onnx
import torch

from gateseg.deploy.onnx_export import write_onnx
from gateseg.deploy.onnx_file import to_file
from gateseg.deploy.stored_weights import compress
from gateseg.inference.backends import OnnxBackend
from gateseg.training.checkpoints import read_checkpoint

BUNDLED = Path(__file__).parents[1] / "gateseg/bundled"
# A detector for any design meets many look-alikes, so it must be this sure, in logits, that there is a gate at all.
PRESENCE_MARGIN = 2.0


def bundle_compact(full: dict, dataset: Path) -> None:
    """Write the checkpoint that builds start from, in fp16 and without the optimiser's state, and its int8 model."""
    weights = {key: value.half() if value.ndim > 1 else value for key, value in full["state_dict"].items()}
    slim = {"state_dict": weights, "hyper_parameters": full["hyper_parameters"], "gateseg": full["gateseg"]}
    torch.save(slim, BUNDLED / "general.ckpt")
    with TemporaryDirectory() as scratch:
        weights["network.decoder.margin"] = torch.tensor(PRESENCE_MARGIN)
        torch.save(slim, Path(scratch, "general.ckpt"))
        write_onnx(Path(scratch, "general.ckpt"), BUNDLED / "general.onnx", dataset, "int8")


def bundle_large(exported: Path) -> None:
    """Write the model with its weights stored as int8."""
    info = OnnxBackend(exported).info
    metadata = replace(info, provenance=info.provenance | {"weights": "int8"}).to_json()
    (BUNDLED / "general-large.onnx").write_bytes(to_file(compress(onnx.load(exported)), metadata))


if __name__ == "__main__":
    run = Path(sys.argv[1])
    checkpoint = read_checkpoint(run / "detector.ckpt")
    if checkpoint["hyper_parameters"]["network"] == "compact":
        bundle_compact(checkpoint, run / "dataset")
    else:
        bundle_large(run / "detector.onnx")
