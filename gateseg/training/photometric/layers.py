"""Drawing random overlays. A layer is (2, H, W) uint8: grey, premultiplied by opacity, and opacity."""

from string import ascii_uppercase, digits

import cv2
import numpy as np
from numpy.random import Generator

from gateseg.core.images import Size, resize

_SCREEN = 640, 480  # layers are drawn at a video's size, and shrunk as its frames are
_READINGS = "#.##V", "##.#V", "##:##", "###", "##", "##.##A", "####MAH", "##%", "#:##:#", "##.#M", "###KM/H", "-##DBM"
_MESSAGES = "ACRO", "ANGL", "AIR", "ARMED", "DISARMED", "LOW BATTERY", "LAND NOW", "RSSI LOW", "CRASH FLIP", "REC"
_FONTS = cv2.FONT_HERSHEY_SIMPLEX, cv2.FONT_HERSHEY_DUPLEX


def _blank() -> np.ndarray:
    return np.zeros(_SCREEN[::-1], np.uint8)


def _layer(grey: np.ndarray, alpha: np.ndarray, size: Size, blur: float) -> np.ndarray:
    return np.stack([cv2.GaussianBlur(resize(plane, size), (0, 0), blur) for plane in (grey, alpha)])


def _text(rng: Generator) -> str:
    kind = rng.random()
    if kind < 0.65:
        return "".join(digits[rng.integers(10)] if mark == "#" else mark for mark in rng.choice(_READINGS))
    return str(rng.choice(_MESSAGES)) if kind < 0.8 else "".join(rng.choice([*ascii_uppercase], rng.integers(3, 10)))


