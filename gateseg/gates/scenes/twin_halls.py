"""Halls built around a track, at real size and lit by their own lamps. A file gives the kind; the rest is random."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from random import Random
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from gateseg.core.config import Settings, Share, Span
from gateseg.geometry.faces import Triple, box, face
from gateseg.geometry.gates import PlacedGate
from gateseg.geometry.pose import Pose, rotation
from gateseg.render.pbr_scene import PbrScene
from gateseg.render.props import ALUMINIUM, BLACK, STEEL, Props, block, board, disc, lamp_material, truss, tube
from gateseg.render.scene import Material, Scene, material
from gateseg.render.textures import halls as hall_textures
from gateseg.render.textures.library import TextureLibrary
from gateseg.render.textures.patterns import Colour, scaled, vivid_colour

Cladding = Literal["plain", "panels", "blocks", "corrugated", "curtain"]
Prop = Literal["barrier", "case", "cone", "desk", "flag", "ladder", "mat", "person", "shelf", "tripod", "whiteboard"]
AISLE = 2.4  # metres between the walls and the arena, where the furniture is


class HallStyle(Settings):
    """A kind of hall. A pair of numbers is a range to draw from, and lengths are in metres."""

    margin: Span = (6.0, 8.0)
    """From the outermost gates to the walls. It is at least 5."""
    height: Span = (6.0, 8.0)
    """The walls' height, which is raised if the track needs more."""
    arch: Span = (0.0, 0.0)
    """How far the roof curves up above the walls."""
    walls: Annotated[tuple[Cladding, ...], Field(min_length=1)] = ("plain",)
    wall_shade: Span = (0.7, 0.9)
    """From 0 for black to 1 for white."""
    floor_shade: Span = (0.35, 0.7)
    slab: Annotated[float, Field(ge=0.3)] = 2.0
    """The side of the floor's tiles."""
    gloss: Span = (0.3, 1.0)
    lamps: Annotated[tuple[Literal["tubes", "panels", "high-bay"], ...], Field(min_length=1)] = ("tubes",)
    daylight: Share = 0.5
    """The share of halls with daylight in their windows and skylights."""
    show: Share = 0.0
    """The share of halls lit for a race night: house lights down, coloured floods and strips of LEDs."""
    nets: Share = 0.8
    """The share of halls with safety nets around the arena."""
    motion_capture: bool = False
    pillars: Span = (0, 0)
    banners: Span = (2, 8)
    around: dict[Prop, Span] = Field(default_factory=dict)
    """How many of each prop stand along the walls."""
    among: dict[Prop, Span] = Field(default_factory=dict)
    """How many of each prop stand among the gates."""


def build_hall(rng: Random, library: TextureLibrary, style: HallStyle, gates: Sequence[PlacedGate]) -> PbrScene:
    """Return a hall that has room for these gates. They are not in it yet."""
    return _Builder(rng, library, style, gates).build()


def _bay_centres(low: float, high: float, spacing: float) -> list[float]:
    """Return the middles of equal bays, each about `spacing` long. There are 24 at most."""
    count = min(max(round((high - low) / spacing), 1), 24)
    return [low + (high - low) * (i + 0.5) / count for i in range(count)]


