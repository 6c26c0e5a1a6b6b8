"""Planning, resuming and refusing, in one process. test_generate_workers.py has the rest."""

import json
import logging
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from gateseg.core import progress
from gateseg.core.errors import InputError
from gateseg.core.files import atomic
from gateseg.data import progress as data_progress
from gateseg.data import store
from gateseg.data.generate import generate
from gateseg.data.recipe import Recipe
from gateseg.data.sample import Sample
from gateseg.data.sources import shard_counts
from gateseg.data.store import Dataset, Manifest
from gateseg.gates.sources import composites
from gateseg.io.images import save_image


@pytest.fixture
def recipe(tmp_path, monkeypatch):
    """A recipe file for three shards of four samples, on one photograph."""
    monkeypatch.setattr(composites, "shard_counts", lambda count, most=4: shard_counts(count, most))
    save_image(tmp_path / "photos/a.png", np.full((8, 8, 3), 90, np.uint8))
    path = tmp_path / "recipe.yaml"
    path.write_text("gates: square\ncamera: fpv\nsize: 32\nsources: {composites: {count: 12, backgrounds: photos}}")
    return path


@pytest.fixture
def out(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def make(cli, recipe, out):
    return lambda *args: cli("data", "generate", recipe, "--out", out, "--workers", 1, *args)


def shards(folder):
    """Each shard's bytes, and its inode, which tells whether it was written again."""
    return {path.name: (path.read_bytes(), path.stat().st_ino) for path in folder.glob("*.arrow")}


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 3] ^= 1
    path.write_bytes(data)


@contextmanager
def full_disk(monkeypatch, at):
    """Send one shard's bytes to the device that is always full."""

    @contextmanager
    def writing(path):
        with atomic(path) as partial:
            if path.name == at:
                partial.symlink_to("/dev/full")
            yield partial

    if not Path("/dev/full").exists():
        pytest.skip("needs /dev/full")
    with monkeypatch.context() as patch:
        patch.setattr(store, "atomic", writing)
        yield


def test_count_scales_the_sources_in_proportion_after_set(make):
    result = make("--set", "sources.more={kind: composites, count: 4}", "--count", 8, "--json")
    assert result.json["counts"] == {"composites": 6, "more": 2}
    assert result.json["cpu_seconds"].keys() == {"composites", "more"}
    assert make("--set", "sources.more={kind: composites, count: 4}", "--count", 8, "--json").json["cpu_seconds"] == {}


def test_the_seed_decides_the_samples(make, out):
    digests = []
    for seed in 1, 1, 2:
        make("--seed", seed, "--overwrite")
        digests.append(Manifest.load(out).digest)
    assert digests[0] == digests[1] != digests[2]


def test_the_papers_recipe_names_all_that_is_missing_before_any_work(cli, out):
    result = cli("data", "generate", "paper-80k", "--out", out)
    assert result.code == 2
    for key in "realsense.inputs=", "composites.backgrounds=", "fpv.inputs=", "count=0":
        assert key in result.err
    assert not out.exists()
    recipe = Recipe.load("paper-80k")
    assert [source.count for source in recipe.sources.values()] == [25000, 25000, 25000, 5000]
    assert recipe.train.network == "swinv2-b"


def test_the_papers_recipe_runs_once_each_source_is_supplied_or_left_out(cli, recipe, out):
    settings = [f"--set=sources.{name}.count=0" for name in ("realsense", "twins", "fpv")]
    settings += [f"--set=sources.composites.backgrounds={recipe.parent / 'photos'}"]
    result = cli("data", "generate", "paper-80k", "--out", out, "--count", 2, *settings, "--json")
    assert result.json["counts"] == {"composites": 2}
    assert Dataset(out)[0].image.shape == (360, 640, 3)


def test_every_faulty_source_is_named_at_once(make, tmp_path, out):
    (tmp_path / "empty").mkdir()
    empty = f"sources.composites.backgrounds={tmp_path / 'empty'}"
    result = make("--set", empty, "--set", "sources.flight={kind: recordings, count: 5}")
    assert "composites: " in result.err and "flight: " in result.err
    assert not out.exists()


def test_a_second_run_makes_nothing_again_but_takes_new_weights_and_training_settings(make, out):
    make()
    before = shards(out)
    assert make("--set", "sources.composites.weight=3", "--set", "train.epochs=7").code == 0
    assert shards(out) == before
    manifest = Manifest.load(out)
    assert (manifest.sources["composites"].weight, manifest.recipe["train"]["epochs"]) == (3, 7)


@pytest.mark.parametrize(
    ("change", "named"),
    [("seed=5", "'seed'"), ("sources.composites.count=16", "'sources.composites.count'"), ("gates=ring", "'gates.0.")],
)
def test_a_changed_recipe_is_refused(make, out, change, named):
    make()
    before = shards(out)
    result = make("--set", change)
    assert result.code == 2 and named in result.err
    assert shards(out) == before


