"""Gates as solid shapes.

A gate's origin is the centre of its opening at mid-depth. x points the way it is flown through, y left and z up,
so the front face is at x = -depth / 2.
"""

from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from PIL import ImageColor
from pydantic import AfterValidator, Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from gateseg.core.config import ExistingPath, Lowercase, Settings, by_name, load_settings, repeated
from gateseg.geometry.faces import ORIGIN, OUTLINE, Face, Triple, U, box, face, place, prisms
from gateseg.geometry.outlines import OUTLINES, Outline, sagging
from gateseg.geometry.pose import Pose

Length = Annotated[float, Field(ge=0.001, le=100)]
MAX_SAG = 0.25  # of the opening's height
MOST_OPENINGS = 8  # above or beside each other
POST_RISE = 0.5  # how far posts run on above the frame, as a share of the opening's height
OVERLAP_GAP = 0.0004  # metres between the faces of two frames that share a bar, so that one is in front
_ALWAYS_STORED = "shape", "frame", "opening", "measured", "border", "depth", "support", "color", "front", "back"


def _check_shape(shape: str) -> str:
    if shape not in OUTLINES:
        raise ValueError(f"'{shape}' is no shape. Give {' or '.join(map(repr, OUTLINES))}")
    return shape


def _check_colour(colour: str) -> str:
    try:
        ImageColor.getrgb(colour)
    except ValueError:
        raise ValueError(f"'{colour}' is no colour. Give a name such as orange, or \"#ff7700\" in quotes") from None
    return colour


ColourName = Annotated[str, AfterValidator(_check_colour)]


def to_rgb(colour: str) -> tuple[float, float, float]:
    """Return a named colour, from 0 to 1."""
    red, green, blue = ImageColor.getrgb(colour)[:3]
    return red / 255, green / 255, blue / 255


