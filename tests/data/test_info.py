import numpy as np
import pytest

from gateseg.data.sample import Sample
from gateseg.data.store import Manifest, Source, write_shard
from gateseg.geometry.edges import Labels
from gateseg.io.images import load_image

GREY = np.full((48, 96, 3), 100, np.uint8)


def gate(width, height):
    corners = np.array([[5, 5], [5 + width, 5], [5 + width, 5 + height], [5, 5 + height]], np.float32)
    edges = np.vstack([corners, corners[:1], [[np.nan, np.nan]]])
    return Labels(edges, corners[None], np.ones((1, 4), bool), np.full((1, 3, 4), np.nan))


@pytest.fixture
def dataset(tmp_path):
    edges_only = Labels(edges=gate(9, 9).edges)
    parts = {
        "flight-00000": [Sample(GREY, gate(10, 30), "a"), Sample(GREY, Labels(), "a"), Sample(GREY, None, "b")],
        "flight-00001": [Sample(GREY, gate(40, 40), "b"), Sample(GREY, edges_only, "c"), Sample(GREY, None, "c")],
        "empty_hall-00000": [Sample(GREY, Labels(), "a")],
    }
    folder = tmp_path / "data"
    shards = [write_shard(folder / f"{name}.arrow", name[:-6], samples) for name, samples in parts.items()]
    sources = {"flight": Source(real=True, weight=2), "empty_hall": Source(real=False), "none": Source(real=False)}
    Manifest(sources=sources, shards=shards, complete=True).save(folder)
    return folder


def test_counts_and_gate_sizes(cli, dataset):
    sources = cli("data", "info", dataset, "--json").json["sources"]
    keys = "count", "labelled", "negative", "unlabelled", "sequences", "gates"
    assert [sources["flight"][key] for key in keys] == [6, 3, 1, 2, 3, 2]
    assert sources["flight"]["gate_side_px"] == {"min": 20, "p5": 21, "median": 30, "p95": 39, "max": 40}
    assert [sources["empty_hall"][key] for key in keys] == [1, 0, 1, 0, 1, 0]
    assert sources["none"]["count"] == 0
    assert "6 samples: 3 labelled, 1 negative, 2 unlabelled" in cli("data", "info", dataset).out


def test_each_source_gets_a_sheet_with_its_labels_drawn(cli, dataset):
    sources = cli("data", "info", dataset, "--json").json["sources"]
    flight, hall = (load_image(dataset / "previews" / f"{name}.jpg").astype(int) for name in ("flight", "empty_hall"))
    assert sources["flight"]["contact_sheet"] == str(dataset / "previews/flight.jpg")
    assert (flight[..., 1] - flight[..., 0] > 100).sum() > 500
    assert (hall[..., 1] - hall[..., 0]).max() < 10


def test_pictures_elsewhere_are_not_overwritten_unasked(cli, dataset, tmp_path):
    assert cli("data", "info", dataset, "--out", tmp_path).code == 0
    assert "already exists" in cli("data", "info", dataset, "--out", tmp_path).err
    assert cli("data", "info", dataset, "--out", tmp_path, "--overwrite").code == 0


def test_every_damaged_shard_is_named(cli, dataset):
    (dataset / "flight-00000.arrow").unlink()
    with (dataset / "empty_hall-00000.arrow").open("ab") as file:
        file.write(b"x")
    result = cli("data", "info", dataset)
    assert result.code == 2
    assert "flight-00000.arrow" in result.err and "empty_hall-00000.arrow" in result.err
    assert "flight-00001" not in result.err
