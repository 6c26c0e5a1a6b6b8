"""Shading a packet of rays in a scene whose light is baked. `gateseg_blender.surfaces` builds the same model in Cycles.

A surface is a diffuse layer under a clear coat. The diffuse light is read from the lightmaps, and the coat's reflection
is traced.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gateseg.core.jit import inlined, kernel
from gateseg.geometry.faces import load_plane
from gateseg.geometry.pose import Vector, along, cross, dot, minus
from gateseg.render.bvh import FAR, OFF, PACKET, load_ray
from gateseg.render.pbr_scene import HEAD_ON_REFLECTANCE, MAX_ALBEDO
from gateseg.render.srgb import decode
from gateseg.render.textures.sampling import fetch, load_mapping, texture_coordinates

DIRECT, REFLECTED = 0, 1  # a path's number of bounces

PATHS = np.dtype(
    [
        ("throughput", "f4", PACKET),  # the share of a hit's light that reaches the pixel
        ("bounces", "i4", PACKET),
        ("travelled", "f4", PACKET),  # metres from the camera
        ("slope", "f4", (2, PACKET)),  # of the microfacet that would reflect the ray, in standard deviations
    ],
    align=True,
)
"""The state of the path that each ray of a `RAY_PACKET` continues."""

TILE_SUMS = np.dtype(
    [
        ("light", "f4", (2, 3, PACKET)),  # linear RGB, for DIRECT and REFLECTED paths
        ("coat", "f4", PACKET),  # the clear coat's reflectance
        ("coat_traced", "f4", PACKET),  # the same, of only the rays whose reflection was traced
    ],
    align=True,
)
"""Sums over the rays of each pixel of a tile."""


class Surfaces(NamedTuple):
    """A `PbrScene` of N faces and its `Lightmaps`, packed for the kernels."""

    planes: np.ndarray
    materials: np.ndarray
    finishes: np.ndarray
    samplers: np.ndarray
    texels: np.ndarray
    sky: np.ndarray
    charts: np.ndarray
    light: np.ndarray
    seen: np.ndarray
    """(2 N,): the summed throughput of the rays that have hit each side of each face."""


@inlined
def _light_at(charts: np.ndarray, light: np.ndarray, side: int, u: float, v: float) -> Vector:
    """Sample the lightmap of one side of a face bilinearly."""
    start, across, down = charts[side].first, charts[side].columns, charts[side].rows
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

    Return its new direction, and its weight: the facet's projected area over the surface's.
    """
    tangent = cross(normal, (0.0, 0.6, 0.8) if abs(normal[0]) > 0.5 else (1.0, 0.0, 0.0))
    spread = roughness * roughness / math.sqrt(2 * dot(tangent, tangent))
    facet = along(along(normal, tangent, spread * x), cross(normal, tangent), spread * y)
    bounced = along(way, facet, -2 * dot(way, facet) / dot(facet, facet))
    return bounced, max(dot(way, facet) / dot(way, normal), 0.0) if dot(bounced, normal) > 0 else 0.0


@kernel
def shade(surfaces: Surfaces, rays: Any, paths: Any, sums: Any, angle: float, reflect: bool) -> bool:
    """Add each hit's light to its pixel, and restart the rays that pass or bounce. Return whether there are any.

    `rays`, `paths` and `sums` are a `RAY_PACKET`, `PATHS` and `TILE_SUMS`. `angle` is how wide a ray is, in radians.
    """
    planes, materials, finishes, samplers, texels, sky, charts, light, seen = surfaces
    zero, one, alive = np.float32(0), np.float32(1), False
    for i in range(PACKET):
        distance, weight, bounces = rays.distance[i], paths.throughput[i], np.uint64(paths.bounces[i])
        if distance < 0:
            continue
        rays.distance[i] = OFF
        start, way = load_ray(rays, i)
        if rays.face[i] < 0:
            row = int(math.acos(min(max(way[2], -1), 1)) / math.pi * 0.9999 * sky.shape[0])
            column = int((0.5 - math.atan2(way[1], way[0]) / math.tau * 0.9999) * sky.shape[1])
            for k in range(3):
                sums.light[bounces, k, i] += weight * sky[row, column, k]
            continue

        f = np.uint64(rays.face[i])
        origin, normal, to_u, to_v, _ = load_plane(planes, f)
        point = along(minus(start, origin), way, distance)
        u, v = min(dot(point, to_u), one), min(dot(point, to_v), one)
        cosine = dot(way, normal)
        side = np.uint64(2) * f + np.uint64(cosine > 0)
        seen[side] += weight
        paths.travelled[i] += distance
        material, finish, sampler = materials[f], finishes[f], samplers[f]
        s, t = texture_coordinates(load_mapping(sampler), u, v)
        texel = fetch(texels, sampler, s, t, paths.travelled[i] * angle * sampler.texels_per_metre)
        opacity = finish.opacity * (texel[3] * np.float32(1 / 255) if material.cutout else one)
        slant = one - min(abs(cosine), one)
        fifth = (slant * slant) * (slant * slant) * slant
        coat = finish.gloss * (fifth + np.float32(HEAD_ON_REFLECTANCE) * (one - fifth))  # Schlick's Fresnel term
        emissive = material.emissive > 0
        lit = (one, one, one) if emissive else _light_at(charts, light, side, u, v)
        for k in range(3):
            colour = material.base[k] + material.tint[k] * texel[k] * np.float32(1 / 255)
            colour = decode(colour) * finish.gain[k]
            colour = colour if emissive else min(colour, np.float32(MAX_ALBEDO))
            sums.light[bounces, k, i] += weight * opacity * (one - coat) * colour * lit[k]

        onward, direction = zero, way
        if opacity < np.float32(0.995):
            onward = weight * (one - opacity)
        elif coat > 0 and bounces == DIRECT:
            sums.coat[i] += weight * coat
            if reflect:
                sums.coat_traced[i] += weight * coat
                outward = along((0.0, 0.0, 0.0), normal, -1.0 if cosine > 0 else 1.0)
                bounced, share = _reflect(way, outward, finish.roughness, paths.slope[0, i], paths.slope[1, i])
                direction = np.float32(bounced[0]), np.float32(bounced[1]), np.float32(bounced[2])
                onward, paths.bounces[i] = weight * coat * np.float32(share), REFLECTED
        if onward > 0:
            lift = np.float32(2e-4) if dot(direction, normal) > 0 else np.float32(-2e-4)  # or it meets this face again
            for k in range(3):
                rays.start[k, i] += distance * way[k] + lift * normal[k]
                rays.direction[k, i] = direction[k]
            rays.distance[i], paths.throughput[i], alive = FAR, onward, True
    return alive
