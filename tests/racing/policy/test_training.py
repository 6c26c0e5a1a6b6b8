import csv
import shutil
import signal
import subprocess
import sys
from dataclasses import asdict

import numpy as np
import pytest
import torch

from gateseg import Camera
from gateseg.core.bundled import bundled
from gateseg.racing.policy import train
from gateseg.racing.policy.dagger import DaggerTrainer
from gateseg.racing.policy.export import write_policy
from gateseg.racing.policy.method import Method
from gateseg.racing.policy.ppo import PpoTrainer
from gateseg.racing.policy.student import ACTION_GAIN, MEMORY, pool_mask
from gateseg.racing.policy_file import Policy, PolicyInfo
from gateseg.racing.sim.observations import PRIVILEGED
from gateseg.racing.sim.race import Conditions, Race
from gateseg.racing.sim.simulator import Simulator
from gateseg.training.checkpoints import read_checkpoint

BRIEF = [f"--set={change}" for change in ("minutes=null", "steps=8000", "ppo.drones=16", "student.drones=16")]
UPDATES = 200
# Dies as it begins the student's fourth update, having saved after each one
KILLED = """
import os, signal, sys
from gateseg.cli.main import main
from gateseg.racing.policy import dagger, train
train.CHECKPOINT_SECONDS, learn = 0, dagger.DaggerTrainer.learn
train.write_policy = lambda *_: None
def dying(self, progress):
    if self.steps >= 3 * 16 * self.settings.rollout:
        os.kill(os.getpid(), signal.SIGKILL)
    return learn(self, progress)
dagger.DaggerTrainer.learn = dying
main(sys.argv[1:])
"""


