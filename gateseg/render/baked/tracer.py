"""Drawing a stage whose light is baked, with motion blur, rolling shutter and reflections.

Each tile of pixels doubles its rays until the two halves agree, so that the streaks of lamps get the most.
"""

import math
from dataclasses import replace
from functools import cache

import cv2
import numpy as np
from scipy.special import ndtri
from scipy.stats import qmc

from gateseg.core.jit import inlined, kernel
from gateseg.geometry.faces import OUTLINE, U
from gateseg.geometry.pose import POSITION, VELOCITY, Shot, along, dot, vector_at
from gateseg.render.baked.lightmaps import Lightmaps
from gateseg.render.baked.shading import (
    BUCKET,
    CHANCE,
    COAT,
    COAT_TRACED,
    DIRECT,
    MIRRORED,
    PATH_ROWS,
    SUM_ROWS,
    TRAVELLED,
    WEIGHT,
    Surfaces,
    shade,
)
from gateseg.render.bvh import DIRECTION, DISTANCE, FAR, MAX_DEPTH, OFF, PACKET, PACKET_ROWS, START, Bvh, trace_packet
from gateseg.render.film import meter
from gateseg.render.pbr_scene import GLOSS, ROUGHNESS, Stage
from gateseg.render.scene import MAPPING, TINT, texture_mappings
from gateseg.render.tiles import TILE, Tiles, aim, camera_tiles, load_tile

FEWEST_RAYS, MOST_RAYS, FEWEST_REFLECTED, MOST_REFLECTED = 2, 128, 4, 16  # a pixel
NOISE = 0.02  # of white, at which a tile of 16 rays a pixel is good enough
REFLECTION_BLUR, GLINT_BLUR = 0.007, 0.0157  # radians, on a floor of USUAL_ROUGHNESS
USUAL_ROUGHNESS = 0.19
GLINT = 1.2  # times white
LAYERS = 8  # of nets and glass that a ray goes through
RAY_WIDTH = 0.3  # pixels, for choosing a texture's level
SURVEY_WIDTH = 96  # pixels
ERROR = SUM_ROWS  # the channel after a pixel's sums: half the gap between its two halves, over R + G + B
DENOISE = 0.8  # of the noise that the halves suggest, since together they do better than chance


@cache
def _samples() -> np.ndarray:
    """Return, for each round of rays and pixel of a tile, a moment, a place in the pixel and a microfacet's slope.

    One Sobol sequence is dealt out along a Z curve, so that every block of pixels gets an even share of it, and the
    noise of neighbours cancels. Each pixel's own rays are then spread by flipping bits.
    """
    points = (qmc.Sobol(5, seed=1).random(max(PACKET, MOST_RAYS)) * 2**20).astype(int)
    steps = (qmc.Sobol(5, scramble=False).random(MOST_RAYS) * 2**20).astype(int)
    y, x = np.divmod(np.arange(PACKET), TILE)
    z_order = sum((x >> bit & 1) << 2 * bit | (y >> bit & 1) << 2 * bit + 1 for bit in range(3))
    samples = ((points[z_order][:, [0, 3, 4, 1, 2]].T ^ steps[..., None]) + 0.5) / 2**20
    return np.concatenate([samples[:, :3] - 0.5, ndtri(samples[:, 3:])], 1).astype(np.float32)


def _pooled(light: np.ndarray, weight: np.ndarray, sigma: float) -> np.ndarray:
    window = (2 * round(2.5 * sigma) + 1,) * 2
    return cv2.GaussianBlur(light, window, sigma) / (cv2.GaussianBlur(weight, window, sigma)[..., None] + 1e-9)


def _denoised(light: np.ndarray, error: np.ndarray, white: float) -> np.ndarray:
    """Take away as much of the finest detail as the noise around it accounts for (a Wiener filter)."""
    shown = np.minimum(light, np.float32(white))
    detail = shown - cv2.GaussianBlur(shown, (3, 3), 0)
    noise, variance = (cv2.blur(values**2, (5, 5)) for values in (error, cv2.transform(detail, np.ones((1, 3)))))
    return light - detail * np.minimum(DENOISE * noise / (variance + 1e-12), 1)[..., None]


