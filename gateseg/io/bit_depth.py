"""Sensor data of 8 to 16 bits that is stored in 16, where nothing states how many are in use."""

import numpy as np

FULL_BITS = 16


def bits_used(pixels: np.ndarray) -> int:
    """Return the least of 8, 10, 12, 14 and 16 bits that holds these 16-bit pixels."""
    brightest = int(pixels.max(initial=0))
    # An editor widens 8 bits to 16 by repeating the byte, so all its values are multiples of 257.
    if brightest and not brightest % 257 and not (pixels % 257).any():
        return FULL_BITS
    return next((bits for bits in (8, 10, 12, 14) if brightest < 2**bits), FULL_BITS)


def to_eight_bits(pixels: np.ndarray, bits: int | None = None) -> np.ndarray:
    """Scale pixels of so many bits to uint8. Give the whole recording's `bits`, or a dark frame is brightened."""
    return (pixels >> ((bits or bits_used(pixels)) - 8)).clip(0, 255).astype(np.uint8)
