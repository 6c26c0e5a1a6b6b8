"""Running an engine with TensorRT 10, 11 or RTX: pinned buffers at fixed addresses, and one CUDA graph."""

import os
import threading
import weakref
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from gateseg.core.errors import InputError
from gateseg.core.extras import require
from gateseg.inference.cuda import CudaError, Gpu, check
from gateseg.inference.engine_file import EXTRAS, Engine, Origin, how_to_rebuild
from gateseg.inference.model_info import INPUT, OUTPUT, without_batch

MIN_TENSORRT = 10  # 8.6 has no strongly typed networks, so it would choose each layer's precision itself


def load_tensorrt(library: str) -> ModuleType:
    """Import a TensorRT that is new enough, by its module's name."""
    trt = require(library, EXTRAS[library])
    if library == "tensorrt" and int(trt.__version__.split(".")[0]) < MIN_TENSORRT:
        raise InputError(
            f"TensorRT {trt.__version__} is too old: engines need {MIN_TENSORRT} or later. On a Jetson, upgrade to "
            f"JetPack 6.1 or later, which has 10.3. Elsewhere, run: pip install 'tensorrt>={MIN_TENSORRT}'. "
            "The ONNX model runs on the CPU without TensorRT."
        )
    return trt


@cache
def logger(trt: ModuleType) -> Any:
    """Return the process's logger: TensorRT keeps the first that it is given, and ignores any other."""

    class Logger(trt.ILogger):  # type: ignore[name-defined]
        def __init__(self) -> None:
            super().__init__()
            self.errors: list[str] = []
            self.lines: list[str] | None = None
            """Set it to a list to collect every message."""

        def log(self, severity: Any, message: str) -> None:
            if int(severity) <= int(trt.ILogger.Severity.ERROR) and len(self.errors) < 3:
                self.errors.append(message.strip())
            if self.lines is not None:
                self.lines.append(message)

        def cause(self) -> str:
            errors, self.errors = self.errors, []
            return " ".join(errors)[:600] or "it gave no reason"

    return Logger()


def start(kind: Any, log: Any) -> Any:
    """Return a new TensorRT `Runtime` or `Builder`."""
    try:
        return kind(log)
    except TypeError:  # how the bindings report a null pointer
        raise InputError(
            f"TensorRT cannot start ({log.cause()}). Its CUDA 13 packages need NVIDIA driver 580 or later: update the "
            "driver, or install tensorrt-cu12 or tensorrt-rtx-cu12, with 'cuda-bindings<13'."
        ) from None


def check_tensorrt_version(path: Path, origin: Origin, version: str) -> None:
    """Refuse an engine of another TensorRT version."""
    if version != origin.version:
        raise InputError(
            f"{path}: built with {origin.library} {origin.version}, but this is {version}. {how_to_rebuild(path)}"
        )


def check_gpu(path: Path, origin: Origin, name: str, compute_capability: str) -> None:
    """Refuse an engine for another kind of GPU."""
    if compute_capability != origin.compute_capability:
        raise InputError(
            f"{path}: built for compute capability {origin.compute_capability}, but this {name} has "
            f"{compute_capability}. {how_to_rebuild(path)}"
        )
    if origin.library == "tensorrt" and name != origin.gpu:  # it would only warn, though it may then go wrong
        raise InputError(f"{path}: built on another model of GPU, {origin.gpu}, not {name}. {how_to_rebuild(path)}")


