"""Drawing a scene whose light is baked, with motion blur, rolling shutter and reflections.

Sampling is adaptive: each tile doubles its rays until their first and second halves agree, so that the motion blur of
lamps gets the most.
"""

import math
from dataclasses import replace
from functools import cache
from typing import Any

import cv2
import numpy as np
from scipy.special import ndtri
from scipy.stats import qmc

from gateseg.core.jit import inlined, kernel
from gateseg.geometry.faces import OUTLINE, U
from gateseg.geometry.pose import POSITION, VELOCITY, Shot, along, vector_at
from gateseg.render.baked.lightmaps import Lightmaps
from gateseg.render.baked.shading import DIRECT, PATHS, REFLECTED, TILE_SUMS, Surfaces, shade
from gateseg.render.bvh import FAR, MAX_DEPTH, OFF, PACKET, RAY_PACKET, Bvh, trace_packet
from gateseg.render.film import auto_exposure
from gateseg.render.pbr_scene import PbrScene
from gateseg.render.textures.sampling import face_samplers
from gateseg.render.tiles import TILE, Tiles, camera_ray, camera_tiles, frame_pixel, load_tile, pixel_angle

FEWEST_RAYS, MOST_RAYS, FEWEST_REFLECTED, MOST_REFLECTED = 2, 128, 4, 16  # per pixel
NOISE = 0.02  # RMS error, as a share of white, at which a tile stops at 16 rays per pixel
REFLECTION_BLUR, GLINT_BLUR = 0.007, 0.0157  # sigmas in radians, on a floor of USUAL_ROUGHNESS
USUAL_ROUGHNESS = 0.19
GLINT = 1.2  # times white, above which reflected light is blurred by GLINT_BLUR
LAYERS = 8  # the most hits along one path, through nets and glass
RAY_WIDTH = 0.3  # pixels, for choosing a texture's mip level
PREVIEW_WIDTH = 96  # pixels
DENOISE = 0.8  # scales the noise variance, which the halves' difference overestimates for stratified samples

PIXEL = np.dtype(
    [
        ("direct", "f4", 3),  # this and the next three are the means of `TILE_SUMS`
        ("reflected", "f4", 3),
        ("coat", "f4"),
        ("coat_traced", "f4"),
        ("error", "f4"),  # half the difference in direct light between the two halves of the rays, over R + G + B
    ],
    align=True,
)
_SCRATCH = np.dtype([("rays", RAY_PACKET), ("paths", PATHS), ("sums", TILE_SUMS), ("earlier", TILE_SUMS)], align=True)


@cache
def _samples() -> np.ndarray:
    """Return (MOST_RAYS, 5, PACKET): for each ray of a tile's pixels, its moment, x and y, and a microfacet's slope.

    A tile's pixels take the points of one Sobol sequence in Morton order, so that every block of them is stratified and
    the noise of neighbours cancels. A pixel's successive rays XOR its point with a second Sobol sequence.
    """
    points = (qmc.Sobol(5, seed=1).random(max(PACKET, MOST_RAYS)) * 2**20).astype(int)
    steps = (qmc.Sobol(5, scramble=False).random(MOST_RAYS) * 2**20).astype(int)
    y, x = np.divmod(np.arange(PACKET), TILE)
    z_order = sum((x >> bit & 1) << 2 * bit | (y >> bit & 1) << 2 * bit + 1 for bit in range(3))
    samples = ((points[z_order][:, [0, 3, 4, 1, 2]].T ^ steps[..., None]) + 0.5) / 2**20
    return np.concatenate([samples[:, :3] - 0.5, ndtri(samples[:, 3:])], 1).astype(np.float32)


def _pooled(light: np.ndarray, weight: np.ndarray, sigma: float) -> np.ndarray:
    """Return the weighted Gaussian mean of the light around each pixel."""
    window = (2 * round(2.5 * sigma) + 1,) * 2
    return cv2.GaussianBlur(light, window, sigma) / (cv2.GaussianBlur(weight, window, sigma)[..., None] + 1e-9)


