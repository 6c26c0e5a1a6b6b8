"""The sRGB transfer curve, and the approximations of it that the renderers use. Blender is sent these constants."""

import numpy as np

from gateseg.core.jit import inlined

DECODE_CUBIC = (0.305306011, 0.682171111, 0.012522878)
"""sRGB to linear as a x^3 + b x^2 + c x. It needs no branch or power, and continues past white for lamps."""
GAMMA = 2.2
"""The curve as a plain power, by which Blender stores a venue's linear textures in bytes."""


def encode(linear: np.ndarray) -> np.ndarray:
    """Return the sRGB values of linear ones, both from 0 to 1."""
    return np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


@inlined
def decode(value: np.float32) -> np.float32:
    """Return the linear value of an sRGB one, by `DECODE_CUBIC`."""
    a, b, c = np.float32(DECODE_CUBIC[0]), np.float32(DECODE_CUBIC[1]), np.float32(DECODE_CUBIC[2])
    return value * ((a * value + b) * value + c)


def invert_decode(linear: float) -> float:
    """Return the value that `decode` turns into a linear one, which may be far above 1."""
    rounded = [float(f"{term:.3g}") for term in DECODE_CUBIC]  # more digits would change every seed's lamps
    return max(np.roots([*rounded, -linear]).real)
