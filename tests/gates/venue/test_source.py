import numpy as np
import pytest
import torch

from gateseg import Camera
from gateseg.data.recipe import Recipe
from gateseg.data.store import Dataset
from gateseg.gates.scenes.designs import recipe_designs
from gateseg.gates.scenes.scenery import Scenery, random_scenery
from gateseg.gates.scoring.whole_gates import iou
from gateseg.geometry.pose import CAMERA_IN_BODY, Pose, Shot
from gateseg.io.video.files import video_writer
from gateseg.render.fixtures import RoomTextures
from gateseg.render.raycast.tracer import render
from gateseg.training.loading import Examples
from gateseg.training.module import Segmenter

CAMERA = Camera("pinhole", 256, 256, 170, 170, 127.5, 127.5)


@pytest.fixture(scope="module")
def flight(tmp_path_factory):
    """A video of an approach to a gate, and each frame's corners of the gates."""
    context = Recipe.load("quickstart", ["gates=square"]).context("composites")
    rng, path, corners = context.rng(1), tmp_path_factory.mktemp("venue") / "flight.mp4", []
    library = RoomTextures(rng, [])
    scene = random_scenery(rng, library, recipe_designs(context, rng, library), Scenery(), False).scene
    first = scene.gates[0].pose
    with video_writer(path, 10) as write:
        for step in np.linspace(0, 1, 12):
            shot = Shot(CAMERA, Pose(first.apply(np.array([step - 4, 0.5 * step, 0])), first.rotation @ CAMERA_IN_BODY))
            write(render(scene, shot))
            corners.append(scene.labels(shot).corners)
    return path, np.concatenate(corners)


@pytest.fixture
def dataset(flight, cli, tmp_path):
    assert cli("init", tmp_path / "project", "--venue", flight[0]).code == 0
    changes = "sources.composites.count=0", "sources.venue.count=40", "sources.venue.model=general"
    options = [word for change in changes for word in ("--set", change)]
    run = cli("data", "generate", tmp_path / "project/recipe.yaml", *options, "--out", tmp_path / "data")
    assert run.code == 0, run.err
    return Dataset(tmp_path / "data")


def test_footage_gives_real_gates_and_rendered_ones(flight, dataset):
    real = [(s, quad) for s in dataset for quad in s.labels.corners[np.isnan(s.labels.poses).any((1, 2))]]
    assert len(real) > 20 and np.mean([max(iou(quad, true) for true in flight[1]) > 0.6 for _, quad in real]) > 0.9
    plain = [sample for sample in dataset if not len(sample.labels.edges) and np.isnan(sample.labels.poses).all()]
    assert 5 < len(plain) < 30 and 0.2 < np.median([sample.valid.mean() for sample in plain]) < 0.9
    assert not len(dataset.split()["venue"][1])  # a model's guesses are never scored as the truth

    # A real gate teaches where gates are, and neither the mask nor the last refinement of the corners.
    index = next(n for n, s in enumerate(dataset) if np.isnan(s.labels.poses).all() and s.labels.visible.any())
    batch = torch.utils.data.default_collate([Examples(dataset, (256, 256), (256, 256))[index, None]])
    batch["image"] = batch["image"].permute(0, 3, 1, 2) / 255
    module = Segmenter("compact", "pretrained", (256, 256), 0.003)
    outputs = module(batch["image"])
    slopes = torch.autograd.grad(
        module.objective.loss(outputs, batch), [outputs[name] for name in ("anchor_quads", "corners", "mask")]
    )
    x, y = (batch["quads"][0, 0, 0] / 2).int()
    assert slopes[0].any() and not slopes[1].any() and slopes[2].any() and not slopes[2][0, 0, y, x]


def test_footage_that_cannot_be_read_is_refused_before_anything_is_written(cli, tmp_path):
    (tmp_path / "flight.mp4").write_text("no video")
    run = cli("init", tmp_path / "project", "--venue", tmp_path / "flight.mp4")
    assert run.code and "flight.mp4" in run.err and not (tmp_path / "project").exists()
