"""A head-on picture of a gate's face, with no background in it.

Any background left in the texture is a shortcut that the network would learn, and marks are never exact.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.ndimage import binary_propagation, distance_transform_edt
from scipy.spatial import KDTree

from gateseg.core.errors import InputError
from gateseg.gates.project.frame import AROUND, Frame
from gateseg.gates.project.photo import radii, to_lab

FACE_SIDE = 512
MARGIN_PIXELS = 2.5  # of the photo, along both edges, that are always repainted
MARGINS = 0.1, 0.35  # the least and the most that this is, as shares of the frame's width
DEEPEST_LEAK = 0.45  # how far in from an edge background is looked for, as such a share
SAME_COLOUR = 10  # CIELAB distance
OWN_SHARE = 0.04  # of the face, that must have a colour for it to be the face's own
_ACROSS = np.linspace(0, 1, 41)


@dataclass(frozen=True)
class Section:
    """The photo unwrapped along a frame: by angle in `AROUND`, and then from its inner edge to its outer one."""

    colours: np.ndarray
    """(360, 41, 3), RGB."""
    trusted: np.ndarray
    """(360, 41): which are in view, away from the edges, and no background."""
    halo: np.ndarray
    """(360, 3): how much brighter the background is just beside the frame than further off, on both sides of it."""
    in_view: np.ndarray
    """(360,): the share of the frame's width that the photo shows."""

    @property
    def shown(self) -> np.ndarray:
        """(360,): the angles that have a trusted colour."""
        return np.count_nonzero(self.trusted, axis=1) > 0


@dataclass(frozen=True)
class Face:
    """A gate's face, from outer edge to outer edge."""

    picture: np.ndarray
    """RGB. Where there is no frame, it has the colour of the nearest part."""
    solid: np.ndarray
    """Where there is frame."""


def unwrap(frame: Frame) -> Section:
    """Sample the photo across a frame, and tell the frame's own colours from the background's."""
    photo, widths = frame.plane.photo, frame.widths(AROUND)[:, None].clip(0.1)
    spacing = min(float(np.median(widths)) / len(_ACROSS), frame.plane.span.mean() / 128)
    colours, seen = photo.sample(frame.pixels(AROUND[:, None], _ACROSS), spacing)
    margin = (MARGIN_PIXELS / widths).clip(*MARGINS)
    beyond = np.maximum(MARGIN_PIXELS / widths, 0.06) * (-1, 1) + (0, 1)
    beside = photo.sample(frame.pixels(AROUND[:, None], beyond), spacing)[0]
    further = photo.sample(frame.pixels(AROUND[:, None], np.array([-2.5, 3.5])), spacing)[0]
    halo = cv2.subtract(beside, further).min(1)
    depth = np.minimum(_ACROSS, 1 - _ACROSS)
    trusted = seen & (depth >= margin) & (widths >= max(1, 0.25 * np.median(widths)))
    if not trusted.any():
        raise InputError("none of the gate's frame is in view. Check each mark against the photo")
    leaks = _leaks(to_lab(colours), to_lab(beside), trusted)
    return Section(colours, trusted & ~leaks if (trusted & ~leaks).any() else trusted, halo, seen.mean(1))


def _leaks(lab: np.ndarray, beside: np.ndarray, trusted: np.ndarray) -> np.ndarray:
    """Find background within the marks: it continues what lies beyond them, in a colour that the face lacks."""
    edge = (_ACROSS > 0.5).astype(int)
    depth = np.broadcast_to(np.minimum(_ACROSS, 1 - _ACROSS), trusted.shape)
    alike = (np.linalg.norm(lab - beside[:, edge], axis=2) < SAME_COLOUR) & (depth <= DEEPEST_LEAK)
    suspects = binary_propagation(alike & (depth <= MARGINS[0]), mask=alike)
    own = lab[trusted & ~suspects]
    if not suspects.any() or not len(own):
        return np.zeros_like(suspects)
    own = own[:: len(own) // 1500 + 1]
    matches = KDTree(own).query_ball_point(lab[suspects], 0.7 * SAME_COLOUR, return_length=True)
    leaks = np.zeros(suspects.shape, np.uint8)
    leaks[suspects] = matches < OWN_SHARE * len(own)
    return cv2.dilate(leaks, np.ones((3, 7), np.uint8)) > 0  # with the blurred pixels beside them


def cut_face(frame: Frame, section: Section) -> Face:
    """Rectify a face. What is out of view is mirrored from the opposite side, and the rest filled from the nearest."""
    box, vertices = frame.box, -frame.outline.vertices
    centre, half = (box[2:] + box[:2]) / 2, (box[2:] - box[:2]) / 2
    y, x = (np.indices((FACE_SIDE, FACE_SIDE)) + 0.5) / FACE_SIDE * 2 - 1 - centre[::-1, None, None]
    angles = np.arctan2(y, x)
    inner, outer = radii(vertices * half, angles), radii(vertices - centre, angles)
    across = (np.hypot(x, y) - inner) / (outer - inner)
    solid = (across >= 0) & (across <= 1)
    across = across.clip(0, 1)
    # Each angle comes whole from one side, since a seam along a bar would be an edge that the gate does not have.
    mirrors = np.array([AROUND, -AROUND, np.pi - AROUND, np.pi + AROUND])
    in_view = section.in_view[_row(mirrors)]
    chosen = (in_view >= 0.75 * in_view.max(0)).argmax(0)[_row(angles)]
    angles = np.choose(chosen, [angles, -angles, np.pi - angles, np.pi + angles])
    picture = frame.plane.photo.sample(frame.pixels(angles, across), frame.plane.span.mean() / FACE_SIDE)[0]
    trusted = solid & section.trusted[_row(angles), np.rint(across * (len(_ACROSS) - 1)).astype(int)]
    nearest = distance_transform_edt(~trusted, return_distances=False, return_indices=True)
    return Face(picture[tuple(nearest)], solid)


def _row(angles: np.ndarray) -> np.ndarray:
    return np.rint(angles / AROUND[1]).astype(int) % len(AROUND)
