"""Reading a face's texture at a ray's hit, for both renderers."""

from typing import Any

import numpy as np

from gateseg.core.jit import inlined
from gateseg.render.textures.atlas import Atlas

SAMPLER = np.dtype(
    [
        ("start", "i8"),  # the texture's first index in `Atlas.texels`
        ("power", "i8"),  # log2 of its side
        ("mapping", "f4", 6),  # 2x3, from the face's (u, v, 1) to texture coordinates, which it keeps positive
        ("texels_per_metre", "f4"),
    ],
    align=True,
)


def face_samplers(materials: np.ndarray, planes: np.ndarray, atlas: Atlas) -> np.ndarray:
    """Return how each face reads its texture, (N,) of `SAMPLER`."""
    samplers = np.zeros(len(materials), SAMPLER)
    samplers["start"], samplers["power"] = atlas.locate(materials["texture"].astype(int))
    mappings = materials["mapping"].reshape(-1, 2, 3).copy()
    mappings[..., 2] += np.ceil(np.abs(mappings).sum(-1))  # `fetch` rounds positive numbers only
    gradients = mappings[..., :2] @ planes[:, 6:12].reshape(-1, 2, 3)  # of u and v, as `to_planes` stores them
    samplers["mapping"] = mappings.reshape(-1, 6)
    samplers["texels_per_metre"] = np.sqrt(np.linalg.norm(gradients, axis=-1).prod(-1)) * (1 << samplers["power"])
    return samplers


@inlined
def load_mapping(sampler: Any) -> Any:
    """Read a sampler's mapping into a tuple, so that a loop over rays keeps it in registers."""
    m = sampler.mapping
    return (m[0], m[1], m[2]), (m[3], m[4], m[5])


@inlined
def texture_coordinates(mapping: Any, u: float, v: float) -> tuple[float, float]:
    """Return the (s, t) of a face's point (u, v). `mapping` is from `load_mapping`."""
    to_s, to_t = mapping
    return to_s[0] * u + to_s[1] * v + to_s[2], to_t[0] * u + to_t[1] * v + to_t[2]


@inlined
def _widen(texel: np.uint32) -> np.uint64:
    """Give each of the four bytes 16 bits (R, B, G, A), so that one multiplication weights them all."""
    wide = np.uint64(texel)
    return (wide | (wide << np.uint64(24))) & np.uint64(0x00FF00FF00FF00FF)


@inlined
def fetch(
    texels: np.ndarray, sampler: Any, s: float, t: float, footprint: float
) -> tuple[np.float32, np.float32, np.float32, np.float32]:
    """Sample RGBA (0 to 255) bilinearly at (s, t), from the mip level that suits a footprint in full-size texels."""
    start, power = sampler.start, sampler.power
    while footprint > np.float32(1.6) and power > 0:
        footprint *= np.float32(0.5)  # type: ignore[assignment]
        start += 1 << (2 * power)
        power -= 1
    wrap, fixed = (1 << power) - 1, np.float32(16 << power)
    x, y = int(s * fixed + np.float32(0.5)) - 8, int(t * fixed + np.float32(0.5)) - 8  # in sixteenths of a texel
    right, down, whole = np.uint64(x & 15), np.uint64(y & 15), np.uint64(16)
    x0, x1 = (x >> 4) & wrap, ((x >> 4) + 1) & wrap
    y0, y1 = start + (((y >> 4) & wrap) << power), start + ((((y >> 4) + 1) & wrap) << power)
    upper = _widen(texels[np.uint64(y0 + x0)]) * (whole - right) + _widen(texels[np.uint64(y0 + x1)]) * right
    lower = _widen(texels[np.uint64(y1 + x0)]) * (whole - right) + _widen(texels[np.uint64(y1 + x1)]) * right
    mixed, unit = np.int64(upper * (whole - down) + lower * down), np.float32(1 / 256)
    return (
        np.float32(mixed & 0xFFFF) * unit,
        np.float32((mixed >> 32) & 0xFFFF) * unit,
        np.float32((mixed >> 16) & 0xFFFF) * unit,
        np.float32((mixed >> 48) & 0xFFFF) * unit,
    )
