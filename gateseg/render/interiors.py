"""The textures of interiors, and the materials that are made of them."""

import colorsys
from collections.abc import Sequence
from functools import cache
from random import Random

import cv2
import numpy as np

from gateseg.geometry.faces import OUTLINE, U
from gateseg.render.scene import Material, Scene, material
from gateseg.render.textures import halls as hall_textures
from gateseg.render.textures import patterns
from gateseg.render.textures.library import TextureLibrary
from gateseg.render.textures.patterns import Colour, log_uniform, random_colour, scaled, to_ink

TILING_TEXTURES = 256  # how many there are
SIDE = 128

# For each kind of surface: the probability that it is nearly plain, and the range of its pattern's period in metres
_SURFACES = {"wall": (0.55, 0.4, 4.0), "ceiling": (0.5, 1.0, 5.0), "floor": (0.2, 0.5, 3.5), "thing": (0.45, 0.2, 2.0)}


def _grain(rng: Random) -> np.ndarray:
    """Return wood or marble: bands that noise has bent."""
    bends = cv2.resize(patterns.clouds(rng, 16), (SIDE, SIDE), interpolation=cv2.INTER_CUBIC) / 255
    phase = np.arange(SIDE) / SIDE * rng.randint(1, 14) + bends * log_uniform(rng, 0.3, 4)
    return (90 + 60 * np.sin(2 * np.pi * phase) + patterns.clouds(rng) * 0.4).astype(np.uint8)


