"""Props for halls, at real size in metres. Each is built around the origin, on the floor, facing +x."""

import math
from itertools import pairwise
from random import Random

import numpy as np

from gateseg.geometry.faces import ELLIPSE, TRIANGLE, Face, Triple, box, face
from gateseg.geometry.pose import Pose
from gateseg.render import srgb
from gateseg.render.scene import Material, Scene, material
from gateseg.render.textures import halls as hall_textures
from gateseg.render.textures.library import TextureLibrary
from gateseg.render.textures.patterns import Colour, random_colour, scaled, vivid_colour

BLACK, STEEL, ALUMINIUM = (material(tint=(grey, grey, grey * 1.03)) for grey in (0.12, 0.35, 0.8))


def _across(way: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return two unit vectors at right angles to a direction and to each other, the first of them level."""
    x, y, z = way / math.hypot(*way)
    flat = math.hypot(x, y)
    a, b = (-y / flat, x / flat) if flat > 1e-6 else (0.0, 1.0)
    return np.array([a, b, 0]), np.array([-z * b, z * a, x * b - y * a])


def tube(start: Triple | np.ndarray, end: Triple | np.ndarray, radius: float, sides: int = 4) -> list[Face]:
    """Return the walls of a prism between two points."""
    way = np.subtract(end, start)
    angles = (np.arange(sides + 1) + 0.5) * math.tau / sides
    ring = start + radius * np.column_stack([np.cos(angles), np.sin(angles)]) @ _across(way)
    return [face(a.tolist(), way.tolist(), (b - a).tolist()) for a, b in pairwise(ring)]


def truss(start: Triple, end: Triple, side: float) -> list[Face]:
    """Return a triangular lattice girder."""
    way = np.subtract(end, start)
    chords = start + side * np.array([[-0.5, 0.29], [0.5, 0.29], [0, -0.58]]) @ _across(way)
    bays = max(2, round(math.hypot(*way) / side / 1.2))
    faces = [wall for chord in chords for wall in tube(chord, chord + way, side * 0.08)]
    for a, b in zip(chords, np.roll(chords, 1, 0), strict=True):
        for bay in range(bays):
            faces += tube(a + way * bay / bays, b + way * (bay + 1) / bays, side * 0.04, 3)
            a, b = b, a
    return faces


def board(width: float, top: float, bottom: float, x: float = 0.0) -> Face:
    """Return an upright face whose picture reads the right way from +x."""
    return face((x, -width / 2, top), (0, width, 0), (0, 0, bottom - top))


def disc(centre: Triple, radius: float, way: Triple = (0, 0, 1)) -> Face:
    """Return a round face at right angles to a direction."""
    a, b = (radius * side for side in _across(np.array(way, float)))
    return face((centre - a - b).tolist(), (2 * a).tolist(), (2 * b).tolist(), ELLIPSE)


def block(depth: float, width: float, bottom: float, top: float, x: float = 0.0, y: float = 0.0) -> list[Face]:
    """Return a box by its size, without an underside if it stands on the floor."""
    return box((x - depth / 2, y - width / 2, bottom), (x + depth / 2, y + width / 2, top))[: 6 if bottom else 5]


class Props:
    """Adds props to a scene. A method that takes only a pose is a kind of prop that a hall's file may ask for."""

    def __init__(self, rng: Random, scene: Scene, library: TextureLibrary) -> None:
        self.rng, self.add, self.library = rng, scene.add, library
        self.sponsors = [scene.atlas.add(hall_textures.sponsor(rng), 256) for _ in range(6)]

    def material_in(self, colour: Colour) -> Material:
        """Return a material of this colour, a little mottled."""
        return material(self.rng.choice(self.library.clouds), scaled(colour, 0.25), scaled(colour, 0.85))

    def desk(self, pose: Pose) -> None:
        rng = self.rng
        self.add(
            block(0.8, 1.7, 0.7, 0.74), self.material_in(rng.choice([(0.85, 0.85, 0.82), (0.7, 0.55, 0.38)])), pose
        )
        legs = [wall for x in (-0.35, 0.35) for y in (-0.8, 0.8) for wall in tube((x, y, 0), (x, y, 0.7), 0.03)]
        self.add(legs + block(0.45, 0.2, 0, 0.45, y=0.6), STEEL, pose)
        for y in rng.sample([-0.55, 0.0, 0.55], rng.randint(1, 3)):
            self.add(block(0.04, 0.53, 0.86, 1.19, y=y) + block(0.1, 0.06, 0.74, 0.86, y=y), BLACK, pose)
            screen = face((0.024, y - 0.25, 1.17), (0, 0.5, 0), (0, 0, -0.29))
            self.add([screen], material(rng.choice(self.library.photos), (0.8, 0.8, 0.9), emissive=True), pose)
        y = rng.uniform(-0.4, 0.4)
        chair = block(0.45, 0.45, 0.42, 0.5, 0.7, y) + block(0.06, 0.42, 0.55, 1.0, 0.95, y)
        self.add(
            chair + tube((0.7, y, 0), (0.7, y, 0.42), 0.04), self.material_in(scaled(random_colour(rng), 0.5)), pose
        )

    def shelf(self, pose: Pose) -> None:
        rng, levels = self.rng, self.rng.randint(3, 6)
        posts = [wall for x in (-0.3, 0.3) for y in (-1, 1) for wall in tube((x, y, 0), (x, y, levels * 0.55), 0.035)]
        self.add(posts, rng.choice([STEEL, ALUMINIUM, material(tint=(0.15, 0.25, 0.6))]), pose)
        for z in 0.1 + 0.55 * np.arange(levels):
            self.add(block(0.6, 2, z, z + 0.04), ALUMINIUM, pose)
            for y in rng.sample([-0.72, -0.24, 0.24, 0.72], rng.randint(1, 4)):
                colour = rng.choice([(0.66, 0.52, 0.36), random_colour(rng)])
                self.add(
                    block(0.45, 0.4, z + 0.04, z + rng.uniform(0.2, 0.45), y=y)[:5], self.material_in(colour), pose
                )

    def case(self, pose: Pose) -> None:
        """Add a flight case or a stack of cartons."""
        rng, z = self.rng, 0.0
        depth, width, carton = rng.uniform(0.5, 0.8), rng.uniform(0.6, 1.3), rng.random() < 0.4
        for _ in range(rng.randint(1, 3)):
            height, colour = rng.uniform(0.35, 0.7), (0.66, 0.52, 0.36) if carton else (0.13, 0.13, 0.15)
            self.add(block(depth, width, z, z + height)[:5], self.material_in(colour), pose)
            if not carton:
                for level in z + 0.02, z + 0.7 * height:
                    self.add(block(depth + 0.01, width + 0.01, level, level + 0.03)[:4], ALUMINIUM, pose)
            z, depth, width = z + height, depth * rng.uniform(0.7, 0.95), width * rng.uniform(0.7, 0.95)

    def person(self, pose: Pose) -> None:
        rng, tall = self.rng, self.rng.uniform(0.9, 1.05)
        trousers = material(tint=rng.choice([(0.1, 0.1, 0.12), (0.18, 0.24, 0.38), (0.5, 0.45, 0.36)]))
        shirt, skin = (
            self.material_in(random_colour(rng)),
            material(tint=scaled((0.85, 0.65, 0.53), rng.uniform(0.45, 1))),
        )
        for side in -1, 1:
            foot, hand = (rng.gauss(0, 0.1), side * 0.14, 0), (rng.uniform(0, 0.25), side * 0.27, rng.uniform(0.8, 1.1))
            self.add(tube(foot, (0, side * 0.09, 0.92 * tall), 0.08, 6), trousers, pose)
            self.add(tube(hand, (0, side * 0.21, 1.46 * tall), 0.05, 5), shirt, pose)
        self.add(block(0.22, 0.37, 0.88 * tall, 1.48 * tall), shirt, pose)
        self.add(tube((0, 0, 1.48 * tall), (0, 0, 1.68 * tall), 0.085, 7), skin, pose)
        hair = [*tube((-0.01, 0, 1.66 * tall), (-0.01, 0, 1.74 * tall), 0.095, 7), disc((0, 0, 1.74 * tall), 0.095)]
        self.add(hair, material(tint=scaled((0.4, 0.3, 0.2), rng.uniform(0.2, 1.2))), pose)

    def cone(self, pose: Pose) -> None:
        ring = [np.array([0.14 * math.cos(turn), 0.14 * math.sin(turn), 0]) for turn in np.linspace(0, math.tau, 9)]
        walls = [face(a.tolist(), (b - a).tolist(), (-a[0], -a[1], 0.55), TRIANGLE) for a, b in pairwise(ring)]
        self.add(walls + block(0.36, 0.36, 0, 0.03), material(tint=(0.95, 0.38, 0.1)), pose)

    def flag(self, pose: Pose) -> None:
        height = self.rng.uniform(2.4, 3.6)
        self.add(tube((0, 0, 0), (0, 0, height), 0.02) + block(0.4, 0.4, 0, 0.04), BLACK, pose)
        cloth = face((0, 0.7, height), (0, 0, 0.5 - height), (0, -0.68, 0))
        self.add([cloth], material(self.rng.choice(self.sponsors)), pose)

    def barrier(self, pose: Pose) -> None:
        """Add a crowd barrier with a sponsor's banner."""
        corners = [(0, -1.25, 0), (0, -1.25, 1.1), (0, 1.25, 1.1), (0, 1.25, 0)]
        self.add([wall for a, b in pairwise(corners) for wall in tube(a, b, 0.025)], ALUMINIUM, pose)
        self.add([board(2.4, 1.03, 0.2, 0.03)], material(self.rng.choice(self.sponsors)), pose)

    def mat(self, pose: Pose) -> None:
        rng = self.rng
        colour = rng.choice([(0.13, 0.25, 0.55), (0.2, 0.2, 0.22), scaled(vivid_colour(rng), 0.7)])
        self.add(block(rng.uniform(1, 2), 2, 0, rng.uniform(0.04, 0.25)), self.material_in(colour), pose)

    def tripod(self, pose: Pose) -> None:
        top = self.rng.uniform(1.2, 2.4)
        legs = [tube((0.45 * math.cos(turn), 0.45 * math.sin(turn), 0), (0, 0, 1), 0.018, 3) for turn in (0, 2.1, 4.2)]
        head = tube((0, 0, 1), (0, 0, top), 0.02) + block(0.2, 0.14, top, top + 0.14)
        self.add([wall for leg in legs for wall in leg] + head, BLACK, pose)

    def ladder(self, pose: Pose) -> None:
        rails = [wall for x in (-0.6, 0.6) for y in (-0.25, 0.25) for wall in tube((x, y, 0), (0, y, 2.4), 0.03)]
        steps = [wall for z in np.arange(0.3, 2.4, 0.3) for wall in block(0.08, 0.5, z, z + 0.03, 0.6 - z / 4)]
        self.add(rails + steps, ALUMINIUM, pose)

    def whiteboard(self, pose: Pose) -> None:
        """Add a whiteboard or a calibration target on legs."""
        rng = self.rng
        frame = [
            wall for y in (-0.7, 0.7) for wall in tube((0, y, 0), (0, y, 2), 0.025) + block(0.6, 0.05, 0, 0.05, y=y)
        ]
        self.add(frame, STEEL, pose)
        surface = rng.choice([self.material_in((0.92, 0.92, 0.92)), material(rng.choice(self.library.markers))])
        self.add([board(1.4, 2, 0.8, 0.03)], surface, pose)


def lamp_material(colour: Colour, radiance: float) -> Material:
    """Return an emissive material whose brightest channel has this linear radiance."""
    gain = srgb.invert_decode(radiance)
    return material(tint=scaled(colour, gain / max(colour)), emissive=True)
