"""Projection kernels for every camera model, on a packed parameter vector (`Camera.lens`).

Double-sphere, EUCM, omni and pinhole are one formula with some of xi, alpha and beta left neutral; equidistant
replaces it. The same polynomial distortion follows either.
"""

import math

import numpy as np

from gateseg.core.jit import inlined, kernel

WIDTH, HEIGHT, FX, FY, CX, CY, XI, ALPHA, BETA = range(9)
K1, K2, K3, K4, D1, D2, D3, P1, P2 = range(9, 18)  # radial numerator, radial denominator, tangential
EQUIDISTANT, TANGENTIAL_LAST = 18, 19  # flags
MIN_COSINE, MAX_RADIUS = 20, 21  # where the projection and the distortion fold back
# The extrapolation: past JOIN_ANGLE, the radius grows by GROWTH times its value there per radian. 0 turns it off.
JOIN_ANGLE, JOIN_COSINE, GROWTH = 22, 23, 24


@kernel
def distort(lens: np.ndarray, x: float, y: float) -> tuple[float, float]:
    """Apply radial and tangential distortion to normalised coordinates."""
    r2 = x * x + y * y
    gain = 1 + r2 * (lens[K1] + r2 * (lens[K2] + r2 * (lens[K3] + r2 * lens[K4])))
    gain /= 1 + r2 * (lens[D1] + r2 * (lens[D2] + r2 * lens[D3]))
    a, b = (x * gain, y * gain) if lens[TANGENTIAL_LAST] else (x, y)
    return (
        x * gain + 2 * lens[P1] * a * b + lens[P2] * (r2 + 2 * a * a),
        y * gain + 2 * lens[P2] * a * b + lens[P1] * (r2 + 2 * b * b),
    )


@kernel
def _undistort(lens: np.ndarray, u: float, v: float) -> tuple[float, float, bool]:
    """Invert `distort` by Newton's method, within the radius at which the distortion folds back."""
    limit, h = lens[MAX_RADIUS], 1e-7
    shrink = min(1.0, 0.9 * limit / max(math.sqrt(u * u + v * v), 1e-12))
    x, y = u * shrink, v * shrink
    for _ in range(50):
        fx, fy = distort(lens, x, y)
        ex, ey = u - fx, v - fy
        if ex * ex + ey * ey < 1e-22:
            return x, y, True
        ax, ay = distort(lens, x + h, y)
        bx, by = distort(lens, x, y + h)
        ax, ay, bx, by = ax - fx, ay - fy, bx - fx, by - fy
        scale = h / (ax * by - bx * ay)
        dx, dy = scale * (by * ex - bx * ey), scale * (ax * ey - ay * ex)
        for _ in range(40):
            if (x + dx) ** 2 + (y + dy) ** 2 < limit * limit:
                break
            dx, dy = dx / 2, dy / 2
        else:
            break
        x, y = x + dx, y + dy
    return x, y, False


@inlined
def _normalised(lens: np.ndarray, x: float, y: float, z: float) -> tuple[float, float, bool]:
    """Return where the model itself puts a point, at focal length 1, and whether it holds there."""
    r2 = x * x + y * y
    distance = math.sqrt(r2 + z * z)
    if lens[EQUIDISTANT]:
        scale = math.atan2(math.sqrt(r2), z) / math.sqrt(r2) if r2 > 0 else 1.0
    else:
        shifted = lens[XI] * distance + z
        scale = 1 / (lens[ALPHA] * math.sqrt(lens[BETA] * r2 + shifted * shifted) + (1 - lens[ALPHA]) * shifted)
    valid = z > lens[MIN_COSINE] * distance and scale > 0 and r2 * scale * scale < lens[MAX_RADIUS] ** 2
    u, v = distort(lens, x * scale, y * scale)
    return u, v, valid


@kernel
def _join(lens: np.ndarray, azimuth: float) -> tuple[float, float]:
    """Return where the extrapolation starts, at focal length 1, for the rays of one azimuth."""
    sine = math.sin(lens[JOIN_ANGLE])
    return _normalised(lens, sine * math.cos(azimuth), sine * math.sin(azimuth), lens[JOIN_COSINE])[:2]