def _draw_instruments(ink: np.ndarray, cell: int, stroke: int, rng: Generator) -> None:
    """Draw some of a crosshair, an artificial horizon and its side bars."""
    x, y = _SCREEN[0] // 2, _SCREEN[1] // 2
    if rng.random() < 0.6:
        if rng.random() < 0.5:
            cv2.circle(ink, (x, y), cell // 3, 255, stroke)
            for side in -1, 1:
                cv2.line(ink, (x + side * cell // 2, y), (x + side * 3 * cell // 2, y), 255, stroke)
        else:
            cv2.drawMarker(ink, (x, y), 255, cv2.MARKER_CROSS, cell, stroke)
    if rng.random() < 0.5:
        slope, pitch, dash = rng.normal(0, 0.3), rng.normal(0, 2 * cell), int(cell * rng.uniform(0.15, 0.5))
        for column in range(-4 * cell, 5 * cell, cell):
            row = int(y + pitch + slope * column)
            cv2.line(ink, (x + column - dash, row), (x + column + dash, row), 255, stroke)
    if rng.random() < 0.35:
        for column in x - 7 * cell, x + 7 * cell:
            for row in range(y - 5 * cell, y + 5 * cell + 1, int(cell * 0.75)):
                cv2.line(ink, (column - cell // 5, row), (column + cell // 5, row), 255, stroke)


def draw_osd(size: Size, rng: Generator) -> np.ndarray:
    """Draw white characters with black outlines on a grid, mostly near the top and the bottom, as Betaflight does."""
    ink, cell, font = _blank(), int(rng.integers(13, 30)), int(rng.choice(_FONTS))
    stroke = 1 + int(cell * rng.uniform(0.03, 0.11))
    columns, rows = _SCREEN[0] // cell, int(_SCREEN[1] / (1.5 * cell))
    for _ in range(rng.integers(3, 13)):
        text = _text(rng)
        row = int(rng.choice([2, 3, rows - 3, rows - 2, rows - 1, int(rng.integers(2, rows))]))
        left = cell * int(rng.choice([2, columns - len(text) - 2, int(rng.integers(columns - len(text)))]))
        base, scale = int(1.5 * cell * row), cell / 24 * (2 if rng.random() < 0.04 else 1)
        pitch = round(24 * scale)
        ink[max(0, base - int(1.3 * pitch)) : base + 3, left : left + pitch * len(text)] = 0
        for index, character in enumerate(text):
            cv2.putText(ink, character, (left + pitch * index, base), font, scale, 255, stroke)
        if rng.random() < 0.3:  # an icon, such as a battery
            cv2.rectangle(ink, (left - cell, base - cell), (left - cell // 3, base), 255, int(rng.choice([-1, stroke])))
    _draw_instruments(ink, cell, stroke, rng)
    outline = int(rng.choice([1, 3, 5, 5]))
    return _layer(ink, cv2.dilate(ink, np.ones((outline, outline), np.uint8)), size, rng.uniform(0.2, 0.6))


def draw_airframe(size: Size, rng: Generator) -> np.ndarray:
    """Draw a pair of rotors, seen nearly edge on: blurred discs or blades, perhaps with ducts and motors."""
    grey, alpha, (width, height) = _blank(), _blank(), _SCREEN

    def sector(
        centre: tuple[int, int], axes: tuple[int, int], *angles: float, shade: float, opacity: float, line: int = -1
    ) -> None:
        for plane, value in (grey, shade * opacity), (alpha, opacity):
            cv2.ellipse(plane, centre, axes, angles[0], angles[1], angles[2], 255 * value, line)

    inset, level = rng.uniform(-0.05, 0.18), rng.uniform(0.6, 1) if rng.random() < 0.8 else rng.uniform(0, 0.2)
    radius, flat, tilt = int(width * rng.uniform(0.14, 0.3)), rng.uniform(0.15, 0.6), rng.uniform(-25, 25)
    shade, dark, disc = rng.uniform(0.05, 0.8), rng.uniform(0.02, 0.2), rng.uniform(0.05, 0.5)
    blades, sweep, duct, motor = rng.choice([0, 2, 3, 3]), rng.uniform(12, 50), rng.random() < 0.35, rng.random() < 0.5
    axes, rim, opacity = (radius, int(radius * flat)), int(rng.integers(6, 24)), rng.uniform(disc, 1)
    for side in -1, 1:
        x, y = int(width * (0.5 + side * (0.5 - inset))), int(height * level)
        sector((x, y), axes, side * tilt, 0, 360, shade=shade, opacity=disc)
        for start in rng.uniform(0, 360) + np.linspace(0, 360, blades, endpoint=False):
            sector((x, y), axes, side * tilt, start, start + sweep, shade=shade, opacity=opacity)
        if duct:
            sector((x, y), axes, side * tilt, 0, 360, shade=shade, opacity=1, line=rim)
        if motor:
            sector((x, y + radius // 5), (radius // 6, radius // 4), side * tilt, 0, 360, shade=dark, opacity=1)
    if rng.random() < 0.3:  # the frame's nose, or a battery
        nose = int(width * rng.uniform(0.08, 0.25)), int(height * rng.uniform(0.1, 0.18))
        sector((width // 2, height * round(level)), nose, 0, 0, 360, shade=dark, opacity=1)
    return _layer(grey, alpha, size, rng.uniform(0.5, 2))


def draw_borders(size: Size, rng: Generator) -> np.ndarray:
    """Draw opaque bars on two or four sides, or all that lies outside an image circle."""
    alpha, (width, height) = _blank() + 255, _SCREEN
    if rng.random() < 0.3:
        axes = int(width * rng.uniform(0.45, 0.56)), int(height * rng.uniform(0.48, 0.7))
        cv2.ellipse(alpha, (width // 2, height // 2), axes, 0, 0, 360, 0, -1)
        return _layer(alpha, alpha, size, rng.uniform(0.6, 3))
    sides = [(1, 0), (0, 1), (1, 0), (0, 1), (0.7, 0.7)][rng.integers(5)]
    left, top = (rng.uniform(0.07, 0.17, 2) * _SCREEN * sides).astype(int)
    alpha[top : height - top, left : width - left] = 0
    return _layer(alpha, alpha, size, rng.uniform(0.2, 0.6))
