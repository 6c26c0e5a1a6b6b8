"""From an ONNX model to a TensorRT engine, by one path for TensorRT 10, 11 and RTX."""

import re
from collections import Counter
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from gateseg.core.errors import InputError
from gateseg.core.files import checksum
from gateseg.inference.cuda import Gpu
from gateseg.inference.engine_file import EXTRAS, Engine, Origin
from gateseg.inference.model_info import ModelInfo
from gateseg.inference.tensorrt_backend import load_tensorrt, logger, start

NATIVE = "native"
_PRECISIONS = {"FLOAT": "fp32", "HALF": "fp16"}


class Builder:
    """Builds engines for one kind of GPU. Making it checks that this machine can."""

    def __init__(self, compute_capability: str = NATIVE, library: str | None = None) -> None:
        """Build ahead of time for a capability such as "8.6", which needs no GPU, or for this machine's GPU."""
        self.native = compute_capability == NATIVE
        self.library = library or (installed_library() if self.native else "tensorrt_rtx")
        self.trt = load_tensorrt(self.library)
        self.gpu_name = None
        if self.native:
            try:
                gpu = Gpu(EXTRAS[self.library])
                self.compute_capability, self.gpu_name = gpu.compute_capability, gpu.name
            except InputError as error:
                raise InputError(f"{error}\nA named target, such as rtx3090, builds with no GPU.") from None
        else:
            self.compute_capability = compute_capability
            known = [f"{name[2:-1]}.{name[-1]}" for name in self.trt.ComputeCapability.__members__ if name[:2] == "SM"]
            if compute_capability not in known:
                raise InputError(
                    f"tensorrt-rtx cannot build for compute capability {compute_capability} ahead of time. "
                    f"It knows {', '.join(known)}. Build on that GPU with --target native."
                )

    def build(self, model: Path, info: ModelInfo, path: Path, converted: bytes | None = None) -> dict[str, Any]:
        """Write the engine of a model, or of its `converted` form, in `info`'s precision. Return a summary."""
        trt, log = self.trt, logger(self.trt)
        log.errors.clear()
        builder = start(trt.Builder, log)
        # Strongly typed: each tensor keeps the precision that it has in the ONNX graph.
        network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
        parser = trt.OnnxParser(network, log)
        if not parser.parse(converted or model.read_bytes()):
            cause = parser.get_error(0).desc() if parser.num_errors else log.cause()
            raise InputError(f"{model}: TensorRT cannot read it ({cause}). Choose another network, or --target cpu.")
        layers = [network.get_layer(index) for index in range(network.num_layers)]
        products = (trt.LayerType.CONVOLUTION, trt.LayerType.MATRIX_MULTIPLY)
        # A layer that reads a DequantizeLinear is fused with it, and runs in int8.
        rounded = {layer.get_output(0).name for layer in layers if layer.type == trt.LayerType.DEQUANTIZE}
        types = Counter(
            "INT8" if layer.get_input(0).name in rounded else layer.get_output(0).dtype.name
            for layer in layers
            if layer.type in products
        )
        precision = "+".join(_PRECISIONS.get(name, name.lower()) for name, _ in types.most_common())
        if precision.partition("+")[0] != info.precision:
            raise InputError(
                f"{model}: its metadata says {info.precision}, but its graph is {precision}. Export it again from its "
                "checkpoint, or from the file that `gateseg build` wrote."
            )
        # Attention's softmax has an axis for its heads, unlike a classifier's.
        attention = sum(layer.type == trt.LayerType.SOFTMAX and len(layer.get_input(0).shape) > 3 for layer in layers)

        lines: list[str] = []
        log.lines = lines
        try:
            plan = builder.build_serialized_network(network, self._configure(builder))
        finally:
            log.lines = None
        if plan is None:
            raise InputError(
                f"{model}: TensorRT cannot build it in {precision} for compute capability {self.compute_capability} "
                f"({log.cause()}). Try the other --precision, or --target native on that GPU."
            )
        origin = Origin(self.library, trt.__version__, self.compute_capability, checksum(model), self.gpu_name)
        # From the log, since opening the engine to inspect it would take a GPU.
        kernels = set(re.findall(r"^Name: (.+?), LayerType: ", "\n".join(lines), re.MULTILINE))
        Engine(memoryview(plan), replace(info, precision=precision), origin).save(path)
        return {
            "engine": str(path),
            "library": f"{EXTRAS[self.library]} {trt.__version__}",
            "compute_capability": self.compute_capability,
            "precision": precision,
            "attention_blocks": attention,
            # None, not 0, if this TensorRT does not list its kernels.
            "fused_attention_blocks": sum("mha" in name.lower() for name in kernels) if kernels else None,
            "kernels": len(kernels) or None,
            "plan_bytes": plan.nbytes,
        }

    def _configure(self, builder: Any) -> Any:
        trt, config = self.trt, builder.create_builder_config()
        config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED  # or the fused kernels go unnamed
        config.clear_flag(trt.BuilderFlag.TF32)  # or fp32 products would keep only fp16's 10 bits
        if self.library == "tensorrt_rtx":
            config.set_flag(trt.BuilderFlag.REQUIRE_USER_ALLOCATION)  # it cannot be captured as a CUDA graph otherwise
            name = "CURRENT" if self.native else "SM" + self.compute_capability.replace(".", "")
            config.num_compute_capabilities = 1
            if not config.set_compute_capability(getattr(trt.ComputeCapability, name), 0):
                raise InputError(f"tensorrt-rtx cannot build for this GPU ({logger(trt).cause()}).")
        return config


def installed_library() -> str:
    """Return the module of the TensorRT that is installed: the standard one, if there are both."""
    for library in EXTRAS:
        if find_spec(library):
            return library
    raise InputError(
        "this needs TensorRT. In the gateseg folder, run: pip install '.[tensorrt]', or for an RTX card "
        "pip install '.[tensorrt-rtx]'. A Jetson has it from JetPack: see docs/deployment.md."
    )
