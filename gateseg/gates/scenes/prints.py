"""Pictures for the fronts of random gates: print, markers and tape, under uneven light."""

from random import Random

import cv2
import numpy as np

from gateseg.geometry.gates import Gate
from gateseg.render.textures.library import TextureLibrary
from gateseg.render.textures.patterns import Colour, decorate, random_colour, scaled, to_ink, truss, vivid_colour

SIDE = 256  # pixels, of a face's texture


def random_face(rng: Random, library: TextureLibrary, gate: Gate, printed: bool) -> np.ndarray:
    """Return a front in the gate's colour, RGB: printed all round, or plain but for a few marks."""
    face = np.full((SIDE, SIDE, 3), to_ink(gate.rgb), np.uint8)
    left, top, right, bottom = gate.bounds
    spans = (left - right, top - bottom) * 2
    bands = [max(2, round(SIDE * border / span)) for border, span in zip(gate.border, spans, strict=True)]
    # Views of the four sides, each rotated to lie horizontally, so that the same code prints on all
    sides = [np.rot90(face, -1)[: bands[0]], face[: bands[1]], np.rot90(face)[: bands[2]], face[-bands[3] :]]
    square, kind = gate.shape == "rectangle", rng.random()
    if printed and kind < 0.97:
        _print_sides(rng, sides, gate.rgb)
    elif printed:
        bay = truss(rng)
        for side in sides:
            lattice = cv2.resize(np.tile(bay[..., 3], (1, max(1, SIDE // len(side)))), (SIDE, len(side)))
            side[:] = np.where(lattice[..., None] > 127, 210, side // 4)
    elif kind < 0.22:
        _sectors(rng, face)
    elif kind < 0.35 and square:  # boards or banners of different colours
        other = random_colour(rng)
        for side in rng.choice([sides[1::2], sides[::2], sides[1:2], sides[1:]]):
            side[:] = to_ink(other if rng.random() < 0.75 else vivid_colour(rng))
    if square and min(bands[:3]) > 14 and rng.random() < (0.1 if printed else 0.4):
        _mark_corners(rng, library, face, bands)
    elif not printed and rng.random() < 0.25:
        _stickers(rng, library, face, bands)
    if not gate.sag and gate.shape in ("rectangle", "round") and min(bands[:3]) > 12 and rng.random() < 0.18:
        _trim(rng, face, bands, square)
    return _weathered(rng, library, face, gate.frame == "cloth")


def _sectors(rng: Random, face: np.ndarray) -> None:
    """Paint or tape every other sector in a second colour."""
    count, ink, share = rng.choice([2, 4, 4, 6, 8, 12]), to_ink(random_colour(rng)), rng.uniform(0.15, 0.5)
    first = rng.uniform(0, 360)
    for start in np.arange(count) * 360 / count + first:
        cv2.ellipse(face, (SIDE // 2, SIDE // 2), (SIDE, SIDE), 0, start, start + share * 360 / count, ink, -1)


def _mark_corners(rng: Random, library: TextureLibrary, face: np.ndarray, bands: list[int]) -> None:
    """Stick chequers, fiducials or coloured squares on the corners, by the opening or further out."""
    left, top, right, bottom = bands
    size, kind = int(min(bands[:3]) * rng.uniform(0.45, 1)), rng.random()
    gap = int((min(bands[:3]) - size) * rng.choice([0, 0.5, 1]))
    cells, ink = rng.choice([2, 2, 3, 4]), to_ink(random_colour(rng))
    chequer = (np.indices((cells, cells)).sum(0) % 2 * 225 + 15).astype(np.uint8)
    for y in [top - gap - size] + [SIDE - bottom + gap] * (bottom >= gap + size):
        for x in left - gap - size, SIDE - right + gap:
            code = chequer if kind < 0.4 else library.atlas.image(rng.choice(library.markers))[..., 0]
            mark = cv2.resize(code, (size, size), interpolation=cv2.INTER_NEAREST)[..., None]
            face[y : y + size, x : x + size] = mark if kind < 0.85 else ink


def _stickers(rng: Random, library: TextureLibrary, face: np.ndarray, bands: list[int]) -> None:
    """Stick fiducials or patches of one colour anywhere. Those that fall on the opening are not seen."""
    size, ink = max(4, int(np.median(bands) * rng.uniform(0.6, 1.5))), to_ink(random_colour(rng))
    fiducials = rng.random() < 0.5
    for _ in range(rng.randint(4, 14)):
        y, x = (rng.choice([0, SIDE - size, rng.randint(0, SIDE - size)]) for _ in range(2))
        code = library.atlas.image(rng.choice(library.markers))[..., :3]
        face[y : y + size, x : x + size] = cv2.resize(code, (size, size)) if fiducials else ink


def _trim(rng: Random, face: np.ndarray, bands: list[int], square: bool) -> None:
    """Draw piping or tape along the opening, and sometimes along the outer edge."""
    ink, thickness = to_ink(scaled(random_colour(rng), rng.choice([1, 2]))), rng.randint(2, 12)
    for left, top, right, bottom in [bands, [0] * 4][: 1 + (rng.random() < 0.4)]:
        if square:
            cv2.rectangle(face, (left, top), (SIDE - right, SIDE - bottom), ink, thickness)
        else:
            centre = (SIDE + left - right) / 2, (SIDE + top - bottom) / 2
            cv2.ellipse(face, (centre, (SIDE - left - right, SIDE - top - bottom), 0), ink, thickness)


def _weathered(rng: Random, library: TextureLibrary, face: np.ndarray, cloth: bool) -> np.ndarray:
    """Add what a real face has and a drawing lacks: falling light, stains, creases, soft shadows and glare."""
    side = SIDE // 2
    broad = np.array([rng.gauss(1, 0.16) for _ in range(9)], np.float32).reshape(3, 3)
    stains = cv2.resize(library.atlas.image(rng.choice(library.clouds))[..., 0], (side, side)).astype(np.float32)
    light: np.ndarray = cv2.resize(broad, (side, side))
    light *= 1 + (stains - 128) * (rng.uniform(0, 0.4 if cloth else 0.25) / 128)
    creases, depth = np.ones((side, side), np.float32), rng.uniform(0.1, 0.45)
    for _ in range(rng.randint(10, 45) if cloth else rng.choice([0, 0, rng.randint(1, 8)])):
        x, y = rng.randrange(side), rng.randrange(side)
        dx, dy = (round(rng.gauss(0, spread)) for spread in rng.choice([(30, 4), (4, 30), (20, 20)]))
        for offset, shade in (0, 1 - depth * rng.random()), (2, 1 + depth * rng.random()):  # a fold's two sides
            cv2.line(creases, (x + offset, y + offset), (x + dx + offset, y + dy + offset), (shade,), 2)
    light *= cv2.blur(creases, (3, 3))
    if rng.random() < 0.35:
        shadow = np.ones((32, 32), np.float32)
        corners = np.array([(rng.randint(-16, 48), rng.randint(-16, 48)) for _ in range(4)])
        cv2.fillPoly(shadow, [corners], (rng.uniform(0.4, 0.8),))
        light *= cv2.resize(cv2.blur(shadow, (rng.randint(1, 5),) * 2), (side, side))
    gain = cv2.cvtColor(cv2.resize(cv2.convertScaleAbs(light, alpha=128), (SIDE, SIDE)), cv2.COLOR_GRAY2RGB)
    return cv2.addWeighted(cv2.multiply(face, gain, scale=1 / 128), 1, gain, rng.choice([0.03, 0.2 * rng.random()]), 0)


def _print_sides(rng: Random, sides: list[np.ndarray], colour: Colour) -> None:
    """Print motifs at the ends and the middle of each side. Opposite sides, and all corners, usually match."""
    inks = [(1.0, 1.0, 1.0) if sum(colour) < 1.7 else (0.05, 0.05, 0.05)] * 4 + [random_colour(rng), vivid_colour(rng)]
    ends, middles = rng.random(), [rng.random(), rng.random()]
    end_share, has_ends = rng.uniform(0.12, 0.35), rng.random() < 0.8
    margin = rng.choice([0, rng.uniform(0.1, 0.25), rng.uniform(0.1, 0.25)])  # plain, between the print and the edges
    backgrounds = [colour if rng.random() < 0.55 else random_colour(rng) for _ in range(2)]
    for number, side in enumerate(sides):
        end = int(SIDE * end_share)
        side[:, end:-end] = to_ink(backgrounds[number % 2])
        middle = Random(middles[number % 2] if rng.random() < 0.85 else rng.random())
        if middle.random() < 0.8:
            inset = end + middle.randrange(25)
            decorate(middle, side[:, inset:-inset], inks, words=0.6)
        if has_ends:
            inset = int(len(side) * margin)
            for part in side[:, :end], side[:, : -end - 1 : -1]:
                decorate(Random(ends), part[inset : len(part) - inset], inks, words=0.1)
