"""What a packet of rays brings back from a baked stage. `gateseg_blender.surfaces` tells Cycles the same.

A surface is matt paint under a clear coat. The paint's light is looked up, and the coat's reflection is traced.
"""

import math
from typing import NamedTuple

import numpy as np

from gateseg.core.jit import inlined, kernel
from gateseg.geometry.faces import load_plane
from gateseg.geometry.pose import Vector, along, cross, dot, minus
from gateseg.render.bvh import DIRECTION, DISTANCE, FACE, FAR, OFF, PACKET, START
from gateseg.render.pbr_scene import GAIN, GLOSS, OPACITY, ROUGHNESS
from gateseg.render.scene import BASE, CUTOUT, GLOWS, MAPPING, TEXTURE, TINT
from gateseg.render.textures.atlas import fetch

DECODE = (0.305306011, 0.682171111, 0.012522878)  # sRGB to linear, as a cubic that goes on past white
HEAD_ON_REFLECTANCE, MAX_ALBEDO = 0.04, 0.9

# Rows of a packet's paths: how much a ray counts, where its light goes, how far it has come, and two normal deviates
WEIGHT, BUCKET, TRAVELLED, CHANCE = 0, 1, 2, 3
PATH_ROWS = 5
# Rows of a tile's sums: RGB seen directly and in reflections; the coat's share of all rays, and of those reflected
DIRECT, MIRRORED, COAT, COAT_TRACED = 0, 3, 6, 7
SUM_ROWS = 8


class Surfaces(NamedTuple):
    """A stage and its light, packed for the kernels."""

    planes: np.ndarray
    materials: np.ndarray
    finishes: np.ndarray
    texel_density: np.ndarray
    texels: np.ndarray
    textures: np.ndarray
    sky: np.ndarray
    charts: np.ndarray
    light: np.ndarray
    seen: np.ndarray
    """How many rays have met each side of each face."""


@inlined
def _light_at(charts: np.ndarray, light: np.ndarray, side: int, u: float, v: float) -> Vector:
    start, across, down = charts[side, 0], charts[side, 1], charts[side, 2]
    zero, half, one = np.float32(0), np.float32(0.5), np.float32(1)
    x, y = max(u * np.float32(across) - half, zero), max(v * np.float32(down) - half, zero)
    column, row = int(x), int(y)
    right, below = x - np.float32(column), y - np.float32(row)
    a = np.uint64(start + row * across + column)
    b, step = a + np.uint64(column + 1 < across), np.uint64(across * (row + 1 < down))
    mixed = zero, zero, zero
    mixed = along(mixed, (light[a, 0], light[a, 1], light[a, 2]), (one - right) * (one - below))
    mixed = along(mixed, (light[b, 0], light[b, 1], light[b, 2]), right * (one - below))
    mixed = along(mixed, (light[a + step, 0], light[a + step, 1], light[a + step, 2]), (one - right) * below)
    return along(mixed, (light[b + step, 0], light[b + step, 1], light[b + step, 2]), right * below)


@inlined
def _reflect(way: Vector, normal: Vector, roughness: float, x: float, y: float) -> tuple[Vector, float]:
    """Bounce a ray off a Beckmann microfacet, whose slope is (x, y) standard deviations.

    Return its new direction, and how much of the ray that facet catches.
    """
    tangent = cross(normal, (0.0, 0.6, 0.8) if abs(normal[0]) > 0.5 else (1.0, 0.0, 0.0))
    spread = roughness * roughness / math.sqrt(2 * dot(tangent, tangent))
    facet = along(along(normal, tangent, spread * x), cross(normal, tangent), spread * y)
    bounced = along(way, facet, -2 * dot(way, facet) / dot(facet, facet))
    return bounced, max(dot(way, facet) / dot(way, normal), 0.0) if dot(bounced, normal) > 0 else 0.0