def _denoised(light: np.ndarray, error: np.ndarray, white: float) -> np.ndarray:
    """Take away as much of the finest detail as the noise around it accounts for (a Wiener filter)."""
    shown = np.minimum(light, np.float32(white))
    detail = shown - cv2.GaussianBlur(shown, (3, 3), 0)
    noise, variance = (cv2.blur(values**2, (5, 5)) for values in (error, cv2.transform(detail, np.ones((1, 3)))))
    return light - detail * np.minimum(DENOISE * noise / (variance + 1e-12), 1)[..., None]


class BakedRenderer:
    """Draws shots of a scene as linear RGB. Without `lightmaps`, every face is lit alike."""

    def __init__(self, scene: PbrScene, lightmaps: Lightmaps | None = None) -> None:
        planes, finishes = scene.bvh.planes, scene.finishes
        samplers = face_samplers(scene.materials, planes, scene.atlas)
        charts, light = lightmaps or Lightmaps.even(len(planes))
        sky, seen = np.ascontiguousarray(scene.sky), np.zeros(2 * len(planes))
        glossy = finishes["gloss"] * np.linalg.norm(scene.faces[:, U:OUTLINE], axis=1) ** 2 + 1e-12
        roughness = np.average(finishes["roughness"], weights=glossy)
        self._blur_scale = float(np.clip(roughness / USUAL_ROUGHNESS, 0.4, 1.7)) ** 2
        self._bvh = scene.bvh
        self._surfaces = Surfaces(
            planes, scene.materials, finishes, samplers, scene.atlas.texels, sky, charts, light, seen
        )

    def coverage(self, shots: list[Shot]) -> np.ndarray:
        """Return how much of these shots each side of each face fills, (2 N,), in pixels of their previews."""
        self._surfaces.seen[:] = 0
        for shot in shots:
            self._preview(shot)
        return self._surfaces.seen.copy()

    def draw(self, shot: Shot) -> np.ndarray:
        """Return the light that reaches each pixel."""
        gain = auto_exposure(self._preview(shot))
        frame = self._trace(shot, gain, MOST_RAYS)
        # Reflections are blurry, so neighbours pool their rays. The rare ray that finds a lamp is spread wider.
        reflected, traced = frame["reflected"], frame["coat_traced"][..., None]
        ordinary = np.minimum(reflected, traced * np.float32(GLINT / gain))
        pixels = self._blur_scale / shot.camera.pixel_angle
        reflection = _pooled(ordinary, traced, REFLECTION_BLUR * pixels)
        reflection += _pooled(reflected - ordinary, traced, GLINT_BLUR * pixels)
        return _denoised(frame["direct"], frame["error"], 1 / gain) + reflection * frame["coat"][..., None]

    def _preview(self, shot: Shot) -> np.ndarray:
        """Return the light in a small frame, with one ray per pixel."""
        width, height = shot.camera.size
        small = shot.camera.resized((PREVIEW_WIDTH, math.ceil(PREVIEW_WIDTH * height / width)))
        frame = self._trace(replace(shot, camera=small), 1.0, 1)
        return frame["direct"] + frame["reflected"]

    def _trace(self, shot: Shot, gain: float, most_rays: int) -> np.ndarray:
        """Return (H, W) of `PIXEL`."""
        tiles, (width, height) = camera_tiles(shot.camera), shot.camera.size
        frame, samples = np.zeros(tiles.padded_shape, PIXEL), _samples()[:most_rays]
        motion, sharing = shot.motion.astype(np.float32), 1 + 4 * math.pi * (GLINT_BLUR / shot.camera.pixel_angle) ** 2
        _draw(frame, tiles, height, motion, self._bvh, self._surfaces, samples, gain, sharing)
        return frame[:height, :width]


