"""The frame between a gate's marks: its proportions, and the photo's colours across it."""

from dataclasses import dataclass

import numpy as np

from gateseg.core.errors import InputError
from gateseg.gates.project.marks import Marks
from gateseg.gates.project.photo import Photo, Plane, directions, radii
from gateseg.geometry.outlines import OUTLINES, Outline

MIN_PIXELS, GOOD_PIXELS = 64, 200  # across the whole frame, the narrower way
MIN_BAR_PIXELS = 1.5
MIN_IN_VIEW = 0.4  # of the frame's length
NO_BAR = 0.25  # a bottom border under this share of the sides' is no bar, as in `scenes.layouts`
STRAP = 0.005  # the border that stands for no bar, as a share of the opening
OVERSHOOT = 0.06  # how far an opening with no bar may be marked beyond the outer edge, as a share of its size
AROUND = np.linspace(0, 2 * np.pi, 360, endpoint=False)
_NOT_NESTED = "the opening's outline must lie inside the outer one. Check each mark against the photo"
_UNIT_BOX = np.array([-1.0, -1, 1, 1])
_SIDES = np.array([[3, 0], [0, 1], [1, 2], [2, 3]])  # the corners of the left, top, right and bottom


@dataclass(frozen=True)
class Frame:
    """One opening's frame. Boxes and borders are left, top, right and bottom."""

    outline: Outline
    plane: Plane
    """On which the outer edge runs from -1 to 1."""
    hole: np.ndarray
    """The opening's polygon on that plane, as it was marked."""
    border: np.ndarray
    """From the opening's bounding box to the outer edge's, as shares of the opening's width and height."""
    aspect: float
    """The opening's height over its width."""

    @property
    def open_below(self) -> bool:
        """Whether it has no bottom bar."""
        return bool(self.border[3] <= STRAP < self.border[::2].min())

    @property
    def bars(self) -> np.ndarray:
        """The borders, as shares of the opening's mean side."""
        return self.border * np.tile([self.aspect**-0.5, self.aspect**0.5], 2)

    @property
    def box(self) -> np.ndarray:
        """The opening's bounding box in a head-on picture that runs from -1 to 1."""
        before, after = self.border.reshape(2, 2)
        return (2 * np.array([before, before + 1]) / (before + 1 + after) - 1).ravel()

    def pixels(self, angles: np.ndarray, across: np.ndarray | float) -> np.ndarray:
        """Return the photo's pixels at angles around the opening, and from 0 at its edge to 1 at the outer edge."""
        centre = (self.hole.min(0) + self.hole.max(0)) / 2
        inner, outer = radii(self.hole - centre, angles), radii(-self.outline.vertices - centre, angles)
        return self.plane.pixels(centre + directions(angles) * (inner + across * (outer - inner).clip(0))[..., None])

    def widths(self, angles: np.ndarray) -> np.ndarray:
        """Return its width in the photo's pixels at these angles."""
        return np.nan_to_num(np.linalg.norm(self.pixels(angles, 1) - self.pixels(angles, 0), axis=-1))


def measure_frame(photo: Photo, marks: Marks, aspect: float | None = None, back: bool = False) -> Frame:
    """Return the frame between some marks, or say why they are no gate's. `aspect` is the opening's, if it is known."""
    outline = OUTLINES[marks.shape].from_behind if back else OUTLINES[marks.shape]
    outer, inner = (Plane.through(photo, outline, corners) for corners in (marks.outer, marks.inner))
    cropped = _cropped_sides(photo, marks.outer) & (marks.shape == "rectangle")
    if cropped.any():
        outer, inner = _uncropped(outer, inner, marks, cropped, aspect or 1)
    if marks.shape == "round":
        outer = outer.upright()  # its marks may be anywhere around it
    border = _border(outer, inner, outline)
    if not (border >= [1e-4, 1e-4, 1e-4, -OVERSHOOT]).all():
        raise InputError(_NOT_NESTED)
    if (one := _one_opening(border, marks)) is not None:
        outer, border = inner.boxed(_UNIT_BOX * (1 + 2 * one)), one
    if marks.shape == "round":  # four marks do not give a ring's perspective, which shifts its hole and its aspect
        border, aspect = np.full(4, border.mean()), aspect or 1
    aspect = aspect or outer.aspect * (1 + border[::2].sum()) / (1 + border[1::2].sum())
    if border[3] * aspect < NO_BAR * border[::2].min() and border[3] < 0.02:
        border[3] = STRAP
    frame = Frame(outline, outer, outer.points(inner, -outline.vertices), border, aspect)
    _check_usable(frame)
    return frame


