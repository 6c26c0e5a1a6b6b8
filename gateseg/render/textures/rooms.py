"""Textures for labs, offices and sports halls: floors, ceilings, and what hangs on their walls."""

import math
from random import Random

import cv2
import numpy as np

from gateseg.render.textures import patterns
from gateseg.render.textures.patterns import random_colour, scaled, to_ink

SIDE = 128


def tiles(rng: Random, kind: str) -> np.ndarray:
    """Return four by four tiles, grey: with `grout`, in a `chequer`, or interlocking as `foam` mats are."""
    y, x = np.mgrid[:SIDE, :SIDE]
    cell = SIDE // 4
    if kind == "foam":
        x, y = (x + 2 * (y // 4 % 2)) % SIDE, (y + 2 * (x // 4 % 2)) % SIDE
    row, column = y // cell, x // cell
    spread = rng.choice([4, 12, 60])
    image = np.array([[rng.gauss(190, spread) for _ in range(4)] for _ in range(4)])[row, column]
    if kind == "chequer" or (kind == "foam" and rng.random() < 0.5):
        image = 20.0 + 220 * ((row + column) % 2)
    else:
        joint = 1 if kind == "foam" else rng.randint(1, 3)
        dark = rng.random() < 0.7
        image = np.where((x % cell < joint) | (y % cell < joint), 0 if dark else 255, image if dark else image - 130)
    return (image + 0.12 * (patterns.clouds(rng) - 128.0)).clip(0, 255).astype(np.uint8)


def blinds(rng: Random) -> np.ndarray:
    """Return slats that are let part of the way down, RGBA."""
    image = np.full((64, 64, 4), 255, np.uint8)
    image[::4, :, :3] = 150
    image[1::4, :, 3] = rng.choice([0, 255])
    image[rng.randint(12, 64) :, :, 3] = 0
    return image


def writing(rng: Random) -> np.ndarray:
    """Return a whiteboard or a notice, RGB: lines of scribble and a few boxes."""
    image = np.full((SIDE, SIDE, 3), 240, np.uint8)
    for _ in range(rng.randint(0, 16)):
        x, y, ink = rng.randrange(100), rng.randrange(8, 120), to_ink(scaled(random_colour(rng), 0.6))
        if rng.random() < 0.2:
            cv2.rectangle(image, (x, y), (x + rng.randint(6, 30), y + rng.randint(6, 30)), ink, rng.choice([1, -1]))
        else:
            stroke = [(x + 2 * step, y + rng.randint(-2, 2)) for step in range(rng.randint(4, 25))]
            cv2.polylines(image, [np.array(stroke)], False, ink, 1, cv2.LINE_AA)
    return image


def dial(rng: Random) -> np.ndarray:
    """Return the face of a clock, a fan or a dartboard, grey."""
    image, kind = np.full((64, 64), 240, np.uint8), rng.random()

    def at(turn: float, radius: float) -> tuple[int, int]:
        return round(32 + radius * math.cos(turn * math.tau)), round(32 + radius * math.sin(turn * math.tau))

    for mark in range(12):
        cv2.line(image, at(mark / 12, 24 if kind < 0.6 else 0), at(mark / 12, 30), (20,), 2, cv2.LINE_AA)
    for length in 14, 22:
        if kind < 0.6:
            cv2.line(image, (32, 32), at(rng.random(), length), (20,), 2, cv2.LINE_AA)
        else:
            cv2.circle(image, (32, 32), length, (60,), rng.randint(1, 4), cv2.LINE_AA)
    return image
