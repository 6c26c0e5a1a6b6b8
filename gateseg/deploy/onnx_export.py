"""From a checkpoint to one self-contained ONNX file."""

from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch

from gateseg.core.errors import InputError
from gateseg.core.files import atomic
from gateseg.core.images import resize
from gateseg.core.progress import log
from gateseg.data.store import Dataset, spread
from gateseg.deploy.graph import TOLERANCES, Deployed, HalfOnCpu, for_speed, to_onnx
from gateseg.models.module import Segmenter
from gateseg.runtime.backends import OnnxBackend
from gateseg.runtime.model_info import ModelInfo

CHECKED_FRAMES = 8


def export_onnx(checkpoint: Path, path: Path, data: Path | None = None) -> float:
    """Write a checkpoint's model for the CPU, and return its largest difference from PyTorch."""
    return write_onnx(checkpoint, path, data, "fp32")[1]


def write_onnx(
    checkpoint: Path, path: Path, data: Path | None, precision: str, tolerance: float | None = None
) -> tuple[ModelInfo, float]:
    """Write a checkpoint's model once it agrees with PyTorch on its dataset's frames. Return their difference too."""
    module = Segmenter.load(checkpoint)
    frames, info = _frames(module, data), _describe(module, precision)
    tolerance = TOLERANCES[precision] if tolerance is None else tolerance
    log.info("Exporting %s in %s.", info.network, precision)
    fast = for_speed(module.network, precision)
    with atomic(path) as partial:
        partial.write_bytes(to_onnx(fast, info))
        backend = OnnxBackend(partial)
        candidates = [[backend.run(frame) for frame in frames]]
        if precision == "fp16":  # ONNX Runtime does most of it in fp32 on a CPU, which would hide an overflow
            with HalfOnCpu():
                candidates.append(_masks(fast, frames))
        difference = float(np.abs(np.array(candidates) - _masks(Deployed(module.network), frames)).max())
        if not difference <= tolerance:
            fix = "Export it with --precision fp32" if precision == "fp16" else "Choose another network"
            raise InputError(
                f"{checkpoint}: its {precision} model differs from PyTorch by {difference:.3g}, over the limit of "
                f"{tolerance:g}, so none was written. {fix}, or accept that with --tolerance."
            )
    return info, difference


@torch.no_grad()
def _masks(deployed: Deployed, frames: list[np.ndarray]) -> list[np.ndarray]:
    return [deployed(torch.from_numpy(frame[None]))[0].squeeze(0).numpy() for frame in frames]


def _frames(module: Segmenter, data: Path | None) -> list[np.ndarray]:
    folder = data or Path(module.provenance["dataset"])
    if not data and not folder.is_dir():
        raise InputError(f"{folder}: the checkpoint's dataset is needed to check the export. Give one with --data.")
    dataset = Dataset(folder)
    return [resize(dataset[index].image, module.size) for index in spread(np.arange(len(dataset)), CHECKED_FRAMES)]


def _describe(module: Segmenter, precision: str) -> ModelInfo:
    """Return the metadata, without any path: models get passed around."""
    origin = module.provenance
    gates = [{key: value for key, value in gate.items() if key not in ("front", "back")} for gate in origin["gates"]]
    provenance = {key: origin[key] for key in ("dataset_digest", "samples")} | {"gateseg": version("gateseg")}
    return ModelInfo(
        module.hparams["network"], *module.size, precision, module.task, origin["camera"], gates, provenance
    )
