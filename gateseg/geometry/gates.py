"""Gates as solid shapes.

A gate's origin is the centre of its opening at mid-depth. x points the way it is flown through, y left and z up,
so the front face is at x = -depth / 2.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from PIL import ImageColor
from pydantic import AfterValidator, Field

from gateseg.core.config import ExistingPath, Lowercase, Settings, by_name, load_settings, repeated
from gateseg.geometry.faces import ELLIPSE, RECTANGLE, Face, Triple, box, face, place
from gateseg.geometry.pose import Pose

Length = Annotated[float, Field(ge=0.001, le=100)]
ROUND_WALLS = 20  # flat walls between a round gate's two faces
ROUND_RIM = 96  # straight pieces of its rim, which then strays by 0.05% of the radius at most


def _check_colour(colour: str) -> str:
    try:
        ImageColor.getrgb(colour)
    except ValueError:
        raise ValueError(f"'{colour}' is no colour. Give a name such as orange, or \"#ff7700\" in quotes") from None
    return colour


class Gate(Settings):
    """A gate design. Lengths are in metres."""

    shape: Annotated[Literal["rectangle", "round"], Lowercase] = "rectangle"
    frame: Annotated[Literal["panel", "tube"], Lowercase] = "panel"
    opening: Annotated[tuple[Length, Length], repeated(2)]
    """Width and height."""
    measured: bool = False
    """Whether the opening is the real gate's. Poses are given only then."""
    border: Annotated[tuple[Length, Length, Length, Length], repeated(4)]
    """Width of the frame at the left, top, right and bottom, seen from the front."""
    depth: Length
    support: Annotated[Literal["feet", "pole", "none"], Lowercase] = "feet"
    color: Annotated[str, AfterValidator(_check_colour)] = "orange"
    """Of the faces that have no picture."""
    front: ExistingPath | None = None
    """A head-on picture of the front, cut to the outer edge."""
    back: ExistingPath | None = None

    @classmethod
    def load(cls, name: str | Path) -> "Gate":
        """Read a gate file or a bundled name."""
        return load_settings(cls, "gate", name)

    @property
    def rgb(self) -> tuple[float, float, float]:
        """The colour, from 0 to 1."""
        red, green, blue = ImageColor.getrgb(self.color)[:3]
        return red / 255, green / 255, blue / 255

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """The outer edge: y at the left, z at the top, y at the right, z at the bottom."""
        (width, height), (left, top, right, bottom) = self.opening, self.border
        return width / 2 + left, height / 2 + top, -width / 2 - right, -height / 2 - bottom

    def rim(self, back: bool = False) -> np.ndarray:
        """Return the opening's outline on one face, (N, 3), clockwise from the top left as seen from that side."""
        if self.shape == "round":
            angles = np.pi / 4 + np.arange(ROUND_RIM) * (2 * np.pi / ROUND_RIM)
            y, z = np.cos(angles), np.sin(angles)
        else:
            y, z = np.array([1.0, -1, -1, 1]), np.array([1.0, 1, -1, -1])
        side = -1 if back else 1
        return (
            np.column_stack([np.full(len(y), -side * self.depth), side * y * self.opening[0], z * self.opening[1]]) / 2
        )

    def panel(self, x: float) -> Face:
        """Return the frame's cross-section at x, with u to the right and v down as seen from the front."""
        left, top, right, bottom = self.bounds
        width, height = left - right, top - bottom
        hole = left / width, top / height, self.opening[0] / 2 / width, self.opening[1] / 2 / height
        return face(
            (x, left, top), (0, -width, 0), (0, 0, -height), ELLIPSE if self.shape == "round" else RECTANGLE, hole
        )

    def walls(self, inner: bool) -> list[Face]:
        """Return the walls between the two faces, around the opening or the outside; v runs front to back."""
        width, height = self.opening
        left, top, right, bottom = (width / 2, height / 2, -width / 2, -height / 2) if inner else self.bounds
        if self.shape == "round":
            angles = np.arange(ROUND_WALLS) * (2 * np.pi / ROUND_WALLS)
            reach = 0.5 / np.cos(np.pi / ROUND_WALLS) if inner else 0.5  # neither wall may stick out of the faces
            ys = (left + right) / 2 + reach * (left - right) * np.cos(angles)
            zs = (top + bottom) / 2 + reach * (top - bottom) * np.sin(angles)
            ring = list(zip(ys.tolist(), zs.tolist(), strict=True))
        else:
            ring = [(left, top), (right, top), (right, bottom), (left, bottom)]
        return [
            face((-self.depth / 2, y, z), (0, next_y - y, next_z - z), (self.depth, 0, 0))
            for (y, z), (next_y, next_z) in zip(ring, ring[1:] + ring[:1], strict=True)
        ]

    def legs(self, height: float) -> list[tuple[Triple, Triple]]:
        """Return the low and high corner of each leg or pole that holds the opening's centre at this height."""
        left, _, right, bottom = self.bounds
        if self.support == "none" or height + bottom < 0.01:
            return []
        radius = min(self.depth / 2, min(self.border) / 2, 0.06)
        places = [0.0] if self.support == "pole" else [left - self.border[0] / 2, right + self.border[2] / 2]
        # A round frame curves away above its feet, so these run up to its widest point.
        top = 0.0 if self.shape == "round" and self.support == "feet" else bottom
        return [((-radius, y - radius, -height), (radius, y + radius, top)) for y in places]

    def stand(self, height: float) -> list[Face]:
        """Return the faces of the legs, and of the plates that they stand on."""
        half_x, half_y = 0.18 * self.opening[0], (0.15 if self.support == "pole" else 0.04) * self.opening[0]
        faces = []
        for low, high in self.legs(height):
            y = (low[1] + high[1]) / 2
            faces += box(low, high)[:4]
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
        """What its stand holds the opening's centre at. A tilted gate, such as a dive gate, hangs and has none."""
        return self.pose.position[2] if self.upright else 0.0

    def faces(self) -> np.ndarray:
        """Return the solid frame and its stand on the floor at z = 0, in the world."""
        gate = self.gate
        frame = [gate.panel(-gate.depth / 2), gate.panel(gate.depth / 2), *gate.walls(True), *gate.walls(False)]
        return place(frame + gate.stand(self.stand_height), self.pose)

    def nearest_rim(self, viewpoint: np.ndarray) -> np.ndarray:
        """Return the inner edge in the world: the rim on the face nearest the viewpoint."""
        behind = (viewpoint - self.pose.position) @ self.pose.rotation[:, 0] > 0
        return self.pose.apply(self.gate.rim(back=bool(behind)))


GateReference = Annotated[Gate, by_name("gate", Gate.load)]
"""A gate in a settings file: a path, a bundled name, or the definition itself."""
