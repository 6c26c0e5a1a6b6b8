import numpy as np
import pytest
import yaml

from gateseg.core.errors import InputError
from gateseg.data.generate import generate
from gateseg.data.recipe import Recipe
from gateseg.data.store import Dataset
from gateseg.gates.sources import recordings as real
from gateseg.geometry.calibration_files.camera_yaml import save_camera
from gateseg.geometry.camera import Camera
from gateseg.io.images import save_image

PINHOLE = Camera("pinhole", 64, 48, 60, 60, 31.5, 23.5)


def footage(folder, count, labelled=None):
    """Frames of noise. Those that are labelled have one gate."""
    rng = np.random.default_rng(count)
    for number in range(count):
        save_image(folder / f"f{number}.jpg", rng.integers(256, size=(48, 64, 3), dtype=np.uint8))
    rows = (f"f{number}.jpg,16,12,48,12,48,36,16,36\n" for number in (range(count) if labelled is None else labelled))
    (folder / "corners.csv").write_text("".join(rows))
    save_camera(PINHOLE, folder.parent / "camera.yaml")
    return folder.name


def recipe(folder, **section):
    tree = {"camera": "fpv", "size": [128, 72], "sources": {"mine": {"kind": "recordings", **section}}}
    (folder / "recipe.yaml").write_text(yaml.safe_dump(tree))
    return Recipe.load(folder / "recipe.yaml")


def test_ten_labelled_frames_just_work(tmp_path):
    footage(tmp_path / "frames", 40, range(20, 30))
    dataset = generate(recipe(tmp_path, count=10, weight=200, inputs=["frames"]), tmp_path / "out")
    assert [sample.name for sample in dataset] == [f"f{number}" for number in range(20, 30)]
    assert dataset[0].image.shape == (72, 128, 3) and dataset[0].valid is None
    assert dataset[0].labels.corners[0, 0] == pytest.approx([32.5, 18.25])
    assert len(dataset.split()["mine"][0]) == 10
    assert dataset.manifest.sources["mine"].model_dump() == {"real": True, "weight": 200}