def test_a_killed_run_continues_and_its_policy_records_what_it_is_for(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(train, "FLIGHTS_A_CHANGE", 2)
    command = ["policy", "train", "--track", "ellipse", "--out", tmp_path, "--tilt", "20", *BRIEF]
    command += ["--video-delay", "0.05", "0.06"]
    assert subprocess.run([sys.executable, "-c", KILLED, *command], capture_output=True).returncode == -signal.SIGKILL
    before = list(csv.DictReader((tmp_path / "training.csv").read_text().splitlines()))
    assert "other settings" in cli(*command, "--seed", "1").err

    result = cli(*command, "--json")
    after = list(csv.DictReader((tmp_path / "training.csv").read_text().splitlines()))
    assert result.code == 0 and "Continuing" in result.err
    assert after[:-1] == before and [row["stage"] for row in after[-5:]] == ["ppo", *["student"] * 4]
    assert len(result.json["sensitivity"]) == 13
    assert sum(result.json["steps"].values()) == pytest.approx(8000, abs=800)

    policy = Policy(tmp_path / "policy.onnx")
    race = policy.info.race
    assert policy.inputs == ["mask", "actions"] and policy.memory_size
    assert (race["tilt_deg"], race["video_delay"], race["airframe"]["mass"]) == (20, [0.05, 0.06], 0.75)
    assert race["track"]["gate"]["opening"] == [1.5, 1.5] and race["camera"]["fx"] == asdict(Camera.load("fpv"))["fx"]
    assert cli("policy", "eval", "--policy", tmp_path / "teacher.onnx", "--episodes", 4, "--json").json["episodes"] == 4
    again = cli(*command)
    assert again.code == 2 and "already exists" in again.err


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_saves_the_update_under_way_and_the_run_goes_on_from_it(cli, tmp_path, monkeypatch, number):
    learn, steps = PpoTrainer.learn, []

    def interrupted(trainer, progress):
        steps.append(trainer.steps)
        if len(steps) % 2 == 0:
            signal.raise_signal(number)
        return learn(trainer, progress)

    monkeypatch.setattr(PpoTrainer, "learn", interrupted)
    monkeypatch.setattr(train, "CHECKPOINT_SECONDS", 1e9)
    for updates in 2, 4:
        result = cli("policy", "train", "--track", "ellipse", "--out", tmp_path, *BRIEF, "--set=steps=80000")
        assert result.code == 128 + number and not (tmp_path / "policy.onnx").exists()
        assert read_checkpoint(tmp_path / "training.pt")["stages"]["ppo"]["steps"] == updates * 16 * 32
    assert steps == [0, 512, 1024, 1536]


def test_a_run_starts_from_an_earlier_ones_weights_on_a_revised_track(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(train, "write_policy", lambda path, *_: shutil.copy(bundled("policy")["ellipse"], path))
    for name in "FLIGHTS", "FLIGHTS_A_CHANGE", "FLIGHTS_BY_DETECTOR":
        monkeypatch.setattr(train, name, 1)
    brief = "policy", "train", "--method", "robust", *BRIEF, "--set=steps=1000"
    first = cli(*brief, "--track", "figure8", "--out", tmp_path / "a", "--detector", "general")
    assert first.code == 0 and "From rendered frames, 0.0% of 1 flights" in first.out  # another track's policy
    assert first.out.partition("weakest rows")[2].count("gates a flight") == 3

    again = *brief, "--track", "glasses", "--seed", 1, "--from", tmp_path / "a"
    frozen = [f"--set={stage}.learning_rate=[1e-9, 1e-9]" for stage in ("ppo", "student")]
    assert cli(*again, *frozen, "--out", tmp_path / "b").code == 0
    old, new = (read_checkpoint(tmp_path / run / "training.pt")["stages"] for run in "ab")
    for stage, weight in ("ppo", "0.mlp.0.weight"), ("student", "gru.weight_hh"):
        assert torch.allclose(old[stage]["networks"][weight], new[stage]["networks"][weight], atol=1e-6)
    assert "another shape" in cli(*again, "--set=ppo.hidden=[32]", "--out", tmp_path / "c").err
    assert "is an input" in cli(*again, "--out", tmp_path / "a", "--overwrite").err


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")
@pytest.mark.parametrize(
    "method", [BRIEF, ["--method=paper", "--set=steps=64", "--set=ppo.drones=4", "--set=ppo.rollout=8"]]
)
def test_it_trains_on_a_gpu_and_exports_for_the_cpu(cli, tmp_path, method):
    assert cli("policy", "train", "--track", "ellipse", "--out", tmp_path, "--device", "cuda", *method).code == 0
    assert Policy(tmp_path / "policy.onnx").inputs == ["mask", "actions"]


class Teacher:
    """A proportional controller that flies at the next gate, from the privileged observation."""

    inputs = ("privileged",)

    def __call__(self, observation):
        state = observation["privileged"].numpy().view(PRIVILEGED)[:, 0]
        gate, up, velocity = state["gate_direction"], state["up"], state["velocity"]
        tilt = up + 0.4 * gate - 0.4 * velocity  # where the thrust should point, in body axes
        thrust = -0.2 + 0.5 * (gate[:, 2] - velocity[:, 2])
        yaw = 0.5 * np.arctan2(gate[:, 1], gate[:, 0])
        return torch.from_numpy(np.column_stack([thrust, -0.3 * tilt[:, 1], 0.3 * tilt[:, 0], yaw]))


@torch.no_grad()
def imitation_error(student, simulator, blind=False):
    """Return the RMS difference between the student's actions and the teacher's, while the student flies."""
    memory, ours, theirs = torch.zeros(len(simulator.drones), MEMORY), [], []
    for _ in range(60):
        seen = {k: torch.from_numpy(v) for k, v in simulator.observe(["mask", "actions", "privileged"]).items()}
        output, memory = student(seen["mask"] * (not blind), seen["actions"], memory)
        ours.append(output[:, :4] / ACTION_GAIN)
        theirs.append(Teacher()(seen).clamp(-1, 1))
        simulator.step(ours[-1].numpy())
    ours, theirs = torch.cat(ours), torch.cat(theirs)
    return (ours - theirs).square().mean().sqrt().item()


def test_dagger_learns_its_teachers_actions_from_the_masks():
    torch.manual_seed(0)
    race, settings = Race.load("ellipse"), Method.load("default", ["student.drones=32"]).student
    trainer = DaggerTrainer(race, settings, Teacher(), 0)

    def error(**options):  # on flights from a seed that training does not use
        return imitation_error(trainer.student, Simulator(race, Conditions(buffer_share=0), 64, 999), **options)

    before = error()
    for update in range(UPDATES):
        trainer.iterate(update / UPDATES)
    after = error()
    assert after < 0.55 * before and after < 0.55 * error(blind=True)


def test_ppo_learns_to_stay_up():
    torch.manual_seed(0)
    trainer, rewards = PpoTrainer(Race.load("ellipse"), Method.load("default", ["ppo.drones=128"]).ppo, 0), []
    for _ in range(3):
        for _ in range(20):
            trainer.iterate(0)
        rewards.append(trainer.scores()["reward_per_step"])
    assert rewards[-1] > rewards[0] + 0.03


@pytest.mark.parametrize("name", [name for name in bundled("method") if name.startswith("paper")])
def test_the_papers_methods_update_every_weight(name):
    settings = Method.load(name, ["ppo.drones=4", "ppo.rollout=8", "ppo.epochs=2"]).ppo
    trainer = PpoTrainer(Race.load("ellipse"), settings, 0)
    before = [weight.clone() for weight in trainer.networks.parameters()]
    trainer.iterate(0)
    assert all((old != new).any() for old, new in zip(before, trainer.networks.parameters(), strict=True))
    actor, critic = trainer.networks
    assert actor.encoder is critic.encoder and (actor.encoder is None) == ("state" in name)
    assert ("state" in critic.inputs) == (name != "paper-symmetric")


def test_the_shared_cnn_learns_from_the_critic_as_well():
    trainer = PpoTrainer(Race.load("ellipse"), Method.load("paper", ["ppo.drones=4"]).ppo, 0)
    actor, critic = trainer.networks
    actor(trainer.observation)
    critic(trainer.observation).sum().backward()
    assert actor.encoder.layers[0].weight.grad.any()


def test_the_papers_cnn_exports(tmp_path):
    race = Race.load("acyclic")
    trainer = PpoTrainer(race, Method.load("paper", ["ppo.drones=4", "ppo.rollout=8"]).ppo, 0)
    write_policy(tmp_path / "policy.onnx", trainer.actor, trainer.observe(), PolicyInfo(race.record()))
    policy, seen = Policy(tmp_path / "policy.onnx"), trainer.observe()
    assert policy.inputs == ["mask", "actions"]
    assert policy({name: seen[name].numpy() for name in seen}) == pytest.approx(
        trainer.actor(seen).detach().numpy(), abs=1e-5
    )


def test_training_and_the_exported_graph_pool_a_mask_alike(monkeypatch):
    masks = torch.from_numpy(Simulator(Race.load("glasses"), Conditions(), 64, 0).observe(["mask"])["mask"])
    rois = torch.from_numpy(np.random.default_rng(0).uniform(-2.5, 2.5, (64, 3)).astype(np.float32))
    sparse = pool_mask(masks, rois)
    monkeypatch.setattr(torch.compiler, "is_exporting", lambda: True)
    assert sparse[:, -196:].max() > 0.5 and torch.allclose(sparse, pool_mask(masks, rois), atol=1e-4)


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--method=papper", "paper"),
        ("--minutes=0", "minutes"),
        ("--device=cuda:99", "Give cpu, cuda or cuda:N"),
        ("--from=nowhere", "no training.pt"),
        ("--detector=nothing", "nothing"),
        ("--set=ppo.conditions.mismatch.thrust=85", "from 0.2 to 5"),
        ("--tilt=120", "tilt_deg"),
        ("--set=ppo.actor=[mask, actions]", "teacher flies from state"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(cli, tmp_path, option, cause):
    result = cli("policy", "train", "--track", "ellipse", "--out", tmp_path / "run", option)
    assert result.code == 2 and cause in result.err and not (tmp_path / "run").exists()
