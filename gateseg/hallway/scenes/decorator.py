"""From a floor plan to a scene: walls, doors, fixtures, lights and furniture, all at random."""

import math
from random import Random

import numpy as np

from gateseg.geometry.faces import face
from gateseg.geometry.pose import Pose, rotation
from gateseg.hallway.scenes.floor_plans import THICKNESS, Area, FloorPlan, Wall
from gateseg.render.furniture import KINDS, Furniture, moved
from gateseg.render.interiors import Interior, indoor_material, repeat_by_the_metre
from gateseg.render.props import block, board, lamp_material
from gateseg.render.scene import Material, Scene
from gateseg.render.textures.patterns import log_uniform, scaled

PASSAGE = 1.1  # metres of a corridor's width that furniture leaves


def decorate(rng: Random, plan: FloorPlan, library: Interior, furnished: bool = True, fixed: str = "") -> Scene:
    """Return a plan's scene. With `fixed`, that text seeds its lights and one material for each kind of surface."""
    return _Decorator(rng, plan, library, fixed).build(furnished)


class _Decorator:
    def __init__(self, rng: Random, plan: FloorPlan, library: Interior, fixed: str) -> None:
        self.rng, self.plan, self.library, self.fixed = rng, plan, library, fixed
        self.scene = Scene(library.atlas)
        self.add, self.furniture = (
            self.scene.add,
            Furniture(rng, self.scene, library, self.random_material, plan.height),
        )

    def rng_for(self, kind: str) -> Random:
        return Random(f"{self.fixed}/{kind}") if self.fixed else self.rng

    def random_material(self, kind: str) -> Material:
        return indoor_material(self.rng_for(kind), self.library, kind)

    def build(self, furnished: bool) -> Scene:
        rng, (low, high), scene = self.rng, self.plan.bounds, self.scene
        self.sheet(low[:2], (high - low)[:2], 0, "floor")
        self.sheet(low[:2], (high - low)[:2], high[2], "ceiling")
        corridors, variety = (
            [self.random_material(kind) for kind in ("wall", "thing", "thing")],
            rng.choice([0, 0.1, 0.6]),
        )
        dado = rng.choice([0, 0.08, 0.12, rng.uniform(0.7, 1.3)])
        for area in self.plan.areas:
            materials = (
                [self.random_material(kind) for kind in ("wall", "thing", "thing")] if area.is_room else corridors
            )
            if area.is_room or rng.random() < variety / 2:
                self.sheet(area.low, area.size, 0.004, "floor")
            for _ in range(rng.choice([0, 0, 1, 2] if area.is_room else [0, 0, 0, 0, 1])):  # rugs
                size = area.size * [rng.uniform(0.2, 1), rng.uniform(0.2, 1)]
                corner = area.low + (area.size - size) * [rng.choice([0, rng.random(), 1]) for _ in range(2)]
                self.sheet(corner, size, rng.uniform(0.006, 0.012), "floor")
            for wall in area.walls:
                main = self.random_material("wall") if rng.random() < variety else materials[0]
                self.wall(wall, [main, *materials[1:]], dado, area.is_room)
        self.lights()
        for area in self.plan.areas if furnished else []:  # last, so that the bare building is the same one
            (self.fill_room if area.is_room else self.line_corridor)(area)
        repeat_by_the_metre(scene, self.library)
        return scene

    def sheet(self, low: np.ndarray, size: np.ndarray, z: float, kind: str) -> None:
        self.add([face((*low, z), (size[0], 0, 0), (0, size[1], 0))], self.random_material(kind))

    def wall(self, wall: Wall, materials: list[Material], dado: float, in_room: bool) -> None:
        rng, height, (main, trim, door) = self.rng, self.plan.height, materials
        for start, end in wall.spans():
            here = moved(wall.pose, y=(start + end) / 2)
            self.add([board(end - start, height, dado)], main, here)
            if dado:
                self.add([board(end - start, dado, 0)], trim, here)
            while (width := rng.uniform(0.8, 1.8)) < end - start - 0.2:
                self.fixture(moved(wall.pose, y=start + width / 2 + 0.1), width, trim, door)
                start += width + rng.uniform(0.1, 0.8)
        if wall.doorway:
            start, end, top = wall.doorway
            here, width = moved(wall.pose, y=(start + end) / 2), end - start
            self.add([board(width, height, top)], main, here)
            if in_room:
                lining = block(THICKNESS, width, 0, top, -THICKNESS / 2)
                self.add([*lining[:2], lining[4]], trim, here)
                if width < 1.3 and start + wall.length / 2 > width:
                    hinge = moved(wall.pose, 0.03, start, 0, -rng.uniform(0.6, 0.97) * math.pi)
                    self.add(block(0.04, width, 0, top - 0.01, y=width / 2), door, hinge)

    def fixture(self, pose: Pose, width: float, trim: Material, door: Material) -> None:
        """Hang a closed door, a window, pictures, a shelf, a fuse box or nothing on a stretch of wall."""
        rng, draw = self.rng, self.rng.random()
        if draw < 0.22:
            width, top = min(width - 0.1, 1), rng.uniform(2, 2.15)
            self.add(block(0.03, width + 0.12, 0, top + 0.06, 0.015), trim, pose)
            self.add([board(width, top, 0, 0.034)], rng.choice([door, self.random_material("thing")]), pose)
            self.add([board(0.13, 1.06, 1.02, 0.06)], trim, moved(pose, y=width / 2 - 0.13))
        elif draw < 0.34:
            self.add(
                [board(width, rng.uniform(1.9, 2.4), rng.uniform(0.6, 1.1), 0.01)], self.random_material("window"), pose
            )
        elif draw < 0.62:
            for _ in range(rng.randint(1, 3)):
                side, z = log_uniform(rng, 0.12, width), rng.uniform(1.2, 1.8)
                half, y = min(side * rng.uniform(0.25, 0.7), 0.6), rng.uniform(-0.5, 0.5) * (width - side)
                sheet = board(side, z + half, z - half, rng.uniform(0.005, 0.03))
                self.add([sheet], self.random_material(rng.choice(["picture", "picture", "thing"])), moved(pose, y=y))
        elif draw < 0.68:
            z = rng.uniform(1, 1.9)
            self.add(block(0.22, width, z, z + 0.03, 0.11), trim, pose)
            self.furniture.clutter(moved(pose, 0.12), 0.1, width, z + 0.03, 4)
        elif draw < 0.74:
            z, side = rng.uniform(0.9, 1.7), log_uniform(rng, 0.1, 0.7)
            box = block(side / 3, side, z, z + side, side / 6) + block(0.04, 0.04, z, self.plan.height, 0.03)[:4]
            self.add(box, self.random_material("thing"), pose)

    def lights(self) -> None:
        rng, scene, height = self.rng_for("lights"), self.scene, self.plan.height
        scene.ambient = (rng.uniform(0.08, 0.4),) * 3
        for lift in 1.5, 0.2:  # two distant lights approximate indirect light
            yaw = rng.uniform(0, math.tau)
            place = 300 * math.cos(yaw), 300 * math.sin(yaw), 300 * lift
            scene.light(place, (rng.uniform(0.1, 0.6),) * 3, 1e5)
        size = rng.choice([(0.6, 0.6), (0.15, 1.2), (1.2, 0.15), (0.25, 0.25)])
        for area in self.plan.areas:
            warmth = rng.gauss(0.04, 0.08)
            x, y = area.low + area.size * [rng.uniform(0.3, 0.7), rng.uniform(0.3, 0.7)]
            colour = 1 + warmth, 1, 1 - warmth
            scene.light((x, y, rng.uniform(1, height - 0.2)), scaled(colour, rng.uniform(0, 0.5)), rng.uniform(1, 3))
            self.add(block(*size, height - 0.03, height, x, y)[5:], lamp_material(colour, 20))

    def put(self, kind: str, pose: Pose) -> None:
        getattr(self.furniture, kind)(Pose(pose.position, pose.rotation * self.rng.uniform(0.88, 1.05)))

    def pick(self, where: str, deepest: float, widest: float) -> str | None:
        """Draw a kind of furniture that fits, by the `Kind` weight named `where`."""
        weights = [getattr(row, where) * (row.depth <= deepest and row.width <= widest) for row in KINDS.values()]
        return self.rng.choices(list(KINDS), weights)[0] if any(weights) else None

    def line_corridor(self, area: Area) -> None:
        """Stand furniture along the walls, never face to face and never by a doorway."""
        rng, length = self.rng, float(area.size.max())
        walls, y = [wall for wall in area.walls if wall.length > length - 1e-6], -length / 2
        while walls and (kind := self.pick("in_corridor", area.size.min() - PASSAGE, length / 2 - y)):
            (depth, width, *_), wall = KINDS[kind], rng.choice(walls)
            middle = (y + width / 2) * (1 if wall is walls[0] else -1)  # the opposite wall's y runs backwards
            blocks = (
                wall.doorway
                and wall.doorway[0] - 0.3 < middle + width / 2
                and middle - width / 2 < wall.doorway[1] + 0.3
            )
            if not blocks and rng.random() < 0.6:
                self.put(kind, moved(wall.pose, depth / 2 + 0.04, middle))
            y += width + rng.uniform(0.6, 1.5)

    def fill_room(self, area: Area) -> None:
        rng = self.rng
        doorways = [(wall.pose, wall.doorway) for wall in area.walls if wall.doorway]
        taken = [(moved(pose, 0.4, (start + end) / 2).position, 0.6) for pose, (start, end, _) in doorways]
        for _ in range(round(area.size.prod() * rng.uniform(0.5, 1.8))):
            wall, where = rng.choice(area.walls), rng.choice(["along_wall", "along_wall", "in_room"])
            kind = self.pick(where, math.inf, math.inf)
            assert kind
            depth, width, *_ = KINDS[kind]
            pose = moved(wall.pose, min(depth, 0.9) / 2 + 0.04, rng.uniform(-0.5, 0.5) * (wall.length - width))
            if where == "in_room" or kind in ("table", "round_table"):
                margin = math.hypot(depth, width) / 2
                x, y = area.low + margin + (area.size - 2 * margin) * [rng.random(), rng.random()]
                pose = Pose(np.array([x, y, 0]), wall.pose.rotation @ rotation(rng.gauss(0, 0.3)))
            radius = (depth + width) / 4
            if all(math.dist(pose.position, place) > radius + other for place, other in taken):
                taken.append((pose.position, radius))
                self.put(kind, pose)
