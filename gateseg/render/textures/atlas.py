"""Mip-mapped textures, packed into one array for the renderers."""

import math

import cv2
import numpy as np

WHITE = 0  # every atlas starts with this texture


class Atlas:
    """Square RGBA textures that repeat, each known by its number."""

    def __init__(self) -> None:
        self.texels = np.empty(2**16, np.uint32)  # RGBA; each texture's mip levels follow it, largest first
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
        if needed > len(self.texels):
            self.texels = np.concatenate([self.texels[: self._used], np.empty(needed, np.uint32)])
        for level in range(power, -1, -1):
            shrinks_a_lot = min(image.shape[:2]) > 2 << level
            image = cv2.resize(
                image, (1 << level,) * 2, interpolation=cv2.INTER_AREA if shrinks_a_lot else cv2.INTER_LINEAR
            )
            self.texels[self._used : self._used + 4**level] = image.view(np.uint32).ravel()
            self._used += 4**level
        return len(self._table) - 1

    def image(self, texture: int) -> np.ndarray:
        """Return a texture at full size, RGBA."""
        start, power = self._table[texture]
        return self.texels[start : start + 4**power].view(np.uint8).reshape(1 << power, 1 << power, 4)

    def locate(self, textures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each texture's first index in `texels`, and log2 of its side."""
        starts, powers = self._table[textures].T
        return starts, powers