def _fitted_box(plane: Plane, other: Plane, outline: Outline) -> np.ndarray:
    """Return the box on a plane that best holds the outline on another."""
    seen = plane.points(other, -outline.vertices)
    if not np.isfinite(seen).all():
        return np.full(4, np.nan)
    if outline is OUTLINES["round"]:
        return np.concatenate([seen.min(0), seen.max(0)])
    half, centre = np.transpose([np.polyfit(-outline.vertices[:, axis], seen[:, axis], 1) for axis in (0, 1)])
    return np.concatenate([centre - half, centre + half])


def _border(outer: Plane, inner: Plane, outline: Outline) -> np.ndarray:
    box = _fitted_box(outer, inner, outline)
    return (1 - box * _UNIT_BOX) / np.tile(box[2:] - box[:2], 2).clip(1e-6)


def _cropped_sides(photo: Photo, corners: np.ndarray) -> np.ndarray:
    """Tell which sides were marked along the photo's edge. If two opposite ones were, it was cut to fit the gate."""
    limits = np.array([0, 0, *photo.size]) - 0.5
    distances = np.abs(corners[_SIDES, [[0], [1], [0], [1]]] - limits[:, None])
    along = (distances <= max(3, 0.005 * max(photo.size))).all(1)
    return along & ~np.roll(along, 2)


def _uncropped(outer: Plane, inner: Plane, marks: Marks, cropped: np.ndarray, aspect: float) -> tuple[Plane, Plane]:
    """Return both planes of a rectangle, with each side that the photo's edge cuts made like the opposite one."""
    border = (_fitted_box(inner, outer, OUTLINES["rectangle"]) * _UNIT_BOX - 1) / 2
    box = _UNIT_BOX.copy()
    for side in np.flatnonzero(cropped & _cropped_sides(outer.photo, marks.inner)):  # the opening is cut too
        box[side] *= 2 * max((aspect / inner.aspect) ** (1 if side % 2 else -1), 1) - 1
    border = np.where(cropped, np.maximum(border, np.roll(border, 2)), border)
    return inner.boxed(box + 2 * _UNIT_BOX * border), inner.boxed(box)


def _one_opening(border: np.ndarray, marks: Marks) -> np.ndarray | None:
    """Return one opening's border, if the outer marks are around the whole of a double gate or ladder."""
    one = border.copy()
    for axis, count in enumerate((marks.columns, marks.rows)):
        if count > 1 and (bar := (border[axis::2].sum() + 1 - count) / (count + 1)) > 0:
            others = np.round((border[axis::2] - bar) / (1 + bar))
            one[axis::2] = np.where(others > 0, bar, border[axis::2])
    return None if (one == border).all() else one


def _check_usable(frame: Frame) -> None:
    photo, (x, y) = frame.plane.photo, frame.hole.T
    y = y.clip(max=0.999) if frame.open_below else y
    if not (np.hypot(x, y) < radii(-frame.outline.vertices, np.arctan2(y, x))).all():
        raise InputError(_NOT_NESTED)
    seen = photo.sample(frame.pixels(AROUND, 0.5)[None])[1]
    if seen.mean() < MIN_IN_VIEW:
        raise InputError("most of the gate lies outside the {}x{} photo. Show at least half of it".format(*photo.size))
    if not (across := frame.plane.span.min()) >= MIN_PIXELS:
        raise InputError(
            f"the gate is only {np.floor(across):.0f} pixels across, and {MIN_PIXELS} is the least that can be used. "
            f"Take a photo from closer, in which it is {GOOD_PIXELS} or more"
        )
    if (bar := np.median(frame.widths(AROUND))) < MIN_BAR_PIXELS:
        raise InputError(
            f"the gate's bars are only {bar:.1f} pixels wide, too thin to show their colour. Take a photo from closer"
        )
