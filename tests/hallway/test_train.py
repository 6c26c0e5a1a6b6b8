import shutil
from importlib.util import find_spec
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from gateseg.core.bundled import locate
from gateseg.core.files import checksum
from gateseg.data.recipe import Recipe
from gateseg.data.store import Dataset
from gateseg.hallway import train as hallway_train
from gateseg.hallway.maps import FREE, GRID, MAPS, RANGE, TRAIL, VALUE, from_metres, unpack_maps
from gateseg.hallway.scoring.depth import areas_under_roc, pair_frames, score_depth
from gateseg.inference.backends import open_backend
from gateseg.training.checkpoints import read_checkpoint
from gateseg.training.loading import Examples
from gateseg.training.module import Segmenter

SMALL = ["sources.hallways.count=96", "train.batch_size=8", "train.minutes=0.1"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    out = tmp_path_factory.mktemp("hallway")
    hallway_train.train_hallway(Recipe.load("hallways", SMALL), out, rounds=1)
    return out


def test_free_space_comes_first_and_then_values(trained):
    first, second = ([unpack_maps(s.target) for s in Dataset(trained / f"round-{n}/dataset")] for n in (0, 1))
    assert all(known[RANGE].all() and not known[VALUE].any() for _, known in first)
    flown = np.array([maps for maps, known in second if known[VALUE].all()])
    assert 20 < len(flown) < 76 and flown[:, TRAIL].any()
    assert np.corrcoef(flown[:, VALUE].ravel(), flown[:, FREE].ravel())[0, 1] > 0.3
    provenance = read_checkpoint(trained / "round-1/detector.ckpt")["gateseg"]["provenance"]
    assert provenance["sha256"] == {"weights": checksum(trained / "round-0/detector.ckpt")}
    assert open_backend(trained / "hallway.onnx").run(np.zeros((96, 128, 3), np.uint8)).shape == (MAPS, GRID, GRID)


def test_a_finished_run_is_kept_and_a_cut_one_goes_on(trained, cli):
    command = "hallway", "train", "--out", trained, "--rounds", 1, *(f"--set={change}" for change in SMALL)
    model = (trained / "hallway.onnx").read_bytes()
    assert "already exists" in cli(*command).err
    (trained / "hallway.onnx").unlink()
    assert "'seed' has changed" in cli(*command, "--seed", 5).err
    assert cli(*command).code == 0 and (trained / "hallway.onnx").read_bytes() == model


def test_a_mirrored_frame_has_mirrored_maps(trained):
    examples = Examples(Dataset(trained / "round-1/dataset"), (128, 96), (128, 96))
    plain, drawn = examples[0, None], [examples[0, seed] for seed in range(8)]
    mirrored = [np.array_equal(example["image"], plain["image"][:, ::-1]) for example in drawn]
    assert any(mirrored) and not all(mirrored)
    for example, flipped in zip(drawn, mirrored, strict=True):
        assert np.array_equal(example["target"], plain["target"][..., :: -1 if flipped else 1])


def test_the_bundled_model_outflies_the_blind_baseline(cli, tmp_path):
    options = "--starts", 3, "--other-starts", 1, "--steps", 200, "--workers", 1
    result = cli("hallway", "eval", *options, "--out", tmp_path, "--json").json
    assert result["success_rate"] == 1 and result["distances_m"] == [40] * 3 and result["median_coverage"] > 0.05
    assert result["furnished"]["straight"]["success_rate"] == 0 and len(result["bare"]) == 5
    assert (tmp_path / "survival.png").exists() and len(list(tmp_path.glob("trajectories/*.png"))) == 10
    assert locate("model", "hallway").stat().st_size <= 3e6


def test_auc_counts_pairs_in_the_right_order():
    truth = np.repeat([0.5, 1.1], 2)  # only the threshold of 1 m splits these
    assert areas_under_roc(np.array([1, 3, 2, 4]), truth) == [0.75]
    assert areas_under_roc(np.ones(4), truth) == [0.5]
    assert areas_under_roc(np.arange(100), np.r_[np.full(96, 0.5), np.full(4, 9)]) == []


@pytest.fixture
def ramp(tmp_path):
    """A frame that gets deeper to the right, and its range map."""
    depth = np.tile(np.linspace(0.5, 5, GRID), (GRID, 1))
    for name, image in (
        ("images/a.JPG", np.zeros((GRID, GRID, 3), np.uint8)),
        ("depth/a.png", (1000 * depth).astype("u2")),
    ):
        (tmp_path / name).parent.mkdir()
        cv2.imwrite(str(tmp_path / name), image)
    return np.stack([from_metres(depth)] * MAPS).astype(np.float32)


def test_true_depth_scores_one_and_its_mirror_nothing(tmp_path, ramp):
    info = SimpleNamespace(width=64, height=64)
    right, wrong = (
        score_depth(SimpleNamespace(info=info, run=lambda _, maps=maps: maps), pair_frames(tmp_path))
        for maps in (ramp, ramp[..., ::-1].copy())
    )
    assert (right["auc"], wrong["auc"], right["auc_from_row"]) == (1, 0, 0.5)
    assert right["average_precision"] == 1 and wrong["average_precision"] < 0.5


def test_bad_input_is_named(cli, tmp_path, ramp):
    shutil.copy(tmp_path / "images/a.JPG", tmp_path / "depth/a.png")
    assert "16-bit" in cli("hallway", "eval", "--starts", 0, "--rgbd", tmp_path).err
    (tmp_path / "depth/a.png").unlink()
    assert "a.JPG: has no depth" in cli("hallway", "eval", "--starts", 0, "--rgbd", tmp_path).err
    assert "gate-edges" in cli("hallway", "eval", "--model", "general").err
    assert "Did you mean 'straight'" in cli("hallway", "eval", "--baseline", "strait").err
    assert "gateseg build" in cli("hallway", "train", "quickstart", "--out", tmp_path / "a").err
    assert "hallway train" in cli("build", "hallways", "--out", tmp_path / "b").err
    mixed = cli("data", "generate", "hallways", "--set", "sources.composites.count=5", "--out", tmp_path / "c")
    assert mixed.code == 2 and "a recipe of its own" in mixed.err


def test_the_bundled_model_on_real_frames(cli, real_data):
    assert cli("hallway", "eval", "--starts", 0, "--rgbd", real_data / "rgbd", "--json").json["rgbd"]["auc"] > 0.8


def test_the_papers_vgg_trains_exports_and_builds_an_engine(trained, cli, tmp_path):
    options = "--model.network=vgg16-dilated", "--model.weights=random", "--model.size=[64,64]", "--data.batch_size=2"
    limits = "--trainer.max_steps=2", "--trainer.limit_val_batches=0", "--data.workers=0"
    assert cli("train", trained / "round-1/dataset", "--out", tmp_path, *options, *limits).code == 0
    state = read_checkpoint(tmp_path / "detector.ckpt")["optimizer_states"][0]["state"]
    network = Segmenter.load(tmp_path / "detector.ckpt").network
    assert len(state) == len(list(network.parameters())) == 2 * 16 and all(s["exp_avg"].any() for s in state.values())
    target = "rtx3090" if find_spec("tensorrt_rtx") else "cpu"
    result = cli("export", tmp_path / "detector.ckpt", "--target", target, "--out", tmp_path / "out", "--json")
    assert result.code == 0 and bool(result.json.get("engine")) == (target != "cpu")
