"""From a trained actor to a policy file."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from gateseg.core.errors import InputError
from gateseg.core.files import atomic
from gateseg.deploy.graph import serialise
from gateseg.racing.policy.networks import Mlp
from gateseg.racing.policy.student import ACTION_GAIN, MEMORY, StudentNetwork
from gateseg.racing.policy_file import Policy, PolicyInfo

TOLERANCE = 1e-3


class _Exported(nn.Module):
    def __init__(self, actor: Mlp | StudentNetwork, names: list[str]) -> None:
        super().__init__()
        self.actor, self.names = actor, names

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        observation = dict(zip(self.names, inputs, strict=True))
        if isinstance(self.actor, Mlp):
            return (self.actor(observation).clamp(-1, 1),)
        outputs, memory = self.actor(observation["mask"], observation["actions"], observation["memory"])
        return (outputs[:, :4] / ACTION_GAIN).clamp(-1, 1), memory


def write_policy(
    path: Path, actor: Mlp | StudentNetwork, observation: dict[str, torch.Tensor], info: PolicyInfo
) -> None:
    """Write the ONNX file, after checking that it gives PyTorch's actions for `observation`."""
    inputs: dict[str, Any] = {name: observation[name][np.arange(16) % len(observation[name])] for name in actor.inputs}
    outputs = ["action"]
    if isinstance(actor, StudentNetwork):
        inputs["memory"], outputs = torch.rand(16, MEMORY) * 2 - 1, ["action", "next_memory"]
    module, example = _Exported(actor, list(inputs)).eval(), tuple(inputs.values())
    with torch.no_grad(), atomic(path) as partial:
        batches = (tuple({0: "drones"} for _ in example),)
        options = {"input_names": list(inputs), "output_names": outputs, "dynamic_shapes": batches}
        partial.write_bytes(serialise(module, example, json.dumps(asdict(info)), **options))
        policy = Policy(partial)
        policy.memory = np.asarray(inputs.get("memory"))
        difference = np.abs(policy({k: v.numpy() for k, v in inputs.items()}) - module(*example)[0].numpy()).max()
        if not difference <= TOLERANCE:
            raise InputError(
                f"{path}: the export's actions differ from PyTorch's by {difference:.2g}. It was not kept."
            )
