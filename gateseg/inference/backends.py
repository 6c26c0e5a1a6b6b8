"""Inference back ends, chosen from the model file."""

from collections.abc import Collection
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np
import onnxruntime

from gateseg.core.errors import InputError
from gateseg.core.files import require_file
from gateseg.inference.engine_file import is_engine
from gateseg.inference.model_info import INPUT, METADATA_KEY, ModelInfo, without_batch
from gateseg.inference.onnx_checksum import is_damaged
from gateseg.inference.openvino_session import OpenVinoSession, has_openvino, load_openvino
from gateseg.inference.session import Session
from gateseg.inference.tensorrt_backend import TensorRtBackend

MAX_MODEL_BYTES, MAX_THREADS = 2**31, 64
SMALL_MODEL_BYTES, SMALL_MODEL_THREADS = 2**23, 4  # more threads do not speed up such small layers


class Backend(Protocol):
    """Runs one model."""

    info: ModelInfo
    name: str
    device: str

    @property
    def outputs(self) -> Collection[str]:
        """The names of the model's outputs."""

    def run(self, image: np.ndarray) -> np.ndarray:
        """Return a new mask, (h, w), or several maps, (maps, h, w), for an image of the model's size."""

    def run_all(self, image: np.ndarray) -> dict[str, np.ndarray]:
        """Return every output by its name, as the model gives it, with the batch's axis."""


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
    """An ONNX model on the CPU: in OpenVINO if it is int8 and that is faster, and otherwise in ONNX Runtime."""

    def __init__(self, path: Path, threads: int | None = None) -> None:
        """The compact network gets one thread by default: a second that is preempted would hold up the frame."""
        small, cores = path.stat().st_size < SMALL_MODEL_BYTES, cv2.getNumberOfCPUs()
        session = open_session(
            path, threads or (1 if small else min(cores, MAX_THREADS)), "`gateseg build` or `export`"
        )
        self.info = ModelInfo.from_json(session.get_modelmeta().custom_metadata_map.get(METADATA_KEY), path)
        self.outputs = [output.name for output in session.get_outputs()]
        if small and not threads and self.info.network != "compact":
            session = Session(session.model, min(cores, SMALL_MODEL_THREADS))
        self.session: Session | OpenVinoSession = session
        self.name = f"ONNX Runtime {onnxruntime.__version__}"
        # A forked process would not inherit OpenVINO's other threads, and more than one gains int8 little.
        if self.info.precision == "int8" and session.threads == 1 and has_openvino():
            self.session = OpenVinoSession(session.model)
            self.name = f"OpenVINO {load_openvino().__version__.partition('-')[0]}"
        self.device = f"CPU, {session.threads} thread{'s' * (session.threads > 1)}"

    def run(self, image: np.ndarray) -> np.ndarray:
        return without_batch(self.session.run(self.outputs[:1], {INPUT: image[None]})[0])

    def run_all(self, image: np.ndarray) -> dict[str, np.ndarray]:
        return dict(zip(self.outputs, self.session.run(self.outputs, {INPUT: image[None]}), strict=True))


def open_backend(path: Path, threads: int | None = None) -> Backend:
    """Load a model file: an ONNX model on the CPU, with this many threads, or an engine on the GPU."""
    if require_file(path).suffix.lower() == ".ckpt":
        raise InputError(f"{path}: a checkpoint, not a model. Make one with `gateseg export {path} --out DIR`.")
    return TensorRtBackend(path) if is_engine(check_size(path)) else OnnxBackend(path, threads)
