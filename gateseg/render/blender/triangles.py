"""Faces as triangles, for Blender, and triangles as faces."""

import numpy as np

from gateseg.geometry.faces import ELLIPSE, FACE_SIZE, HOLE, ORIGIN, OUTLINE, TRIANGLE, U, V
from gateseg.geometry.outlines import ROUND_RIM

_SQUARE = np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]])
DISC_SIDES = 32


def _boundary(kind: int, holed: bool) -> np.ndarray:
    if kind != ELLIPSE:
        return _SQUARE[[0, 1, 3]] if kind == TRIANGLE else _SQUARE
    angles = np.linspace(0, 2 * np.pi, ROUND_RIM if holed else DISC_SIDES, endpoint=False)
    return 0.5 + 0.5 * np.column_stack([np.cos(angles), np.sin(angles)])


def _tessellate(kind: int, hole: np.ndarray) -> np.ndarray:
    """Return the (u, v) of the triangles, (T, 3, 2), that fill an outline around its hole."""
    outer = _boundary(kind, hole[2] > 0)
    if hole[2] <= 0:
        return np.array([outer[[0, i, i + 1]] for i in range(1, len(outer) - 1)])
    inner = hole[:2] + (2 * outer - 1) * hole[2:]
    next_outer, next_inner = np.roll(outer, -1, 0), np.roll(inner, -1, 0)
    return np.concatenate([np.stack([outer, next_outer, inner], 1), np.stack([inner, next_outer, next_inner], 1)])


def triangulate(faces: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the corners of triangles, (T, 3, 3), their (u, v), (T, 3, 2), and the face that each is part of."""
    shapes, shape_of = np.unique(faces[:, OUTLINE:], axis=0, return_inverse=True)
    uvs, owners = [], []
    for number, shape in enumerate(shapes):
        members, pieces = np.flatnonzero(shape_of == number), _tessellate(int(shape[0]), shape[HOLE - OUTLINE :])
        uvs.append(np.tile(pieces, (len(members), 1, 1)))
        owners.append(np.repeat(members, len(pieces)))
    uv, owner = np.concatenate(uvs), np.concatenate(owners)
    return faces[owner, None, ORIGIN:U] + uv @ faces[owner, U:OUTLINE].reshape(-1, 2, 3), uv, owner


def triangle_faces(corners: np.ndarray) -> np.ndarray:
    """Return a face for each triangle of (T, 3, 3). Its corners are at (u, v) = (0, 0), (1, 0) and (0, 1)."""
    faces = np.zeros((len(corners), FACE_SIZE), np.float32)
    faces[:, ORIGIN:U], faces[:, OUTLINE] = corners[:, 0], TRIANGLE
    faces[:, U:V], faces[:, V:OUTLINE] = corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]
    return faces
