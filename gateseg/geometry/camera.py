"""A calibrated camera."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from gateseg.core.bundled import bundled, locate
from gateseg.core.errors import InputError, sentence
from gateseg.core.images import MAX_PIXELS, Size, rescale_points, same_shape
from gateseg.core.progress import log
from gateseg.geometry import lens as kernels
from gateseg.geometry.extrapolation import extrapolated

Model = Literal["double-sphere", "eucm", "omni", "pinhole", "realsense", "equidistant"]


@dataclass(frozen=True)
class Camera:
    """Intrinsics and image size. Axes and pixel centres are OpenCV's: x right, y down, z forward.

    `distortion` is (k1, k2, k3, k4) for `equidistant`, and otherwise OpenCV's (k1, k2, p1, p2, k3, k4, k5, k6),
    of which the end may be left off. `realsense` is a pinhole with librealsense's modified Brown-Conrady order.
    """

    model: Model
    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    xi: float = 0.0
    alpha: float = 0.0
    beta: float = 1.0
    distortion: tuple[float, ...] = ()
    name: str = field(default="cam0", compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "distortion", tuple(self.distortion))  # JSON gives a list, which cannot be hashed
        numbers = [self.fx, self.fy, self.cx, self.cy, self.xi, self.alpha, self.beta, *self.distortion]
        most = 4 if self.model == "equidistant" else 8
        rules = {
            f"its model must be one of {', '.join(get_args(Model))}": self.model in get_args(Model),
            "its parameters must be finite numbers": np.isfinite(numbers).all(),
            "its focal lengths must be positive": self.fx > 0 and self.fy > 0,
            f"its size must be from 1 to {MAX_PIXELS:,} pixels": min(self.size) > 0
            and self.width * self.height <= MAX_PIXELS,
            "alpha must be from 0 to 1, beta positive and xi above -1": 0 <= self.alpha <= 1
            and self.beta > 0
            and self.xi > -1,
            f"it takes at most {most} distortion coefficients": not any(self.distortion[most:]),
        }
        for rule, holds in rules.items():
            if not holds:
                raise InputError(f"not a possible {self.model} camera: {rule}")

    @classmethod
    def load(cls, path: str | Path, name: str | None = None, size: Size | None = None) -> "Camera":
        """Read a calibration file or a bundled name: its colour camera or else its first, unless one is named.

        `size` is the width and height of the calibrated images, for files that do not say.
        """
        from gateseg.geometry.calibration_files.formats import (
            find_camera,  # it brings pydantic, which is slow to import
        )

        path = locate("camera", path)
        name, read = find_camera(path, name, size)
        try:
            fields = read()
            stated, frame = fields.pop("size") or size, fields.pop("frame", None)
            if stated is None:
                raise InputError("it gives no image size. Give the calibrated width and height (--camera-size WxH)")
            width, height = map(int, stated)
            camera = cls(width=width, height=height, name=name, **fields)
            if frame and frame != camera.size:
                camera = camera.resized(frame)
            if size and tuple(size) != camera.size:
                camera.check_frame(size)
                camera = camera.resized(size)
        except KeyError as error:
            raise InputError(f"{path}: camera {name} has no {error}.") from None
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"{path}: camera {name}: {sentence(str(error))}") from None
        if path not in bundled("camera").values():  # those have a ray for every pixel, and the check loads a kernel
            camera.report_missing_rays(path)
        return camera

    def report_missing_rays(self, source: object) -> None:
        """Tell the user how much of the frame the calibration from `source` has no ray for, if any."""
        small = self.resized((160, 120))
        if not (missing := 1 - small.unproject(small._pixels())[1].mean()):
            return
        share = f"{missing:.0%}" if missing >= 0.01 else "under 1%"
        if small.lens[kernels.GROWTH]:
            log.warning(
                "%s: %s of this calibration's pixels have no ray, since its lens model folds back inside the frame. "
                "Rendering and reprojection extrapolate the lens there, and gates there get no pose. "
                "To mend it, calibrate with the board in the frame's corners (`gateseg calibrate`).",
                source,
                share,
            )
        else:
            log.warning(
                "%s: %s of this calibration's pixels have no ray. They are taken to lie outside a fisheye's image "
                "circle, and are rendered black. If your camera shows a picture there, calibrate it again.",
                source,
                share,
            )

    @property
    def size(self) -> Size:
        """Width and height."""
        return self.width, self.height

    def project(self, points: ArrayLike, extrapolate: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Return pixels (N, 2) of points (N, 3), and where the model holds (N,); elsewhere pixels are NaN.

        A valid pixel may lie outside the image. With `extrapolate`, a model that folds back inside the frame goes on
        to the frame's corners, as it does in rendered frames and their labels.
        """
        return kernels.project(self.lens if extrapolate else self._fitted, _rows(points, 3))

    def unproject(self, pixels: ArrayLike, extrapolate: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Return unit rays (N, 3) of pixels (N, 2), and which pixels have one (N,); the others give NaN."""
        return kernels.unproject(self.lens if extrapolate else self._fitted, _rows(pixels, 2))

    def rays(self) -> np.ndarray:
        """Return every pixel's ray, (H, W, 3), extrapolated where need be. Outside an image circle it is NaN."""
        return self.unproject(self._pixels(), extrapolate=True)[0].reshape(self.height, self.width, 3)

    @property
    def calibrated(self) -> np.ndarray | None:
        """Which pixels' rays are not extrapolated, (H, W), or None if none is. Only there do they fit real frames."""
        return _calibrated(self)

    def _pixels(self) -> np.ndarray:
        return np.stack(np.meshgrid(np.arange(float(self.width)), np.arange(float(self.height))), -1).reshape(-1, 2)

    def resized(self, size: Size) -> "Camera":
        """Return the camera of this one's frames when they are stretched to another size."""
        cx, cy = rescale_points(np.array([self.cx, self.cy]), self.size, size).tolist()
        fx, fy = self.fx * size[0] / self.width, self.fy * size[1] / self.height
        return replace(self, width=size[0], height=size[1], fx=fx, fy=fy, cx=cx, cy=cy)

    def check_frame(self, size: Size) -> None:
        """Refuse a frame that is not a scaled copy of the calibrated image."""
        if not same_shape(size, self.size):
            raise InputError(
                f"a {size[0]}x{size[1]} frame has another aspect ratio than the {self.width}x{self.height} "
                "calibration. Calibrate in the video mode that you use."
            )

    @cached_property
    def pixel_angle(self) -> float:
        """The angle that a pixel spans at the principal point, along its shorter side."""
        return (1 + self.xi) / max(self.fx, self.fy)

    @cached_property
    def lens(self) -> np.ndarray:
        """The parameters, packed for the kernels in `gateseg.geometry.lens`, with any extrapolation."""
        return extrapolated(self._fitted)

    @cached_property
    def _fitted(self) -> np.ndarray:
        d = (*self.distortion, *[0.0] * 8)
        equidistant = self.model == "equidistant"
        polynomial = (*d[:4], 0, 0, 0, 0, 0) if equidistant else (d[0], d[1], d[4], 0, *d[5:8], d[2], d[3])
        intrinsics = self.fx, self.fy, self.cx, self.cy, self.xi, self.alpha, self.beta
        flags = equidistant, self.model == "realsense"
        lens = np.array([*self.size, *intrinsics, *polynomial, *flags, self._min_cosine(), math.inf, 0, 0, 0], float)
        if equidistant or any(d):
            lens[kernels.MAX_RADIUS] = kernels.fold_radius(lens)
        return lens

    def _min_cosine(self) -> float:
        """Return the cosine of the angle off the axis at which the projection folds or ends."""
        if self.model == "equidistant":
            return -1.0
        if self.model == "omni":
            return -self.xi if self.xi <= 1 else -1 / self.xi
        w = self.alpha / (1 - self.alpha) if self.alpha <= 0.5 else (1 - self.alpha) / self.alpha
        if self.model == "eucm":
            return -math.sqrt(w * w * self.beta / (1 - w * w + w * w * self.beta))
        return -(w + self.xi) / math.sqrt(2 * w * self.xi + self.xi**2 + 1)


@lru_cache(4)
def _calibrated(camera: Camera) -> np.ndarray | None:
    return camera.rays()[..., 2] >= camera.lens[kernels.JOIN_COSINE] if camera.lens[kernels.GROWTH] else None


def _rows(values: ArrayLike, columns: int) -> np.ndarray:
    array = np.array(values, float, ndmin=2, order="C")
    if array.ndim != 2 or array.shape[1] != columns:
        raise InputError(f"expected an array of shape (N, {columns}), got {np.shape(values)}")
    return array
