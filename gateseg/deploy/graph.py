"""A network as it is deployed. This needs only torch and timm, and ONNX to serialise it."""

import copy
import logging
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from gateseg.core.errors import ignoring_warnings
from gateseg.deploy.onnx_file import to_file
from gateseg.inference.model_info import INPUT, ModelInfo
from gateseg.training.encoders import TimmEncoder, is_swin
from gateseg.training.networks import CompactEncoder, Network, Outputs
from gateseg.training.swin import FastSwin

OPSET = 18
DTYPES = {"fp32": torch.float32, "fp16": torch.float16}


class Deployed(nn.Module):
    """A network from bytes to activated outputs: RGB uint8, (1, H, W, 3), to float32."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor) -> Outputs:
        return self.network.decoder.activate(self.network(image.float().permute(0, 3, 1, 2) * (1 / 255)))


class _Folded(Deployed):
    """The compact network with its input's gain in the first weights, which saves two passes over the picture."""

    def __init__(self, network: Any) -> None:
        super().__init__(network)
        self.register_buffer("mean", network.mean * 255)  # this cannot go into the bias, because of the padding
        network.encoder.stages[0][0][0].weight.data *= network.gain / 255

    def forward(self, image: Tensor) -> Outputs:
        encoder, decoder = self.network.encoder, self.network.decoder
        return decoder.activate(decoder(encoder(image.float().permute(0, 3, 1, 2) - self.get_buffer("mean"))))


class _Selected(nn.Module):
    """Gives some outputs, in order."""

    def __init__(self, deployed: Deployed, names: Sequence[str]) -> None:
        super().__init__()
        self.deployed, self.names = deployed, names

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        outputs = self.deployed(image)
        return tuple(outputs[name] for name in self.names)


class _CastInput(nn.Module):
    """Casts an encoder's input to its precision, so that the normalisation before it stays in fp32."""

    def __init__(self, encoder: nn.Module, dtype: torch.dtype) -> None:
        super().__init__()
        self.encoder, self.dtype = encoder, dtype

    def forward(self, image: Tensor) -> list[Tensor]:
        return self.encoder(image.to(self.dtype))


def for_speed(network: Network, precision: str) -> Deployed:
    """Return a copy of a trained network in its fastest form, for its own input size."""
    fast: Any = copy.deepcopy(network).eval()
    encoder, dtype = fast.encoder, DTYPES[precision]
    if type(encoder) is CompactEncoder and precision == "fp32":  # fp16 would round the smallest weights away
        return _Folded(fast).eval().requires_grad_(False)
    swin = isinstance(encoder, TimmEncoder) and is_swin(encoder.name)
    fast.encoder = _CastInput(FastSwin(encoder, dtype) if swin else encoder.to(dtype), dtype)
    fast.decoder.to(dtype)
    return Deployed(fast).eval().requires_grad_(False)


class HalfOnCpu(TorchFunctionMode):
    """Does fp16 products as tensor cores do: summed in fp32, then rounded. Most CPUs' own fp16 is far slower."""

    def __torch_function__(self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        kwargs = kwargs or {}
        if func not in (F.linear, F.conv2d, F.scaled_dot_product_attention) or args[0].dtype != torch.float16:
            return func(*args, **kwargs)
        wide = [arg.float() if isinstance(arg, Tensor) else arg for arg in args]
        if func is F.scaled_dot_product_attention and kwargs == {"scale": 1}:  # the worst case: each step rounded
            q, k, v, bias = wide
            return (((q @ k.mT).half() + bias.half()).softmax(-1).float() @ v).half()
        kwargs = {key: arg.float() if isinstance(arg, Tensor) else arg for key, arg in kwargs.items()}
        return func(*wide, **kwargs).half()


def to_onnx(deployed: Deployed, info: ModelInfo) -> bytes:
    """Return the ONNX file of a network on the CPU."""
    example = (torch.zeros(1, info.height, info.width, 3, dtype=torch.uint8),)
    names = list(deployed.network.decoder.outputs)
    return serialise(
        _Selected(deployed, names).eval(), example, info.to_json(), input_names=[INPUT], output_names=names
    )


def serialise(module: nn.Module, example: tuple[Tensor, ...], metadata: str, **options: Any) -> bytes:
    """Return a module's ONNX file, with our metadata and no other. `options` are `torch.onnx.export`'s."""
    for name in "torch.onnx", "onnxscript", "onnx_ir":
        logging.getLogger(name).setLevel(logging.ERROR)
    with ignoring_warnings():
        program = torch.onnx.export(module, example, opset_version=OPSET, verbose=False, **options)
    assert program
    return to_file(program.model_proto, metadata)
