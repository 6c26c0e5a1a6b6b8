"""Files that commit 466f230 wrote still work, and give what it gave. Never make them again with newer code.

That commit made `release_files.tar.xz` in /data/gates:

    gateseg init . --shape square
    gateseg data generate recipe.yaml --set size=64 --count 48 --out dataset
    gateseg train dataset --out run TRAIN     # stopped by SIGTERM after step 101, and copied to unfinished/
    gateseg train dataset --out run TRAIN     # to the end
    gateseg export run/detector.ckpt --out run --data dataset

The network started with all but 8 channels of each layer at zero. They get no gradient and stay so, which makes the
files compress. `policy.onnx` is that commit's export of its pixel policy for `figure8`, untrained, with 97% of the
weights at zero. `expected.npz` has what it read from the dataset, and what its `Detector` and `Pilot` gave for three
of the pictures.
"""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from archives import unpack

from gateseg import Detector, Pilot
from gateseg.data.store import Dataset
from gateseg.geometry.polylines import closed
from gateseg.geometry.raster import rasterise
from gateseg.training.checkpoints import read_checkpoint
from gateseg.training.fit import is_finished

TRAIN = (
    *("--model.weights=random", "--model.size=[64,64]", "--model.learning_rate=0.01", "--trainer.max_steps=290"),
    *("--data.crop=0", "--data.batch_size=8", "--data.augment=false", "--data.workers=0"),
)
GENERATE = "--set", "size=64", "--count", 48, "--workers", 1


@pytest.fixture
def old(tmp_path):
    return unpack(Path(__file__).with_name("release_files.tar.xz"), tmp_path / "old")


@pytest.fixture
def expected(old):
    return dict(np.load(old / "expected.npz"))


def labels_of(dataset, name):
    return np.concatenate([getattr(sample.labels, name) for sample in dataset])


def test_its_recipe_still_generates(cli, old, tmp_path):
    assert cli("data", "generate", old / "recipe.yaml", *GENERATE, "--out", tmp_path / "new").code == 0
    dataset = Dataset(tmp_path / "new")
    assert dataset.manifest.counts == {"composites": 48} and set(labels_of(dataset, "shapes")) == {"rectangle"}


def test_its_dataset_reads_the_same_and_is_not_made_again(cli, old, expected):
    dataset = Dataset(old / "dataset")
    dataset.verify()
    for name in "edges", "corners", "visible", "poses":
        np.testing.assert_array_equal(labels_of(dataset, name), expected[name])
    np.testing.assert_allclose([dataset[int(i)].image for i in expected["indices"]], expected["images"], atol=2)
    (shard,) = dataset.folder.glob("*.arrow")
    written = shard.stat().st_mtime_ns
    again = cli("data", "generate", old / "recipe.yaml", *GENERATE, "--out", dataset.folder)
    assert again.code == 0 and shard.stat().st_mtime_ns == written, again.err


def test_its_detector_gives_the_same_masks(old, expected):
    detector = Detector(old / "run/detector.onnx")
    assert np.ptp(expected["masks"]) > 0.5
    np.testing.assert_allclose([detector(image).mask for image in expected["images"]], expected["masks"], atol=1e-3)


def test_its_checkpoint_exports_to_the_same_detector(cli, old, expected, tmp_path):
    result = cli("export", old / "run/detector.ckpt", "--out", tmp_path / "new", "--json")
    detector, original = Detector(result.json["model"]), Detector(old / "run/detector.onnx")
    np.testing.assert_allclose([detector(image).mask for image in expected["images"]], expected["masks"], atol=1e-3)
    assert (detector.info.gates, detector.info.task) == (original.info.gates, original.info.task)


def test_its_unfinished_run_resumes_and_learns_as_it_did(cli, old):
    stopped = read_checkpoint(old / "unfinished/detector.ckpt")
    run = cli("train", old / "dataset", "--out", old / "unfinished", *TRAIN)
    assert run.code == 0 and "Continuing from step 101" in run.err, run.err
    ours, theirs = (read_checkpoint(old / folder / "detector.ckpt") for folder in ("unfinished", "run"))
    assert not is_finished(stopped) and is_finished(ours) and ours["global_step"] == 290
    losses, their_losses = ([epoch["loss"] for epoch in run["gateseg"]["history"]] for run in (ours, theirs))
    assert losses[:2] == their_losses[:2] and losses == pytest.approx(their_losses, rel=0.1)
    counts = {int(state["step"]) for state in ours["optimizer_states"][0]["state"].values() if "step" in state}
    assert counts == {0, 290}  # AdamW's state was restored too; Muon counts no steps


def test_its_finished_run_is_kept_and_can_be_trained_further(cli, old, tmp_path):
    checkpoint = old / "run/detector.ckpt"
    before = checkpoint.read_bytes()
    assert cli("train", old / "dataset", "--out", old / "run", *TRAIN).code == 2 and checkpoint.read_bytes() == before
    more = f"--model.weights={checkpoint}", "--trainer.max_steps=2"
    assert cli("train", old / "dataset", "--out", tmp_path / "new", *TRAIN, *more).code == 0
    theirs, ours = (read_checkpoint(path)["state_dict"] for path in (checkpoint, tmp_path / "new/detector.ckpt"))
    assert ours.keys() > theirs.keys()  # it gains the gate head
    weights = [name for name, value in theirs.items() if value.ndim == 4]
    assert max((ours[name] - theirs[name]).abs().max() for name in weights) < 0.05


def test_its_policy_gives_the_same_commands(old, expected):
    pilot = Pilot(old / "run/detector.onnx", old / "policy.onnx")
    frames = [cv2.resize(image, (1280, 720), interpolation=cv2.INTER_NEAREST) for image in expected["images"]]
    np.testing.assert_allclose([pilot.see(frame) for frame in frames], expected["views"], atol=1)
    commands = [[command.thrust, *command.body_rates] for command in map(pilot.act, expected["views"])]
    np.testing.assert_allclose(commands, expected["commands"], atol=1e-4)


def test_its_detector_still_gives_gates_fitted_to_its_mask(old, expected):
    found = Detector(old / "run/detector.onnx", opening=1.5, camera="fpv")(np.zeros((72, 128, 3), np.uint8))
    square = np.array([[10, 7], [21, 7], [21, 25], [10, 25]])
    [gate] = replace(found, mask=rasterise(closed(square), (32, 32), 1.5)).gates
    np.testing.assert_allclose(gate.corners, (square + 0.5) * [4, 2.25] - 0.5, atol=2)
    assert gate.pose and gate.shape == "rectangle"
