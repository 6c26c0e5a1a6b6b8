"""From an fp32 ONNX model to an int8 one and back, without torch.

Each convolution's input and weights get symmetric Q/DQ nodes, the one form that OpenVINO, ONNX Runtime, OpenCV and
TensorRT all read. ONNX Runtime's quantiser also wraps the outputs and sums, which keeps the others from fusing them.
"""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from onnx import GraphProto, ModelProto, NodeProto, helper, numpy_helper

from gateseg.core.errors import InputError
from gateseg.core.images import resize
from gateseg.core.progress import log
from gateseg.deploy.frames import samples_for
from gateseg.deploy.onnx_file import TOLERANCES, to_file
from gateseg.inference.model import LoadedModel
from gateseg.inference.model_info import INPUT, ModelInfo
from gateseg.inference.openvino_session import ZERO_AFTER_RELU
from gateseg.inference.session import Session
from gateseg.tasks import get_task

CALIBRATION_FRAMES, SCORED_FRAMES = 48, 256
MAX_WEIGHT = 63  # a CPU without VNNI adds two products in 16 bits, which weights of 127 would overflow
MAX_ACTIVATION = 127
PERCENTILE = 99.99  # of an activation, above which it is clipped
PATCHES = 64  # of each frame's activations
DAMPING = 0.003  # of the Hessian's diagonal
MIN_DENSE_INPUTS = 512
_ZERO = "zero_point"


class Int8LossError(InputError):
    """The int8 model scores too far below the fp32 one."""

    def __init__(self, exact: float, rounded: float) -> None:
        falls = f"In int8 the model's score falls from {exact:.3f} to {rounded:.3f}"
        self.cause = "The frames show nothing to check an int8 model on" if np.isnan(exact) else falls
        super().__init__(f"{self.cause}, so none was written. Use --precision fp32, other --data, or more --tolerance.")


def can_quantise(info: ModelInfo) -> bool:
    """Tell whether int8 is offered for this network and task."""
    return info.network == "compact" and bool(get_task(info.task).int8_score)