class Gate(Settings):
    """A gate design. Lengths are in metres."""

    shape: Annotated[str, Lowercase, AfterValidator(_check_shape)] = "rectangle"
    """A name in `outlines.OUTLINES`."""
    frame: Annotated[Literal["panel", "cloth", "tube", "pipe"], Lowercase] = "panel"
    """A tube is square in section. A pipe is round, and `border` is its diameter."""
    opening: Annotated[tuple[Length, Length], repeated(2)]
    """Width and height."""
    measured: bool = False
    """Whether the opening is the real gate's. Poses are given only then."""
    border: Annotated[tuple[Length, Length, Length, Length], repeated(4)]
    """Width of the frame at the left, top, right and bottom, seen from the front."""
    depth: Length
    support: Annotated[Literal["feet", "pole", "tripod", "posts", "hanging", "none"], Lowercase] = "feet"
    leg_width: Length | None = None
    """Of its legs, pole or posts. By default they suit the frame."""
    sag: Annotated[float, Field(ge=0)] = 0.0
    """How far the middle of a rectangle's top hangs below its corners."""
    rows: Annotated[int, Field(ge=1, le=MOST_OPENINGS)] = 1
    """Openings above each other: 2 is a double gate, and more are a ladder."""
    columns: Annotated[int, Field(ge=1, le=MOST_OPENINGS)] = 1
    """Openings side by side."""
    color: ColourName = "orange"
    """Of the faces that have no picture."""
    side_colors: tuple[ColourName, ...] = ()
    """Of a pipe's sides, in turn, in place of `color`."""
    elbow_color: ColourName | None = None
    """Of the fittings that join a pipe's sides. Without it there are none."""
    tape_color: ColourName | None = None
    """Of bands of tape around a pipe."""
    leds: Annotated[Literal["none", "strip", "dots"], Lowercase] = "none"
    """They light the whole of a pipe, or run around the opening of any other frame."""
    led_colors: tuple[ColourName, ...] = ()
    """In turn around the gate. By default, `color`."""
    front: ExistingPath | None = None
    """A head-on picture of the front, cut to the outer edge."""
    back: ExistingPath | None = None

    @model_validator(mode="after")
    def _check_parts(self) -> "Gate":
        if self.sag and (self.shape != "rectangle" or self.frame != "cloth"):
            raise ValueError("only a rectangle of cloth can sag. Give 'shape: rectangle' and 'frame: cloth'")
        if self.sag and not 0.001 <= self.sag <= MAX_SAG * self.opening[1]:
            raise ValueError(f"'sag' must be 0, or from 0.001 to {MAX_SAG * self.opening[1]:g} m for this opening")
        for key in "side_colors", "elbow_color", "tape_color":
            if getattr(self, key) and self.frame != "pipe":
                raise ValueError(f"'{key}' is for 'frame: pipe', and this frame is '{self.frame}'")
        if self.frame == "pipe" and (self.front or self.back):
            raise ValueError("a pipe has no flat face for a picture. Give its 'color', or 'frame: tube'")
        if self.frame == "pipe" and abs(self.depth - max(self.border)) > 0.01 * self.depth:
            raise ValueError(f"a pipe is round, so its 'depth' must be its widest 'border', {max(self.border):g}")
        if self.leg_width and self.support == "feet" and self.leg_width > min(self.border[::2]):
            raise ValueError(f"feet must fit under the sides: 'leg_width' can be {min(self.border[::2]):g} at most")
        if self.support == "posts" and self.columns > 1:
            raise ValueError("posts would stand in the next column's opening. Give 'support: feet'")
        if self.led_colors and self.leds == "none":
            raise ValueError("'led_colors' needs 'leds: strip' or 'leds: dots'")
        return self

    @model_serializer(mode="wrap")
    def _without_unused_keys(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Leave out the parts that it lacks, so that a plain gate still equals its record in a dataset or a policy."""
        fields = type(self).model_fields
        return {
            key: value
            for key, value in dump(self).items()
            if key in _ALWAYS_STORED or getattr(self, key) != fields[key].default
        }

    @classmethod
    def load(cls, name: str | Path) -> "Gate":
        """Read a gate file or a bundled name."""
        return load_settings(cls, "gate", name)

    @property
    def rgb(self) -> tuple[float, float, float]:
        """The colour, from 0 to 1."""
        return to_rgb(self.color)

    @property
    def outline(self) -> Outline:
        """Its shape's outline."""
        return sagging(self.sag / self.opening[1]) if self.sag else OUTLINES[self.shape]

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """The outer edge's bounding box: y at the left, z at the top, y at the right, z at the bottom."""
        return self.outline.bounds(self.opening, self.border)

    def outline_from(self, back: bool) -> Outline:
        """Return the outline as seen from the front or the back."""
        return self.outline.from_behind if back else self.outline

    def on_face(self, points: np.ndarray, back: bool) -> np.ndarray:
        """Put points of `outline_from(back)`, (N, 2), on that face: (N, 3), in the gate's axes."""
        side, placed = -1 if back else 1, np.empty((len(points), 3))
        placed[:, 0], placed[:, 1:] = -side * self.depth / 2, points * (side * self.opening[0] / 2, self.opening[1] / 2)
        return placed

    def rim(self, back: bool = False) -> np.ndarray:
        """Return the opening's edge on one face, (N, 3), clockwise as seen from that side."""
        return self.on_face(self.outline_from(back).vertices, back)

    def corners(self, back: bool = False) -> np.ndarray:
        """Return the rim's four labelled points, (4, 3), clockwise from the top left as seen from that side."""
        return self.on_face(self.outline_from(back).corners, back)

    def panel(self, x: float) -> list[Face]:
        """Return the faces of the frame's cross-section at x."""
        return self.outline.panel(self.opening, self.border, x)

    def panel_mappings(self) -> np.ndarray:
        """Return the affine maps, (F, 3, 3), from (u, v, 1) on each face of a panel to (right, down, 1) in `front`."""
        (left, top, right, bottom), faces = self.bounds, np.array(self.panel(0))
        mappings = np.tile(np.eye(3), (len(faces), 1, 1))
        mappings[:, :2, :2] = faces[:, U:OUTLINE].reshape(-1, 2, 3)[..., 1:].transpose(0, 2, 1)
        mappings[:, :2, 2] = faces[:, ORIGIN + 1 : U] - (left, top)
        return mappings / [[right - left], [bottom - top], [1]]

    def walls(self, inner: bool) -> list[Face]:
        """Return the walls between the two faces, around the opening or the outside; v runs front to back."""
        ring = self.outline.wall_vertices(self.opening, self.border, inner)
        return [
            face((-self.depth / 2, y, z), (0, next_y - y, next_z - z), (self.depth, 0, 0))
            for (y, z), (next_y, next_z) in zip(ring, ring[1:] + ring[:1], strict=True)
        ]

    def frame_faces(self) -> list[Face]:
        """Return the faces of the solid frame: the front, the back, the inner walls and the outer walls."""
        return [*self.panel(-self.depth / 2), *self.panel(self.depth / 2), *self.walls(True), *self.walls(False)]

    def legs(self, height: float) -> list[tuple[Triple, Triple]]:
        """Return the low and high corner of each leg or pole that holds the opening's centre at this height."""
        left, top, right, bottom = self.bounds
        if self.support in ("none", "hanging") or not height or (height + bottom < 0.01 and self.support != "posts"):
            return []
        radius = self.leg_width / 2 if self.leg_width else min(self.depth / 2, min(self.border) / 2, 0.06)
        if self.support == "posts":
            places, tops = [left + radius, right - radius], [top + POST_RISE * self.opening[1]] * 2
        else:
            places = [left - self.border[0] / 2, right + self.border[2] / 2] if self.support == "feet" else [0.0]
            tops = [self.outline.leg_top(self.opening, self.border, y, radius) for y in places]
        return [
            ((-radius, y - radius, -height), (radius, y + radius, top)) for y, top in zip(places, tops, strict=True)
        ]

    def stand(self, height: float) -> list[Face]:
        """Return the faces of the legs, and of what they stand on."""
        return [side for low, high in self.legs(height) for side in box(low, high)[:4]] + self.bases(height)

    def bases(self, height: float) -> list[Face]:
        """Return the faces of the plates under the legs, or of a tripod's three struts."""
        legs = self.legs(height)
        if legs and self.support == "tripod":
            (_, _, floor), (radius, _, top) = legs[0]
            rise = min(0.6 * (top - floor), 0.6 * self.opening[0])
            feet = np.array([(0.8, 0, 0), (-0.4, 0.7, 0), (-0.4, -0.7, 0)]) * rise + (0, 0, floor)
            struts = prisms(feet, np.tile((0, 0, floor + rise), (3, 1)), np.full(3, 0.8 * radius), 4)
            return [tuple(row) for strut in struts.tolist() for row in strut]
        half_x, half_y = 0.18 * self.opening[0], (0.15 if self.support == "pole" else 0.04) * self.opening[0]
        faces = []
        for low, high in legs:
            y = (low[1] + high[1]) / 2
            faces += box((-half_x, y - half_y, -height), (half_x, y + half_y, min(0.04 - height, self.bounds[3])))[:5]
        return faces


@dataclass(frozen=True)
class PlacedGate:
    """A gate somewhere in the world."""

    gate: Gate
    pose: Pose

    @property
    def upright(self) -> bool:
        """Whether its legs would point at the floor."""
        return bool(self.pose.rotation[2, 2] > 0.99)

    @property
    def stand_height(self) -> float:
        """The height of the opening's centre, or 0 for a tilted gate, such as a dive gate, which has no stand."""
        return self.pose.position[2] if self.upright else 0.0

    def openings(self) -> list["PlacedGate"]:
        """Return a gate for each opening of a double gate or ladder. This pose is that of the lowest on the left."""
        gate = self.gate
        if gate.rows == gate.columns == 1:
            return [self]
        left, top, right, bottom = gate.bounds
        across, up = left - right - min(gate.border[::2]), top - bottom - min(gate.border[1::2])  # bars are shared
        placed = []
        for row, column in product(range(gate.rows), range(gate.columns)):
            held = row == (gate.rows - 1 if gate.support == "hanging" else 0)
            one = gate.model_copy(update={"rows": 1, "columns": 1, "support": gate.support if held else "none"})
            offset = np.array([OVERLAP_GAP * (row % 2 + column % 2 / 2), -column * across, row * up])
            placed.append(PlacedGate(one, self.pose @ Pose(offset)))
        return placed

    def faces(self) -> np.ndarray:
        """Return the solid frame of one opening and its stand on the floor at z = 0, in the world."""
        return place(self.gate.frame_faces() + self.gate.stand(self.stand_height), self.pose)

    def shows_back(self, viewpoint: np.ndarray) -> bool:
        """Tell whether the back is the nearer face from a point in the world. Labels lie on the nearer face's rim."""
        return bool((viewpoint - self.pose.position) @ self.pose.rotation[:, 0] > 0)

    def nearest_rim(self, viewpoint: np.ndarray) -> np.ndarray:
        """Return the inner edge in the world: the rim on the face nearest the viewpoint."""
        return self._as_seen(self.gate.rim(self.shows_back(viewpoint)), viewpoint)

    def nearest_corners(self, viewpoint: np.ndarray) -> np.ndarray:
        """Return that rim's four labelled points in the world."""
        return self._as_seen(self.gate.corners(self.shows_back(viewpoint)), viewpoint)

    def _as_seen(self, points: np.ndarray, viewpoint: np.ndarray) -> np.ndarray:
        if self.gate.frame != "pipe":
            return self.pose.apply(points)
        # A pipe has no face, and its opening is narrowest at mid-depth. Those points slide along their lines of sight
        # until they are clear of the pipe, which would otherwise hide its own edge.
        offsets = self.pose.apply(points * (0, 1, 1)) - viewpoint
        nearest = max(float(np.linalg.norm(offsets, axis=1).min()), 1e-6)
        return viewpoint + offsets * max(1 - 1.5 * max(self.gate.border) / nearest, 0.5)


GateReference = Annotated[Gate, by_name("gate", Gate.load)]
"""A gate in a settings file: a path, a bundled name, or the definition itself."""
