"""Random halls for composites: a run of gates among photographs, girders, lamps and things that surface like gates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from random import Random

import numpy as np

from gateseg.gates.scenes.gate_materials import metal, mottled
from gateseg.gates.scenes.layouts import add_gates
from gateseg.geometry.faces import ELLIPSE, ORIGIN, RECTANGLE, TRIANGLE, Face, Triple, U, V, box, face
from gateseg.geometry.gates import Gate
from gateseg.render.scene import Material, Scene, material
from gateseg.render.textures.library import TextureLibrary
from gateseg.render.textures.patterns import Colour, log_uniform, random_colour, scaled, vivid_colour

FLOATING_SHARE = 0.25  # of halls that have no floor, and photographs on all six sides


@dataclass(frozen=True)
class Hall:
    """A scene in a box within which a camera may fly."""

    scene: Scene
    low: np.ndarray
    high: np.ndarray
    unit: float
    """The longer side of the main gate's opening, in metres. Every other size is a multiple of it."""

    @property
    def half_width(self) -> float:
        """Of a hall that is square and centred on the origin, as `open_hall`'s is."""
        return float(self.high[0])

    @property
    def height(self) -> float:
        """Of the ceiling."""
        return float(self.high[2])


def open_hall(rng: Random, library: TextureLibrary, designs: Sequence[Gate]) -> tuple[Hall, Gate]:
    """Return a run of gates and its lights with nothing around them, and the design that most of the gates have."""
    main = rng.choice(designs)
    unit = max(main.opening)
    colour_cast = (rng.uniform(0.85, 1.15), rng.uniform(0.9, 1.1), rng.uniform(0.85, 1.15))
    scene = Scene(library.atlas, ambient=scaled(colour_cast, rng.uniform(0.55, 1.0)))
    add_gates(rng, scene, library, main, designs)
    reach = max(float(np.abs(gate.pose.position[:2]).max()) for gate in scene.gates)
    top = max(gate.pose.position[2] + gate.gate.bounds[1] for gate in scene.gates)
    half, height = reach + unit * rng.uniform(6, 14), top + unit * rng.uniform(1, 8)
    hall = Hall(scene, np.array([-half, -half, 0]), np.array([half, half, height]), unit)
    for _ in range(3):
        position = (
            rng.uniform(-1, 1) * hall.half_width,
            rng.uniform(-1, 1) * hall.half_width,
            rng.random() * hall.height,
        )
        colour = random_colour(rng) if rng.random() < 0.3 else (1.0, 1.0, 1.0)
        scene.light(position, scaled(colour, rng.uniform(0.1, 0.9)), unit * rng.uniform(4, 14))
    return hall, main


def add_walls(rng: Random, library: TextureLibrary, hall: Hall, gate: Gate) -> float:
    """Enclose an open hall in photographs and patterns, and return the density of distractors that suits them."""
    builder, floating = _Distractors(rng, library, hall, gate), rng.random() < FLOATING_SHARE
    (builder.photo_box if floating else builder.room)()
    hall.scene.add(builder.faces, builder.materials)
    return rng.uniform(0, 0.4) if floating else rng.uniform(0.3, 1.2)


def add_distractors(rng: Random, library: TextureLibrary, hall: Hall, gate: Gate, density: float) -> None:
    """Scatter distractors through an open hall: some sixty at a `density` of 1."""
    _Distractors(rng, library, hall, gate).furnish(density)


