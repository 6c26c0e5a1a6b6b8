"""An ONNX Runtime session that can be pickled, and inherited by a forked process."""

import ctypes
import os
from typing import Any
from weakref import WeakSet

import numpy as np
import onnxruntime

_open: "WeakSet[Session]" = WeakSet()


class Session:
    """Runs an ONNX model on the CPU. Each process that uses it has its own copy of the network."""

    def __init__(self, model: bytes, threads: int) -> None:
        self.model, self.threads = model, threads
        self._session: onnxruntime.InferenceSession | None = None
        self._get()

    def __reduce__(self) -> tuple[Any, ...]:
        return Session, (self.model, self.threads)

    def _get(self) -> onnxruntime.InferenceSession:
        if self._session is None:
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads, options.log_severity_level = self.threads, 4
            onnxruntime.disable_telemetry_events()
            _open.add(self)
            self._session = onnxruntime.InferenceSession(self.model, options, ["CPUExecutionProvider"])
        return self._session

    def run(self, outputs: list[str] | None, feed: dict[str, np.ndarray]) -> Any:
        """Return these outputs, or all of them."""
        return self._get().run(outputs, feed)

    def get_inputs(self) -> Any:
        """Return each input's name and shape."""
        return self._get().get_inputs()

    def get_outputs(self) -> Any:
        """Return each output's name and shape."""
        return self._get().get_outputs()

    def get_modelmeta(self) -> Any:
        """Return the model's metadata."""
        return self._get().get_modelmeta()


def _abandon_inherited() -> None:
    """A fork does not copy a session's threads, and freeing the session waits for them. So it is never freed."""
    for session in _open:
        if session.threads > 1:
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(session._session))  # a global would be freed at exit
            session._session = None


if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(after_in_child=_abandon_inherited)
