"""Weights stored as int8, which makes a file a quarter of the size. The arithmetic stays fp32."""

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

MIN_WEIGHTS = 20_000  # of a tensor. Smaller ones are left exact


def compress(model: ModelProto) -> ModelProto:
    """Round each large tensor to int8, in place, with a scale for each row. CPU runtimes undo it as they load."""
    graph, restoring = model.graph, []
    for tensor in [tensor for tensor in graph.initializer if np.prod(tensor.dims) >= MIN_WEIGHTS]:
        name, weights = tensor.name, numpy_helper.to_array(tensor)
        scales = np.abs(weights).max(tuple(range(1, weights.ndim)), keepdims=True).clip(1e-12) / 127
        tensor.CopyFrom(numpy_helper.from_array((weights / scales).round().astype(np.int8), f"{name}/int8"))
        graph.initializer.append(numpy_helper.from_array(scales, f"{name}/scales"))
        # Not DequantizeLinear, which asks a runtime for int8 arithmetic
        restoring.append(helper.make_node("Cast", [f"{name}/int8"], [f"{name}/steps"], to=TensorProto.FLOAT))
        restoring.append(helper.make_node("Mul", [f"{name}/steps", f"{name}/scales"], [name]))
    nodes = [*restoring, *graph.node]
    del graph.node[:]
    graph.node.extend(nodes)
    return model


def expand(model: ModelProto) -> ModelProto:
    """Store such weights as fp32 again, in place, since TensorRT takes no int8 constant before a cast."""
    graph = model.graph
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    for name in [name.removesuffix("/int8") for name in tensors if name.endswith("/int8")]:
        steps, scales = tensors[f"{name}/int8"], tensors[f"{name}/scales"]
        steps.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(steps) * numpy_helper.to_array(scales), name))
        graph.initializer.remove(scales)
        for node in [node for node in graph.node if node.output[0] in (name, f"{name}/steps")]:
            graph.node.remove(node)
    return model
