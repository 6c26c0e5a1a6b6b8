"""Reprojecting frames and labels from one camera to another at the same position."""

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache

import cv2
import numpy as np

from gateseg.core.images import Size, rescale_points
from gateseg.geometry.camera import Camera
from gateseg.geometry.edges import STEP_PIXELS, Labels
from gateseg.geometry.polylines import clip, closed, in_frame, join
from gateseg.geometry.pose import CAMERA_IN_BODY, rotation


def aim(angles_deg: Sequence[float]) -> np.ndarray:
    """Return the rotation, in camera axes, of a camera turned by a yaw (left), a pitch (down) and a roll."""
    return CAMERA_IN_BODY.T @ rotation(*map(math.radians, angles_deg)) @ CAMERA_IN_BODY


@lru_cache(2)
def _rays(camera: Camera) -> np.ndarray:
    return camera.rays().reshape(-1, 3)


class Reprojection:
    """From a source camera's frames to a target's. `turn` rotates the source's axes into the target's."""

    def __init__(self, source: Camera, target: Camera, turn: np.ndarray | None = None) -> None:
        self.source, self.target, self.turn = source, target, np.eye(3) if turn is None else turn

    @cached_property
    def lookup(self) -> np.ndarray:
        """The source pixel that each target pixel shows, (H, W, 2). NaN where either lens has no such ray."""
        pixels = self.source.project(_rays(self.target) @ self.turn, extrapolate=True)[0]
        return pixels.reshape(self.target.height, self.target.width, 2)

    @cached_property
    def seen(self) -> np.ndarray:
        """Which target pixels the source saw, (H, W)."""
        return in_frame(self.lookup, self.source.size)

    @cached_property
    def _sampling(self) -> tuple[Size, np.ndarray]:
        """The size to which a source frame is first averaged down, so that nothing aliases, and the map into that."""
        corner, below, beside = self.lookup[:-1:4, :-1:4], self.lookup[1::4, :-1:4], self.lookup[:-1:4, 1::4]
        strides = np.hypot(below - corner, beside - corner)[self.seen[:-1:4, :-1:4]]
        strides = strides[np.isfinite(strides).all(1)]
        shrink = np.percentile(strides, 10, axis=0) if len(strides) else np.ones(2)
        width, height = np.ceil(self.source.size / np.where(shrink > 1.5, shrink, 1)).astype(int).tolist()
        pixels = rescale_points(self.lookup, self.source.size, (width, height))
        return (width, height), np.where(self.seen[..., None], pixels, 0).astype(np.float32)

    def image(self, image: np.ndarray) -> np.ndarray:
        """Reproject a uint8 frame. What the source never saw is black."""
        size, pixels = self._sampling
        shrunk = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
        warped = cv2.remap(shrunk, pixels, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return cv2.copyTo(warped, self.seen.view(np.uint8), np.zeros_like(warped))

    def valid(self, valid: np.ndarray | None) -> np.ndarray | None:
        """Reproject a mask of the pixels that labels hold for, where None means all."""
        carried = self.seen if valid is None else self.image(valid.astype(np.uint8) * 255) > 127
        return None if carried.all() else carried

    def points(self, pixels: np.ndarray) -> np.ndarray:
        """Reproject source pixels, (N, 2), to the target. They give NaN where either lens has no such ray."""
        rays = self.source.unproject(pixels, extrapolate=True)[0]
        return self.target.project(rays @ self.turn.T, extrapolate=True)[0]

    def lines(self, edges: np.ndarray) -> np.ndarray:
        """Reproject the parts of polylines that both cameras see."""
        step = STEP_PIXELS * min(self.target.pixel_angle / self.source.pixel_angle, 2)
        points = self.points(clip(edges, self.source.size, step))
        return clip(points, self.target.size, 2 * STEP_PIXELS)

    def labels(self, labels: Labels) -> Labels:
        """Reproject a frame's labels, less the gates that the target does not see."""
        edges = self.lines(labels.edges)
        if not len(edges):
            return Labels()
        corners = self.points(labels.corners.reshape(-1, 2)).reshape(-1, 4, 2).astype(np.float32)
        kept = [np.isnan(quad).any() or len(self.lines(join([closed(quad)]))) > 0 for quad in labels.corners]
        visible = labels.visible & in_frame(corners, self.target.size)
        poses = (self.turn @ labels.poses[kept]).astype(np.float32)
        return Labels(edges, corners[kept], visible[kept], poses, labels.shapes[kept[: len(labels.shapes)]])