class TensorRtBackend:
    """TensorRT on the first visible GPU. It never falls back to the CPU."""

    def __init__(self, path: Path) -> None:
        stored = Engine.load(path)
        self.info, self.origin, self.pid = stored.info, stored.origin, os.getpid()
        extra = EXTRAS[self.origin.library]
        try:
            trt = load_tensorrt(self.origin.library)
        except InputError as error:
            raise InputError(f"{path}: {error}\nOr use another TensorRT. {how_to_rebuild(path)}") from None
        check_tensorrt_version(path, self.origin, trt.__version__)
        try:
            self.gpu = Gpu(extra)
        except InputError as error:
            raise InputError(f"{path}: {error}\nTo run on the CPU, give the ONNX model instead.") from None
        check_gpu(path, self.origin, self.gpu.name, self.gpu.compute_capability)
        self.name, self.device = f"{extra} {trt.__version__}", self.gpu.name
        self.logger, self.lock = logger(trt), threading.Lock()
        self.logger.errors.clear()
        weakref.finalize(self, self.gpu.close).atexit = False  # at exit, another thread may still be running it
        try:
            self._load(trt, stored.plan)
            self._prepare()
        except CudaError as error:
            raise InputError(
                f"{path}: cannot be started on this {self.device} ({error}). Check that the GPU has memory free. "
                + how_to_rebuild(path)
            ) from None

    def _expect(self, outcome: Any, step: str) -> Any:
        """TensorRT tells of a failure by returning None or False, and logging why."""
        if outcome is None or outcome is False:
            raise CudaError(f"TensorRT could not {step}: {self.logger.cause()}")
        return outcome

    def _load(self, trt: ModuleType, plan: memoryview) -> None:
        check(self.gpu.api.cudaSetDevice(0))
        self.runtime = start(trt.Runtime, self.logger)
        self.engine = self._expect(self.runtime.deserialize_cuda_engine(plan), "load it")
        # TensorRT-RTX compiles its kernels here, which takes seconds.
        self.context = self._expect(self.engine.create_execution_context(), "make a context")

    def _prepare(self) -> None:
        gpu = self.gpu
        self.image, self.image_address = gpu.buffers(tuple(self.engine.get_tensor_shape(INPUT)), np.uint8)
        names = [name for name in map(self.engine.get_tensor_name, range(self.engine.num_io_tensors)) if name != INPUT]
        self.outputs = {name: gpu.buffers(tuple(self.engine.get_tensor_shape(name)), np.float32) for name in names}
        self._expect(self.context.set_tensor_address(INPUT, self.image_address), "bind the input")
        for name, (_, address) in self.outputs.items():
            self._expect(self.context.set_tensor_address(name, address), f"bind the output '{name}'")
        self.stream = gpu.stream()
        self._enqueue_frame()  # the first run sets things up in ways that cannot be captured
        check(gpu.api.cudaStreamSynchronize(self.stream))
        if self.origin.library == "tensorrt_rtx":
            self._expect(self.context.is_stream_capturable(int(self.stream)), "run it as a CUDA graph")
        self.graph = gpu.capture(self.stream, self._enqueue_frame)

    def _enqueue_network(self) -> None:
        self._expect(self.context.execute_async_v3(int(self.stream)), "run it")

    def _enqueue_frame(self) -> None:
        copy, kinds = self.gpu.api.cudaMemcpyAsync, self.gpu.api.cudaMemcpyKind
        image, stream = self.image, self.stream
        check(copy(self.image_address, image.ctypes.data, image.nbytes, kinds.cudaMemcpyHostToDevice, stream))
        self._enqueue_network()
        for output, address in self.outputs.values():
            check(copy(output.ctypes.data, address, output.nbytes, kinds.cudaMemcpyDeviceToHost, stream))

    def run(self, image: np.ndarray) -> np.ndarray:
        return without_batch(self.run_all(image)[OUTPUT])

    def run_all(self, image: np.ndarray) -> dict[str, np.ndarray]:
        if os.getpid() != self.pid:
            raise InputError("CUDA does not survive a fork. Start workers with multiprocessing's 'spawn' method.")
        with self.lock:  # there is one set of buffers
            self.image[0] = image
            check(self.gpu.api.cudaGraphLaunch(self.graph, self.stream))
            check(self.gpu.api.cudaStreamSynchronize(self.stream))
            return {name: output.copy() for name, (output, _) in self.outputs.items()}

    def compute_seconds(self, count: int) -> np.ndarray:
        """Time the network alone on the last image, by the GPU's clock: no copies, and no host."""
        api, seconds = self.gpu.api, np.empty(count)
        with self.lock:
            graph, start, end = self.gpu.capture(self.stream, self._enqueue_network), self.gpu.event(), self.gpu.event()
            for index in range(count):
                check(api.cudaEventRecord(start, self.stream))
                check(api.cudaGraphLaunch(graph, self.stream))
                check(api.cudaEventRecord(end, self.stream))
                check(api.cudaEventSynchronize(end))
                seconds[index] = check(api.cudaEventElapsedTime(start, end)) / 1e3
        return seconds
