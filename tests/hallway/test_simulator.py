import math
from random import Random

import numpy as np
import pytest
from scipy.spatial import KDTree

from gateseg.geometry.camera import Camera
from gateseg.geometry.faces import ELLIPSE, OUTLINE, U, V, as_faces, box
from gateseg.hallway import rollouts
from gateseg.hallway.clearance import VOXEL, clearance, look_up, tabulate
from gateseg.hallway.maps import FREE, GRID, MAPS, RANGE, VALUE, bin_directions
from gateseg.hallway.rollouts import DRONE_RADIUS_METRES, SurrogatePolicy
from gateseg.hallway.scenes.building import MAX_CLEARANCE_METRES, Building
from gateseg.hallway.simulator import cells, fly, reachable, touches
from gateseg.hallway.steering import Steering
from gateseg.render.props import tube

DIRECTIONS = bin_directions(Camera.load("hallway"))
AHEAD = np.array([1.0, 0, 0])
SPACING = 0.02


@pytest.fixture(scope="module")
def building():
    return Building.for_testing("0")


def strewn(faces):
    """Points all over some faces, at most `SPACING` apart."""
    for row in faces:
        sides = (np.linspace(0, 1, math.ceil(np.linalg.norm(row[k : k + 3]) / SPACING) + 1) for k in (U, V))
        uv = np.stack(np.meshgrid(*sides), -1).reshape(-1, 2)
        if row[OUTLINE] == ELLIPSE:
            uv = 0.5 + (uv - 0.5) / np.maximum(2 * np.linalg.norm(uv - 0.5, axis=1, keepdims=True), 1)
        yield row[:3] + uv @ row[U:OUTLINE].reshape(2, 3)


def test_collision_distances_agree_with_brute_force(building):
    room, faces = building.plan.areas[-1], building.scene.faces
    faces = faces[(np.abs(faces[:, :2] - room.low - room.size / 2) < room.size / 2 + 0.01).all(1)]
    assert (faces[:, OUTLINE] == ELLIPSE).any() and len(faces) > 200
    points = np.random.default_rng(0).uniform([*room.low, 0], [*(room.low + room.size), 2.4], (2000, 3))
    brute = KDTree(np.concatenate(list(strewn(faces)))).query(points)[0]
    exact = np.array([clearance(faces, point) for point in points])
    assert (exact <= brute + 1e-5).all() and (brute <= np.hypot(exact, SPACING)).all()


def test_the_table_follows_the_exact_clearance(building):
    points = np.random.default_rng(0).uniform(*building.plan.bounds, (2000, 3))
    exact = np.array([min(clearance(building.scene.faces, point), MAX_CLEARANCE_METRES) for point in points])
    errors = np.abs([look_up(building.field, tuple(point)) for point in points] - exact)[exact > DRONE_RADIUS_METRES]
    assert errors.max() < VOXEL / 2 and errors.mean() < 0.003


def test_a_step_that_only_grazes_a_pole_on_its_way_collides():
    start, end = np.array([-0.1, 0, 1]), np.array([0.1, 0, 1])
    near, far = (
        as_faces(tube((0, DRONE_RADIUS_METRES + gap, 0), (0, DRONE_RADIUS_METRES + gap, 2), 0.001))
        for gap in (-0.005, 0.005)
    )
    assert min(clearance(near, start), clearance(near, end)) > DRONE_RADIUS_METRES
    assert touches(near, start, end) and not touches(far, start, end)


def test_flying_straight_ends_at_the_wall():
    bare = Building.for_testing("0", furnished=False)
    wall = next(wall for area in bare.plan.areas for wall in area.walls if not wall.doorway and wall.length < 3.2)
    state = *wall.pose.apply(np.array([1.35, 0, 2.3])).tolist(), *(-wall.pose.rotation[:2, 0]).tolist()
    flown = fly(bare, state, lambda _: AHEAD, 100)
    assert flown.collided and flown.metres == pytest.approx(1.0)


