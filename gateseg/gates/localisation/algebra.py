"""Kernels for small matrices and rotations. Plain loops compile sooner than LAPACK's bindings, and need no threads."""

import math

import numpy as np

from gateseg.core.jit import inlined, kernel
from gateseg.geometry.pose import Axes, Vector, along, cross, dot, norm, scaled


@kernel
def invert(matrix: np.ndarray) -> float:
    """Invert a positive definite matrix in place. Return its determinant's logarithm, which is NaN if it is not one."""
    size, log_determinant = len(matrix), 0.0
    for k in range(size):
        pivot = matrix[k, k]
        if not pivot > 0:
            return math.nan
        log_determinant += math.log(pivot)
        matrix[k, k] = 1.0
        for j in range(size):
            matrix[k, j] /= pivot
        for i in range(size):
            if i != k:
                factor, matrix[i, k] = matrix[i, k], 0.0
                for j in range(size):
                    matrix[i, j] -= factor * matrix[k, j]
    return log_determinant


@kernel
def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return a @ b, skipping the zeros of `a`."""
    out = np.zeros((a.shape[0], b.shape[1]))
    for i in range(a.shape[0]):
        for k in range(a.shape[1]):
            factor = a[i, k]
            if factor != 0:
                for j in range(b.shape[1]):
                    out[i, j] += factor * b[k, j]
    return out


@kernel
def transposed(matrix: np.ndarray) -> np.ndarray:
    """Return a transposed copy."""
    out = np.empty((matrix.shape[1], matrix.shape[0]))
    for i in range(matrix.shape[0]):
        for j in range(matrix.shape[1]):
            out[j, i] = matrix[i, j]
    return out


@kernel
def rotated(vector: Vector, turn: Vector) -> Vector:
    """Rotate by a rotation vector of any length."""
    angle = norm(turn) + 1e-12
    swept = cross(turn, vector)
    return along(along(vector, swept, math.sin(angle) / angle), cross(turn, swept), (1 - math.cos(angle)) / angle**2)


@kernel
def rotated_axes(axes: Axes, turn: Vector) -> Axes:
    """Rotate a frame by a rotation vector that is in the same axes as its columns are."""
    return rotated(axes[0], turn), rotated(axes[1], turn), rotated(axes[2], turn)


@inlined
def unit(vector: Vector) -> Vector:
    """Return a vector's direction."""
    return scaled(vector, 1 / norm(vector))


@kernel
def tangents(ray: Vector) -> tuple[Vector, Vector]:
    """Return the directions right and down across a unit ray in camera axes. They vary smoothly past 90 degrees."""
    right = along((1.0, 0.0, 0.0), (ray[0], ray[1], ray[2] + 1), -ray[0] / (1 + ray[2]))
    return right, cross(ray, right)


@inlined
def put(values: np.ndarray, offset: int, vector: Vector) -> None:
    """Write three packed numbers."""
    values[offset], values[offset + 1], values[offset + 2] = vector


@inlined
def angle_between(a: Vector, b: Vector) -> float:
    """Return the angle between two vectors."""
    return math.atan2(norm(cross(a, b)), dot(a, b))
