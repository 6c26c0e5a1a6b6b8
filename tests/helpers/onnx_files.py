import onnx

from gateseg.inference.model_info import METADATA_KEY


def save_graph(path, graph, metadata):
    """Write an ONNX graph as a model with our metadata, and return the path."""
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 18)], ir_version=10)
    onnx.helper.set_model_props(model, {METADATA_KEY: metadata})
    onnx.save(model, path)
    return path
