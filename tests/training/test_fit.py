import os
import pickle
import shutil
import signal
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from lightning import Callback
from small_training import SMALL, stored, train

from gateseg import InputError
from gateseg.core import budget
from gateseg.core.signals import exiting_on_signals
from gateseg.data.recipe import Training
from gateseg.data.sample import Sample
from gateseg.data.store import Dataset
from gateseg.training.checkpoints import read_checkpoint
from gateseg.training.fit import FitSettings, fit, is_finished
from gateseg.training.loading import Examples, WeightedSampler


@pytest.fixture
def clock(monkeypatch):
    """Each reading is a second later than the last, and `on_tick` sees it."""
    state = SimpleNamespace(now=0, on_tick=lambda now: None)

    def monotonic():
        state.now += 1
        state.on_tick(state.now)
        return state.now

    monkeypatch.setattr(budget, "time", SimpleNamespace(monotonic=monotonic))
    return state


def test_the_schedule_fits_the_time_it_is_given(built, tmp_path, clock):
    checkpoint = read_checkpoint(train([str(built.dataset), f"--out={tmp_path}", "--minutes=0.5", *SMALL]))
    assert checkpoint["global_step"] == 30
    group = checkpoint["optimizer_states"][0]["param_groups"][0]
    assert group["lr"] < 0.06 * group["peak_lr"]


def test_a_run_that_died_goes_on_and_a_finished_one_is_kept(built, tmp_path, clock):
    arguments = [str(built.dataset), f"--out={tmp_path}", "--trainer.max_steps=80", *SMALL]
    clock.on_tick = lambda now: 1 / (70 - now)
    with pytest.raises(ZeroDivisionError):
        train(arguments)
    halfway = read_checkpoint(tmp_path / "detector.ckpt")
    assert halfway["global_step"] == 61 and not is_finished(halfway)
    with pytest.raises(InputError, match="other settings"):
        train([*arguments, "--model.learning_rate=0.5"])
    clock.on_tick = lambda now: None
    assert read_checkpoint(train(arguments))["global_step"] == 80
    assert clock.now < 70 + 25  # it did not start again from nothing
    with pytest.raises(InputError, match="already exists"):
        train(arguments)


class BatchRecorder(Callback):
    """Lists each batch's checksum, and sends this process SIGTERM during some steps."""

    def __init__(self, stops=()):
        self.batches, self.stops = [], stops

    def on_train_batch_start(self, trainer, module, batch, index):
        self.batches.append(batch["image"].double().sum().item())
        if len(self.batches) in self.stops:
            signal.raise_signal(signal.SIGTERM)


@pytest.mark.parametrize(("workers", "accumulate"), [(0, 1), (1, 1), (0, 2)])
def test_a_run_that_is_stopped_and_moved_sees_the_batches_of_an_unbroken_one(tmp_path, workers, accumulate):
    images = np.random.default_rng(0).integers(0, 256, (100, 64, 64, 3), np.uint8)
    dataset = stored(tmp_path / "data", map(Sample, images))
    train = Training(weights="random", size=64, crop=0, batch_size=2, epochs=3, accumulate=accumulate)

    def run(out, recorder):
        fit(FitSettings(dataset.folder, out, train, workers=workers, trainer={"callbacks": recorder}))

    run(tmp_path / "whole", whole := BatchRecorder())
    broken = BatchRecorder(stops=[7, 50, 61, 100])  # an epoch has 50 batches
    for part in range(4):
        with pytest.raises(SystemExit, match="143"), exiting_on_signals():
            run(tmp_path / f"part{part}", broken)
        (tmp_path / f"part{part}").rename(tmp_path / f"part{part + 1}")
    run(tmp_path / "part4", broken)
    assert len(set(whole.batches)) == 150 and broken.batches == whole.batches
    first, second = (read_checkpoint(tmp_path / name / "detector.ckpt")["state_dict"] for name in ("whole", "part4"))
    assert all(torch.allclose(first[key], second[key], atol=1e-4) for key in first)


def test_a_checkpoint_names_no_folder_and_knows_its_teacher_by_content(built, tmp_path):
    teacher = Path(shutil.copy(built.checkpoint, tmp_path / "teacher.ckpt"))
    options = [f"--model.teacher={teacher}", f"--model.weights={teacher}", "--trainer.max_steps=1", *SMALL]
    path = train([str(built.dataset), f"--out={tmp_path / 'run'}", *options])
    for file in path, built.checkpoint:
        assert str(tmp_path.parent).encode() not in file.read_bytes()
    assert read_checkpoint(path)["gateseg"]["provenance"]["settings"]["teacher"] == "teacher.ckpt"
    shutil.copy(path, teacher)
    with pytest.raises(InputError, match="other settings"):
        train([str(built.dataset), f"--out={tmp_path / 'run'}", *options])


def test_a_checkpoint_runs_no_code(tmp_path, cli):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "bad.ckpt").write_bytes(pickle.dumps(Payload(), 2))
    result = cli("export", tmp_path / "bad.ckpt", "--out", tmp_path)
    assert result.code == 2 and "not a gateseg checkpoint" in result.err
    assert not (tmp_path / "ran").exists()


def test_augmentation_depends_on_the_run_the_epoch_and_the_sample(built):
    examples = Examples(Dataset(built.dataset), (128, 128), (96, 96))
    draws = WeightedSampler([(np.array([7]), 1.0)], 2, seed=0, augment=True, rank=0, ranks=1)
    first, again = [[examples[draw]["image"].tobytes() for draw in draws] for _ in range(2)]
    draws.set_epoch(1)
    assert first == again
    assert len({*first, *(examples[draw]["image"].tobytes() for draw in draws)}) == 4
    assert os.environ["NO_ALBUMENTATIONS_UPDATE"] == "1"


def test_sources_are_weighted_and_processes_share_an_epoch():
    sources = [(np.arange(300), 300.0), (np.array([1000]), 100.0)]
    shares = [[index for index, _ in WeightedSampler(sources, 400, 0, True, rank, 2)] for rank in (0, 1)]
    assert sorted(shares[0] + shares[1]) == [*range(300), *[1000] * 100]
