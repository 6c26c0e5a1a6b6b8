"""The ray caster: a scene through any lens, with motion blur and rolling shutter, in milliseconds.

Every ray leaves the camera at its own moment of its row's exposure. Rays go in tiles, which keeps the list of faces
short and lets the loops over rays vectorise; a tile gets more rays where it has edges or moves.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gateseg.core.jit import inlined, kernel
from gateseg.geometry.faces import intersect, load_plane
from gateseg.geometry.pose import (
    EXPOSURE,
    POSITION,
    READOUT,
    SPIN,
    VELOCITY,
    Shot,
    Vector,
    along,
    cross,
    dot,
    minus,
    norm,
    row_time,
    vector_at,
)
from gateseg.render.raycast.culling import FACE_BOUNDS, bound_faces, cull
from gateseg.render.scene import Scene
from gateseg.render.textures.sampling import fetch, load_mapping, texture_coordinates
from gateseg.render.tiles import (
    AREA,
    BLOCK,
    TILE,
    Tiles,
    camera_ray,
    camera_tiles,
    frame_pixel,
    load_rotation,
    load_tile,
    pixel_angle,
    to_world,
)

FAR = np.float32(1e6)  # the distance of a ray that hits nothing
EDGE_RAYS = 3  # the fewest rays per pixel in a tile that sees more than one face
_NO_HITS = np.empty((0, 0, 2), np.float32)

# Interleaved gradient noise: neighbouring pixels sample different moments, which turns ghost images into a smear.
_DOWN, _ACROSS = np.divmod(np.arange(AREA), TILE)
_DITHER = (52.9829189 * ((0.06711056 * _ACROSS + 0.00583715 * _DOWN) % 1) % 1).astype(np.float32)

# One record of arrays, since only fixed offsets between them let the compiler vectorise the loops over rays.
TILE_RAYS = np.dtype(
    [
        ("time", "f4", AREA),  # seconds from the shot's time 0
        ("direction", "f4", (3, AREA)),  # in the world
        ("distance", "f4", AREA),  # to the nearest hit so far, in metres
        ("face", "f4", AREA),  # that hit's index in the tile's list of faces, or -1
        ("candidate", "f4", AREA),  # of the face in hand: the distance to it (`_trace`), or 1 if it is hit (`_shade`)
        ("u", "f4", AREA),  # where the ray meets the face in hand
        ("v", "f4", AREA),
        ("s", "f4", AREA),  # the nearest hit's texture coordinates
        ("t", "f4", AREA),
        ("footprint", "f4", AREA),  # the ray's width there, in texels
        ("gain", "f4", (3, AREA)),  # RGB light times tint, which multiplies the texel
        ("colour", "f4", (3, AREA)),  # the sum over the pixel's rays so far, each from 0 to 255
        ("misses", "f4", AREA),  # how many of those rays hit nothing
    ],
    align=True,
)
"""The working state of one ray from each pixel of a tile."""


class _Surfaces(NamedTuple):
    """A `Scene`'s arrays of these names for the faces to be drawn, and its atlas's texels."""

    planes: np.ndarray
    materials: np.ndarray
    samplers: np.ndarray
    lighting: np.ndarray
    texels: np.ndarray


def render(
    scene: Scene,
    shot: Shot,
    rays_per_pixel: int = 5,
    among: np.ndarray | None = None,
    hits: np.ndarray = _NO_HITS,
    clear: np.ndarray | None = None,
) -> np.ndarray:
    """Return the RGB frame of a shot. `rays_per_pixel` is the most that any pixel gets; more smooth a long blur.

    `among` marks the faces that can be in view. `hits`, (H, W, 2), is filled with how far each pixel's last ray went,
    and the number of the face that it met: FAR and -1 for none. `clear`, (H, W) uint8, is filled with the share of
    each pixel's rays that hit nothing, out of 255, for compositing. It is 0 outside the lens's image circle.
    """
    tiles, height = camera_tiles(shot.camera), shot.camera.height
    chosen = np.arange(len(scene.faces)) if among is None else np.flatnonzero(among)
    # Solid faces first: a cutout behind one then needs no texture read.
    chosen = chosen[np.argsort(scene.materials["cutout"][chosen], kind="stable")]
    faces, planes, materials, samplers, lighting = (
        rows.take(chosen, 0) for rows in (scene.faces, scene.planes, scene.materials, scene.samplers, scene.lighting)
    )
    surfaces = _Surfaces(planes, materials, samplers, lighting, scene.atlas.texels)
    frame = np.zeros((*tiles.padded_shape, 3), np.uint8)
    hits[..., 0], hits[..., 1] = FAR, -1
    misses = np.zeros((0, 0) if clear is None else tiles.padded_shape, np.uint8)
    _render(frame, hits, misses, tiles, height, shot.motion, faces, chosen, surfaces, rays_per_pixel)
    if clear is not None:
        clear[:] = misses[:height, : shot.camera.width]
    return np.ascontiguousarray(frame[:height, : shot.camera.width])


@kernel
def _render(
    frame: np.ndarray,
    hits: np.ndarray,
    misses: np.ndarray,
    tiles: Tiles,
    height: int,
    motion: np.ndarray,
    faces: np.ndarray,
    numbers: np.ndarray,
    surfaces: _Surfaces,
    most_rays: int,
) -> None:
    """Cull the faces for each block and then each tile, and trace the tile."""
    rotation, spin, velocity = load_rotation(motion), vector_at(motion, SPIN), vector_at(motion, VELOCITY)
    exposure, readout = motion[EXPOSURE], motion[READOUT]
    turn_rate, speed = norm(spin), norm(velocity)
    block_time, tile_time = (exposure + readout * TILE * BLOCK / height) / 2, (exposure + readout * TILE / height) / 2
    bounds = np.empty(len(faces), FACE_BOUNDS)
    order = np.arange(len(faces))
    in_block, in_tile = np.empty_like(order), np.empty_like(order)
    scratch = np.zeros(1, TILE_RAYS)  # made here, since numba aligns it for vector loads and NumPy does not
    motion32 = motion.astype(np.float32)
    planes = surfaces.planes
    composited = len(misses) > 0  # a lone face then has an edge too, against what will be put behind it

    for block_row in range(tiles.block_cones.shape[0]):
        time = row_time(readout, (block_row + 0.5) * TILE * BLOCK - 0.5, height)
        eye = along(vector_at(motion, POSITION), velocity, time)
        bound_faces(faces, eye, speed * block_time, bounds)
        for block_column in range(tiles.block_cones.shape[1]):
            cone = tiles.block_cones[block_row, block_column]
            axis = to_world(rotation, spin, vector_at(cone, 0), time)
            near = cull(bounds, order, len(order), axis, cone[3] + turn_rate * block_time, in_block)
            for tile in range(BLOCK * BLOCK):
                row, column = block_row * BLOCK + tile // BLOCK, block_column * BLOCK + tile % BLOCK
                cone, steps = tiles.cones[row, column], tiles.steps[row, column]
                axis = to_world(rotation, spin, vector_at(cone, 0), row_time(readout, (row + 0.5) * TILE - 0.5, height))
                count = cull(bounds, in_block, near, axis, cone[3] + turn_rate * tile_time, in_tile)
                if count == 0:
                    for i in range(AREA if composited else 0):
                        misses[frame_pixel(row, column, i)] = np.uint8(255 * tiles.rays[row, column, 3, i])
                    continue
                pixel = pixel_angle(steps)
                if pixel == 0:  # the lens reaches only one row, column or pixel of this tile, or none
                    if not tiles.rays[row, column, 3].any():
                        continue
                    across, down = vector_at(steps[0], 0), vector_at(steps[1], 0)
                    pixel = max(math.sqrt(dot(across, across) + dot(down, down)), 1e-4)

                blur = 0.0  # the longest streak in the tile, in pixels
                for k in range(count):
                    origin, normal = load_plane(planes, in_tile[k])[:2]
                    gap = abs(dot(origin, normal) - dot(eye, normal)) / (abs(dot(axis, normal)) + cone[3])
                    sideways = along(velocity, axis, -dot(velocity, axis))
                    flow = along(cross(spin, axis), sideways, 1 / max(gap, bounds[in_tile[k]].nearest))
                    blur = max(blur, norm(flow) * exposure / pixel)
                has_edges = count > 1 or composited
                rays = min(max(int(blur + 1), EDGE_RAYS) if has_edges else max(int(blur / 1.5 + 0.7), 1), most_rays)

                work = scratch[0]  # taken inside the loop: a record alone does not keep its array alive
                for k in range(3):
                    for i in range(AREA):
                        work.colour[k, i] = work.misses[i] = 0
                width = np.float32(pixel * max(1 / math.sqrt(rays), math.sqrt(blur / rays)))
                for ray in range(rays):
                    _start(work, tiles.rays[row, column], steps, motion32, row * TILE, height, ray, rays)
                    _trace(work, in_tile, count, surfaces, motion32, width, np.float32(ray / rays))
                    _shade(work, in_tile, count, surfaces, motion32, width)
                    for i in range(AREA):
                        work.misses[i] += np.float32(work.face[i] < 0)
                for i in range(AREA):
                    weight = tiles.rays[row, column, 3, i] / np.float32(rays)
                    y, x = frame_pixel(row, column, i)
                    for k in range(3):
                        value = min(max(work.colour[k, i] * weight + np.float32(0.5), np.float32(0)), np.float32(255))
                        frame[y, x, k] = np.uint8(value)
                    if composited:
                        misses[y, x] = np.uint8(255 * work.misses[i] * weight + 0.5)
                _record_hits(hits, row * TILE, column * TILE, work, in_tile, numbers)


@kernel
def _record_hits(hits: np.ndarray, top: int, left: int, work: Any, faces: np.ndarray, numbers: np.ndarray) -> None:
    for y in range(top, min(top + TILE, hits.shape[0])):
        for x in range(left, min(left + TILE, hits.shape[1])):
            i = (y - top) * TILE + x - left
            if work.face[i] >= 0:
                hits[y, x, 0], hits[y, x, 1] = work.distance[i], numbers[faces[int(work.face[i])]]


@kernel
def _start(
    work: Any,
    pixels: np.ndarray,
    steps: np.ndarray,
    motion: np.ndarray,
    top: int,
    height: int,
    ray: int,
    rays: int,
) -> None:
    """Give each pixel's `ray`-th ray its time and its direction in the world."""
    stride = int(rays * 0.382 + 0.5)  # a golden-ratio lattice over the pixel, centred on it
    while math.gcd(stride, rays) != 1:
        stride += 1
    x, y = np.float32((ray + 0.5) / rays - 0.5), np.float32(((ray * stride + rays // 2) % rays + 0.5) / rays - 0.5)
    tile, phase = load_tile(steps, motion, top, height), np.float32(ray / rays)
    blurs = np.float32(rays > 1)  # a lone ray leaves at mid-exposure
    for i in range(AREA):
        moment = phase + _DITHER[i]
        moment -= np.float32(1.5) if moment >= np.float32(1) else np.float32(0.5)
        work.time[i], direction = camera_ray(tile, pixels, i, blurs * moment, x, y)
        work.direction[0, i], work.direction[1, i], work.direction[2, i] = direction
        work.distance[i], work.face[i] = FAR, np.float32(-1)


@inlined
def _direction(work: Any, i: int) -> Vector:
    return work.direction[0, i], work.direction[1, i], work.direction[2, i]


@inlined
def _load_texturing(planes: np.ndarray, samplers: np.ndarray, f: int, width: float) -> Any:
    """Read what `_on_texture` needs of a face into a tuple, which stays in registers. `width` is in radians."""
    return load_plane(planes, f)[1], load_mapping(samplers[f]), width * samplers[f].texels_per_metre


@inlined
def _on_texture(texturing: Any, direction: Vector, distance: float, u: float, v: float) -> Vector:
    """Return a hit's texture coordinates, and its ray's width there in texels."""
    normal, mapping, texels_at_a_metre = texturing
    slant = np.sqrt(abs(dot(direction, normal)) + np.float32(0.01))
    s, t = texture_coordinates(mapping, u, v)
    return s, t, distance * texels_at_a_metre / slant


@kernel
def _trace(
    work: Any,
    faces: np.ndarray,
    count: int,
    surfaces: _Surfaces,
    motion: np.ndarray,
    width: float,
    phase: float,
) -> None:
    """Find each ray's nearest hit: its distance, and its face's index in `faces`. A ray is `width` radians wide."""
    position, velocity = vector_at(motion, POSITION), vector_at(motion, VELOCITY)
    planes, materials, samplers, _, texels = surfaces
    for k in range(count):
        f = faces[k]
        plane = load_plane(planes, f)
        for i in range(AREA):
            start, direction = along(position, velocity, work.time[i]), _direction(work, i)
            hit, distance, work.u[i], work.v[i] = intersect(plane, start, direction)
            work.candidate[i] = distance if hit else FAR
        if materials[f].cutout:  # stochastic transparency: a ray passes with probability 1 - alpha
            texturing = _load_texturing(planes, samplers, f, width)
            for i in range(AREA):
                if work.candidate[i] < work.distance[i]:
                    direction = _direction(work, i)
                    s, t, footprint = _on_texture(texturing, direction, work.candidate[i], work.u[i], work.v[i])
                    alpha = fetch(texels, samplers[f], s, t, footprint)[3]
                    threshold = phase + _DITHER[AREA - 1 - i]
                    if alpha <= np.float32(255) * (threshold - np.floor(threshold)):
                        work.candidate[i] = FAR
        # Here and in `_shade`, a 0-or-1 factor replaces `if`, which compiles to a masked store that is slow on AMD.
        for i in range(AREA):
            nearer = np.float32(work.candidate[i] < work.distance[i])
            work.face[i] += nearer * (np.float32(k) - work.face[i])
            work.distance[i] = np.fmin(work.distance[i], work.candidate[i])


@kernel
def _shade(
    work: Any,
    faces: np.ndarray,
    count: int,
    surfaces: _Surfaces,
    motion: np.ndarray,
    width: float,
) -> None:
    """Add each ray's colour to its pixel. All but the texture reads is done a face at a time, which vectorises."""
    position, velocity = vector_at(motion, POSITION), vector_at(motion, VELOCITY)
    planes, materials, samplers, lighting, texels = surfaces
    for i in range(AREA):
        work.s[i] = work.t[i] = work.footprint[i] = work.gain[0, i] = work.gain[1, i] = work.gain[2, i] = 0
    for k in range(count):
        f, hits = faces[k], 0
        for i in range(AREA):
            hits += work.face[i] == np.float32(k)
        if not hits:
            continue
        origin, _, to_u, to_v, _ = load_plane(planes, f)
        texturing, offset = _load_texturing(planes, samplers, f, width), minus(position, origin)
        for i in range(AREA):
            direction, own = _direction(work, i), np.float32(work.face[i] == np.float32(k))
            point = along(along(offset, velocity, work.time[i]), direction, work.distance[i])
            u, v = dot(point, to_u), dot(point, to_v)
            s, t, footprint = _on_texture(texturing, direction, work.distance[i], u, v)
            work.candidate[i], work.u[i], work.v[i] = own, u, v
            work.s[i] += own * s
            work.t[i] += own * t
            work.footprint[i] += own * footprint
        for channel in range(3):
            lit = lighting[f]
            level, by_u, by_v = lit.at_origin[channel], lit.per_u[channel], lit.per_v[channel]
            tint, base = materials[f].tint[channel], materials[f].base[channel] * np.float32(255)
            for i in range(AREA):
                light = work.candidate[i] * (level + by_u * work.u[i] + by_v * work.v[i])
                work.gain[channel, i] += light * tint
                work.colour[channel, i] += light * base
    for i in range(AREA):
        if work.face[i] >= 0:
            hit = np.uint64(faces[np.uint64(work.face[i])])
            texel = fetch(texels, samplers[hit], work.s[i], work.t[i], work.footprint[i])
            for channel in range(3):
                work.colour[channel, i] += work.gain[channel, i] * texel[channel]
