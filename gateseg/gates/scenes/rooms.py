"""Furnished rooms around a run of gates: labs, offices, homes and sports halls, lit or dark."""

import math
from functools import partial
from random import Random

import numpy as np

from gateseg.gates.scenes.halls import Hall
from gateseg.geometry.faces import ELLIPSE, RECTANGLE, face
from gateseg.geometry.pose import Pose, rotation
from gateseg.render.fixtures import FIXTURES, Fixtures, RoomTextures
from gateseg.render.furniture import KINDS, Furniture, moved
from gateseg.render.interiors import indoor_colour, indoor_material
from gateseg.render.props import block, board
from gateseg.render.scene import Material, Scene, material
from gateseg.render.textures.patterns import Colour, log_uniform, random_colour, scaled, vivid_colour

DARK_SHARE = 0.13  # of rooms
WALL_CLEARANCE = 0.9  # metres between the camera and a wall, where furniture stands
MOST_FIXTURES, MOST_FURNITURE = 36, 20  # in a room, which bounds the time that a frame takes


def furnished_room(rng: Random, library: RoomTextures, scene: Scene, unit: float, metre: float) -> Hall:
    """Build a room around a scene's gates. `metre` is how long a metre of the room is in the scene."""
    places = np.array([gate.pose.position for gate in scene.gates])
    roomy = rng.choice([2, 3, 4, 8])
    low, high = (
        side + sign * (WALL_CLEARANCE * metre + unit * np.array([rng.uniform(1, roomy) for _ in range(2)]))
        for side, sign in ((places[:, :2].min(0), -1), (places[:, :2].max(0), 1))
    )
    start = scene.gates[0].pose.apply(np.array([-unit * rng.uniform(4, 7), 0, 0]))[:2]  # room for the approach
    low, high = np.minimum(low, start), np.maximum(high, start)
    top = max(gate.pose.position[2] + gate.gate.bounds[1] for gate in scene.gates)
    height = max(top + 0.4 * unit, metre * rng.uniform(2.5, 1.8 + 0.6 * roomy))
    corner = Pose(np.array([*low, 0]), metre * np.eye(3))
    length, width = ((high - low) / metre).tolist()
    _Room(rng, library, scene, corner, length, width, height / metre).build()
    margin = WALL_CLEARANCE * metre
    return Hall(scene, np.array([*(low + margin), 0]), np.array([*(high - margin), height]), unit)