@pytest.mark.parametrize("photo", ["a.png", "new.png"])
def test_changed_inputs_are_refused(make, tmp_path, photo):
    make()
    save_image(tmp_path / "photos" / photo, np.full((8, 8, 3), 91, np.uint8))
    result = make()
    assert result.code == 2 and "photos has changed" in result.err


def test_damaged_shards_are_named_and_made_again(make, out):
    make()
    before = shards(out)
    flip_a_bit(out / "composites-00000.arrow")
    (out / "composites-00002.arrow").write_bytes(b"ARROW1")
    result = make()
    assert [f"composites-0000{i}.arrow is missing or damaged" in result.err for i in range(3)] == [True, False, True]
    assert {name: data for name, (data, _) in shards(out).items()} == {name: data for name, (data, _) in before.items()}


def test_a_full_disk_loses_only_the_shard_in_progress(make, out, monkeypatch):
    with full_disk(monkeypatch, at="composites-00002.arrow"):
        result = make()
    assert result.code == 2 and f"{out}: the disk is full" in result.err
    assert sorted(path.name for path in out.iterdir() if data_progress.PREFIX not in path.name) == [
        *sorted(shards(out)),
        "manifest.json",
    ]
    with pytest.raises(InputError, match="unfinished"):
        Dataset(out)
    kept = shards(out)
    assert make().code == 0
    assert len(kept) == 2 and kept.items() < shards(out).items()
    Dataset(out).verify()


def test_damage_to_an_unfinished_dataset_is_noticed(make, out, monkeypatch):
    with full_disk(monkeypatch, at="composites-00002.arrow"):
        make()
    flip_a_bit(out / "composites-00001.arrow")
    assert "composites-00001.arrow is missing or damaged" in make().err


def test_overwrite_replaces_the_dataset_and_nothing_else(make, out):
    make()
    (out / "notes.txt").write_text("mine")
    assert make("--count", 4, "--overwrite").code == 0
    assert sorted(path.name for path in out.iterdir()) == ["composites-00000.arrow", "manifest.json", "notes.txt"]


@pytest.mark.parametrize("spelling", ["data", "link"])
def test_overwrite_cannot_delete_a_dataset_that_is_an_input(make, out, tmp_path, spelling):
    frames = "sources={{real: {{kind: recordings, count: 1, inputs: {}}}}}"
    assert make("--set", frames.format(tmp_path / "photos")).code == 0
    before = shards(out)
    (tmp_path / "link").symlink_to(out)
    result = make("--set", frames.format(tmp_path / spelling), "--overwrite")
    assert result.code == 2 and "is also an input" in result.err
    assert shards(out) == before


def test_other_peoples_files_are_left_alone(make, out):
    out.mkdir()
    (out / "table.arrow").write_text("mine")
    (out / "manifest.json").write_text(json.dumps({"name": "a web app"}))
    assert "not a gateseg manifest" in make().err and "is in the way" in make("--overwrite").err
    (out / "manifest.json").unlink()
    assert make().code == make("--overwrite").code == 0
    assert (out / "table.arrow").read_text() == "mine"


def test_a_deadline_leaves_a_whole_dataset_with_every_source(recipe, out):
    two = Recipe.load(recipe, ["sources.more={kind: composites, count: 8}"])
    assert generate(two, out, 1, deadline=time.monotonic()).manifest.counts == {"composites": 4, "more": 4}
    for shard in out.glob("*.arrow"):
        shard.unlink()
    assert len(generate(two, out, 1, deadline=time.monotonic(), extend=False)) == 8
    assert len(generate(two, out, 1)) == 20


def test_an_unreadable_photograph_is_reported(make, tmp_path):
    (tmp_path / "photos/bad.jpg").write_text("not a picture")
    (message,) = make("--json").json["skipped"]
    assert "bad.jpg" in message


def test_a_log_file_gets_each_sources_rate_and_time_left_within_a_shard(tmp_path, monkeypatch):
    lines = []
    monkeypatch.setattr(progress, "LOG_SECONDS", 0)
    monkeypatch.setattr(data_progress, "REPORT_SECONDS", 0.01)
    monkeypatch.setattr(progress.log, "isEnabledFor", lambda level: level >= logging.INFO)
    monkeypatch.setattr(progress.log, "info", lambda text, *args: lines.append(text % args))
    with data_progress.source_progress(tmp_path, {"my-twins": 9000}, []):
        for _ in data_progress.counted([Sample(np.empty(0))] * 2000, tmp_path / "my-twins-00000.arrow"):
            time.sleep(0.02)
            if any("left" in line for line in lines):
                break
    assert any(line.startswith("my-twins: ") and " of 9,000, " in line and "/s, " in line for line in lines)
