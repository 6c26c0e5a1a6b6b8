import json
import os

import numpy as np
import pyarrow as pa
import pytest

from gateseg.core.errors import InputError
from gateseg.data import store
from gateseg.data.sample import Sample
from gateseg.data.store import Dataset, Manifest, Source, describe_shard, shard_name, spread, write_shard
from gateseg.geometry.edges import Labels

RED = np.full((8, 16, 3), (200, 30, 30), np.uint8)


def save(folder, *shards):
    entries = [write_shard(folder / shard_name("s", i), "s", samples) for i, samples in enumerate(shards)]
    Manifest(sources={"s": Source(real=False)}, shards=entries, complete=True).save(folder)
    return Dataset(folder)


def test_a_sample_comes_back_as_it_went_in(tmp_path):
    rng = np.random.default_rng(0)
    edges = np.array([[1.25, 2], [3, 4], [np.nan, np.nan]], np.float32)
    labels = Labels(
        edges, rng.random((2, 4, 2), np.float32), rng.random((2, 4)) > 0.5, rng.random((2, 3, 4), np.float32)
    )
    valid, target = rng.random((8, 16)) > 0.5, rng.integers(256, size=(4, 4), dtype=np.uint8)
    sample = save(tmp_path, [Sample(RED), Sample(RED, labels, "flight", "frame", valid, target)])[1]
    assert np.abs(sample.image.astype(int) - RED).max() <= 2
    for name in "edges", "corners", "visible", "poses":
        np.testing.assert_array_equal(getattr(sample.labels, name), getattr(labels, name))
    assert (sample.valid == valid).all() and (sample.target == target).all()
    assert (sample.sequence, sample.name) == ("flight", "frame")


def test_unlabelled_is_not_negative(tmp_path):
    unlabelled, negative = save(tmp_path, [Sample(RED, None), Sample(RED, Labels())])
    assert unlabelled.labels is None
    assert negative.labels.edges.shape == (0, 2)


def test_indices_run_across_shards_even_empty_ones(tmp_path):
    a, b, c = (Sample(RED, name=name) for name in "abc")
    dataset = save(tmp_path, [a], [], [b, c])
    assert [sample.name for sample in dataset] == dataset.column("name") == ["a", "b", "c"]
    with pytest.raises(IndexError):
        dataset[3]


def test_plain_pyarrow_reads_a_shard(tmp_path):
    save(tmp_path, [Sample(RED)])
    assert pa.ipc.open_file(tmp_path / "s-00000.arrow").read_all()["image"][0].as_py().startswith(b"\xff\xd8")


def test_a_file_name_that_is_not_unicode_is_stored(tmp_path):
    name = os.fsdecode(b"caf\xe9")
    shard = write_shard(tmp_path / "s-00000.arrow", "s", [Sample(RED, name=name, sequence=name)], [name])
    Manifest(sources={"s": Source(real=True)}, shards=[shard], complete=True).save(tmp_path)
    assert Dataset(tmp_path)[0].name.startswith("caf")


def test_the_split_keeps_sequences_whole_and_leaves_out_the_unlabelled(tmp_path):
    samples = [Sample(RED, None if i % 5 == 0 else Labels(), f"scene{i // 5}") for i in range(200)]
    train, held = save(tmp_path, samples).split()["s"]
    assert (len(train), len(held)) == (152, 8)
    assert not set(train // 5) & set(held // 5)
    assert (np.concatenate([train, held]) % 5).all()


def test_damage_anywhere_in_a_shard_is_an_input_error_or_harmless_and_verify_finds_it(tmp_path):
    dataset = save(tmp_path, [Sample(RED, Labels(np.ones((3, 2), np.float32)), "a", "b")] * 2)
    path = tmp_path / "s-00000.arrow"
    sound, refused = path.read_bytes(), 0
    for at in range(0, len(sound), 11):
        path.write_bytes(sound[:at] + bytes([sound[at] ^ 0x7F]) + sound[at + 1 :])
        try:
            list(dataset), dataset.column("sequence"), describe_shard(path, "s")
        except InputError as error:
            assert "s-00000.arrow" in str(error)
            refused += 1
        with pytest.raises(InputError, match=r"s-00000\.arrow"):
            dataset.verify()
    assert refused > 20


def test_another_tools_arrow_file_is_not_a_shard(tmp_path):
    table = pa.table({"image": [b""]})
    with pa.ipc.new_file(tmp_path / "s-00000.arrow", table.schema) as writer:
        writer.write(table)
    with pytest.raises(InputError, match="damaged"):
        describe_shard(tmp_path / "s-00000.arrow", "s")


def test_a_shard_too_large_for_arrow_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "MAX_SHARD_BYTES", 1000)
    with pytest.raises(InputError, match="smaller size"):
        save(tmp_path, [Sample(RED)] * 5)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 3}, "newer gateseg"),
        ({"format_version": None}, "not a gateseg manifest"),
        ({"complete": False}, "unfinished"),
        ({"shards": [{"file": "../x.arrow", "source": "s", "count": 1, "sha256": ""}]}, "shards.0.file"),
        ({"sources": {"../s": {"real": True}}}, "sources"),
    ],
)
def test_a_manifest_that_cannot_be_used_says_why(tmp_path, change, message):
    save(tmp_path, [Sample(RED)])
    path = tmp_path / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=message):
        Dataset(tmp_path)


def test_spread():
    assert spread(np.arange(10, 21), 3) == [10, 15, 20]
    assert spread(np.arange(2), 5) == [0, 1]
