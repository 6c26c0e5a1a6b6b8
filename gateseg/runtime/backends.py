"""Inference back ends, chosen from the model file."""

from pathlib import Path
from typing import Protocol

import cv2
import numpy as np
import onnxruntime

from gateseg.core.errors import InputError
from gateseg.core.files import require_file
from gateseg.core.seal import is_damaged
from gateseg.runtime.engine_file import is_engine
from gateseg.runtime.model_info import HALLWAY, INPUT, METADATA_KEY, ModelInfo, without_batch
from gateseg.runtime.session import Session
from gateseg.runtime.tensorrt_backend import TensorRtBackend

MAX_MODEL_BYTES = 2**31
COMPACT_THREADS = 4  # its layers are too small to share out further


class Backend(Protocol):
    """Runs one model."""

    info: ModelInfo
    name: str
    device: str

    def run(self, image: np.ndarray) -> np.ndarray:
        """Return a new mask, (h, w), or several maps, (maps, h, w), for an image of the model's size."""


def check_size(path: Path) -> Path:
    """Return the path of a model file that is within the limit."""
    if path.stat().st_size > MAX_MODEL_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_MODEL_BYTES // 2**30} GB for a model.")
    return path


def open_session(path: Path, threads: int, maker: str) -> Session:
    """Load an ONNX file for the CPU. Errors advise one made by the command `maker`."""
    if is_damaged(model := path.read_bytes()):
        raise InputError(f"{path}: damaged, since it does not match its checksum. Copy or export it again.")
    try:
        return Session(model, threads)
    except Exception:  # its errors share no base class
        raise InputError(f"{path}: not an ONNX model, or a damaged one. Give one made by {maker}.") from None


class OnnxBackend:
    """ONNX Runtime on the CPU."""

    name = f"ONNX Runtime {onnxruntime.__version__}"

    def __init__(self, path: Path, threads: int | None = None) -> None:
        chosen, maker = threads, "`gateseg build` or `export`"
        threads = chosen or min(cv2.getNumberOfCPUs(), COMPACT_THREADS if path.stat().st_size < 2**23 else 64)
        self.session = open_session(path, threads, maker)
        self.info = ModelInfo.from_json(self.session.get_modelmeta().custom_metadata_map.get(METADATA_KEY), path)
        if not chosen and self.info.network == "compact" and self.info.task == HALLWAY:  # too small to share out
            self.session, threads = open_session(path, 1, maker), 1
        self.device = f"CPU, {threads} thread{'s' * (threads > 1)}"

    def run(self, image: np.ndarray) -> np.ndarray:
        return without_batch(self.session.run(None, {INPUT: image[None]})[0])


def open_backend(path: Path, threads: int | None = None) -> Backend:
    """Load a model file: an ONNX model on the CPU, with this many threads, or an engine on the GPU."""
    if require_file(path).suffix.lower() == ".ckpt":
        raise InputError(f"{path}: a checkpoint, not a model. Make one with `gateseg export {path} --out DIR`.")
    return TensorRtBackend(path) if is_engine(check_size(path)) else OnnxBackend(path, threads)
