"""The ray caster: a scene through any lens, with motion blur and rolling shutter, in milliseconds.

Every ray leaves the camera at its own moment of its row's exposure. Rays go in tiles, which keeps the list of faces
short and lets the loops over rays vectorise; a tile gets more rays where it has edges or moves.
"""

import math
from typing import Any

import numpy as np

from gateseg.core.jit import inlined, kernel
from gateseg.geometry.faces import intersect, load_plane
from gateseg.geometry.pose import (
    EXPOSURE,
    POSITION,
    READOUT,
    ROTATION,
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
    turn,
    vector_at,
)
from gateseg.render.raycast.culling import NEAREST, OUTLOOK_SIZE, cull, look_at_faces
from gateseg.render.scene import CUTOUT, TEXTURE, Scene
from gateseg.render.textures.atlas import fetch
from gateseg.render.tiles import AREA, BLOCK, TILE, Tiles, aim, camera_tiles, load_tile

FAR = np.float32(1e6)  # the distance of a ray that hits nothing
EDGE_RAYS = 3  # a pixel, at least, where faces meet
_NO_HITS = np.empty((0, 0, 2), np.float32)

# Interleaved gradient noise: neighbouring pixels sample different moments, which turns ghost images into a smear.
_DOWN, _ACROSS = np.divmod(np.arange(AREA), TILE)
_DITHER = (52.9829189 * ((0.06711056 * _ACROSS + 0.00583715 * _DOWN) % 1) % 1).astype(np.float32)

# Offsets in the per-ray work array. It is flat because only fixed offsets let the compiler vectorise across its rows.
TIME, DX, DY, DZ, DISTANCE, PLACE, TRIED, TRIED_U, TRIED_V, S, T, SPREAD = range(0, 12 * AREA, AREA)
GAIN, COLOUR, WORK_SIZE = 12 * AREA, 15 * AREA, 18 * AREA  # three rows each
# Columns of the per-face paint array: texture mapping, then tint and base, then lighting
START, POWER, DENSITY, PAINT_MAPPING, PAINT_TINT, PAINT_BASE, PAINT_LIGHT = 0, 1, 0, 1, 7, 10, 13


def render(
    scene: Scene, shot: Shot, rays_per_pixel: int = 5, among: np.ndarray | None = None, hits: np.ndarray = _NO_HITS
) -> np.ndarray:
    """Return the RGB frame of a shot. `rays_per_pixel` is the most that any pixel gets; more smooth a long blur.

    `among` marks the faces that can be in view. `hits`, (H, W, 2), is filled with how far each pixel's last ray went,
    and the number of the face that it met: FAR and -1 for none.
    """
    (texels, table), tiles = scene.atlas.arrays(), camera_tiles(shot.camera)
    chosen = np.arange(len(scene.faces)) if among is None else np.flatnonzero(among)
    # Solid faces first, since they spare the cutouts their texture reads
    chosen = chosen[np.argsort(scene.materials[chosen, CUTOUT], kind="stable")]
    cutout, textures = scene.materials[chosen, CUTOUT] > 0, table[scene.materials[chosen, TEXTURE].astype(int)]
    faces, planes, paint = (rows.take(chosen, 0) for rows in (scene.faces, scene.planes, scene.paint))
    frame = np.zeros((tiles.rays.shape[0] * TILE, tiles.rays.shape[1] * TILE, 3), np.uint8)
    hits[..., 0], hits[..., 1] = FAR, -1
    surfaces = planes, cutout, paint, textures, texels
    _render(frame, hits, tiles, shot.camera.height, shot.motion, faces, chosen, surfaces, rays_per_pixel)
    return np.ascontiguousarray(frame[: shot.camera.height, : shot.camera.width])


@inlined
def _to_world(motion: np.ndarray, vector: Vector) -> Vector:
    r = ROTATION
    return (
        dot(vector_at(motion, r), vector),
        dot(vector_at(motion, r + 3), vector),
        dot(vector_at(motion, r + 6), vector),
    )


