"""Views of random hallways, with the maps that a hallway model learns (Sadeghi and Levine's CAD2RL)."""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from random import Random
from typing import Annotated, Literal

import cv2
import numpy as np
from pydantic import PositiveInt

from gateseg.core.config import ExistingPath, Lowercase
from gateseg.core.errors import InputError
from gateseg.core.extras import require
from gateseg.core.files import checksum
from gateseg.core.images import Size, resize
from gateseg.data.sample import Sample
from gateseg.data.sources import Context, Job, SourceSettings, shard_counts
from gateseg.geometry.camera import Camera
from gateseg.geometry.pose import CAMERA_IN_BODY, Pose, Shot, rotation
from gateseg.hallway import maps, rollouts
from gateseg.hallway.rollouts import State, SurrogatePolicy
from gateseg.hallway.scenes.building import Building
from gateseg.hallway.scenes.floor_plans import FloorPlan
from gateseg.hallway.task import TASK
from gateseg.inference.model import model_for
from gateseg.render.blender.client import start_blender
from gateseg.render.film import auto_exposure, camera_response
from gateseg.render.pbr_scene import PbrScene

VIEWS_PER_BUILDING = 32
HANDHELD_SHARE = 0.5  # of views that have other lenses and attitudes, and only a range target
TILT_NOISE = 0.05  # standard deviation of pitch and roll in flight, in radians
FITTED_VIEWS = 2048
TRACED_SAMPLES = 16
UNKNOWN = np.nan


def level_shot(camera: Camera, state: State, attitude: np.ndarray | None = None) -> Shot:
    """Return the drone camera's shot in a state: level, or with this attitude."""
    heading = rotation(math.atan2(state[4], state[3]))
    return Shot(
        camera, Pose(np.array(state[:3]), (heading if attitude is None else heading @ attitude) @ CAMERA_IN_BODY)
    )


def random_state(rng: Random, place: np.ndarray) -> State:
    """Return a state in a place, with any heading."""
    (x, y, z), yaw = place.tolist(), rng.uniform(0, math.tau)
    return x, y, z, math.cos(yaw), math.sin(yaw)


