"""The `twins` source, from a recipe to a dataset, in real BlenderProc."""

import numpy as np
import pytest

from gateseg.core.files import checksum
from gateseg.data.recipe import Recipe
from gateseg.data.store import Dataset
from gateseg.gates.sources import twins
from gateseg.io.images import save_image


def write_recipe(folder, section, gates="square"):
    path = folder / "recipe.yaml"
    path.write_text(f"gates: {gates}\ncamera: fpv\nsize: [96, 54]\nsources:\n  twins: {section}\n")
    return path


def test_a_count_alone_means_both_halls_and_a_new_scene_every_200_frames(tmp_path):
    recipe = Recipe.load(write_recipe(tmp_path, "{count: 901}"))
    _, jobs = recipe.sources["twins"].plan(recipe.context("twins"))
    assert [job.count for job in jobs] == [200, 200, 200, 200, 51, 50]
    assert [job.make.args[-1].hall.motion_capture for job in jobs] == [False, True] * 3


def test_a_dead_worker_loses_only_the_shard_in_progress(cli, tmp_path, monkeypatch):
    save_image(tmp_path / "face.png", np.full((64, 64, 3), (255, 0, 255), np.uint8))
    gate = "{opening: 1.5, border: 0.4, depth: 0.05, front: face.png, back: face.png}"
    recipe, out = write_recipe(tmp_path, "{count: 12, samples: 2}", gate), tmp_path / "data"
    bake_lighting, bakes = twins.bake_lighting, []

    def die_in_the_second_scene(blender, *arguments):
        bakes.append(blender)
        if len(bakes) == 2:
            blender.process.kill()
        return bake_lighting(blender, *arguments)

    monkeypatch.setattr(twins, "bake_lighting", die_in_the_second_scene)
    stopped = cli("data", "generate", recipe, "--out", out, "--workers", 1)
    assert stopped.code == 2
    assert "Blender stopped (exit code -9)" in stopped.err
    [kept] = out.glob("*.arrow")
    before = checksum(kept)

    assert cli("data", "generate", recipe, "--out", out, "--workers", 1, "--json").json["counts"] == {"twins": 12}
    assert (checksum(kept), len(bakes)) == (before, 3)
    dataset = Dataset(out)
    samples = [dataset[i] for i in range(12)]
    assert len({sample.sequence for sample in samples}) == 2
    assert all(sample.image.shape == (54, 96, 3) and sample.image.std() > 10 for sample in samples)
    with_gates = [sample.image.astype(int) for sample in samples if sample.labels.visible.any()]
    magenta = [(image[..., [0, 2]].min(-1) > 1.5 * image[..., 1] + 10).sum() > 5 for image in with_gates]
    assert sum(magenta) >= 6


def test_path_traced_frames(cli, tmp_path):
    recipe = write_recipe(tmp_path, "{count: 2, venues: mocap-lab, quality: traced, samples: 2}")
    assert cli("data", "generate", recipe, "--out", tmp_path / "data").code == 0
    first, second = (Dataset(tmp_path / "data")[i].image for i in range(2))
    assert 50 < first.mean() < 180
    assert np.abs(first.astype(int) - second).mean() > 10


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ("venues: hanger", "Did you mean 'hangar'?"),
        ("venues: {track: figure8}", "either 'model'"),
        ("venues: {track: figure8, model: hall.glb}", "hall.glb does not exist"),
        ("venues: {track: figure8, model: recipe.yaml}", "Export the venue as glTF"),
        ("exposure: 10", "10 ms is 0.01"),
        ("speed: 0", "metres a second"),
    ],
)
def test_mistakes_are_named_before_any_work(cli, tmp_path, section, message):
    result = cli("data", "generate", write_recipe(tmp_path, f"{{count: 1, {section}}}"), "--out", tmp_path / "data")
    assert result.code == 2
    assert message in result.err
    assert not (tmp_path / "data").exists()