@kernel
def project_point(lens: np.ndarray, x: float, y: float, z: float) -> tuple[float, float, bool]:
    """Return the pixel of a point in camera axes, and whether the model holds there."""
    if lens[GROWTH] and z < lens[JOIN_COSINE] * math.sqrt(x * x + y * y + z * z):
        angle = math.atan2(math.hypot(x, y), z)
        gain = 1 + lens[GROWTH] * (angle - lens[JOIN_ANGLE])
        u, v = _join(lens, math.atan2(y, x))
        u, v, valid = gain * u, gain * v, math.cos(angle) > lens[MIN_COSINE]
    else:
        u, v, valid = _normalised(lens, x, y, z)
    return lens[FX] * u + lens[CX], lens[FY] * v + lens[CY], valid


@kernel
def _extrapolated_ray(lens: np.ndarray, u: float, v: float) -> tuple[float, float]:
    """Return the angle off the axis and the azimuth that the extrapolation gives a point at focal length 1."""
    azimuth, a, b = math.atan2(v, u), u, v
    for _ in range(50):  # tangential distortion turns a ray's image a little
        a, b = _join(lens, azimuth)
        miss = math.atan2(a * v - b * u, a * u + b * v)
        if abs(miss) < 1e-12:
            break
        azimuth += miss
    return lens[JOIN_ANGLE] + (math.hypot(u, v) / math.hypot(a, b) - 1) / lens[GROWTH], azimuth


@kernel
def unproject_pixel(lens: np.ndarray, u: float, v: float) -> tuple[float, float, float, bool]:
    """Return a pixel's unit ray in camera axes, and whether it has one."""
    u, v = (u - lens[CX]) / lens[FX], (v - lens[CY]) / lens[FY]
    if lens[GROWTH]:
        angle, azimuth = _extrapolated_ray(lens, u, v)
        if angle > lens[JOIN_ANGLE]:
            sine, cosine = math.sin(angle), math.cos(angle)
            valid = angle < math.pi and cosine > lens[MIN_COSINE]
            return sine * math.cos(azimuth), sine * math.sin(azimuth), cosine, valid
    x, y, valid = _undistort(lens, u, v)
    r2 = x * x + y * y
    if lens[EQUIDISTANT]:
        angle = math.sqrt(r2)
        scale = math.sin(angle) / angle if angle > 0 else 1.0
        return x * scale, y * scale, math.cos(angle), valid
    xi, alpha, beta = lens[XI], lens[ALPHA], lens[BETA]
    disc = 1 - (2 * alpha - 1) * beta * r2
    z = (1 - beta * alpha * alpha * r2) / (alpha * math.sqrt(max(disc, 0.0)) + 1 - alpha)
    reach = z * z + (1 - xi * xi) * r2
    scale = (z * xi + math.sqrt(max(reach, 0.0))) / (z * z + r2)
    return x * scale, y * scale, z * scale - xi, valid and disc >= 0 and reach >= 0


@kernel
def project(lens: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Project (N, 3) points; invalid ones give NaN."""
    pixels, valid = np.empty((len(points), 2)), np.empty(len(points), np.bool_)
    for i in range(len(points)):
        u, v, valid[i] = project_point(lens, points[i, 0], points[i, 1], points[i, 2])
        pixels[i, 0], pixels[i, 1] = (u, v) if valid[i] else (np.nan, np.nan)
    return pixels, valid


@kernel
def unproject(lens: np.ndarray, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Unproject (N, 2) pixels; invalid ones give NaN."""
    rays, valid = np.empty((len(pixels), 3)), np.empty(len(pixels), np.bool_)
    for i in range(len(pixels)):
        x, y, z, valid[i] = unproject_pixel(lens, pixels[i, 0], pixels[i, 1])
        rays[i, 0], rays[i, 1], rays[i, 2] = (x, y, z) if valid[i] else (np.nan, np.nan, np.nan)
    return rays, valid


@kernel
def fold_radius(lens: np.ndarray) -> float:
    """Return the undistorted radius up to which the distortion keeps growing outwards, in every direction."""
    end = math.pi if lens[EQUIDISTANT] else 1e3
    for turn in range(8):
        x, y = math.cos(turn * math.pi / 4), math.sin(turn * math.pi / 4)
        radius, last = 0.05, 0.0
        while radius < end:
            u, v = distort(lens, radius * x, radius * y)
            if not u * x + v * y > last:
                end = radius / 1.002**2
            radius, last = radius * 1.002, u * x + v * y
    return end