@kernel
def _draw(
    frame: np.ndarray,
    tiles: Tiles,
    height: int,
    motion: np.ndarray,
    bvh: Bvh,
    surfaces: Surfaces,
    sequence: np.ndarray,
    gain: float,
    sharing: float,
) -> None:
    """Fill in each `PIXEL` of the frame. `sharing` is how many pixels will pool their reflections."""
    scratch = np.zeros(1, _SCRATCH)
    stack = np.empty(MAX_DEPTH + 1, np.int32)
    for row in range(tiles.rays.shape[0]):
        for column in range(tiles.rays.shape[1]):
            pixels, steps = tiles.rays[row, column], tiles.steps[row, column]
            angle = np.float32(RAY_WIDTH * pixel_angle(steps))
            # Taken inside the loop: a record alone does not keep its array alive.
            rays, paths, sums = scratch[0].rays, scratch[0].paths, scratch[0].sums
            earlier = scratch[0].earlier  # the light summed over the first half of the rays
            _clear(sums)
            count, reflected, reflect = 0, 0, True
            while count < len(sequence):
                _start(rays, paths, pixels, steps, motion, row * TILE, height, sequence[count])
                for _ in range(LAYERS):
                    trace_packet(bvh, rays, stack)
                    if not shade(surfaces, rays, paths, sums, angle, reflect):
                        break
                count, reflected = count + 1, reflected + reflect
                if count & (count - 1) == 0:  # a power of two
                    if count >= FEWEST_RAYS:
                        direct, in_reflections = _noise(sums, earlier, gain / count)
                        enough = NOISE**2 * math.sqrt(count / 16)  # each doubling costs more, so it must gain more
                        wanted = in_reflections > enough * sharing or (in_reflections > 0 and count < FEWEST_REFLECTED)
                        reflect &= wanted and count < MOST_REFLECTED
                        if (direct < enough and not reflect) or count == len(sequence):
                            break
                    _copy_light(sums, earlier)
            per_ray, per_reflected = np.float32(1 / count), np.float32(1 / reflected)
            for i in range(PACKET):
                pixel, gap = frame[frame_pixel(row, column, i)], 0.0
                for k in range(3):
                    whole, half = sums.light[DIRECT, k, i], earlier.light[DIRECT, k, i]
                    gap += min(2 * half, count / gain) - min(2 * (whole - half), count / gain)
                    pixel.direct[k], pixel.reflected[k] = whole * per_ray, sums.light[REFLECTED, k, i] * per_reflected
                pixel.coat, pixel.coat_traced = sums.coat[i] * per_ray, sums.coat_traced[i] * per_reflected
                pixel.error = gap / (2 * count)


@inlined
def _clear(sums: Any) -> None:
    for i in range(PACKET):
        sums.coat[i] = sums.coat_traced[i] = 0
        for k in range(3):
            sums.light[DIRECT, k, i] = sums.light[REFLECTED, k, i] = 0


@inlined
def _copy_light(sums: Any, copy: Any) -> None:
    for bounces in range(2):
        for k in range(3):
            for i in range(PACKET):
                copy.light[bounces, k, i] = sums.light[bounces, k, i]


@inlined
def _noise(sums: Any, earlier: Any, gain: float) -> tuple[float, float]:
    """Estimate a tile's squared error on screen, directly and in reflections, by comparing halves of its rays."""
    direct = in_reflections = 0.0
    for k in range(3):
        for i in range(PACKET):
            whole, half = sums.light[DIRECT, k, i] * gain, earlier.light[DIRECT, k, i] * gain
            direct += (math.sqrt(min(2 * half, 1.0)) - math.sqrt(min(2 * max(whole - half, 0.0), 1.0))) ** 2 / 4
            gap = (sums.light[REFLECTED, k, i] - 2 * earlier.light[REFLECTED, k, i]) * gain
            in_reflections += gap**2 / (4 * (whole + sums.light[REFLECTED, k, i] * gain) + 0.01)
    return direct / (3 * PACKET), in_reflections / (3 * PACKET)


@kernel
def _start(
    rays: Any,
    paths: Any,
    pixels: np.ndarray,
    steps: np.ndarray,
    motion: np.ndarray,
    top: int,
    height: int,
    sample: np.ndarray,
) -> None:
    """Start a ray from each pixel of a tile, at its own moment of its row's exposure."""
    tile = load_tile(steps, motion, top, height)
    position, velocity = vector_at(motion, POSITION), vector_at(motion, VELOCITY)
    for i in range(PACKET):
        time, way = camera_ray(tile, pixels, i, sample[0, i], sample[1, i], sample[2, i])
        rays.start[0, i], rays.start[1, i], rays.start[2, i] = along(position, velocity, time)
        rays.direction[0, i], rays.direction[1, i], rays.direction[2, i] = way
    for i in range(PACKET):
        rays.distance[i] = FAR if pixels[3, i] else OFF
        paths.throughput[i], paths.bounces[i], paths.travelled[i] = 1, DIRECT, 0
        paths.slope[0, i], paths.slope[1, i] = sample[3, i], sample[4, i]