def true_maps(distances: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Return all target maps: free space and range from a view's distances, and NaN in the others."""
    known, grid = np.full((maps.MAPS, maps.GRID, maps.GRID), UNKNOWN, np.float32), (maps.GRID, maps.GRID)
    rays = cv2.resize(distances, grid, interpolation=cv2.INTER_NEAREST_EXACT).clip(max=maps.MAX_DEPTH_METRES)
    known[maps.FREE], known[maps.RANGE] = rays > maps.FREE_METRES, maps.from_metres(rays * directions[..., 0])
    return known


def trail_map(plan: FloorPlan, state: State) -> np.ndarray | float:
    """Mark the third of the frame in which someone who walks along the corridor would go on."""
    area = plan.area_at(np.array(state))
    if not area or area.is_room:
        return UNKNOWN
    x, y = (area.onward - state[:2]).T
    left = min(np.arctan2(y * state[3] - x * state[4], x * state[3] + y * state[4]), key=abs)
    third = 1 if abs(left) < math.radians(15) else 0 if left > 0 else 2
    return np.floor((np.arange(maps.GRID) + 0.5) * 3 / maps.GRID) == third


class Hallways(SourceSettings):
    """The `hallways` section of a recipe."""

    kind: Literal["hallways"] = "hallways"
    renderer: Annotated[Literal["raycast", "blender"], Lowercase] = "raycast"
    plans: PositiveInt | None = None
    """How many floor plans there are. By default each building has a new one."""
    randomise: bool = True
    """Whether textures and lights change from one building on a plan to the next."""
    policy: ExistingPath | None = None
    """The model whose roll-outs give the actions' values. Without one, the targets are only free space and range."""
    follows: Annotated[Literal["free", "value"], Lowercase] = "value"
    """The map that it flies by: `free` until it has been trained on values."""

    def plan(self, context: Context) -> tuple[dict[str, str], list[Job]]:
        if not context.camera:
            raise InputError("hallways need the camera that will fly. Give the recipe one, such as 'camera: hallway'.")
        if not (maps.bin_directions(context.camera)[..., 0] > 0.1).all():
            raise InputError(
                "the camera sees too far to the side, or has corners that its lens does not reach. Keep 'camera: "
                "hallway', since `gateseg fly --camera FILE` reprojects a wider camera's frames to that one."
            )
        if self.renderer == "blender":
            require("uv", "blender")
        surrogate = self.surrogate(context)
        counts = enumerate(shard_counts(self.count))
        jobs = [Job(count, partial(self.samples, context, surrogate, index, count)) for index, count in counts]
        return {str(self.policy): checksum(self.policy)} if self.policy else {}, jobs

    def building(self, rng: Random) -> Building:
        """Return a building to train in."""
        return Building.for_training(rng, self.plans and rng.randrange(self.plans), self.randomise)

    def surrogate(self, context: Context) -> SurrogatePolicy:
        """Return the surrogate policy that flies the roll-outs, fitted to the model's choices in random places."""
        assert context.camera
        directions, rng = maps.bin_directions(context.camera), context.rng("stand-in")
        straight = SurrogatePolicy.straight(directions)
        if not self.policy:
            return straight
        model, camera = model_for(TASK, self.policy, threads=1), context.camera.resized(context.size)
        followed, features, preferences = maps.FREE if self.follows == "free" else maps.VALUE, [], []
        for views in shard_counts(min(FITTED_VIEWS, max(self.count, VIEWS_PER_BUILDING)), 4 * VIEWS_PER_BUILDING):
            building = self.building(rng)
            for _ in range(views):
                state = flight_state(rng, building, straight, 3)
                seen = model.backend.run(resize(building.view(level_shot(camera, state))[0], model.size))
                features.append(straight.probe(building.field, state))
                preferences.append(rollouts.preference(seen[followed], directions))
        return straight.fitted(np.array(features), np.array(preferences))

    def samples(
        self, context: Context, policy: SurrogatePolicy, index: int, count: int, skipped: list[str]
    ) -> Iterator[Sample]:
        """Make one shard's samples."""
        assert context.camera
        rng, own = context.rng(index), context.camera.resized(context.size)
        lenses = [_handheld_lens(rng, context.size) for _ in range(8)]
        directions = {camera: maps.bin_directions(camera) for camera in (own, *lenses)}
        for number, views in enumerate(shard_counts(count, VIEWS_PER_BUILDING)):
            building, sequence = self.building(rng), f"{context.name}-{index:05d}-{number:03d}"
            with ExitStack() as stack:
                if blender := self.renderer == "blender" and stack.enter_context(start_blender()):
                    blender.add(PbrScene.from_scene(building.scene))
                for view in range(views):
                    if handheld := rng.random() < HANDHELD_SHARE:
                        shot = _handheld_shot(rng, building, rng.choice(lenses))
                    else:
                        state = flight_state(rng, building, policy, 8 if self.policy else 0)
                        attitude = rotation(0, rng.gauss(0, TILT_NOISE), rng.gauss(0, TILT_NOISE))
                        shot = level_shot(own, state, attitude)
                    image, distances = building.view(shot)
                    known = true_maps(distances, directions[shot.camera])
                    if handheld:  # a metre looks different through each lens
                        known[maps.FREE] = UNKNOWN
                    else:
                        known[maps.TRAIL] = trail_map(building.plan, state)
                        if self.policy:
                            ways = directions[own] @ attitude.T
                            known[maps.VALUE] = rollouts.action_values(building.field, state, policy, ways)
                    if blender:
                        radiance = blender.trace(shot, TRACED_SAMPLES)
                        image = camera_response(radiance, auto_exposure(radiance))
                    yield Sample(image, sequence=sequence, name=f"{sequence}-{view:02d}", target=maps.pack_maps(known))


def flight_state(rng: Random, building: Building, policy: SurrogatePolicy, most_steps: int) -> State:
    """Return a state on a short random flight of the policy, perturbed by a random turn."""
    start = random_state(
        rng, building.random_place(rng, 0.42, (rng.choice([0.5, 1.2, 1.2]), building.plan.height - 0.42))
    )
    way = policy.actions[rng.randrange(len(policy.actions))] * [1, 0.7, 0.4]
    turns = [way / np.linalg.norm(way), *[np.array([1.0, 0, 0])] * rng.randint(0, 4)]
    return rollouts.fly(building.field, start, policy, rng.randint(0, most_steps), np.array(turns))


def _handheld_lens(rng: Random, size: Size) -> Camera:
    (width, height), aspect = size, rng.choice([4 / 3, 4 / 3, 3 / 2, 16 / 9])
    fx = width / 2 / math.tan(math.radians(rng.triangular(45, 95, 60)) / 2)
    return Camera("pinhole", width, height, fx, fx * aspect * height / width, (width - 1) / 2, (height - 1) / 2)


def _handheld_shot(rng: Random, building: Building, camera: Camera) -> Shot:
    """Return a view as people take them: mostly of something a few steps away, and seldom of the nearest wall."""
    place = building.random_place(rng, 0.4, (rng.choice([0.5, 1.2, 1.2, 1.2]), 1.8), rooms=6)
    state, pitch, area = random_state(rng, place), rng.gauss(0.1, 0.15), building.plan.area_at(place)
    assert area
    corners = building.scene.faces[:, :3]  # an object with more faces is looked at more often
    within = (np.abs(corners[:, :2] - area.low - area.size / 2) < area.size / 2 - 0.05).all(1)
    sights = corners[within & (np.abs(corners[:, :2] - place[:2]).max(1) > 1.2)] - place
    if len(sights) and rng.random() < 0.85:
        x, y, z = rng.choice(sights) + [rng.gauss(0, 0.3) for _ in range(3)]
        state, pitch = (*state[:3], x, y), min(max(math.atan2(-z, math.hypot(x, y)) * rng.uniform(0.5, 1.1), -0.2), 0.8)
    return level_shot(camera, state, rotation(0, pitch, rng.gauss(0, 0.07)))
