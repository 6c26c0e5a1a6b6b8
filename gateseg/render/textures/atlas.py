"""Mip-mapped textures, packed into one array for the ray caster."""

import math

import cv2
import numpy as np

from gateseg.core.jit import inlined

WHITE = 0  # every atlas starts with this texture


class Atlas:
    """Square RGBA textures that repeat, each known by its number."""

    def __init__(self) -> None:
        self._texels = np.empty(2**16, np.uint32)
        self._used = 0
        self._table = np.empty((0, 2), np.int64)  # each texture's first texel, and log2 of its side
        self.add(np.full((1, 1), 255, np.uint8))

    def add(self, image: np.ndarray, side: int | None = None) -> int:
        """Add a grey, RGB or RGBA image, stretched to a power of two (by default the nearest)."""
        power = round(math.log2(side or max(image.shape[:2])))
        if image.ndim == 2 or image.shape[2] == 3:
            image = cv2.cvtColor(image, cv2.COLOR_GRAY2RGBA if image.ndim == 2 else cv2.COLOR_RGB2RGBA)
        self._table = np.vstack([self._table, [self._used, power]])
        needed = self._used + 4 ** (power + 1) // 3
        if needed > len(self._texels):
            self._texels = np.concatenate([self._texels[: self._used], np.empty(needed, np.uint32)])
        for level in range(power, -1, -1):
            shrinks_a_lot = min(image.shape[:2]) > 2 << level
            image = cv2.resize(
                image, (1 << level,) * 2, interpolation=cv2.INTER_AREA if shrinks_a_lot else cv2.INTER_LINEAR
            )
            self._texels[self._used : self._used + 4**level] = image.view(np.uint32).ravel()
            self._used += 4**level
        return len(self._table) - 1

    def image(self, texture: int) -> np.ndarray:
        """Return a texture at full size, RGBA."""
        start, power = self._table[texture]
        return self._texels[start : start + 4**power].view(np.uint8).reshape(1 << power, 1 << power, 4)

    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the texels and the table that `fetch` takes its `start` and `power` from."""
        return self._texels, self._table


@inlined
def _spread(texel: np.uint32) -> np.uint64:
    """Give each of the four bytes 16 bits (R, B, G, A), so that one multiplication weights them all."""
    wide = np.uint64(texel)
    return (wide | (wide << np.uint64(24))) & np.uint64(0x00FF00FF00FF00FF)


@inlined
def fetch(
    texels: np.ndarray, start: int, power: int, s: float, t: float, footprint: float
) -> tuple[np.float32, np.float32, np.float32, np.float32]:
    """Sample RGBA (0 to 255) bilinearly at (s, t), from the level that suits a footprint in full-size texels."""
    while footprint > np.float32(1.6) and power > 0:
        footprint *= np.float32(0.5)  # type: ignore[assignment]
        start += 1 << (2 * power)
        power -= 1
    wrap, fixed = (1 << power) - 1, np.float32(16 << power)
    x, y = int(s * fixed + np.float32(0.5)) - 8, int(t * fixed + np.float32(0.5)) - 8  # in sixteenths of a texel
    right, down, whole = np.uint64(x & 15), np.uint64(y & 15), np.uint64(16)
    x0, x1 = (x >> 4) & wrap, ((x >> 4) + 1) & wrap
    y0, y1 = start + (((y >> 4) & wrap) << power), start + ((((y >> 4) + 1) & wrap) << power)
    upper = _spread(texels[np.uint64(y0 + x0)]) * (whole - right) + _spread(texels[np.uint64(y0 + x1)]) * right
    lower = _spread(texels[np.uint64(y1 + x0)]) * (whole - right) + _spread(texels[np.uint64(y1 + x1)]) * right
    mixed, unit = np.int64(upper * (whole - down) + lower * down), np.float32(1 / 256)
    return (
        np.float32(mixed & 0xFFFF) * unit,
        np.float32((mixed >> 32) & 0xFFFF) * unit,
        np.float32((mixed >> 16) & 0xFFFF) * unit,
        np.float32((mixed >> 48) & 0xFFFF) * unit,
    )
