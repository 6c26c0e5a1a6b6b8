"""Procedural textures: surfaces, prints, lattices, and substitutes for photographs."""

import colorsys
import inspect
import math
import string
from collections.abc import Callable
from random import Random

import cv2
import numpy as np

from gateseg.geometry import pose

Colour = tuple[float, float, float]
scaled: Callable[[Colour, float], Colour] = inspect.unwrap(pose.scaled)
"""Makes a colour lighter or darker. It is left uncompiled, since Python calls it."""


def log_uniform(rng: Random, low: float, high: float) -> float:
    """Draw a number whose logarithm is uniform."""
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def vivid_colour(rng: Random) -> Colour:
    """Return a bright, saturated colour. Warm ones are the most common, as they are among gates."""
    hue = rng.random() if rng.random() < 0.7 else rng.uniform(0, 0.16)
    return colorsys.hsv_to_rgb(hue, rng.uniform(0.6, 1), rng.uniform(0.55, 1))


def random_colour(rng: Random) -> Colour:
    """Return a colour as paint, cloth and print have them: often grey, often vivid."""
    kind = rng.random()
    if kind < 0.3:
        return colorsys.hsv_to_rgb(rng.random(), rng.uniform(0, 0.15), rng.uniform(0.03, 1))
    return colorsys.hsv_to_rgb(rng.random(), rng.uniform(0.6 if kind < 0.7 else 0.1, 1), rng.uniform(0.2, 1))


def to_ink(colour: Colour) -> tuple[int, ...]:
    """Return a colour as OpenCV's drawing calls take it."""
    return tuple(round(255 * min(channel, 1)) for channel in colour)


def _numpy(rng: Random) -> np.random.Generator:
    return np.random.default_rng(rng.getrandbits(64))


def clouds(rng: Random, side: int = 128) -> np.ndarray:
    """Return grey noise that tiles, anywhere from grain to slow blotches."""
    frequency = np.hypot(np.fft.fftfreq(side)[:, None] * rng.choice([1, 1, 1, 6]), np.fft.rfftfreq(side))
    frequency[0, 0] = np.inf
    spectrum = np.exp(2j * np.pi * _numpy(rng).random(frequency.shape)) / frequency ** rng.uniform(0.7, 2.2)
    noise = np.fft.irfft2(spectrum)
    return (128 + 55 * noise / noise.std()).clip(0, 255).astype(np.uint8)


def surface(rng: Random) -> np.ndarray:
    """Return a grey pattern that tiles: noise, stripes, ribs, seams or blocks."""
    image, kind = clouds(rng), rng.randrange(5)
    period = rng.choice([8, 16, 32, 64, 128])
    if kind == 0:
        image = image // 4
        image[:, np.arange(128) % period < period * rng.uniform(0.1, 0.6)] += 190
    elif kind == 1:
        image = image // 3 + 170
        image[::period] = image[:, :: period * rng.choice([1, 2])] = 20
    elif kind == 2:
        cells = _numpy(rng).integers(0, 190, (rng.choice([2, 4, 16]), rng.choice([4, 8, 32])), np.uint8)
        image = image // 4 + cv2.resize(cells, (128, 128), interpolation=cv2.INTER_NEAREST)
    return np.ascontiguousarray(image.T) if rng.random() < 0.5 else image


def truss(rng: Random) -> np.ndarray:
    """Return one bay of a lattice girder, RGBA: chords along its top and bottom, and bracing between them."""
    alpha = np.zeros((64, 64), np.uint8)
    chord, brace = rng.randint(5, 12), rng.randint(3, 7)
    alpha[:chord] = alpha[-chord:] = 255
    bracing = rng.choice(
        [[[(0, 0), (32, 63), (64, 0)]], [[(0, 0), (64, 63)], [(0, 63), (64, 0)]], [[(0, 0), (64, 63), (63, 0)]]]
    )
    cv2.polylines(alpha, [np.array(line) for line in bracing], False, (255,), brace)
    shine = cv2.distanceTransform(alpha, cv2.DIST_L2, 3).clip(0, 3) * 35 + 150
    return np.dstack([shine.astype(np.uint8)] * 3 + [alpha])


def net(rng: Random) -> np.ndarray:
    """Return one mesh of a net, RGBA."""
    image = np.full((32, 32, 4), 255, np.uint8)
    cord = rng.randint(1, 4)
    image[cord:, cord:, 3] = 0
    return image


