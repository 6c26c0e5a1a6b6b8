"""OpenVINO on the CPU, whose int8 convolutions are far faster than ONNX Runtime's."""

import platform
import sys
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from threading import Lock
from types import ModuleType
from typing import Any

import numpy as np

ZERO_AFTER_RELU = "zero_point_after_relu"
"""The constant that an int8 model's activations share if they are never negative."""
_CONVERTER = "openvino.tools.ovc"
_SETTINGS = {
    "INFERENCE_NUM_THREADS": 1,
    "INFERENCE_PRECISION_HINT": "f32",  # newer CPUs would default to bf16, which rounds corners to whole pixels
    "ENABLE_CPU_PINNING": False,  # a pinned thread cannot leave a core that another process has taken
    "SNIPPETS_MODE": "DISABLE",  # its generated kernels are slower on tensors this small
}


def has_openvino() -> bool:
    """Tell whether it is installed, on a CPU that it is known to be faster on."""
    return platform.machine().lower() in ("x86_64", "amd64") and bool(find_spec("openvino"))


@cache
def load_openvino() -> ModuleType:
    """Import it without its model converter, which reports each import to its maker."""
    if _CONVERTER in sys.modules:
        return import_module("openvino")
    sys.modules[_CONVERTER] = None  # type: ignore[assignment]
    try:
        return import_module("openvino")
    finally:
        del sys.modules[_CONVERTER]


@cache
def _core() -> Any:
    """Return the process's only `Core`.

    Each installs a signal stack, and restores the last one when freed. Out of order, the next signal would crash.
    """
    return load_openvino().Core()


def _unsigned(model: bytes) -> bytes:
    """Declare those activations uint8, which x86 multiplies without a correction. TensorRT needs int8 in the file."""
    name = b"B" + bytes([len(ZERO_AFTER_RELU)]) + ZERO_AFTER_RELU.encode()  # TensorProto's `name` follows `data_type`
    return model.replace(b"\x10\x03" + name, b"\x10\x02" + name)


class OpenVinoSession:
    """Runs a model as `Session` does, on one core. Calls from several threads take turns."""

    def __init__(self, model: bytes) -> None:
        self.model, self._lock = model, Lock()
        core = _core()
        compiled = core.compile_model(core.read_model(_unsigned(model)), "CPU", _SETTINGS)
        self._request = compiled.create_infer_request()
        # Views of the request's own buffers: passing arrays in and out would add a tenth to a frame's time.
        self._inputs = {port.any_name: self._request.get_tensor(port).data for port in compiled.inputs}
        self._outputs = {name: self._request.get_tensor(port).data for port in compiled.outputs for name in port.names}

    def __reduce__(self) -> tuple[Any, ...]:
        return OpenVinoSession, (self.model,)

    def run(self, outputs: list[str], feed: dict[str, np.ndarray]) -> list[np.ndarray]:
        """Return these outputs."""
        with self._lock:
            for name, value in feed.items():
                np.copyto(self._inputs[name], value, "no")
            self._request.infer(share_outputs=True)
            return [self._outputs[name].copy() for name in outputs]
