"""A building to fly in: its plan, its scene, its distance field, and what a camera sees of it."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from random import Random

import cv2
import numpy as np

from gateseg.core.images import size_of
from gateseg.core.jit import kernel
from gateseg.geometry.camera import Camera
from gateseg.geometry.faces import ORIGIN, U, V
from gateseg.geometry.pose import Shot, along, dot, minus, scaled, vector_at
from gateseg.hallway.clearance import DistanceField, clearance, look_up, tabulate
from gateseg.hallway.scenes.decorator import decorate
from gateseg.hallway.scenes.floor_plans import FloorPlan, in_sight, random_plan
from gateseg.render.interiors import interior
from gateseg.render.raycast.tracer import render
from gateseg.render.scene import Scene

MAX_CLEARANCE_METRES = 1.0  # metres at which clearance is clipped
RAYS = 2  # per pixel, where faces meet


@dataclass(frozen=True)
class Building:
    """One floor."""

    plan: FloorPlan
    scene: Scene
    occlusion: float
    """The strength of its ambient occlusion, from 0 to 1."""

    @classmethod
    def for_training(cls, rng: Random, plan: int | None = None, randomise: bool = True) -> "Building":
        """Return a random building, on a numbered plan or a new one. Unless `randomise`, textures go by plan."""
        name = f"train/{rng.getrandbits(64) if plan is None else plan}"
        planner = Random(name)
        floor = random_plan(planner, planner.choice([2, 2, 3]), planner.choice([1, 2, 2]), planner.randint(2, 5))
        scene = decorate(rng, floor, interior("train"), rng.random() < 0.9, "" if randomise else name)
        return cls(floor, scene, (rng if randomise else planner).uniform(0.2, 0.9))

    @classmethod
    def for_testing(cls, name: str, furnished: bool = True) -> "Building":
        """Return a larger building, whose plan and textures are never trained on."""
        rng = Random(f"test/{name}")
        floor, occlusion = random_plan(rng, 3, 3, 3), rng.uniform(0.2, 0.9)
        return cls(floor, decorate(rng, floor, interior("test"), furnished), occlusion)

    @cached_property
    def field(self) -> DistanceField:
        """Its clearances, up to `MAX_CLEARANCE_METRES`."""
        return tabulate(self.scene.faces, *self.plan.bounds, MAX_CLEARANCE_METRES)

    @cached_property
    def _boxes(self) -> np.ndarray:
        origin, u, v = (self.scene.faces[:, start : start + 2] for start in (ORIGIN, U, V))
        return np.hstack([origin + (u + v) / 2, (np.abs(u) + np.abs(v)) / 2])

    def random_place(self, rng: Random, room: float, heights: tuple[float, float], rooms: float = 1.0) -> np.ndarray:
        """Return a point with `room` metres of clearance. `rooms` is the weight of rooms relative to corridors."""
        areas = self.plan.areas
        weights = [area.size[0] * area.size[1] * (rooms if area.is_room else 1) for area in areas]
        while True:
            area = rng.choices(areas, weights)[0]
            point = np.append(area.low + area.size * [rng.random(), rng.random()], rng.uniform(*heights))
            if clearance(self.scene.faces, point) > room:
                return point

    def view(self, shot: Shot) -> tuple[np.ndarray, np.ndarray]:
        """Return a shot's RGB frame, exposed automatically, and how far each pixel's ray goes."""
        among = in_sight(self.plan.segments, self._boxes, shot.pose.position)
        hits = np.empty((shot.camera.height, shot.camera.width, 2), np.float32)
        frame = render(self.scene, shot, RAYS, among, hits)
        rays = _rays(shot.camera)[::2, ::2] @ shot.pose.rotation.T
        light = _soft_light(
            self.field, self.scene.planes, self.scene.point_lights, shot.pose.position, rays, hits, self.occlusion
        )
        light *= math.sqrt(120 / (sum(cv2.mean(frame)) / 3 + 10)) / light.mean()
        gain = cv2.cvtColor(cv2.resize(light, size_of(frame)), cv2.COLOR_GRAY2RGB)
        return cv2.multiply(frame, gain, dtype=cv2.CV_8U), hits[..., 0]


@lru_cache(maxsize=32)
def _rays(camera: Camera) -> np.ndarray:
    return np.nan_to_num(camera.rays())


@kernel
def _soft_light(
    field: DistanceField,
    planes: np.ndarray,
    lamps: np.ndarray,
    eye: np.ndarray,
    rays: np.ndarray,
    hits: np.ndarray,
    occlusion: float,
) -> np.ndarray:
    """Return a gain for every other pixel: ambient occlusion, times the light of the four nearest lamps."""
    light = np.ones(rays.shape[:2], np.float32)
    near = lamps[
        np.argsort(np.array([(lamp.position[0] - eye[0]) ** 2 + (lamp.position[1] - eye[1]) ** 2 for lamp in lamps]))[
            :4
        ]
    ]
    for row in range(rays.shape[0]):
        for column in range(rays.shape[1]):
            distance, number = hits[2 * row, 2 * column, 0], int(hits[2 * row, 2 * column, 1])
            if number < 0:
                continue
            ray, normal = vector_at(rays[row, column], 0), vector_at(planes[number], 3)
            point = along(vector_at(eye, 0), ray, distance)
            normal = scaled(normal, -1.0 if dot(normal, ray) > 0 else 1.0)
            exposed = look_up(field, along(point, normal, 0.2)) / 0.4 + look_up(field, along(point, normal, 0.55)) / 1.1
            pools = 0.3
            for k in range(len(near)):
                gap = minus(vector_at(near[k].position, 0), point)
                pools += near[k].colour[1] / (1 + dot(gap, gap) / near[k].reach ** 2)
            light[row, column] = (1 - occlusion * (1 - exposed)) * pools
    return light