class _Distractors:
    """Adds the hall's walls, and distractors: objects that a network would otherwise mistake for gates."""

    def __init__(self, rng: Random, library: TextureLibrary, hall: Hall, gate: Gate) -> None:
        self.rng, self.library, self.hall = rng, library, hall
        self.faces: list[Face] = []
        self.materials: list[Material] = []
        self.gate = gate
        self.gate_colour_share = rng.choice([0.15, 0.15, 0.7])  # some venues are decorated in the gates' colours

    def furnish(self, density: float) -> None:
        rng = self.rng
        for add, most in (
            (self.card, 14),
            (self.girder, 9),
            (self.bar, 10),
            (self.lamp, 26),
            (self.crate, 5),
            (self.sign, 8),
            (self.grid, 3),
            (self.rafters, 3),
            (self.drapes, 10),
        ):
            for _ in range(round(most * density * rng.uniform(0.3, 1))):
                add()
        self.hall.scene.add(self.faces, self.materials)

    def put(self, shape: Face, surface: Material) -> None:
        self.faces.append(shape)
        self.materials.append(surface)

    def colour(self) -> Colour:
        """Return any colour, or often the gate's, so that colour alone does not identify a gate."""
        if self.rng.random() < self.gate_colour_share:
            colour = self.library.colour_of(self.rng, self.gate)
            return scaled(colour, self.rng.uniform(0.3, 1.2) / max(0.5, *colour))
        return random_colour(self.rng)

    def surface_material(self, width: float, height: float, photo_share: float, brightness: float) -> Material:
        """Return a photograph or a pattern for a surface of this size."""
        rng = self.rng
        if rng.random() < photo_share:
            side = self.hall.unit * log_uniform(rng, 3, 16)
            texture, tint, base = rng.choice(self.library.photos), (brightness,) * 3, (0.0, 0.0, 0.0)
            if rng.random() < 0.15 + self.gate_colour_share:  # under coloured light
                colour = self.colour()
                white = rng.uniform(0, 0.3)
                red, green, blue = scaled(colour, 1 / max(*colour, 0.01))
                tint = scaled((red + white, green + white, blue + white), brightness)
        else:
            side, contrast = self.hall.unit * log_uniform(rng, 2, 16), rng.random() ** 2
            colour = scaled(self.colour(), brightness)
            texture, tint, base = (
                rng.choice(self.library.surfaces),
                scaled(colour, 2 * contrast),
                scaled(colour, 1 - contrast),
            )
        mapping = rng.choice([-1, 1]) * width / side, 0, rng.random(), 0, height / side, rng.random()
        return material(texture, tint, base, mapping)

    def photo_box(self) -> None:
        """Surround the gates with large photographs, which then fill the view as they would a camera's."""
        rng, half = self.rng, self.hall.half_width
        for side in box((-half, -half, -half), (half, half, half)):
            repeats = log_uniform(rng, 0.8, 2.2)
            mapping = rng.choice([-1, 1]) * repeats, 0, rng.random(), 0, repeats, rng.random()
            self.put(side, material(rng.choice(self.library.photos), mapping=mapping, emissive=True))

    def room(self) -> None:
        """Add the floor, the ceiling, and walls made of several pictures each."""
        rng, half, height = self.rng, self.hall.half_width, self.hall.height
        for z, brightness in (0, log_uniform(rng, 0.4, 2)), (height, log_uniform(rng, 0.25, 1.3)):
            self.put(
                face((-half, -half, z), (2 * half, 0, 0), (0, 2 * half, 0)),
                self.surface_material(2 * half, 2 * half, 0.7, brightness),
            )
        for x, y, dx, dy in (-half, -half, 1, 0), (half, -half, 0, 1), (half, half, -1, 0), (-half, half, 0, -1):
            cuts = sorted([0, 2 * half, *(rng.uniform(0, 2 * half) for _ in range(rng.randint(1, 3)))])
            for start, end in pairwise(cuts):
                wall = face(
                    (x + dx * start, y + dy * start, height),
                    (dx * (end - start), dy * (end - start), 0),
                    (0, 0, -height),
                )
                self.put(wall, self.surface_material(end - start, height, 0.85, log_uniform(rng, 0.4, 2)))

    def floor_point(self) -> tuple[float, float]:
        """Return a place on the floor, mostly clear of the gates."""
        rng, hall = self.rng, self.hall
        x, y, _ = rng.choice(hall.scene.gates).pose.position.tolist()
        angle, distance = rng.uniform(0, math.tau), hall.unit * rng.uniform(1.5, 12)
        limit = hall.half_width * rng.uniform(0.9, 0.99)
        return min(max(x + distance * math.cos(angle), -limit), limit), min(
            max(y + distance * math.sin(angle), -limit), limit
        )

    def upright(self, width: float, height: float, top: float, outline: int = RECTANGLE) -> Face:
        """Return a standing face that roughly faces the middle of the hall."""
        x, y = self.floor_point()
        angle = math.atan2(y, x) + math.pi / 2 + self.rng.gauss(0, 0.6)
        across = width * math.cos(angle), width * math.sin(angle), 0
        return face((x - across[0] / 2, y - across[1] / 2, top), across, (0, 0, -height), outline)

    def card(self) -> None:
        """Add a piece of a photograph, a screen or a curtain."""
        rng, unit = self.rng, self.hall.unit
        width, height = unit * log_uniform(rng, 0.4, 3), unit * log_uniform(rng, 0.4, 2.5)
        top = height if rng.random() < 0.5 else rng.uniform(height, self.hall.height)
        shape = self.upright(width, height, top, rng.choice([RECTANGLE] * 4 + [ELLIPSE, TRIANGLE]))
        self.put(shape, self.surface_material(3 * width, 3 * height, 0.6, log_uniform(rng, 0.3, 3)))

    def sign(self) -> None:
        """Add a banner or a marker board."""
        rng, unit, kind = self.rng, self.hall.unit, self.rng.random()
        if kind < 0.5:
            width = height = unit * rng.uniform(0.2, 0.7)
            surface = material(rng.choice(self.library.markers), (rng.uniform(0.7, 1.5),) * 3)
        else:
            width, height = unit * rng.uniform(0.4, 2.5), unit * rng.uniform(0.3, 1)
            surface = material(rng.choice(self.library.banners), base=scaled(self.colour(), rng.choice([0, 0.6])))
        self.put(self.upright(width, height, height * rng.choice([1, rng.uniform(1, 4)])), surface)

    def drapes(self) -> None:
        """Add a cluster of drapes and boards in the gate's colours, which from afar is much like a gate."""
        rng, unit = self.rng, self.hall.unit
        shape = np.array(self.upright(unit, unit, unit))
        for _ in range(rng.randint(3, 7)):
            width, height = log_uniform(rng, 0.12, 0.8), log_uniform(rng, 0.3, 2)
            bottom, kind = rng.choice([0, 0, rng.uniform(0, 1.2)]), rng.random()
            x, y, _ = shape[ORIGIN:U] + rng.uniform(-1.2, 1.2) * shape[U:V] + unit * rng.gauss(0, 0.15)
            colour = scaled(self.library.colour_of(rng, self.gate), log_uniform(rng, 0.3, 1.6))
            if kind < 0.6:
                surface = mottled(rng, self.library, colour, rng.uniform(0.1, 0.7))
            elif kind < 0.8:
                surface = material(rng.choice(self.library.banners), (rng.uniform(0.3, 1),) * 3, scaled(colour, 0.6))
            else:
                surface = self.surface_material(8 * width * unit, 8 * height * unit, 1, log_uniform(rng, 0.5, 2.5))
            self.put(
                face((x, y, (bottom + height) * unit), (width * shape[U:V]).tolist(), (0, 0, -height * unit)), surface
            )

    def crate(self) -> None:
        """Add a box or a pillar."""
        rng, unit, (x, y) = self.rng, self.hall.unit, self.floor_point()
        half = unit * rng.uniform(0.05, 0.3)
        height = self.hall.height if rng.random() < 0.5 else unit * rng.uniform(0.1, 0.8)
        surface = (
            self.surface_material(8 * half, 4 * height, 0.4, 1)
            if rng.random() < 0.6
            else mottled(rng, self.library, self.colour(), 0.3)
        )
        for side in box((x - half, y - half, 0), (x + half, y + half, height))[:5]:
            self.put(side, surface)

    def beam(self, thickness: float) -> tuple[Face, float]:
        """Return a long narrow face, and its length: a post, a span overhead or a line on the floor."""
        rng, hall, (x, y) = self.rng, self.hall, self.floor_point()
        angle, kind = rng.uniform(0, math.tau), rng.random()
        cos, sin = math.cos(angle), math.sin(angle)
        if kind < 0.3:
            length = rng.choice([hall.height, hall.unit * rng.uniform(0.5, 2.5)])
            return face((x, y, 0), (0, 0, length), (thickness * cos, thickness * sin, 0)), length
        length = hall.unit * log_uniform(rng, 2, 24)
        z, tilt = (0.004, 0.0) if kind < 0.42 else (hall.height * rng.uniform(0.5, 0.98), rng.uniform(0, math.pi))
        side: Triple = -thickness * sin * math.cos(tilt), thickness * cos * math.cos(tilt), -thickness * math.sin(tilt)
        return face((x - length * cos / 2, y - length * sin / 2, z), (length * cos, length * sin, 0), side), length

    def girder(self) -> None:
        rng = self.rng
        thickness = self.hall.unit * rng.uniform(0.1, 0.35)
        shape, length = self.beam(thickness)
        mapping = length / thickness / rng.uniform(1, 2), 0, 0, 0, 1, 0
        tint = metal(rng) if rng.random() < 0.7 else scaled(self.colour(), 1.5)
        self.put(shape, material(rng.choice(self.library.trusses), tint, mapping=mapping, cutout=True))

    def grid(self) -> None:
        """Add a fence, shelving or window bars: many openings side by side, so none is a gate."""
        rng, cell = self.rng, self.hall.unit * log_uniform(self.rng, 0.15, 0.8)
        across, down = rng.uniform(3, 9), rng.uniform(2, 4)
        surface = material(
            rng.choice(self.library.nets),
            rng.choice([self.colour(), metal(rng)]),
            mapping=(across, 0, 0, 0, down, 0),
            cutout=True,
        )
        self.put(self.upright(across * cell, down * cell, down * cell * rng.choice([1, rng.uniform(1, 2)])), surface)

    def rafters(self) -> None:
        """Add a row of parallel beams or pipes."""
        rng, unit = self.rng, self.hall.unit
        shape, _ = self.beam(unit * log_uniform(rng, 0.03, 0.3))
        surface = material(tint=rng.choice([self.colour(), metal(rng), vivid_colour(rng)]))
        dx, dy = rng.gauss(0, unit), rng.gauss(0, unit)
        for i in range(rng.randint(2, 5)):
            self.put((shape[0] + i * dx, shape[1] + i * dy, *shape[2:]), surface)

    def bar(self) -> None:
        rng = self.rng
        shape, _ = self.beam(self.hall.unit * log_uniform(rng, 0.015, 0.2))
        self.put(
            shape,
            material(tint=rng.choice([self.colour(), metal(rng), vivid_colour(rng), scaled(random_colour(rng), 2.5)])),
        )

    def lamp(self) -> None:
        """Add a light under the ceiling, or its glare on the floor."""
        rng, hall, (x, y) = self.rng, self.hall, self.floor_point()
        size = hall.unit * log_uniform(rng, 0.1, 1.1)
        colour = scaled(random_colour(rng), 4) if rng.random() < 0.25 else (rng.uniform(1, 4),) * 3
        z = hall.height * rng.uniform(0.75, 0.99) if rng.random() < 0.85 else rng.uniform(0.001, 0.003)
        if rng.random() < 0.3:
            shape = face((x, y, z), (size * rng.uniform(1, 5), 0, 0), (0, size * rng.uniform(0.2, 1), 0))
        elif rng.random() < 0.5:
            shape = face((x, y, z), (size, 0, 0), (0, size, 0), ELLIPSE)
        else:
            shape = self.upright(size / 2, size / 2, z, ELLIPSE)
        self.put(shape, material(tint=colour, emissive=True))