def _courses(rng: Random) -> np.ndarray:
    """Return planks, bricks or tiles, each of its own shade."""
    rows, columns = rng.choice([(16, 1), (8, 1), (16, 2), (8, 2), (16, 4), (8, 4), (4, 4), (8, 8), (2, 2), (4, 2)])
    y, x = np.mgrid[:SIDE, :SIDE]
    row, shifts = y * rows // SIDE, [rng.randrange(SIDE) * (rows != columns) for _ in range(rows)]
    x = (x + np.array(shifts)[row]) % SIDE
    shades = np.array([[rng.gauss(0, 1) for _ in range(columns)] for _ in range(rows)]) * rng.uniform(0, 45)
    image = 110 + shades[row, x * columns // SIDE] + _grain(rng).T * rng.uniform(0, 0.5)
    image[(y % (SIDE // rows) == 0) | (x % (SIDE // columns) == 0)] = rng.choice([0, 60, 100, 255])
    return image.clip(0, 255).astype(np.uint8)


def _print(rng: Random) -> np.ndarray:
    """Return wallpaper or a woven pattern."""
    repeats = rng.choice([1, 2, 4])
    return np.tile(cv2.cvtColor(patterns.dead_leaves(rng, SIDE // repeats), cv2.COLOR_RGB2GRAY), (repeats, repeats))


def _foliage(rng: Random) -> np.ndarray:
    """Return a spray of leaves, RGBA."""
    image, length = np.zeros((SIDE, SIDE, 4), np.uint8), rng.randint(6, 22)
    image[..., :3] = 100
    for _ in range(rng.randint(900, 2500) // length):
        centre = [int(SIDE / 2 + rng.triangular(-1, 1) * (SIDE / 2 - length)) for _ in range(2)]
        ink = (*[rng.randint(40, 255)] * 3, 255)
        cv2.ellipse(image, centre, (length, rng.randint(2, 5)), rng.uniform(0, 180), 0, 360, ink, -1)
    return image


def _books(rng: Random) -> np.ndarray:
    """Return a shelf's row of spines, RGB."""
    image, left = np.full((SIDE, SIDE, 3), 20, np.uint8), 0
    while left < SIDE:
        right = left + rng.randint(3, 12)
        image[rng.randint(5, 60) :, left : right - 1] = to_ink(scaled(random_colour(rng), 0.8))
        left = right + rng.choice([0, 0, 0, 0, 12])
    return image


class Interior(TextureLibrary):
    """A texture library that adds tiling surface textures, foliage, books and windows."""

    def __init__(self, rng: Random, photos: Sequence[np.ndarray] = (), tilings: int = TILING_TEXTURES) -> None:
        super().__init__(rng, photos)
        kinds = [patterns.clouds, patterns.clouds, patterns.surface, _grain, _courses, _courses, _print]
        self.tiling = [self.atlas.add(rng.choice(kinds)(rng)) for _ in range(tilings)]
        self.foliage = [self.atlas.add(_foliage(rng)) for _ in range(16)]
        self.books = [self.atlas.add(_books(rng)) for _ in range(8)]
        self.windows = [self.atlas.add(hall_textures.window(rng)) for _ in range(12)]


@cache
def interior(split: str) -> Interior:
    """Return the textures of `train` or of `test`, which share none."""
    return Interior(Random(f"textures/{split}"))


def indoor_colour(rng: Random, kind: str) -> Colour:
    """Return any colour at all, or more often one that such a surface tends to have."""
    draw, light = rng.random(), {"wall": 0.6, "ceiling": 0.65, "floor": 0.15, "thing": 0.12}[kind]
    if draw < light:
        return colorsys.hsv_to_rgb(rng.uniform(0, 0.7), rng.uniform(0, 0.15), rng.uniform(0.6, 1))
    if draw < (0.85 if kind in ("wall", "ceiling") else 0.72):
        wood = colorsys.hsv_to_rgb(rng.uniform(0.02, 0.12), rng.uniform(0.25, 0.75), rng.uniform(0.25, 0.95))
        return rng.choice([wood, wood, scaled((1, 1, 1), log_uniform(rng, 0.04, 0.6)), (0.07, 0.07, 0.08)])
    return scaled(random_colour(rng), rng.uniform(0.5, 1))


def surface_material(rng: Random, library: Interior, kind: str) -> Material:
    """Return the material of a wall, ceiling, floor or thing. Its mapping is for a face a metre square."""
    plain, smallest, largest = _SURFACES[kind]
    colour, contrast = indoor_colour(rng, kind), rng.uniform(0, 0.12) if rng.random() < plain else rng.uniform(0.1, 1)
    dark = scaled(colour, 1 - contrast) if contrast < 0.8 else random_colour(rng)
    scale, s, t = 1 / log_uniform(rng, smallest, largest), rng.random(), rng.random()
    mapping = (scale, 0, s, 0, scale, t) if rng.random() < 0.5 else (0, scale, s, scale, 0, t)
    return material(rng.choice(library.tiling), [a - b for a, b in zip(colour, dark, strict=True)], dark, mapping)


def indoor_material(rng: Random, library: Interior, kind: str) -> Material:
    """Return the material of a picture, books, a window or leaves, or else `surface_material`'s."""
    if kind == "picture":
        return material(rng.choice(library.photos + library.banners), (rng.uniform(0.4, 1),) * 3)
    if kind == "books":
        return material(rng.choice(library.books), mapping=(1, 0, rng.random(), 0, 1, 0))
    if kind == "window":
        return material(rng.choice(library.windows), (rng.uniform(0.3, 1.6),) * 3, emissive=True)
    if kind == "leaves":
        green = colorsys.hsv_to_rgb(rng.gauss(0.27, 0.06) % 1, rng.uniform(0.3, 0.9), rng.uniform(0.15, 0.8))
        return material(rng.choice(library.foliage), green, cutout=True)
    return surface_material(rng, library, kind)


def repeat_by_the_metre(scene: Scene, library: Interior, metre: float = 1.0) -> None:
    """Scale a finished scene's tiling textures, so that their period does not depend on the size of a face."""
    records, sides = scene.materials, np.linalg.norm(scene.faces[:, U:OUTLINE].reshape(-1, 2, 3), axis=2) / metre
    tiled = np.isin(records["texture"], library.tiling)
    records["mapping"][tiled] *= np.tile(np.column_stack([sides, np.ones(len(sides))]), 2)[tiled]
