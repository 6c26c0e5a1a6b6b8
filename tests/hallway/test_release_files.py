"""Hallway files that commit 466f230 wrote still work, and give what it gave. Never make them again with newer code.

That commit made `release_files.tar.xz` in /data/hallway, with a copy of its bundled model as the roll-outs' policy:

    gateseg data generate hallways --count 16 --set sources.hallways.policy=/data/hallway.onnx --out dataset
    gateseg train dataset --out run --model.learning_rate=0.01 --data.batch_size=4 --data.augment=false \\
        --trainer.max_steps=100
    gateseg export run/detector.ckpt --out run --data dataset

The network started with all but 8 channels of each layer at zero, so that the files compress. `expected.npz` has three
samples' targets, and what that commit's `Navigator` gave for their pictures.
"""

from pathlib import Path

import numpy as np
import pytest
from archives import unpack

from gateseg import Navigator
from gateseg.data.store import Dataset


@pytest.fixture
def old(tmp_path):
    return unpack(Path(__file__).with_name("release_files.tar.xz"), tmp_path / "old")


@pytest.mark.parametrize("file", ["detector.onnx", "detector.ckpt"])
def test_its_model_and_its_checkpoint_give_the_same_maps_and_velocities(cli, old, tmp_path, file):
    model, expected = old / "run" / file, dict(np.load(old / "expected.npz"))
    if model.suffix == ".ckpt":
        model = cli("export", model, "--data", old / "dataset", "--out", tmp_path / "new", "--json").json["model"]
    navigator = Navigator(model, max_yaw_rate_deg=np.inf)  # that commit had no limit
    dataset = Dataset(old / "dataset")
    samples = [dataset[int(index)] for index in expected["indices"]]
    np.testing.assert_array_equal([sample.target for sample in samples], expected["targets"])
    assert np.ptp(expected["maps"], axis=(2, 3)).min() > 0.01
    np.testing.assert_allclose([navigator.see(sample.image) for sample in samples], expected["maps"], atol=2e-3)
    velocities = [[*command.velocity, command.yaw_rate] for command in map(navigator.act, expected["maps"])]
    np.testing.assert_allclose(velocities, expected["velocities"], atol=1e-4)
