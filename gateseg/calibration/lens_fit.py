"""A double-sphere lens from views of a flat board: a bundle adjustment over the lens and each view's pose."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial.transform import Rotation

from gateseg.core.images import Size
from gateseg.geometry.camera import Camera

# The lens is fitted as (fx, fy, cx, cy, xi, alpha) with the focal lengths divided by 1 + xi. That makes them the
# scale at the centre of the picture, which the views fix whatever xi is.
_LOWER_BOUNDS, _UPPER_BOUNDS = np.array([1, 1, -np.inf, -np.inf, -0.9, 0]), np.array([np.inf] * 4 + [1, 1])
_PRIOR = np.diag([0, 0, 0, 0, 1.0, 1.0])  # on a narrow lens xi and alpha are degenerate
_XI_STARTS = (-0.25, 0.0, 0.6)  # for xi, in which the error has more than one minimum
_DIFFERENCE_STEP = 1e-6


class View(NamedTuple):
    """The corners of a board in one frame."""

    board: np.ndarray
    """(N, 2), on the board, in any unit."""
    pixels: np.ndarray
    """(N, 2), in the frame."""


@dataclass(frozen=True)
class LensFit:
    """A fitted lens, and how far to trust it."""

    camera: Camera
    views: list[View]
    """The inliers."""
    normals: np.ndarray
    """(V, 3): the board's normal in each view, in camera axes."""
    rms: float
    """The RMS reprojection error, in pixels."""
    lens: np.ndarray
    covariance: np.ndarray

    def uncertainty(self, pixels: np.ndarray) -> np.ndarray:
        """Return the standard deviation of where each pixel's ray lands, in pixels; NaN if it has no ray."""
        rays = self.camera.unproject(pixels)[0]
        derivatives = _lens_jacobian(self.lens, self.camera.size, rays)
        return np.sqrt(np.einsum("nai,ij,naj->n", derivatives, self.covariance, derivatives))


def _camera(lens: np.ndarray, size: Size) -> Camera:
    fx, fy, cx, cy, xi, alpha = lens.tolist()
    return Camera("double-sphere", *size, fx * (1 + xi), fy * (1 + xi), cx, cy, xi, alpha)


def _lens_jacobian(lens: np.ndarray, size: Size, points: np.ndarray) -> np.ndarray:
    """Return how points' pixels change with each lens parameter, (N, 2, 6)."""
    pixels = _camera(lens, size).project(points)[0]
    steps = np.where(lens + _DIFFERENCE_STEP > _UPPER_BOUNDS, -_DIFFERENCE_STEP, _DIFFERENCE_STEP)
    return np.stack([_camera(lens + step, size).project(points)[0] - pixels for step in np.diag(steps)], -1) / steps


def _pose(camera: Camera, view: View) -> np.ndarray:
    """Return a board's rotation vector and position, from the homography that takes it to its rays."""
    rays, board = np.nan_to_num(camera.unproject(view.pixels)[0]), np.insert(view.board, 2, 1, axis=1)
    equations = np.einsum("nij,nk->nijk", np.cross(rays[:, None], np.eye(3)), board).reshape(-1, 9)
    homography = np.linalg.eigh(equations.T @ equations)[1][:, 0].reshape(3, 3)
    homography *= np.copysign(1, (board @ homography.T * rays).sum())
    u, stretch, vt = np.linalg.svd(homography[:, :2], full_matrices=False)
    x, y = (u @ vt).T
    turn = Rotation.from_matrix(np.column_stack([x, y, np.cross(x, y)]))
    return np.concatenate([turn.as_rotvec(), homography[:, 2] / stretch.mean()])


