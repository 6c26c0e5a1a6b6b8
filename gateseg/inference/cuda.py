"""The few CUDA calls that running an engine takes, through NVIDIA's `cuda-bindings`."""

import ctypes
import gc
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np

from gateseg.core.errors import InputError
from gateseg.core.extras import require


class CudaError(OSError):
    """A CUDA or TensorRT call failed. Like any I/O error, it makes a command exit 2."""


def check(result: tuple) -> Any:
    """Return the value of a CUDA call, which gives its status first."""
    status, *values = result
    if int(status):
        raise CudaError(f"CUDA reports {status.name}")
    return values[0] if values else None


class Gpu:
    """The first visible GPU. What is made through it lasts until `close`."""

    def __init__(self, extra: str) -> None:
        self.api = api = require("cuda.bindings.runtime", extra)
        try:
            properties = check(api.cudaGetDeviceProperties(0))
        except (CudaError, RuntimeError) as error:  # the bindings raise their own when a library is missing
            raise InputError(
                f"no NVIDIA GPU can be used here ({str(error).partition(chr(10))[0][:120]}). Check that nvidia-smi "
                "shows one, and a CUDA version no older than the cuda-bindings package's."
            ) from None
        self.name = properties.name.partition(b"\0")[0].decode()
        self.compute_capability = f"{properties.major}.{properties.minor}"
        self._made = ExitStack()
        self._streams: list[Any] = []

    def close(self) -> None:
        """Free everything, the newest first, once nothing is using it."""
        while self._streams:
            self.api.cudaStreamSynchronize(self._streams.pop())
        self._made.close()

    def _own(self, result: tuple, free: Callable[[Any], Any]) -> Any:
        made = check(result)
        self._made.callback(free, made)
        return made

    def stream(self) -> Any:
        """Return a stream that does not wait for other users of the GPU."""
        api = self.api
        self._streams.append(self._own(api.cudaStreamCreateWithFlags(api.cudaStreamNonBlocking), api.cudaStreamDestroy))
        return self._streams[-1]

    def event(self) -> Any:
        """Return an event to time with."""
        return self._own(self.api.cudaEventCreate(), self.api.cudaEventDestroy)

    def buffers(self, shape: tuple[int, ...], dtype: type) -> tuple[np.ndarray, int]:
        """Return a zeroed array in pinned memory, and the address of as many bytes on the GPU."""
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        pinned = self._own(self.api.cudaMallocHost(size), self.api.cudaFreeHost)
        host: np.ndarray = np.asarray((ctypes.c_uint8 * size).from_address(int(pinned))).view(dtype).reshape(shape)
        host.fill(0)
        return host, int(self._own(self.api.cudaMalloc(size), self.api.cudaFree))

    def capture(self, stream: Any, enqueue: Callable[[], None]) -> Any:
        """Return what `enqueue` puts on a stream as a CUDA graph, ready to launch."""
        api, collecting = self.api, gc.isenabled()
        gc.disable()  # collecting another back end would free GPU memory, which spoils a capture
        try:
            # Thread-local, so that CUDA work in the program's other threads cannot spoil it either.
            check(api.cudaStreamBeginCapture(stream, api.cudaStreamCaptureMode.cudaStreamCaptureModeThreadLocal))
            try:
                enqueue()
            finally:
                ended = api.cudaStreamEndCapture(stream)
        finally:
            if collecting:
                gc.enable()
        graph = self._own(ended, api.cudaGraphDestroy)
        return self._own(api.cudaGraphInstantiate(graph, 0), api.cudaGraphExecDestroy)