def test_a_source_without_inputs_says_what_to_do(tmp_path):
    with pytest.raises(InputError, match=r"'mine'.*inputs.*count: 0"):
        generate(recipe(tmp_path, count=5), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_too_few_frames_are_reported_and_never_padded(tmp_path, cli):
    recipe(tmp_path, count=50, inputs=footage(tmp_path / "frames", 6, [1]))
    result = cli("data", "generate", tmp_path / "recipe.yaml", "--out", tmp_path / "out", "--json")
    assert result.json["counts"] == {"mine": 6} and "asks for 50 frames, but its inputs have only 6" in result.err
    with pytest.raises(InputError, match="twice"):
        generate(recipe(tmp_path, count=12, inputs=["frames", "frames"]), tmp_path / "again")


def test_reprojected_shards_are_the_same_for_any_workers_and_after_a_stop(tmp_path, monkeypatch):
    monkeypatch.setattr(real, "SHARD_FRAMES", 5)
    inputs = [footage(tmp_path / "a", 9), footage(tmp_path / "b", 8, [2])]
    mix = recipe(tmp_path, count=17, inputs=inputs, camera="camera.yaml", sweep_deg=[30, 10, 10])

    def shards(folder):
        return [path.read_bytes() for path in sorted(folder.glob("*.arrow"))]

    one, two = (generate(mix, tmp_path / f"by-{workers}", workers) for workers in (1, 2))
    assert len(shards(one.folder)) == 4 and shards(one.folder) == shards(two.folder)
    assert len({tuple(np.argwhere(sample.valid).mean(0).round()) for sample in one}) > 12
    (two.folder / "mine-00002.arrow").unlink()
    assert shards(generate(mix, two.folder, 1).folder) == shards(one.folder)


@pytest.mark.parametrize("changed", ["corners.csv", "f1.jpg"])
def test_resuming_with_changed_inputs_is_refused(tmp_path, cli, changed):
    footage(tmp_path / "a", 3)
    footage(tmp_path / "b", 2)
    command = "data", "import", tmp_path / "a", "--out", tmp_path / "out"
    assert cli(*command).code == cli(*command).code == 0
    (tmp_path / "b" / changed).replace(tmp_path / "a" / changed)
    assert "has changed" in cli(*command).err
    assert cli(*command, "--overwrite").code == 0


@pytest.mark.parametrize(
    ("sizes", "held"),
    [
        ([5, 5], 0),  # too few to spare any
        ([100, 20], 20),  # a whole recording
        ([130], 26),  # a stretch of one
    ],
)
def test_validation_takes_whole_sequences(tmp_path, sizes, held):
    inputs = [footage(tmp_path / f"take{number}", size) for number, size in enumerate(sizes)]
    dataset = generate(recipe(tmp_path, count=sum(sizes), inputs=inputs), tmp_path / "out")
    (training, validation), sequences = dataset.split()["mine"], np.array(dataset.column("sequence"))
    assert len(validation) == held and (np.diff(validation) == 1).all()
    assert not set(sequences[training]) & set(sequences[validation])


def test_an_imported_dataset_is_reprojected_as_its_frames_would_be(tmp_path, cli):
    footage(tmp_path / "frames", 3, [0])
    options = "--camera", tmp_path / "camera.yaml", "--size", "96x96"
    assert cli("data", "import", tmp_path / "frames", "--out", tmp_path / "imported", *options).code == 0
    later = generate(recipe(tmp_path, count=3, inputs=["imported"]), tmp_path / "later")
    rays = np.array([[16 - 31.5, 12 - 23.5, 60], [48 - 31.5, 36 - 23.5, 60]])
    expected = Camera.load("fpv").resized((128, 72)).project(rays)[0]
    assert later[0].labels.corners[0, ::2] == pytest.approx(expected, abs=1e-3)
    assert later[1].labels is None and 0.1 < later[1].valid.mean() < 0.4


def test_a_stored_recipe_reads_back(tmp_path):
    footage(tmp_path / "a", 1)
    (tmp_path / "log.txt").touch()
    inputs = ["a", {"path": "a", "Time-Offset": 0}]
    mix = recipe(tmp_path, count=1, inputs=inputs, track="figure8", mount=[0, 0, 0, 9], poses="log.txt", time_offset=2)
    assert [entry.time_offset for entry in mix.sources["mine"].inputs] == [2, 0]
    assert Recipe.model_validate(mix.model_dump(mode="json")) == mix


def test_an_unreadable_frame_is_skipped_and_named(tmp_path, cli):
    footage(tmp_path / "a", 3)
    (tmp_path / "a" / "f0.jpg").write_bytes(b"junk")
    result = cli("data", "import", tmp_path / "a", "--out", tmp_path / "out", "--json").json
    assert result["frames"] == len(Dataset(tmp_path / "out")) == 2 and "f0.jpg" in result["skipped"][0]


def test_a_shard_of_only_unreadable_frames_does_no_harm(tmp_path, cli, monkeypatch):
    monkeypatch.setattr(real, "SHARD_FRAMES", 1)
    footage(tmp_path / "a", 3)
    (tmp_path / "a" / "f1.jpg").write_bytes(b"junk")
    assert cli("data", "import", tmp_path / "a", "--out", tmp_path / "out", "--workers", 1).code == 0
    assert [sample.name for sample in Dataset(tmp_path / "out")] == ["f0", "f2"]


def test_labels_that_were_not_asked_for_are_pointed_out(tmp_path, cli):
    footage(tmp_path / "a", 2)
    (tmp_path / "a" / "corners.csv").rename(tmp_path / "a" / "gates.csv")
    result = cli("data", "import", tmp_path / "a", "--out", tmp_path / "out")
    assert "2 unlabelled" in result.out and "gates.csv holds labels" in result.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--to-camera", "fpv"], "no calibration to reproject from"),
        (["--camera", "fpv"], "another aspect ratio"),
        (["--rotation", "30"], "needs their calibration"),
        (["--rotation", "left"], "YAW,PITCH,ROLL"),
        (["--masks", "all"], "'opening', 'frame' or 'edge'"),
        (["--size", "8"], "size"),
        (["--track", "figure8", "--mount", "0,0,0,0"], "need its calibration"),
    ],
)
def test_faults_are_named_before_any_work(tmp_path, cli, options, message):
    footage(tmp_path / "a", 2)
    result = cli("data", "import", tmp_path / "a", "--out", tmp_path / "out", *options)
    assert result.code == 2 and message in result.err and not (tmp_path / "out").exists()
