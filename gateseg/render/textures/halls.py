"""Textures for the twins' halls: floors, cladding, windows, screens and sponsors' banners."""

from random import Random

import cv2
import numpy as np

from gateseg.render.textures import patterns
from gateseg.render.textures.patterns import Colour, scaled, to_ink, vivid_colour

FLOOR_SIDE = 2048
WORDS = ("DRONE", "RACING", "FPV", "LEAGUE", "AERO", "ROBOTICS", "ROTOR", "OPEN", "CUP", "LAB", "SPEED", "VOLT", "AI")


def _grain(rng: Random, side: int, repeats: int) -> np.ndarray:
    """Return tileable noise with a mean of 0, mostly from -1 to 1."""
    cell = cv2.resize(patterns.clouds(rng), (side // repeats,) * 2, interpolation=cv2.INTER_CUBIC)
    return (np.tile(cell, (repeats, repeats)).astype(np.float32) - 128) / 110


def floor(rng: Random, size: tuple[float, float], colour: Colour, slab: float) -> np.ndarray:
    """Return a whole floor, RGB: slabs of this side, painted zones, lines, tape and scuffs."""
    scale = FLOOR_SIDE / np.array(size)
    image = np.full((FLOOR_SIDE, FLOOR_SIDE, 3), to_ink(colour), np.uint8)

    def anywhere() -> np.ndarray:
        return np.array([rng.random(), rng.random()]) * size

    def pixel(point: np.ndarray) -> list[int]:
        return (point * scale).astype(int).tolist()

    for corner in np.mgrid[0 : size[0] : slab, 0 : size[1] : slab].reshape(2, -1).T:
        cv2.rectangle(image, pixel(corner), pixel(corner + slab), to_ink(scaled(colour, rng.uniform(0.94, 1.06))), -1)
        cv2.rectangle(image, pixel(corner), pixel(corner + slab), to_ink(scaled(colour, 0.7)), 1)
    for _ in range(rng.randint(0, 4)):
        corner, zone = anywhere(), rng.choice([scaled(vivid_colour(rng), 0.55), scaled(colour, 0.6)])
        cv2.rectangle(image, pixel(corner), pixel(corner + anywhere() / 4), to_ink(zone), -1)
    for _ in range(rng.randint(3, 9)):
        ink = to_ink(rng.choice([(0.9, 0.9, 0.88), (0.85, 0.72, 0.15), (0.1, 0.1, 0.1), vivid_colour(rng)]))
        if rng.random() < 0.8:
            cv2.rectangle(image, pixel(anywhere()), pixel(anywhere()), ink, rng.randint(3, 6))
        else:
            cv2.ellipse(image, pixel(anywhere()), pixel(np.full(2, rng.uniform(1, 4))), 0, 0, 360, ink, 4, cv2.LINE_AA)
    for _ in range(rng.randint(20, 90)):
        ink = to_ink(rng.choice([(0.9, 0.9, 0.9), (0.1, 0.1, 0.1), vivid_colour(rng)]))
        cv2.drawMarker(image, pixel(anywhere()), ink, rng.choice([cv2.MARKER_CROSS, cv2.MARKER_TILTED_CROSS]), 16, 2)
    for _ in range(rng.randint(30, 200)):
        start, ink = rng.uniform(0, 360), to_ink(scaled(colour, rng.uniform(0.7, 1.15)))
        radii = pixel(np.full(2, rng.uniform(0.5, 5)))
        cv2.ellipse(image, pixel(anywhere()), radii, 0, start, start + rng.uniform(5, 40), ink, 2, cv2.LINE_AA)
    dirt = 1 + np.sum([rng.uniform(0.03, 0.1) * _grain(rng, FLOOR_SIDE, repeats) for repeats in (1, 4, 16)], 0)
    return cv2.multiply(image, cv2.cvtColor(dirt, cv2.COLOR_GRAY2RGB), dtype=cv2.CV_8U)


def cladding(rng: Random, kind: str) -> np.ndarray:
    """Return 4 m by 4 m of wall or roof, grey, which tiles."""
    image, (y, x) = 0.9 + 0.06 * _grain(rng, 256, 1) + 0.03 * _grain(rng, 256, 4), np.mgrid[:256, :256]
    if kind == "corrugated":
        image *= 0.88 + 0.12 * np.sin(x * np.pi / rng.choice([8, 16])) - 0.2 * (y < 2)
    elif kind == "panels":
        image *= 1 - 0.35 * ((x % rng.choice([32, 64, 128]) < 1) | (y % rng.choice([32, 64, 256]) < 1))
    elif kind == "blocks":
        shifted = (x + 16 * (y // 16)) % 256
        image *= (
            0.85
            + 0.12 * _grain(rng, 256, 8)[y // 16 * 7, shifted // 32 * 9]
            - 0.2 * ((shifted % 32 < 1) | (y % 16 < 1))
        )
    elif kind == "curtain":
        image *= 0.72 + 0.28 * np.sin(x * np.pi / 8 + 2.5 * _grain(rng, 256, 2)[0])
    return (255 * image.clip(0, 1)).astype(np.uint8)


def window(rng: Random) -> np.ndarray:
    """Return panes in a dark frame, RGB, with sky above and something duller below."""
    view = np.linspace([225, 240, 255], scaled((1, 1.02, rng.uniform(0.9, 1.1)), rng.uniform(130, 230)), 128)
    image = (view[:, None] * (0.92 + 0.08 * _grain(rng, 128, 1)[..., None])).clip(0, 255).astype(np.uint8)
    for bars in (
        image[:: 128 // rng.choice([1, 2, 4])],
        image[:, :: 128 // rng.choice([2, 4])],
        image[-2:],
        image[:, -2:],
    ):
        bars[:] = 15
    return cv2.erode(image, np.ones((3, 3), np.uint8))


def sponsor(rng: Random) -> np.ndarray:
    """Return a banner three times as wide as it is tall, RGB: an emblem, a name and small print."""
    ground, ink = rng.sample([(0.93, 0.93, 0.93), (0.07, 0.07, 0.09), scaled(vivid_colour(rng), 0.85)], 2)
    image, accent = np.full((128, 384, 3), to_ink(ground), np.uint8), vivid_colour(rng)
    if rng.random() < 0.5:
        patterns.decorate(rng, image[-rng.randint(10, 24) :], [accent, ink], words=0)
    turns = np.linspace(0, 2 * np.pi, rng.choice([3, 4, 6, 24]), endpoint=False) + rng.random()
    emblem = (np.column_stack([np.cos(turns), np.sin(turns)]) * 34 + 54).astype(np.int32)
    cv2.polylines(image, [emblem], True, to_ink(accent), rng.randint(5, 16), cv2.LINE_AA)
    font = rng.choice([cv2.FONT_HERSHEY_DUPLEX, cv2.FONT_HERSHEY_TRIPLEX]) | rng.choice([0, cv2.FONT_ITALIC])
    for text, baseline, height, weight in (rng.choice(WORDS), 68, 2.0, 5), (" ".join(rng.sample(WORDS, 3)), 96, 0.6, 1):
        scale = min(height, 255 / cv2.getTextSize(text, font, 1, weight)[0][0])
        cv2.putText(image, text, (108, baseline), font, scale, to_ink(ink), weight, cv2.LINE_AA)
    return image


def safety_net(rng: Random) -> np.ndarray:
    """Return one mesh of a net, RGBA, with cords of 2 to 3 mm when the mesh is 10 cm."""
    image = np.full((32, 32, 4), 255, np.uint8)
    image[..., 3] = rng.choice([170, 210, 255])
    image[1:, 1:, 3] = 0
    return image
