"""A task with a second output: `colour`, the picture's mean RGB from -1 to 1, beside the gates' `mask`."""

from dataclasses import replace

import numpy as np
from torch import nn

from gateseg.gates.task import TASK as GATES
from gateseg.gates.training.objective import GateObjective
from gateseg.training.networks import CompactEncoder, Decoder, Network

TASK = replace(GATES, name="two-outputs", objective="two_outputs:ColourObjective")


class ColourDecoder(Decoder):
    outputs = "mask", "colour"

    def __init__(self, channels, widths):
        super().__init__(channels, widths)
        self.colour = nn.Conv2d(channels[0], 3, 1)

    def forward(self, features):
        return super().forward(features) | {"colour": self.colour(features[0]).mean((2, 3))}

    def activate(self, outputs):
        return super().activate(outputs) | {"colour": outputs["colour"].float()}


class ColourScores:
    def __init__(self):
        self.errors = []

    def add(self, outputs, batch):
        self.errors.append((outputs["colour"] - batch["colour"]).abs().mean().item())

    def figures(self):
        return {"colour_error": sum(self.errors) / len(self.errors)}


class ColourObjective(GateObjective):
    pretrained = None

    def network(self, name, size, weights="random"):
        return Network(CompactEncoder(), CompactEncoder.channels, ColourDecoder)

    def example(self, *args):
        example = super().example(*args)
        return example | {"colour": mean_colour(example["image"])}

    def loss(self, outputs, batch):
        return super().loss(outputs, batch) + (outputs["colour"] - batch["colour"]).abs().mean()

    def scores(self):
        return ColourScores()


def mean_colour(image):
    return (image.mean((0, 1)) / 127.5 - 1).astype(np.float32)
