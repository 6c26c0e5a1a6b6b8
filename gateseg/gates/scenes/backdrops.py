"""A photograph that fills the frame behind a scene, moved by the same camera."""

import math
from random import Random

import cv2
import numpy as np

from gateseg.core.images import Size, resize, size_of
from gateseg.gates.scenes.leds import Bloom
from gateseg.geometry.pose import Shot
from gateseg.render.raycast.tracer import render
from gateseg.render.scene import Scene
from gateseg.render.textures.patterns import log_uniform

MOST_MAGNIFICATION = (
    1.35  # that cropping may cause. Beyond it, sharpness alone would tell the gates from the photograph
)
MOST_BLUR_STEPS = 6
MATCHED_SHARE = 0.65  # of frames whose gates take on the photograph's brightness and tint


def random_crop(rng: Random, photo: np.ndarray, size: Size) -> np.ndarray:
    """Return most of a photograph at `size`: upright, sometimes mirrored, and sometimes with its colours swapped."""
    spans = []
    zoom = rng.choice([1, rng.uniform(0.55, 1)])
    for have, want in zip(size_of(photo), size, strict=True):
        keep = min(have, max(round(have * zoom * rng.uniform(0.85, 1)), math.ceil(want / MOST_MAGNIFICATION)))
        start = rng.randint(0, have - keep)
        spans.append(slice(start, start + keep))
    crop = photo[spans[1], spans[0]]
    enlarged = crop.shape[0] < size[1] or crop.shape[1] < size[0]
    image = cv2.resize(crop, size, interpolation=cv2.INTER_CUBIC) if enlarged else resize(crop, size).copy()
    if rng.random() < 0.15:
        image = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    return cv2.flip(image, 1) if rng.random() < 0.5 else image


def motion_blurred(image: np.ndarray, shot: Shot, depth: float) -> np.ndarray:
    """Return an image as a shot's exposure would smear it, if it were `depth` metres ahead of the camera."""
    camera = shot.camera
    pitch, yaw, roll = shot.spin @ shot.pose.rotation * shot.exposure
    right, down, zoom = shot.velocity @ shot.pose.rotation * shot.exposure / depth
    shift = np.array([-(yaw + right) * camera.fx, (pitch - down) * camera.fy]) / (1 + camera.xi)
    linear = np.array([[zoom, roll * camera.fx / camera.fy], [-roll * camera.fy / camera.fx, zoom]])
    flow = np.column_stack([linear, shift - linear @ [camera.cx, camera.cy]])
    streak = math.hypot(*shift) + math.hypot(zoom, roll) * max(camera.size) / 2
    if (steps := min(int(streak + 0.7), MOST_BLUR_STEPS)) < 2:
        return image
    total = np.zeros(image.shape, np.float32)
    for moment in (np.arange(steps) + 0.5) / steps - 0.5:
        moved = cv2.warpAffine(image, np.eye(2, 3) + moment * flow, camera.size, borderMode=cv2.BORDER_REPLICATE)
        cv2.accumulate(moved, total)
    return cv2.convertScaleAbs(total, None, 1 / steps)


def render_alone(scene: Scene, shot: Shot, bloom: Bloom | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the frame of a scene with no walls, on black, and how much of each pixel it leaves clear, out of 255."""
    clear = np.empty(shot.camera.size[::-1], np.uint8)
    return render(scene, shot, hits=bloom.hits, clear=clear) if bloom else render(scene, shot, clear=clear), clear


def render_over(
    rng: Random, scene: Scene, shot: Shot, photo: np.ndarray, depth: float, bloom: Bloom | None = None
) -> np.ndarray:
    """Return the frame of a scene with no walls, in front of a photograph `depth` metres away."""
    size = shot.camera.size
    backdrop = motion_blurred(random_crop(rng, photo, size), shot, depth)
    front, clear = render_alone(scene, shot, bloom)
    if bloom:
        backdrop = cv2.convertScaleAbs(backdrop, None, bloom.dimming)
    light = np.ones((3, 3, 3), np.float32) * np.array([rng.gauss(1, 0.1) for _ in range(9)], np.float32).reshape(
        3, 3, 1
    )
    if rng.random() < MATCHED_SHARE and not bloom:  # LEDs give their own light
        mean = np.array(cv2.mean(backdrop)[:3]) + 8
        light *= (mean / mean.mean()) ** rng.uniform(0.3, 0.9) * (mean.mean() / 140) ** rng.uniform(0.3, 0.9)
    front = cv2.multiply(front, cv2.resize(cv2.convertScaleAbs(light, None, 128), size), scale=1 / 128)
    softness = log_uniform(rng, 0.3, 0.75)  # a photograph has been through a lens, and a rendering has not
    front, behind = (cv2.GaussianBlur(layer, (3, 3), softness) for layer in (front, clear))
    return cv2.add(front, cv2.multiply(backdrop, cv2.cvtColor(behind, cv2.COLOR_GRAY2RGB), scale=1 / 255))
