"""Encoders from timm. This needs only torch and timm, so that `benchmarks/gpu.py` runs on a bare machine."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import timm
import torch
from torch import Tensor, nn

from gateseg.core.errors import InputError, suggest
from gateseg.core.files import require_file

DILATED_VGG, LARGE = "vgg16-dilated", "large"
SHORT_NAMES = {"swinv2-b": "swinv2_base_window8_256.ms_in1k", DILATED_VGG: "vgg16.tv_in1k", LARGE: "resnet18.a1_in1k"}


def is_swin(name: str) -> bool:
    """Tell whether a network is a SwinV2 of any size. timm's `swinv2_cr` is another design."""
    return SHORT_NAMES.get(name, name).startswith("swinv2_") and not name.startswith("swinv2_cr")


class TimmEncoder(nn.Module):
    """A timm model's feature maps from stride 4 down."""

    def __init__(self, name: str, size: tuple[int, int], weights: str) -> None:
        super().__init__()
        self.name, self.size, self.pretrained = name, size, weights != "random"
        options = _size_options(name, size)
        self.takes_crops = is_swin(name) or not options
        self.body = _create(name, weights, options)
        strides = self.body.feature_info.reduction()
        self.levels = [level for level, stride in enumerate(strides) if stride >= 4]
        if len(self.levels) < 2 or strides[self.levels[0]] != 4:
            raise InputError(f"network '{name}' has no feature pyramid from stride 4. Choose a hierarchical encoder.")
        self.channels = [self.body.feature_info.channels()[level] for level in self.levels]
        self.mean, self.std = self.body.pretrained_cfg["mean"], self.body.pretrained_cfg["std"]
        self.channels_last = getattr(self.body, "output_fmt", "NCHW") == "NHWC"

    def forward(self, image: Tensor) -> list[Tensor]:
        if not self.takes_crops and image.shape[2:] != self.size[::-1]:
            raise InputError(f"network '{self.name}' takes only whole frames. Set train.crop, or --data.crop, to 0.")
        features = self.body(image)
        return [features[level].permute(0, 3, 1, 2) if self.channels_last else features[level] for level in self.levels]


class LargeEncoder(TimmEncoder):
    """ResNet-18 without its last block, which has 40% of the weights.

    Its stem and first stage stay as ImageNet left them. That saves a third of a step, and keeps filters that suit real
    pictures while it trains on rendered ones.
    """

    def __init__(self, size: tuple[int, int], weights: str) -> None:
        super().__init__(LARGE, size, weights)
        del self.body.layer4[1]
        self.frozen = [self.body.conv1, self.body.bn1, self.body.layer1]
        for part in self.frozen:
            part.requires_grad_(False)
        self.train()

    def train(self, mode: bool = True) -> "LargeEncoder":
        super().train(mode)
        for part in self.frozen:
            part.eval()
        return self


class DilatedVgg(TimmEncoder):
    """CAD2RL's network, which is DeepLab's: a VGG16 that stops shrinking at stride 8, and dilates from there on."""

    def __init__(self, size: tuple[int, int], weights: str) -> None:
        super().__init__(DILATED_VGG, size, weights)
        layers = dict(self.body.named_children())
        fourth, fifth = [name for name, layer in layers.items() if isinstance(layer, nn.MaxPool2d)][3:]
        for name in fourth, fifth:
            setattr(self.body, name, nn.MaxPool2d(3, 1, 1))
        for layer in [layer for layer in layers.values() if isinstance(layer, nn.Conv2d)][-3:]:
            layer.dilation = layer.padding = 2, 2
        self.channels = [1024]
        self.top = nn.Sequential(
            nn.Conv2d(512, 1024, 3, padding=12, dilation=12), nn.ReLU(), nn.Conv2d(1024, 1024, 1), nn.ReLU()
        )

    def forward(self, image: Tensor) -> list[Tensor]:
        return [self.top(self.body(image)[-1])]


def _size_options(name: str, size: tuple[int, int]) -> dict[str, Any]:
    """Check the name, and return what timm needs to build that network for this size."""
    full_name = SHORT_NAMES.get(name, name)
    if not timm.is_model(full_name):
        hint = suggest(name, ["compact", *SHORT_NAMES, *timm.list_models()])
        raise InputError(
            f"unknown network '{name}'. {hint if len(hint) < 200 else 'Give compact, swinv2-b or a timm name.'}"
        )
    if is_swin(name):  # its windows are chosen for the whole frame, and a crop is padded to them
        return {"img_size": size[::-1], "strict_img_size": False}
    fixed = getattr(timm.get_pretrained_cfg(name.partition(".")[0]), "fixed_input_size", False)
    return {"img_size": size[::-1]} if fixed else {}


def _create(name: str, weights: str, options: dict[str, Any]) -> Any:
    full_name = SHORT_NAMES.get(name, name)
    build = partial(timm.create_model, full_name, features_only=True, **options)
    file = None if weights in ("pretrained", "random") else require_file(Path(weights))
    if weights == "pretrained":
        logging.getLogger("gateseg").info("Loading %s, from huggingface.co/timm unless it is cached.", full_name)
    try:
        return _from_file(build, file) if file else build(pretrained=weights == "pretrained")
    except Exception as error:  # the hub, the unpickler and timm each raise their own kinds
        cause = f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
        if weights == "random":
            raise InputError(f"network '{name}' cannot be built as an encoder ({cause}).") from None
        raise InputError(
            f"the weights '{weights}' of {name} cannot be loaded ({cause}). Give a timm weights file for {full_name}, "
            "or 'random' to train from nothing (the recipe's train.weights, or --model.weights)."
        ) from None


def _from_file(build: Callable[..., nn.Module], file: Path) -> nn.Module:
    """Load a weights file. timm leaves what the file lacks at random, so compare with the same random start."""
    bodies = []
    for options in {}, {"pretrained": True, "pretrained_cfg_overlay": {"file": str(file), "custom_load": False}}:
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(0x6A7E)
            bodies.append(build(**options))
    blank, body = bodies
    for (key, weight), start in zip(body.named_parameters(), blank.parameters(), strict=True):
        if weight.ndim > 1 and start.min() < start.max() and weight.equal(start):
            raise LookupError(f"the file has nothing for {key}")
    return body