def test_the_reachable_floor_is_the_plans(building):
    floor = reachable(building, building.random_place(Random(0), 0.5, (1, 2)))
    middles = np.array([area.low + area.size / 2 for area in building.plan.areas])
    assert cells(middles) <= floor
    assert 1 < len(floor) / sum(area.size.prod() for area in building.plan.areas) < 1.35  # with cells at its edges


def test_returns_are_the_papers_reward_summed_over_five_steps():
    field = tabulate(as_faces(box((0, 0, 0), (4, 4, 4))), np.zeros(3), np.full(3, 4.0), MAX_CLEARANCE_METRES)
    straight, ahead = SurrogatePolicy.straight(DIRECTIONS), AHEAD[None]
    values = [rollouts.returns(field, (x, 2.0, 2.0, 1.0, 0.0), straight, ahead)[0] for x in (1.0, 2.6, 3.7)]
    approach = 1 + 0.8 * 0.5  # clearances of 1 m, 0.6 m and then a collision
    assert values == pytest.approx([1, approach / sum(0.8**n for n in range(5)), 0], abs=1e-3)
    grid = rollouts.action_values(field, (1.0, 3.3, 2.0, 1.0, 0.0), straight, DIRECTIONS)
    assert grid.shape == (GRID, GRID) and grid[20, 0] < 0.5 and grid[20, -1] > 0.9  # the wall is on the left


def test_a_fitted_stand_in_follows_its_teacher(building):
    rng, straight = Random(0), SurrogatePolicy.straight(DIRECTIONS)
    states = [(*building.random_place(rng, 0.5, (1, 2)).tolist(), math.cos(n), math.sin(n)) for n in range(300)]
    taught = [rollouts.action_values(building.field, state, straight, DIRECTIONS) for state in states]
    fitted = straight.fitted(np.array([straight.probe(building.field, state) for state in states]), np.array(taught))
    before, after = (
        np.mean([rollouts.returns(building.field, state, policy, AHEAD[None]) for state in states])
        for policy in (straight, fitted)
    )
    assert after > before + 0.05


def maps_with(values):
    maps = np.full((MAPS, GRID, GRID), 0.5, np.float32)
    maps[VALUE], maps[FREE] = values, 1
    return maps


def test_steering_goes_toward_the_goal_only_as_far_as_is_safe():
    left = np.array([0.0, 1, 0])
    assert Steering(DIRECTIONS).choose(maps_with(1), AHEAD) == pytest.approx(AHEAD, abs=1e-6)
    assert Steering(DIRECTIONS).choose(maps_with(1), left) == pytest.approx(DIRECTIONS[20, 0], abs=1e-6)
    blocked = maps_with(np.where(np.arange(GRID) < 15, 0.4, 1))
    assert Steering(DIRECTIONS).choose(blocked, left) == pytest.approx(DIRECTIONS[20, 15], abs=1e-6)


def test_steering_keeps_turning_one_way_at_a_wall():
    steering, lean = Steering(DIRECTIONS), 0.01 * DIRECTIONS[..., 1]
    wall = 0.1 + 0.2 * np.abs(DIRECTIONS[..., 1])
    first = steering.choose(maps_with(wall + 5 * lean), AHEAD)
    assert first[1] > 0.5 and steering.choose(maps_with(wall - 2 * lean), AHEAD)[1] > 0.5


def test_steering_remembers_for_a_while_what_has_left_the_view():
    steering, left = Steering(DIRECTIONS), np.array([0.0, 1, 0])
    steering.choose(maps_with(np.where(np.arange(GRID) < 15, 0.2, 1)), left)
    sideways = [steering.choose(maps_with(1), left)[1] for _ in range(12)]
    assert sideways[0] == pytest.approx(DIRECTIONS[20, 15, 1]) and sideways[-1] == pytest.approx(DIRECTIONS[20, 0, 1])


def test_wandering_takes_either_opening_and_seldom_the_wall():
    maps = maps_with(1)
    maps[RANGE] = np.where(np.abs(np.arange(GRID) - 20) > 10, 0.6, 0.2)
    sides = np.array([Steering(DIRECTIONS, seed).choose(maps)[1] for seed in range(100)])
    assert (sides > 0.4).sum() > 30 and (sides < -0.4).sum() > 30 and (np.abs(sides) < 0.4).sum() < 10