class _Bundle:
    """Every corner of some views. The unknowns are a row for the lens and then one for each view's pose."""

    def __init__(self, views: Sequence[View], size: Size) -> None:
        self.views, self.size = views, size
        self.view_index = np.repeat(np.arange(len(views)), [len(view.board) for view in views])
        self.board = np.concatenate([view.board for view in views])
        self.pixels = np.concatenate([view.pixels for view in views])

    def start(self, lens: np.ndarray) -> np.ndarray:
        camera = _camera(lens, self.size)
        return np.array([lens, *(_pose(camera, view) for view in self.views)])

    def _points(self, poses: np.ndarray) -> np.ndarray:
        axes = Rotation.from_rotvec(poses[:, :3]).as_matrix()[self.view_index, :, :2]
        return np.einsum("nij,nj->ni", axes, self.board) + poses[self.view_index, 3:]

    def _residuals(self, unknowns: np.ndarray) -> np.ndarray:
        return _camera(unknowns[0], self.size).project(self._points(unknowns[1:]))[0] - self.pixels

    def errors(self, unknowns: np.ndarray) -> np.ndarray:
        """Return each corner's error in pixels. It is the frame's width if the lens cannot project the corner."""
        return np.nan_to_num(np.linalg.norm(self._residuals(unknowns), axis=1), nan=self.size[0])

    def cost(self, unknowns: np.ndarray, scale: float) -> float:
        """Return Cauchy's loss, which gives little weight to errors of many times `scale` pixels."""
        return float(np.log1p((self.errors(unknowns) / scale) ** 2).sum())

    def normal_equations(self, unknowns: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
        residuals = self._residuals(unknowns)
        derivatives = [_lens_jacobian(unknowns[0], self.size, self._points(unknowns[1:]))]
        for step in _DIFFERENCE_STEP * np.eye(6):  # a corner depends on one pose, so all are perturbed at once
            derivatives.append(
                (self._residuals(np.vstack([unknowns[0], unknowns[1:] + step])) - residuals)[..., None]
                / _DIFFERENCE_STEP
            )
        weights = (1 + (self.errors(unknowns) / scale) ** 2)[:, None] ** -0.5
        values = np.nan_to_num(np.concatenate(derivatives, -1) * weights[..., None]).ravel()
        blocks = np.column_stack([0 * self.view_index, self.view_index + 1]).repeat(2, axis=0)
        columns = (6 * blocks[..., None] + np.arange(6)).ravel()
        jacobian = sparse.csr_array((values, columns, np.arange(0, len(values) + 1, 12)))
        return (jacobian.T @ jacobian).toarray(), jacobian.T @ np.nan_to_num(residuals * weights).ravel()

    def solve(self, unknowns: np.ndarray, scale: float, steps: int = 60) -> np.ndarray:
        """Levenberg-Marquardt. SciPy's solvers are either dense or, along the valley in xi, very slow to converge."""
        cost, damping = self.cost(unknowns, scale), 1e-4
        for _ in range(steps):
            matrix, gradient = self.normal_equations(unknowns, scale)
            lens, lens_gradient = unknowns[0], gradient[:6]
            at_bound = np.flatnonzero(
                ((lens <= _LOWER_BOUNDS) & (lens_gradient > 0)) | ((lens >= _UPPER_BOUNDS) & (lens_gradient < 0))
            )
            matrix[at_bound, at_bound] += 1e18
            while True:
                damped = matrix + np.diag(damping * matrix.diagonal() + 1e-9)
                trial = unknowns - np.linalg.solve(damped, gradient).reshape(-1, 6)
                trial[0] = trial[0].clip(_LOWER_BOUNDS, _UPPER_BOUNDS)
                if (gain := cost - self.cost(trial, scale)) > 0:
                    break
                if (damping := damping * 10) > 1e4:
                    return unknowns
            unknowns, cost, damping = trial, cost - gain, max(damping / 10, 1e-12)
            if gain < 1e-6 * cost and damping < 1e-7:
                break
        return unknowns


def fit_lens(views: Sequence[View], size: Size) -> LensFit:
    """Fit a lens to views of a board, leaving out the outliers."""
    views = [View(view.board - view.board.mean(0), view.pixels) for view in views]
    pixel = max(size) / 1280
    few = _Bundle(views[:: max(1, len(views) // 15)], size)
    centre = (size[0] - 1) / 2, (size[1] - 1) / 2
    guesses = (few.start(np.array([f, f, *centre, 0, 0.5])) for f in max(size) * np.geomspace(0.15, 2.5, 12))
    rough = few.solve(min(guesses, key=lambda guess: few.cost(guess, 2 * pixel)), 5 * pixel)[0]

    bundle = _Bundle(views, size)
    unknowns = bundle.solve(bundle.start(rough), 2 * pixel)
    errors = bundle.errors(unknowns)
    by_view = np.sqrt(np.bincount(bundle.view_index, errors**2) / np.bincount(bundle.view_index))
    agrees = by_view <= max(3 * np.median(by_view), 0.3 * pixel)
    views = [view for view, keep in zip(views, agrees, strict=True) if keep]
    bundle, scale = _Bundle(views, size), max(4 * float(np.median(errors)), 0.2 * pixel)
    settled = unknowns[np.append(True, agrees)]
    starts, (xi, alpha) = [settled], settled[0, 4:]
    bend = xi / (1 + xi) + alpha / (1 + xi) ** 2  # the cubic term of the projection, which every start keeps
    for xi in _XI_STARTS:
        starts.append(settled.copy())
        starts[-1][0, 4:] = xi, np.clip((bend - xi / (1 + xi)) * (1 + xi) ** 2, 0, 1)
    unknowns = min((bundle.solve(start, scale) for start in starts), key=lambda found: bundle.cost(found, scale))

    rms = float(np.sqrt(np.mean(bundle.errors(unknowns) ** 2)))
    information = bundle.normal_equations(unknowns, scale)[0] / (max(rms, 0.02 * pixel) ** 2 / 2)
    information[:6, :6] += _PRIOR
    covariance = np.linalg.inv(information + 1e-12 * np.eye(len(information)))[:6, :6]
    normals = Rotation.from_rotvec(unknowns[1:, :3]).as_matrix()[..., 2]
    return LensFit(_camera(unknowns[0], size), views, normals, rms, unknowns[0], covariance)
