"""Two real processes, through train.py."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from gateseg.data.generate import generate
from gateseg.data.recipe import Recipe
from gateseg.gates.training.networks import build_network
from gateseg.training.checkpoints import read_checkpoint
from gateseg.training.fit import is_finished

TRAIN = Path(__file__).parents[2] / "train.py"
WITNESS = """
import torch
from lightning import Callback

class Witness(Callback):
    def on_train_start(self, trainer, module):
        self.seen = {"ranks": trainer.world_size, "losses": [], "images": []}

    def on_train_batch_end(self, trainer, module, outputs, batch, index):
        self.seen["losses"].append(outputs["loss"].item())
        self.seen["images"].append(batch["image"].sum().item())

    def on_train_end(self, trainer, module):
        torch.save(self.seen | {"weights": dict(module.named_parameters())}, f"rank{trainer.global_rank}.pt")
"""


@pytest.fixture
def loopback():
    """Settings that keep the processes' meeting point on loopback. PyTorch's own listens on every interface."""
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    store = torch.distributed.TCPStore("127.0.0.1", port, is_master=True, master_listen_fd=listener.detach())
    yield {
        "MASTER_ADDR": store.host,
        "MASTER_PORT": str(port),
        "TORCHELASTIC_USE_AGENT_STORE": "True",
        "GLOO_SOCKET_IFNAME": socket.if_indextoname(1),
    }


def test_two_processes_learn_from_different_samples_and_end_with_equal_weights(tmp_path, loopback):
    settings = ["size=64", "sources={composites: {count: 80}, more: {kind: composites, count: 40}}"]
    generate(Recipe.load("quickstart", settings), tmp_path / "data", workers=1)
    (tmp_path / "witness.py").write_text(WITNESS)
    path = os.pathsep.join([str(tmp_path), *filter(None, [os.environ.get("PYTHONPATH")])])
    options = "--trainer.accelerator=cpu --trainer.devices=2 --trainer.strategy=ddp --trainer.max_steps=60"
    options += " --model.size=[64,64] --data.batch_size=4 --data.workers=0 --trainer.callbacks+=witness.Witness"
    options += " --model.weights=random"
    command = [sys.executable, TRAIN, "data", "--out=run", *options.split()]
    env = os.environ | loopback | {"PYTHONPATH": path}
    run = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=900)
    assert run.returncode == 0, run.stderr

    first, second = (torch.load(tmp_path / f"rank{rank}.pt") for rank in (0, 1))
    assert first["ranks"] == second["ranks"] == 2
    assert all(a != b for a, b in zip(first["images"], second["images"], strict=True))
    assert all(torch.equal(weight, second["weights"][name]) for name, weight in first["weights"].items())
    assert sum(first["losses"][-15:]) / 15 < 0.9 * sum(first["losses"][:5]) / 5
    checkpoint = read_checkpoint(tmp_path / "run/detector.ckpt")
    assert is_finished(checkpoint) and checkpoint["global_step"] == 60
    assert all(torch.equal(weight, checkpoint["state_dict"][name]) for name, weight in first["weights"].items())
    assert {"edge_f1/composites", "edge_f1/more"} <= checkpoint["gateseg"]["history"][-1].keys()


@pytest.mark.parametrize("name", ["swinv2_tiny_window8_256", "resnet18"])
def test_every_weight_gets_a_gradient_as_ddp_requires(name):
    network = build_network(name, (64, 64), "random")
    sum(output.sum() for output in network(torch.rand(2, 3, 64, 64)).values()).backward()
    assert not [key for key, weight in network.named_parameters() if weight.requires_grad and weight.grad is None]
