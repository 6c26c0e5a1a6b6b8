"""Composites a second on one core, against a straightforward OpenCV pipeline that does the same job.

The job: 256x256 frames of several thick gates among photographs and clutter, through a double-sphere lens, with
motion blur and rolling shutter from the camera's motion, labelled and stored in a shard.
"""

import argparse
import json
import time
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from gateseg import Camera
from gateseg.data.generate import generate
from gateseg.data.recipe import Recipe
from gateseg.data.sample import Sample
from gateseg.data.store import write_shard
from gateseg.gates.scenes.scenery import BACKDROP_SHARE
from gateseg.gates.sources.composites import BARE_SHARE
from gateseg.geometry.edges import Labels
from gateseg.io.images import find_images, load_image
from gateseg.render.textures.patterns import banner, dead_leaves

SIDE, CANVAS, FOCAL = 256, 384, 80.0  # the pinhole canvas must cover the fisheye's view
MOMENTS = 5  # across the exposure, as many as the ray caster's rays
CLUTTER = 25  # girders, lamps, signs and the like: the mean count of such faces in view in gateseg's frames
SQUARE = np.float32([[-1, -1], [1, -1], [1, 1], [-1, 1]])


def paste(canvas: np.ndarray, picture: np.ndarray, corners: np.ndarray) -> None:
    """Draw a 128 px RGBA picture between four corners in space."""
    quad = np.float32(corners[:, :2] / corners[:, 2:] * FOCAL + CANVAS / 2)
    x, y, width, height = cv2.boundingRect(quad.clip(0, CANVAS - 2))
    homography = cv2.getPerspectiveTransform(SQUARE * 64 + 64, quad - np.float32([x, y]))
    warped = cv2.warpPerspective(picture, homography, (width, height))
    part, alpha = canvas[y : y + height, x : x + width], warped[..., 3].astype(np.float32) / 255
    part[:] = cv2.blendLinear(warped[..., :3].copy(), part, alpha, 1 - alpha)


def opencv_samples(count: int, photos: list[np.ndarray], camera: Camera, bare_share: float, clutter: int):
    """Paste gates on a pinhole canvas by homography, then remap it through the lens at each moment of the exposure.

    It does less work: its labels ignore occlusion, its gates have no walls or feet, and its clutter no parallax.
    """
    rng, face = np.random.default_rng(0), np.dstack([banner(Random(0)), np.full((128, 128), 255, np.uint8)])
    face[20:-20, 20:-20, 3] = 0
    rays = np.nan_to_num(camera.rays()).astype(np.float32)
    row_times = np.linspace(-0.01, 0.01, SIDE, dtype=np.float32)[:, None, None]
    steps = np.linspace(0, 1, 8, endpoint=False)[:, None, None]
    for number in range(count):
        if rng.random() < bare_share:
            yield Sample(cv2.resize(photos[rng.integers(len(photos))], (SIDE, SIDE)))
            continue
        background = cv2.resize(photos[rng.integers(len(photos))], (CANVAS, CANVAS))
        cut = rng.integers(64, CANVAS - 64)
        background[:, cut:] = cv2.resize(photos[rng.integers(len(photos))], (CANVAS - cut, CANVAS))
        for _ in range(clutter):
            card = Rotation.from_rotvec(rng.normal(0, 0.5, 3)).apply(np.pad(SQUARE, [(0, 0), (0, 1)]))
            paste(background, face, card + rng.normal([0, 0, 14], [8, 5, 1]))
        spin, velocity = rng.normal(0, 1.5, 3).astype(np.float32), rng.normal([0, 0, 8], 2)
        gates = [(Rotation.from_rotvec(rng.normal(0, 0.3, 3)), rng.normal([0, 0, z], 0.7)) for z in (12, 7, 3.5)]
        swept, total = np.cross(spin, rays), np.zeros((SIDE, SIDE, 3), np.float32)
        for moment in np.linspace(-0.003, 0.003, MOMENTS, dtype=np.float32):
            canvas = background.copy()
            for turn, place in gates:
                for depth in 0.1, 0.0:  # the back face, then the front
                    paste(canvas, face, turn.apply(np.column_stack([SQUARE, [depth] * 4])) + place - velocity * moment)
            moved = rays + swept * (row_times + moment)
            where = moved[..., :2] / np.maximum(moved[..., 2:], 1e-3) * FOCAL + CANVAS / 2
            total += cv2.remap(canvas, where, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
        rim = (SQUARE + steps * (np.roll(SQUARE, -1, 0) - SQUARE)).transpose(1, 0, 2).reshape(-1, 2) * 0.69
        points = np.concatenate([turn.apply(np.pad(rim, [(0, 0), (0, 1)])) + place for turn, place in gates])
        times = np.nan_to_num(camera.project(points)[0][:, 1:] / SIDE - 0.5) * 0.02
        edges = camera.project(points - np.cross(spin, points) * times)[0].astype(np.float32)
        yield Sample((total / MOMENTS).astype(np.uint8), Labels(edges), str(number))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backgrounds", type=Path, help="a folder of photographs; procedural ones by default")
    parser.add_argument("--count", type=int, default=2000)
    args = parser.parse_args()
    cv2.setNumThreads(1)
    changes = [f"sources.composites.backgrounds={args.backgrounds}"] * bool(args.backgrounds)
    recipe = Recipe.load("quickstart", changes)
    photos = [dead_leaves(Random(seed)) for seed in range(20)]
    if args.backgrounds:
        photos = [load_image(path) for path in find_images(args.backgrounds)[:100]]

    bare_share = BACKDROP_SHARE * BARE_SHARE if args.backgrounds else 0  # frames of one photograph, as gateseg has

    with TemporaryDirectory() as scratch:
        generate(recipe.adjusted(count=8), Path(scratch, "warm-up"), workers=1)
        start = time.perf_counter()
        generate(recipe.adjusted(count=args.count), Path(scratch, "ours"), workers=1)
        ours = args.count / (time.perf_counter() - start)
        rates, camera = {"gateseg": ours}, Camera.load("fpv").resized((SIDE, SIDE))
        for name, clutter in ("opencv", CLUTTER), ("opencv_without_clutter", 0):
            start, samples = time.perf_counter(), opencv_samples(args.count // 5, photos, camera, bare_share, clutter)
            rates[name] = write_shard(Path(scratch, f"{name}.arrow"), name, samples).count / (
                time.perf_counter() - start
            )
    print(json.dumps({f"{name}_per_s": round(rate, 1) for name, rate in rates.items()}))


if __name__ == "__main__":
    main()