@kernel
def shade(
    surfaces: Surfaces, rays: np.ndarray, paths: np.ndarray, sums: np.ndarray, angle: float, reflect: bool
) -> bool:
    """Add each hit's light to its pixel, and send on the rays that pass or bounce. Return whether there are any.

    `angle` is how wide a ray is, in radians.
    """
    planes, materials, finishes, texel_density, texels, textures, sky, charts, light, seen = surfaces
    zero, one, alive = np.float32(0), np.float32(1), False
    for i in range(PACKET):
        distance, weight, bucket = rays[DISTANCE, i], paths[WEIGHT, i], np.uint64(paths[BUCKET, i])
        if distance < 0:
            continue
        rays[DISTANCE, i] = OFF
        way = rays[DIRECTION, i], rays[DIRECTION + 1, i], rays[DIRECTION + 2, i]
        if rays[FACE, i] < 0:
            row = int(math.acos(min(max(way[2], -1), 1)) / math.pi * 0.9999 * sky.shape[0])
            column = int((0.5 - math.atan2(way[1], way[0]) / math.tau * 0.9999) * sky.shape[1])
            for k in range(3):
                sums[bucket + np.uint64(k), i] += weight * sky[row, column, k]
            continue

        f = np.uint64(rays[FACE, i])
        origin, normal, to_u, to_v, _ = load_plane(planes, f)
        point = along(minus((rays[START, i], rays[START + 1, i], rays[START + 2, i]), origin), way, distance)
        u, v = min(dot(point, to_u), one), min(dot(point, to_v), one)
        cosine = dot(way, normal)
        side = np.uint64(2) * f + np.uint64(cosine > 0)
        seen[side] += weight
        paths[TRAVELLED, i] += distance
        number, m = np.uint64(materials[f, TEXTURE]), MAPPING
        texel = fetch(
            texels,
            textures[number, 0],
            textures[number, 1],
            materials[f, m] * u + materials[f, m + 1] * v + materials[f, m + 2],
            materials[f, m + 3] * u + materials[f, m + 4] * v + materials[f, m + 5],
            paths[TRAVELLED, i] * angle * texel_density[f],
        )
        opacity = finishes[f, OPACITY] * (texel[3] * np.float32(1 / 255) if materials[f, CUTOUT] else one)
        slant = one - min(abs(cosine), one)
        fifth = (slant * slant) * (slant * slant) * slant
        coat = finishes[f, GLOSS] * (fifth + np.float32(HEAD_ON_REFLECTANCE) * (one - fifth))
        glows = materials[f, GLOWS] > 0
        lit = (one, one, one) if glows else _light_at(charts, light, side, u, v)
        for k in range(3):
            colour = materials[f, BASE + k] + materials[f, TINT + k] * texel[k] * np.float32(1 / 255)
            colour *= (np.float32(DECODE[0]) * colour + np.float32(DECODE[1])) * colour + np.float32(DECODE[2])
            colour *= finishes[f, GAIN + k]
            colour = colour if glows else min(colour, np.float32(MAX_ALBEDO))
            sums[bucket + np.uint64(k), i] += weight * opacity * (one - coat) * colour * lit[k]

        onward, direction = zero, way
        if opacity < np.float32(0.995):
            onward = weight * (one - opacity)
        elif coat > 0 and bucket == DIRECT:
            sums[COAT, i] += weight * coat
            if reflect:
                sums[COAT_TRACED, i] += weight * coat
                outward = along((0.0, 0.0, 0.0), normal, -1.0 if cosine > 0 else 1.0)
                bounced, share = _reflect(way, outward, finishes[f, ROUGHNESS], paths[CHANCE, i], paths[CHANCE + 1, i])
                direction = np.float32(bounced[0]), np.float32(bounced[1]), np.float32(bounced[2])
                onward, paths[BUCKET, i] = weight * coat * np.float32(share), MIRRORED
        if onward > 0:
            lift = np.float32(2e-4) if dot(direction, normal) > 0 else np.float32(-2e-4)  # or it meets this face again
            for k in range(3):
                rays[START + k, i] += distance * way[k] + lift * normal[k]
                rays[DIRECTION + k, i] = direction[k]
            rays[DISTANCE, i], paths[WEIGHT, i], alive = FAR, onward, True
    return alive
