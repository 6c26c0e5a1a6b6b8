import math
from importlib.util import find_spec
from random import Random

import numpy as np
import pytest

from gateseg.data.recipe import Recipe
from gateseg.geometry.camera import Camera
from gateseg.geometry.faces import ELLIPSE, HOLE, OUTLINE, TRIANGLE, U, V
from gateseg.geometry.pose import CAMERA_IN_BODY, Pose, Shot, rotation
from gateseg.hallway.scenes.building import Building
from gateseg.hallway.scenes.floor_plans import random_plan
from gateseg.hallway.source import Hallways
from gateseg.render.bvh import build_bvh, free_distances
from gateseg.render.furniture import KINDS, Furniture
from gateseg.render.interiors import interior
from gateseg.render.raycast.tracer import render
from gateseg.render.scene import Scene, material

CAMERA = Camera.load("hallway").resized((64, 48))


def shots(building, count):
    rng = Random(0)
    for _ in range(count):
        attitude = rotation(rng.uniform(0, math.tau), rng.uniform(-0.3, 0.6))
        yield Shot(CAMERA, Pose(building.random_place(rng, 0.3, (0.5, 2)), attitude @ CAMERA_IN_BODY))


def test_plans_have_junctions_loops_dead_ends_and_rooms():
    plans = [random_plan(Random(seed), 3, 3, 3) for seed in range(10)]
    ways = [[len(area.onward) for area in plan.areas if not area.is_room] for plan in plans]
    assert {count for counts in ways for count in counts} == {1, 2, 3, 4}
    assert any(sum(counts) / 2 >= len(counts) for counts in ways)  # a tree has one link fewer than it has areas
    for plan in plans:
        rooms = [area for area in plan.areas if area.is_room]
        assert len(rooms) == 3 and all(any(wall.doorway for wall in room.walls) for room in rooms)


@pytest.mark.parametrize("kind", KINDS)
def test_furniture_is_made_of_rectangles_and_discs(kind):
    scene = Scene(interior("train").atlas)
    furniture = Furniture(Random(1), scene, interior("train"), lambda _: material(), 2.8)
    for _ in range(8):
        getattr(furniture, kind)(Pose())
    faces = scene.faces
    u, v, discs = faces[:, U:V], faces[:, V:OUTLINE], faces[:, OUTLINE] == ELLIPSE
    assert len(faces) and not (faces[:, OUTLINE] == TRIANGLE).any() and not faces[:, HOLE:].any()
    assert np.abs((u * v).sum(1)).max() < 1e-5 and np.linalg.norm(np.cross(u, v), axis=1).min() > 0
    assert np.allclose(np.linalg.norm(u[discs], axis=1), np.linalg.norm(v[discs], axis=1))


def test_no_test_texture_is_trained_on():
    train, test = (
        {each.atlas.image(n).tobytes() for n in each.tiling + each.photos} for each in map(interior, ("train", "test"))
    )
    assert min(len(train), len(test)) >= 200 and not train & test


def test_hiding_what_is_behind_walls_changes_no_picture():
    building = Building.for_testing("0")
    hidden, wrong = [], []
    for shot in shots(building, 30):
        whole = np.empty((48, 64, 2), np.float32)
        render(building.scene, shot, 2, hits=whole)
        distances = building.view(shot)[1]
        wrong.append(np.abs(distances - whole[..., 0]) > 0.3)  # fewer faces may mean fewer rays, a little apart
        hidden.append(distances > 100)
    assert np.mean(wrong) < 0.002 and np.mean(hidden) < 1e-4


def test_a_view_has_the_distances_that_another_tracer_finds():
    building = Building.for_testing("1", furnished=False)
    assert not building.scene.materials["cutout"].any()
    tree = build_bvh(building.scene.faces)
    for shot in shots(building, 5):
        expected = free_distances(tree, shot.pose.position, CAMERA.rays().reshape(-1, 3) @ shot.pose.rotation.T)
        assert (
            np.median(np.abs(building.view(shot)[1].ravel() / expected - 1)) < 0.02
        )  # the rays are a third of a pixel apart


def test_fixed_textures_stay_with_their_plan_while_furniture_moves():
    fixed, varied = ([Building.for_training(Random(n), 0, randomise) for n in (1, 3)] for randomise in (False, True))
    assert np.array_equal(fixed[0].plan.segments, varied[1].plan.segments)
    assert len(fixed[0].scene.faces) != len(fixed[1].scene.faces)
    assert np.array_equal(fixed[0].scene.materials[:2], fixed[1].scene.materials[:2])
    assert fixed[0].scene.lights == fixed[1].scene.lights and varied[0].scene.lights != varied[1].scene.lights
    kinds = [np.isin(interior("train").tiling, each[0].scene.materials["texture"]).sum() for each in (fixed, varied)]
    assert kinds[0] <= 4 and kinds[1] > 20


@pytest.mark.skipif(not find_spec("uv"), reason="the blender extra is not installed")
def test_blender_draws_the_same_views_with_the_same_maps():
    context = Recipe.load("hallways", ["size=[64, 48]"]).context("hallways")
    cast, traced = (
        list(Hallways(count=4, renderer=name).plan(context)[1][0].make([])) for name in ("raycast", "blender")
    )
    assert all(np.array_equal(a.target, b.target) for a, b in zip(cast, traced, strict=True))
    own, other = (
        np.mean([np.corrcoef(a.image.ravel(), b.image.ravel())[0, 1] for a, b in zip(cast, order, strict=True)])
        for order in (traced, traced[::-1])
    )
    assert own > max(0.6, other + 0.2)
