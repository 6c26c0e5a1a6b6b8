"""What hangs on a room's walls, at real size in metres. A wall's foot is at the origin, and it faces +x."""

from collections.abc import Sequence
from random import Random

import numpy as np

from gateseg.geometry.faces import ELLIPSE, RECTANGLE, Face, face
from gateseg.geometry.pose import Pose
from gateseg.render.furniture import Furniture, moved
from gateseg.render.interiors import Interior
from gateseg.render.props import ALUMINIUM, BLACK, STEEL, block, board
from gateseg.render.scene import Material, material
from gateseg.render.textures import halls as hall_textures
from gateseg.render.textures import rooms as room_textures
from gateseg.render.textures.patterns import log_uniform, random_colour, scaled

# Each kind's relative frequency, and its range of widths
FIXTURES = {
    "window": (5, (0.7, 2.6)),
    "door": (3, (0.8, 1.8)),
    "picture": (4, (0.35, 1.4)),
    "screen": (2, (0.6, 2.0)),
    "noticeboard": (1.5, (0.9, 2.4)),
    "shelving": (2.5, (0.8, 2.4)),
    "round_thing": (1.5, (0.28, 0.9)),
    "fiducial": (1, (0.2, 0.7)),
    "curtain": (1, (1.0, 3.5)),
}


class RoomTextures(Interior):
    """An interior's textures, few enough to make for every shard, and those of fixtures, floors and flags."""

    def __init__(self, rng: Random, photos: Sequence[np.ndarray] = ()) -> None:
        super().__init__(rng, photos, tilings=24)
        add = self.atlas.add
        self.tiles = [add(room_textures.tiles(rng, kind)) for kind in ["grout"] * 7 + ["chequer"] * 2 + ["foam"] * 3]
        self.ceiling_tiles = self.tiles[:7]
        self.blinds = [add(room_textures.blinds(rng)) for _ in range(4)]
        self.writing = [add(room_textures.writing(rng)) for _ in range(6)]
        self.dials = [add(room_textures.dial(rng)) for _ in range(4)]
        self.sponsors = [add(hall_textures.sponsor(rng), 128) for _ in range(8)]
        self.cladding = [add(hall_textures.cladding(rng, kind)) for kind in ("corrugated", "panels", "blocks")]
        self.curtain = add(hall_textures.cladding(rng, "curtain"))
        self.safety_net = add(hall_textures.safety_net(rng))


def _panel(
    width: float, top: float, bottom: float, x: float, y: float = 0.0, rim: float = 0.0, outline: int = RECTANGLE
) -> Face:
    """Return a face on the wall, or with `rim` a frame that wide."""
    hole = (0.5, 0.5, 0.5 - rim / width, 0.5 - rim / (top - bottom)) if rim else (0, 0, 0, 0)
    return face((x, y - width / 2, top), (0, width, 0), (0, 0, bottom - top), outline, hole)


