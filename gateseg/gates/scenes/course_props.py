"""What stands among the gates of a course and is not one: flags, poles, tripods, people and boards."""

import math
from functools import partial
from itertools import pairwise
from random import Random

import numpy as np

from gateseg.geometry.faces import TRIANGLE, face
from gateseg.geometry.pose import Pose, rotation
from gateseg.render.fixtures import RoomTextures
from gateseg.render.furniture import Furniture
from gateseg.render.interiors import indoor_material
from gateseg.render.props import BLACK, block, tube
from gateseg.render.scene import Scene, material
from gateseg.render.textures.patterns import Colour, log_uniform, random_colour, scaled, vivid_colour

# Relative frequencies
PROPS = {"feather_flag": 3, "poles": 4, "tripod": 2, "person": 2, "cone": 1, "chair": 1, "whiteboard": 0.7, "case": 0.7}
PROPS |= {"tube_lights": 2, "rigging": 2}


def add_course_props(rng: Random, library: RoomTextures, scene: Scene, unit: float, metre: float) -> None:
    """Stand a few props near a scene's gates, where some will hide part of one."""
    props = _CourseProps(rng, scene, library)
    for kind in rng.choices(list(PROPS), list(PROPS.values()), k=rng.choice([0, 1, 2, 3, 5])):
        angle, distance = rng.uniform(0, math.tau), unit * rng.uniform(1, 4)
        x, y, _ = rng.choice(scene.gates).pose.position
        place = np.array([x + distance * math.cos(angle), y + distance * math.sin(angle), 0])
        getattr(props, kind)(Pose(place, metre * rotation(rng.uniform(0, math.tau))))


class _CourseProps(Furniture):
    library: RoomTextures

    def __init__(self, rng: Random, scene: Scene, library: RoomTextures) -> None:
        super().__init__(rng, scene, library, partial(indoor_material, rng, library), ceiling=3.0)
        self.gates = scene.gates

    def colour(self) -> Colour:
        """Return any colour, or often a gate's, so that colour alone does not identify a gate."""
        rng = self.rng
        if rng.random() < 0.5:
            return self.library.colour_of(rng, rng.choice(self.gates).gate)
        return rng.choice([vivid_colour(rng), random_colour(rng), (0.9, 0.9, 0.9)])

    def feather_flag(self, pose: Pose) -> None:
        """Add a turn flag: a tall cloth on a pole that bends over at the top."""
        rng, top, width = self.rng, self.rng.uniform(1.6, 3.4), self.rng.uniform(0.3, 0.7)
        bend, foot = top - width * rng.uniform(0.6, 1.4), rng.uniform(0.2, 0.6)
        pole = [(0, 0, 0), (0, 0, bend), (0, 0.35 * width, 0.3 * bend + 0.7 * top), (0, width, top)]
        self.add([wall for a, b in pairwise(pole) for wall in tube(a, b, 0.015, 3)], BLACK, pose)
        colour, ink = self.colour(), rng.choice([0, 0.5, 1])
        cloth = material(rng.choice(self.library.sponsors + self.library.banners), (ink,) * 3, scaled(colour, 1 - ink))
        shapes = [
            face((0, width, bend), (0, 0, foot - bend), (0, -width, 0)),
            face((0, width, bend), (0, 0, top - bend), (0, -width, 0), TRIANGLE),
            face(pole[1], np.subtract(pole[2], pole[1]).tolist(), (0, width, top - bend), TRIANGLE),
        ]
        self.add(shapes, [cloth, *[material(tint=colour)] * 2], pose)

    def poles(self, pose: Pose) -> None:
        """Add a bare or lit pole, or a row of them with nothing across the top."""
        rng, lit = self.rng, self.rng.random() < 0.15
        top, radius, gap = rng.uniform(1, 3.2), log_uniform(rng, 0.012, 0.07), rng.uniform(0.7, 2.5)
        surface = material(tint=scaled(self.colour(), 1 + lit), base=(0.3 * lit,) * 3, emissive=lit)
        for y in gap * np.arange(rng.choice([1, 1, 2, 3])):
            self.add(tube((0, y, 0), (rng.gauss(0, 0.03), y, top), radius, 5), surface, pose)
            self.add(block(0.3, 0.3, 0, 0.04, y=y), BLACK, pose)

    def tube_lights(self, pose: Pose) -> None:
        """Add parallel strip lights overhead, which are not two sides of an LED gate."""
        rng = self.rng
        height, length, gap = rng.uniform(2, 4.5), rng.uniform(1, 3), rng.uniform(0.5, 2)
        colour = (1.0, 1.0, 1.0) if rng.random() < 0.75 else vivid_colour(rng)
        light, radius = material(tint=scaled(colour, rng.uniform(1, 3)), emissive=True), rng.uniform(0.015, 0.05)
        for y in gap * np.arange(rng.randint(2, 4)):
            self.add(tube((-length / 2, y, height), (length / 2, y, height), radius, 3), light, pose)

    def rigging(self, pose: Pose) -> None:
        """Add long beams overhead, which cross as a roof's do and enclose cells that are no gates."""
        rng = self.rng
        height, radius = rng.uniform(2.5, 5), log_uniform(rng, 0.015, 0.1)
        surface = material(tint=rng.choice([self.colour(), (rng.uniform(0.1, 0.9),) * 3]))
        for x in rng.uniform(0.7, 2) * np.arange(rng.randint(1, 4)):
            self.add(tube((x, -9, height), (x, 9, height), radius, 3), surface, pose)
        for y in rng.uniform(0.7, 3) * np.arange(rng.randint(1, 3)):
            self.add(tube((-9, y, height), (9, y, height), radius * rng.uniform(0.5, 2), 3), surface, pose)