class BakedRenderer:
    """Draws shots of a stage as linear RGB. Without `lightmaps`, every face is lit alike."""

    def __init__(self, stage: Stage, lightmaps: Lightmaps | None = None) -> None:
        texels, textures = stage.atlas.arrays()
        materials, planes = stage.materials.copy(), stage.bvh.planes
        materials[:, MAPPING:TINT], density = texture_mappings(materials, planes, textures)
        charts, light = lightmaps or Lightmaps.even(len(planes))
        sky, seen = np.ascontiguousarray(stage.sky), np.zeros(2 * len(planes))
        glossy = stage.finishes[:, GLOSS] * np.linalg.norm(stage.faces[:, U:OUTLINE], axis=1) ** 2 + 1e-12
        self._haze = (
            float(np.clip(np.average(stage.finishes[:, ROUGHNESS], weights=glossy) / USUAL_ROUGHNESS, 0.4, 1.7)) ** 2
        )
        self._bvh = stage.bvh
        self._surfaces = Surfaces(
            planes, materials, stage.finishes, density, texels, textures, sky, charts, light, seen
        )

    def survey(self, shots: list[Shot]) -> np.ndarray:
        """Return how much of these shots each side of each face fills, (2 N,), in no particular unit."""
        self._surfaces.seen[:] = 0
        for shot in shots:
            self._sketch(shot)
        return self._surfaces.seen.copy()

    def draw(self, shot: Shot) -> np.ndarray:
        """Return the light that reaches each pixel."""
        gain = meter(self._sketch(shot))
        sums = self._sums(shot, gain, MOST_RAYS)
        # Reflections are soft, so neighbours may share their rays. The rare ray that finds a lamp is shared further.
        mirrored, traced = sums[..., MIRRORED:COAT], sums[..., COAT_TRACED, None]
        ordinary = np.minimum(mirrored, traced * np.float32(GLINT / gain))
        pixels = self._haze / shot.camera.pixel_angle
        reflection = _pooled(ordinary, traced, REFLECTION_BLUR * pixels)
        reflection += _pooled(mirrored - ordinary, traced, GLINT_BLUR * pixels)
        return _denoised(sums[..., DIRECT:MIRRORED], sums[..., ERROR], 1 / gain) + reflection * sums[..., COAT, None]

    def _sketch(self, shot: Shot) -> np.ndarray:
        width, height = shot.camera.size
        small = shot.camera.resized((SURVEY_WIDTH, math.ceil(SURVEY_WIDTH * height / width)))
        sums = self._sums(replace(shot, camera=small), 1.0, 1)
        return sums[..., DIRECT:MIRRORED] + sums[..., MIRRORED:COAT]

    def _sums(self, shot: Shot, gain: float, most_rays: int) -> np.ndarray:
        tiles, (width, height) = camera_tiles(shot.camera), shot.camera.size
        sums = np.zeros((tiles.rays.shape[0] * TILE, tiles.rays.shape[1] * TILE, ERROR + 1), np.float32)
        motion, sharing = shot.motion.astype(np.float32), 1 + 4 * math.pi * (GLINT_BLUR / shot.camera.pixel_angle) ** 2
        _draw(sums, tiles, height, motion, self._bvh, self._surfaces, _samples()[:most_rays], gain, sharing)
        return sums[:height, :width]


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
    """Fill in each pixel's sums. `sharing` is how many pixels will pool their reflections."""
    rays, paths = np.empty((PACKET_ROWS, PACKET), np.float32), np.empty((PATH_ROWS, PACKET), np.float32)
    sums, earlier = np.empty((SUM_ROWS, PACKET), np.float32), np.empty((SUM_ROWS, PACKET), np.float32)
    stack = np.empty(MAX_DEPTH + 1, np.int32)
    for row in range(tiles.rays.shape[0]):
        for column in range(tiles.rays.shape[1]):
            pixels, steps = tiles.rays[row, column], tiles.steps[row, column]
            across, down = vector_at(steps[0], 0), vector_at(steps[1], 0)
            angle = np.float32(RAY_WIDTH * math.sqrt(math.sqrt(dot(across, across) * dot(down, down))))
            sums[:] = 0
            count, reflected, reflect = 0, 0, True
            while count < len(sequence):
                _start(rays, paths, pixels, steps, motion, row * TILE, height, sequence[count])
                for _ in range(LAYERS):
                    trace_packet(bvh, rays, stack)
                    if not shade(surfaces, rays, paths, sums, angle, reflect):
                        break
                count, reflected = count + 1, reflected + reflect
                if count & (count - 1) == 0:
                    if count >= FEWEST_RAYS:
                        direct, mirrored = _noise(sums, earlier, gain / count)
                        enough = NOISE**2 * math.sqrt(count / 16)  # each doubling costs more, so it must gain more
                        wanted = mirrored > enough * sharing or (mirrored > 0 and count < FEWEST_REFLECTED)
                        reflect &= wanted and count < MOST_REFLECTED
                        if (direct < enough and not reflect) or count == len(sequence):
                            break
                    for k in range(SUM_ROWS):
                        for i in range(PACKET):
                            earlier[k, i] = sums[k, i]
            for i in range(PACKET):
                gap = 0.0
                for k in range(DIRECT, MIRRORED):
                    gap += min(2 * earlier[k, i], count / gain) - min(2 * (sums[k, i] - earlier[k, i]), count / gain)
                frame[row * TILE + i // TILE, column * TILE + i % TILE, ERROR] = gap / (2 * count)
            for k in range(SUM_ROWS):
                share = np.float32(1 / (count if k < MIRRORED or k == COAT else reflected))
                for i in range(PACKET):
                    frame[row * TILE + i // TILE, column * TILE + i % TILE, k] = sums[k, i] * share


@inlined
def _noise(sums: np.ndarray, earlier: np.ndarray, gain: float) -> tuple[float, float]:
    """Estimate a tile's squared error on screen, directly and in reflections, from the first half of its rays."""
    direct = mirrored = 0.0
    for k in range(3):
        for i in range(PACKET):
            whole, half = sums[DIRECT + k, i] * gain, earlier[DIRECT + k, i] * gain
            direct += (math.sqrt(min(2 * half, 1.0)) - math.sqrt(min(2 * max(whole - half, 0.0), 1.0))) ** 2 / 4
            gap = (sums[MIRRORED + k, i] - 2 * earlier[MIRRORED + k, i]) * gain
            mirrored += gap**2 / (4 * (whole + sums[MIRRORED + k, i] * gain) + 0.01)
    return direct / (3 * PACKET), mirrored / (3 * PACKET)


@kernel
def _start(
    packet: np.ndarray,
    paths: np.ndarray,
    pixels: np.ndarray,
    steps: np.ndarray,
    motion: np.ndarray,
    top: int,
    height: int,
    sample: np.ndarray,
) -> None:
    """Start a ray from each pixel of a tile, at its own moment of its row's exposure."""
    rays, tile = packet.reshape(PACKET_ROWS, PACKET), load_tile(steps, motion, top, height)
    position, velocity = vector_at(motion, POSITION), vector_at(motion, VELOCITY)
    for i in range(PACKET):
        time, way = aim(tile, pixels, i, sample[0, i], sample[1, i], sample[2, i])
        rays[START, i], rays[START + 1, i], rays[START + 2, i] = along(position, velocity, time)
        rays[DIRECTION, i], rays[DIRECTION + 1, i], rays[DIRECTION + 2, i] = way
    for i in range(PACKET):
        rays[DISTANCE, i] = FAR if pixels[3, i] else OFF
        paths[WEIGHT, i], paths[BUCKET, i], paths[TRAVELLED, i] = 1, DIRECT, 0
        paths[CHANCE, i], paths[CHANCE + 1, i] = sample[3, i], sample[4, i]
