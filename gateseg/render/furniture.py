"""What stands in hallways and rooms. Every face is a rectangle or a disc, whose distance is known exactly."""

import math
from collections.abc import Callable
from random import Random
from typing import NamedTuple

import numpy as np

from gateseg.geometry.faces import Face, face
from gateseg.geometry.pose import Pose, rotation
from gateseg.render.interiors import Interior
from gateseg.render.props import Props, block, board, disc, tube
from gateseg.render.scene import Material, Scene
from gateseg.render.textures.patterns import Colour, log_uniform


class Kind(NamedTuple):
    """A kind of furniture: its footprint in metres, and its relative frequency in each of three places."""

    depth: float
    width: float
    in_corridor: float
    along_wall: float
    in_room: float


KINDS = {
    "armchair": Kind(0.9, 0.95, 1, 2, 2),
    "bench": Kind(0.45, 1.6, 3, 1, 0.3),
    "bin": Kind(0.45, 0.45, 2, 1, 0.5),
    "bookcase": Kind(0.4, 1.2, 2, 3, 0),
    "cabinet": Kind(0.5, 1.4, 3, 4, 0.7),
    "case": Kind(0.8, 1.3, 1, 1, 0.7),
    "chair": Kind(0.5, 0.5, 3, 2, 2),
    "coat_stand": Kind(0.55, 0.55, 1, 0.5, 0.1),
    "counter": Kind(0.65, 2.2, 0.3, 2, 0),
    "desk": Kind(1.6, 1.7, 0, 2, 0.7),
    "floor_lamp": Kind(0.45, 0.45, 0.7, 1, 0.2),
    "heap": Kind(0.7, 0.9, 1, 2, 1),
    "junk": Kind(0.8, 1.1, 1, 3, 1.5),
    "ladder": Kind(1.2, 0.6, 0.3, 0.2, 0.1),
    "lockers": Kind(0.5, 1.6, 2, 1, 0),
    "low_table": Kind(0.7, 1.1, 0.5, 1, 2),
    "person": Kind(0.45, 0.65, 1.5, 0.3, 0.7),
    "pillar": Kind(0.5, 0.5, 1, 0.5, 0.7),
    "plant": Kind(0.8, 0.8, 3, 4, 1.5),
    "radiator": Kind(0.2, 1.2, 1, 1, 0),
    "round_table": Kind(1.7, 1.7, 0, 0.5, 2),
    "shelf": Kind(0.7, 2.1, 0.5, 1, 0.2),
    "sofa": Kind(0.9, 2.1, 1, 3, 1.5),
    "table": Kind(1.7, 2.6, 0, 1, 6),
    "trolley": Kind(0.55, 0.9, 1, 0.5, 0.4),
    "vending_machine": Kind(0.8, 1.0, 1, 0.7, 0),
    "whiteboard": Kind(0.6, 1.5, 0.7, 0.5, 0.2),
}


def moved(pose: Pose, x: float = 0.0, y: float = 0.0, z: float = 0.0, yaw: float = 0.0) -> Pose:
    """Return a pose shifted and turned in its own axes."""
    return pose @ Pose(np.array([x, y, z]), rotation(yaw))


def _legs(depth: float, width: float, top: float, radius: float) -> list[Face]:
    posts = [(x * depth / 2, y * width / 2) for x in (-1, 1) for y in (-1, 1)]
    return [wall for x, y in posts for wall in block(2 * radius, 2 * radius, 0, top, x, y)[:4]]


def _cylinder(radius: float, bottom: float, top: float, sides: int = 8) -> list[Face]:
    return [*tube((0, 0, bottom), (0, 0, top), radius, sides), disc((0, 0, top), radius)]