def convert(
    source: Path, info: ModelInfo, data: Path | None = None, tolerance: float | None = None
) -> tuple[bytes, float]:
    """Return an fp32 model's int8 file, once it scores as well as the model, and how much lower it scores."""
    if not can_quantise(info):
        raise InputError("int8 is only for the compact gate detector. Choose --precision fp16 or fp32.")
    log.info("Quantising to int8.")
    samples = samples_for(info, data, SCORED_FRAMES)
    calibration = samples[:: max(1, len(samples) // CALIBRATION_FRAMES)]
    model = onnx.load_from_string(source.read_bytes())
    quantise(model, [resize(sample.image, (info.width, info.height)) for sample in calibration])
    converted = to_file(model, replace(info, precision="int8").to_json())
    score = get_task(info.task).load("int8_score")
    with TemporaryDirectory() as scratch:
        (trial := Path(scratch, "int8.onnx")).write_bytes(converted)
        exact, rounded = (score(LoadedModel(path), samples) for path in (source, trial))
    tolerance = TOLERANCES["int8"] if tolerance is None else tolerance
    if not exact - rounded <= tolerance:
        raise Int8LossError(exact, rounded)
    return converted, max(0.0, exact - rounded)


def quantise(model: ModelProto, frames: list[np.ndarray]) -> None:
    """Quantise every convolution and wide dense layer in place, with the activations' ranges from these frames."""
    graph, nodes = model.graph, []
    _dense_to_convolutions(graph)
    activations = _calibrate(model, frames)
    graph.initializer.extend(numpy_helper.from_array(np.array(0, np.int8), name) for name in (_ZERO, ZERO_AFTER_RELU))
    for node in graph.node:
        if node.op_type == "Conv":
            nodes.append(_quantise_weights(graph, node, activations[node.input[0]]))
        # A residual sum reads the rounded tensor too, or it could not be fused with its convolution.
        node.input[:] = [f"{name}/rounded" if name in activations else name for name in node.input]
        nodes.append(node)
        zero = ZERO_AFTER_RELU if node.op_type == "Relu" else _ZERO
        for name in filter(activations.__contains__, node.output):
            grid = *_constants(graph, name, scale=_scale(activations[name])), zero
            nodes.append(_node("QuantizeLinear", [name, *grid], f"{name}/steps"))
            nodes.append(_node("DequantizeLinear", [f"{name}/steps", *grid], f"{name}/rounded"))
    _set_nodes(graph, nodes)


def _dense_to_convolutions(graph: GraphProto) -> None:
    """Write each wide `Gemm` as a 1x1 convolution: on a CPU without VNNI, only those are faster in int8."""
    constants, nodes = {tensor.name: tensor for tensor in graph.initializer}, []
    for node in graph.node:
        transposed = node.op_type == "Gemm" and any(field.name == "transB" and field.i for field in node.attribute)
        if not transposed or constants[node.input[1]].dims[1] < MIN_DENSE_INPUTS:
            nodes.append(node)
            continue
        name, dims = node.output[0], constants[node.input[1]].dims
        shapes = _constants(graph, name, map=np.array([1, -1, 1, dims[1]]), rows=np.array([-1, dims[0]]))
        dims.extend([1, 1])
        nodes += [
            _node("Reshape", [node.input[0], shapes[0]], f"{name}/pixels"),
            _node("Transpose", [f"{name}/pixels"], f"{name}/input", perm=[0, 3, 1, 2]),
            _node("Conv", [f"{name}/input", *node.input[1:]], f"{name}/output", kernel_shape=[1, 1]),
            _node("Transpose", [f"{name}/output"], f"{name}/results", perm=[0, 2, 3, 1]),
            _node("Reshape", [f"{name}/results", shapes[1]], name),
        ]
    _set_nodes(graph, nodes)


def dequantise(model: ModelProto) -> ModelProto:
    """Take out the Q/DQ nodes, in place. The arithmetic is then fp32, and the weights stay rounded."""
    graph, nodes = model.graph, []
    sources: dict[str, str] = {}
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for node in graph.node:
        node.input[:] = [sources.get(name, name) for name in node.input]
        if node.op_type == "DequantizeLinear" and node.input[0] in constants:
            weights = constants[node.input[0]] * constants[node.input[1]].reshape(-1, 1, 1, 1)
            graph.initializer.append(numpy_helper.from_array(weights, node.output[0]))
        elif node.op_type in ("QuantizeLinear", "DequantizeLinear"):
            sources[node.output[0]] = node.input[0]
        else:
            nodes.append(node)
    _set_nodes(graph, nodes)
    return model


def _calibrate(model: ModelProto, frames: list[np.ndarray]) -> dict[str, np.ndarray]:
    """Return random patches of each tensor to quantise, by its name: (patches, channels, side, side)."""
    sides: dict[str, int] = {}
    kernels = {tensor.name: tensor.dims[-1] for tensor in model.graph.initializer if tensor.dims}
    for conv in [node for node in model.graph.node if node.op_type == "Conv"]:
        sides[conv.input[0]] = max(sides.get(conv.input[0], 1), kernels[conv.input[1]])
    sides |= {node.input[0]: 1 for node in model.graph.node if node.op_type == "Resize"}  # faster in int8 too
    probe = onnx.load_from_string(model.SerializeToString())
    probe.graph.output.extend(onnx.ValueInfoProto(name=name) for name in sides)
    session, rng = Session(probe.SerializeToString(), 1), np.random.default_rng(0)
    patches: dict[str, list[np.ndarray]] = {name: [] for name in sides}
    for frame in frames:
        for (name, side), tensor in zip(sides.items(), session.run(list(sides), {INPUT: frame[None]}), strict=True):
            padded = np.pad(tensor[0].transpose(1, 2, 0), [[(side - 1) // 2] * 2] * 2 + [[0, 0]])
            windows = sliding_window_view(padded, (side, side), (0, 1))
            patches[name].append(windows[tuple(rng.integers(windows.shape[:2], size=(PATCHES, 2)).T)])
    return {name: np.concatenate(parts) for name, parts in patches.items()}


def _scale(patches: np.ndarray) -> np.float32:
    return np.float32(max(np.percentile(np.abs(patches[:, :, :2, :2]), PERCENTILE), 1e-6) / MAX_ACTIVATION)


def _quantise_weights(graph: GraphProto, conv: NodeProto, patches: np.ndarray) -> NodeProto:
    """Give a convolution int8 weights, with a scale for each output."""
    name = conv.output[0]
    weights = next(numpy_helper.to_array(tensor) for tensor in graph.initializer if tensor.name == conv.input[1])
    scales = np.abs(weights).max((1, 2, 3)).clip(1e-12) / np.float32(MAX_WEIGHT)
    inputs = patches[:, :, : weights.shape[2], : weights.shape[3]].reshape(len(patches), -1)
    steps = _round_weights(weights.reshape(len(weights), -1) / scales[:, None], inputs).reshape(weights.shape)
    stored = _constants(graph, f"{name}/weight", steps=steps, scale=scales, zero=np.zeros(len(scales), np.int8))
    conv.input[1] = f"{name}/weight"
    return _node("DequantizeLinear", stored, conv.input[1], axis=0)


def _round_weights(weights: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """Round as GPTQ does (Frantar et al., 2022): the weights still to be rounded make up for each one's error."""
    hessian = (inputs.T @ inputs).astype(float)
    hessian += (DAMPING * hessian.diagonal().mean() + 1e-9) * np.eye(len(hessian))
    factor = np.linalg.cholesky(np.linalg.inv(hessian)).T
    factor /= factor.diagonal()[:, None].copy()
    steps, errors = np.zeros(weights.T.shape, np.int8), np.zeros(weights.T.shape)
    for index, column in enumerate(weights.T):
        wanted = column - factor[:index, index] @ errors[:index]
        steps[index] = wanted.round().clip(-MAX_WEIGHT, MAX_WEIGHT)
        errors[index] = wanted - steps[index]
    return steps.T


def _node(kind: str, inputs: list[str], output: str, **attributes: Any) -> NodeProto:
    return helper.make_node(kind, inputs, [output], f"{output}/{kind}", **attributes)


def _constants(graph: GraphProto, prefix: str, **values: np.ndarray | np.generic) -> list[str]:
    tensors = [numpy_helper.from_array(np.asarray(value), f"{prefix}/{key}") for key, value in values.items()]
    graph.initializer.extend(tensors)
    return [tensor.name for tensor in tensors]


def _set_nodes(graph: GraphProto, nodes: list[NodeProto]) -> None:
    """Replace a graph's nodes, and drop the constants that none reads, or that one now makes."""
    used = {name for node in nodes for name in node.input} - {name for node in nodes for name in node.output}
    constants = [tensor for tensor in graph.initializer if tensor.name in used]
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, constants))
