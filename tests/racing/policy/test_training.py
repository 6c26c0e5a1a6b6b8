import csv
import signal
import subprocess
import sys
from dataclasses import asdict

import numpy as np
import pytest
import torch

from gateseg import Camera
from gateseg.core.bundled import bundled
from gateseg.racing.policy.export import write_policy
from gateseg.racing.policy.method import Method
from gateseg.racing.policy.ppo import PpoTrainer
from gateseg.racing.policy.student import look
from gateseg.racing.policy_file import Policy, PolicyInfo
from gateseg.racing.sim.race import Conditions, Race
from gateseg.racing.sim.simulator import Simulator

BRIEF = [f"--set={change}" for change in ("minutes=null", "steps=8000", "ppo.drones=16", "student.drones=16")]
# Dies as it begins the student's fourth update, having saved after each one
KILLED = """
import os, signal, sys
from gateseg.cli.main import main
from gateseg.racing.policy import dagger as imitate, train
train.CHECKPOINT_SECONDS, learn = 0, imitate.DaggerTrainer.learn
train.write_policy = lambda *_: None
def dying(self, progress):
    if self.steps >= 3 * 16 * self.settings.rollout:
        os.kill(os.getpid(), signal.SIGKILL)
    return learn(self, progress)
imitate.DaggerTrainer.learn = dying
main(sys.argv[1:])
"""


def test_a_killed_run_continues_and_its_policy_records_what_it_is_for(cli, tmp_path):
    command = ["policy", "train", "--track", "ellipse", "--out", tmp_path, "--tilt", "20", *BRIEF]
    command += ["--video-delay", "0.05", "0.06"]
    assert subprocess.run([sys.executable, "-c", KILLED, *command], capture_output=True).returncode == -signal.SIGKILL
    before = list(csv.DictReader((tmp_path / "training.csv").read_text().splitlines()))
    assert "other settings" in cli(*command, "--seed", "1").err

    result = cli(*command, "--json")
    after = list(csv.DictReader((tmp_path / "training.csv").read_text().splitlines()))
    assert result.code == 0 and "Continuing" in result.err
    assert after[:-1] == before and [row["stage"] for row in after[-5:]] == ["ppo", *["student"] * 4]
    assert sum(result.json["steps"].values()) == pytest.approx(8000, abs=800)

    policy = Policy(tmp_path / "policy.onnx")
    race = policy.info.race
    assert policy.inputs == ["mask", "actions"] and policy.memory_size
    assert (race["tilt_deg"], race["video_delay"], race["airframe"]["mass"]) == (20, [0.05, 0.06], 0.75)
    assert race["track"]["gate"]["opening"] == [1.5, 1.5] and race["camera"]["fx"] == asdict(Camera.load("fpv"))["fx"]
    assert cli("policy", "eval", "--policy", tmp_path / "teacher.onnx", "--episodes", 4, "--json").json["episodes"] == 4
    again = cli(*command)
    assert again.code == 2 and "already exists" in again.err


def test_ppo_learns_to_stay_up():
    torch.manual_seed(0)
    stage, rewards = PpoTrainer(Race.load("ellipse"), Method.load("default", ["ppo.drones=128"]).ppo, 0), []
    for _ in range(3):
        for _ in range(20):
            stage.iterate(0)
        rewards.append(stage.scores()["reward_per_step"])
    assert rewards[-1] > rewards[0] + 0.03


@pytest.mark.parametrize("name", [name for name in bundled("method") if name.startswith("paper")])
def test_the_papers_methods_update_every_weight(name):
    settings = Method.load(name, ["ppo.drones=4", "ppo.rollout=8", "ppo.epochs=2"]).ppo
    stage = PpoTrainer(Race.load("ellipse"), settings, 0)
    before = [weight.clone() for weight in stage.networks.parameters()]
    stage.iterate(0)
    assert all((old != new).any() for old, new in zip(before, stage.networks.parameters(), strict=True))
    actor, critic = stage.networks
    assert actor.encoder is critic.encoder and (actor.encoder is None) == ("state" in name)
    assert ("state" in critic.inputs) == (name != "paper-symmetric")


def test_the_shared_cnn_learns_from_the_critic_as_well():
    stage = PpoTrainer(Race.load("ellipse"), Method.load("paper", ["ppo.drones=4"]).ppo, 0)
    actor, critic = stage.networks
    actor(stage.seen)
    critic(stage.seen).sum().backward()
    assert actor.encoder.layers[0].weight.grad.any()


def test_the_papers_cnn_exports(tmp_path):
    race = Race.load("acyclic")
    stage = PpoTrainer(race, Method.load("paper", ["ppo.drones=4", "ppo.rollout=8"]).ppo, 0)
    write_policy(tmp_path / "policy.onnx", stage.actor, stage.observe(), PolicyInfo(race.record()))
    policy, seen = Policy(tmp_path / "policy.onnx"), stage.observe()
    assert policy.inputs == ["mask", "actions"]
    assert policy({name: seen[name].numpy() for name in seen}) == pytest.approx(
        stage.actor(seen).detach().numpy(), abs=1e-5
    )


def test_training_and_the_exported_graph_take_the_same_looks(monkeypatch):
    masks = torch.from_numpy(Simulator(Race.load("glasses"), Conditions(), 64, 0).observe(["mask"])["mask"])
    aims = torch.from_numpy(np.random.default_rng(0).uniform(-2.5, 2.5, (64, 3)).astype(np.float32))
    sparse = look(masks, aims)
    monkeypatch.setattr(torch.compiler, "is_exporting", lambda: True)
    assert sparse[:, -196:].max() > 0.5 and torch.allclose(sparse, look(masks, aims), atol=1e-4)


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--method=papper", "paper"),
        ("--minutes=0", "minutes"),
        ("--tilt=120", "tilt_deg"),
        ("--set=ppo.actor=[mask, actions]", "teacher flies from state"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(cli, tmp_path, option, cause):
    result = cli("policy", "train", "--track", "ellipse", "--out", tmp_path / "run", option)
    assert result.code == 2 and cause in result.err and not (tmp_path / "run").exists()