class _Room:
    """A box in its own metres, from the origin of `corner` to (length, width, height)."""

    def __init__(
        self, rng: Random, library: RoomTextures, scene: Scene, corner: Pose, length: float, width: float, height: float
    ) -> None:
        self.rng, self.library, self.scene, self.corner = rng, library, scene, corner
        self.length, self.width, self.height = length, width, height
        self.dark = rng.random() < DARK_SHARE
        self.material = partial(indoor_material, rng, library)
        self.furniture = Furniture(rng, scene, library, self.material, height)
        self.fixtures = Fixtures(self.furniture, library, 0.15 if self.dark or rng.random() < 0.15 else 1.2)
        self.walls = [
            (moved(corner, x, y, yaw=quarter * math.pi / 2), span)
            for quarter, (x, y, span) in enumerate(
                [
                    (0, width / 2, width),
                    (length / 2, 0, length),
                    (length, width / 2, width),
                    (length / 2, width, length),
                ]
            )
        ]

    def build(self) -> None:
        rng = self.rng
        self.lights()
        self.floor()
        self.ceiling()
        busy = rng.choice([0.3, 0.8, 1, 1])
        pitch = max(2 * (self.length + self.width) / MOST_FIXTURES - 1.3, 0.3) / busy
        paint, netted = self.wall_material(), rng.random() < 0.15
        for pose, span in self.walls:
            self.wall(pose, span, paint if rng.random() < 0.75 else self.wall_material(), pitch)
            if netted and rng.random() < 0.7:
                self.net(pose, span)
        for _ in range(round(MOST_FURNITURE * busy * rng.uniform(0.5, 1))):
            self.piece()

    def anywhere(self) -> tuple[float, float]:
        return self.rng.random() * self.length, self.rng.random() * self.width

    def lights(self) -> None:
        rng, scene = self.rng, self.scene
        level = log_uniform(rng, 0.2, 0.55) if self.dark else 0.87
        scene.ambient = [level * channel for channel in scene.ambient]
        scene.lights.clear()
        for _ in range(3):
            place = self.corner.apply(np.array([*self.anywhere(), self.height * rng.uniform(0.4, 0.9)]))
            colour = vivid_colour(rng) if self.dark and rng.random() < 0.6 else (1.0, 1.0, 1.0)
            reach = self.corner.rotation[0, 0] * rng.uniform(3, 6 if self.dark else 14)
            scene.light(place.tolist(), scaled(colour, rng.uniform(0.1, 0.8 if self.dark else 0.4)), reach)

    def sheet(self, x: float, y: float, length: float, width: float, z: float, surface: Material) -> None:
        self.scene.add([face((x, y, z), (length, 0, 0), (0, width, 0))], surface, self.corner)

    def tiled(self, length: float, width: float, texture: int, tile: float, light: Colour, dark: Colour) -> Material:
        tint = [a - b for a, b in zip(light, dark, strict=True)]
        return material(texture, tint, dark, (length / tile / 4, 0, 0, 0, width / tile / 4, 0))

    def floor_material(self, length: float, width: float) -> Material:
        rng = self.rng
        if rng.random() < 0.45:
            return self.material(rng.choice(["floor", "floor", "wall"]))
        colour = rng.choice(
            [indoor_colour(rng, "floor"), indoor_colour(rng, "wall"), (0.7, 0.7, 0.7), random_colour(rng)]
        )
        other = scaled(colour, rng.uniform(0.1, 0.8)) if rng.random() < 0.75 else random_colour(rng)
        return self.tiled(length, width, rng.choice(self.library.tiles), log_uniform(rng, 0.25, 1.2), colour, other)

    def floor(self) -> None:
        """Add the floor, with mats, and lines that are taped or painted on it."""
        rng = self.rng
        self.sheet(0, 0, self.length, self.width, 0, self.floor_material(self.length, self.width))
        for layer in range(rng.choice([0, 0, 1, 2, 3])):
            length, width = log_uniform(rng, 1, self.length), log_uniform(rng, 1, self.width)
            x, y = rng.uniform(0, self.length - length), rng.uniform(0, self.width - width)
            self.sheet(x, y, length, width, 0.002 * (layer + 1), self.floor_material(length, width))
        for _ in range(rng.choice([0, 0, 2, 4, 7])):
            length, line = log_uniform(rng, 0.6, 14), rng.uniform(0.03, 0.08)
            outline = rng.choice([RECTANGLE, RECTANGLE, ELLIPSE])
            width, (x, y) = length * (1 if outline == ELLIPSE else rng.uniform(0.5, 1.5)), self.anywhere()
            hole = 0.5, 0.5, 0.5 - line / length, 0.5 - line / width
            origin = x - length / 2, y - width / 2, rng.uniform(0.007, 0.009)
            ink = rng.choice([(1, 1, 1), (0.9, 0.8, 0.15), (0.08, 0.08, 0.08), vivid_colour(rng)])
            self.scene.add(
                [face(origin, (length, 0, 0), (0, width, 0), outline, hole)], material(tint=ink), self.corner
            )

    def ceiling(self) -> None:
        """Add the ceiling, with rows of light panels or tubes, and sometimes beams."""
        rng, colour = self.rng, indoor_colour(self.rng, "ceiling")
        texture = rng.choice(self.library.ceiling_tiles)
        tiles = self.tiled(self.length, self.width, texture, 0.6, colour, scaled(colour, rng.uniform(0.5, 0.85)))
        self.sheet(0, 0, self.length, self.width, self.height, rng.choice([tiles, self.material("ceiling")]))
        length, width = rng.choice([(0.6, 0.6), (1.2, 0.6), (0.12, 1.5), (1.5, 0.12), (0.25, 0.25)])
        pitch = max(rng.uniform(1.8, 4), math.sqrt(self.length * self.width / 24))
        rows, columns = np.arange(pitch / 2, self.length, pitch), np.arange(pitch / 2, self.width, pitch)
        lamps = [face((x, y, self.height - 0.02), (length, 0, 0), (0, width, 0)) for x in rows for y in columns]
        glow = material(tint=(0.4, 0.4, 0.4)) if self.dark else material(tint=(rng.uniform(1, 3),) * 3, emissive=True)
        self.scene.add(lamps, glow, self.corner)
        if rng.random() < 0.35:
            bottom = self.height - rng.uniform(0.15, 0.4)
            beams = [block(0.15, self.width, bottom, self.height, x - 0.4, self.width / 2)[2:] for x in rows]
            self.scene.add([side for beam in beams for side in beam], self.material("thing"), self.corner)

    def wall_material(self) -> Material:
        rng = self.rng
        if rng.random() < 0.75:
            return self.material("wall")
        mapping = (self.length + self.width) / 8, 0, 0, 0, self.height / 4, 0
        return material(rng.choice(self.library.cladding), indoor_colour(rng, "wall"), mapping=mapping)

    def wall(self, pose: Pose, span: float, paint: Material, pitch: float) -> None:
        """Add a wall, and fixtures along it about `pitch` metres apart. Windows and the like often come in rows."""
        rng = self.rng
        skirting = board(span, rng.choice([0.1, 0.1, rng.uniform(0.7, 1.3)]), 0, 0.005)
        self.scene.add([board(span, self.height, 0), skirting], [paint, self.material("thing")], pose)
        y, kind = rng.uniform(0, pitch) - span / 2, ""
        while True:
            if not kind or rng.random() < 0.7:
                kind = rng.choices(list(FIXTURES), [share for share, _ in FIXTURES.values()])[0]
                width = log_uniform(rng, *FIXTURES[kind][1])
            if y + width > span / 2:
                return
            getattr(self.fixtures, kind)(moved(pose, y=y + width / 2), width)
            y += width + pitch * rng.uniform(0.2, 1.8)

    def net(self, pose: Pose, span: float) -> None:
        rng, mesh = self.rng, self.rng.uniform(0.05, 0.15)
        mapping = span / mesh, 0, 0, 0, self.height / mesh, 0
        cord = material(self.library.safety_net, (rng.choice([0.08, 0.15, 0.7]),) * 3, mapping=mapping, cutout=True)
        self.scene.add([board(span, self.height, 0, rng.uniform(0.5, WALL_CLEARANCE))], cord, pose)

    def piece(self) -> None:
        """Stand a piece of furniture by a wall, or on the open floor if no gate is there."""
        rng, where = self.rng, self.rng.choice(["along_wall", "along_wall", "in_room"])
        kind = rng.choices(list(KINDS), [getattr(row, where) for row in KINDS.values()])[0]
        (depth, width, *_), (wall, span) = KINDS[kind], rng.choice(self.walls)
        pose = moved(wall, depth / 2 + 0.05, rng.uniform(-0.5, 0.5) * (span - width))
        if where == "in_room":
            pose = moved(self.corner, *self.anywhere()) @ Pose(rotation=rotation(rng.uniform(0, math.tau)))
        radius = self.corner.rotation[0, 0] * max(depth, width) / 2
        if all(
            math.dist(pose.position[:2], gate.pose.position[:2]) > radius + gate.gate.bounds[0]
            for gate in self.scene.gates
        ):
            getattr(self.furniture, kind)(pose)
