"""From a checkpoint to one self-contained ONNX file."""

from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch

from gateseg.core.errors import InputError
from gateseg.core.files import atomic
from gateseg.core.progress import log
from gateseg.deploy import int8
from gateseg.deploy.frames import frames_for, largest_difference, peak_confidence
from gateseg.deploy.graph import Deployed, HalfOnCpu, for_speed, to_onnx
from gateseg.deploy.onnx_file import TOLERANCES
from gateseg.inference.backends import OnnxBackend
from gateseg.inference.model_info import ModelInfo
from gateseg.inference.openvino_session import has_openvino
from gateseg.training.module import Segmenter


def export_onnx(checkpoint: Path, path: Path, data: Path | None = None) -> float:
    """Write a checkpoint's fastest model for this CPU, and return the fp32 one's largest difference from PyTorch."""
    with atomic(path) as partial:
        info, difference = write_onnx(checkpoint, partial, data, "fp32")
        if int8.can_quantise(info) and has_openvino():
            try:
                partial.write_bytes(int8.convert(partial, info, data)[0])
            except int8.Int8LossError as error:
                log.warning("%s, so it stays in fp32, which is slower.", error.cause)
    return difference


def write_onnx(
    checkpoint: Path, path: Path, data: Path | None, precision: str, tolerance: float | None = None
) -> tuple[ModelInfo, float]:
    """Write a checkpoint's model once it agrees with PyTorch, on `data` if given. Return their difference too."""
    if precision == "int8":
        with atomic(path) as partial:
            info, _ = write_onnx(checkpoint, partial, data, "fp32")
            quantised, loss = int8.convert(partial, info, data, tolerance)
            partial.write_bytes(quantised)
        return replace(info, precision="int8"), loss
    module = Segmenter.load(checkpoint)
    info = _describe(module, precision)
    frames = frames_for(info, data)
    tolerance = TOLERANCES[precision] if tolerance is None else tolerance
    log.info("Exporting %s in %s.", info.network, precision)
    fast = for_speed(module.network, precision)
    with atomic(path) as partial:
        partial.write_bytes(to_onnx(fast, info))
        backend = OnnxBackend(partial)
        candidates = [backend.run_all(frame) for frame in frames]
        if precision == "fp16":  # ONNX Runtime does most of it in fp32 on a CPU, which would hide an overflow
            with HalfOnCpu():
                candidates += _run(fast, frames)
        expected = _run(Deployed(module.network), frames)
        difference = largest_difference(info, candidates, expected * (len(candidates) // len(frames)))
        if not difference <= tolerance:
            fix = "Export it with --precision fp32" if precision == "fp16" else "Choose another network"
            raise InputError(
                f"{checkpoint}: its {precision} model differs from PyTorch by {difference:.3g}, over the limit of "
                f"{tolerance:g}, so none was written. {fix}, or accept that with --tolerance."
            )
    peak_confidence(checkpoint, expected)
    return info, difference


@torch.no_grad()
def _run(deployed: Deployed, frames: list[np.ndarray]) -> list[dict[str, np.ndarray]]:
    results = (deployed(torch.from_numpy(frame[None])) for frame in frames)
    return [{name: outputs[name].numpy() for name in deployed.network.decoder.outputs} for outputs in results]


def _describe(module: Segmenter, precision: str) -> ModelInfo:
    """Return the metadata, without any path: models get passed around."""
    origin = module.provenance
    gates = [{key: value for key, value in gate.items() if key not in ("front", "back")} for gate in origin["gates"]]
    provenance = {key: origin[key] for key in ("dataset_digest", "samples")} | {"gateseg": version("gateseg")}
    return ModelInfo(
        module.hparams["network"], *module.size, precision, module.task, origin["camera"], gates, provenance
    )
