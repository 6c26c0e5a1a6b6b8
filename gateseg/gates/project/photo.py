"""A photo, its lens, and planes seen in it. On a plane, x points right and y down."""

from dataclasses import dataclass, field, replace
from functools import cache

import cv2
import numpy as np

from gateseg.core.errors import InputError
from gateseg.core.images import Size, rescale_points, resize, size_of
from gateseg.geometry.camera import Camera
from gateseg.geometry.outlines import Outline
from gateseg.geometry.polylines import in_frame

USUAL_FOCAL_LENGTH = 0.8  # of a photo's longer side, as a phone's main camera has


@dataclass(frozen=True)
class Photo:
    """RGB pixels, and the camera that took them. Without one, the lens is a pinhole."""

    pixels: np.ndarray
    camera: Camera | None = None
    _shrunk: dict[int, np.ndarray] = field(default_factory=dict, repr=False)

    @property
    def size(self) -> Size:
        """Width and height."""
        return size_of(self.pixels)

    def through(self, camera: Camera | None) -> "Photo":
        """Return it as a frame of this camera, at any scale."""
        if camera:
            camera.check_frame(self.size)
        return replace(self, camera=camera and camera.resized(self.size))

    def unproject(self, points: np.ndarray) -> np.ndarray:
        """Return the rays, (N, 3), of pixels, (N, 2)."""
        if self.camera:
            return self.camera.unproject(points, extrapolate=True)[0]
        return _homogeneous((points - np.array(self.size) / 2) / (USUAL_FOCAL_LENGTH * max(self.size)))

    def project(self, rays: np.ndarray) -> np.ndarray:
        """Return the pixels, (..., 2), of rays, (..., 3). They are NaN where the lens has none."""
        if self.camera:
            return self.camera.project(rays.reshape(-1, 3), extrapolate=True)[0].reshape(*rays.shape[:-1], 2)
        return _cartesian(rays) * (USUAL_FOCAL_LENGTH * max(self.size)) + np.array(self.size) / 2

    def sample(self, points: np.ndarray, spacing: float = 1) -> tuple[np.ndarray, np.ndarray]:
        """Return the colours at a grid of pixels, (H, W, 2), that are about `spacing` apart, and which are in view."""
        factor = 2 ** int(np.log2(max(spacing * 1.4, 1)))
        if factor not in self._shrunk:
            self._shrunk[factor] = resize(self.pixels, (max(self.size[0] // factor, 1), max(self.size[1] // factor, 1)))
        image = self._shrunk[factor]
        grid = np.nan_to_num(rescale_points(points, self.size, size_of(image))).astype(np.float32)
        colours = cv2.remap(image, grid, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
        return colours, in_frame(points, self.size)


@dataclass(frozen=True)
class Plane:
    """A plane in a photo. `matrix` takes its points, (x, y, 1), to rays, so it holds through a fisheye too."""

    photo: Photo
    matrix: np.ndarray

    @classmethod
    def through(cls, photo: Photo, outline: Outline, corners: np.ndarray) -> "Plane":
        """Return the plane on which an outline, from -1 to 1 each way, has its four corners at these pixels."""
        rays = photo.unproject(corners)
        if not np.isfinite(rays).all():
            raise InputError("a corner lies where the camera's calibration has no ray")
        if (np.linalg.det(np.stack([rays, np.roll(rays, -1, 0), np.roll(rays, -2, 0)], 1)) <= 1e-9).any():
            raise InputError("four of the marks do not surround a gate. Check each against the photo")
        return cls(photo, _basis(rays) @ np.linalg.inv(_basis(_homogeneous(-outline.corners))))

    def pixels(self, points: np.ndarray) -> np.ndarray:
        """Return where points on it, (..., 2), are in the photo."""
        return self.photo.project(_homogeneous(points) @ self.matrix.T)

    def points(self, other: "Plane", points: np.ndarray) -> np.ndarray:
        """Return another plane's points, (..., 2), as they are seen on this one."""
        return _cartesian(_homogeneous(points) @ np.linalg.solve(self.matrix, other.matrix).T)

    def locate(self, pixels: np.ndarray) -> np.ndarray:
        """Return the points on it that pixels, (N, 2), show."""
        return _cartesian(self.photo.unproject(pixels) @ np.linalg.inv(self.matrix).T)

    def boxed(self, box: np.ndarray) -> "Plane":
        """Return it rescaled, so that a box (left, top, right, bottom) runs from -1 to 1."""
        (x, y), (width, height) = (box[2:] + box[:2]) / 2, (box[2:] - box[:2]) / 2
        return Plane(self.photo, self.matrix @ [[width, 0, x], [0, height, y], [0, 0, 1]])

    def upright(self) -> "Plane":
        """Return it turned about its origin, so that its y points down the photo."""
        x, y = self.locate(self.pixels(np.zeros((1, 2))) + np.array([0, 1]))[0]
        sine, cosine = np.array([x, y]) / np.hypot(x, y)
        return Plane(self.photo, self.matrix @ [[cosine, sine, 0], [-sine, cosine, 0], [0, 0, 1]])

    @property
    def span(self) -> np.ndarray:
        """The pixels from -1 to 1 through its origin, along x and along y."""
        steps = 0.25 * np.eye(2)
        return 4 * np.linalg.norm(self.pixels(steps) - self.pixels(-steps), axis=1)

    @property
    def aspect(self) -> float:
        """The true length of a unit of y over that of x. An unknown focal length is the one that squares its axes."""
        zooms = np.ones(1) if self.photo.camera else np.geomspace(0.4, 2.5, 41)
        axes = self.matrix[:, :2] * np.column_stack([np.ones((len(zooms), 2)), zooms])[..., None]
        lengths = np.linalg.norm(axes, axis=1)
        cosines = axes.prod(2).sum(1) / lengths.prod(1)
        width, height = lengths[np.argmin((cosines / 0.02) ** 2 + (np.log(zooms) / 0.4) ** 2)]
        return float(height / width)


def directions(angles: np.ndarray) -> np.ndarray:
    """Return unit vectors, (..., 2), at angles clockwise from the right."""
    return np.stack([np.cos(angles), np.sin(angles)], -1)


def radii(polygon: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """Return how far a convex polygon around the origin extends at these angles."""
    table, vectors = _angle_table()
    normals = (np.roll(polygon, -1, 0) - polygon)[:, ::-1] * [1, -1]
    distances = 1 / (vectors @ (normals / (normals * polygon).sum(1, keepdims=True)).T).max(1)
    return np.interp(angles, table, distances, period=2 * np.pi)


def to_lab(colours: np.ndarray) -> np.ndarray:
    """Return RGB from 0 to 255, (..., 3), in CIELAB, where a distance of 10 is a plain difference."""
    return cv2.cvtColor(colours.reshape(1, -1, 3).astype(np.float32) / 255, cv2.COLOR_RGB2Lab).reshape(colours.shape)


@cache
def _angle_table() -> tuple[np.ndarray, np.ndarray]:
    angles = np.linspace(0, 2 * np.pi, 1440, endpoint=False)
    return angles, directions(angles)


def _homogeneous(points: np.ndarray) -> np.ndarray:
    return np.concatenate([points, np.ones_like(points[..., :1])], -1)


def _cartesian(rays: np.ndarray) -> np.ndarray:
    return rays[..., :2] / np.where(rays[..., 2:] > 1e-9, rays[..., 2:], np.nan)


def _basis(vectors: np.ndarray) -> np.ndarray:
    """Return the matrix that takes the three axes and (1, 1, 1) to multiples of four vectors."""
    return vectors[:3].T * np.linalg.solve(vectors[:3].T, vectors[3])
