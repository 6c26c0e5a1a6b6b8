"""From an fp32 ONNX model to an fp16 one, without torch.

ONNX Runtime's converter casts every tensor, even between two nodes that it is told to leave. That turns the epsilon
of a norm into 0, and a padded SwinV2 window into NaN.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from gateseg.core.errors import InputError
from gateseg.core.progress import log
from gateseg.deploy.frames import frames_for, largest_difference, peak_confidence
from gateseg.deploy.int8 import dequantise
from gateseg.deploy.onnx_file import TOLERANCES, to_file
from gateseg.deploy.stored_weights import expand
from gateseg.inference.model_info import INPUT, ModelInfo

_MATMUL_OPS = {"Conv", "ConvTranspose", "MatMul", "Gemm"}
_FP16_SAFE_OPS = {
    *("Add", "Mul", "Div", "Relu", "LeakyRelu", "Clip", "Erf", "Tanh", "Sigmoid", "HardSigmoid", "HardSwish"),
    *("Softmax", "MaxPool", "Resize", "Reshape", "Transpose", "Squeeze", "Unsqueeze", "Slice", "Split", "Gather"),
    *("Concat", "Pad", "DepthToSpace"),
}
"""These stay in fp16 if their inputs are. Any other node, such as a norm or a sum over an axis, is left in fp32."""


def convert(
    source: Path, info: ModelInfo, data: Path | None = None, tolerance: float | None = None
) -> tuple[bytes, float]:
    """Return an fp32 or int8 model's fp16 file, once it agrees with the model, and their largest difference."""
    log.info("Converting %s to fp16.", source)
    frames, model = frames_for(info, data), load_as_fp32(source)
    expected = _run(model, frames)
    model = onnx.shape_inference.infer_shapes(model)
    half = _Fp16Converter(model, emulate=False).model
    # ONNX Runtime does most of fp16 in fp32 on a CPU, which would hide an overflow.
    outputs = _run(half, frames) + _run(_Fp16Converter(model, emulate=True).model, frames)
    difference = largest_difference(info, outputs, expected * 2)
    tolerance = TOLERANCES["fp16"] if tolerance is None else tolerance
    if not difference <= tolerance:
        raise InputError(
            f"{source}: in fp16 its output changes by {difference:.3g}, over the limit of {tolerance:g}, so nothing "
            "was written. Export it with --precision fp32, or accept that with --tolerance."
        )
    peak_confidence(source, expected)
    return to_file(half, replace(info, precision="fp16").to_json()), difference


def load_as_fp32(source: Path) -> ModelProto:
    """Load a model, with any int8 weights or layers of it as fp32."""
    return dequantise(expand(onnx.load_from_string(source.read_bytes())))


def _run(model: ModelProto, frames: list[np.ndarray]) -> list[dict[str, np.ndarray]]:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL  # keeps every cast
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    names = [output.name for output in model.graph.output]
    return [dict(zip(names, session.run(names, {INPUT: frame[None]}), strict=True)) for frame in frames]


class _Fp16Converter:
    """Makes the fp16 `model`. To `emulate` it, its fp16 nodes work in fp32, and every value of theirs is rounded."""

    def __init__(self, source: ModelProto, emulate: bool) -> None:
        graph, self.emulate = source.graph, emulate
        self.constants = {tensor.name: tensor for tensor in graph.initializer}
        types = {value.name: value.type.tensor_type.elem_type for value in (*graph.value_info, *graph.output)}
        types |= {name: tensor.data_type for name, tensor in self.constants.items()}
        self.floats = {name for name, kind in types.items() if kind == TensorProto.FLOAT}
        self.outputs = [output.name for output in graph.output]
        self.nodes: list[NodeProto] = []
        self.halves: dict[str, str] = {}
        """The name of each tensor's fp16 form, if it has one yet."""
        self.in_fp16: set[str] = set()
        """The tensors that fp16 nodes make."""
        self.cast_back: set[str] = set()
        for node in graph.node:
            self._add(node)
        for name in self.outputs:
            self._cast_to_fp32(name)
        used = {name for node in self.nodes for name in node.input}
        weights = [tensor for name, tensor in self.constants.items() if name in used]
        self.model = helper.make_model(
            helper.make_graph(self.nodes, graph.name, graph.input, graph.output, weights),
            ir_version=source.ir_version,
            opset_imports=source.opset_import,
            functions=source.functions,
        )

    def _operands(self, node: NodeProto) -> list[str]:
        return [name for name in node.input[: 1 if node.op_type == "Resize" else None] if name in self.floats]

    def _runs_in_fp16(self, node: NodeProto) -> bool:
        operands = self._operands(node)
        variables = [name for name in operands if name not in self.constants]
        if node.op_type in _MATMUL_OPS:
            return bool(operands)
        if node.op_type not in _FP16_SAFE_OPS or not variables or not self.in_fp16.issuperset(variables):
            return False
        squares = node.op_type == "Mul" and node.input[0] == node.input[1]
        divides = node.op_type == "Div" and node.input[1] not in self.constants
        if squares or divides or node.output[0] in self.outputs:
            return False
        # A constant such as an epsilon must not become 0.
        sizes = [np.abs(numpy_helper.to_array(self.constants[name])).max() for name in {*operands} - {*variables}]
        return all(size == 0 or np.finfo(np.float16).tiny <= size <= np.finfo(np.float16).max for size in sizes)

    def _add(self, original: NodeProto) -> None:
        node = NodeProto()
        node.CopyFrom(original)
        if not self._runs_in_fp16(node):
            for name in node.input:
                self._cast_to_fp32(name)
            self.nodes.append(node)
            return
        operands = self._operands(node)
        node.input[:] = [self._half(name) if name in operands else name for name in original.input]
        node.output[:] = [f"{name}/raw" for name in original.output]
        self.nodes.append(node)
        for name, raw in zip(original.output, node.output, strict=True):
            self.halves[name] = self._round(raw) if self.emulate else raw
            self.in_fp16.add(name)

    def _half(self, name: str) -> str:
        if name not in self.halves and name in self.constants:
            with np.errstate(over="ignore"):  # the comparison with fp32 reports it
                values = numpy_helper.to_array(self.constants[name]).astype(np.float16)
            self.halves[name] = half = f"{name}/fp16"
            self.constants[half] = numpy_helper.from_array(values.astype(np.float32) if self.emulate else values, half)
        elif name not in self.halves:
            self.halves[name] = self._round(name)
        return self.halves[name]

    def _round(self, name: str) -> str:
        half = self._cast(name, f"{name}/fp16", TensorProto.FLOAT16)
        return self._cast(half, f"{name}/rounded", TensorProto.FLOAT) if self.emulate else half

    def _cast_to_fp32(self, name: str) -> None:
        if name in self.in_fp16 and name not in self.cast_back:
            self.cast_back.add(self._cast(self.halves[name], name, TensorProto.FLOAT))

    def _cast(self, name: str, result: str, kind: int) -> str:
        self.nodes.append(helper.make_node("Cast", [name], [result], f"cast/{result}", to=kind))
        return result