class Fixtures:
    """Adds each of `FIXTURES` at a pose, at a width. Most are framed rectangles, as a gate is."""

    def __init__(self, furniture: Furniture, library: RoomTextures, daylight: float) -> None:
        self.rng, self.add, self.furniture = furniture.rng, furniture.add, furniture
        self.library, self.daylight, self.ceiling = library, daylight, furniture.ceiling
        self.trim = self.paint()

    def paint(self) -> Material:
        """Return what frames are painted: mostly white, black, metal or wood."""
        rng = self.rng
        white, wood = material(tint=(rng.uniform(0.8, 1.1),) * 3), scaled((0.6, 0.4, 0.22), rng.uniform(0.4, 1.3))
        return rng.choice([white, white, BLACK, ALUMINIUM, material(tint=wood), material(tint=random_colour(rng))])

    def photo(self, gain: float, veil: float = 0.0, emissive: bool = False) -> Material:
        rng, part = self.rng, self.rng.uniform(0.5, 1)
        mapping = part, 0, rng.uniform(0, 1 - part), 0, part, rng.uniform(0, 1 - part)
        return material(rng.choice(self.library.photos), (gain,) * 3, (veil,) * 3, mapping, emissive=emissive)

    def framed(
        self, pose: Pose, width: float, height: float, rim: float, inside: Material, frame: Material, outline: int = 0
    ) -> None:
        """Hang a picture in a frame at about eye level."""
        top = min(self.rng.uniform(1.2, max(2, 0.6 * self.ceiling)) + height / 2, self.ceiling - 0.05)
        faces = [_panel(width, top, top - height, x, 0, edge, outline) for x, edge in ((0.02, 0), (0.04, rim))]
        self.add(faces, [inside, frame], pose)

    def window(self, pose: Pose, width: float) -> None:
        rng, rim = self.rng, self.rng.uniform(0.04, 0.12)
        bottom = rng.uniform(0.3, max(1.2, self.ceiling - 2.5))
        top = min(bottom + rng.uniform(0.8, 2), self.ceiling - 0.1)
        veil = rng.choice([0, rng.uniform(0.2, 0.9)])  # the view is often overexposed
        view = self.photo(self.daylight * rng.uniform(0.4, 1.2), self.daylight * veil, emissive=True)
        self.add([board(width, top, bottom, 0.01)], view, pose)
        if rng.random() < 0.3:
            slats = material(rng.choice(self.library.blinds), (rng.uniform(0.5, 1.2),) * 3, cutout=True)
            self.add([board(width, top, bottom, 0.02)], slats, pose)
        across, down, bar = rng.randint(1, 1 + int(width * 1.3)), rng.choice([1, 1, 2, 3]), rim * rng.uniform(0.3, 1)
        frame = [_panel(width, top, bottom, 0.04, rim=rim), *block(0.14, width + 0.1, bottom - 0.04, bottom, 0.07)[3:5]]
        frame += [_panel(bar, top, bottom, 0.03, width * (k / across - 0.5)) for k in range(1, across)]
        frame += [board(width, z + bar, z, 0.035) for z in (bottom + (top - bottom) * k / down for k in range(1, down))]
        self.add(frame, self.trim, pose)

    def door(self, pose: Pose, width: float) -> None:
        """Add a single or double door, plain, panelled or glazed, or an open doorway."""
        rng, top = self.rng, self.rng.uniform(2, 2.2)
        self.add([_panel(width, top, -0.1, 0.04, rim=rng.uniform(0.05, 0.1))], self.trim, pose)
        if rng.random() < 0.25:
            self.add([board(width, top, 0, 0.01)], self.photo(log_uniform(rng, 0.1, 1.2)), pose)
            return
        colour = rng.choice([(0.9, 0.9, 0.88), (0.6, 0.42, 0.25), random_colour(rng)])
        self.add([board(width, top, 0, 0.01)], material(tint=colour), pose)
        leaves, style = 1 + (width > 1.25), rng.choice(["plain", "panelled", "glazed"])
        for leaf in range(leaves):
            y, inner = width * ((leaf + 0.5) / leaves - 0.5), 0.55 * width / leaves
            lines = [_panel(width / leaves, top, 0, 0.015, y, 0.008)]
            if style == "panelled":
                lines += [_panel(inner, high, low, 0.02, y, 0.025) for high, low in ((1.85, 1.1), (0.9, 0.2))]
            elif style == "glazed":
                self.add([_panel(inner, 1.85, 1.1, 0.02, y)], self.photo(0.6, 0.1), pose)
            self.add(lines, material(tint=scaled(colour, 0.6)), pose)
            self.add([_panel(0.13, 1.04, 1.01, 0.06, y + (0.5 - leaf) * 1.2 * inner)], STEEL, pose)

    def picture(self, pose: Pose, width: float) -> None:
        """Add a framed picture, a poster or a mirror."""
        rng, height = self.rng, min(width * log_uniform(self.rng, 0.6, 1.5), 1.5)
        art = rng.choice([self.photo(1), self.photo(0.5, 0.3), material(rng.choice(self.library.banners))])
        self.framed(pose, width, height, min(width, height) * log_uniform(rng, 0.015, 0.16), art, self.paint())

    def screen(self, pose: Pose, width: float) -> None:
        rng = self.rng
        shown = rng.choice([self.photo(rng.uniform(0.6, 1.3), emissive=True), self.photo(0.08, 0.04)])
        self.framed(pose, width, width * 0.58, rng.uniform(0.015, 0.05), shown, rng.choice([BLACK, BLACK, ALUMINIUM]))

    def noticeboard(self, pose: Pose, width: float) -> None:
        rng = self.rng
        ground = rng.choice([(1.05, 1.05, 1.05), (1.05, 1.05, 1.05), (0.7, 0.52, 0.33), (0.15, 0.25, 0.2)])
        surface = material(rng.choice(self.library.writing), ground)
        self.framed(pose, width, rng.uniform(0.7, 1.2), rng.uniform(0.015, 0.04), surface, self.paint())

    def round_thing(self, pose: Pose, width: float) -> None:
        """Add a clock, a fan, a dartboard or a round mirror."""
        rng = self.rng
        inside = material(rng.choice(self.library.dials)) if rng.random() < 0.7 else self.photo(0.7, 0.15)
        self.framed(pose, width, width, width * rng.uniform(0.03, 0.12), inside, self.paint(), ELLIPSE)

    def fiducial(self, pose: Pose, width: float) -> None:
        z = self.rng.uniform(0.2, 1.6)
        self.add([board(width, z + width, z, 0.01)], material(self.rng.choice(self.library.markers)), pose)

    def curtain(self, pose: Pose, width: float) -> None:
        rng = self.rng
        colour = rng.choice([(0.1, 0.1, 0.11), (0.9, 0.9, 0.85), random_colour(rng)])
        cloth = material(self.library.curtain, colour, mapping=(width / 4, 0, rng.random(), 0, 1, 0))
        self.add([board(width, min(self.ceiling, rng.uniform(2.2, 5)), 0.05, 0.05)], cloth, pose)

    def shelving(self, pose: Pose, width: float) -> None:
        """Add a unit of open compartments, some with books or boxes in them."""
        rng, cell, depth = self.rng, self.rng.uniform(0.33, 0.7), self.rng.uniform(0.25, 0.45)
        across, down, thick = max(1, round(width / cell)), rng.randint(2, int(2.3 / cell)), rng.uniform(0.02, 0.05)
        top, wide, faces = down * cell, width / across, []
        for y in (wide * k - width / 2 for k in range(across + 1)):
            faces += [_panel(thick, top, 0, depth, y), face((0, y, top), (depth, 0, 0), (0, 0, -top))]
        for z in (cell * k + thick for k in range(down + 1)):
            faces += [board(width, z, z - thick, depth), face((0, -width / 2, z), (depth, 0, 0), (0, width, 0))]
        self.add(faces, self.paint(), pose)
        self.add([board(width, top, 0, 0.01)], self.photo(rng.uniform(0, 0.4), rng.uniform(0.03, 0.35)), pose)
        for _ in range(rng.randint(0, min(across * down, 8))):
            z, here = cell * rng.randrange(down), moved(pose, y=wide * (rng.randrange(across) + 0.5) - width / 2)
            thing = board(
                wide * rng.uniform(0.4, 1), z + cell * rng.uniform(0.4, 0.9), z, depth * rng.uniform(0.5, 0.9)
            )
            self.add([thing], self.furniture.random_material(rng.choice(["books", "picture", "thing"])), here)