class _Builder:
    def __init__(self, rng: Random, library: TextureLibrary, style: HallStyle, gates: Sequence[PlacedGate]) -> None:
        self.rng, self.library, self.style, self.scene = rng, library, style, Scene(library.atlas)
        self.add, self.props = self.scene.add, Props(rng, self.scene, library)
        self.gates = np.array([gate.pose.position[:2] for gate in gates])
        margins = [max(rng.uniform(*style.margin), 5) for _ in range(4)]
        self.x0, self.y0 = (self.gates.min(0) - margins[:2]).tolist()
        self.x1, self.y1 = (self.gates.max(0) + margins[2:]).tolist()
        top = max(gate.pose.position[2] + gate.gate.bounds[1] for gate in gates)
        self.height, self.arch = max(rng.uniform(*style.height), top + 2.2), rng.uniform(*style.arch)
        self.show = rng.random() < style.show
        self.daylight = not self.show and rng.random() < style.daylight
        self.accent = vivid_colour(rng)
        self.steel = self.props.material_in(rng.choice([(0.8, 0.8, 0.8), (0.3, 0.32, 0.35), scaled(self.accent, 0.55)]))
        self.window = library.atlas.add(hall_textures.window(rng))

    def build(self) -> PbrScene:
        rng, style = self.rng, self.style
        self.roof()
        for pose, length in self.sides(0):
            self.wall(pose, length)
        self.lamps()
        self.rig()
        self.furnish()
        ground, size = Scene(self.library.atlas), (self.x1 - self.x0, self.y1 - self.y0)
        picture = hall_textures.floor(rng, size, self.off_white(rng.uniform(*style.floor_shade)), style.slab)
        ground.add([face((self.x0, self.y0, 0), (size[0], 0, 0), (0, size[1], 0))], material(ground.atlas.add(picture)))
        return PbrScene.from_scene(self.scene) + PbrScene.from_scene(
            ground, min(rng.uniform(*style.gloss), 1), rng.uniform(0.15, 0.32)
        )

    def count(self, span: tuple[float, float]) -> range:
        return range(round(self.rng.uniform(*span)))

    def off_white(self, shade: float) -> Colour:
        warmth = self.rng.gauss(0.01, 0.04)
        return scaled((1 + warmth, 1 + self.rng.gauss(0, 0.012), 1 - warmth), shade)

    def sides(self, inset: float) -> Iterator[tuple[Pose, float]]:
        """Yield the middle of each side's foot, with +x pointing into the hall, and its length."""
        x0, y0, x1, y1 = self.x0 + inset, self.y0 + inset, self.x1 - inset, self.y1 - inset
        x, y = (x0 + x1) / 2, (y0 + y1) / 2
        for turn, middle in enumerate([(x0, y, 0), (x, y0, 0), (x1, y, 0), (x, y1, 0)]):
            yield Pose(np.array(middle), rotation(turn * math.pi / 2)), x1 - x0 if turn % 2 else y1 - y0

    def clad(self, kind: str, width: float, height: float, shade: float) -> Material:
        texture = self.library.atlas.add(hall_textures.cladding(self.rng, kind))
        return material(texture, self.off_white(shade), mapping=(width / 4, 0, 0, 0, height / 4, 0))

    def roof(self) -> None:
        """Add the roof, its girders and purlins, skylights and ducts."""
        rng, length = self.rng, self.x1 - self.x0
        shares = np.linspace(0, 1, 11 if self.arch else 7).tolist()
        profile = [(self.y0 + (self.y1 - self.y0) * s, self.height + self.arch * 4 * s * (1 - s)) for s in shares]
        sheet = self.clad("corrugated" if self.arch else "panels", length, 4, rng.uniform(*self.style.wall_shade))
        frames = _bay_centres(self.x0, self.x1, rng.uniform(4.5, 6.5))
        for number, ((y, z), (next_y, next_z)) in enumerate(pairwise(profile)):
            slope = 0, next_y - y, next_z - z
            self.add([face((self.x0, y, z), (length, 0, 0), slope)], sheet)
            self.add(tube((self.x0, y, z - 0.1), (self.x1, y, z - 0.1), 0.1), self.steel)
            for x in frames:
                self.add(tube((x, y, z - 0.2), (x, next_y, next_z - 0.2), 0.2), self.steel)
                if self.arch:
                    low, next_low = (x, y, z - 1.5), (x, next_y, next_z - 1.5)
                    peak = x, (y + next_y) / 2, (z + next_z) / 2 - 0.2
                    self.add(tube(low, next_low, 0.11) + tube(low, peak, 0.06) + tube(peak, next_low, 0.06), self.steel)
                    if self.daylight and number in (2, 7):
                        pane = face((x + 0.6, y, z - 0.03), (min(2.5, self.x1 - x - 0.7), 0, 0), slope)
                        self.add([pane], material(self.window, (2.2, 2.2, 2.2), emissive=True))
        for _ in range(rng.randint(1, 3)):
            y, z = rng.uniform(self.y0 + 1, self.y1 - 1), self.height - rng.uniform(0.7, 0.9)
            self.add(tube((self.x0, y, z), (self.x1, y, z), rng.uniform(0.12, 0.35), 8), ALUMINIUM)

    def wall(self, pose: Pose, length: float) -> None:
        """Add a wall, and in each of its bays a column and some of: windows, a door, a poster, a pipe."""
        rng, add, height = self.rng, self.add, self.height
        kind, skirt = rng.choice(self.style.walls), rng.choice([0.15, 1.2, 2.4])
        shade = rng.uniform(*self.style.wall_shade) * (0.35 if kind == "curtain" else 1)
        add(
            [board(length, height + self.arch, skirt)], self.clad(kind, length, height + self.arch - skirt, shade), pose
        )
        add(
            [board(length, skirt, 0)], self.props.material_in(rng.choice([(0.4,) * 3, scaled(self.accent, 0.55)])), pose
        )
        for z in rng.sample([2.8, 3.1, height * 0.6, height - 0.6], 2):
            add(tube((0.1, -length / 2, z), (0.1, length / 2, z), 0.06), rng.choice([self.steel, ALUMINIUM]), pose)
        if self.show:
            add([board(length, 2.64, 2.58, 0.01)], lamp_material(rng.choice([self.accent, vivid_colour(rng)]), 3), pose)
        bays = _bay_centres(-length / 2, length / 2, rng.uniform(3.5, 5.5))
        bay, sill, has_windows = length / len(bays), height * rng.uniform(0.55, 0.68), rng.random() < 0.7
        for y in bays:
            here, draw = pose @ Pose(np.array([0, y, 0])), rng.random()
            add(block(0.3, 0.3, 0, height, 0.15, bay / 2)[:4], self.steel, here)
            if has_windows and kind != "curtain":
                panes = material(self.window, (1.9 if self.daylight else 0.2,) * 3, emissive=self.daylight)
                add([board(bay * 0.7, sill + height * 0.2, sill, 0.02)], panes, here)
            if draw < 0.2:
                add(block(0.08, 1.8, 0, 2.2, 0.04), self.props.material_in(rng.choice([self.accent, (0.3,) * 3])), here)
                add([board(0.4, 2.5, 2.32, 0.05)], lamp_material((0.2, 1, 0.45), 1), here)
            elif draw < 0.3:
                add([board(bay * 0.8, sill - 0.2, 0, 0.03)], self.clad("corrugated", 6, 4, rng.uniform(0.3, 0.9)), here)
            elif draw < 0.6:
                poster = material(rng.choice(self.library.photos + self.library.markers))
                add([board(rng.uniform(0.7, 1.8), 2.3, 1.25, 0.02)], poster, here)
            elif draw < 0.75:
                add(block(0.25, 0.8, 1, 2, 0.13) + tube((0.1, 0, 2), (0.1, 0, height), 0.04), ALUMINIUM, here)

    def lamps(self) -> None:
        """Hang rows of lamps, their radiance scaled so that the floor gets the same light whatever their size."""
        rng, kind = self.rng, self.rng.choice(self.style.lamps)
        spacing, z, colour = rng.uniform(4.5, 6.5), self.height - rng.uniform(0.6, 1), self.off_white(1)
        width, length = {"tubes": (0.16, 2.4), "panels": (0.6, 1.2), "high-bay": (0.56, 0.56)}[kind]
        lit = lamp_material(colour, spacing**2 / (width * length) * (0.18 if self.show else 0.6))
        for x, y in product(
            *(_bay_centres(a + AISLE, b - AISLE, spacing) for a, b in ((self.x0, self.x1), (self.y0, self.y1)))
        ):
            if kind == "high-bay":
                shape = disc((x, y, z), width / 2)
                housing = [*tube((x, y, z), (x, y, z + 0.2), 0.32, 8), disc((x, y, z + 0.01), 0.29)]
            else:
                shape = face((x - length / 2, y - width / 2, z), (length, 0, 0), (0, width, 0))
                housing = block(length + 0.06, width + 0.06, z + 0.005, z + 0.09, x, y)
            self.add([shape], lit if rng.random() < 0.93 else ALUMINIUM)
            self.add(housing + tube((x, y, z + 0.09), (x, y, self.height + self.arch), 0.015, 3), STEEL)

    def rig(self) -> None:
        """Add a frame of trusses around the arena, with its nets, banners, cameras and floodlights."""
        rng, add, side = self.rng, self.add, self.rng.uniform(0.3, 0.45)
        top, metal = min(self.height - 1.3, rng.uniform(5.5, 7)), rng.choice([ALUMINIUM, ALUMINIUM, BLACK])
        netted, cord = rng.random() < self.style.nets, scaled((1, 1, 1), rng.choice([0.12, 0.12, 0.65]))
        net, mesh, ring = (
            self.library.atlas.add(hall_textures.safety_net(rng)),
            rng.uniform(0.05, 0.1),
            rng.choice([(1, 0.2, 0.15), (0.3, 0.5, 1)]),
        )
        sides = list(self.sides(AISLE))
        for pose, length in sides:
            half = length / 2
            add(truss((0, -half, top), (0, half, top), side), metal, pose)
            for y in np.linspace(-half, half, min(round(length / 11), 8) + 1)[:-1].tolist():
                add(truss((0, y, 0), (0, y, top), side) + block(0.7, 0.7, 0, 0.03, y=y), metal, pose)
            if netted:
                meshes = length / mesh, 0, 0, 0, top / mesh, 0
                add([board(length, top, 0, 0.4)], material(net, cord, mapping=meshes, cutout=True), pose)
            for y in _bay_centres(-half, half, 3):
                if self.style.motion_capture:
                    add(block(0.16, 0.16, top - 0.45, top - 0.29, 0.55, y), BLACK, pose)
                    add([disc((0.635, y, top - 0.37), 0.06, (1, 0, 0))], lamp_material(ring, 3), pose)
                if self.show and rng.random() < 0.4:
                    self.flood(pose, (1.1, y + 0.5, top - 0.3))
        for _ in self.count(self.style.banners):
            (pose, length), width = rng.choice(sides), rng.uniform(2.5, 6)
            place = Pose(np.array([rng.uniform(0.42, 0.6), rng.uniform(-0.5, 0.5) * (length - width), 0]))
            edge = rng.choice([top - 0.6, rng.uniform(width / 3, top - 0.6)])
            add([board(width, edge, edge - width / 3)], material(rng.choice(self.props.sponsors)), pose @ place)

    def flood(self, pose: Pose, at: Triple) -> None:
        rng = self.rng
        way = np.array([1, rng.gauss(0, 0.2), -rng.uniform(0.3, 0.7)])
        back = (at - 0.15 * way).tolist()
        self.add([*tube(back, at + 0.05 * way, 0.35, 8), disc(back, 0.35, way.tolist())], BLACK, pose)
        self.add(tube((0, *at[1:]), back, 0.025), BLACK, pose)
        colour = rng.choice([self.accent, vivid_colour(rng), (1.0, 1.0, 1.0)])
        self.add([disc(at, 0.3, way.tolist())], lamp_material(colour, rng.uniform(30, 70)), pose)

    def open_floor(self, gap: float) -> Pose:
        """Return a place in the arena, if possible at least `gap` from every gate."""
        rng = self.rng
        for _ in range(20):
            x, y = (
                rng.uniform(self.x0 + AISLE + 1, self.x1 - AISLE - 1),
                rng.uniform(self.y0 + AISLE + 1, self.y1 - AISLE - 1),
            )
            if np.linalg.norm(self.gates - [x, y], axis=1).min() > gap:
                break
        return Pose(np.array([x, y, 0]), rotation(rng.uniform(0, math.tau)))

    def furnish(self) -> None:
        rng, sides = self.rng, list(self.sides(0))
        for _ in self.count(self.style.pillars):
            x, y, _ = self.open_floor(3.5).position
            self.add(box((x - 0.22, y - 0.22, 1.6), (x + 0.22, y + 0.22, self.height + self.arch))[:4], self.steel)
            self.add(block(0.55, 0.55, 0, 1.6, x, y), self.props.material_in(self.accent))
        for kind, span in self.style.around.items():
            for _ in self.count(span):
                pose, length = rng.choice(sides)
                inset = {"shelf": 0.65, "desk": 0.9, "barrier": AISLE + 0.7}.get(kind) or rng.uniform(0.8, AISLE - 0.3)
                place = np.array([inset + rng.uniform(0, 0.1), rng.uniform(-0.5, 0.5) * (length - 2 * AISLE), 0])
                getattr(self.props, kind)(pose @ Pose(place, rotation(rng.gauss(0, 0.6 if kind == "person" else 0.05))))
        for kind, span in self.style.among.items():
            for _ in self.count(span):
                getattr(self.props, kind)(self.open_floor(2.5))
