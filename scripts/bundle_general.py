"""Make a run of the `general` recipe the bundled detector: `python scripts/bundle_general.py RUN/detector.ckpt`."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from gateseg.deploy.onnx_export import export_onnx
from gateseg.training.checkpoints import read_checkpoint

BUNDLED = Path(__file__).parents[1] / "gateseg/bundled"
# A detector for any design meets many look-alikes, so it must be this sure, in logits, that there is a gate at all.
PRESENCE_MARGIN = 2.0

full = read_checkpoint(Path(sys.argv[1]))
weights = {key: value.half() if value.ndim > 1 else value for key, value in full["state_dict"].items()}
slim = {"state_dict": weights, "hyper_parameters": full["hyper_parameters"], "gateseg": full["gateseg"]}
slim["hyper_parameters"]["weights"] = slim["gateseg"]["provenance"]["settings"]["weights"] = "random"
BUNDLED.mkdir(exist_ok=True)
torch.save(slim, BUNDLED / "general.ckpt")

with TemporaryDirectory() as scratch:
    weights["network.decoder.margin"] = torch.tensor(PRESENCE_MARGIN)
    torch.save(slim, Path(scratch, "general.ckpt"))
    export_onnx(Path(scratch, "general.ckpt"), BUNDLED / "general.onnx")