def marker(rng: Random) -> np.ndarray:
    """Return a grey fiducial or number board."""
    if rng.random() < 0.5:
        cells = rng.choice([4, 6, 14])
        code = np.pad(np.pad(_numpy(rng).integers(0, 2, (cells, cells), np.uint8) * 255, 1), 1, constant_values=255)
        return cv2.resize(code, (64, 64), interpolation=cv2.INTER_NEAREST)
    board = np.full((64, 64), 255, np.uint8)
    return cv2.putText(board, str(rng.randrange(10)), (12, 52), cv2.FONT_HERSHEY_SIMPLEX, 2, (0,), 5)


def decorate(rng: Random, strip: np.ndarray, inks: list[Colour], words: float = 0.35) -> None:
    """Print one motif on an RGB strip that is wider than it is tall: words, checks, chevrons, dots or a band."""
    height, width = strip.shape[:2]
    ink, kind = to_ink(rng.choice(inks)), 0 if rng.random() < words else rng.choice([2, 2, 3, 4, 5])
    y, x = np.ogrid[:height, :width]
    if kind == 0:
        word = "".join(rng.choices(string.ascii_uppercase, k=max(1, int(width / height * rng.uniform(0.7, 2)))))
        stamp = np.zeros((40, 24 * len(word)), np.uint8)
        cv2.putText(
            stamp,
            word,
            (2, 32),
            rng.choice([cv2.FONT_HERSHEY_SIMPLEX, cv2.FONT_HERSHEY_TRIPLEX]),
            1,
            (255,),
            rng.randint(1, 4),
        )
        stamp = np.pad(stamp, [(rng.randint(0, 20),) * 2, (0, 0)])
        strip[cv2.resize(stamp, (width, height)) > 100] = ink
    elif kind == 2:
        cell = max(2, height // rng.randint(1, 5))
        strip[(x // cell + y // cell) % 2 == 0] = ink
    elif kind == 3:
        slant = np.abs(y - height // 2) if rng.random() < 0.5 else y * rng.choice([-1, 0, 1])
        strip[(x + slant) // max(2, int(height * rng.uniform(0.3, 1.5))) % 2 == 0] = ink
    elif kind == 4:
        pitch = max(3, int(height * rng.uniform(0.5, 2)))
        strip[(x % pitch - pitch // 2) ** 2 + (y - height // 2) ** 2 < (height * rng.uniform(0.1, 0.4)) ** 2] = ink
    else:
        inset = int(height * rng.choice([0, 0, 0.2, 0.4]))
        strip[inset : height - inset] = ink


def banner(rng: Random) -> np.ndarray:
    """Return a sponsor's banner, RGB."""
    image = np.full((128, 128, 3), to_ink(random_colour(rng)), np.uint8)
    inks = [random_colour(rng), (1.0, 1.0, 1.0), (0.05, 0.05, 0.05)]
    band = 128 // rng.randint(1, 4)
    for top in range(0, 129 - band, band):
        decorate(rng, image[top : top + band], inks)
    return image


def dead_leaves(rng: Random, side: int = 256) -> np.ndarray:
    """Return a dead-leaves image, RGB: overlapping shapes of every size, with a photograph's statistics."""
    palette = [random_colour(rng) for _ in range(rng.randint(2, 6))]
    image = np.full((side, side, 3), to_ink(palette[0]), np.uint8)
    for _ in range(rng.randint(20, 250)):
        ink = to_ink(scaled(rng.choice(palette), rng.uniform(0.3, 1.4)))
        x, y, size, kind = (
            rng.randrange(side),
            rng.randrange(side),
            min(int(3 / rng.uniform(0.01, 1)), side // 2),
            rng.random(),
        )
        if kind < 0.35:
            cv2.ellipse(image, (x, y), (size, int(size * rng.random()) + 1), rng.uniform(0, 180), 0, 360, ink, -1)
        elif kind < 0.6:
            cv2.rectangle(image, (x, y), (x + rng.randint(1, 2 * size), y + rng.randint(1, 2 * size)), ink, -1)
        elif kind < 0.8:
            corners = [(x + rng.randint(-size, size), y + rng.randint(-size, size)) for _ in range(4)]
            cv2.fillPoly(image, [np.array(corners)], ink)
        else:
            cv2.line(
                image,
                (x, y),
                (x + 6 * rng.randint(-size, size), y + 6 * rng.randint(-size, size)),
                ink,
                rng.randint(1, 3),
            )
    shading = cv2.cvtColor(cv2.resize(clouds(rng), (side, side)) // 2 + 100, cv2.COLOR_GRAY2RGB)
    return cv2.GaussianBlur(cv2.multiply(image, shading, scale=1 / 170), (3, 3), rng.uniform(0.4, 1))