class Furniture(Props):
    """Adds each of `KINDS` at a pose. `random_material` gives one for a kind of surface."""

    library: Interior

    def __init__(
        self, rng: Random, scene: Scene, library: Interior, random_material: Callable[[str], Material], ceiling: float
    ) -> None:
        self.rng, self.add, self.library, self.random_material, self.ceiling = (
            rng,
            scene.add,
            library,
            random_material,
            ceiling,
        )

    def material_in(self, colour: Colour) -> Material:
        """Return a random material, whatever colour a hall's prop asks for."""
        return self.random_material("thing")

    def clutter(self, pose: Pose, depth: float, width: float, z: float, most: int) -> None:
        """Scatter up to `most` boxes, cups, papers and bags on a surface at height `z`."""
        rng = self.rng
        for _ in range(rng.randint(0, most)):
            x, y, size = rng.uniform(-0.4, 0.4) * depth, rng.uniform(-0.4, 0.4) * width, log_uniform(rng, 0.1, 0.45)
            here, draw = moved(pose, x, y, z, rng.uniform(0, math.tau)), rng.random()
            if draw < 0.3:
                faces = _cylinder(size * 0.4, 0, rng.uniform(0.05, 0.3), sides=5)
            elif draw < 0.5:
                faces = block(0.25, 0.33, 0, rng.uniform(0.003, 0.01))[4:]
            else:
                faces = block(size * rng.uniform(0.2, 1), size, 0, size * rng.uniform(0.2, 1))
                here = here @ Pose(rotation=rotation(0, rng.gauss(0, 0.3) * (draw > 0.8)))
            self.add(faces, self.random_material(rng.choice(["thing", "picture"])), here)

    def _chair(self) -> list[Face]:
        rng = self.rng
        top, low = rng.uniform(0.75, 1.05), rng.choice([0.45, 0.55, 0.65])
        faces = block(0.45, 0.45, 0.42, 0.42 + rng.uniform(0.03, 0.08)) + block(0.04, 0.45, low, top, -0.22)
        posts = [wall for y in (-0.2, 0.2) for wall in block(0.03, 0.03, 0.45, top, -0.22, y)[:4]]
        return faces + posts * (low > 0.45) + _legs(0.4, 0.4, 0.42, rng.uniform(0.012, 0.025))

    def chair(self, pose: Pose) -> None:
        self.add(self._chair(), self.random_material("thing"), moved(pose, yaw=self.rng.gauss(0, 0.4)))

    def _top(self, pose: Pose, depth: float, width: float, height: float, things: int) -> None:
        rng, surface = self.rng, self.random_material("thing")
        self.add(block(depth, width, height - rng.uniform(0.03, 0.1), height), surface, pose)
        legs = _legs(depth - 0.12, width - 0.12, height - 0.03, rng.uniform(0.015, 0.04))
        self.add(legs, rng.choice([surface, self.random_material("thing")]), pose)
        self.clutter(pose, depth, width, height, things)

    def table(self, pose: Pose) -> None:
        rng = self.rng
        depth, width = rng.uniform(0.75, 1.15), rng.uniform(1.2, 2.8)
        self._top(pose, depth, width, rng.uniform(0.7, 0.8), 12)
        chair, surface, taken = self._chair(), self.random_material("thing"), rng.uniform(0.2, 1.2)
        for side in -1, 1:
            for y in np.arange(0.35 - width / 2, width / 2 - 0.25, 0.65):
                if rng.random() < taken:
                    x, yaw = side * (depth / 2 + rng.uniform(-0.1, 0.2)), (side > 0) * math.pi + rng.gauss(0, 0.15)
                    self.add(chair, surface, moved(pose, x, y, 0, yaw))

    def round_table(self, pose: Pose) -> None:
        rng, radius = self.rng, self.rng.uniform(0.35, 0.65)
        self.add(_cylinder(radius, 0.7, 0.74, sides=10), self.random_material("thing"), pose)
        self.add(
            _cylinder(0.04, 0, 0.7, sides=4) + _cylinder(0.22, 0, 0.02, sides=6), self.random_material("thing"), pose
        )
        self.clutter(pose, radius * 1.5, radius * 1.5, 0.74, 3)
        chair, surface = self._chair(), self.random_material("thing")
        for quarter in rng.sample(range(4), rng.randint(0, 4)):
            self.add(chair, surface, moved(moved(pose, yaw=quarter * math.pi / 2), -radius - 0.05))

    def low_table(self, pose: Pose) -> None:
        self._top(pose, self.rng.uniform(0.45, 0.7), self.rng.uniform(0.5, 1.1), self.rng.uniform(0.35, 0.8), 3)

    def bench(self, pose: Pose) -> None:
        self._top(pose, 0.42, self.rng.uniform(1, 1.6), 0.45, 1)

    def trolley(self, pose: Pose) -> None:
        self._top(pose, 0.55, 0.9, self.rng.uniform(0.8, 1.1), 4)
        self.add(block(0.5, 0.85, 0.15, self.rng.uniform(0.2, 0.6)), self.random_material("thing"), pose)

    def sofa(self, pose: Pose, width: float = 0.0) -> None:
        rng, surface = self.rng, self.random_material("thing")
        width, back, arm = width or rng.uniform(1.4, 2.1), rng.uniform(0.7, 1.05), rng.uniform(0.5, 0.7)
        faces = block(0.8, width - 0.1, 0.08, 0.42) + block(0.2, width - 0.05, 0.08, back - 0.08, -0.32)
        faces += tube((-0.3, -width / 2, back - 0.1), (-0.3, width / 2, back - 0.1), 0.14, 6)
        for y in width / 2 - 0.1, 0.1 - width / 2:
            faces += block(0.85, 0.18, 0.08, arm - 0.05, y=y) + tube(
                (-0.4, y, arm - 0.05), (0.42, y, arm - 0.05), 0.1, 6
            )
        self.add(faces, surface, pose)
        self.clutter(pose, 0.4, width - 0.4, 0.42, 3)

    def armchair(self, pose: Pose) -> None:
        self.sofa(pose, self.rng.uniform(0.75, 0.95))

    def _unit(self, pose: Pose, depth: float, width: float, bottom: float, top: float, door: float) -> None:
        """Add a cupboard whose doors are about `door` wide, with handles."""
        rng, surface, count = self.rng, self.random_material("thing"), max(round(width / door), 1)
        self.add(block(depth, width, bottom, top), surface, pose)
        trim, grip = [], rng.uniform(0.5, 0.9) * (top - bottom) + bottom
        for y in (np.arange(count) / count - 0.5) * width:
            trim += [face((depth / 2 + 0.004, y, top), (0, 0.012, 0), (0, 0, bottom - top))]
            trim += [face((depth / 2 + 0.02, y + 0.06, grip), (0, 0.15, 0), (0, 0, -0.025))]
        self.add(trim, self.random_material("thing"), pose)

    def cabinet(self, pose: Pose) -> None:
        width, top = self.rng.uniform(0.5, 1.4), self.rng.uniform(0.6, 2)
        self._unit(pose, 0.48, width, 0, top, 0.5)
        if top < 1.4:
            self.add(block(0.52, width + 0.03, top, top + 0.03), self.random_material("thing"), pose)
            self.clutter(pose, 0.4, width, top + 0.03, 4)

    def lockers(self, pose: Pose) -> None:
        self._unit(pose, 0.48, self.rng.uniform(0.9, 1.6), 0, self.rng.uniform(1.7, 2.1), 0.33)

    def counter(self, pose: Pose) -> None:
        self._unit(pose, 0.6, 2.2, 0, 0.87, 0.6)
        self.add(block(0.65, 2.22, 0.87, 0.91), self.random_material("thing"), pose)
        self._unit(moved(pose, -0.14), 0.34, 2.2, 1.45, 2.15, 0.6)
        self.clutter(pose, 0.4, 2.2, 0.91, 7)

    def bookcase(self, pose: Pose) -> None:
        rng, levels = self.rng, self.rng.randint(2, 6)
        width, top = rng.uniform(0.7, 1.2), 0.35 * levels + 0.08
        sides = [wall for y in (-width / 2, width / 2) for wall in block(0.36, 0.03, 0, top, y=y)]
        shelves = [
            wall for level in range(levels + 1) for wall in block(0.36, width, *0.35 * level + np.array([0.05, 0.08]))
        ]
        self.add([*sides, *shelves, board(width, top, 0, -0.17)], self.random_material("thing"), pose)
        for level in range(levels):
            self.add([board(width, 0.35 * level + 0.4, 0.35 * level + 0.08, 0.1)], self.random_material("books"), pose)

    def vending_machine(self, pose: Pose) -> None:
        self.add(block(0.75, 0.95, 0, 1.85), self.random_material("thing"), pose)
        self.add([board(0.7, 1.7, 0.6, 0.38)], self.random_material("picture"), pose)

    def radiator(self, pose: Pose) -> None:
        self._unit(pose, 0.12, self.rng.uniform(0.7, 1.2), 0.15, self.rng.uniform(0.6, 0.9), 0.15)

    def bin(self, pose: Pose) -> None:
        self.add(
            _cylinder(self.rng.uniform(0.14, 0.22), 0, self.rng.uniform(0.3, 0.9)), self.random_material("thing"), pose
        )

    def heap(self, pose: Pose) -> None:
        for z in 0, 0.15:
            self.clutter(pose, 0.6, 0.8, z, 5)

    def junk(self, pose: Pose) -> None:
        """Add a random shape of boxes, cylinders and rods, for the objects that `KINDS` lacks."""
        rng, z = self.rng, 0.0
        for _ in range(rng.randint(1, 4)):
            width, top = rng.uniform(0.3, 1), z + rng.uniform(0.2, 0.65)
            here, depth = moved(pose, yaw=rng.gauss(0, 0.2)), rng.uniform(0.25, 0.7)
            body = rng.choice(
                [block(depth, width, z, top), _cylinder(depth / 2, z, top), _legs(depth, width, top, 0.02)]
            )
            self.add(body, self.random_material(rng.choice(["thing", "thing", "picture"])), here)
            for _ in range(rng.randint(0, 3)):
                a, b = ((rng.uniform(-0.4, 0.4), rng.uniform(-0.5, 0.5), rng.uniform(0, top)) for _ in range(2))
                self.add(tube(a, b, log_uniform(rng, 0.015, 0.12)), self.random_material("thing"), here)
            z = top

    def pillar(self, pose: Pose) -> None:
        radius = self.rng.uniform(0.07, 0.25)
        self.add(
            tube((0, 0, 0), (0, 0, self.ceiling), radius, self.rng.choice([4, 8])), self.random_material("wall"), pose
        )

    def floor_lamp(self, pose: Pose) -> None:
        top = self.rng.uniform(1.3, 1.8)
        self.add(
            _cylinder(0.018, 0, top - 0.2, sides=4) + _cylinder(0.15, 0, 0.03, sides=6),
            self.random_material("thing"),
            pose,
        )
        self.add(_cylinder(self.rng.uniform(0.12, 0.22), top - 0.28, top), self.random_material("thing"), pose)

    def coat_stand(self, pose: Pose) -> None:
        rng = self.rng
        self.add(
            _cylinder(0.025, 0, 1.8, sides=4) + _cylinder(0.2, 0, 0.03, sides=6), self.random_material("thing"), pose
        )
        for _ in range(rng.randint(1, 3)):
            coat = block(0.14, 0.36, rng.uniform(0.6, 1), 1.72, 0.12)
            self.add(coat, self.random_material("thing"), moved(pose, yaw=rng.uniform(0, math.tau)))

    def plant(self, pose: Pose) -> None:
        rng = self.rng
        rim, top, leaves = rng.uniform(0.25, 0.7), rng.uniform(1, 2), self.random_material("leaves")
        self.add(
            _cylinder(rng.uniform(0.12, 0.22), 0, rim, sides=6) + _cylinder(0.015, rim, top - 0.3, sides=3),
            self.random_material("thing"),
            pose,
        )
        for z in np.linspace(rim + 0.2, top - 0.25, round(6 * top)):
            side = rng.uniform(0.6, 0.9)
            lean = Pose(np.array([0, 0, z]), rotation(rng.uniform(0, math.tau), rng.gauss(0, 0.6), rng.uniform(0, 3)))
            self.add([board(side, side / 2, -side / 2, rng.uniform(0, 0.12))], leaves, pose @ lean)
