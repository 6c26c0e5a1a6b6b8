import os
import pickle
import shutil
import signal
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from lightning import Callback

from gateseg import InputError
from gateseg.core.signals import exiting_on_signals
from gateseg.data.generate import generate
from gateseg.data.recipe import Recipe, Training
from gateseg.data.sample import Sample
from gateseg.data.store import Dataset, Manifest, Source, write_shard
from gateseg.gates.training.losses import edge_loss
from gateseg.geometry.corners import labels_from_corners
from gateseg.geometry.raster import rasterise
from gateseg.training import schedule
from gateseg.training.arguments import parse_settings
from gateseg.training.checkpoints import read_checkpoint
from gateseg.training.fit import FitSettings, fit, is_finished
from gateseg.training.loading import Draws, Examples
from gateseg.training.module import Segmenter

SMALL = ["--data.workers=0", "--data.batch_size=4"]


def train(arguments):
    return fit(parse_settings(arguments))


def stored(folder, samples):
    shard = write_shard(folder / "a-00000.arrow", "a", samples)
    Manifest(sources={"a": Source(real=True)}, complete=True, shards=[shard]).save(folder)
    return Dataset(folder)


@pytest.fixture
def clock(monkeypatch):
    """Each reading is a second later than the last, and `on_tick` sees it."""
    state = SimpleNamespace(now=0, on_tick=lambda now: None)

    def monotonic():
        state.now += 1
        state.on_tick(state.now)
        return state.now

    monkeypatch.setattr(schedule, "time", SimpleNamespace(monotonic=monotonic))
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


class Witness(Callback):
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

    def run(out, witness):
        fit(FitSettings(dataset.folder, out, train, workers=workers, trainer={"callbacks": witness}))

    run(tmp_path / "whole", whole := Witness())
    broken = Witness(stops=[7, 50, 61, 100])  # an epoch has 50 batches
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


def test_thin_targets_follow_the_picture_through_augmentation(tmp_path):
    labels = labels_from_corners([np.array([[100.0, 90], [400, 60], [380, 300], [120, 280]])], (512, 384))
    image = np.repeat(rasterise(labels.edges, (512, 384), 8)[..., None] * 255, 3, 2).astype(np.uint8)
    examples = Examples(stored(tmp_path, [Sample(image, labels)]), (256, 256), (160, 160))
    examples.chain.transforms = []
    for seed in range(10):
        example = examples[0, seed]
        light = example["image"][..., 0].reshape(80, 2, 80, 2).mean((1, 3)) * example["valid"][0]
        target = (example["target"] * example["valid"])[0]
        overlaps = np.array([[(light * np.roll(target, (y, x), (0, 1))).sum() for x in (-1, 0, 1)] for y in (-1, 0, 1)])
        assert overlaps.argmax() == 4  # they fit best unshifted, and evenly so
        assert np.abs(overlaps - overlaps[::-1, ::-1]).max() < 0.04 * overlaps.max()


def test_augmentation_depends_on_the_run_the_epoch_and_the_sample(built):
    examples = Examples(Dataset(built.dataset), (128, 128), (96, 96))
    draws = Draws([(np.array([7]), 1.0)], 2, seed=0, augment=True, rank=0, ranks=1)
    first, again = [[examples[draw]["image"].tobytes() for draw in draws] for _ in range(2)]
    draws.set_epoch(1)
    assert first == again
    assert len({*first, *(examples[draw]["image"].tobytes() for draw in draws)}) == 4
    assert os.environ["NO_ALBUMENTATIONS_UPDATE"] == "1"


def test_sources_are_weighted_and_processes_share_an_epoch():
    sources = [(np.arange(300), 300.0), (np.array([1000]), 100.0)]
    shares = [[index for index, _ in Draws(sources, 400, 0, True, rank, 2)] for rank in (0, 1)]
    assert sorted(shares[0] + shares[1]) == [*range(300), *[1000] * 100]


def test_invalid_pixels_carry_no_loss():
    logits, valid = torch.zeros(1, 1, 4, 4, requires_grad=True), torch.ones(1, 1, 4, 4)
    valid[..., 2:] = 0
    edge_loss(logits, torch.eye(4)[None, None], valid).backward()
    assert ((logits.grad != 0) == valid.bool()).all()


def test_sides_labelled_behind_a_nearer_gates_frame_carry_no_loss(tmp_path):
    square = np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]])
    labels = labels_from_corners([square * [80, 40] + [40, 100], square * 100 + [100, 60]], (256, 256))
    posed = replace(labels, poses=np.zeros_like(labels.poses))
    dataset = stored(tmp_path, [Sample(np.zeros((256, 256, 3), np.uint8), kind) for kind in (labels, posed)])
    clicked, rendered = (Examples(dataset, (256, 256), (256, 256))[index, None]["valid"][0] for index in (0, 1))
    # Along the far gate's top: in the open, behind the near gate's frame, on its edge, and inside its opening
    assert clicked[50, [30, 42, 50, 56]].tolist() == [1, 0, 1, 1]
    assert clicked[60, 42] == 1  # the rest of that frame is still background
    assert rendered.all()


def test_only_complete_labels_teach_that_there_is_no_gate():
    logits = torch.zeros(2, 2, 4, 4, requires_grad=True)
    edge_loss(logits, torch.zeros(2, 1, 4, 4), torch.ones(2, 1, 4, 4), torch.tensor([True, False])).backward()
    assert (logits.grad[:, 1].sum((1, 2)) > 0).tolist() == [True, False]


def test_unlabelled_frames_teach_nothing_until_a_teacher_labels_them(built, tmp_path):
    frames = [Sample(Dataset(built.dataset)[index].image, None) for index in range(16)]
    arguments = [str(stored(tmp_path / "data", frames).folder), f"--out={tmp_path}", "--model.size=[128,128]", *SMALL]
    with pytest.raises(InputError, match="no labelled sample"):
        train(arguments)
    options = [
        f"--model.teacher={built.checkpoint}",
        "--model.weights=random",
        "--data.augment=false",
        "--trainer.max_steps=150",
    ]
    student, teacher = Segmenter.load(train(arguments + options)), Segmenter.load(built.checkpoint)
    images = torch.from_numpy(np.array([frame.image for frame in frames])).permute(0, 3, 1, 2) / 255
    with torch.no_grad():
        assert np.corrcoef(*(module(images).sigmoid().ravel() for module in (student, teacher)))[0, 1] > 0.8


def test_self_labelled_frames_get_gates_and_are_never_validated_on(built, tmp_path):
    originals = [Dataset(built.dataset)[index] for index in range(120)]
    stored(tmp_path / "frames", [Sample(sample.image, None, sample.sequence, sample.name) for sample in originals])
    (tmp_path / "recipe.yaml").write_text(
        f"size: 128\nsources:\n  self-labelled: {{count: 120, inputs: [frames], model: {built.model}}}"
    )
    dataset = generate(Recipe.load(tmp_path / "recipe.yaml"), tmp_path / "out", workers=1)
    truths = {sample.name: sample.labels.corners for sample in originals}
    found = [sample for sample in dataset if sample.labels]
    errors = [
        np.nanmin(np.abs(truths[s.name] - gate).max((1, 2)), initial=99) for s in found for gate in s.labels.corners
    ]
    assert len(errors) > 15 and np.median(errors) < 3
    assert [len(part) for part in dataset.split()["self-labelled"]] == [len(found), 0]