@kernel
def _render(
    frame: np.ndarray,
    hits: np.ndarray,
    tiles: Tiles,
    height: int,
    motion: np.ndarray,
    faces: np.ndarray,
    numbers: np.ndarray,
    surfaces: tuple[np.ndarray, ...],
    most_rays: int,
) -> None:
    spin, velocity = vector_at(motion, SPIN), vector_at(motion, VELOCITY)
    exposure, readout = motion[EXPOSURE], motion[READOUT]
    turn_rate, speed = norm(spin), norm(velocity)
    block_time, tile_time = (exposure + readout * TILE * BLOCK / height) / 2, (exposure + readout * TILE / height) / 2
    outlook = np.empty((len(faces), OUTLOOK_SIZE), np.float32)
    order = np.arange(len(faces))
    in_block, in_tile = np.empty_like(order), np.empty_like(order)
    work = np.zeros(WORK_SIZE, np.float32)
    motion32 = motion.astype(np.float32)
    planes = surfaces[0]

    for block_row in range(tiles.block_cones.shape[0]):
        time = row_time(readout, (block_row + 0.5) * TILE * BLOCK - 0.5, height)
        eye = along(vector_at(motion, POSITION), velocity, time)
        look_at_faces(faces, eye, speed * block_time, outlook)
        for block_column in range(tiles.block_cones.shape[1]):
            cone = tiles.block_cones[block_row, block_column]
            axis = turn(_to_world(motion, vector_at(cone, 0)), spin, time)
            near = cull(outlook, order, len(order), axis, cone[3] + turn_rate * block_time, in_block)
            for tile in range(BLOCK * BLOCK):
                row, column = block_row * BLOCK + tile // BLOCK, block_column * BLOCK + tile % BLOCK
                cone, steps = tiles.cones[row, column], tiles.steps[row, column]
                axis = turn(
                    _to_world(motion, vector_at(cone, 0)), spin, row_time(readout, (row + 0.5) * TILE - 0.5, height)
                )
                count = cull(outlook, in_block, near, axis, cone[3] + turn_rate * tile_time, in_tile)
                across, down = vector_at(steps[0], 0), vector_at(steps[1], 0)
                if count == 0:
                    continue
                pixel = math.sqrt(math.sqrt(dot(across, across) * dot(down, down)))
                if pixel == 0:  # the lens reaches only one row, column or pixel of this tile, or none
                    if not tiles.rays[row, column, 3].any():
                        continue
                    pixel = max(math.sqrt(dot(across, across) + dot(down, down)), 1e-4)

                blur = 0.0  # the longest streak in the tile, in pixels
                for k in range(count):
                    origin, normal = load_plane(planes, in_tile[k])[:2]
                    gap = abs(dot(origin, normal) - dot(eye, normal)) / (abs(dot(axis, normal)) + cone[3])
                    sideways = along(velocity, axis, -dot(velocity, axis))
                    flow = along(cross(spin, axis), sideways, 1 / max(gap, outlook[in_tile[k], NEAREST]))
                    blur = max(blur, norm(flow) * exposure / pixel)
                rays = min(max(int(blur + 1), EDGE_RAYS) if count > 1 else max(int(blur / 1.5 + 0.7), 1), most_rays)

                work[COLOUR:] = 0
                footprint = np.float32(pixel * max(1 / math.sqrt(rays), math.sqrt(blur / rays)))
                for ray in range(rays):
                    _start(work, tiles.rays[row, column], steps, motion32, row * TILE, height, ray, rays)
                    _trace(work, in_tile, count, surfaces, motion32, footprint, np.float32(ray / rays))
                    _shade(work, in_tile, count, surfaces, motion32, footprint)
                for i in range(AREA):
                    weight = tiles.rays[row, column, 3, i] / np.float32(rays)
                    for k in range(3):
                        value = min(
                            max(work[COLOUR + k * AREA + i] * weight + np.float32(0.5), np.float32(0)), np.float32(255)
                        )
                        frame[row * TILE + i // TILE, column * TILE + i % TILE, k] = np.uint8(value)
                _record(hits, row * TILE, column * TILE, work, in_tile, numbers)


@kernel
def _record(hits: np.ndarray, top: int, left: int, work: np.ndarray, faces: np.ndarray, numbers: np.ndarray) -> None:
    for y in range(top, min(top + TILE, hits.shape[0])):
        for x in range(left, min(left + TILE, hits.shape[1])):
            i = (y - top) * TILE + x - left
            if work[PLACE + i] >= 0:
                hits[y, x, 0], hits[y, x, 1] = work[DISTANCE + i], numbers[faces[int(work[PLACE + i])]]


@kernel
def _start(
    work: np.ndarray,
    pixels: np.ndarray,
    steps: np.ndarray,
    motion: np.ndarray,
    top: int,
    height: int,
    ray: int,
    rays: int,
) -> None:
    """Give each pixel's `ray`-th ray its moment and its direction in the world."""
    stride = int(rays * 0.382 + 0.5)  # a lattice over the pixel, centred on it
    while math.gcd(stride, rays) != 1:
        stride += 1
    x, y = np.float32((ray + 0.5) / rays - 0.5), np.float32(((ray * stride + rays // 2) % rays + 0.5) / rays - 0.5)
    tile, phase = load_tile(steps, motion, top, height), np.float32(ray / rays)
    blurs = np.float32(rays > 1)  # a lone ray leaves at mid-exposure
    for i in range(AREA):
        moment = phase + _DITHER[i]
        moment -= np.float32(1.5) if moment >= np.float32(1) else np.float32(0.5)
        work[TIME + i], (work[DX + i], work[DY + i], work[DZ + i]) = aim(tile, pixels, i, blurs * moment, x, y)
        work[DISTANCE + i], work[PLACE + i] = FAR, np.float32(-1)


@inlined
def _layout(planes: np.ndarray, paint: np.ndarray, f: int, footprint: float) -> Any:
    """Read what `_on_texture` needs of a face into a tuple, which stays in registers."""
    m = PAINT_MAPPING
    to_s, to_t = (paint[f, m], paint[f, m + 1], paint[f, m + 2]), (paint[f, m + 3], paint[f, m + 4], paint[f, m + 5])
    return load_plane(planes, f)[1], to_s, to_t, footprint * paint[f, DENSITY]


@inlined
def _on_texture(layout: Any, direction: Vector, distance: float, u: float, v: float) -> Vector:
    """Return a hit's texture coordinates, and how many texels its ray covers there."""
    normal, to_s, to_t, spread = layout
    slant = np.sqrt(abs(dot(direction, normal)) + np.float32(0.01))
    return to_s[0] * u + to_s[1] * v + to_s[2], to_t[0] * u + to_t[1] * v + to_t[2], distance * spread / slant


@kernel
def _trace(
    work: np.ndarray,
    faces: np.ndarray,
    count: int,
    surfaces: tuple[np.ndarray, ...],
    motion: np.ndarray,
    footprint: float,
    phase: float,
) -> None:
    """Find each ray's nearest hit: its distance, and its face's place in `faces`."""
    position, velocity = vector_at(motion, POSITION), vector_at(motion, VELOCITY)
    planes, cutout, paint, textures, texels = surfaces
    for k in range(count):
        f = faces[k]
        plane = load_plane(planes, f)
        for i in range(AREA):
            start, direction = along(position, velocity, work[TIME + i]), (work[DX + i], work[DY + i], work[DZ + i])
            hit, distance, work[TRIED_U + i], work[TRIED_V + i] = intersect(plane, start, direction)
            work[TRIED + i] = distance if hit else FAR
        if cutout[f]:
            layout = _layout(planes, paint, f, footprint)
            for i in range(AREA):
                if work[TRIED + i] < work[DISTANCE + i]:
                    direction = work[DX + i], work[DY + i], work[DZ + i]
                    s, t, spread = _on_texture(layout, direction, work[TRIED + i], work[TRIED_U + i], work[TRIED_V + i])
                    alpha = fetch(texels, textures[f, START], textures[f, POWER], s, t, spread)[3]
                    chance = phase + _DITHER[AREA - 1 - i]
                    if alpha <= np.float32(255) * (chance - np.floor(chance)):
                        work[TRIED + i] = FAR
        # Here and in `_shade`, "if it is this face" is arithmetic: a choice compiles to a masked store, slow on AMD.
        for i in range(AREA):
            nearer = np.float32(work[TRIED + i] < work[DISTANCE + i])
            work[PLACE + i] += nearer * (np.float32(k) - work[PLACE + i])
            work[DISTANCE + i] = np.fmin(work[DISTANCE + i], work[TRIED + i])


@kernel
def _shade(
    work: np.ndarray,
    faces: np.ndarray,
    count: int,
    surfaces: tuple[np.ndarray, ...],
    motion: np.ndarray,
    footprint: float,
) -> None:
    """Add each ray's colour to its pixel. All but the texture reads is done a face at a time, which vectorises."""
    position, velocity = vector_at(motion, POSITION), vector_at(motion, VELOCITY)
    planes, _, paint, textures, texels = surfaces
    for i in range(S, COLOUR):
        work[i] = 0
    for k in range(count):
        f, hits = faces[k], 0
        for i in range(AREA):
            hits += work[PLACE + i] == np.float32(k)
        if not hits:
            continue
        origin, _, to_u, to_v, _ = load_plane(planes, f)
        layout, offset = _layout(planes, paint, f, footprint), minus(position, origin)
        for i in range(AREA):
            direction, own = (work[DX + i], work[DY + i], work[DZ + i]), np.float32(work[PLACE + i] == np.float32(k))
            point = along(along(offset, velocity, work[TIME + i]), direction, work[DISTANCE + i])
            u, v = dot(point, to_u), dot(point, to_v)
            s, t, spread = _on_texture(layout, direction, work[DISTANCE + i], u, v)
            work[TRIED + i], work[TRIED_U + i], work[TRIED_V + i] = own, u, v
            work[S + i] += own * s
            work[T + i] += own * t
            work[SPREAD + i] += own * spread
        for channel in range(3):
            at, row = PAINT_LIGHT + channel, channel * AREA
            level, by_u, by_v = paint[f, at], paint[f, at + 3], paint[f, at + 6]
            tint, base = paint[f, PAINT_TINT + channel], paint[f, PAINT_BASE + channel]
            for i in range(AREA):
                light = work[TRIED + i] * (level + by_u * work[TRIED_U + i] + by_v * work[TRIED_V + i])
                work[GAIN + row + i] += light * tint
                work[COLOUR + row + i] += light * base
    for i in range(AREA):
        if work[PLACE + i] >= 0:
            hit = np.uint64(faces[np.uint64(work[PLACE + i])])
            texel = fetch(
                texels, textures[hit, START], textures[hit, POWER], work[S + i], work[T + i], work[SPREAD + i]
            )
            for channel in range(3):
                work[COLOUR + channel * AREA + i] += work[GAIN + channel * AREA + i] * texel[channel]
